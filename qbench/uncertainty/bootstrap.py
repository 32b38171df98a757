"""Errors under prior shift alone, from a bootstrap of the held-out rows.

Each replicate resamples the validation rows and calibrates again, then estimates resampled
samples whose shares are known. An interval is read off the replicates whose estimate was nearest
to the one in hand, so it also corrects a method's bias, and is wide when estimates say nothing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, repeat

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import stdtrit

from qbench import metrics
from qbench.base.notices import muted
from qbench.base.threads import one_thread
from qbench.methods.contracts import Memorising, Validation
from qbench.methods.pipeline import Pipeline
from qbench.sampling.samples import Samples, generator, largest_remainder, with_replacement
from qbench.uncertainty.contracts import Uncertainty

# Beyond this size sampling noise is below what drift adds, so intervals stop narrowing.
LARGEST_SIMULATED = 10_000
_USUAL_SIZE = 1000
_REPLICATES, _SAMPLES_A_REPLICATE = 100, 16
_SAMPLES_LACKING_CLASSES = 4
_JOINT_DRAWS = 300
_NEIGHBOURS, _WINDOW_STRIDE = 400, 20
# A sample's cost grows with its classes, but so do the errors that it shows. Past this many,
# fewer samples are simulated, and classes with errors of like size share them.
_CLASSES_THAT_STAND_ALONE, _MOST_CLASSES_POOLED = 20, 10


@dataclass(frozen=True)
class SimulatedErrors:
    model: Pipeline
    held: Validation
    seed: int

    @property
    def caveat(self) -> str:
        covered = "intervals cover the noise of the sample and of the labelled data"
        if self.model.tempering:
            return (
                f"{covered}, and grow with the drift that is seen. They do not cover a change that "
                "leaves the features as they were."
            )
        return (
            f"{covered}. They do not cover drift within a class, which does not shrink as samples "
            "grow."
        )

    @property
    def _count(self) -> int:
        pooled = min(_MOST_CLASSES_POOLED, -(-self.held.n_classes // _CLASSES_THAT_STAND_ALONE))
        return -(-_REPLICATES // pooled)

    @cached_property
    @one_thread("blas")
    def replicates(self) -> list[tuple[Pipeline, np.ndarray]]:
        """Each a model, and the rows that its samples draw on."""
        model, labels, replicates = self.model.untempered, self.held.labels, []
        rng, everything = generator(self.seed, "bootstrap"), np.arange(len(labels))
        for _ in range(self._count):
            resampled = with_replacement(labels, np.bincount(labels)[None], rng)[0]
            again = model.recalibrated(np.bincount(resampled, minlength=len(labels)) * 1.0)
            # With nothing to calibrate, the held-out rows' own noise enters through the samples.
            pool = everything if again else resampled
            replicates.append((_leaving_one_out(again or model), pool))
        return replicates

    def expectation(self) -> str:
        true, estimated = self._simulated(_USUAL_SIZE, with_extremes=False)
        error, guessing = (
            metrics.mae(true, guess).mean() for guess in (estimated, self.held.prior)
        )
        return (
            f"Expect a share to be off by about {error:.3f} (MAE on held-out shifted samples of "
            f"{_USUAL_SIZE:,}; guessing the training shares gives {guessing:.3f})."
        )

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        rounded = np.array([simulated_size(size) for size in sizes]) if np.ptp(sizes) else sizes
        bounds = np.empty((2, *estimated.shape))
        for size in np.unique(rounded):
            bounds[:, rounded == size] = self._at_size(estimated[rounded == size], int(size), level)
        return bounds

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """All samples of a draw meet one replicate's model, and so share its error."""
        rng = generator(self.seed, "joint errors")
        rounded = np.array([simulated_size(size) for size in sizes])
        repeats = -(-_JOINT_DRAWS // len(self.replicates))
        errors = np.empty((len(self.replicates), repeats, *estimated.shape))
        for size in np.unique(rounded):
            shares = np.tile(estimated[rounded == size], (repeats, 1))
            true, simulated = self._estimated(repeat(shares), size, rng)
            missed = (simulated - true).reshape(*errors.shape[:2], -1, shares.shape[1])
            errors[:, :, rounded == size] = missed
        return errors.reshape(-1, *estimated.shape)

    def reach(self, level: float) -> float:
        return float(stdtrit(self._count, (1 + level) / 2))

    def _at_size(self, estimated: np.ndarray, size: int, level: float) -> np.ndarray:
        size = min(size, LARGEST_SIMULATED)
        true, simulated = self._simulated(size, with_extremes=True)
        lower, upper = np.empty((2, *estimated.shape))
        by_error = np.argsort(np.abs(true - simulated).mean(axis=0))
        for pooled in np.array_split(by_error, len(by_error) * len(self.replicates) // _REPLICATES):
            pairs = true[:, pooled].ravel(), simulated[:, pooled].ravel()
            lower[:, pooled], upper[:, pooled] = _bounds(*pairs, estimated[:, pooled], level)
        lower[estimated <= self._if_absent(size, (1 + level) / 2)] = 0
        # No error among k held-out rows still allows an error rate of about 3 / k.
        sizes, unseen = np.bincount(self.held.labels), -np.log(1 - level)
        missed = estimated * unseen / sizes
        mistaken = (1 - estimated) * unseen / (sizes.sum() - sizes)
        bounds = np.minimum(lower, estimated - mistaken), np.maximum(upper, estimated + missed)
        return np.clip(bounds, 0, 1)

    def _if_absent(self, size: int, quantile: float) -> np.ndarray:
        """How high each class's estimate comes in samples that have none of it."""
        rng, n_classes = generator(self.seed, "absent classes"), self.held.n_classes
        shape = len(self.replicates), _SAMPLES_LACKING_CLASSES, n_classes
        is_absent = rng.random(shape).argsort() < max(1, n_classes // 4)
        shares = rng.exponential(size=shape) * ~is_absent
        estimated = self._estimated(shares / shares.sum(axis=2, keepdims=True), size, rng)[1]
        lacking = np.where(is_absent.reshape(-1, n_classes), estimated, np.nan)
        return np.nanquantile(np.vstack([lacking, np.zeros(n_classes)]), quantile, axis=0)

    def _simulated(self, size: int, with_extremes: bool) -> tuple[np.ndarray, np.ndarray]:
        rng, n_classes = generator(self.seed, "simulated samples"), self.held.n_classes
        # Among many classes, uniform shares are all small; a sparser draw reaches large ones.
        concentrations = cycle([1, 2 / n_classes if with_extremes else 1])
        shares = (rng.dirichlet([k] * n_classes, _SAMPLES_A_REPLICATE) for k in concentrations)
        return self._estimated(shares, size, rng)

    def _estimated(
        self, shares: Iterable[np.ndarray], size: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """The true and the estimated shares of samples, with some `shares` for each replicate."""
        true, estimated = [], []
        for (model, pool), wanted in zip(self.replicates, shares, strict=False):
            counts = largest_remainder(wanted, size)
            samples = Samples.of(pool[with_replacement(self.held.labels[pool], counts, rng)])
            with muted():
                estimated.append(model.aggregate(self.held.encoded, samples))
            true.append(counts / size)
        return np.concatenate(true), np.concatenate(estimated)


class Bootstrap(Uncertainty):
    """Quantiles of the true prevalence, among simulated samples with nearly the same estimate.

    It needs held-out rows, and covers prior shift (label shift) but not drift within a class.
    """

    name, about = "bootstrap", "Simulated samples, from resamples of the held-out rows"

    def errors(self, model: Pipeline, seed: int) -> SimulatedErrors | None:
        return SimulatedErrors(model, model.validation, seed) if model.validation else None


def _leaving_one_out(model: Pipeline) -> Pipeline:
    fair = [a.leave_one_out() if isinstance(a, Memorising) else a for a in model.aggregators]
    return replace(model, aggregators=fair)


def simulated_size(size: int) -> int:
    """Round down by at most a fifth, so that groups of similar size share one simulation."""
    if size >= LARGEST_SIMULATED:
        return LARGEST_SIMULATED
    return min(size, round(1.25 ** int(np.log(size) / np.log(1.25))))


def _bounds(
    true: np.ndarray, simulated: np.ndarray, estimated: np.ndarray, level: float
) -> np.ndarray:
    """A line through the nearest (estimate, truth) pairs, plus residual quantiles."""
    order = np.argsort(simulated, kind="stable")
    x, y = (sliding_window_view(v[order], _NEIGHBOURS)[::_WINDOW_STRIDE] for v in (simulated, true))
    x_mean, y_mean = x.mean(axis=1), y.mean(axis=1)
    dx, dy = x - x_mean[:, None], y - y_mean[:, None]
    slope = ((dx * dy).mean(axis=1) / (np.square(dx).mean(axis=1) + 1e-8)).clip(0)
    spread = np.quantile(dy - slope[:, None] * dx, [(1 - level) / 2, (1 + level) / 2], axis=1)
    near = np.searchsorted(x_mean, estimated).clip(max=len(x) - 1)
    return y_mean[near] + slope[near] * (estimated - x_mean[near]) + spread[:, near]
