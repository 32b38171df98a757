"""LLP-RF, reconstructed from its paper's abstract: anneal soft labels against a forest."""

from typing import Literal

import numpy as np
from scipy.special import expit, softmax

from qbench.methods.aggregators.counting import Cc
from qbench.methods.contracts import Learned
from qbench.methods.encoders import Terms
from qbench.methods.llp.common import Bags, MeetsShares
from qbench.methods.llp.counts import LinearCounts
from qbench.methods.llp.dllp import LinearDllp
from qbench.methods.llp.soft_trees import SoftTrees
from qbench.methods.method import Method
from qbench.methods.representations.forest import Forest, GrowsTrees, tree_inputs
from qbench.methods.representations.linear import Regularised
from qbench.methods.settings import setting
from qbench.methods.tasks import BagTask

_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 1.0, 0.25


class AnnealedForest(GrowsTrees, MeetsShares):
    """Alternate a forest on soft labels with `soft_labels`, as T cools (Shi and others 2018).

    Args:
        rounds: the steps in which T falls from 1 to 1/4.
        round_trees: the trees of each round's forest.
        trees: those of the final forest, whose votes CC counts.
        leaf_size: the fewest rows in a leaf.
        tree_rows: the most rows that a tree draws.
        share_penalty: the weight of missing a bag's prevalences; 0 means they must be met.
    """

    name, about, from_bags = "llp-rf", "Annealed forest", True

    rounds: int = setting(10, "Annealing rounds", 1)
    round_trees: int = setting(30, "Trees in each round", 1)
    leaf_size: int = setting(5, "Fewest rows in a leaf", 1)
    # A tree on sparse data costs far more than linear time.
    tree_rows: int = setting(8000, "Most rows that a tree draws", 10)

    def head_start(self, task: BagTask) -> np.ndarray | None:
        """Scores to start from and lean on. Without them, soft labels start at the shares."""
        return None

    def fit_bags(self, task: BagTask) -> Learned:
        features, vectors = tree_inputs(task)
        bags, start = Bags(vectors, task.bag_of_row, task.shares), self.head_start(task)
        soft, running = task.shares[task.bag_of_row], np.zeros(1)
        if start is not None:
            soft = soft_labels(bags, start, _FIRST_TEMPERATURE, self.share_penalty)

        def grow(count: int, number: int) -> SoftTrees:
            targets = soft[:, 1] if task.n_classes == 2 else soft
            seed = (task.seed * 1000 + number) % 2**32
            return SoftTrees.grown(vectors, targets, count, self.leaf_size, self.tree_rows, seed)

        temperatures = np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, self.rounds)
        for number, temperature in enumerate(temperatures):
            forest = grow(self.round_trees, number)
            predicted = forest.training_predictions(vectors, out_of_bag=start is not None)
            running = _standardised(running + _standardised(predicted))
            scores = running if start is None else running + start
            soft = soft_labels(bags, scores, temperature, self.share_penalty)
        return Learned(Forest.of(features, grow(self.trees, self.rounds).trees))


class WarmForest(AnnealedForest, Regularised):
    """Our variant of `AnnealedForest`: its scores are a linear model's + the trees' out of bag.

    Args:
        warm_start: the method that fits the linear model.
        c: that model's inverse regularisation; 0 leaves it to held-out bags.
    """

    name, about = "llp-rf-warm", "The same, started from a linear model"

    warm_start: Literal["dllp", "llp-count"] = setting("dllp", "What llp-rf-warm starts from")

    def head_start(self, task: BagTask) -> np.ndarray:
        linear = {"dllp": LinearDllp, "llp-count": LinearCounts}[self.warm_start]
        return _standardised(linear(c=self.c).tuned_weights(task).logits(task.vectors()[1]))


def soft_labels(bags: Bags, scores: np.ndarray, temperature: float, penalty: float) -> np.ndarray:
    """softmax(scores / T + λ), with each bag's λ chosen so that its mean meets its shares.

    With a finite `penalty` (0 means infinite) on KL(mean, shares), it is only drawn towards them.
    """
    averaging, scaled = bags.averaging(), scores / temperature
    if scores.shape[1] == 2 and not penalty:
        margins = scaled[:, 1] - scaled[:, 0]
        offsets, step = np.zeros(len(bags.shares)), np.abs(margins).max() + 20
        for _ in range(40):  # bisection
            step /= 2
            means = averaging @ expit(margins + offsets[bags.bag_of_row])
            offsets += np.where(means < bags.shares[:, 1], step, -step)
        positive = expit(margins + offsets[bags.bag_of_row])
        return np.stack([1 - positive, positive], axis=1)
    strength = penalty / (penalty + temperature) if penalty else 1.0
    log_shares, offsets = np.log(bags.shares + 1e-12), np.zeros_like(bags.shares)
    for _ in range(300):  # Sinkhorn scaling
        soft = softmax(scaled + offsets[bags.bag_of_row], axis=1)
        means, previous = averaging @ soft, offsets
        offsets = strength * (offsets + log_shares - np.log(means + 1e-300))
        if np.abs(np.expm1(np.minimum(offsets - previous, 50)) * means).max() < 1e-4:
            break
    return soft


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Centred, and scaled so that with two classes the margin between them has variance 1."""
    centred = scores - scores.mean(axis=0)
    return centred / (2 * centred.std() + 1e-12)


METHODS = [Method.of(forest, "llp", Cc, Terms) for forest in (AnnealedForest, WarmForest)]
