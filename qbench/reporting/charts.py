"""The charts of shares over time on `predict`'s page, as SVG paths for `templates/parts.html`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from qbench.estimation.periods import Calendar
from qbench.estimation.trends import ChangePoint

# Both were set by hand, for a page that is easy to read.
_MOST_DOTS = 36  # more periods get small, faint ones
_AXIS_TOPS = (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1)  # each halves to a whole percentage


class Stroke(NamedTuple):
    kind: str  # its class in the style sheet
    path: str  # SVG path data, in a square of 100 by 100


class Chart(NamedTuple):
    title: str
    top: float  # of the vertical axis
    ticks: list[str]  # the periods that the horizontal axis names
    strokes: list[Stroke]
    first_share: float
    last_share: float


def axis_top(shares: np.ndarray) -> float:
    """Return the lowest round share that none of these exceeds."""
    return next(top for top in _AXIS_TOPS if np.nanmax(shares) <= top + 1e-9)


def chart_of(
    title: str,
    calendar: Calendar,
    groups: np.ndarray,
    dots: np.ndarray,
    line: np.ndarray,
    steps: list[ChangePoint],
    top: float,
) -> Chart:
    """Lay out one share over time.

    Args:
        title: its caption.
        groups: those of its series, in the order of time.
        dots: the shares of all groups (groups,).
        line: the line's height at all groups, and the lower and upper bounds: (3, groups).
        top: the share at the top of the chart.
    """
    across = 100 * calendar.places / np.nanmax(calendar.places)
    x = across[groups]
    rate, lower, upper = 100 - 100 * line[:, groups] / top  # SVG's y runs downwards

    kind = "band" if len(groups) > 1 else "lone"
    strokes = [*_stroke(kind, np.r_[x, x[::-1]], np.r_[lower, upper[::-1]])]
    kind = "dots" if len(groups) <= _MOST_DOTS else "specks"
    strokes += _stroke(kind, x, 100 - 100 * dots[groups] / top, between="h0M")
    strokes += _stroke("line", x, rate)
    for step in steps:
        middle = across[[step.before, step.group]].mean()
        strokes += _stroke("step", np.array([middle, middle]), np.array([0, 100]))

    # The middle of the axis is named only if a period lies there.
    named = (calendar.periods[across == place] for place in (0, 50, 100))
    ticks = [periods[0] for periods in named if len(periods)]
    return Chart(title, top, ticks, strokes, line[0, groups[0]], line[0, groups[-1]])


def _stroke(kind: str, xs: np.ndarray, ys: np.ndarray, between: str = "L") -> Iterator[Stroke]:
    """Yield a path through the points, unless one is missing. "h0" draws a lone point as a dot."""
    if not np.isnan(ys).any():
        points = between.join(f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True))
        yield Stroke(kind, f"M{points}h0")
