"""A user's own classifier as the representation: its probabilities, or its answers."""

from dataclasses import dataclass, replace

import numpy as np

from qbench.base.documents import Documents, is_mixed
from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.features.blanks import report_unreadable
from qbench.methods.contracts import Learned, Representation, Rows, Validation
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating, cross_fit
from qbench.sampling.samples import class_shares
from qbench.solvers.calibration import calibrated, fit_calibration, log_of

# The best of all orders gains something by chance, so the test is a strict one.
_STANDARD_ERRORS_OF_A_SWAP = 4


@storable("given-posteriors")
@dataclass(frozen=True)
class GivenPosteriors:
    def encode(self, documents: Documents) -> Rows:
        """Also takes a stack of samples, (samples, n, classes)."""
        posteriors = np.asarray(documents, dtype=np.float32)
        proper = np.abs(np.einsum("...c->...", posteriors) - 1) < 0.01
        if not proper.all() or posteriors.min() < 0:
            *sample, row = np.argwhere(~proper | (posteriors < 0).any(axis=-1))[0]
            place = f"Row {row} of sample {sample[0]}" if sample else f"Row {row}"
            raise InputError(
                f"{place} (counting from 0) is {posteriors[(*sample, row)].tolist()[:10]}. "
                "Posteriors must be probabilities that sum to 1, with no NaN."
            )
        return posteriors


@storable("answers")
@dataclass(frozen=True)
class Answers:
    """P(class | answer), smoothed by one row at the training shares."""

    known: list[str]
    posteriors: np.ndarray  # the last row is for an unknown answer

    @classmethod
    def fit(cls, documents: Documents, labels: np.ndarray, n_classes: int) -> "Answers":
        known, codes = np.unique(documents["categories"][:, 0], return_inverse=True)
        counts = np.tile(class_shares(labels, n_classes), (len(known) + 1, 1))
        np.add.at(counts, (codes, labels), 1)
        return cls(list(known), (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32))

    def places(self, documents: Documents) -> np.ndarray:
        import pandas as pd

        return pd.Index(self.known).get_indexer(documents["categories"][:, 0])

    def encode(self, documents: Documents) -> Rows:
        places = self.places(documents)
        report_unreadable(places + 1, "in the column of predictions are unlike any in training")
        return self.posteriors[places]


@storable("calibrated-posteriors")
@dataclass(frozen=True)
class CalibratedPosteriors:
    sharpness: np.ndarray
    bias: np.ndarray

    def encode(self, documents: Documents) -> Rows:
        logs = log_of(GivenPosteriors().encode(documents))[:, None]
        return calibrated(logs, self.sharpness, self.bias).astype(np.float32)


class AsGiven(CrossValidating):
    name = "given"

    def fit(self, task: Task) -> Learned:
        documents, labels = task.documents, task.labels
        if not is_mixed(documents):
            validation = self.out_of_fold(task, documents)
            _check_not_swapped(validation)
            scores = self.of_scores(task)
            return Learned(scores, replace(validation, rows=scores.encode(documents)))

        def answered(known: np.ndarray, held: np.ndarray) -> tuple[None, Rows]:
            answers = Answers.fit(documents[known], labels[known], task.n_classes)
            return None, answers.posteriors[answers.places(documents[held])]

        posteriors = cross_fit(self.folds(task), answered)[1]
        answers = Answers.fit(documents, labels, task.n_classes)
        return Learned(answers, self.out_of_fold(task, posteriors))

    def of_scores(self, task: Task) -> Representation:
        return GivenPosteriors()


class Calibrating(AsGiven):
    """For `auto`, which expects calibrated posteriors."""

    name = "given and calibrated"

    def of_scores(self, task: Task) -> Representation:
        logs = log_of(task.documents)[:, None]
        return CalibratedPosteriors(*fit_calibration(logs, task.labels, np.ones(len(logs))))


def _check_not_swapped(validation: Validation) -> None:
    """Refuse scores that suit the labels clearly better when their columns change places."""
    from scipy.optimize import linear_sum_assignment

    scores, labels = validation.rows, validation.labels
    best_column = linear_sum_assignment(validation.class_means(scores), maximize=True)[1]
    rows = np.arange(len(labels))
    gains = scores[rows, best_column[labels]] - scores[rows, labels]
    if gains.sum() > _STANDARD_ERRORS_OF_A_SWAP * np.sqrt(np.square(gains).sum()):
        raise InputError(
            "The score columns fit other classes better than their own. Name each after its "
            "class, or list them in the classes' order."
        )
