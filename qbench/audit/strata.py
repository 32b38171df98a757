"""Each row's chance of being checked, from the strata of an audit: groups and rounds of picking.

`picks` has a line for each pick of each `file`: its `row` in the data, that it was one of `count`
from `size` rows, the groupings that it was picked `by`, whether it `is_labelled`, and whether it
`counts` as a checked row. Some have the `checksum` of those rows' `ids`. A pick `is_doubtful` if
something leaves open that it is a random row of its group.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import binom

from qbench.audit.identities import Identities
from qbench.audit.pick_files import BETWEEN_GROUPINGS
from qbench.base.notices import InputError, muted, warn
from qbench.files.dates import PERIODS, Grouping, looks_like_dates
from qbench.files.tables import column_key
from qbench.model.fitted import Fitted
from qbench.model.new_data import DataFiles

# Picks that were left blank or deleted, where those are not spread by chance.
#
# Labelled picks stand for their stratum only while they are a random part of it. If a labeller left
# out February, or one site, the others must not stand for its rows. So such rows become a stratum
# of their own (a weighting class), which only its own labels serve.

# Of a split where picks are missing by chance. A needless split costs precision and adds no bias.
_SIGNIFICANCE = 0.05
# These only bound the time and memory of the search.
_MOST_COLUMNS = 30
_MOST_PARTS = 400
_MOST_SPLITS = 8


def partitions_of(fitted: Fitted, data: DataFiles, cells: pd.DataFrame) -> list[np.ndarray]:
    """Return each row's part under every period of a date, and every column of a few values.

    `cells` are the picks' rows of the data, which show what the columns hold.
    """
    dated = [name for name in cells if looks_like_dates(cells[name].head(200))]
    plain = [
        name
        for name in cells
        if name not in dated and 2 * cells[name].astype(str).nunique() <= len(cells)
    ]
    read = set(map(column_key, fitted.columns.names if fitted.columns else ()))
    names = [*dated, *sorted(plain, key=read.__contains__)][:_MOST_COLUMNS]
    table = data.cut(fitted, lambda rows: rows.rename(columns=column_key).reindex(columns=names))
    partitions = []
    for name in names:
        for period in PERIODS if name in dated else [None]:
            with suppress(InputError), muted():  # as where the dates are ambiguous
                grouping = Grouping(name, period, data.asked.day_first)
                parts, values = pd.factorize(grouping.of_rows(table[name]))
                if 1 < len(values) <= _MOST_PARTS:
                    partitions.append(parts)
    return partitions


def split_where_unlabelled(
    stratum: np.ndarray, labelled: np.ndarray, blank: np.ndarray, partitions: list[np.ndarray]
) -> np.ndarray:
    """Return strata in which the parts that have too few labels stand apart from the rest.

    Args:
        stratum: by row of the data.
        labelled, blank: the rows of the picks with and without a label, in unfinished strata.
        partitions: each has every row's part, numbered from 0.
    """
    for _ in range(_MOST_SPLITS):
        is_open = np.isin(stratum, stratum[labelled])
        # Deleted picks show only against all rows. Blank ones show more clearly against the picks.
        pools = [np.flatnonzero(is_open), np.append(labelled, blank[is_open[blank]])]
        trials = [
            (chance, parts, thin)
            for parts in partitions
            for pool in pools
            for chance, thin in _thin_parts(stratum, parts, labelled, pool)
        ]
        if not trials:
            break
        chance, parts, thin = min(trials, key=lambda trial: trial[0])
        if chance * len(partitions) * len(pools) > _SIGNIFICANCE:
            break
        is_thin = is_open & np.isin(parts, thin)
        stratum = np.where(is_thin, stratum + stratum.max() + 1, stratum)
        stratum = np.unique(stratum, return_inverse=True)[1]
    return stratum


def _thin_parts(
    stratum: np.ndarray, parts: np.ndarray, labelled: np.ndarray, pool: np.ndarray
) -> Iterator[tuple[float, np.ndarray]]:
    """Yield the parts with the fewest labels for their share of `pool`, and the chance of that.

    The chance is hypergeometric, times the number of ways to choose as many parts (Bonferroni).
    """
    from scipy.stats import hypergeom  # slow to import, and only unfinished audits need it

    count = parts.max() + 1
    labels = np.bincount(stratum[labelled], minlength=stratum.max() + 1)
    rate = labels[stratum[pool]] / np.bincount(stratum[pool])[stratum[pool]]
    expected = np.bincount(parts[pool], rate, count)
    observed = np.bincount(parts[labelled], minlength=count)
    present = np.flatnonzero(expected)
    if len(present) < 2:
        return
    ratios = observed[present] / expected[present]
    thinnest = present[np.lexsort((-expected[present], ratios))][:-1]
    sizes = np.round(len(pool) * expected[thinnest].cumsum() / len(labelled)).astype(int)
    found = observed[thinnest].cumsum()
    chances = np.exp(hypergeom.logcdf(found, len(pool), sizes, len(labelled)))
    chances *= binom(len(present), np.arange(1, len(present)))
    yield chances.min(), thinnest[: chances.argmin() + 1]


_FEW_ADDED = 0.05  # of a group's rows: leaving them unknown biases a share by less than that


class Chances(NamedTuple):
    stands_for: np.ndarray  # by labelled pick: the rows of its stratum, over those labelled
    # By labelled pick: whether its group has blank or deleted picks, or ones that are doubtful.
    is_unfinished: np.ndarray
    had_chance: np.ndarray  # by row of the data: whether its stratum has a labelled pick


def chances_of(
    picks: pd.DataFrame,
    cells: pd.DataFrame,
    fitted: Fitted,
    data: DataFiles,
    identities: Callable[[str | None], Identities],
    is_left_out: np.ndarray | None,
) -> Chances:
    """`cells` are the picks' rows of the data. Rows that met the same rounds form a stratum."""
    picks, frames = picks.assign(group=0), []
    grouped = cache(lambda by: data.grouped(fitted, by))
    for (by, ids, has_sums), run in picks.groupby(["by", "ids", picks["checksum"] != ""]):
        with muted():
            candidates = map(tuple, _candidates(by, run, cells.iloc[run.index], data))
            find = _groups_of_checksums if has_sums else _groups_picked_from
            group = find(run, candidates, grouped)
        if group is None:
            return _from_the_picks_alone(picks, len(grouped(())))
        picks.loc[run.index, "group"] = group[run["row"]]
        n_rows = len(group)
        met, doubtful = _frames(picks.loc[run.index], group, identities(ids or None))
        frames += met
        picks.loc[doubtful, "is_doubtful"] = True
    stratum = np.zeros(n_rows, int)
    for rows in frames:
        stratum[rows] = stratum.max() + 1 + np.unique(stratum[rows], return_inverse=True)[1]
    if is_left_out is not None:
        stratum[is_left_out] = 0
    counted = picks[picks["counts"]]
    is_short = _is_short(picks)
    is_unfinished = np.isin(stratum, stratum[picks["row"][is_short]])
    if len(answered := counted["row"][is_unfinished[counted["row"]]].to_numpy()):
        blank = picks["row"][~picks["is_labelled"]].unique()
        partitions = partitions_of(fitted, data, cells)
        stratum = split_where_unlabelled(stratum, answered, blank, partitions)
    of_labels = stratum[counted["row"]]
    rows = np.bincount(stratum)
    labelled = np.bincount(of_labels, minlength=len(rows))
    is_flagged = (is_short | picks["is_doubtful"])[picks["counts"]].to_numpy()
    return Chances(rows[of_labels] / labelled[of_labels], is_flagged, labelled[stratum] > 0)


