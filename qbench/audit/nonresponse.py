"""Picks that were left blank or deleted, where those are not missing at random.

Labelled picks stand for their stratum only while they are a random part of it. If a labeller left
out February, or one site, the other picks must not stand for its rows. So the table's columns are
searched for parts that have too few labels. Such rows become a stratum of their own (a weighting
class), which only its own labels serve.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import binom

from qbench.audit.identities import ROWS_TO_SEE_DATES
from qbench.audit.population import Population
from qbench.base.notices import InputError, muted
from qbench.files.dates import PERIODS, Grouping, looks_like_dates
from qbench.files.tables import column_key

# The probability of a split where picks are missing at random. It is the customary level: a
# needless split costs precision, and adds no bias.
_SIGNIFICANCE = 0.05
# These are set by hand, and only bound the time and memory of the search.
_MOST_COLUMNS = 30
_MOST_PARTS = 400
_MOST_SPLITS = 8


class Shortfall(NamedTuple):
    """Some parts of a partition that have fewer labels than their share."""

    p_value: float  # of so few labels, if they are missing at random
    partition: np.ndarray  # (rows,): each row's part
    parts: np.ndarray  # the numbers of those that fall short


def candidate_partitions(population: Population, picked: np.ndarray) -> list[np.ndarray]:
    """Return the ways to divide the rows: by each period of a date, and by columns of few values.

    Args:
        population: the data.
        picked: the picks' rows, whose cells show what each column holds.

    Returns:
        For each partition, every row's part, numbered from 0.
    """
    cells = population.cells(picked).rename(columns=column_key)
    dated = [name for name in cells if looks_like_dates(cells[name].head(ROWS_TO_SEE_DATES))]
    categorical = [
        name
        for name in cells
        if name not in dated and 2 * cells[name].astype(str).nunique() <= len(cells)
    ]
    # A labeller is likelier to go by a site or a team than by one of the model's features.
    columns = population.fitted.columns
    features = set(map(column_key, columns.names if columns else ()))
    categorical.sort(key=lambda name: name in features)
    names = [*dated, *categorical][:_MOST_COLUMNS]

    table = population.columns(names)
    partitions = []
    for name in names:
        for period in PERIODS if name in dated else [None]:
            with suppress(InputError), muted():  # as where the dates are ambiguous
                grouping = Grouping(name, period, population.files.asked.day_first)
                parts, values = pd.factorize(grouping.of_rows(table[name]))
                if 1 < len(values) <= _MOST_PARTS:
                    partitions.append(parts)
    return partitions


def split_by_response(
    stratum: np.ndarray, respondents: np.ndarray, blanks: np.ndarray, partitions: list[np.ndarray]
) -> np.ndarray:
    """Return strata in which the parts that have too few labels stand apart from the rest.

    The most significant shortfall is split off, and the search repeats until none is significant.

    Args:
        stratum: (rows,), each row's stratum.
        respondents: the rows of the labelled picks, in the strata that have nonresponse.
        blanks: the rows of the picks that have no label.
        partitions: from `candidate_partitions`.
    """
    for _ in range(_MOST_SPLITS):
        has_respondents = np.isin(stratum, stratum[respondents])
        # Deleted picks show only against all rows. Blank ones show more clearly against the picks.
        all_rows = np.flatnonzero(has_respondents)
        all_picks = np.append(respondents, blanks[has_respondents[blanks]])
        tests = [
            worst_shortfall(stratum, partition, respondents, pool)
            for partition in partitions
            for pool in (all_rows, all_picks)
        ]
        worst = min(filter(None, tests), key=lambda test: test.p_value, default=None)
        if worst is None or worst.p_value * len(tests) > _SIGNIFICANCE:  # Bonferroni's correction
            break
        is_split_off = has_respondents & np.isin(worst.partition, worst.parts)
        stratum = np.where(is_split_off, stratum + stratum.max() + 1, stratum)
        stratum = np.unique(stratum, return_inverse=True)[1]
    return stratum


def worst_shortfall(
    stratum: np.ndarray, partition: np.ndarray, respondents: np.ndarray, pool: np.ndarray
) -> Shortfall | None:
    """Test whether the respondents are a random sample of the rows in `pool`.

    The parts are sorted by their ratio of labels to expected labels, and the lowest k are tested
    together, for each k. The p-value is hypergeometric, times the number of ways to choose k parts
    (Bonferroni).

    Returns:
        The parts with the least p-value; None if the pool lies in a single part.
    """
    from scipy.stats import hypergeom  # slow to import, and only unfinished audits need it

    n_parts = partition.max() + 1
    label_counts = np.bincount(stratum[respondents], minlength=stratum.max() + 1)
    pool_strata = stratum[pool]
    label_probabilities = label_counts[pool_strata] / np.bincount(pool_strata)[pool_strata]
    expected = np.bincount(partition[pool], label_probabilities, n_parts)
    observed = np.bincount(partition[respondents], minlength=n_parts)
    present = np.flatnonzero(expected)
    if len(present) < 2:
        return None

    ratios = observed[present] / expected[present]
    # Of parts with the same ratio the larger is first. The last is left out: it is the rest.
    lowest_first = present[np.lexsort((-expected[present], ratios))][:-1]
    # The rows that the lowest k parts would have, if every row were as likely to get a label.
    sizes = np.round(len(pool) * expected[lowest_first].cumsum() / len(respondents)).astype(int)
    labels = observed[lowest_first].cumsum()
    p_values = np.exp(hypergeom.logcdf(labels, len(pool), sizes, len(respondents)))
    p_values *= binom(len(present), np.arange(1, len(present)))
    return Shortfall(p_values.min(), partition, lowest_first[: p_values.argmin() + 1])
