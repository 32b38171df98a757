"""Constant guesses: what every method has to beat."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.methods.contracts import Aggregation, Rows, Shares, Validation
from qbench.sampling.samples import Samples


@storable("constant")
@dataclass(frozen=True)
class Constant:
    shares: np.ndarray

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return np.tile(self.shares, (len(samples.indices), 1))


class Uniform(Aggregation):
    name, about = "uniform", "Equal shares, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(np.full(validation.n_classes, 1 / validation.n_classes))


class Prior(Aggregation):
    name, about = "prior", "The training shares, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(validation.prior)
