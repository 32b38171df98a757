"""The values on `predict`'s web page. Its words and markup are in `templates/estimates.html`.

`page_of` is the only function here that reads the estimates. It gathers plain values in an
`EstimatesPage`, whose properties arrange them for the page's sections.
"""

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
from qbench.estimation.periods import Calendar, series_names
from qbench.estimation.trends import Trend
from qbench.files.labels import in_order
from qbench.model.fitted import Fitted
from qbench.model.flags import Flag, GroupWarning
from qbench.model.new_data import NewData
from qbench.reporting.charts import Chart, axis_top, chart_of
from qbench.reporting.estimates import shown_measures
from qbench.reporting.formats import from_template

_MOST_DRIFTED = 5  # groups that are listed for their drift; set by hand


def page_of(
    found: GroupEstimates,
    trend: Trend | None,
    fitted: Fitted,
    data: NewData,
    comparer: Comparer,
    has_own_labels: bool,
) -> "EstimatesPage":
    """Gather all that the page shows. The estimate must have draws."""
    estimate = found.estimate
    measures = comparer.measures
    if len(data.group_keys) > MAX_COMPARED_GROUPS:
        raise InputError(
            f"A page shows up to {MAX_COMPARED_GROUPS:,} groups. Use fewer, or a CSV file."
        )
    overall = totals(estimate, data.totals, [""] * len(data.group_keys))
    shown = shown_measures(estimate, data.totals, measures, fitted.is_binary)
    calendar = Calendar.of(data.group_keys, data.period)

    changes = None
    if estimate.has_intervals and comparisons(data):
        with muted():
            changes = changes_table(estimate, data, comparer, fitted.is_binary)
        only = min(shown) if fitted.is_binary else None
        is_distinct = distinct_changes(data, measures.weights.shape[1], only)
        changes = changes[is_distinct.ravel()]

    series = series_names(data.group_keys, data.period)
    ranks_over_periods = 1 < len(set(series)) < len(series)
    ranked_as = series if ranks_over_periods else data.names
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
        calendar=calendar,
        classes=shown,
        other_class=measures.names[1 - min(shown)] if fitted.is_binary else None,
        merges={
            measures.names[column]: list(classes[measures.weights[:, column] > 0])
            for column in measures.merged
        },
        by_group=_with_bounds(estimate),
        overall=_with_bounds(overall)[:, 0],
        latest=_latest(estimate, data, calendar) if calendar else None,
        trend=trend,
        changes=changes,
        ranked_names=list(dict.fromkeys(ranked_as)),
        ranked=totals(estimate, data.totals, ranked_as),
        ranked_sizes=data.effective_sizes(ranked_as),
        ranks_over_periods=ranks_over_periods,
        method=fitted.method,
        training_rows=fitted.trained.rows if fitted.trained else None,
        is_pooled=found.is_pooled,
        has_own_labels=has_own_labels,
    )


def _latest(estimate: Estimate, data: NewData, calendar: Calendar) -> "LatestPeriod":
    period = calendar.periods[calendar.in_order[-1]]
    groups = np.flatnonzero(calendar.periods == period)
    together = totals(estimate.take(groups), data.totals[groups], [period] * len(groups))
    rows = np.bincount(data.group)[groups].sum()
    return LatestPeriod(period, rows, _with_bounds(together)[:, 0])


class LatestPeriod(NamedTuple):
    name: str
    rows: int
    shares: np.ndarray  # of its groups together, with the bounds: (3, columns)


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


class ShownStep(NamedTuple):
    group: str  # the first at the new level
    class_name: str
    before: float
    after: float
    earliest: str  # the periods between which it could have happened
    latest: str

    @property
    def is_of_mean(self) -> bool:
        return self.class_name == MEAN


