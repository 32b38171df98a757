"""Multicalibration: PCC of posteriors that are calibrated within every group of like features.

If E[y - s(x) | s(x), group] = 0 in each group, the mean posterior is right for any mix of those
groups. So it withstands covariate shift, where PCC needs the training mix. It does not correct
for prior shift.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.special import softmax

from qbench.base.storable import storable
from qbench.features.vectors import Unscaled
from qbench.methods.classifiers.linear import log_loss
from qbench.methods.classifiers.trees import Forest
from qbench.methods.contracts import EncodedRows, Learned, OnPosteriors, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.sampling.splits import fold_of_row
from qbench.solvers.calibration import log_of
from qbench.solvers.shares import normalised, sample_means

# All are set by hand, to values that are usual in gradient boosting.
_MOST_TREES = 100
_PATIENCE = 5  # trees without a lower log loss on the rows that stop the boosting
_STOPPING_FOLDS = 5  # of the held-out rows, of which one stops it
_LEARNING_RATE = 0.3
_DEPTH = 3
_FEWEST_ROWS_A_LEAF = 50
_FEATURES_A_SPLIT = 16
_RIDGE = 1.0  # on a leaf's step


@storable("multicalibration")
@dataclass(frozen=True)
class Recalibration:
    """A fitted multicalibration. Each of its `trees`, in turn, adds its leaves to the logits."""

    trees: list[Forest]

    def posteriors(self, rows: EncodedRows) -> np.ndarray:
        """Return the multicalibrated posteriors (rows, classes)."""
        logits = log_of(rows.posteriors)
        for tree in self.trees:
            logits = _corrected(logits, rows, tree)
        return softmax(logits, axis=1)

    def aggregate_encoded(self, rows: EncodedRows, samples: Samples) -> Shares:
        used, places = np.unique(samples.indices, return_inverse=True)
        among_used = Samples.of(places.reshape(samples.indices.shape), samples.weights)
        return normalised(sample_means(self.posteriors(rows.take(used)), among_used))


class Multicalibration(OnPosteriors):
    """The mean of multicalibrated posteriors (Linder and others 2026), by boosting as in MCGrad.

    Each small tree reads a row's features and its posteriors so far. It finds groups in which the
    held-out labels depart from those posteriors, and moves their logits towards the labels. The
    features are the sketch. A user's own scores have none, and are calibrated on themselves alone.
    """

    name = "multicalibration"
    about = "The mean posterior, calibrated within groups of like features"
    calibrates = False
    reads_sketch = True

    def fit(self, learned: Learned, seed: int) -> Recalibration:  # type: ignore[override]
        held = learned.validation
        assert held is not None
        count = _trees_that_help(held, seed)
        return Recalibration(list(islice(_boosting(held, seed), count)))


def _trees_that_help(held: Validation, seed: int) -> int:
    """Boost on most of the rows, and return the number of trees of least log loss on the rest."""
    is_stopping = fold_of_row(held.labels, _STOPPING_FOLDS, seed, "multicalibration") == 0
    stopping = held.part(is_stopping)
    logits = log_of(stopping.rows)
    losses = [log_loss(logits, stopping.labels)]
    for tree in islice(_boosting(held.part(~is_stopping), seed), _MOST_TREES):
        logits = _corrected(logits, stopping.encoded, tree)
        losses.append(log_loss(logits, stopping.labels))
        if np.argmin(losses) < len(losses) - _PATIENCE:
            break
    return int(np.argmin(losses))


def _boosting(held: Validation, seed: int) -> Iterator[Forest]:
    """Yield trees without end, each fitted to the residuals that those before it left.

    A leaf's value is a damped Newton step on the log loss (Friedman 2001, Algorithm 6).
    """
    from sklearn.tree import DecisionTreeRegressor

    n_classes = held.n_classes
    one_hot = np.eye(n_classes)[held.labels]
    damping = _LEARNING_RATE * (n_classes - 1) / n_classes
    logits = log_of(held.rows)
    grower = DecisionTreeRegressor(
        max_depth=_DEPTH,
        min_samples_leaf=_FEWEST_ROWS_A_LEAF,
        max_features=min(_FEATURES_A_SPLIT, held.encoded.side_by_side().shape[1]),
        random_state=np.random.RandomState(seed),
    )
    while True:
        posteriors = softmax(logits, axis=1)
        residuals = one_hot - posteriors
        inputs = _inputs(posteriors, held.encoded)
        leaves = grower.fit(inputs, residuals).apply(inputs)

        in_node = np.eye(grower.tree_.node_count)[leaves].T  # (nodes, rows)
        curvature = in_node @ (posteriors * (1 - posteriors)) + _RIDGE
        steps = (damping * (in_node @ residuals) / curvature).astype(np.float32)
        logits = logits + steps[leaves]
        yield replace(Forest.of(Unscaled(), [grower]), posteriors=steps)


def _corrected(logits: np.ndarray, rows: EncodedRows, tree: Forest) -> np.ndarray:
    """Return the logits (rows, classes) after one tree's step."""
    (steps,) = tree.leaf_sums(_inputs(softmax(logits, axis=1), rows))
    return logits + steps


def _inputs(posteriors: np.ndarray, rows: EncodedRows) -> np.ndarray:
    """Return what a tree reads: the posteriors so far, beside the rows' sketch."""
    return replace(rows, posteriors=posteriors.astype(np.float32)).side_by_side()
