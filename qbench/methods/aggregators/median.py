"""MC-SQ's aggregator: one method on each of several classifiers, and the median of them."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from qbench.base.storable import storable
from qbench.methods.aggregators.counting import Acc, Pacc
from qbench.methods.aggregators.likelihood import EmqBcts
from qbench.methods.contracts import Aggregation, Aggregator, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples


@storable("median")
@dataclass(frozen=True)
class Median:
    members: list[Aggregator]

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        blocks = zip(self.members, np.hsplit(rows, len(self.members)), strict=True)
        estimates = [
            member.aggregate(np.ascontiguousarray(block), samples) for member, block in blocks
        ]
        medians = np.median(estimates, axis=0) + 1e-12
        return medians / medians.sum(axis=1, keepdims=True)


class MedianOfClassifiers(Aggregation):
    """p_c ∝ the median over classifiers of their p_c (Donyavi, Serapião and Batista 2023).

    It takes the classifiers' posteriors side by side: (n, classifiers × classes).

    Args:
        member: the method that turns each classifier's posteriors into prevalences.
    """

    name, about, calibrates = "mc-sq", "The median over several classifiers", True

    member: Literal["pacc", "acc", "emq-bcts"] = setting("pacc", "MC-SQ's method")

    def calibrate(self, validation: Validation) -> Median:
        method = {each.name: each for each in (Pacc, Acc, EmqBcts)}[self.member]()
        blocks = np.hsplit(validation.rows, validation.rows.shape[1] // validation.n_classes)
        return Median([method.calibrate(replace(validation, rows=block)) for block in blocks])
