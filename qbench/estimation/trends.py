"""Each class's rate over time, with a band, and the points where it changed.

`trend_of` takes three steps, for each series and measure:

1. Find the steps in the periods' estimates (`local_level.py`).
2. Join small periods into *spans* that cross no step, and estimate those as groups. A small group's
   estimate is biased: `auto` and pooled audits pull it towards the other groups, and EM cannot go
   below 0. That hardly hides a step, but no smoothing would give the step its true height.
3. Keep the steps that the spans bear out, and smooth the spans' estimates between them.
"""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from qbench.audit.matching import Checked
from qbench.base.notices import InputError, listed, muted, note
from qbench.estimation.comparing import Comparer, sampling_variance
from qbench.estimation.estimate import Estimate, within_unit_interval
from qbench.estimation.groups import Request, estimate_groups
from qbench.estimation.local_level import Series, Step, find_steps, own_part, smooth
from qbench.estimation.measures import MEAN, Measures
from qbench.estimation.periods import Calendar
from qbench.model.fitted import Fitted
from qbench.model.new_data import NewData

NEEDS_PERIODS = "--trend needs rows from two or more periods. Give a period, as in --by date:month."
# Set by hand. A span grows to 500 rows, or to a sixteenth of its series if that is less.
_SPAN_ROWS = 500
_FEWEST_SPANS = 16
_MOST_TOLD = 5  # steps, and as many movements, that the terminal tells in words; set by hand


class ChangePoint(NamedTuple):
    """A step in one measure of one series. All but `measure` are numbers of groups."""

    measure: int
    before: int  # the last at the old level
    group: int  # the first at the new level
    earliest: int  # the range in which `group` could lie
    latest: int


class Movement(NamedTuple):
    """A measure whose bands in the first and the last group of a series do not overlap."""

    measure: int
    first: int
    last: int


class Trend(NamedTuple):
    rates: Estimate  # of each group; NaN for the rows that have no date
    change_points: list[ChangePoint]  # in the order of time
    calendar: Calendar

    @property
    def movements(self) -> list[Movement]:
        """Where a rate ends clearly above or below its start, by steps or gradually."""
        found = []
        for groups in self.calendar.series.values():
            ends = groups[[0, -1]]
            is_apart = self.rates.lower[ends].max(axis=0) > self.rates.upper[ends].min(axis=0)
            found += [Movement(int(at), *ends.tolist()) for at in np.flatnonzero(is_apart)]
        return found

    def as_shown(
        self, classes: dict[int, str], measures: Measures
    ) -> tuple[dict[int, str], np.ndarray]:
        """Return these names with that of any mean, and the rates with the mean in its steps."""
        names = dict(classes)
        rates = self.rates.shares.copy()
        if measures.class_values is not None:
            names[rates.shape[1] - 1] = MEAN
            rates[:, -1] = in_steps(rates[:, -1], measures.class_values)
        return names, rates


class _Observed(NamedTuple):
    """An estimate with draws, and its groups' times and effective numbers of rows (groups,)."""

    estimate: Estimate
    times: np.ndarray
    sizes: np.ndarray
    measures: Measures
    level: float

    def series(self, groups: np.ndarray, measure: int) -> tuple[Series, np.ndarray]:
        """Return these groups' estimates of a measure, and their joint errors (groups, draws)."""
        assert self.estimate.draws is not None
        errors = self.estimate.draws[:, groups, measure].T / ndtri((1 + self.level) / 2)
        estimate = self.estimate._replace(draws=None).take(groups)
        shares = estimate.shares[:, measure]
        sizes = self.sizes[groups]
        # `sampling_variance` gives each group two more rows, which only the p in p(1 - p) needs.
        sampling = sampling_variance(estimate, sizes, self.measures)[:, measure]
        noise = sampling * (sizes + 2) / sizes + np.square(own_part(errors)).mean(axis=1)
        rate = (sizes * shares.clip(0, 1) + 1) / (sizes + 2)
        return Series(self.times[groups], shares, noise / (rate * (1 - rate)), sizes), errors


