"""Who is held out from whom, and what the held-out rows and groups show."""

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

FEWEST_GROUPS, FEWEST_ROWS = 3, 10


class HeldGroups(NamedTuple):
    validation: Validation
    rows: np.ndarray  # places among the validation rows
    group_of_row: np.ndarray

    @classmethod
    def of(cls, validation: Validation, fewest: int = FEWEST_GROUPS) -> "HeldGroups | None":
        """Those large enough to have shares worth the name, if there are enough of them."""
        if validation.groups is None:
            return None
        is_large = np.bincount(validation.groups) >= FEWEST_ROWS
        rows = np.flatnonzero(is_large[validation.groups])
        numbers = (np.cumsum(is_large) - 1)[validation.groups[rows]]
        return cls(validation, rows, numbers) if is_large.sum() >= fewest else None

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.group_of_row)

    @property
    def shares(self) -> Shares:
        labels = self.validation.labels[self.rows]
        return shares_of_bags(self.group_of_row, labels, self.validation.n_classes)

    @property
    def batches(self) -> list[Batch]:
        """As samples of the validation rows."""
        placed = of_groups(self.group_of_row)
        return [(at, Samples.of(self.rows[some.indices], some.weights)) for at, some in placed]

    def estimates(self, aggregator: Aggregator) -> Shares:
        return gathered(partial(aggregator.aggregate, self.validation.rows), self.batches)

    def error(self, aggregator: Aggregator) -> float:
        return self.error_of(self.estimates(aggregator))

    def error_of(self, estimated: Shares) -> float:
        """NMD for ordered classes, and otherwise MAE."""
        measure = metrics.nmd if self.validation.ordered else metrics.mae
        return float(measure(self.shares, estimated).mean())


def confuses_classes(validation: Validation) -> bool:
    """Whether some mix of classes looks like another, so that the confusion matrix is singular.

    The test is an analysis of variance along the direction in which the class means differ least.
    """
    rows, n_classes = validation.rows.shape
    means = validation.class_means(validation.rows)
    _, spreads, directions = np.linalg.svd(means - means.mean(axis=0))
    scores, centres = validation.rows @ directions[-2], means @ directions[-2]
    between = validation.class_weights @ np.square(centres - scores.mean())
    spare = max(1, rows - n_classes)
    within = np.square(scores - centres[validation.labels]).sum() / spare
    return bool(spreads[-2] < 1e-5 or between < within * fdtri(1, spare, 0.99))


def confused_pairs(validation: Validation) -> np.ndarray:
    """Mark the pairs of classes that the posteriors do not tell apart: (classes, classes).

    For classes a and b, Welch's test asks whether s_a - s_b is larger in a's rows than in b's.
    """
    own_scores = validation.rows[np.arange(len(validation.labels)), validation.labels]
    leads = own_scores[:, None] - validation.rows.astype(float)
    means = validation.class_means(leads)
    variances = validation.class_means(np.square(leads)) - np.square(means)
    squared_errors = variances.clip(0) / validation.class_weights[:, None]
    return means + means.T <= ndtri(0.99) * np.sqrt(squared_errors + squared_errors.T)


def beats_chance(validation: Validation) -> bool:
    """Whether rows give their own class more than other rows give it."""
    rows, labels = validation.rows, validation.labels
    gains = rows[np.arange(len(rows)), labels] - rows.mean(axis=0, dtype=float)[labels]
    return bool(gains.mean() > ndtri(0.99) * gains.std() / np.sqrt(len(gains)) + 1e-6)


M = TypeVar("M")
Fold = tuple[np.ndarray, np.ndarray]  # rows to fit on, and rows to validate on

_HOLD_OUT_FOLDS = 5  # of groups, of which one is held out


def folds_of(fold_of_item: np.ndarray) -> list[Fold]:
    numbers = np.unique(fold_of_item)
    return [(np.flatnonzero(fold_of_item != k), np.flatnonzero(fold_of_item == k)) for k in numbers]


