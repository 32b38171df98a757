"""Changes between groups, and totals over them. Both are weighted sums of one estimate."""

import calendar
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, note
from qbench.estimation.comparing import Comparer
from qbench.estimation.estimate import Estimate, combine, within_unit_interval
from qbench.estimation.measures import MEAN
from qbench.files.dates import MISSING_GROUP
from qbench.model.new_data import NewData

MAX_COMPARED_GROUPS = 1000
NOTHING_TO_COMPARE = "--changes needs two groups or periods to compare. Make them with --by."
_YEAR = r"(19|20)\d\d"
_MONTH = rf"(?i)0?[1-9]|1[0-2]|({'|'.join(calendar.month_abbr[1:])})[a-z]*"


class Comparison(NamedTuple):
    group: int
    against: str  # the name of what the group is set against
    weights: np.ndarray  # (groups,): 1 on the group, and -1 in all on the others


def totals(estimate: Estimate, sizes: np.ndarray, joined_as: list[str]) -> Estimate:
    """Take together the groups that share a name, in the order in which the names first occur.

    Args:
        estimate: with draws.
        sizes: each group's total weight (groups,).
        joined_as: a name for each group.
    """
    codes, names = pd.factorize(pd.Series(joined_as))
    if len(names) == len(codes):
        return estimate
    weights = np.eye(len(names))[codes].T * sizes
    return within_unit_interval(combine(estimate, weights / weights.sum(axis=1, keepdims=True)))


def comparisons(data: NewData) -> list[Comparison]:
    """Set each period against the one before it or, with no period, each group against the rest."""
    names = data.names
    marks = np.eye(len(names))
    if data.period is None:
        sizes = data.totals
        rests = [sizes * (1 - own) for own in marks] if len(names) > 1 else []
        return [
            Comparison(group, "the rest", marks[group] - rest / rest.sum())
            for group, rest in enumerate(rests)
        ]
    found = []
    # A series is the groups that differ only in their period. Groups stand in the periods' order.
    latest_of_series: dict[tuple[str, ...], int] = {}
    for group, key in enumerate(data.group_keys.to_numpy().tolist()):
        if key.pop(data.period) == MISSING_GROUP:
            continue
        before = latest_of_series.get(tuple(key))
        if before is not None:
            found.append(Comparison(group, names[before], marks[group] - marks[before]))
        latest_of_series[tuple(key)] = group
    return found


def distinct_changes(data: NewData, n_measures: int, only: int | None) -> np.ndarray:
    """Mark the changes (comparisons, measures) that are not the mirror image of another.

    Args:
        only: of two classes, the one to mark, since its rise is the other's fall.
    """
    is_distinct = np.ones((len(comparisons(data)), n_measures), bool)
    if only is not None:
        is_distinct[:] = np.arange(n_measures) == only
    if data.period is None and len(data.names) == 2:  # each group is the other's rest
        is_distinct[1] = False
    return is_distinct


def changes_table(
    estimate: Estimate, data: NewData, comparer: Comparer, is_binary: bool
) -> pd.DataFrame:
    """Return the table of `qbench.changes`: a row for each comparison and measure.

    Args:
        estimate: of the data's groups, with draws.
        is_binary: whether there are just two classes, so that one's rise is the other's fall.
    """
    if len(data.names) > MAX_COMPARED_GROUPS:
        raise InputError(f"--changes compares up to {MAX_COMPARED_GROUPS:,} groups. Use fewer.")
    compared = comparisons(data)
    if not compared:
        raise InputError(NOTHING_TO_COMPARE)
    if not estimate.has_intervals:
        raise InputError("--changes needs a model with intervals, or checked rows in each group.")

    measures = comparer.measures
    names = list(measures.names)
    units = np.ones(measures.weights.shape[1])
    if measures.class_values is not None:  # the mean's change is in the classes' own steps
        names.append(MEAN)
        units[-1] = np.ptp(measures.class_values)
    weights = np.array([each.weights for each in compared])
    is_distinct = distinct_changes(data, len(names), only=1 if is_binary else None)
    change = comparer.differences(estimate, data.effective_sizes(), weights, is_distinct)
    if is_binary:  # each class's margin is read from its own random draws, so the two would differ
        change.lower[:, 0] = -change.upper[:, 1]
        change.upper[:, 0] = -change.lower[:, 1]
    table = pd.DataFrame(
        {
            "group": np.repeat(np.array(data.names)[[each.group for each in compared]], len(names)),
            "against": np.repeat([each.against for each in compared], len(names)),
            "class": np.tile(names, len(compared)),
            "change": (change.shares * units).ravel(),
            "lower": (change.lower * units).ravel(),
            "upper": (change.upper * units).ravel(),
        }
    )
    table["changed"] = (table["lower"] > 1e-9) | (table["upper"] < -1e-9)

    counted = table["changed"][is_distinct.ravel()]
    note(f"{counted.sum():,} of {len(counted):,} changes are beyond their noise.")
    if data.period is not None and not counted.any():
        note(
            "So no single period differs clearly from the one before it. The rate may still have "
            "moved, which --trend tests on all periods together."
        )
    _offer_time_order(data.group_keys)
    return table


def _offer_time_order(keys: pd.DataFrame) -> None:
    """Tell the user how to compare periods where years and months are columns of plain names."""
    years = [by for by in keys if keys[by].str.fullmatch(_YEAR).all()]
    months = [by for by in keys if keys[by].str.fullmatch(_MONTH).all()]
    if years and months:
        note(
            f"To set each month against the one before it, join {years[0].removesuffix(':year')!r} "
            f"and {months[0]!r} in one column, like 2024-01, and give --by COLUMN:month."
        )
    elif years and not any(":" in by for by in keys):
        note(f"To set each year against the one before it, give --by {years[0]}:year.")
