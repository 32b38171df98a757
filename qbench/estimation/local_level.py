"""A local level model with steps, for one rate over time (Durbin and Koopman 2012, chapter 2).

The rate is a random walk whose variance grows by q a period, and each observation is the rate plus
noise. At a *step*, the rate may jump by any amount. Nobody knows q, so all is computed for a grid
of values at once, from a rate that stands still to one that has no memory.

A Kalman filter runs forwards, and another backwards. Together they give the smoothed rate. Where
they disagree about the rate on the two sides of a boundary, that is evidence of a step.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax

_UNKNOWN = 1e4  # the variance of a rate of which nothing is known, as at a step
_GRID_RATIO = 3  # between neighbouring values of q; a finer grid changes little
# The search for steps takes the size of the noise from the series itself. The stated noise counts
# as this many periods. Set by hand, so that it decides in short series and not in long ones.
_PRIOR_PERIODS = 10


class Series(NamedTuple):
    """Estimates of one rate. Each field is (observations,), in the order of time.

    An observation's noise has the variance `dispersion` times p(1 - p), at the rate p. So a share
    that is known exactly among n independent rows has the dispersion 1/n.
    """

    times: np.ndarray  # in periods
    shares: np.ndarray
    dispersion: np.ndarray
    sizes: np.ndarray  # in rows


class Step(NamedTuple):
    """The time at which a new level starts, and the range of times in which that could be."""

    time: float
    earliest: float
    latest: float


class Smoothed(NamedTuple):
    """The rate at some times. Each field is (times,)."""

    rate: np.ndarray
    variance: np.ndarray


class _Belief(NamedTuple):
    """A normal distribution of the rate. Both fields are (times, columns)."""

    mean: np.ndarray
    variance: np.ndarray

    def joined(self, other: "_Belief") -> "_Belief":
        """Return what this and an independent belief say together."""
        variance = 1 / (1 / self.variance + 1 / other.variance)
        mean = variance * (self.mean / self.variance + other.mean / other.variance)
        return _Belief(mean, variance)


class _Fit(NamedTuple):
    """The model at each q of a grid. The beliefs are (times, grid)."""

    observed: _Belief  # from each time's own observation; (times, 1)
    before: _Belief  # from the observations before each time
    after: _Belief  # from those after it

    @property
    def smoothed(self) -> _Belief:
        return self.before.joined(self.observed).joined(self.after)

    def misfit(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the two parts of -2 log likelihood, each (grid,): squares and log variances."""
        has_value = np.isfinite(self.observed.variance[:, 0])
        errors = (self.observed.mean - self.before.mean)[has_value]
        variances = (self.observed.variance + self.before.variance)[has_value]
        return (np.square(errors) / variances).sum(axis=0), np.log(variances).sum(axis=0)

    def chances(self) -> np.ndarray:
        """Return the posterior of q (grid,), under a prior that is even over the grid."""
        squares, log_variances = self.misfit()
        return softmax(-(squares + log_variances) / 2)


def find_steps(series: Series, false_alarm_rate: float, level: float) -> list[Step]:
    """Return the steps that neither noise nor a wandering rate explains, in the order of time.

    Args:
        false_alarm_rate: the chance of finding any step in a rate that stands still.
        level: the chance that a step lies in its range.
    """
    times = series.times
    # Neighbouring boundaries give nearly the same test. Counting them as log² T independent tests
    # kept false alarms under their rate in simulated flat series of 2 to 365 periods.
    tests = max(1, np.log(len(times)) ** 2)
    threshold = ndtri(false_alarm_rate / tests / 2) ** 2 / 2
    margin = -np.log(1 - np.sqrt(level))  # of the log likelihood, for a range (Siegmund 1988)

    # A rise and a fall hide each other, so one step that falls short does not end the search.
    proposed: list[float] = []
    surpluses = [0.0]  # of evidence over the thresholds, for the first 0, 1, ... proposed steps
    while len(proposed) < min(len(times) - 1, int(np.argmax(surpluses)) + 2):
        evidence = _evidence(series, proposed, _noise(series, proposed))
        proposed.append(times[evidence.argmax()])
        surpluses.append(surpluses[-1] + evidence.max() - threshold)
    kept = proposed[: np.argmax(surpluses)]

    # Each is tested and placed again, given the others. The noise is now that of the new levels, so
    # a few rows of a rare class, which are very unlikely at the old level, do not pass for a step.
    steps = []
    for time in list(kept):
        noise = _noise(series, kept)
        kept.remove(time)
        segments = _segments(times, kept)
        evidence = _evidence(series, kept, noise)
        evidence[segments != _segments(time, kept)] = -np.inf
        if evidence.max() > threshold:
            plausible = times[evidence > evidence.max() - margin]
            steps.append(Step(times[evidence.argmax()], plausible[0], plausible[-1]))
            kept.append(steps[-1].time)
    return sorted(steps)


