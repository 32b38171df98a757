"""The values on `predict`'s web page. Its words and markup are in `templates/estimates.html`.

`page_of` is the only function here that reads the estimates. It gathers plain values in an
`EstimatesPage`, whose properties arrange them for the page's sections.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench import __version__
from qbench.base.notices import InputError, muted
from qbench.estimation.changes import (
    MAX_COMPARED_GROUPS,
    changes_table,
    comparisons,
    distinct_changes,
    totals,
)
from qbench.estimation.comparing import Comparer
from qbench.estimation.estimate import Estimate
from qbench.estimation.groups import GroupEstimates
from qbench.estimation.measures import MEAN
from qbench.files.dates import MISSING_GROUP
from qbench.files.labels import in_order
from qbench.model.fitted import Fitted
from qbench.model.flags import Flag, GroupWarning
from qbench.model.new_data import NewData
from qbench.reporting.formats import from_template

# All three were set by hand, for a page that is easy to read.
_MOST_DRIFTED = 5  # groups that are listed for their drift
_MOST_DOTS = 36  # a line through more periods has no dots
_AXIS_TOPS = (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1)  # each halves to a whole percentage


def page_of(
    found: GroupEstimates, fitted: Fitted, data: NewData, comparer: Comparer
) -> "EstimatesPage":
    """Gather all that the page shows. The estimate must have draws."""
    estimate = found.estimate
    measures = comparer.measures
    if len(data.group_keys) > MAX_COMPARED_GROUPS:
        raise InputError(
            f"A page shows up to {MAX_COMPARED_GROUPS:,} groups. Use fewer, or a CSV file."
        )
    overall = totals(estimate, data.totals, [""] * len(data.group_keys))

    changes = None
    if estimate.has_intervals and comparisons(data):
        with muted():
            changes = changes_table(estimate, data, comparer, fitted.is_binary)
        is_distinct = distinct_changes(data, measures.weights.shape[1], fitted.is_binary)
        changes = changes[is_distinct.ravel()]

    series = _series_names(data.group_keys, data.period)
    ranks_over_periods = 1 < len(set(series)) < len(series)
    ranked_as = series if ranks_over_periods else data.names
    shown_columns = [*measures.merged, *range(measures.n_classes)]
    classes = np.array(fitted.classes, object)
    return EstimatesPage(
        table=found.table,
        warnings=found.warnings,
        notes=found.notes,
        comparer=comparer,
        has_intervals=estimate.has_intervals,
        files=[name for name, _ in data.files],
        rows=len(data.group),
        group_keys=data.group_keys,
        period=data.period,
        classes={column: measures.names[column] for column in shown_columns},
        merges={
            measures.names[column]: list(classes[measures.weights[:, column] > 0])
            for column in measures.merged
        },
        by_group=_with_bounds(estimate),
        overall=_with_bounds(overall)[:, 0],
        changes=changes,
        ranked_names=list(dict.fromkeys(ranked_as)),
        ranked=totals(estimate, data.totals, ranked_as),
        ranked_sizes=data.effective_sizes(ranked_as),
        ranks_over_periods=ranks_over_periods,
        method=fitted.method,
        training_rows=fitted.trained.rows if fitted.trained else None,
        is_pooled=found.is_pooled,
    )


class ShownShare(NamedTuple):
    value: float
    lower: float  # NaN where there is no interval
    upper: float

    @property
    def has_interval(self) -> bool:
        return not np.isnan(self.lower)


class ShownTotals(NamedTuple):
    by_class: list[tuple[str, ShownShare]]
    top: float  # of the axis


class ShownChange(NamedTuple):
    group: str
    class_name: str
    change: float
    lower: float
    upper: float

    @property
    def is_of_mean(self) -> bool:
        return self.class_name == MEAN


class RankedGroup(NamedTuple):
    group: str
    share: ShownShare
    best: int  # the range of ranks that it could have
    worst: int


class ClassRanking(NamedTuple):
    class_name: str
    rows: list[RankedGroup]  # the largest share first
    top: float  # of the axis


class ShownDrift(NamedTuple):
    median: float
    largest: dict[str, float]  # by group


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


class Timeline(NamedTuple):
    """One class with a chart for each series or, with no `class_name`, a chart for each class."""

    class_name: str | None
    charts: list[Chart]


@dataclass(frozen=True)
class EstimatesPage:
    """What the template reads.

    A series is the groups that differ only in their period, such as one shop's months. The first
    axis of `by_group` and `overall` holds the share, its lower bound and its upper bound.
    """

    table: pd.DataFrame  # as `predict` returns it
    warnings: list[GroupWarning]
    notes: list[str]
    comparer: Comparer
    has_intervals: bool
    files: list[str]
    rows: int
    group_keys: pd.DataFrame  # a row for each group, and a column for each grouping
    period: int | None  # the place among those columns of the one that holds periods
    classes: dict[int, str]  # by column of the arrays; merged ones first, as they were asked for
    merges: dict[str, list[object]]  # each merged class's members
    by_group: np.ndarray  # (3, groups, columns)
    overall: np.ndarray  # (3, columns), of all rows together
    changes: pd.DataFrame | None  # as `qbench.changes` returns them, without mirror images
    ranked_names: list[str]
    ranked: Estimate  # of the series if `ranks_over_periods`, and otherwise of the groups
    ranked_sizes: np.ndarray  # their effective numbers of rows
    ranks_over_periods: bool
    method: str
    training_rows: int | None
    is_pooled: bool

    def html(self) -> str:
        return from_template("estimates.html", page=self, version=__version__)

    @property
    def level(self) -> float:
        return self.comparer.level

    @property
    def groups(self) -> int:
        return len(self.group_keys)

    @property
    def grouped_by(self) -> list[str]:
        """The names of the groupings, with "month" for "date:month"."""
        names = [str(column) for column in self.group_keys]
        if self.period is not None:
            names[self.period] = names[self.period].rpartition(":")[2]
        return names

    @property
    def totals(self) -> ShownTotals:
        by_class = [
            (name, ShownShare(*self.overall[:, column])) for column, name in self.classes.items()
        ]
        return ShownTotals(by_class, _axis_top(self.overall[:, list(self.classes)]))

    @cached_property
    def timelines(self) -> list[Timeline]:
        """Empty with fewer than two periods."""
        if self.period is None:
            return []
        period_of_group = self.group_keys.iloc[:, self.period]
        periods = sorted(set(period_of_group) - {MISSING_GROUP})
        if len(periods) < 2:
            return []
        places = pd.Index(periods).get_indexer(period_of_group)
        is_dated = places >= 0
        series = pd.Series(_series_names(self.group_keys, self.period))

        def chart(title: str, series_name: str, column: int) -> Chart:
            groups = np.flatnonzero((series == series_name) & is_dated)
            top = _axis_top(self.by_group[..., column])
            return _chart(title, periods, places[groups], self.by_group[:, groups, column], top)

        names = in_order(list(series[is_dated].unique()))
        if len(names) == 1:
            charts = [chart(title, names[0], column) for column, title in self.classes.items()]
            return [Timeline(None, charts)]
        return [
            Timeline(class_name, [chart(name, name, column) for name in names])
            for column, class_name in self.classes.items()
        ]

    @property
    def real_changes(self) -> list[ShownChange]:
        """Those whose interval leaves out 0: shares from the largest change down, then means."""
        if self.changes is None:
            return []
        real = self.changes[self.changes["changed"]]
        cells = real[["group", "class", "change", "lower", "upper"]].itertuples(index=False)
        rows = [ShownChange(*row) for row in cells]
        # Rounded, so that changes which mirror each other stay in the order of the classes.
        return sorted(rows, key=lambda row: 0 if row.is_of_mean else -round(abs(row.change), 9))

    @cached_property
    def rankings(self) -> list[ClassRanking]:
        """Empty with only one group to rank."""
        if len(self.ranked_names) < 2:
            return []
        rankings = []
        for column, class_name in self.classes.items():
            values = _with_bounds(self.ranked)[..., column]
            best, worst = self.comparer.rank_ranges(self.ranked, self.ranked_sizes, column)
            rows = [
                RankedGroup(self.ranked_names[at], ShownShare(*values[:, at]), best[at], worst[at])
                for at in np.argsort(-values[0], kind="stable")
            ]
            rankings.append(ClassRanking(class_name, rows, _axis_top(values)))
        return rankings

    @property
    def every_share(self) -> list[tuple[str, str, ShownShare]]:
        """Each group and class, with its share."""
        cells = self.table[["group", "class", "prevalence", "lower", "upper"]].to_numpy()
        return [(group, class_name, ShownShare(*values)) for group, class_name, *values in cells]

    @cached_property
    def drift(self) -> ShownDrift | None:
        """None where the method does not measure it."""
        if "drift" not in self._per_group:
            return None
        sizes = self._per_group["drift"].dropna()
        if sizes.empty:
            return None
        return ShownDrift(sizes.median(), sizes.nlargest(_MOST_DRIFTED).to_dict())

    @property
    def warned_groups(self) -> dict[str, list[str]]:
        """For the name of each flag that was raised, its groups. The most severe comes first."""
        names = self._per_group.index
        warned = {}
        for flag in Flag:
            marks = [warning.groups for warning in self.warnings if warning.flag is flag]
            if marks:
                warned[flag.name] = list(names[np.any(marks, axis=0)])
        return warned

    @property
    def is_wholly_audited(self) -> bool:
        return "source" in self._per_group and (self._per_group["source"] == "audit").all()

    @property
    def checked(self) -> list[int]:
        """The number of checked rows in each group that has any."""
        return [count for count in self._per_group.get("checked", []) if count > 0]

    @cached_property
    def _per_group(self) -> pd.DataFrame:
        return self.table.drop_duplicates("group").set_index("group")


def _with_bounds(estimate: Estimate) -> np.ndarray:
    """Return the shares, the lower bounds and the upper bounds: (3, groups, measures)."""
    return np.stack([estimate.shares, estimate.lower, estimate.upper])


def _series_names(keys: pd.DataFrame, period: int | None) -> list[str]:
    """Each group's name without its period."""
    others = keys if period is None else keys.drop(columns=keys.columns[period])
    return [" / ".join(names) for names in others.to_numpy()]


