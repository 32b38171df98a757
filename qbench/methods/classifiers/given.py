"""A user's own classifier as the representation.

The "documents" here are that classifier's output: either its posteriors (rows, classes), or one
column of its answers, such as predicted labels or a language model's replies.
"""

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

# Score columns count as swapped if another order gains this many standard errors. The best of all
# orders gains something by chance, so the test is a strict one. Set by hand.
_STANDARD_ERRORS_OF_A_SWAP = 4
# How far a row's sum may be from 1, which allows for probabilities that were saved rounded.
_SUM_TOLERANCE = 0.01


@storable("given-posteriors")
@dataclass(frozen=True)
class GivenPosteriors:
    """The representation that checks a user's posteriors, and passes them on as they are."""

    def encode(self, documents: Documents) -> Rows:
        """Take posteriors (rows, classes), or a stack of samples (samples, rows, classes)."""
        posteriors = np.asarray(documents, dtype=np.float32)
        sums_to_one = np.abs(np.einsum("...c->...", posteriors) - 1) < _SUM_TOLERANCE
        if not sums_to_one.all() or posteriors.min() < 0:
            is_faulty = ~sums_to_one | (posteriors < 0).any(axis=-1)
            *sample, row = np.argwhere(is_faulty)[0]
            place = f"Row {row} of sample {sample[0]}" if sample else f"Row {row}"
            raise InputError(
                f"{place} (counting from 0) is {posteriors[(*sample, row)].tolist()[:10]}. "
                "Posteriors must be probabilities that sum to 1, with no NaN."
            )
        return posteriors


@storable("answers")
@dataclass(frozen=True)
class Answers:
    """The representation that turns a classifier's answer into P(class | answer).

    Attributes:
        known: the distinct answers in training.
        posteriors: (answers + 1, classes). The last row is for an answer that is not known, and
            holds the training prevalences.
    """

    known: list[str]
    posteriors: np.ndarray

    @classmethod
    def fit(cls, documents: Documents, labels: np.ndarray, n_classes: int) -> "Answers":
        """Count the labels under each answer, smoothed by one row at the training prevalences."""
        known, codes = np.unique(documents["categories"][:, 0], return_inverse=True)
        counts = np.tile(class_shares(labels, n_classes), (len(known) + 1, 1))
        np.add.at(counts, (codes, labels), 1)
        return cls(list(known), (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32))

    @classmethod
    def at_face_value(cls, documents: Documents, known: list[str]) -> "Answers":
        """Take the answer `known[c]` for class c. Any other gets the shares of those answers."""
        counts = np.array([np.sum(documents["categories"][:, 0] == answer) for answer in known])
        posteriors = np.vstack([np.eye(len(known)), counts / counts.sum()])
        return cls(known, posteriors.astype(np.float32))

    def places(self, documents: Documents) -> np.ndarray:
        """Return each answer's row in `posteriors`. An unknown one gets -1, the last row."""
        import pandas as pd

        return pd.Index(self.known).get_indexer(documents["categories"][:, 0])

    def encode(self, documents: Documents) -> Rows:
        places = self.places(documents)
        report_unreadable(places + 1, "in the column of predictions are unlike any in training")
        return self.posteriors[places]


@storable("calibrated-posteriors")
@dataclass(frozen=True)
class CalibratedPosteriors:
    """A user's posteriors after bias-corrected temperature scaling.

    Attributes:
        sharpness: 1 / temperature, (1,).
        bias: (classes,), added to the scaled log posteriors.
    """

    sharpness: np.ndarray
    bias: np.ndarray

    def encode(self, documents: Documents) -> Rows:
        logs = log_of(GivenPosteriors().encode(documents))[:, None]
        return calibrated(logs, self.sharpness, self.bias).astype(np.float32)


class AsGiven(CrossValidating):
    """The learner for a user's classifier, whose output on the labelled rows is the validation."""

    name = "given"

    def fit(self, task: Task) -> Learned:
        return self._fit_answers(task) if is_mixed(task.documents) else self._fit_scores(task)

    def of_scores(self, task: Task) -> Representation:
        """Return the representation for a classifier that gives posteriors."""
        return GivenPosteriors()

    def _fit_scores(self, task: Task) -> Learned:
        validation = self.out_of_fold(task, task.documents)
        _check_not_swapped(validation)
        representation = self.of_scores(task)
        posteriors = representation.encode(task.documents)
        return Learned(representation, replace(validation, rows=posteriors))

    def _fit_answers(self, task: Task) -> Learned:
        """P(class | answer) is learned from the labels, so it is validated out of fold."""

        def fit_fold(known: np.ndarray, held: np.ndarray) -> tuple[None, Rows]:
            answers = Answers.fit(task.documents[known], task.labels[known], task.n_classes)
            return None, answers.posteriors[answers.places(task.documents[held])]

        _, posteriors = cross_fit(self.folds(task), fit_fold)
        answers = Answers.fit(task.documents, task.labels, task.n_classes)
        return Learned(answers, self.out_of_fold(task, posteriors))


class Calibrating(AsGiven):
    """The same learner for `auto`, whose aggregators expect calibrated posteriors."""

    name = "given and calibrated"

    def of_scores(self, task: Task) -> Representation:
        logs = log_of(task.documents)[:, None]
        sharpness, bias = fit_calibration(logs, task.labels, np.ones(len(logs)))
        return CalibratedPosteriors(sharpness, bias)


def _check_not_swapped(validation: Validation) -> None:
    """Refuse scores that suit the labels clearly better when their columns change places."""
    from scipy.optimize import linear_sum_assignment

    scores = validation.rows
    labels = validation.labels
    _, best_column = linear_sum_assignment(validation.class_means(scores), maximize=True)
    rows = np.arange(len(labels))
    gains = scores[rows, best_column[labels]] - scores[rows, labels]
    standard_error = np.sqrt(np.square(gains).sum())
    if gains.sum() > _STANDARD_ERRORS_OF_A_SWAP * standard_error:
        raise InputError(
            "The score columns fit other classes better than their own. Name each after its "
            "class, or list them in the classes' order."
        )