def cross_fit(
    folds: list[Fold],
    fit: Callable[[np.ndarray, np.ndarray], tuple[M, np.ndarray]],
    side_by_side: bool = False,
) -> tuple[list[M], np.ndarray]:
    """Each fold's model, and each held item's prediction from the model that did not see it.

    `fit(known, held)` gives a model of the known items and its predictions for the held ones. The
    result is in the order of the items, which may be rows, groups or bags. With `side_by_side`,
    the folds are fitted in threads.
    """
    each = (on_all_cores if side_by_side else map)(fit, *zip(*folds, strict=True))
    models, predictions = zip(*each, strict=True)
    order = np.argsort(np.concatenate([held for _, held in folds]))
    return list(models), np.concatenate(predictions, dtype=float)[order]


class Validating(Learner):
    folds_by: Literal["runs", "rows"] = setting(
        "runs", "Without groups, validate on runs of neighbours or on shuffled rows"
    )
    use_groups: bool = setting(True, "Validate on whole groups where the training data has them")

    def groups(self, task: Task) -> np.ndarray | None:
        if task.groups is None or not self.use_groups:
            return None
        numbers = splits.numbered(task.groups)
        if (count := numbers.max() + 1) < FEWEST_GROUPS:
            warn(
                f"Validating on groups needs {FEWEST_GROUPS} or more, and there are {count}. They "
                "are ignored, and only the shares are assumed to shift."
            )
            return None
        return numbers

    def hold_out(self, task: Task) -> Fold:
        is_held = np.zeros(len(task.labels), bool)
        is_held[splits.hold_out(task.labels, task.seed, self.folds_by)[1]] = True
        if (groups := self.groups(task)) is not None:
            fold = splits.fold_of_group(groups, _HOLD_OUT_FOLDS, task.seed, "validation folds")
            is_held = _with_every_class_spread(_a_fifth(fold), is_held, task.labels)
        return np.flatnonzero(~is_held), np.flatnonzero(is_held)

    def held_out(self, task: Task, rows: Rows, held: np.ndarray) -> Validation:
        groups = self.groups(task)
        numbers = None if groups is None else splits.numbered(groups[held])
        prior = class_shares(np.delete(task.labels, held), task.n_classes)
        return Validation(rows, task.labels[held], np.ones(len(held)), prior, numbers, task.ordered)


class CrossValidating(Validating):
    validation_folds: int = setting(5, "Folds for out-of-fold posteriors", 2, 100)

    def folds(self, task: Task) -> list[Fold]:
        count = min(self.validation_folds, len(task.labels))
        if self.folds_by == "runs":
            fold = splits.fold_of_run(task.labels, count, task.seed)
        else:
            fold = splits.fold_of_row(task.labels, count, task.seed, "validation folds")
        if (groups := self.groups(task)) is not None:
            whole = splits.fold_of_group(groups, count, task.seed, "validation folds")
            fold = _with_every_class_spread(whole, fold, task.labels)
        return folds_of(fold)

    def out_of_fold(self, task: Task, posteriors: np.ndarray) -> Validation:
        plain = Validation.of(posteriors.astype(np.float32), task.labels)
        return replace(plain, groups=self.groups(task), ordered=task.ordered)


def _a_fifth(fold: np.ndarray) -> np.ndarray:
    """The first fold has the largest group. If that is much of the data, others are held out."""
    parts = np.bincount(fold) / len(fold)
    if parts[0] <= 2 / _HOLD_OUT_FOLDS:
        return fold == 0
    smallest = np.argsort(parts, kind="stable")
    misses = np.abs(np.cumsum(parts[smallest]) - 1 / _HOLD_OUT_FOLDS)
    return np.isin(fold, smallest[: misses.argmin() + 1])


def _with_every_class_spread(
    by_group: np.ndarray, by_row: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """A class that lies in one part alone could not be both fitted and validated."""
    confined = [c for c in np.unique(labels) if len(np.unique(by_group[labels == c])) == 1]
    if confined:
        warn(
            f"{len(confined)} of the classes lie in too few groups to validate on whole groups. "
            "Their rows are dealt singly, so their errors may be larger than stated."
        )
    return np.where(np.isin(labels, confined), by_row, by_group)
