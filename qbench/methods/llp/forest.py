"""LLP-RF, a random forest learned from label proportions (Shi and others 2018).

It is reconstructed from the paper's abstract, and may differ from the authors' algorithm. Beside it
stand our warm-started variant, and the ceiling for both: a forest that sees the labels.
"""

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

# The annealing schedule's ends, and the limits of the two searches for λ. All are set by hand.
_FIRST_TEMPERATURE = 1.0
_LAST_TEMPERATURE = 0.25
_BISECTIONS = 40
_MOST_SINKHORN_STEPS = 300
_SINKHORN_TOLERANCE = 1e-4  # on the change in a bag's mean soft label


class SoftTrees(NamedTuple):
    """Regression trees fitted to soft labels, and the rows that each tree's bootstrap drew."""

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
        """Grow a random forest of regression trees.

        Args:
            vectors: (rows, features), dense or sparse.
            targets: the soft labels, (rows, classes), or the positive one (rows,) of two classes.
            count: the number of trees.
            leaf_size: the fewest rows in a leaf.
            most_rows: the most rows that a tree draws.
            seed: for the bootstrap and the splits.
        """
        from sklearn import config_context
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.tree import DecisionTreeRegressor

        # Fully grown trees would only memorise the soft labels.
        tree_settings = {"max_features": "sqrt", "min_samples_leaf": leaf_size}
        with config_context(assume_finite=True, skip_parameter_validation=True):
            if len(targets) <= most_rows:
                forest = RandomForestRegressor(count, random_state=seed, **tree_settings)
                forest.fit(by_column(vectors), targets)
                return cls(forest.estimators_, forest.estimators_samples_)
            # The forest's own `max_samples` would still scan the rows that a tree did not draw.
            random = np.random.RandomState(seed)
            grown = cls([], [])
            for _ in range(count):
                draws = random.randint(len(targets), size=most_rows)
                rows, times = np.unique(draws, return_counts=True)
                tree = DecisionTreeRegressor(random_state=random, **tree_settings)
                grown.trees.append(tree.fit(by_column(vectors[rows]), targets[rows], times))
                grown.drawn_rows.append(rows)
            return grown

    def training_predictions(self, vectors: Documents, out_of_bag: bool) -> np.ndarray:
        """Return the mean prediction for each training row: (rows, classes).

        With `out_of_bag`, a row's mean is over the trees that did not draw it.
        """
        count = vectors.shape[0]
        predictions = [tree.predict(vectors, check_input=False) for tree in self.trees]
        votes = np.reshape(predictions, (len(self.trees), count, -1))
        counted = np.ones((len(votes), count, 1))
        if out_of_bag:
            for tree, rows in enumerate(self.drawn_rows):
                counted[tree, rows] = 1e-9  # not 0, for the rare row that every tree has seen
        means = (votes * counted).sum(axis=0) / counted.sum(axis=0)
        return np.hstack([1 - means, means]) if means.shape[1] == 1 else means


class AnnealedForest(GrowsTrees, MeetsShares):
    """LLP-RF (Shi and others 2018): alternate between fitting a forest and relabelling the rows.

    Each row's soft label starts at its bag's shares. In each round, trees are fitted to the soft
    labels, and their predictions join a running score. `soft_labels` turns that score into new
    labels that meet the bags' shares, and are sharper as the temperature T falls.

    Args:
        rounds: the steps in which T falls from 1 to 1/4.
        round_trees: the trees of each round's forest.
        trees: those of the final forest, whose votes CC counts.
        leaf_size: the fewest rows in a leaf.
        tree_rows: the most rows that a tree draws.
        share_penalty: the weight of missing a bag's prevalences; 0 means they must be met.
    """

    name = "llp-rf"
    about = "Annealed forest"
    from_bags = True

    rounds: int = setting(10, "Annealing rounds", 1)
    round_trees: int = setting(30, "Trees in each round", 1)
    leaf_size: int = setting(5, "Fewest rows in a leaf", 1)
    # A tree on sparse data costs far more than linear time.
    tree_rows: int = setting(8000, "Most rows that a tree draws", 10)

    def head_start(self, task: BagTask) -> np.ndarray | None:
        """Return scores (rows, classes) to start from and to add in each round, or None."""
        return None

    def fit_bags(self, task: BagTask) -> Learned:
        features, vectors = tree_inputs(task)
        bags = Bags(vectors, task.bag_of_row, task.shares)
        start = self.head_start(task)
        soft_targets = task.shares[task.bag_of_row]
        running_scores = np.zeros(1)
        if start is not None:
            soft_targets = soft_labels(bags, start, _FIRST_TEMPERATURE, self.share_penalty)

        def grow(count: int, number: int) -> SoftTrees:
            targets = soft_targets[:, 1] if task.n_classes == 2 else soft_targets
            seed = (task.seed * 1000 + number) % 2**32
            return SoftTrees.grown(vectors, targets, count, self.leaf_size, self.tree_rows, seed)

        temperatures = np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, self.rounds)
        for number, temperature in enumerate(temperatures):
            forest = grow(self.round_trees, number)
            predictions = forest.training_predictions(vectors, out_of_bag=start is not None)
            running_scores = _standardised(running_scores + _standardised(predictions))
            scores = running_scores if start is None else running_scores + start
            soft_targets = soft_labels(bags, scores, temperature, self.share_penalty)
        return Learned(Forest.of(features, grow(self.trees, self.rounds).trees))


