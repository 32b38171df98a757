"""LEIP, which labels a sample's rows one at a time, under the shares of those labelled so far."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.sampling.samples import Samples

_ROUNDING = 1e-10  # parts of a sample's weight that differ by less are taken as equal


@storable("leip")
@dataclass(frozen=True)
class IncrementalPrior:
    """A fitted LEIP.

    Attributes:
        prior: π, the shares that the posteriors assume, (classes,).
        confident_part: the part of a sample, from its most confident row down, that is counted as
            the classifier labels it.
    """

    prior: np.ndarray
    confident_part: float

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        indices, weights = samples
        confidence = rows.max(axis=1)[indices]
        order = np.argsort(-confidence, axis=1, kind="stable")
        indices = np.take_along_axis(indices, order, axis=1)
        confidence = np.take_along_axis(confidence, order, axis=1)
        weights = np.take_along_axis(weights, order, axis=1) / samples.totals[:, None]

        is_confident = self._is_confident(confidence, weights, samples.sizes)
        counts = self._counts(rows.argmax(axis=1)[indices], weights * is_confident)
        doubtful_weights = weights * ~is_confident
        each_sample = np.arange(len(indices))
        for place in np.flatnonzero(doubtful_weights.any(axis=0)):
            labels = (rows[indices[:, place]] * (counts / self.prior)).argmax(axis=1)
            counts[each_sample, labels] += doubtful_weights[:, place]

        final_labels = [
            (rows[sample] * ratios).argmax(axis=1)
            for sample, ratios in zip(indices, counts / self.prior, strict=True)
        ]
        return self._counts(np.array(final_labels), weights)

    def _is_confident(
        self, confidence: np.ndarray, weights: np.ndarray, sizes: np.ndarray
    ) -> np.ndarray:
        """Mark the rows whose confidence reaches its sample's quantile at 1 - `confident_part`.

        Args:
            confidence: each sample's, in descending order, (samples, n).
            weights: in that order, summing to 1, (samples, n).
            sizes: in rows, (samples,).
        """
        quantile_place = self.confident_part * (sizes - 1) / sizes + _ROUNDING
        last = (np.cumsum(weights, axis=1) > quantile_place[:, None]).argmax(axis=1)
        return confidence >= np.take_along_axis(confidence, last[:, None], axis=1)

    def _counts(self, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Sum the weights (samples, n) of each label in each sample: (samples, classes)."""
        pairs = zip(labels, weights, strict=True)
        return np.array([np.bincount(each, weight, len(self.prior)) for each, weight in pairs])


class Leip(OnPosteriors):
    """Label shift estimation with incremental prior update (Zhang, Batista and Kanhere 2025).

    The most confident rows are classified and counted, which gives a first p. Their part of the
    sample is the least held-out recall of any class. Each other row, in descending order of
    confidence, gets the label argmax_c s_c(x) p_c / π_c and is added to p. The estimate counts all
    rows' labels under the last p. A class with no confident row gets a share of 0.
    """

    name = "leip"
    about = "Counts, with the prior updated row by row"
    uses_prior = True

    def calibrate(self, validation: Validation) -> IncrementalPrior:
        is_right = validation.rows.argmax(axis=1) == validation.labels
        recalls = validation.class_means(is_right[:, None])
        return IncrementalPrior(validation.classifier_prior, float(recalls.min()))
