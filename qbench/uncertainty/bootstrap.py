"""Intervals under prior shift alone, from a bootstrap of the held-out rows.

The interval for a share that was estimated as p in a sample of n rows is made like this:

1. Resample the validation rows within each class, and calibrate the aggregator on the resample.
   Each of 100 such replicates is a model that other labelled rows could have given. If the model
   has an aggregator that is not calibrated, step 2 draws its rows from the resample instead.
2. For each replicate, draw 16 vectors of true shares from the simplex, draw a sample of n
   validation rows with each, and estimate it. That gives 1,600 pairs (estimate, truth) a class.
   An n above 10,000 counts as 10,000.
3. Sort the pairs by their estimates, take a window of 400 around p, and regress the truth on the
   estimate. The interval is that line's value at p, plus the quantiles of its residuals.
4. Widen it for what the simulation cannot show: a class that may be absent, and mistakes that are
   too rare to occur among the validation rows.

So this is not the percentile bootstrap, which only shows how an estimate varies. Asking which
truths lead to this estimate also corrects a method's bias, and gives a wide interval when the
estimates say nothing.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, repeat
from typing import NamedTuple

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

# All are set by hand. docs/coverage.md shows the coverage that they give.
_REPLICATES = 100
_SAMPLES_PER_REPLICATE = 16
_ABSENT_SAMPLES_PER_REPLICATE = 4  # further samples, which lack some classes
_NEIGHBOURS = 400  # the pairs in one regression
_WINDOW_STRIDE = 20  # a regression is fitted at every so many pairs
_JOINT_DRAWS = 300
_USUAL_SIZE = 1000  # of the samples for which `expectation` states the error
_SIZE_STEP = 1.25  # between the sample sizes that are simulated
# Beyond this size sampling noise is below what drift adds, so intervals stop narrowing.
_LARGEST_SIMULATED = 10_000
# A sample's cost grows with its classes, but so does the number of errors that it shows. Past this
# many classes there are fewer replicates, and classes with errors of like size pool their pairs.
_MOST_CLASSES_UNPOOLED = 20
_LARGEST_POOL = 10


class Bootstrap(Uncertainty):
    """Quantiles of the true prevalence, among simulated samples with nearly the same estimate.

    It needs held-out rows, and covers prior shift (label shift) but not drift within a class.
    """

    name = "bootstrap"
    about = "Simulated samples, from resamples of the held-out rows"

    def errors(self, model: Pipeline, seed: int) -> "SimulatedErrors | None":
        return SimulatedErrors(model, model.validation, seed) if model.validation else None


class _Replicate(NamedTuple):
    model: Pipeline
    rows: np.ndarray  # the validation rows from which its samples are drawn


class _Simulation(NamedTuple):
    """Simulated samples of all replicates in turn. Both fields are (samples, classes)."""

    true: np.ndarray
    estimated: np.ndarray


@dataclass(frozen=True)
class SimulatedErrors:
    """The `Errors` of a model on samples that are simulated from its validation rows, `held`."""

    model: Pipeline
    held: Validation
    seed: int

    @property
    def caveat(self) -> str:
        return (
            "intervals cover the noise of the sample and of the labelled data. They do not cover "
            "drift within a class, which does not shrink as samples grow."
        )

    def expectation(self) -> str:
        simulation = self._over_the_simplex(_USUAL_SIZE, with_extremes=False)
        error = metrics.mae(simulation.true, simulation.estimated).mean()
        guessing = metrics.mae(simulation.true, self.held.prior).mean()
        return (
            f"Expect a share to be off by about {error:.3f} in a group of {_USUAL_SIZE:,} rows, "
            f"where guessing the training shares is off by {guessing:.3f}. Expect more if the "
            "rows of a class differ from its training rows."
        )

    def intervals(self, estimated: np.ndarray, sizes: np.ndarray, level: float) -> np.ndarray:
        """Run one simulation for each size. Sizes are rounded only if they differ."""
        if np.ptp(sizes):
            sizes = np.array([_rounded_size(size) for size in sizes])
        bounds = np.empty((2, *estimated.shape))
        for size in np.unique(sizes):
            has_size = sizes == size
            bounds[:, has_size] = self._intervals_at_size(estimated[has_size], int(size), level)
        return bounds

    def draws(self, estimated: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Simulate samples whose true shares are the estimates in hand, and return their errors.

        All samples of one draw are estimated by the same replicate, and so share its error.
        """
        rng = generator(self.seed, "joint errors")
        sizes = np.array([_rounded_size(size) for size in sizes])
        count = len(self.replicates)
        repeats = math.ceil(_JOINT_DRAWS / count)
        errors = np.empty((count, repeats, *estimated.shape))
        for size in np.unique(sizes):
            shares = np.tile(estimated[sizes == size], (repeats, 1))
            simulation = self._simulate(repeat(shares), size, rng)
            missed = simulation.estimated - simulation.true
            errors[:, :, sizes == size] = missed.reshape(count, repeats, -1, self.held.n_classes)
        return errors.reshape(-1, *estimated.shape)

    def critical_value(self, level: float) -> float:
        """Return Student's quantile, as the draws come from a limited number of replicates."""
        return float(stdtrit(self._replicate_count, (1 + level) / 2))

    @cached_property
    @one_thread("blas")
    def replicates(self) -> list[_Replicate]:
        """Step 1. They are untempered, since `uncertainty.drift` allows for drift afterwards."""
        model = self.model.untempered
        labels = self.held.labels
        all_rows = np.arange(len(labels))
        rng = generator(self.seed, "bootstrap")
        replicates = []
        for _ in range(self._replicate_count):
            resample = with_replacement(labels, np.bincount(labels)[None], rng)[0]
            times_drawn = np.bincount(resample, minlength=len(labels)).astype(float)
            recalibrated = model.recalibrated(times_drawn)
            if recalibrated is None:
                # With nothing to calibrate, the held-out rows' noise enters through the samples.
                replicates.append(_Replicate(_leaving_one_out(model), resample))
            else:
                replicates.append(_Replicate(_leaving_one_out(recalibrated), all_rows))
        return replicates

    @property
    def _replicate_count(self) -> int:
        pool_size = min(_LARGEST_POOL, math.ceil(self.held.n_classes / _MOST_CLASSES_UNPOOLED))
        return math.ceil(_REPLICATES / pool_size)

    def _intervals_at_size(self, estimated: np.ndarray, size: int, level: float) -> np.ndarray:
        """Steps 2 to 4, for samples of one size. Return (2, samples, classes)."""
        size = min(size, _LARGEST_SIMULATED)
        simulation = self._over_the_simplex(size, with_extremes=True)

        # With all the replicates, each class is a pool of its own.
        by_error = np.argsort(np.abs(simulation.true - simulation.estimated).mean(axis=0))
        pool_count = self.held.n_classes * len(self.replicates) // _REPLICATES
        lower = np.empty(estimated.shape)
        upper = np.empty(estimated.shape)
        for classes in np.array_split(by_error, pool_count):
            lower[:, classes], upper[:, classes] = _regression_bounds(
                simulation.true[:, classes].ravel(),
                simulation.estimated[:, classes].ravel(),
                estimated[:, classes],
                level,
            )

        # The simplex never gives a share of exactly 0, so that case is simulated apart.
        lower[estimated <= self._estimate_if_absent(size, (1 + level) / 2)] = 0

        # The rule of three: no error among k rows still allows a rate of 3 / k, at the level 95%.
        unseen_errors = -np.log(1 - level)
        class_sizes = np.bincount(self.held.labels)
        false_negatives = estimated * unseen_errors / class_sizes
        false_positives = (1 - estimated) * unseen_errors / (class_sizes.sum() - class_sizes)
        lower = np.minimum(lower, estimated - false_positives)
        upper = np.maximum(upper, estimated + false_negatives)
        return np.clip([lower, upper], 0, 1)

    def _over_the_simplex(self, size: int, with_extremes: bool) -> _Simulation:
        """Simulate samples whose true shares are uniform on the simplex.

        Among many classes such shares are all small. With `with_extremes`, every second replicate
        therefore draws from a sparser Dirichlet distribution, which also reaches large ones.
        """
        rng = generator(self.seed, "simulated samples")
        n_classes = self.held.n_classes
        concentrations = cycle([1, 2 / n_classes if with_extremes else 1])
        shares = (rng.dirichlet([k] * n_classes, _SAMPLES_PER_REPLICATE) for k in concentrations)
        return self._simulate(shares, size, rng)

    def _estimate_if_absent(self, size: int, quantile: float) -> np.ndarray:
        """Return this quantile of each class's estimate in samples that lack it: (classes,)."""
        rng = generator(self.seed, "absent classes")
        n_classes = self.held.n_classes
        shape = (len(self.replicates), _ABSENT_SAMPLES_PER_REPLICATE, n_classes)
        # Each sample lacks a random quarter of the classes, and is uniform over the others.
        is_absent = rng.random(shape).argsort() < max(1, n_classes // 4)
        shares = rng.exponential(size=shape) * ~is_absent
        simulation = self._simulate(shares / shares.sum(axis=2, keepdims=True), size, rng)
        of_absent = np.where(is_absent.reshape(-1, n_classes), simulation.estimated, np.nan)
        # The row of zeros gives a value to a class that happened never to be absent.
        return np.nanquantile(np.vstack([of_absent, np.zeros(n_classes)]), quantile, axis=0)

    def _simulate(
        self, shares: Iterable[np.ndarray], size: int, rng: np.random.Generator
    ) -> _Simulation:
        """Draw samples of `size` validation rows, and let the replicates estimate them.

        Args:
            shares: for each replicate, the shares that its samples are to have (samples, classes).
            size: the rows in a sample.
            rng: draws the rows, with replacement.
        """
        true = []
        estimated = []
        for (model, rows), wanted in zip(self.replicates, shares, strict=False):
            counts = largest_remainder(wanted, size)
            samples = Samples.of(rows[with_replacement(self.held.labels[rows], counts, rng)])
            with muted():
                estimated.append(model.aggregate(self.held.encoded, samples))
            true.append(counts / size)
        return _Simulation(np.concatenate(true), np.concatenate(estimated))


def _regression_bounds(
    true: np.ndarray, simulated: np.ndarray, estimated: np.ndarray, level: float
) -> np.ndarray:
    """Step 3: bound the truth behind each estimate, by a local linear regression.

    Args:
        true: the true shares of the simulated samples (pairs,).
        simulated: their estimates (pairs,).
        estimated: the estimates in hand, of any shape.
        level: the part of the residuals that lies between the bounds.

    Returns:
        The lower and the upper bounds: (2, *estimated.shape).
    """
    # Overlapping windows of pairs, in the order of their estimates: (windows, neighbours).
    order = np.argsort(simulated, kind="stable")
    x = sliding_window_view(simulated[order], _NEIGHBOURS)[::_WINDOW_STRIDE]
    y = sliding_window_view(true[order], _NEIGHBOURS)[::_WINDOW_STRIDE]

    # Least squares in each window. A negative slope could only be noise.
    x_mean = x.mean(axis=1)
    y_mean = y.mean(axis=1)
    dx = x - x_mean[:, None]
    dy = y - y_mean[:, None]
    slope = ((dx * dy).mean(axis=1) / (np.square(dx).mean(axis=1) + 1e-8)).clip(0)
    residuals = dy - slope[:, None] * dx
    quantiles = np.quantile(residuals, [(1 - level) / 2, (1 + level) / 2], axis=1)

    window = np.searchsorted(x_mean, estimated).clip(max=len(x) - 1)
    expected_truth = y_mean[window] + slope[window] * (estimated - x_mean[window])
    return expected_truth + quantiles[:, window]


def _leaving_one_out(model: Pipeline) -> Pipeline:
    """Keep aggregators that store the validation rows from recognising them in a sample."""
    aggregators = [
        each.leave_one_out() if isinstance(each, Memorising) else each for each in model.aggregators
    ]
    return replace(model, aggregators=aggregators)


def _rounded_size(size: int) -> int:
    """Round down by at most a fifth, so that groups of similar size share one simulation."""
    if size >= _LARGEST_SIMULATED:
        return _LARGEST_SIMULATED
    return min(size, round(_SIZE_STEP ** int(np.log(size) / np.log(_SIZE_STEP))))
