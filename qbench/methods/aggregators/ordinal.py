"""Ordinal quantification: methods that prefer smooth prevalences (Bunse and others 2024).

Both penalise the curvature R(p) = Σ_c (p_{c-1} - 2 p_c + p_{c+1})² / 2 of the ordered classes.
"""

from dataclasses import dataclass

import numpy as np

from qbench.base.notices import note
from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import Penalised
from qbench.methods.contracts import Choice, OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples
from qbench.solvers.least_squares import unmix
from qbench.solvers.shares import checked, sample_means


@storable("smooth-count")
@dataclass(frozen=True)
class SmoothCount:
    """A fitted o-PACC, as one least-squares problem.

    Attributes:
        system: (2 × classes - 2, classes). PACC's confusion matrix stands above the scaled second
            differences, whose targets are 0.
    """

    system: np.ndarray

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        mean_posteriors = sample_means(rows, samples)
        penalty_rows = len(self.system) - mean_posteriors.shape[1]
        targets = np.pad(mean_posteriors, ((0, 0), (0, penalty_rows)))
        shares, converged = unmix(self.system, targets)
        return checked("least-squares", shares, converged)


class _Smoothing(OnPosteriors):
    """What both methods share: the weight τ, and a note if the classes were given no order."""

    smoothing: float = setting(
        1e-3, "τ: weight of the shares' curvature, for ordered classes", 0, 10
    )

    def settled(self, validation: Validation, seed: int) -> Choice:
        if not validation.ordered:
            note(f"{self.name} takes the classes in sorted order. --ordered gives another.")
        return Choice([self])


class OrdinalPacc(_Smoothing):
    """o-PACC (Bunse and others 2024): p = argmin ||Mp - q||² + τ R(p), with PACC's M and q.

    Args:
        smoothing: τ, the weight of the curvature R. At 0 this is PACC.
    """

    name = "o-pacc"
    about = "PACC with smooth prevalences, for ordered classes"

    def calibrate(self, validation: Validation) -> SmoothCount:
        confusion = validation.class_means(validation.rows).T
        curvature = _differences(validation.n_classes, order=2) * np.sqrt(self.smoothing / 2)
        return SmoothCount(np.vstack([confusion, curvature]).astype(np.float32))


class OrdinalLikelihood(_Smoothing):
    """EMQ with a penalised likelihood (Bunse and others 2024).

    p = argmax of EMQ's mean log likelihood - τ₀ Σ_c (p_{c+1} - p_c)² / 2 - τ R(p).

    Args:
        smoothing: τ, the weight of the curvature R, which draws p towards a straight line.
        flattening: τ₀, the weight of the slope, which draws p towards equal prevalences.
    """

    name = "o-emq"
    about = "Penalised likelihood, for ordered classes"
    calibrates = False
    uses_prior = True

    flattening: float = setting(0.0, "τ₀: weight of the steps between neighbouring shares", 0, 10)

    def calibrate(self, validation: Validation) -> Penalised:
        slope = _differences(validation.n_classes, order=1)
        curvature = _differences(validation.n_classes, order=2)
        penalty = self.flattening * slope.T @ slope + self.smoothing * curvature.T @ curvature
        return Penalised(validation.classifier_prior, penalty, rows_a_class=0.0)


def _differences(n_classes: int, order: int) -> np.ndarray:
    """Return the matrix (classes - order, classes) that takes differences of that order of p."""
    return np.diff(np.eye(n_classes), order, axis=0)
