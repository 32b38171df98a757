"""Labels that `pick` did not draw: do they look like a random sample of their table?

Nobody recorded their chances, so those are read from the table. Its columns are searched for parts
that have too few labels, as in `nonresponse.py`, and such rows become a stratum of their own. The
labels then count as a random sample of each stratum. That holds if they were chosen by what the
table shows. It fails if they were chosen by their class, as when someone searched for complaints.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri

from qbench.audit.identities import ROWS_TO_SEE_DATES
from qbench.audit.nonresponse import worst_shortfall
from qbench.audit.pick_files import NO_FOCUS
from qbench.audit.strata import Chances
from qbench.base.notices import InputError, muted
from qbench.files.columns import category_keys, find
from qbench.files.dates import MISSING_GROUP, Grouping, looks_like_dates
from qbench.files.values import as_numbers, share_of_numbers

# Of each split. It is the customary level: a needless split costs precision, and adds no bias.
# `python -m benchmarks.own_labels` measures how often random labels get one.
_SIGNIFICANCE = 0.05
# Of the two tests whose mistakes cost the intervals their guarantee, so it is stricter.
_STRICT_SIGNIFICANCE = 0.01
# Random labels are taken for surely uneven this seldom, since that can widen the intervals
# severalfold. Set by hand.
_SIGNIFICANCE_OF_CERTAINTY = 0.002
# A part with no label stands apart only if this many were to be expected. Chance leaves it empty
# once in 150 times.
_LABELS_MISSED = 5
# Numbers and dates are cut at these quantiles, of the labelled rows and of all rows.
_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
# These are set by hand, and only bound the time and memory of the search.
_MOST_COLUMNS = 30
_MOST_PARTS = 400
_MOST_SPLITS = 8

# By column, the ways in which it divides the rows. Each holds every row's part, numbered from 0.
Partitions = dict[str, list[np.ndarray]]


class Selection(NamedTuple):
    """How the labelled rows lie in their table."""

    rows: np.ndarray  # (n,): the places of the labelled rows
    stratum: np.ndarray  # (all rows,)
    columns: list[str]  # by which they differ from the rest; none if they look random
    sure_columns: list[str]  # those of them for which chance is no explanation

    def chances(self) -> Chances:
        sizes = np.bincount(self.stratum)
        label_counts = np.bincount(self.stratum[self.rows], minlength=len(sizes))
        of_labels = self.stratum[self.rows]
        return Chances(
            stands_for=sizes[of_labels] / label_counts[of_labels],
            is_unfinished=np.zeros(len(self.rows), bool),
            had_chance=label_counts[self.stratum] > 0,
            focus=np.full(len(self.stratum), NO_FOCUS),
        )


def partitions_of(
    table: pd.DataFrame,
    names: Sequence[str],
    rows: np.ndarray,
    by: Sequence[Grouping],
    day_first: bool | None,
) -> Partitions:
    """Return the ways to divide the rows by which a person might have chosen some to label.

    Args:
        table: all rows.
        names: its columns that could have guided the choice, the likeliest first.
        rows: the places of the labelled rows.
        by: the user's groupings, which are always among them.
        day_first: how to read 01/02/2024.
    """
    partitions: Partitions = {}
    for grouping in by:
        name = find(table, grouping.column, "--by")
        with muted():  # `new_data.read` gives the warnings about these
            groups = pd.factorize(grouping.of_rows(table[name]))[0]
        if groups.max() < _MOST_PARTS:
            partitions.setdefault(name, []).append(groups)
    for name in names:
        if len(partitions) >= _MOST_COLUMNS:
            break
        with suppress(InputError), muted():  # as where the dates are ambiguous
            if found := list(_divisions(table[name], rows, day_first)):
                partitions.setdefault(name, []).extend(found)
    return partitions


def _divisions(column: pd.Series, rows: np.ndarray, day_first: bool | None) -> Iterator[np.ndarray]:
    """Yield a column's categories, or its cuts into earlier and later, or lower and higher."""
    if looks_like_dates(column.head(ROWS_TO_SEE_DATES)):
        names = pd.Series(
            Grouping("", _finest_period(column, day_first), day_first).of_rows(column)
        )
        values = names.mask(names == MISSING_GROUP).rank(method="dense").to_numpy(float)
    elif column.nunique() > len(_QUANTILES) and share_of_numbers(column.iloc[rows]) == 1:
        values = as_numbers(column.to_frame(), "", gaps=True)[:, 0]
    else:
        parts, categories = pd.factorize(category_keys(column))
        if 1 < len(categories) <= min(_MOST_PARTS, len(column) / 2):
            yield parts
        return
    is_blank = np.isnan(values)
    if is_blank.any():
        yield is_blank.astype(np.int8)
    if not is_blank[rows].all():
        labelled = values[rows][~is_blank[rows]]
        cuts = [np.quantile(each, _QUANTILES) for each in (labelled, values[~is_blank])]
        yield (values < labelled.min()).astype(np.int8)
        for cut in np.unique([*np.concatenate(cuts), labelled.max()]):
            yield (values > cut).astype(np.int8)


