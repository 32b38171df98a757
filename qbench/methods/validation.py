"""Which training rows are held out for validation, and what those rows and groups show.

A learner that is slow to train derives from `Validating`, and holds out one part of the rows. A
cheap one derives from `CrossValidating`, and gives every row an out-of-fold posterior. Where the
data has real groups, both hold whole groups out, so that validation meets drift as new data will.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from scipy.special import fdtri, ndtri

from qbench import metrics
from qbench.base.notices import warn
from qbench.base.threads import on_all_cores
from qbench.methods.contracts import Aggregator, Learner, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.methods.tasks import Task
from qbench.sampling import splits
from qbench.sampling.bags import shares_of_bags
from qbench.sampling.samples import Batch, Samples, class_shares, gathered, of_groups

# All are set by hand.
FEWEST_GROUPS = 3  # for validation on groups
FEWEST_ROWS = 10  # for a held-out group's shares to be worth estimating
_HOLD_OUT_FOLDS = 5  # of groups, of which one is held out
_CONFIDENCE = 0.99  # of the tests of a classifier's skill

FoldModel = TypeVar("FoldModel")
Fold = tuple[np.ndarray, np.ndarray]  # rows to fit on, and rows to validate on


class HeldGroups(NamedTuple):
    """Real groups among the validation rows, as samples of known shares."""

    validation: Validation
    rows: np.ndarray  # indices of the validation rows that are in these groups
    group_of_row: np.ndarray  # for each of `rows`, numbered from 0

    @classmethod
    def of(cls, validation: Validation, fewest: int = FEWEST_GROUPS) -> "HeldGroups | None":
        """Return the groups of `FEWEST_ROWS` or more, or None if there are fewer than `fewest`."""
        if validation.groups is None:
            return None
        is_large = np.bincount(validation.groups) >= FEWEST_ROWS
        if is_large.sum() < fewest:
            return None
        rows = np.flatnonzero(is_large[validation.groups])
        new_numbers = np.cumsum(is_large) - 1
        return cls(validation, rows, new_numbers[validation.groups[rows]])

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group_of_row)

    @property
    def shares(self) -> Shares:
        """The true shares (groups, classes)."""
        labels = self.validation.labels[self.rows]
        return shares_of_bags(self.group_of_row, labels, self.validation.n_classes)

    @property
    def batches(self) -> list[Batch]:
        """The groups as samples, whose pool is the validation rows."""
        return [
            (numbers, Samples.of(self.rows[samples.indices], samples.weights))
            for numbers, samples in of_groups(self.group_of_row)
        ]

    def estimates(self, aggregator: Aggregator) -> Shares:
        return gathered(partial(aggregator.aggregate, self.validation.rows), self.batches)

    def error(self, aggregator: Aggregator) -> float:
        return self.error_of(self.estimates(aggregator))

    def error_of(self, estimated: Shares) -> float:
        """Return the mean error over the groups: NMD for ordered classes, and otherwise MAE."""
        measure = metrics.nmd if self.validation.ordered else metrics.mae
        return float(measure(self.shares, estimated).mean())


def confuses_classes(validation: Validation) -> bool:
    """Whether some mix of classes looks like another, so that the confusion matrix is singular.

    The test is an analysis of variance along the direction in which the class means differ least.
    """
    count, n_classes = validation.rows.shape
    means = validation.class_means(validation.rows)
    _, singular_values, directions = np.linalg.svd(means - means.mean(axis=0))
    # Centring makes the last singular value 0, so the weakest direction is the one before it.
    weakest = directions[-2]
    scores = validation.rows @ weakest
    class_scores = means @ weakest
    between = validation.class_weights @ np.square(class_scores - scores.mean())
    degrees_of_freedom = max(1, count - n_classes)
    within = np.square(scores - class_scores[validation.labels]).sum() / degrees_of_freedom
    critical_ratio = fdtri(1, degrees_of_freedom, _CONFIDENCE)
    return bool(singular_values[-2] < 1e-5 or between < within * critical_ratio)


def confused_pairs(validation: Validation) -> np.ndarray:
    """Mark the pairs of classes that the posteriors do not tell apart: (classes, classes).

    For classes a and b, Welch's test asks whether s_a - s_b is larger in a's rows than in b's.
    """
    own_scores = validation.rows[np.arange(len(validation.labels)), validation.labels]
    leads = own_scores[:, None] - validation.rows.astype(float)
    means = validation.class_means(leads)
    variances = validation.class_means(np.square(leads)) - np.square(means)
    squared_errors = variances.clip(0) / validation.class_weights[:, None]
    return means + means.T <= ndtri(_CONFIDENCE) * np.sqrt(squared_errors + squared_errors.T)


def beats_chance(validation: Validation) -> bool:
    """Whether a row's posterior for its true class exceeds that class's mean, by a z-test."""
    rows = validation.rows
    labels = validation.labels
    gains = rows[np.arange(len(rows)), labels] - rows.mean(axis=0, dtype=float)[labels]
    return bool(gains.mean() > ndtri(_CONFIDENCE) * gains.std() / np.sqrt(len(gains)) + 1e-6)


def folds_of(fold_of_item: np.ndarray) -> list[Fold]:
    """Return the items outside and inside each fold, given each item's fold number."""
    numbers = np.unique(fold_of_item)
    return [(np.flatnonzero(fold_of_item != k), np.flatnonzero(fold_of_item == k)) for k in numbers]


