"""Constant guesses: the baselines that ignore the sample, and that every method has to beat."""

from dataclasses import dataclass

import numpy as np

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.methods.contracts import Aggregation, Learned, Learner, Rows, Shares, Validation
from qbench.methods.method import Method
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating
from qbench.sampling.samples import Samples, class_shares


@storable("constant")
@dataclass(frozen=True)
class Constant:
    """A fitted guess, which gives every sample the same `shares` (classes,)."""

    shares: np.ndarray

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return np.tile(self.shares, (len(samples.indices), 1))


class Uniform(Aggregation):
    """Guess 1 / classes for each class, which is the mean prevalence under APP and UPP."""

    name = "uniform"
    about = "Equal prevalences, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(np.full(validation.n_classes, 1 / validation.n_classes))


class Prior(Aggregation):
    """Guess the training prevalences, which is the right answer if there is no prior shift."""

    name = "prior"
    about = "The training prevalences, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(validation.prior)


@storable("empty-rows")
@dataclass(frozen=True)
class EmptyRows:
    """The representation under a guess: one row for each document, with no columns."""

    def encode(self, documents: Documents) -> Rows:
        return np.empty((documents.shape[0], 0), dtype=np.float32)


class Nothing(Learner):
    """The learner under a guess. It keeps the training prevalences and reads no document."""

    name = "nothing"
    gives_posteriors = False

    def fit(self, task: Task) -> Learned:
        representation = EmptyRows()
        if task.groups is not None:
            # Every row is kept, so that a guess can be scored on held-out groups like any method.
            rows = representation.encode(task.labels)
            return Learned(representation, CrossValidating().out_of_fold(task, rows))
        one_of_each_class = np.arange(task.n_classes)
        rows = representation.encode(one_of_each_class)
        prior = class_shares(task.labels, task.n_classes)
        return Learned(representation, Validation.of(rows, one_of_each_class, prior))


METHODS = [Method(each.name, "guess", each.about, (Nothing,), each) for each in (Uniform, Prior)]