def _axis_top(shares: np.ndarray) -> float:
    """The lowest round share that none of these exceeds."""
    return next(top for top in _AXIS_TOPS if np.nanmax(shares) <= top + 1e-9)


def _chart(
    title: str, periods: list[str], places: np.ndarray, values: np.ndarray, top: float
) -> Chart:
    """Lay out one share over time.

    Args:
        title: its caption.
        periods: all of them, in order. There are at least two.
        places: (points,) each point's place among the periods.
        values: (3, points) the shares, and their lower and upper bounds.
        top: the share at the top of the chart.
    """
    x = 100 * places / (len(periods) - 1)
    share, lower, upper = 100 - 100 * values / top  # SVG's y runs downwards

    strokes: list[Stroke] = []
    gaps = np.flatnonzero(np.diff(places) > 1) + 1  # a period with no rows breaks the line
    for run in np.split(np.arange(len(x)), gaps):
        back = run[::-1]
        kind = "band" if len(run) > 1 else "lone"
        strokes += _stroke(kind, np.r_[x[run], x[back]], np.r_[lower[run], upper[back]])
        strokes += _stroke("line", x[run], share[run])
    if len(x) <= _MOST_DOTS:
        strokes += _stroke("dots", x, share, between="h0M")

    ticks = [periods[0], periods[-1]]
    if len(periods) % 2:  # only then does a period lie in the very middle
        ticks.insert(1, periods[len(periods) // 2])
    return Chart(title, top, ticks, strokes, values[0, 0], values[0, -1])


def _stroke(kind: str, xs: np.ndarray, ys: np.ndarray, between: str = "L") -> Iterator[Stroke]:
    """Yield a path through the points, unless one is missing. "h0" draws a lone point as a dot."""
    if not np.isnan(ys).any():
        points = between.join(f"{x:.1f} {y:.1f}" for x, y in zip(xs, ys, strict=True))
        yield Stroke(kind, f"M{points}h0")
