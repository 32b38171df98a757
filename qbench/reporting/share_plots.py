"""The plot of `qbench predict`."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qbench.base.notices import InputError
from qbench.estimation.estimate import Estimate
from qbench.estimation.periods import Calendar, series_names
from qbench.estimation.trends import Trend
from qbench.files.labels import in_order
from qbench.reporting.plots import MARKERS, drawing, grid, legend

# Both are set by hand, for a plot that is easy to read.
_MOST_PANELS = 36
_MOST_BARS = 36  # in a longer series, each period is a faint dot without its interval


@drawing
def shares_plot(
    estimate: Estimate,
    trend: Trend | None,
    classes: dict[int, str],
    group_keys: pd.DataFrame,
    period: int | None,
) -> Figure:
    """Draw each group's shares as points with bars, and any trend as a line with a band.

    Args:
        classes: the names of the measures to draw, by their numbers.
        group_keys: each group's names. One runs along the axis, and the others make panels.
        period: the place of the column of `group_keys` that runs in time, if one does.
    """
    along = group_keys.iloc[:, period or 0]
    if calendar := Calendar.of(group_keys, period):
        places = calendar.places
        panels = {title: calendar.series[title] for title in in_order(list(calendar.series))}
    else:
        places = pd.factorize(along)[0].astype(float)
        titles = np.array(series_names(group_keys, period or 0))
        panels = {str(title): np.flatnonzero(titles == title) for title in pd.unique(titles)}
    if len(panels) > _MOST_PANELS:
        raise InputError(f"A plot has up to {_MOST_PANELS} panels, but --by makes {len(panels):,}.")

    is_alone = len(panels) == 1
    figure, axes = grid(len(panels), (7.5, 3.8) if is_alone else (4.2, 3.0))
    ticks = _ticks(places, along, 25 if is_alone else 13)
    handles: dict[str, Artist] = {}
    for ax, (title, groups) in zip(axes, panels.items(), strict=True):
        has_bars = trend is None or len(groups) <= _MOST_BARS
        # A class keeps its colour, whichever is the largest in this call.
        for number, (measure, name) in enumerate(sorted(classes.items())):
            colour = f"C{number % 10}"
            x = places[groups] + 0.5 * ((number + 0.5) / len(classes) - 0.5)
            shares, lower, upper = (values[groups, measure] for values in estimate[:3])
            if has_bars:
                ax.vlines(x, lower, upper, color=colour, alpha=0.4, lw=1.5 if trend else 5)
            shape = MARKERS[number % 7] + ("-" if calendar and not trend else "")
            (handles[name],) = ax.plot(x, shares, shape, color=colour)
            if not has_bars:
                handles[name].set(alpha=0.3, markersize=3, markeredgewidth=0)
            if trend:
                handles[name] = _draw_trend(ax, trend, groups, measure, colour)
        ax.set_xticks(list(ticks), list(ticks.values()), rotation=40, ha="right")
        ax.set(xlabel=along.name, ylabel="share", title=title)
    top = max(ax.dataLim.ymax for ax in axes)
    for ax in axes:
        ax.set(ylim=(0, 1.05 * top or 1), xlim=(-0.5, np.nanmax(places) + 0.5))
    if trend:
        has_bars = min(map(len, panels.values())) <= _MOST_BARS
        said = "Points: each period's own share."
        if has_bars:
            said += " Bars: its interval."
        said += "\nLine and band: the underlying rate."
        if trend.change_points:
            said += " Dashes: a change point."
        figure.suptitle(said, fontsize="medium", color="0.35")
    legend(figure, handles)
    return figure


def _draw_trend(ax: Axes, trend: Trend, groups: np.ndarray, measure: int, colour: str) -> Artist:
    """Draw one measure of the series that these groups make, and return its line."""
    places = trend.calendar.places
    rate, lower, upper = (values[groups, measure] for values in trend.rates[:3])
    ax.fill_between(places[groups], lower, upper, color=colour, alpha=0.2, lw=0)
    for point in trend.change_points:
        if point.measure == measure and point.group in groups:
            ax.axvline(places[[point.before, point.group]].mean(), color=colour, ls="--", lw=1)
    return ax.plot(places[groups], rate, color=colour, lw=2)[0]


def _ticks(places: np.ndarray, names: pd.Series, most: int) -> dict[float, str]:
    """Return the names to write along the axis, by place: about `most`, and none too close."""
    gap = 1 + (np.nanmax(places) + 1) // most
    ticks: dict[float, str] = {}
    for group in np.argsort(places):
        if places[group] >= max(ticks, default=-gap) + gap:
            ticks[places[group]] = names.iloc[group]
    return ticks