def trend_of(
    estimate: Estimate, fitted: Fitted, data: NewData, checked: Checked | None, request: Request
) -> Trend:
    """Smooth the estimate of the data's groups. It has draws, and came from the other arguments."""
    calendar = Calendar.of(data.group_keys, data.period)
    if calendar is None:
        raise InputError(NEEDS_PERIODS)
    if not estimate.has_intervals:
        raise InputError("--trend needs a model with intervals, or checked rows in each group.")
    level = request.level
    periods = _Observed(estimate, calendar.times, data.effective_sizes(), request.measures, level)

    # Of two classes, the first only mirrors the second.
    measures = range(1 if fitted.is_binary else 0, estimate.shares.shape[1])
    false_alarm_rate = (1 - level) / (len(measures) * len(calendar.series))
    steps = {
        (name, measure): find_steps(periods.series(groups, measure)[0], false_alarm_rate, level)
        for name, groups in calendar.series.items()
        for measure in measures
    }

    span_of_group = _spans(calendar, periods.sizes, steps, _were_open_to_picking(data, checked))
    spans = periods
    if span_of_group.max() + 1 < len(span_of_group):
        joined = _with_groups_joined(data, span_of_group)
        with muted():  # the periods have had their warnings
            of_spans = estimate_groups(fitted, joined, checked, request).estimate
        times = np.bincount(span_of_group, data.totals * calendar.times) / joined.totals
        # Rounding must not put a span of one period before the step at which it starts.
        spans = _Observed(
            of_spans, times.round(6), joined.effective_sizes(), request.measures, level
        )

    rates = np.full((3, *estimate.shares.shape), np.nan)
    change_points = []
    for (name, measure), proposed in steps.items():
        groups = calendar.series[name]
        times = calendar.times[groups]
        own_spans = np.unique(span_of_group[groups])
        kept = _borne_out(proposed, spans, own_spans, measure)
        rates[:, groups, measure] = _rate_and_band(spans, own_spans, measure, kept, times)
        for step in kept:
            first, earliest, latest = np.searchsorted(times, step)
            numbers = groups[[first - 1, first, earliest, latest]].tolist()
            change_points.append(ChangePoint(measure, *numbers))
    if fitted.is_binary:
        rates[..., 0] = 1 - rates[[0, 2, 1], :, 1]
        change_points += [each._replace(measure=0) for each in change_points if each.measure == 1]
    change_points.sort(key=lambda each: (calendar.times[each.group], each.group, each.measure))
    return Trend(within_unit_interval(Estimate(*rates)), change_points, calendar)


def trend_table(trend: Trend, data: NewData, measures: Measures) -> pd.DataFrame:
    """Return the table of `qbench.trend`: a row for each period, series and measure."""
    names = list(measures.names)
    values = np.stack([trend.rates.shares, trend.rates.lower, trend.rates.upper])
    if measures.class_values is not None:
        names.append(MEAN)
        values[..., -1] = in_steps(values[..., -1], measures.class_values)
    is_change_point = np.zeros(trend.rates.shares.shape, bool)
    for point in trend.change_points:
        is_change_point[point.group, point.measure] = True

    groups = trend.calendar.in_order
    rate, lower, upper = values[:, groups].reshape(3, -1)
    table = pd.DataFrame(
        {
            "group": np.repeat(np.array(data.names)[groups], len(names)),
            "class": np.tile(names, len(groups)),
            "rate": rate,
            "lower": lower,
            "upper": upper,
            "change_point": is_change_point[groups].ravel(),
        }
    )
    if data.group_keys.shape[1] > 1:
        for by, keys in data.group_keys.items():
            table[f"by {by}"] = np.repeat(keys.to_numpy()[groups], len(names))

    return table


def tell_trend(trend: Trend, groups: list[str], measures: Measures, shown: dict[int, str]) -> None:
    """Say where the rates stepped, and which of them end clearly above or below their start.

    Args:
        groups: their names.
        shown: the names of the measures to speak of, by their numbers.
    """
    names, rates = trend.as_shown(shown, measures)
    steps = [
        f"In {groups[group]}, the rate of {listed([names[measure]])} stepped from "
        f"{rates[before, measure]:.3f} to {rates[group, measure]:.3f}."
        for measure, before, group, _, _ in trend.change_points
        if measure in names
    ]
    movements = [
        f"From {groups[first]} to {groups[last]}, the rate of {listed([names[measure]])} clearly "
        f"{'rose' if rates[last, measure] > rates[first, measure] else 'fell'}, from "
        f"{rates[first, measure]:.3f} to {rates[last, measure]:.3f}."
        for measure, first, last in trend.movements
        if measure in names
    ]
    finding = "has these steps:" if steps else "has no clear step."
    lines = [f"The trend, which uses all periods together, {finding}"]
    for sentences, indent in ((steps, "  "), (movements, "")):
        lines += [indent + sentence for sentence in sentences[:_MOST_TOLD]]
        if len(sentences) > _MOST_TOLD:
            lines.append(f"{indent}The trend's table shows {len(sentences) - _MOST_TOLD:,} more.")
    note("\n".join(lines))


