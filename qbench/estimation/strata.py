"""Each row's chance of being checked, from the strata of an audit: groups and rounds of picking.

`picks` has a line for each pick: its `row` in the data, that it was one of `count` from a group of
`size`, the groupings that it was picked `by`, and whether it `is_labelled`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, muted, warn
from qbench.estimation.fitted import Fitted
from qbench.estimation.groups import NewData
from qbench.estimation.picks import BETWEEN_GROUPINGS
from qbench.files.dates import PERIODS, looks_like_dates
from qbench.files.groups import Grouping


class Chances(NamedTuple):
    stands_for: np.ndarray  # by labelled pick: the rows of its stratum, over those labelled
    is_unfinished: np.ndarray  # by labelled pick: whether its group has blank or deleted picks
    had_chance: np.ndarray  # by row of the data: whether its stratum has a labelled pick


def chances_of(picks: pd.DataFrame, cells: pd.DataFrame, fitted: Fitted, data: NewData) -> Chances:
    """`cells` are the picks' rows of the data. Picks may be joined from several runs of `pick`."""
    picks, keys = picks.assign(group=0), []
    for by, run in picks.groupby("by"):
        with muted():
            candidates = _candidates(by, run, cells.iloc[run.index], data)
            group = _groups_picked_from(run, candidates, lambda by: data.grouped(fitted, by))
        if group is None:
            return _from_the_picks_alone(picks, len(data.grouped(fitted, ())))
        picks.loc[run.index, "group"] = group[run["row"]]
        # Rows are added at the end, so a round of picking met the first `size` rows of its group.
        sizes = picks.loc[run.index].groupby("group")["size"].unique().map(np.sort)
        rounds, ranks = np.zeros(len(group), int), _ranks(group)
        for number, rows in pd.Series(group).groupby(group).indices.items():
            rounds[rows] = np.searchsorted(-sizes.get(number, np.zeros(0))[::-1], -ranks[rows])
        keys += [np.where(rounds > 0, group, -1), rounds]
    stratum = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1].ravel()
    of_labels = stratum[picks["row"][picks["is_labelled"]]]
    rows, labelled = np.bincount(stratum), np.bincount(of_labels, minlength=stratum.max() + 1)
    return Chances(rows[of_labels] / labelled[of_labels], _unfinished(picks), labelled[stratum] > 0)


def _candidates(
    recorded: str, run: pd.DataFrame, cells: pd.DataFrame, data: NewData
) -> Iterator[Sequence[Grouping]]:
    """Not every file of picks names its groupings, but its sizes tell the right ones."""
    day_first = data.asked.day_first
    yield [Grouping.parse(name, day_first) for name in recorded.split(BETWEEN_GROUPINGS) if name]
    yield data.by
    for name, column in cells.items():
        for period in (None, *PERIODS) if looks_like_dates(column.head(200)) else (None,):
            with suppress(InputError):
                groups = run.groupby((by := Grouping(name, period, day_first)).of_rows(column))
                if 1 < 2 * groups.ngroups <= len(run) and groups["size"].nunique().max() == 1:
                    yield [by]


def _groups_picked_from(
    run: pd.DataFrame,
    candidates: Iterator[Sequence[Grouping]],
    grouped: Callable[[Sequence[Grouping]], np.ndarray],
) -> np.ndarray | None:
    """Each row's, under a grouping that gives the picks' sizes, or did before rows were added."""
    grown = []
    for by in candidates:
        with suppress(InputError):
            group = grouped(by)
            of_picks = group[run["row"]]
            added = np.bincount(group)[of_picks] - run["size"]
            if (added == 0).all():
                return group
            drawn = run.groupby([of_picks, "size"])["row"].transform("size")
            were_there = _ranks(group)[run["row"]] < run["size"]
            if ((added >= 0) & were_there & (drawn <= run["count"])).all():
                grown.append(group)
    return grown[0] if grown else None


def _from_the_picks_alone(picks: pd.DataFrame, n_rows: int) -> Chances:
    """Groups of one size cannot be told apart, which matters only if the audit is not whole."""
    stands_for, kept = picks["size"] / picks["count"], picks["is_labelled"]
    if doubtful := not np.isclose(stands_for[kept].sum(), n_rows):
        warn(
            f"The labelled picks stand for {stands_for[kept].sum():,.0f} rows, and the data has "
            f"{n_rows:,}, so the estimates may be biased. Give the --by that `pick` was given."
        )
    stands_for /= picks.groupby(["count", "size"])["is_labelled"].transform("mean")
    return Chances(
        stands_for[kept].to_numpy(), np.full(kept.sum(), doubtful), np.ones(n_rows, bool)
    )


def _unfinished(picks: pd.DataFrame) -> np.ndarray:
    rounds = picks.groupby(["by", "group", "size"])
    gone = int((rounds["count"].max() - rounds.size()).clip(0).sum())
    blank = int((~picks["is_labelled"]).sum())
    for count, fate in ((gone, "are gone from the file"), (blank, "have no label")):
        if count:
            warn(
                f"{count:,} of {len(picks) + gone:,} picked rows {fate}. Leaving them out biases "
                "the estimates, unless they are missing by chance."
            )
    is_short = rounds["is_labelled"].transform("sum") < rounds["count"].transform("max")
    return is_short[picks["is_labelled"]].to_numpy()


def _ranks(group: np.ndarray) -> np.ndarray:
    return pd.Series(group).groupby(group).cumcount().to_numpy()
