"""Tempered EM, for real groups.

They differ in their wording as well as their shares. Scores then move for both reasons, and a full
correction, which reads all of it as shares, overshoots.
"""

from dataclasses import dataclass

import numpy as np

from qbench.base.notices import muted
from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import EmqBcts, PosteriorRatios
from qbench.methods.contracts import Choice, OnPosteriors, Rows, Shares, Validation
from qbench.methods.held_groups import HeldGroups
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples

_STRENGTHS = np.arange(21) / 20
_AS_GOOD = 1.05  # the middle of a flat valley of errors moves less with noise than its lowest point


@storable("tempered")
@dataclass(frozen=True)
class Tempered:
    ratios: PosteriorRatios
    strength: float

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return self.ratios.aggregate(rows, samples, self.strength)


class TemperedEmq(OnPosteriors):
    """p = the mean of softmax(log s + λ log(p / π)), for calibrated posteriors s with prior π.

    Args:
        strength: λ, where 0 is PCC and 1 is EMQ (SLD). Below 0, held-out groups choose it.
    """

    name, about = "emq-tempered", "SLD that corrects only as far as held-out groups bear out"

    strength: float = setting(
        -1.0, "λ of tempered EM, from 0 to 1; below 0 chooses it on groups", -1, 1
    )

    def settled(self, validation: Validation, seed: int) -> Choice:
        if self.strength >= 0:
            return Choice([self])
        if (groups := HeldGroups.of(validation)) is None:
            said = "With no groups to choose on, its strength is 1."
            return Choice([TemperedEmq(strength=1)], said)
        ratios = EmqBcts().calibrate(validation)
        with muted():
            errors = np.array([groups.error(Tempered(ratios, each)) for each in _STRENGTHS])
        best = _STRENGTHS[errors <= _AS_GOOD * errors.min()].mean().round(3)
        said = f"Held-out groups chose strength {best:g} (0 is no adjustment, and 1 a full one)."
        return Choice([TemperedEmq(strength=best)], said)

    def calibrate(self, validation: Validation) -> Tempered:
        return Tempered(EmqBcts().calibrate(validation), self.strength)