def in_steps(mean: np.ndarray, class_values: np.ndarray) -> np.ndarray:
    """Turn the mean of ordered classes from the scale of 0 to 1 back into the classes' own."""
    return class_values.min() + np.ptp(class_values) * mean


def _were_open_to_picking(data: NewData, checked: Checked | None) -> np.ndarray:
    """Mark the groups (groups,) all of whose rows could have been picked for checking."""
    if checked is None:
        return np.zeros(len(data.group_keys), bool)
    return np.bincount(data.group, ~checked.chances.had_chance) == 0


def _spans(
    calendar: Calendar,
    sizes: np.ndarray,
    steps: dict[tuple[str, int], list[Step]],
    is_audited: np.ndarray,
) -> np.ndarray:
    """Return each group's span (groups,). A span crosses neither a step nor the end of an audit.

    Args:
        sizes: the groups' numbers of rows.
        steps: by series and measure.
    """
    cuts: dict[str, list[float]] = {name: [] for name in calendar.series}
    for (name, _), own_steps in steps.items():
        cuts[name] += [step.time for step in own_steps]

    first_group = np.arange(len(sizes))  # of each group's span
    for name, groups in calendar.series.items():
        is_cut = np.isin(calendar.times[groups], cuts[name])[1:] | np.diff(is_audited[groups])
        for stretch in np.split(groups, np.flatnonzero(is_cut) + 1):
            # The audited periods count apart, so that they leave enough spans to pool.
            alike = groups[is_audited[groups] == is_audited[stretch[0]]]
            enough = min(_SPAN_ROWS, sizes[alike].sum() / _FEWEST_SPANS)
            rows_left = sizes[stretch].sum()
            first = stretch[0]
            rows = 0
            for group in stretch:
                if rows >= enough and rows_left >= enough / 2:  # a small rest joins the last span
                    first = group
                    rows = 0
                first_group[group] = first
                rows += sizes[group]
                rows_left -= sizes[group]
    return np.unique(first_group, return_inverse=True)[1]


def _with_groups_joined(data: NewData, span_of_group: np.ndarray) -> NewData:
    """Return the same rows, grouped by span. Each span has the name of its first group."""
    first_groups = np.unique(span_of_group, return_index=True)[1]
    keys = data.group_keys.iloc[first_groups].reset_index(drop=True)
    return replace(data, group=span_of_group[data.group], group_keys=keys)


def _borne_out(steps: list[Step], spans: _Observed, own: np.ndarray, measure: int) -> list[Step]:
    """Return the steps whose two levels differ in the spans `own`, as `--changes` would test it.

    Checked rows are few in each period, but in spans they can show that only the model has moved.
    """
    if not steps:
        return []
    levels = np.searchsorted([step.time for step in steps], spans.times[own], side="right")
    precisions = 1 / spans.series(own, measure)[0].dispersion
    means = np.eye(len(steps) + 1)[levels].T * precisions
    weights = np.diff(means / means.sum(axis=1, keepdims=True), axis=0)
    is_tested = np.zeros((len(steps), spans.estimate.shares.shape[1]), bool)
    is_tested[:, measure] = True
    comparer = Comparer(spans.measures, spans.level, is_census=False)
    jumps = comparer.differences(spans.estimate.take(own), spans.sizes[own], weights, is_tested)
    is_real = (jumps.lower[:, measure] > 0) | (jumps.upper[:, measure] < 0)
    return list(compress(steps, is_real))


def _rate_and_band(
    spans: _Observed, own: np.ndarray, measure: int, steps: list[Step], times: np.ndarray
) -> np.ndarray:
    """Return the rate of one series at these times, and its bounds: (3, times)."""
    series, errors = spans.series(own, measure)
    rate, variance = smooth(series, [step.time for step in steps], times, errors)
    half_width = ndtri((1 + spans.level) / 2) * np.sqrt(variance)
    lower = rate - half_width
    upper = rate + half_width
    # A period that could lie on either side of a step gets a band that holds both levels.
    for step in steps:
        first, earliest, latest = np.searchsorted(times, step)
        sides = [first - 1, first]
        lower[earliest:latest] = np.minimum(lower[earliest:latest], lower[sides].min())
        upper[earliest:latest] = np.maximum(upper[earliest:latest], upper[sides].max())
    return np.stack([rate.clip(0, 1), lower, upper])
