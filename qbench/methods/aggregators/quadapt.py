"""QuaDapt, which matches a sample to a model of scores, and not to the held-out scores.

The model is MoSS (Maletzke and others 2021). With U uniform on [0, 1], a positive row scores U^m
and a negative one 1 - U^m. The merging factor m runs from 0, where the classes are apart, to 1,
where they are alike. It is chosen for each sample, since drift can change how far they overlap.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import rel_entr

from qbench.base.storable import storable
from qbench.methods.aggregators.matching import Dys, TopsoeHistograms
from qbench.methods.contracts import OnPosteriors, Rows, Shares, Validation
from qbench.sampling.samples import Samples
from qbench.solvers.shares import histograms, normalised

MERGING_FACTORS = (0.1, 0.3, 0.5, 0.7, 0.9)  # the defaults of mlquantify 0.5.1


def moss_histograms(merging_factor: float, bins: int) -> np.ndarray:
    """Return the exact histograms of MoSS's negative and positive scores: (2, bins)."""
    edges = np.linspace(0, 1, bins + 1)
    positive = np.diff(edges ** (1 / merging_factor))  # P(U^m ≤ x) = x^(1/m)
    return np.stack([positive[::-1], positive])


@storable("quadapt")
@dataclass(frozen=True)
class SimulatedScores:
    """A fitted QuaDapt, which holds MoSS's histograms (merging factors, 2, bins)."""

    by_factor: np.ndarray

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        if rows.shape[1] == 2:
            positive = self._share_of_class(rows[:, 1], samples)
            return np.stack([1 - positive, positive], axis=1)
        against_the_rest = [self._share_of_class(scores, samples) for scores in rows.T]
        return normalised(np.stack(against_the_rest, axis=1))

    def _share_of_class(self, scores: np.ndarray, samples: Samples) -> np.ndarray:
        """Return DyS's estimates (samples,), each at the merging factor that fits its sample best.

        Args:
            scores: one class's posterior for each row of the pool, (pool,).
            samples: the row numbers and weights of each sample.
        """
        bins = self.by_factor.shape[2]
        binned = (scores * np.float32(bins)).astype(np.int32).clip(0, bins - 1)
        observed = histograms(binned[:, None], bins, samples)[:, 0]
        # DyS reads nothing of a sample but its histogram, so one weighted row a bin stands for it.
        centres = (np.arange(bins, dtype=np.float32) + 0.5) / bins
        bin_rows = np.stack([1 - centres, centres], axis=1)
        as_bins = Samples.of(np.broadcast_to(np.arange(bins), observed.shape), observed)

        estimates = []
        distances = []
        for by_class in self.by_factor:
            shares = TopsoeHistograms(by_class[:, None]).aggregate(bin_rows, as_bins)
            estimates.append(shares[:, 1])
            distances.append(_topsoe(shares @ by_class, observed))
        return np.choose(np.argmin(distances, axis=0), estimates)


class Quadapt(OnPosteriors):
    """QuaDapt over DyS (Ortega, Luth Junior, Zalewski and Maletzke 2025), also known as DySyn.

    The share p and the merging factor m minimise Topsøe's distance between the sample's histogram
    and that of MoSS's mixture. No held-out row is read. With more than two classes, each is
    estimated against the rest, and the estimates are normalised.

    Args:
        bins: the number of equal bins on [0, 1] for a posterior.
    """

    name = "quadapt"
    about = "DyS on simulated scores, whose overlap is fitted too"
    calibrates = False

    bins: int = Dys.same_setting("bins")

    def calibrate(self, validation: Validation) -> SimulatedScores:
        by_factor = [moss_histograms(factor, self.bins) for factor in MERGING_FACTORS]
        return SimulatedScores(np.stack(by_factor))


def _topsoe(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Topsøe's distance between pairs of histograms: (samples, bins) -> (samples,)."""
    middle = (first + second) / 2
    return (rel_entr(first, middle) + rel_entr(second, middle)).sum(axis=1)
