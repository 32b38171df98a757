"""Simulated errors, widened by the drift that a model sees in the samples at hand."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import ndtri

from qbench.methods.contracts import Drift
from qbench.sampling.draws import generator
from qbench.uncertainty.bootstrap import SimulatedErrors
from qbench.uncertainty.conformal import angle_of, share_of
from qbench.uncertainty.contracts import Errors


@dataclass(frozen=True)
class WithDrift:
    caveat: ClassVar[str] = (
        "intervals cover the noise of the sample and of the labelled data, and grow with the drift "
        "that is seen. They do not cover a change that leaves the features as they were."
    )

    simulated: SimulatedErrors
    variances: np.ndarray  # of arcsin √share: (samples, 1)

    def expectation(self) -> str:
        return self.simulated.expectation()

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        centre = angle_of(estimated)
        reach = angle_of(self.simulated.intervals(estimated, sizes, level)) - centre
        lower, upper = np.hypot(reach, ndtri((1 + level) / 2) * np.sqrt(self.variances))
        bounds = share_of(np.stack([centre - lower, centre + upper]))
        return np.stack([np.minimum(bounds[0], estimated), np.maximum(bounds[1], estimated)])

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Each sample drifts on its own, which makes a change between two the harder to show."""
        errors = self.simulated.draws(estimated, sizes)
        noise = generator(self.simulated.seed, "drift").normal(size=errors.shape)
        moved = share_of(angle_of(estimated) + np.sqrt(self.variances) * noise) - estimated
        return errors + moved

    def reach(self, level: float) -> float:
        return self.simulated.reach(level)


def allowing_for(drift: Drift | None, errors: Errors) -> Errors:
    """Errors on held-out groups have drift in them already."""
    if drift is None or not isinstance(errors, SimulatedErrors):
        return errors
    return WithDrift(errors, drift.variance[:, None])
