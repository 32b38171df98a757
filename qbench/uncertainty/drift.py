"""A model's errors on held-out data, blended with those that follow from the drift that it sees.

`methods.auto.drift` gives each sample a trust t and an added variance V, on the scale of
arcsin √share. If the held-out errors put a bound at the distance h on that scale, it moves to
√(t h² + z² V), where z is the normal quantile of the level. So at t = 1 drift only widens the
held-out interval. At t = 0 the interval is wholly V's, and may be the narrower of the two.

The held-out errors are those of the model's own answer, but they are looked up at the blended
estimate. Between t = 0 and t = 1 that is an approximation.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from qbench.methods.contracts import Drift
from qbench.sampling.samples import generator
from qbench.solvers.shares import angle_of, share_of
from qbench.uncertainty.contracts import Errors

# Both are set by hand.
_JOINT_DRAWS = 500
_CORRELATION = 0.2  # between the errors that drift adds to any two samples of one call


def allowing_for(drift: Drift | None, errors: Errors) -> Errors:
    """Return the errors of samples with this drift. None stands for a method that measures none."""
    return errors if drift is None else WithDrift(errors, drift)


@dataclass(frozen=True)
class WithDrift:
    """The `Errors` of exactly those samples that `drift` describes, in their order."""

    held: Errors
    drift: Drift

    @property
    def caveat(self) -> str:
        return self.held.caveat

    def expectation(self) -> str:
        return self.held.expectation()

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        centre = angle_of(estimated)
        squared_distances = np.zeros((2, *estimated.shape))
        trusted = np.flatnonzero(self.drift.trust)
        if len(trusted):
            held_bounds = self.held.intervals(estimated[trusted], sizes[trusted], level)
            distances = angle_of(held_bounds) - centre[trusted]
            squared_distances[:, trusted] = self.drift.trust[trusted, None] * np.square(distances)
        z = ndtri((1 + level) / 2)
        down, up = np.sqrt(squared_distances + z**2 * self.drift.variance)
        lower = np.minimum(share_of(centre - down), estimated)
        upper = np.maximum(share_of(centre + up), estimated)
        return np.stack([lower, upper])

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Return the held-out errors times √t, plus correlated normal errors of variance V."""
        trusted = np.flatnonzero(self.drift.trust)
        if len(trusted):
            held_draws = self.held.draws(estimated[trusted], sizes[trusted])
            errors = np.zeros((len(held_draws), *estimated.shape))
            errors[:, trusted] = np.sqrt(self.drift.trust[trusted, None]) * held_draws
        else:
            errors = np.zeros((_JOINT_DRAWS, *estimated.shape))

        rng = generator(0, "drift")
        own = rng.normal(size=errors.shape)
        common = rng.normal(size=errors[:, :1].shape)
        noise = np.sqrt(1 - _CORRELATION) * own + np.sqrt(_CORRELATION) * common
        # What one class gains, the others lose. The roots of shares lie on the unit sphere, so the
        # noise is projected on its tangent. That leaves a variance of 1 - share, which is undone.
        roots = np.sqrt(estimated)
        noise -= roots * (roots * noise).sum(axis=2, keepdims=True)
        noise *= np.sqrt(self.drift.variance / (1 - estimated).clip(1e-12))
        return errors + estimated - share_of(angle_of(estimated) - noise)

    def critical_value(self, level: float) -> float:
        return self.held.critical_value(level)
