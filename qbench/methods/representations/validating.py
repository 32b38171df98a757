"""The folds, or the held-out tenth, that all learners with the same data and seed share."""

from typing import Literal

import numpy as np

from qbench.methods.contracts import Learner, Rows, Validation
from qbench.methods.settings import setting
from qbench.methods.tasks import Task
from qbench.sampling import splits
from qbench.sampling.draws import class_shares

Fold = tuple[np.ndarray, np.ndarray]  # rows to fit on, and rows to validate on


class Validating(Learner):
    folds_by: Literal["runs", "rows"] = setting(
        "runs", "Validate on runs of neighbours, or on shuffled rows"
    )

    def hold_out(self, task: Task) -> Fold:
        return splits.hold_out(task.labels, task.seed, self.folds_by)


class CrossValidating(Validating):
    validation_folds: int = setting(5, "Folds for out-of-fold posteriors", 2, 100)

    def folds(self, task: Task) -> list[Fold]:
        count = min(self.validation_folds, len(task.labels))
        if self.folds_by == "runs":
            fold = splits.fold_of_run(task.labels, count, task.seed)
        else:
            fold = splits.fold_of_row(task.labels, count, task.seed, "validation folds")
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]


def out_of_fold(task: Task, posteriors: np.ndarray) -> Validation:
    return Validation.of(posteriors.astype(np.float32), task.labels)


def held_out(task: Task, rows: Rows, held: np.ndarray) -> Validation:
    prior = class_shares(np.delete(task.labels, held), task.n_classes)
    return Validation.of(rows, task.labels[held], prior)