def _finest_period(dates: pd.Series, day_first: bool | None) -> str:
    with suppress(InputError):
        Grouping("", "day", day_first).of_rows(dates.head(ROWS_TO_SEE_DATES))
        return "day"
    return "month"


def find_selection(
    rows: np.ndarray, n_rows: int, partitions: Partitions, chosen_by: Sequence[str] = ()
) -> Selection:
    """Split off the part that most clearly has too few labels, until no part does.

    Args:
        rows: the places of the labelled rows.
        n_rows: of the table.
        partitions: from `partitions_of`.
        chosen_by: columns that the user knows to have guided the choice.
    """
    stratum = np.zeros(n_rows, int)
    p_values: dict[str, float] = {}  # of each column's first split
    for _ in range(_MOST_SPLITS):
        pool = np.flatnonzero(np.isin(stratum, stratum[rows]))
        tests = []
        for name, ways in partitions.items():
            # Bonferroni's correction, which a column that is known to matter needs no longer.
            n_tests = 1 if name in (*p_values, *chosen_by) else len(ways) * len(partitions)
            found = filter(None, (worst_shortfall(stratum, way, rows, pool) for way in ways))
            tests += [(each.p_value * n_tests, name, each) for each in found]
        significant = [test for test in tests if test[0] < _SIGNIFICANCE]
        if not significant:
            break
        p_value, name, worst = min(significant, key=lambda test: test[0])
        finer = _split(stratum, np.isin(worst.partition, worst.parts), rows)
        if finer.max() == stratum.max():
            break
        stratum = finer
        p_values.setdefault(name, p_value)
    sure = [name for name, p_value in p_values.items() if p_value < _SIGNIFICANCE_OF_CERTAINTY]
    return Selection(rows, stratum, list(p_values), sure)


def _split(stratum: np.ndarray, is_short: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Cut each stratum in two, unless that leaves a half that chance alone kept from any label."""
    halves = 2 * stratum + is_short
    n_halves = 2 * (stratum.max() + 1)
    sizes = np.bincount(halves, minlength=n_halves).reshape(-1, 2)
    label_counts = np.bincount(halves[rows], minlength=n_halves).reshape(-1, 2)
    expected = sizes * label_counts.sum(axis=1, keepdims=True) / sizes.sum(axis=1, keepdims=True)
    stays_whole = ((label_counts == 0) & (expected < _LABELS_MISSED)).any(axis=1)
    return np.unique(np.where(stays_whole[stratum], 2 * stratum, halves), return_inverse=True)[1]


def has_equal_counts(values: np.ndarray) -> bool:
    """Return whether all values are equally common, which a quota does and chance seldom."""
    counts = pd.Series(values).value_counts()
    return len(counts) > 1 and counts.min() == counts.max()


def could_be_by_class(selection: Selection, labels: np.ndarray) -> bool:
    """Return whether a choice by class would explain the labelled rows' strata as well.

    Each class's labelled rows would then be a random sample of that class. So some mix of the
    classes would have the whole table's strata. The test is a chi-square test of the best mix.

    Args:
        labels: the class of each of `selection.rows`, in any form.
    """
    from scipy.optimize import nnls  # slow to import

    wanted = np.bincount(selection.stratum) / len(selection.stratum)
    classes = pd.factorize(labels)[0]
    counts = np.zeros((len(wanted), classes.max() + 1))
    np.add.at(counts, (selection.stratum[selection.rows], classes), 1)
    class_sizes = counts.sum(axis=0)
    rates = counts / class_sizes
    # Smoothed by one row, so that a stratum which a class lacks still has some variance.
    variances = (counts + wanted[:, None]) / (class_sizes + 1) / class_sizes
    mix = class_sizes / class_sizes.sum()
    for _ in range(3):  # the variance depends on the mix
        deviations = np.sqrt(variances @ np.square(mix))
        mix, misfit = nnls(rates / deviations[:, None], wanted / deviations)
    degrees_of_freedom = max(1, len(wanted) - np.count_nonzero(mix))
    return bool(chdtrc(degrees_of_freedom, misfit**2) > _STRICT_SIGNIFICANCE)


def posteriors_differ(labelled: np.ndarray, weights: np.ndarray, others: np.ndarray) -> bool:
    """Return whether a model sees more of some class in the labelled rows than in the others.

    Args:
        labelled: their posteriors, from fits that did not see them (n, classes).
        weights: their design weights (n,).
        others: the posteriors of random rows that have no label (m, classes).
    """
    parts = weights / weights.sum()
    means = parts @ labelled
    variances = np.square(parts) @ np.square(labelled - means) + others.var(axis=0) / len(others)
    n_tests = 1 if len(means) == 2 else len(means)
    by_chance = ndtri(1 - _STRICT_SIGNIFICANCE / 2 / n_tests) * np.sqrt(variances)
    # The folds' models differ a little from the whole one. Less than the labels' own standard
    # error is put down to that.
    negligible = np.sqrt(means * (1 - means) * np.square(parts).sum())
    return bool((np.abs(means - others.mean(axis=0)) > np.maximum(by_chance, negligible)).any())