def _frames(
    run: pd.DataFrame, group: np.ndarray, identities: Identities
) -> tuple[list[np.ndarray], list[int]]:
    """Return the rows that each round met in each group, and the picks where that is a guess."""
    doubtful: list[int] = []
    members, frames = pd.Series(group).groupby(group).indices, []
    changed: list[str] = []
    lost: list[str] = []
    for (number, size, checksum), picks in run.groupby(["group", "size", "checksum"]):
        among, picked = members[number], picks["row"].to_numpy()
        # With no checksum, rows are taken to be added at the end.
        rows = identities.found(among, size, int(checksum, 16)) if checksum else among[:size]
        if rows is None or not np.isin(picked, rows).all():
            is_near = len(among) <= size * (1 + _FEW_ADDED)
            (changed if is_near else lost).append(picks["place"].iloc[0])
            rows = among if is_near else picked
            doubtful += list(picks.index) if is_near else []
        frames.append(rows)
    for places, fate in (
        (changed, "stand for their group as it is now, which is biased if other rows came in"),
        (lost, "stand only for themselves. Pick from their groups again"),
    ):
        if places:
            warn(
                f"Rows of {len(places):,} groups changed after picking, and no order of the file, "
                f"the ids or a date shows which. Their picks, such as {places[0]}, {fate}."
            )
    return frames, doubtful


def _groups_of_checksums(
    run: pd.DataFrame,
    candidates: Iterator[Sequence[Grouping]],
    grouped: Callable[[Sequence[Grouping]], np.ndarray],
) -> np.ndarray | None:
    """Picks with a checksum name their groupings, which `predict` may know by another name."""
    for by in islice(candidates, 2):
        with suppress(InputError):
            return grouped(by)
    return None


def _candidates(
    recorded: str, run: pd.DataFrame, cells: pd.DataFrame, data: DataFiles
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
    stands_for = picks["size"] / picks["count"]
    counts = picks["counts"]
    accounted = stands_for[~picks["row"].duplicated()].sum()
    may_lack_a_group = accounted - stands_for[counts].sum() > picks["size"].min() - 0.5
    if may_lack_a_group or abs(accounted - n_rows) > _FEW_ADDED * n_rows:
        raise InputError(
            f"The labelled picks stand for {stands_for[counts].sum():,.0f} rows, the data has "
            f"{n_rows:,}, and nothing shows which rows they were picked from. Give the --by that "
            "`pick` was given, and the file as it was then; or pick again."
        )
    is_whole = np.isclose(stands_for[counts].sum(), n_rows)
    if not is_whole:
        warn(
            f"The labelled picks stand for {stands_for[counts].sum():,.0f} rows, and the data has "
            f"{n_rows:,}, so the estimates may be biased. Give the --by that `pick` was given."
        )
    stands_for /= picks.groupby(["count", "size"])["counts"].transform("mean")
    is_flagged = picks["is_doubtful"][counts].to_numpy() | ~is_whole
    return Chances(stands_for[counts].to_numpy(), is_flagged, np.ones(n_rows, bool))


def _is_short(picks: pd.DataFrame) -> pd.Series:
    """Return whether each pick's round has blank or deleted picks in its group, and say so."""
    rounds = picks.groupby(["file", "by", "group", "size", "checksum"])
    gone = int((rounds["count"].max() - rounds.size()).clip(0).sum())
    blank = int((~picks["is_labelled"]).sum())
    for count, fate in ((gone, "are gone from the file"), (blank, "have no label")):
        if count:
            warn(
                f"{count:,} of {len(picks) + gone:,} picked rows {fate}. Leaving them out biases "
                "the estimates, unless they are missing by chance."
            )
    return rounds["is_labelled"].transform("sum") < rounds["count"].transform("max")


def _ranks(group: np.ndarray) -> np.ndarray:
    return pd.Series(group).groupby(group).cumcount().to_numpy()