class WarmForest(AnnealedForest, Regularised):
    """Our variant of LLP-RF, whose scores are a linear model's plus the trees' out of bag.

    Args:
        warm_start: the method that fits the linear model.
        c: that model's inverse regularisation; 0 chooses it on held-out bags.
    """

    name = "llp-rf-warm"
    about = "The same, started from a linear model"

    warm_start: Literal["dllp", "llp-count"] = setting("dllp", "What llp-rf-warm starts from")

    def head_start(self, task: BagTask) -> np.ndarray:
        learner = {"dllp": LinearDllp, "llp-count": LinearCounts}[self.warm_start]
        weights = learner(c=self.c).tuned_weights(task)
        _, vectors = task.vectors()
        return _standardised(weights.logits(vectors))


def soft_labels(bags: Bags, scores: np.ndarray, temperature: float, penalty: float) -> np.ndarray:
    """Return softmax(scores / T + λ), with each bag's λ chosen so that its mean meets its shares.

    Args:
        bags: the rows' bags, and their shares.
        scores: (rows, classes), which is also the shape of the result.
        temperature: T. A lower one gives labels nearer to 0 and 1.
        penalty: the weight of KL(a bag's mean, its shares), which then only draws the mean towards
            them. 0 stands for an infinite weight.
    """
    logits = scores / temperature
    if scores.shape[1] == 2 and not penalty:
        return _labels_by_bisection(bags, logits)
    strength = penalty / (penalty + temperature) if penalty else 1.0
    return _labels_by_sinkhorn(bags, logits, strength)


def _labels_by_bisection(bags: Bags, logits: np.ndarray) -> np.ndarray:
    """With two classes, λ is one number for each bag, and the bag's mean rises with it."""
    averaging = bags.averaging()
    margins = logits[:, 1] - logits[:, 0]
    offsets = np.zeros(len(bags.shares))
    step = np.abs(margins).max() + 20  # far enough to bring every label to 0 or to 1
    for _ in range(_BISECTIONS):
        step /= 2
        means = averaging @ expit(margins + offsets[bags.bag_of_row])
        offsets += np.where(means < bags.shares[:, 1], step, -step)
    positive = expit(margins + offsets[bags.bag_of_row])
    return np.stack([1 - positive, positive], axis=1)


def _labels_by_sinkhorn(bags: Bags, logits: np.ndarray, strength: float) -> np.ndarray:
    """Find λ by Sinkhorn scaling. A `strength` below 1 shrinks it, and so relaxes the shares."""
    averaging = bags.averaging()
    log_shares = np.log(bags.shares + 1e-12)
    offsets = np.zeros_like(bags.shares)
    for _ in range(_MOST_SINKHORN_STEPS):
        labels = softmax(logits + offsets[bags.bag_of_row], axis=1)
        means = averaging @ labels
        previous = offsets
        offsets = strength * (offsets + log_shares - np.log(means + 1e-300))
        change = np.expm1(np.minimum(offsets - previous, 50)) * means
        if np.abs(change).max() < _SINKHORN_TOLERANCE:
            break
    return labels


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Centre the scores, and scale them so that two classes' margin has variance 1."""
    centred = scores - scores.mean(axis=0)
    return centred / (2 * centred.std() + 1e-12)


class SupervisedForest(GrowsTrees):
    """CC of a random forest trained on labels (Breiman 2001), validated out of bag.

    Args:
        trees: how many it has.
    """

    name = "forest"
    about = "A forest trained on labels"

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
            _, posteriors = FoldForests(task, folding.folds(task), self.trees).cross_fitted()
            validation = folding.out_of_fold(task, posteriors)
        return Learned(Forest.of(features, fitted), validation)


METHODS = [
    Method.of(AnnealedForest, "llp", Cc, Terms),
    Method.of(WarmForest, "llp", Cc, Terms),
    Method.of(SupervisedForest, "ceiling", Cc, Terms),
]
