"""Counting methods: CC and PCC, and their adjusted forms ACC and PACC."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.contracts import Aggregation, Learned, OnPosteriors, Rows, Shares, Validation
from qbench.methods.representations.forest import Forest
from qbench.sampling.samples import Samples
from qbench.solvers.answers import checked, normalised
from qbench.solvers.means import histograms, sample_means


@storable("count")
@dataclass(frozen=True)
class Count:
    hard: bool
    confusion: np.ndarray | None  # column j is the mean prediction of class j; None: no adjustment

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        if self.hard:
            counts = histograms(rows.argmax(axis=1)[:, None], rows.shape[1], samples)[:, 0]
        else:
            counts = sample_means(rows, samples)
        if self.confusion is None:
            return normalised(counts)
        from qbench.solvers import batching, least_squares  # which import JAX

        solved = batching.over_items(least_squares.unmix, self.confusion, counts)
        return checked("least-squares", *solved)


class Cc(OnPosteriors):
    """p_c = the share of documents whose largest posterior is c's (Forman 2005)."""

    name, about, calibrates = "cc", "Classify and count", False

    def fit(self, learned: Learned, seed: int) -> Count:
        return Count(hard=True, confusion=None)


class Pcc(OnPosteriors):
    """p = the mean posterior (Bella and others 2010)."""

    name, about, calibrates = "pcc", "Probabilistic CC: the mean posterior", False

    def calibrate(self, validation: Validation) -> Count:
        return Count(hard=False, confusion=None)


class Acc(OnPosteriors):
    """p = argmin ||Mp - q||, with q CC's estimate and M the confusion matrix (Forman 2005)."""

    name, about = "acc", "Counts, adjusted for prior shift by the confusion matrix"

    def calibrate(self, validation: Validation) -> Count:
        votes = np.eye(validation.n_classes, dtype=np.float32)[validation.rows.argmax(axis=1)]
        return Count(True, validation.class_means(votes).T.astype(np.float32))


class Pacc(OnPosteriors):
    """p = argmin ||Mp - q||, with q the sample's mean posterior and column j of M class j's
    (Bella and others 2010)."""

    name, about = "pacc", "Mean posterior, adjusted likewise"

    def calibrate(self, validation: Validation) -> Count:
        return Count(False, validation.class_means(validation.rows).T.astype(np.float32))


class BagCounting(Aggregation):
    """PCC of the sharp posteriors that the counts' likelihood gives, and CC of a forest's votes."""

    name = "bag counting"

    def fit(self, learned: Learned, seed: int) -> Count:
        return Count(hard=isinstance(learned.representation, Forest), confusion=None)
