"""Picks that were left blank or deleted, where those are not spread by chance.

Labelled picks stand for their stratum only while they are a random part of it. If a labeller left
out February, or one site, the others must not stand for its rows. So such rows become a stratum of
their own (a weighting class), which only its own labels serve.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy.special import binom

from qbench.base.notices import InputError, muted
from qbench.estimation.fitted import Fitted
from qbench.estimation.groups import NewData
from qbench.files.dates import PERIODS, looks_like_dates
from qbench.files.groups import Grouping
from qbench.files.tables import column_key

# Of a split where picks are missing by chance. A needless split costs precision and adds no bias.
_SIGNIFICANCE = 0.05
# These only bound the time and memory of the search.
_MOST_COLUMNS = 30
_MOST_PARTS = 400
_MOST_SPLITS = 8


def partitions_of(fitted: Fitted, data: NewData, cells: pd.DataFrame) -> list[np.ndarray]:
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
