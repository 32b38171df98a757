"""Methods for ordered classes, which prefer smooth shares (Bunse and others 2024).

Their penalty is R(p) = Σ_c (p_{c-1} - 2 p_c + p_{c+1})² / 2.
"""

from dataclasses import dataclass

import numpy as np

from qbench.base.notices import note
from qbench.base.storable import storable
from qbench.methods.aggregators.likelihood import Penalised
from qbench.methods.contracts import Choice, OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples
from qbench.solvers.shares import checked, sample_means


@storable("smooth-count")
@dataclass(frozen=True)
class SmoothCount:
    system: np.ndarray  # PACC's matrix, above rows that should come to 0

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers import batching, least_squares

        means = sample_means(rows, samples)
        observed = np.pad(means, ((0, 0), (0, len(self.system) - means.shape[1])))
        solved = batching.over_items(least_squares.unmix, self.system, observed)
        return checked("least-squares", *solved)


class _Smoothing(OnPosteriors):
    smoothing: float = setting(
        1e-3, "τ: weight of the shares' curvature, for ordered classes", 0, 10
    )

    def settled(self, validation: Validation, seed: int) -> Choice:
        if not validation.ordered:
            note(f"{self.name} takes the classes in sorted order. --ordered gives another.")
        return Choice([self])


class OrdinalPacc(_Smoothing):
    """p = argmin ||Mp - q||² + τ R(p), with PACC's M and q (Bunse and others 2024).

    Args:
        smoothing: τ, the weight of the curvature R.
    """

    name, about = "o-pacc", "PACC with smooth prevalences, for ordered classes"

    def calibrate(self, validation: Validation) -> SmoothCount:
        curvature = np.diff(np.eye(validation.n_classes), 2, axis=0) * np.sqrt(self.smoothing / 2)
        system = np.vstack([validation.class_means(validation.rows).T, curvature])
        return SmoothCount(system.astype(np.float32))


class OrdinalLikelihood(_Smoothing):
    """p = argmax of EMQ's mean log likelihood - τ₀ Σ_c (p_{c+1} - p_c)² / 2 - τ R(p)
    (Bunse and others 2024).

    Args:
        smoothing: τ, the weight of the curvature R.
        flattening: τ₀.
    """

    name, about = "o-emq", "Penalised likelihood, for ordered classes"
    calibrates, uses_prior = False, True

    flattening: float = setting(0.0, "τ₀: weight of the steps between neighbouring shares", 0, 10)

    def calibrate(self, validation: Validation) -> Penalised:
        steps, bends = (np.diff(np.eye(validation.n_classes), n, axis=0) for n in (1, 2))
        penalty = self.flattening * steps.T @ steps + self.smoothing * bends.T @ bends
        return Penalised(validation.classifier_prior, penalty, 0.0)