class ShownMovement(NamedTuple):
    class_name: str
    first_group: str
    last_group: str
    first: float
    last: float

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
    calendar: Calendar | None  # None with fewer than two periods
    classes: dict[int, str]  # those that are shown, in their order, by column of the arrays
    other_class: str | None  # of two classes, the one that is not shown
    merges: dict[str, list[object]]  # each merged class's members
    by_group: np.ndarray  # (3, groups, columns)
    overall: np.ndarray  # (3, columns), of all rows together
    latest: LatestPeriod | None
    trend: Trend | None
    changes: pd.DataFrame | None  # as `qbench.changes` returns them, without mirror images
    ranked_names: list[str]
    ranked: Estimate  # of the series if `ranks_over_periods`, and otherwise of the groups
    ranked_sizes: np.ndarray  # their effective numbers of rows
    ranks_over_periods: bool
    method: str
    training_rows: int | None
    is_pooled: bool
    has_own_labels: bool  # whether the labels came with the data, as in `estimate`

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

    def in_classes(self, values: np.ndarray) -> ShownTotals:
        """Arrange shares and their bounds (3, columns) by the classes that are shown."""
        by_class = [(name, ShownShare(*values[:, column])) for column, name in self.classes.items()]
        return ShownTotals(by_class, axis_top(values[:, list(self.classes)]))

    @property
    def latest_rates(self) -> list[ShownShare]:
        """Where each class's trend ends. Empty unless the rows are one series with a trend."""
        if self.trend is None or len(self.trend.calendar.series) > 1:
            return []
        rates = _with_bounds(self.trend.rates)[:, self.trend.calendar.in_order[-1]]
        return [rate for _, rate in self.in_classes(rates).by_class]

    @cached_property
    def timelines(self) -> list[Timeline]:
        """Empty with fewer than two periods."""
        calendar = self.calendar
        if calendar is None:
            return []
        lines = _with_bounds(self.trend.rates) if self.trend else self.by_group
        points = self.trend.change_points if self.trend else []

        def chart(title: str, series_name: str, column: int) -> Chart:
            groups = calendar.series[series_name]
            dots = self.by_group[0, :, column]
            top = axis_top(np.vstack([dots, lines[..., column]])[:, calendar.in_order])
            steps = [each for each in points if each.measure == column and each.group in groups]
            return chart_of(title, calendar, groups, dots, lines[..., column], steps, top)

        names = in_order(list(calendar.series))
        if len(names) == 1:
            charts = [chart(title, names[0], column) for column, title in self.classes.items()]
            return [Timeline(None, charts)]
        return [
            Timeline(class_name, [chart(name, name, column) for name in names])
            for column, class_name in self.classes.items()
        ]

    @property
    def steps(self) -> list[ShownStep]:
        """The trend's change points, the latest first."""
        if self.trend is None:
            return []
        names, rates = self.trend.as_shown(self.classes, self.comparer.measures)
        calendar = self.trend.calendar
        points = sorted(self.trend.change_points, key=lambda each: -calendar.times[each.group])
        return [
            ShownStep(
                self._per_group.index[point.group],
                names[point.measure],
                *rates[[point.before, point.group], point.measure],
                *calendar.periods[[point.earliest, point.latest]],
            )
            for point in points
            if point.measure in names
        ]

    @property
    def movements(self) -> list[ShownMovement]:
        """The rates that end clearly above or below their start."""
        if self.trend is None:
            return []
        names, rates = self.trend.as_shown(self.classes, self.comparer.measures)
        groups = self._per_group.index
        return [
            ShownMovement(names[measure], *groups[[first, last]], *rates[[first, last], measure])
            for measure, first, last in self.trend.movements
            if measure in names
        ]

    @property
    def real_changes(self) -> list[ShownChange]:
        """Those whose interval leaves out 0: the latest period first, and then the largest."""
        if self.changes is None:
            return []
        real = self.changes[self.changes["changed"]]
        cells = real[["group", "class", "change", "lower", "upper"]].itertuples(index=False)
        times = self.calendar.times if self.calendar else np.zeros(self.groups)
        time_of = dict(zip(self._per_group.index, times, strict=True))

        def place(row: ShownChange) -> tuple[float, float]:
            # Rounded, so that changes which mirror each other stay in the order of the classes.
            return -time_of[row.group], 0 if row.is_of_mean else -round(abs(row.change), 9)

        return sorted((ShownChange(*row) for row in cells), key=place)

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
            rankings.append(ClassRanking(class_name, rows, axis_top(values)))
        return rankings

    @property
    def every_share(self) -> list[tuple[str, str, ShownShare]]:
        """Each group and class, with its share."""
        shown = self.table[self.table["class"].isin(self.classes.values())]
        cells = shown[["group", "class", "prevalence", "lower", "upper"]].to_numpy()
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
    def unfamiliar(self) -> dict[str, float]:
        """The share of rows unlike the training data, in each group that is flagged for them."""
        if "unfamiliar" not in self.table:
            return {}
        shares = self.table.groupby("group", sort=False)["unfamiliar"].max()
        return {str(group): share for group, share in shares.items() if share > 0}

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
