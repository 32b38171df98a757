"""`predict`'s estimates as one web page, for a reader who knows no statistics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from qbench import __version__
from qbench.base.notices import InputError, listed, muted
from qbench.estimation.changes import MAX_COMPARED_GROUPS, Standings, changes_table, comparisons
from qbench.estimation.estimate import Estimates
from qbench.estimation.measures import MEAN
from qbench.files.dates import MISSING_GROUP
from qbench.files.labels import in_order
from qbench.reporting.page_parts import (
    axis_top,
    bar,
    chart,
    document,
    folded,
    table,
    tag,
    with_range,
)

_WARNINGS = {
    "a guess": "The model did no better than guessing on held-out rows, so these are a guess",
    "unchecked": "These come from the classes' descriptions, and no label has checked them",
    "unlike the training data": "These look unlike all that the model learned from, so its "
    "estimate of them cannot be trusted",
    "missing values": "These have blanks, or values that the model never met, so their intervals "
    "are wider",
    "confused classes": "The model cannot tell some classes apart, so in these it knows only their "
    "sum",
    "fewer columns": "The file lacks columns that the model learned from, so these come from a "
    "weaker model",
    "copied training": "The model was checked on copies of the rows that it learned from, so these "
    "cannot be trusted until it is fitted again",
    "partly audited": "These have rows that no checked row stands for, such as rows added later",
    "unfinished audit": "Some rows that were picked for checking in these have no label, or may "
    "not stand for the rows as they are now",
    "few checked rows": "These have too few checked rows for a steady estimate",
}
_MOST_DRIFTED = 5


@dataclass
class Page:
    estimates: Estimates
    figures: pd.DataFrame  # the table of `predict`

    def html(self) -> str:
        encoded = self.estimates.encoded
        if len(encoded.parts) > MAX_COMPARED_GROUPS:
            raise InputError(
                f"A page shows up to {MAX_COMPARED_GROUPS:,} groups. Use fewer, or a CSV file."
            )
        by = [str(column) for column in encoded.parts]
        if encoded.period is not None:
            by[encoded.period] = by[encoded.period].rpartition(":")[2]
        title = "Estimated shares" + f" by {' and '.join(by)}" * (len(encoded.parts) > 1)
        sections = self._overall, self._over_time, self._changes, self._ranks, self._drift
        parts = (part for section in (*sections, self._method) for part in section())
        return document(title, tag("h1", title), *parts)

    @property
    def _classes(self) -> dict[int, str]:
        """Merged ones first, since they were asked for."""
        measures = self.estimates.measures
        order = [*measures.merged, *range(len(measures.columns))]
        return {place: measures.names[place] for place in order}

    @cached_property
    def _series(self) -> pd.Series:
        """Each group's name without its period, if it has more than that."""
        parts, period = self.estimates.encoded.parts, self.estimates.encoded.period
        others = parts if period is None else parts.drop(columns=parts.columns[period])
        return pd.Series([" / ".join(names) for names in others.to_numpy()])

    @property
    def _has_intervals(self) -> bool:
        return not np.isnan(self.estimates.bounds).any()

    def _overall(self) -> Iterator[str]:
        encoded, level = self.estimates.encoded, self.estimates.level
        groups = f" in {len(encoded.parts):,} groups" * (len(encoded.parts) > 1)
        files = listed(name for name, _ in encoded.files)
        ranges = (
            f" Each share has a {level:.0%} interval: the range in which the true one should lie."
        )
        yield tag(
            "p", f"{len(encoded.group):,} rows{groups}, from {files}.", ranges * self._has_intervals
        )
        if (self.figures["warnings"] != "").any():
            yield tag(
                "p", tag("strong", "Some estimates have ", tag("a", "warnings", href="#drift"), ".")
            )
        whole = Standings.of(self.estimates, [""] * len(encoded.parts))
        values = np.stack([whole.shares[0], *whole.bounds[:, 0]])
        top = axis_top(values[:, list(self._classes)])
        rows = ([name, *_share(values[:, c], top)] for c, name in self._classes.items())
        yield tag("h2", "All rows together")
        yield table(["class", "share", f"0 to {top:.0%}"], rows)

    def _over_time(self) -> Iterator[str]:
        encoded, series = self.estimates.encoded, self._series
        if encoded.period is None:
            return
        along = encoded.parts.iloc[:, encoded.period]
        if len(periods := pd.Index(sorted(set(along) - {MISSING_GROUP}))) < 2:
            return
        places = periods.get_indexer(along)
        values = np.stack([self.estimates.shares, *self.estimates.bounds])

        def panel(title: str, of_series: str, c: int) -> str:
            at = np.flatnonzero((series == of_series) & (places >= 0))
            top = axis_top(values[..., c])
            return chart(title, list(periods), places[at], values[:, at, c], top)

        yield tag("h2", "Shares over time")
        if self._has_intervals:
            yield tag("p", "The line is the estimate, and the band its interval.", kind="dim")
        if len(names := in_order(list(series[places >= 0].unique()))) == 1:
            panels = (panel(name, names[0], c) for c, name in self._classes.items())
            yield tag("div", *panels, kind="panels")
            return
        for number, (c, name) in enumerate(self._classes.items()):
            grid = tag("div", *(panel(each, each, c) for each in names), kind="panels")
            yield folded(name, grid, is_open=number == 0)

    def _changes(self) -> Iterator[str]:
        encoded, level = self.estimates.encoded, self.estimates.level
        if not (self._has_intervals and next(comparisons(encoded), None)):
            return
        with muted():
            changes = changes_table(self.estimates)
        if (fitted := self.estimates.fitted).is_binary:  # one's rise is the other's fall
            changes = changes[changes["class"] != str(fitted.classes[0])]
        if is_timed := encoded.period is not None:
            yield tag("h2", "Changes that are real")
        else:
            yield tag("h2", "Groups that really differ from the rest")
            changes = (
                changes[changes["group"] == encoded.names[0]]
                if len(encoded.parts) == 2
                else changes
            )
        real = changes[changes["changed"]]
        what = "changes from one period to the next" if is_timed else "differences"
        if real.empty:
            yield tag("p", f"None of the {what} is larger than its uncertainty.")
        else:
            yield tag(
                "p",
                f"Of {len(changes):,} {what}, {len(real):,} {'is' if len(real) == 1 else 'are'} "
                f"larger than the uncertainty. Up to one in {1 / (1 - level):.0f} would seem so by "
                "chance. Any others are too small to tell from none.",
            )
            size = real["change"].abs().where(real["class"] != MEAN, 0)
            real = real.loc[size.sort_values(ascending=False, kind="stable").index]
            cells = real[["group", "class", "change", "lower", "upper"]].itertuples(index=False)
            rows = ([group, name, _change(name, *values)] for group, name, *values in cells)
            yield table(["group", "class", "percentage points"], rows, names=2)

    def _ranks(self) -> Iterator[str]:
        is_joined = 1 < self._series.nunique() < len(self._series)
        names = list(self._series) if is_joined else self.estimates.encoded.names
        if len((found := Standings.of(self.estimates, names)).names) < 2:
            return
        yield tag("h2", "Ranking" + " over all periods" * is_joined)
        if self._has_intervals:
            said = "Rank 1 has the largest share. The range beside it is where it could be."
            yield tag("p", said, kind="dim")
        for number, (c, name) in enumerate(self._classes.items()):
            values, (best, worst) = np.stack([found.shares, *found.bounds])[..., c], found.ranks(c)
            top, rows = axis_top(values), []
            for rank, g in enumerate(np.argsort(-values[0], kind="stable"), 1):
                ends = f"{best[g]} to {worst[g]}" * bool(self._has_intervals and best[g] < worst[g])
                rows.append(
                    [found.names[g], with_range(str(rank), ends), *_share(values[:, g], top)]
                )
            header = ["group", "rank", "share", f"0 to {top:.0%}"]
            yield folded(name, table(header, rows), is_open=number == 0)
        if is_joined:
            cells = self.figures[["group", "class", "prevalence", "lower", "upper"]].to_numpy()
            every = (
                [group, name, _share(np.array(values), 1)[0]] for group, name, *values in cells
            )
            yield folded("Every period's figures", table(["group", "class", "share"], every, 2))

    def _drift(self) -> Iterator[str]:
        groups = self.figures.drop_duplicates("group").set_index("group")
        yield tag("h2", "Drift and warnings", id="drift")
        said = "Drift is how far new rows have moved from those that the model learned from."
        if "drift" in groups and len(drift := groups["drift"].dropna()):
            most = drift.nlargest(_MOST_DRIFTED)
            yield tag(
                "p",
                f"{said} Here it is typically {drift.median():.2f}. From about 0.15, the model's "
                "word alone is weak, and checked rows matter.",
            )
            rows = ([name, f"{size:.2f}"] for name, size in most.items())
            yield folded("The groups that drift most", table(["group", "drift"], rows))
        elif "source" in groups and (groups["source"] == "audit").all():
            yield tag("p", f"{said} Checked rows correct for it in every group.")
        else:
            yield tag("p", f"{said} This model only flags groups that have moved very far.")
        for flag, rows in groups[groups["warnings"] != ""].groupby("warnings"):
            yield tag("p", tag("strong", f"{_WARNINGS[str(flag)]}: "), f"{listed(rows.index, 20)}.")
        if (groups["warnings"] == "").all():
            yield tag("p", "No group has a warning.")

    def _method(self) -> Iterator[str]:
        estimates, fitted = self.estimates, self.estimates.fitted
        learned = f", which learned from {fitted.trained.rows:,} rows," if fitted.trained else ""
        said = [f"A model{learned} read every row and estimated each group's shares."]
        checked = self.figures.drop_duplicates("group").get("checked", pd.Series([0]))
        if checked.any():
            how = (
                "What they show of the model's errors is pooled: each group gets the correction "
                "that all groups call for, and as much of its own as its labels bear out."
                if estimates.is_pooled
                else "Each group is corrected by its own checked rows alone."
            )
            said.append(
                f"{checked.sum():,} rows in {(checked > 0).sum():,} of {len(checked):,} groups "
                f"were picked at random and labelled, to check it. {how}"
            )
        else:
            said.append("No rows were checked, so the estimates rest on the model alone.")
        for place in estimates.measures.merged:
            members = np.array(fitted.classes, object)[estimates.measures.columns[:, place] > 0]
            said.append(f"{estimates.measures.names[place]!r} is {listed(members, 100)} together.")
        yield tag("h2", "How this was estimated")
        yield from (tag("p", sentence) for sentence in said)
        yield tag("ul", *(tag("li", note) for note in self.figures.attrs["notes"]), kind="dim")
        yield tag("p", f"Made by qbench {__version__} with the method {fitted.method}.", kind="dim")


def _share(values: np.ndarray, top: float) -> list[str]:
    share, lower, upper = values
    ends = "" if np.isnan(lower) else f"{100 * lower:.1f} to {100 * upper:.1f}"
    return [with_range(f"{share:.1%}", ends), bar(share, lower, upper, top)]


def _change(name: str, *values: float) -> str:
    """A mean's is in the classes' own steps."""
    texts = (f"{v:+.2f}" if name == MEAN else f"{100 * v:+.1f}" for v in values)
    change, lower, upper = (text.replace("-", "−") for text in texts)
    return with_range(change + " steps" * (name == MEAN), f"{lower} to {upper}")
