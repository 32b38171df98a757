"""LLP-RF, reconstructed from its paper's abstract, and the forest that sees the labels."""

import warnings
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from scipy.special import expit, softmax

from qbench.base.documents import Documents
from qbench.methods.aggregators.counting import Cc
from qbench.methods.classifiers.linear import Regularised
from qbench.methods.classifiers.trees import FoldForests, Forest, GrowsTrees, by_column, tree_inputs
from qbench.methods.contracts import Learned, Validation
from qbench.methods.encoders import Terms
from qbench.methods.llp.common import Bags, MeetsShares
from qbench.methods.llp.counts import LinearCounts
from qbench.methods.llp.dllp import LinearDllp
from qbench.methods.method import Method
from qbench.methods.settings import setting
from qbench.methods.tasks import BagTask, Task
from qbench.methods.validation import CrossValidating

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeRegressor


class SoftTrees(NamedTuple):
    trees: list["DecisionTreeRegressor"]
    drawn_rows: list[np.ndarray]

    @classmethod
    def grown(
        cls,
        vectors: Documents,
        targets: np.ndarray,
        count: int,
        leaf_size: int,
        most_rows: int,
        seed: int,
    ) -> "SoftTrees":
        from sklearn import config_context
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.tree import DecisionTreeRegressor

        # Fully grown trees would only memorise the soft labels.
        shape = {"max_features": "sqrt", "min_samples_leaf": leaf_size}
        with config_context(assume_finite=True, skip_parameter_validation=True):
            if len(targets) <= most_rows:
                forest = RandomForestRegressor(count, random_state=seed, **shape)
                forest.fit(by_column(vectors), targets)
                return cls(forest.estimators_, forest.estimators_samples_)
            # The forest's own `max_samples` would still scan the rows that a tree did not draw.
            random, grown = np.random.RandomState(seed), cls([], [])
            for _ in range(count):
                draws = random.randint(len(targets), size=most_rows)
                rows, times = np.unique(draws, return_counts=True)
                tree = DecisionTreeRegressor(random_state=random, **shape)
                grown.trees.append(tree.fit(by_column(vectors[rows]), targets[rows], times))
                grown.drawn_rows.append(rows)
            return grown

    def training_predictions(self, vectors: Documents, out_of_bag: bool) -> np.ndarray:
        """(rows, classes): the mean over the trees, or over those that did not draw the row."""
        count = vectors.shape[0]
        predicted = [tree.predict(vectors, check_input=False) for tree in self.trees]
        votes = np.reshape(predicted, (len(self.trees), count, -1))
        counted = np.ones((len(votes), count, 1))
        if out_of_bag:
            for tree, rows in enumerate(self.drawn_rows):
                counted[tree, rows] = 1e-9  # not 0, for the rare row that every tree has seen
        means = (votes * counted).sum(axis=0) / counted.sum(axis=0)
        return np.hstack([1 - means, means]) if means.shape[1] == 1 else means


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


class SupervisedForest(GrowsTrees):
    """CC of a random forest trained on labels (Breiman 2001), validated out of bag.

    Args:
        trees: how many it has.
    """

    name, about = "forest", "A forest trained on labels"

    def fit(self, task: Task) -> Learned:
        from sklearn.ensemble import RandomForestClassifier

        features, vectors = tree_inputs(task)
        fitted = RandomForestClassifier(self.trees, oob_score=True, random_state=task.seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
            fitted.fit(by_column(vectors), task.labels)
        votes = fitted.oob_decision_function_ + 1e-9  # a row in every tree's sample gets no vote
        posteriors = (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)
        validation = Validation.of(posteriors, task.labels)
        if task.groups is not None:  # a row that is out of bag has its group in the bag
            folding = CrossValidating()
            posteriors = FoldForests(task, folding.folds(task), self.trees).cross_fitted()[1]
            validation = folding.out_of_fold(task, posteriors)
        return Learned(Forest.of(features, fitted), validation)


METHODS += [Method.of(SupervisedForest, "ceiling", Cc, Terms)]