def smooth(series: Series, steps: list[float], times: np.ndarray, errors: np.ndarray) -> Smoothed:
    """Return the rate at some times, averaged over the posterior of q.

    Args:
        steps: the times at which new levels start.
        times: at which the rate is wanted, in rising order.
        errors: that the observations could have together (observations, draws). The series' noise
            holds only the part that is each one's own. The rest is added to the variance here.
    """
    all_times = np.union1d(series.times, times)
    places = np.searchsorted(all_times, series.times)
    wanted = np.searchsorted(all_times, times)
    noise = _noise(series, steps)

    def fit_to(values: np.ndarray, grid: np.ndarray) -> _Fit:
        shape = (len(all_times), values.shape[1])
        observed = _Belief(np.zeros(shape), np.full((len(all_times), 1), np.inf))
        observed.mean[places] = values
        observed.variance[places, 0] = noise
        return _fit(all_times, observed, steps, grid)

    grid = _grid(series.times, noise)
    fit = fit_to(series.shares[:, None], grid)
    chances = fit.chances()
    means, variances = fit.smoothed
    rate = means @ chances
    variance = (variances + np.square(means - rate[:, None])) @ chances

    # Smoothing the errors shows how much of them is left. What would be left of independent ones is
    # counted already, and random signs make them independent.
    usual_q = np.exp(np.log(grid) @ chances)[None]
    signs = np.random.default_rng(0).choice([-1, 1], errors.shape)
    left = np.square(fit_to(errors, usual_q).smoothed.mean).mean(axis=1)
    counted = np.square(fit_to(signs * own_part(errors), usual_q).smoothed.mean).mean(axis=1)
    variance += (left - counted).clip(0)
    return Smoothed(rate[wanted], variance[wanted])


def own_part(errors: np.ndarray) -> np.ndarray:
    """Return errors (observations, draws) less the one that most observations have in that draw."""
    return errors - np.median(errors, axis=0)


def _noise(series: Series, steps: list[float]) -> np.ndarray:
    """Return each observation's variance (observations,), at a first smoothing of the rate.

    At its own share, a low observation would seem surer than a high one, and pull the rate down.
    """
    segments = _segments(series.times, steps)
    rows = np.bincount(segments, series.sizes)[segments]

    def noise_at(rate: np.ndarray) -> np.ndarray:
        # Two more rows on each side keep a rate of 0 in doubt (Agresti and Coull 1998).
        rate = (rows * rate.clip(0, 1) + 2) / (rows + 4)
        return series.dispersion * rate * (1 - rate)

    rough = noise_at(np.bincount(segments, series.sizes * series.shares)[segments] / rows)
    fit = _fit_series(series, steps, rough)
    return noise_at(fit.smoothed.mean @ fit.chances())


def _evidence(series: Series, steps: list[float], noise: np.ndarray) -> np.ndarray:
    """Return the log likelihood that one more step would gain, at each time (observations,).

    Both q and a factor on all variances are fitted, with the step and without. The factor allows
    for shares that vary more than their noise, as with rows that come in clusters, and for shares
    that vary less, as those of small groups do when they lean on the other groups.
    """
    fit = _fit_series(series, steps, noise)
    squares, log_variances = fit.misfit()
    onwards = fit.observed.joined(fit.after)
    jumps = np.square(onwards.mean - fit.before.mean) / (onwards.variance + fit.before.variance)
    periods = _PRIOR_PERIODS + len(noise) - len(steps) - 1

    def log_likelihood(squares: np.ndarray) -> np.ndarray:
        return -(periods * np.log(_PRIOR_PERIODS + squares) + log_variances).min(axis=-1) / 2

    evidence = log_likelihood((squares - jumps).clip(0)) - log_likelihood(squares)
    evidence[np.isin(series.times, [series.times[0], *steps])] = -np.inf
    return evidence


def _grid(times: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """Return values of q, from one that the whole series could not show to the largest there is."""
    least = 0.1 / (1 / noise).sum() / (1 + np.ptp(times))
    largest = 0.25  # the variance of a rate that is either 0 or 1
    return largest / _GRID_RATIO ** np.arange(max(1, np.log(largest / least) / np.log(_GRID_RATIO)))


def _segments(times: np.ndarray | float, steps: list[float]) -> np.ndarray:
    """Return the number of steps that have happened by each time."""
    return np.searchsorted(sorted(steps), times, side="right")


def _fit_series(series: Series, steps: list[float], noise: np.ndarray) -> _Fit:
    observed = _Belief(series.shares[:, None], noise[:, None])
    return _fit(series.times, observed, steps, _grid(series.times, noise))


def _fit(times: np.ndarray, observed: _Belief, steps: list[float], grid: np.ndarray) -> _Fit:
    """Run both filters. A time with no observation has an infinite variance in `observed`."""
    moves = np.outer(np.diff(times), grid)
    moves[np.diff(_segments(times, steps)) > 0] = _UNKNOWN
    before = _filter(observed, moves)
    after = _filter(_Belief(observed.mean[::-1], observed.variance[::-1]), moves[::-1])
    return _Fit(observed, before, _Belief(after.mean[::-1], after.variance[::-1]))


def _filter(observed: _Belief, moves: np.ndarray) -> _Belief:
    """Return what the earlier observations say of the rate at each time (Kalman 1960).

    Args:
        moves: the variance of the rate's move from each time to the next (times - 1, grid).
    """
    count, n_columns = observed.mean.shape
    means = np.zeros((count, max(n_columns, moves.shape[1])))
    variances = np.full((count, moves.shape[1]), _UNKNOWN)
    for now, (value, noise, move) in enumerate(zip(*observed, moves, strict=False)):
        variance = 1 / (1 / variances[now] + 1 / noise)
        means[now + 1] = means[now] + variance / noise * (value - means[now])
        variances[now + 1] = variance + move
    return _Belief(means, variances)