def cross_fit(
    folds: list[Fold],
    fit: Callable[[np.ndarray, np.ndarray], tuple[FoldModel, np.ndarray]],
    side_by_side: bool = False,
) -> tuple[list[FoldModel], np.ndarray]:
    """Fit a model for each fold, and predict each item with the model that did not see it.

    Args:
        folds: of items, which may be rows, groups or bags.
        fit: `fit(known, held)` returns a model of the known items, and its predictions for the
            held ones.
        side_by_side: whether to fit the folds in threads.

    Returns:
        The folds' models, and the predictions in the order of the items.
    """
    map_folds = on_all_cores if side_by_side else map
    known_items, held_items = zip(*folds, strict=True)
    models, predictions = zip(*map_folds(fit, known_items, held_items), strict=True)
    order = np.argsort(np.concatenate(held_items))
    return list(models), np.concatenate(predictions, dtype=float)[order]


class Validating(Learner):
    """A learner that holds out one part of its training rows.

    Args:
        folds_by: "runs" keeps neighbouring rows of the file together, since they are often alike.
        use_groups: whether the task's real groups are held out whole.
    """

    folds_by: Literal["runs", "rows"] = setting(
        "runs", "Without groups, validate on runs of neighbours or on shuffled rows"
    )
    use_groups: bool = setting(True, "Validate on whole groups where the training data has them")

    def groups(self, task: Task) -> np.ndarray | None:
        """Return each row's group number, or None if validation is not to use groups."""
        if task.groups is None or not self.use_groups:
            return None
        numbers = splits.numbered(task.groups)
        count = numbers.max() + 1
        if count < FEWEST_GROUPS:
            warn(
                f"Testing the model on groups needs {FEWEST_GROUPS} or more, and there are "
                f"{count}. It ignores them, and assumes that only the shares differ between them."
            )
            return None
        return numbers

    def hold_out(self, task: Task) -> Fold:
        """Return the rows to fit on, and the rows to validate on."""
        is_held = np.zeros(len(task.labels), bool)
        _, held_rows = splits.hold_out(task.labels, task.seed, self.folds_by)
        is_held[held_rows] = True
        groups = self.groups(task)
        if groups is not None:
            fold = splits.fold_of_group(groups, _HOLD_OUT_FOLDS, task.seed, "validation folds")
            is_held = _with_every_class_spread(_a_fifth(fold), is_held, task.labels)
        return np.flatnonzero(~is_held), np.flatnonzero(is_held)

    def held_out(self, task: Task, rows: Rows, held: np.ndarray) -> Validation:
        """Return the validation set of the task's rows `held`, which are encoded as `rows`."""
        groups = self.groups(task)
        numbers = None if groups is None else splits.numbered(groups[held])
        prior = class_shares(np.delete(task.labels, held), task.n_classes)
        return Validation(rows, task.labels[held], np.ones(len(held)), prior, numbers, task.ordered)


class CrossValidating(Validating):
    """A learner that validates on all its training rows, by cross-validation."""

    version = 2

    validation_folds: int = setting(5, "Folds for out-of-fold posteriors", 2, 100)

    def folds(self, task: Task) -> list[Fold]:
        """Return folds of whole groups if there are groups, and otherwise as `folds_by` says."""
        count = min(self.validation_folds, len(task.labels))
        if self.folds_by == "runs":
            fold = splits.fold_of_run(task.labels, count, task.seed)
        else:
            fold = splits.fold_of_row(task.labels, count, task.seed, "validation folds")
        groups = self.groups(task)
        if groups is not None:
            whole = splits.fold_of_group(groups, count, task.seed, "validation folds")
            fold = _with_every_class_spread(whole, fold, task.labels)
        return folds_of(fold)

    def out_of_fold(self, task: Task, posteriors: np.ndarray) -> Validation:
        """Return the validation set of all rows, from out-of-fold posteriors (n, classes)."""
        plain = Validation.of(posteriors.astype(np.float32), task.labels)
        return replace(plain, groups=self.groups(task), ordered=task.ordered)


def _a_fifth(fold: np.ndarray) -> np.ndarray:
    """Mark about a fifth of the rows, in whole folds.

    That is the first fold. But it has the largest group, so if it is over two fifths of the data,
    the smallest folds are taken instead.
    """
    parts = np.bincount(fold) / len(fold)
    if parts[0] <= 2 / _HOLD_OUT_FOLDS:
        return fold == 0
    smallest = np.argsort(parts, kind="stable")
    misses = np.abs(np.cumsum(parts[smallest]) - 1 / _HOLD_OUT_FOLDS)
    return np.isin(fold, smallest[: misses.argmin() + 1])


def _with_every_class_spread(
    by_group: np.ndarray, by_row: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return each row's fold: `by_group`, but `by_row` for a class that is then in one fold alone.

    Such a class could not be both fitted and validated.
    """
    confined = [c for c in np.unique(labels) if len(np.unique(by_group[labels == c])) == 1]
    if confined:
        warn(
            f"For {len(confined)} of the classes, the rows lie in too few groups to test the model "
            "on a group that it has not seen. Their errors may be larger than stated."
        )
    return np.where(np.isin(labels, confined), by_row, by_group)
