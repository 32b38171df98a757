"""Maximum likelihood under prior shift: EMQ (SLD), its calibrated and tempered forms, and KDEy.

All of them find p = argmax Σ_x log Σ_c p_c f_c(x) over the rows x of a sample. They differ in the
class densities f_c. EMQ takes the ratio s_c(x) / π_c, which by Bayes' rule is the density up to a
factor for each row. KDEy takes a kernel density estimate of each class's held-out posteriors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from qbench.base.notices import muted
from qbench.base.storable import storable
from qbench.base.threads import on_all_cores
from qbench.methods.contracts import Choice, OnPosteriors, Rows, Shares, Validation
from qbench.methods.settings import setting
from qbench.methods.validation import HeldGroups
from qbench.sampling.samples import Samples
from qbench.solvers.calibration import calibrated, fit_calibration, fit_scaling, log_of
from qbench.solvers.likelihood import kernel_densities, mean_kernels, penalised_shares
from qbench.solvers.mixtures import mixture_shares
from qbench.solvers.shares import checked

# Kernels are computed in blocks of about this many, which stay in the processor's cache.
_KERNELS_AT_ONCE = 2**18

# The values of λ that tempered EM tries on held-out groups: 0, 0.05, ..., 1.
_CANDIDATE_STRENGTHS = np.arange(21) / 20
# It takes the mean of those whose error is within this factor (set by hand) of the least, because
# the middle of a flat valley moves less with noise than its lowest point.
_NEAR_BEST_FACTOR = 1.05


@storable("emq")
@dataclass(frozen=True)
class PosteriorRatios:
    """A fitted EMQ, whose class densities are the posteriors over the prior.

    Attributes:
        prior: π, (classes,): the prevalences under which the posteriors hold.
        sharpness: 1 / temperature, (1,), or None to leave the posteriors uncalibrated.
        bias: (classes,), added to the scaled log posteriors.
    """

    prior: np.ndarray
    sharpness: np.ndarray | None = None
    bias: np.ndarray | None = None

    def densities(self, posteriors: np.ndarray) -> np.ndarray:
        """Return s_c(x) / π_c for each row, after any calibration: (rows, classes)."""
        if self.sharpness is not None and self.bias is not None:
            posteriors = calibrated(log_of(posteriors)[:, None], self.sharpness, self.bias)
        return posteriors / self.prior

    def aggregate(self, rows: Rows, samples: Samples, strength: ArrayLike = 1.0) -> Shares:
        """Run EM on each sample. `strength` is λ of `TemperedEmq`, for all samples or for each."""
        densities = of_used_rows(lambda numbers: self.densities(rows[numbers]), rows, samples)
        return mixture_shares(densities, self.prior, samples, strength)


@storable("kdey")
@dataclass(frozen=True)
class KernelDensities:
    """A fitted KDEy: a Gaussian kernel density estimate of each class's posteriors.

    Attributes:
        centres: the held-out posteriors, (centres, classes).
        members: each centre's weight in each class, (centres, classes). A column sums to 1.
        bandwidth: the kernel's standard deviation.
    """

    centres: np.ndarray
    members: np.ndarray
    bandwidth: float

    leaves_one_out: ClassVar[bool] = False

    def densities(self, rows: Rows, samples: Samples, is_relative: bool) -> Rows:
        """Return each class's density at the rows that the samples use: (pool, classes).

        Args:
            rows: the pool's posteriors, (pool, classes).
            samples: rows that none of these uses get zeros.
            is_relative: whether to scale each row so that its largest density is 1. That avoids
                underflow, and does not move the maximum of the likelihood.
        """
        block_size = max(64, _KERNELS_AT_ONCE // len(self.centres))
        evaluate = kernel_densities if is_relative else mean_kernels

        def of_block(numbers: np.ndarray) -> np.ndarray:
            left_out = numbers if self.leaves_one_out else None
            return evaluate(rows[numbers], self.centres, self.members, self.bandwidth, left_out)

        return of_used_rows(of_block, rows, samples, block_size)

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        n_classes = rows.shape[1]
        uniform = np.full(n_classes, 1 / n_classes, dtype=np.float32)
        return mixture_shares(self.densities(rows, samples, is_relative=True), uniform, samples)

    def leave_one_out(self) -> "KernelDensities":
        """Return the aggregator for samples of the held-out rows themselves."""
        return _LeaveOneOutDensities(self.centres, self.members, self.bandwidth)


class _LeaveOneOutDensities(KernelDensities):
    """Densities at the centres themselves, each without its own kernel.

    The pool is always the held-out rows, so their densities are computed once and cached.
    """

    leaves_one_out = True

    @cached_property
    def _cache(self) -> dict[bool, Rows]:
        return {}

    def densities(self, rows: Rows, samples: Samples, is_relative: bool) -> Rows:
        if is_relative not in self._cache:
            everything = Samples.of(np.arange(len(rows)))
            self._cache[is_relative] = super().densities(rows, everything, is_relative)
        return self._cache[is_relative]


@storable("scaled-by-class")
@dataclass(frozen=True)
class VectorScaled(PosteriorRatios):
    """EMQ on softmax(sharpness × centred log posteriors + bias).

    Here `sharpness` is one number for temperature scaling, or one a class for vector scaling.
    """

    def densities(self, posteriors: np.ndarray) -> np.ndarray:
        logits = _centred_logs(posteriors) * self.sharpness + self.bias
        return softmax(logits, axis=1) / self.prior


@storable("penalised")
@dataclass(frozen=True)
class Penalised:
    """A fitted EMQ that maximises the mean log likelihood - p·Qp / 2 + k Σ_c log p_c / n.

    Attributes:
        prior: π, (classes,).
        penalty: Q, (classes, classes), which `o-emq` uses to smooth the prevalences.
        rows_a_class: k, the pseudo-count that a Dirichlet prior adds to each class of n rows.
    """

    prior: np.ndarray
    penalty: np.ndarray
    rows_a_class: float

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        shares, converged = penalised_shares(
            rows / self.prior, self.prior, samples, self.penalty, self.rows_a_class
        )
        return checked("EM", shares, converged)


class Emq(OnPosteriors):
    """EMQ, or SLD (Saerens, Latinne and Decaestecker 2002): maximum likelihood under label shift.

    p = argmax Σ_x log Σ_c p_c posterior_c(x) / prior_c, found by expectation maximisation.
    """

    name = "emq"
    about = "SLD: expectation maximisation for prior (label) shift"
    calibrates = False
    uses_prior = True

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        return PosteriorRatios(validation.classifier_prior.astype(np.float32))


class EmqBcts(OnPosteriors):
    """EMQ after bias-corrected temperature scaling (Alexandari and others 2020).

    The posteriors become softmax(log s / T + bias), with T and the bias of least held-out log loss.
    The prior is the mean of the calibrated held-out posteriors.
    """

    name = "emq-bcts"
    about = "The same, after calibration"

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        logs = log_of(validation.rows)[:, None]
        sharpness, bias = fit_calibration(logs, validation.labels, validation.weights)
        prior = np.average(calibrated(logs, sharpness, bias), axis=0, weights=validation.weights)
        return PosteriorRatios(prior.astype(np.float32), sharpness, bias)


class EmqTs(OnPosteriors):
    """EMQ after temperature scaling (Guo and others 2017).

    The posteriors become softmax(log s / T), with the T of least held-out log loss.
    """

    name = "emq-ts"
    about = "SLD after temperature scaling"
    uses_prior = True

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        # No bias is fitted that could absorb a difference between the classifier's prior and the
        # held-out prevalences, so the posteriors are moved to those prevalences first.
        prior = validation.class_weights / validation.weights.sum()
        offset = np.log(prior / validation.classifier_prior)
        logs = _centred_logs(validation.rows) + offset
        sharpness, _ = fit_scaling(logs, validation.labels, validation.weights, by_class=False)
        return VectorScaled(prior.astype(np.float32), sharpness, sharpness * offset)


class EmqVs(OnPosteriors):
    """EMQ after vector scaling (Guo and others 2017).

    The posteriors become softmax(a_c logit_c + b_c), with the a and b of least held-out log loss.
    """

    name = "emq-vs"
    about = "SLD after vector scaling"

    def calibrate(self, validation: Validation) -> PosteriorRatios:
        logits = _centred_logs(validation.rows)
        scale, bias = fit_scaling(logits, validation.labels, validation.weights, by_class=True)
        # With a fitted bias, the mean calibrated posterior equals the held-out prevalences.
        prior = validation.class_weights / validation.weights.sum()
        return VectorScaled(prior.astype(np.float32), scale, bias)


class EmqMap(OnPosteriors):
    """The maximum a posteriori form of EMQ (Ye and others 2024).

    p = argmax of EMQ's log likelihood + (α - 1) Σ_c log p_c.

    Args:
        concentration: α, of the symmetric Dirichlet prior on the prevalences. At 1 this is EMQ.
    """

    name = "emq-map"
    about = "SLD with a Dirichlet prior"
    calibrates = False
    uses_prior = True

    concentration: float = setting(2.0, "Of the Dirichlet prior; 1 is flat", 1)

    def calibrate(self, validation: Validation) -> Penalised:
        no_penalty = np.zeros((validation.n_classes, validation.n_classes))
        pseudo_count = self.concentration - 1
        return Penalised(validation.classifier_prior, no_penalty, pseudo_count)


class Kdey(OnPosteriors):
    """KDEy-ML: maximum likelihood under kernel densities (Moreo, González and del Coz 2025).

    p = argmax Σ_x log Σ_c p_c f_c(s(x)), where f_c is a kernel density estimate of the held-out
    posteriors of class c.

    Args:
        bandwidth: the standard deviation of the Gaussian kernel.
    """

    name = "kdey"
    about = "Kernel densities of posteriors"

    bandwidth: float = setting(0.1, "Of KDEy's Gaussian kernel", 1e-3)

    def calibrate(self, validation: Validation) -> KernelDensities:
        labels = validation.labels
        weight_in_class = validation.weights / validation.class_weights[labels]
        members = np.zeros_like(validation.rows)
        members[np.arange(len(labels)), labels] = weight_in_class
        return KernelDensities(validation.rows, members, self.bandwidth)


@storable("tempered")
@dataclass(frozen=True)
class Tempered:
    """A fitted tempered EM: a calibrated EMQ, `ratios`, that is run at the `strength` λ."""

    ratios: PosteriorRatios
    strength: float

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return self.ratios.aggregate(rows, samples, self.strength)


class TemperedEmq(OnPosteriors):
    """Tempered EM, which makes only a part of EMQ's correction.

    Real groups differ in their wording as well as their prevalences. Posteriors then move for both
    reasons, and a full correction, which reads all of it as prior shift, overshoots. The estimate
    is the fixed point p = mean of softmax(log s + λ log(p / π)), for calibrated posteriors s.

    Args:
        strength: λ, where 0 is PCC and 1 is EMQ (SLD). Below 0, held-out groups choose it.
    """

    name = "emq-tempered"
    about = "SLD that corrects only as far as held-out groups bear out"

    strength: float = setting(
        -1.0, "λ of tempered EM, from 0 to 1; below 0 chooses it on groups", -1, 1
    )

    def settled(self, validation: Validation, seed: int) -> Choice:
        """Choose λ by the error on held-out groups, unless the user has set it."""
        if self.strength >= 0:
            return Choice([self])
        groups = HeldGroups.of(validation)
        if groups is None:
            explanation = "With no groups to choose on, its strength is 1."
            return Choice([TemperedEmq(strength=1)], explanation)
        ratios = EmqBcts().calibrate(validation)
        with muted():
            errors = np.array(
                [groups.error(Tempered(ratios, strength)) for strength in _CANDIDATE_STRENGTHS]
            )
        is_near_best = errors <= _NEAR_BEST_FACTOR * errors.min()
        chosen = _CANDIDATE_STRENGTHS[is_near_best].mean().round(3)
        explanation = (
            f"Held-out groups chose strength {chosen:g} (0 is no adjustment, and 1 a full one)."
        )
        return Choice([TemperedEmq(strength=chosen)], explanation)

    def calibrate(self, validation: Validation) -> Tempered:
        return Tempered(EmqBcts().calibrate(validation), self.strength)


def of_used_rows(
    function: Callable[[np.ndarray], np.ndarray],
    rows: Rows,
    samples: Samples,
    block_size: int = 2**16,
) -> Rows:
    """Evaluate a function once on each row that some sample uses.

    Args:
        function: from row numbers (n,) to their values (n, classes).
        rows: the pool, (pool, classes). Only its shape is read.
        samples: samples of that pool.
        block_size: the most rows that one call of `function` gets.

    Returns:
        The values, (pool, classes), with zeros for the unused rows.
    """
    is_used = np.zeros(len(rows), dtype=bool)
    is_used[samples.indices] = True
    used = np.flatnonzero(is_used)
    values = np.zeros(rows.shape, dtype=np.float32)

    def fill(first: int) -> None:
        numbers = used[first : first + block_size]
        values[numbers] = function(numbers)

    on_all_cores(fill, range(0, len(used), block_size))
    return values


def _centred_logs(posteriors: np.ndarray) -> np.ndarray:
    """Return the logits that give these posteriors and sum to 0 in each row."""
    logs = log_of(posteriors)
    return logs - logs.mean(axis=1, keepdims=True)
