"""The noise of EM's estimate under prior shift, in closed form (the delta method).

Take one class against the rest, at the share q. EM makes the mean of the posteriors s, reweighted
to q, equal to q. If those posteriors have the means μ₁ and μ₀ and the variances σ₁² and σ₀² in the
class's m₁ validation rows and the other m₀, the estimate for a sample of n rows has the variance

    V(q) = ((q σ₁² + (1 - q) σ₀²) / n + q² σ₁² / m₁ + (1 - q)² σ₀² / m₀) / (μ₁ - μ₀)².

A bound is the share that lies a critical number of its own deviations from the estimate, as in
Wilson's interval. So a rare class is not sure just because its estimate is near 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from qbench.sampling.samples import generator
from qbench.solvers.shares import share_of

# Errors on real data have heavy tails. Student's t has a finite kurtosis from this number on.
_DEGREES_OF_FREEDOM = 5
# The variance of arcsin √share between real groups, over (1 - r²) / classes. It serves only to say
# what error to expect, and `python -m benchmarks.drift_rule` fits it.
USUAL_DRIFT = 0.02
_USUAL_SIZES = (100, 1000)
# These set only the precision and the cost.
_SHARES = share_of((np.arange(32) + 0.5) / 32 * np.pi / 2)  # at which V is computed
_MOST_ROWS = 20_000  # on either side
_STEPS_TO_A_BOUND = 3
_JOINT_DRAWS = 500


@dataclass(frozen=True)
class DeltaErrors:
    """The `Errors` of a model that measures drift, where it sees none.

    Attributes:
        of_a_row: the part of V that is divided by n, at each of `_SHARES` (classes, shares).
        of_validation: the rest of V (classes, shares).
        prior: the validation rows' shares (classes,).
        skill: r².
    """

    of_a_row: np.ndarray
    of_validation: np.ndarray
    prior: np.ndarray
    skill: float

    @classmethod
    def of(cls, posteriors: np.ndarray, labels: np.ndarray) -> "DeltaErrors":
        """Take the validation rows' calibrated posteriors (n, classes), and their labels (n,)."""
        posteriors = posteriors.astype(float)
        prior = posteriors.mean(axis=0)
        brier = np.square(posteriors - np.eye(len(prior))[labels]).sum(axis=1).mean()
        skill = float(np.clip(1 - brier / (1 - prior @ prior), 0, 1))
        curves = [
            _variances(posteriors[:, own], labels == own, prior[own]) for own in range(len(prior))
        ]
        of_a_row, of_validation = np.stack(curves, axis=1)
        return cls(of_a_row, of_validation, prior, skill)

    @property
    def caveat(self) -> str:
        return (
            "intervals cover the noise of the sample and of the labelled data, and grow with the "
            "drift that is seen. They do not cover a change that leaves the features as they were."
        )

    def expectation(self) -> str:
        small, large = _USUAL_SIZES
        in_small, in_large = self.expected_errors(np.array(_USUAL_SIZES), USUAL_DRIFT)
        return (
            f"Expect a share to be off by about {in_small:.3f} in a group of {small:,} rows, and "
            f"{in_large:.3f} in one of {large:,}, if new rows differ from the training rows no "
            "more than is usual in real data."
        )

    def expected_errors(self, sizes: np.ndarray, usual_drift: float) -> np.ndarray:
        """Return the MAE (samples,) in real groups of these sizes, near the training shares."""
        shares = np.tile(self.prior, (len(sizes), 1))
        # Such groups get little correction, which leaves r² of full EM's variance.
        noise = self.skill * (self._sample_variance(shares, sizes) + self._shared_variance(shares))
        drift = 4 * shares * (1 - shares) * usual_drift * (1 - self.skill) / len(self.prior)
        variances = np.minimum(noise + drift, shares * (1 - shares))
        return np.sqrt(2 / np.pi * variances).mean(axis=1)

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        bounds = []
        for sign in (-1, 1):
            bound = estimated
            for _ in range(_STEPS_TO_A_BOUND):
                # V is read where the bound would lie for normal errors, as the heavy tails come
                # from other causes than the noise.
                variance = self._sample_variance(bound, sizes) + self._shared_variance(bound)
                bound = estimated + sign * ndtri((1 + level) / 2) * np.sqrt(variance)
            bounds.append(estimated + sign * self.critical_value(level) * np.sqrt(variance))
        return np.clip(bounds, 0, 1)

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return normal errors, of which all samples share the validation rows' part."""
        shared, own = unit_errors(estimated, _JOINT_DRAWS, "noise")
        # No share is further off than 1, however little the classifier knows.
        shared_deviations = np.sqrt(self._shared_variance(estimated)).clip(max=1)
        own_deviations = np.sqrt(self._sample_variance(estimated, sizes)).clip(max=1)
        return shared * shared_deviations + own * own_deviations

    def critical_value(self, level: float) -> float:
        return heavy_tailed_quantile(level)

    def _sample_variance(self, shares: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        return _at(shares, self.of_a_row) / sizes[:, None]

    def _shared_variance(self, shares: np.ndarray) -> np.ndarray:
        return _at(shares, self.of_validation)


def heavy_tailed_quantile(level: float) -> float:
    """Return half the width of an interval, in scales of Student's t."""
    return float(stdtrit(_DEGREES_OF_FREEDOM, (1 + level) / 2))


def unit_errors(estimated: np.ndarray, count: int, purpose: str) -> np.ndarray:
    """Draw standard normal errors that the samples share, and errors that each has by itself.

    What one class gains, the others lose. The roots of shares lie on the unit sphere, so the errors
    are projected on its tangent. That leaves a variance of 1 - share, which is undone.

    Args:
        estimated: the shares (samples, classes).
        count: the number of draws.
        purpose: names the random stream.

    Returns:
        (2, draws, samples, classes).
    """
    rng = generator(0, purpose)
    shared = rng.normal(size=(count, 1, estimated.shape[1]))
    own = rng.normal(size=(count, *estimated.shape))
    errors = np.stack(np.broadcast_arrays(shared, own))
    shares = (estimated + 1e-9) / (1 + 1e-9 * estimated.shape[1])
    roots = np.sqrt(shares)
    errors -= roots * (roots * errors).sum(axis=-1, keepdims=True)
    return errors / np.sqrt(1 - shares)


def _variances(scores: np.ndarray, is_member: np.ndarray, prior: float) -> np.ndarray:
    """Return both parts of one class's V at each of `_SHARES`: (2, shares).

    Args:
        scores: the class's posterior in each validation row (n,).
        is_member: whether the row is of the class (n,).
        prior: the class's share, under which the posteriors hold.
    """
    means = []
    variances = []
    counts = []
    for rows in (scores[is_member], scores[~is_member]):
        some = rows[:: 1 + len(rows) // _MOST_ROWS].clip(0, 1)
        for_class = np.outer(_SHARES / prior, some)
        reweighted = for_class / (for_class + np.outer((1 - _SHARES) / (1 - prior), 1 - some))
        means.append(reweighted.mean(axis=1))
        variances.append(reweighted.var(axis=1))
        counts.append(len(rows))
    slope = (means[0] - means[1]).clip(1e-6)
    sizes = np.array(counts)[:, None]
    # One more row of each side is taken to be a mistake, or a flawless validation would be sure.
    scaled = np.array(variances) / np.square(slope) + 1 / sizes
    mix = np.stack([_SHARES, 1 - _SHARES])
    return np.stack([(mix * scaled).sum(axis=0), (np.square(mix) * scaled / sizes).sum(axis=0)])


def _at(shares: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Read each class's curve (classes, `_SHARES`) at its shares (samples, classes)."""
    by_class = zip(shares.T, curves, strict=True)
    return np.column_stack([np.interp(own, _SHARES, curve) for own, curve in by_class])
