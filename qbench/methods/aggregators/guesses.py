"""Constant guesses, which every method has to beat, and representations that learn nothing."""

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
    shares: np.ndarray

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return np.tile(self.shares, (len(samples.indices), 1))


class Uniform(Aggregation):
    """p_c = 1 / classes: the mean prevalence of the samples of APP and UPP."""

    name, about = "uniform", "Equal prevalences, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(np.full(validation.n_classes, 1 / validation.n_classes))


class Prior(Aggregation):
    """p_c = n_c / n over the training labels: the right answer if there is no prior shift."""

    name, about = "prior", "The training prevalences, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(validation.prior)


@storable("empty-rows")
@dataclass(frozen=True)
class EmptyRows:
    def encode(self, documents: Documents) -> Rows:
        return np.empty((documents.shape[0], 0), dtype=np.float32)


class Nothing(Learner):
    name, gives_posteriors = "nothing", False

    def fit(self, task: Task) -> Learned:
        if task.groups is not None:  # a guess can then be scored on them like any method
            rows = EmptyRows().encode(task.labels)
            return Learned(EmptyRows(), CrossValidating().out_of_fold(task, rows))
        labels, prior = np.arange(task.n_classes), class_shares(task.labels, task.n_classes)
        return Learned(EmptyRows(), Validation.of(EmptyRows().encode(labels), labels, prior))


METHODS = [Method(each.name, "guess", each.about, (Nothing,), each) for each in (Uniform, Prior)]
