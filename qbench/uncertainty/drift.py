"""A model's errors on held-out data, changed by the drift that it sees in the samples at hand."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from qbench.methods.contracts import Drift
from qbench.sampling.samples import generator
from qbench.solvers.shares import angle_of, share_of
from qbench.uncertainty.contracts import Errors

_DRAWS = 500
_COMMON = 0.2  # of the variance that drift adds, this part is one error of all samples


@dataclass(frozen=True)
class WithDrift:
    held: Errors
    drift: Drift

    @property
    def caveat(self) -> str:
        return self.held.caveat

    def expectation(self) -> str:
        return self.held.expectation()

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        centre, squares = angle_of(estimated), np.zeros((2, *estimated.shape))
        if len(some := np.flatnonzero(self.drift.trust)):
            reach = (
                angle_of(self.held.intervals(estimated[some], sizes[some], level)) - centre[some]
            )
            squares[:, some] = self.drift.trust[some, None] * np.square(reach)
        lower, upper = np.sqrt(squares + ndtri((1 + level) / 2) ** 2 * self.drift.variance)
        bounds = share_of(np.stack([centre - lower, centre + upper]))
        return np.stack([np.minimum(bounds[0], estimated), np.maximum(bounds[1], estimated)])

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        some = np.flatnonzero(self.drift.trust)
        held = (
            self.held.draws(estimated[some], sizes[some]) if len(some) else np.zeros((_DRAWS, 1, 1))
        )
        errors, rng = np.zeros((len(held), *estimated.shape)), generator(0, "drift")
        errors[:, some] = np.sqrt(self.drift.trust[some, None]) * held
        noise = np.sqrt(1 - _COMMON) * rng.normal(size=errors.shape)
        noise += np.sqrt(_COMMON) * rng.normal(size=errors[:, :1].shape)
        # What one class gains, the others lose.
        roots = np.sqrt(estimated)
        noise -= roots * (roots * noise).sum(axis=2, keepdims=True)
        noise *= np.sqrt(self.drift.variance / (1 - estimated).clip(1e-12))
        return errors + estimated - share_of(angle_of(estimated) - noise)

    def reach(self, level: float) -> float:
        return self.held.reach(level)


def allowing_for(drift: Drift | None, errors: Errors) -> Errors:
    return errors if drift is None else WithDrift(errors, drift)
