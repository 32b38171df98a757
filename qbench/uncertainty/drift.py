"""A model's errors on held-out data, with those that follow from the drift that it sees.

`methods.auto.drift` gives each share a variance on the scale of arcsin √share, which puts a bound
at some distance D. If the held-out errors put it at H, it moves to √(H² + D²).

Errors on held-out groups already hold the usual drift. With the weight t on the answer that those
groups chose, the distance is √(H² + (1 - t) D²), and never less than D.
"""

from dataclasses import dataclass

import numpy as np

from qbench.methods.contracts import Drift
from qbench.solvers.shares import angle_of, share_of
from qbench.uncertainty.contracts import Errors
from qbench.uncertainty.delta import heavy_tailed_quantile, unit_errors

_DOWN_AND_UP = np.array([-1, 1])[:, None, None]
_USUAL_LEVEL = 0.95  # at which draws are matched to the intervals


def allowing_for(drift: Drift | None, errors: Errors) -> Errors:
    """Return the errors of samples with this drift. None stands for a method that measures none."""
    return errors if drift is None else WithDrift(errors, drift)


@dataclass(frozen=True)
class WithDrift:
    """The `Errors` of exactly those samples that `drift` describes, in their order.

    Their sizes are `drift.noise_sizes`, which allow for copies and for leaning on a call.
    """

    held: Errors
    drift: Drift

    @property
    def caveat(self) -> str:
        return self.held.caveat

    def expectation(self) -> str:
        return self.held.expectation()

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        held_bounds = self.held.intervals(estimated, self.drift.noise_sizes, level)
        held = np.square(held_bounds - estimated)
        variance = self.drift.shared_variance + self.drift.own_variance
        of_drift = np.square(_distances(estimated, variance, level))
        distances = np.sqrt(held + self._counted_part(held, of_drift) * of_drift)
        return (estimated + _DOWN_AND_UP * distances).clip(0, 1)

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the held-out errors, plus normal errors for the call and for each group."""
        held = self.held.draws(estimated, self.drift.noise_sizes)
        # Draws are symmetric, so each gets the mean square of its distances down and up.
        squares = np.stack(
            [
                np.square(_distances(estimated, variance, _USUAL_LEVEL)).mean(axis=0)
                for variance in (self.drift.shared_variance, self.drift.own_variance)
            ]
        )
        variances = squares / self.critical_value(_USUAL_LEVEL) ** 2
        variances *= self._counted_part(np.square(held).mean(axis=0), variances.sum(axis=0))
        errors = unit_errors(estimated, len(held), "drift") * np.sqrt(variances)[:, None]
        return held + errors.sum(axis=0)

    def critical_value(self, level: float) -> float:
        return self.held.critical_value(level)

    def _counted_part(self, held: np.ndarray, of_drift: np.ndarray) -> np.ndarray:
        """Return the part of D² that is added to H²."""
        return np.maximum(1 - self.drift.held_trust, 1 - held / (of_drift + 1e-30))


def _distances(estimated: np.ndarray, variance: np.ndarray, level: float) -> np.ndarray:
    """Return D, below and above each share (2, samples, classes), for a variance of that shape."""
    angles = angle_of(estimated) + _DOWN_AND_UP * heavy_tailed_quantile(level) * np.sqrt(variance)
    return np.abs(share_of(angles) - estimated)
