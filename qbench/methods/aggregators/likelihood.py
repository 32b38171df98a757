"""Likelihood methods: p = argmax Σ_x log Σ_c p_c f_c(x), for several kinds of density f."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from qbench.base.notices import muted
from qbench.base.storable import storable
from qbench.methods.contracts import Choice, OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.methods.validation import HeldGroups
from qbench.sampling.samples import Samples
from qbench.solvers.calibration import calibrated, fit_calibration, fit_scaling, log_of
from qbench.solvers.mixtures import mixture_shares
from qbench.solvers.shares import checked

_KERNELS_AT_ONCE = 2**20  # a block that stays in the processor's cache


@storable("emq")
@dataclass(frozen=True)
class PosteriorRatios:
    prior: np.ndarray
    sharpness: np.ndarray | None = None
    bias: np.ndarray | None = None

    def densities(self, posteriors: np.ndarray) -> np.ndarray:
        if self.sharpness is not None and self.bias is not None:
            posteriors = calibrated(log_of(posteriors)[:, None], self.sharpness, self.bias)
        return posteriors / self.prior

    def aggregate(self, rows: Rows, samples: Samples, strength: ArrayLike = 1.0) -> Shares:
        ratios = of_used_rows(lambda at: self.densities(rows[at]), rows, samples)
        return mixture_shares(ratios, self.prior, samples, strength)


@storable("kdey")
@dataclass(frozen=True)
class KernelDensities:
    centres: np.ndarray  # (rows, classes): the validation posteriors
    members: np.ndarray  # (rows, classes): each centre's weight in its class
    bandwidth: float

    leaves_one_out: ClassVar[bool] = False

    def densities(self, rows: Rows, samples: Samples, is_relative: bool) -> Rows:
        """Each class's density at the rows that the samples use: (rows, classes)."""
        import jax

        from qbench.solvers.likelihood import kernel_densities, mean_kernels

        centres, members = jax.device_put((self.centres, self.members))
        block = max(64, _KERNELS_AT_ONCE // len(centres))
        compute = kernel_densities if is_relative else mean_kernels

        def of_block(numbers: np.ndarray) -> np.ndarray:
            padded = np.pad(numbers, (0, block - len(numbers)))
            left_out = padded if self.leaves_one_out else None
            found = compute(rows[padded], centres, members, self.bandwidth, left_out)
            return np.asarray(found)[: len(numbers)]

        return of_used_rows(of_block, rows, samples, block)

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        start = np.full(rows.shape[1], 1 / rows.shape[1], dtype=np.float32)
        return mixture_shares(self.densities(rows, samples, is_relative=True), start, samples)

    def leave_one_out(self) -> "KernelDensities":
        return _OnItsCentres(self.centres, self.members, self.bandwidth)


class _OnItsCentres(KernelDensities):
    """It is always asked about the same rows, so it works out their densities once."""

    leaves_one_out = True

    @cached_property
    def _known(self) -> dict[bool, Rows]:
        return {}

    def densities(self, rows: Rows, samples: Samples, is_relative: bool) -> Rows:
        if is_relative not in self._known:
            everything = Samples.of(np.arange(len(rows)))
            self._known[is_relative] = super().densities(rows, everything, is_relative)
        return self._known[is_relative]


@storable("scaled-by-class")
@dataclass(frozen=True)
class VectorScaled(PosteriorRatios):
    def densities(self, posteriors: np.ndarray) -> np.ndarray:
        return softmax(_logits(posteriors) * self.sharpness + self.bias, axis=1) / self.prior


@storable("penalised")
@dataclass(frozen=True)
class Penalised:
    prior: np.ndarray
    penalty: np.ndarray  # Q
    rows_a_class: float  # k

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers.batching import over_samples
        from qbench.solvers.likelihood import penalised_weights

        state = tuple(np.float32(value) for value in (self.prior, self.penalty, self.rows_a_class))
        weights = samples.weights * (samples.sizes / samples.totals)[:, None]
        counted = Samples.of(samples.indices, weights)
        return checked("EM", *over_samples(penalised_weights, state, rows / state[0], counted))


class Emq(OnPosteriors):
    """EMQ, or SLD (Saerens, Latinne and Decaestecker 2002): maximum likelihood under label shift.

    p = argmax Σ_x log Σ_c p_c posterior_c(x) / prior_c, found by expectation maximisation.
    """

    name, about = "emq", "SLD: expectation maximisation for prior (label) shift"
    calibrates, uses_prior = False, True

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        return PosteriorRatios(validation.classifier_prior.astype(np.float32))


class EmqBcts(OnPosteriors):
    """EMQ on softmax(log posterior / T + bias), fitted by log loss (Alexandari and others 2020)."""

    name, about = "emq-bcts", "The same, after calibration"

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        logs = log_of(validation.rows)[:, None]
        sharpness, bias = fit_calibration(logs, validation.labels, validation.weights)
        prior = np.average(calibrated(logs, sharpness, bias), axis=0, weights=validation.weights)
        return PosteriorRatios(prior.astype(np.float32), sharpness, bias)


class EmqTs(OnPosteriors):
    """EMQ on softmax(log posterior / T), fitted by log loss (Guo and others 2017)."""

    name, about, uses_prior = "emq-ts", "SLD after temperature scaling", True

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        # With no bias to absorb it, the classifier's own prior must come out first.
        prior = validation.class_weights / validation.weights.sum()
        offset = np.log(prior / validation.classifier_prior)
        logs = _logits(validation.rows) + offset
        sharpness, _ = fit_scaling(logs, validation.labels, validation.weights, by_class=False)
        return VectorScaled(prior.astype(np.float32), sharpness, sharpness * offset)


class EmqVs(OnPosteriors):
    """EMQ on softmax(a_c logit_c + b_c), fitted by log loss (Guo and others 2017)."""

    name, about = "emq-vs", "SLD after vector scaling"

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        logits = _logits(validation.rows)
        scaling = fit_scaling(logits, validation.labels, validation.weights, by_class=True)
        # A fitted bias makes the mean posterior the labels' shares.
        prior = validation.class_weights / validation.weights.sum()
        return VectorScaled(prior.astype(np.float32), *scaling)


class EmqMap(OnPosteriors):
    """p = argmax of EMQ's log likelihood + (α - 1) Σ_c log p_c (Ye and others 2024).

    Args:
        concentration: α, of the symmetric Dirichlet prior on the prevalences.
    """

    name, about = "emq-map", "SLD with a Dirichlet prior"
    calibrates, uses_prior = False, True

    concentration: float = setting(2.0, "Of the Dirichlet prior; 1 is flat", 1)

    def calibrate(self, validation: Validation) -> Penalised:
        flat = np.zeros((validation.n_classes,) * 2)
        return Penalised(validation.classifier_prior, flat, self.concentration - 1)


class Kdey(OnPosteriors):
    """p = argmax Σ_x log Σ_c p_c f_c(x), with f_c a kernel density of class c's posteriors
    (Moreo, González and del Coz 2025).

    Args:
        bandwidth: the standard deviation of the Gaussian kernel.
    """

    name, about = "kdey", "Kernel densities of posteriors"

    bandwidth: float = setting(0.1, "Of KDEy's Gaussian kernel", 1e-3)

    def calibrate(self, validation: Validation) -> KernelDensities:
        labels, members = validation.labels, np.zeros_like(validation.rows)
        in_class = validation.weights / validation.class_weights[labels]
        members[np.arange(len(labels)), labels] = in_class
        # Copies of a real centre, with no weight, round the shape up.
        filler = ((0, -len(labels) % 128), (0, 0))
        centres = np.pad(validation.rows, filler, mode="edge")
        return KernelDensities(centres, np.pad(members, filler), self.bandwidth)


def _logits(posteriors: np.ndarray) -> np.ndarray:
    logs = log_of(posteriors)
    return logs - logs.mean(axis=1, keepdims=True)


def of_used_rows(
    function: Callable[[np.ndarray], np.ndarray], rows: Rows, samples: Samples, block: int = 2**16
) -> Rows:
    """`function(row numbers)`, once for each row that some sample uses, and zero for the rest."""
    is_used = np.zeros(len(rows), dtype=bool)
    is_used[samples.indices] = True
    used, values = np.flatnonzero(is_used), np.zeros(rows.shape, dtype=np.float32)
    for first in range(0, len(used), block):
        numbers = used[first : first + block]
        values[numbers] = function(numbers)
    return values


# Tempered EM, for real groups.
# They differ in their wording as well as their shares. Scores then move for both reasons, and a
# full correction, which reads all of it as shares, overshoots.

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
