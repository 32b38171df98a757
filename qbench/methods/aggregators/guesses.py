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
    """p_c = 1 / classes: the mean prevalence of the samples of APP and UPP."""

    name, about = "uniform", "Equal prevalences, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(np.full(validation.n_classes, 1 / validation.n_classes))


class Prior(Aggregation):
    """p_c = n_c / n over the training labels: the right answer if there is no prior shift."""

    name, about = "prior", "The training prevalences, whatever the sample"

    def calibrate(self, validation: Validation) -> Constant:
        return Constant(validation.prior)
