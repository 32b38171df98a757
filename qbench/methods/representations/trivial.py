"""Representations that learn nothing: none at all, and the posteriors that a user brings."""

from dataclasses import dataclass

import numpy as np

from qbench.base.documents import Documents
from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.methods.aggregators.guesses import Prior, Uniform
from qbench.methods.contracts import Learned, Learner, Rows, Validation
from qbench.methods.method import Method
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating
from qbench.sampling.draws import class_shares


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


METHODS = [Method(each.name, "guess", each.about, (Nothing,), each) for each in (Uniform, Prior)]
