"""Rows to label by hand: a stratified random sample, and the precision that it will give.

`design_of` chooses the strata and the number of picks in each. `picks_table` draws the rows and
writes down the design beside them. `expected_precision` says how wide the intervals will be.
"""

import heapq
import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.audit.identities import Identities
from qbench.audit.matching import Checked
from qbench.audit.pick_files import (
    BETWEEN_GROUPINGS,
    BOOKKEEPING,
    LABEL,
    PICKED,
    PICKED_BY,
    PICKED_FROM,
    ROW,
)
from qbench.audit.pooling import FEWEST_GROUPS, fay_herriot, group_features
from qbench.audit.population import Population
from qbench.audit.ppi import checked_sample, wilson_interval
from qbench.base.notices import note
from qbench.files.tables import column_key
from qbench.model.fitted import Fitted
from qbench.model.new_data import NewData
from qbench.model.trained import hashed
from qbench.sampling.samples import generator

# The level of the intervals whose width is forecast.
_LEVEL = 0.95
# The forecast simulates so many audits, of at most so many groups. Both are set by hand, for speed.
_SIMULATED_AUDITS = 5
_MOST_GROUPS_SIMULATED = 200


class Design(NamedTuple):
    """The sampling design of one round."""

    strata: list[np.ndarray]  # each one's rows, which are the frame of its picks
    counts: np.ndarray  # (strata,): the number of rows to pick from each
    is_labelled: np.ndarray  # (rows,): whether a row has a label from an earlier round
    is_by_group: bool = True  # False if the whole table is picked as one group


def design_of(
    population: Population,
    data: NewData,
    earlier: Checked | None,
    count: int | None,
    total: int | None,
) -> Design:
    """Choose the strata, and the number of rows to pick from each.

    Each group is a stratum. Rows that it gained since an earlier round are another.

    Args:
        population, data: the table, and its encoded rows.
        earlier: the labels of earlier rounds.
        count: the labels that each stratum is to have, with the earlier ones.
        total: in place of `count`, the number of further labels in all strata together.
    """
    n_rows = len(data.group)
    is_labelled = np.zeros(n_rows, bool)
    is_old = np.zeros(n_rows, bool)
    if earlier:
        is_labelled[earlier.rows] = True
        is_old = earlier.chances.had_chance
    identities = population.identities(population.files.id_column)

    strata = [part for rows in data.members for part in _old_and_new(rows, is_old, identities)]
    group = data.group
    without_labels = sum(not is_labelled[rows].any() for rows in strata)
    is_by_group = total is None or total >= without_labels
    if not is_by_group:
        note(f"{total:,} rows are too few for one in each group, so the groups are picked as one.")
        strata = _old_and_new(np.arange(n_rows), is_old, identities)
        group = np.zeros(n_rows, int)

    sizes = np.array([len(rows) for rows in strata])
    labelled = np.array([is_labelled[rows].sum() for rows in strata])
    if total is None:
        return Design(strata, (np.minimum(sizes, count or 0) - labelled).clip(0), is_labelled)

    # A stratum adds W² S² / n to its group's variance, where W is its share of the group's rows.
    group_sizes = np.bincount(group)[[group[rows[0]] for rows in strata]]
    variances = (sizes / group_sizes) ** 2
    posteriors = population.fitted.posteriors(data.rows)
    if posteriors is not None:
        variances *= label_variances(posteriors, strata)
    counts = neyman_allocation(total, variances, sizes, labelled)
    return Design(strata, counts, is_labelled, is_by_group)


def _old_and_new(rows: np.ndarray, is_old: np.ndarray, identities: Identities) -> list[np.ndarray]:
    """Split a group into its old and its new rows, if an audit will be able to find both again."""
    parts = [rows[is_old[rows]], rows[~is_old[rows]]]
    if not all(map(len, parts)):
        return [rows]
    found = (identities.find_frame(rows, len(part), identities.checksum(part)) for part in parts)
    return parts if all(frame is not None for frame in found) else [rows]


def label_variances(posteriors: np.ndarray, strata: list[np.ndarray]) -> np.ndarray:
    """Return S², the variance of a label about its posterior, in each stratum.

    By the model, a row's is 1 - Σ p². A model may be sure and wrong, so each stratum's mean is
    averaged with the mean of all rows.

    Args:
        posteriors: (rows, classes).
        strata: each one's rows.
    """
    by_row = 1 - np.square(posteriors).sum(axis=1, dtype=float)
    by_stratum = np.array([by_row[rows].mean() for rows in strata])
    return (by_stratum + by_row.mean()).clip(1e-9) / 2


def neyman_allocation(
    total: int, variances: np.ndarray, sizes: np.ndarray, labelled: np.ndarray
) -> np.ndarray:
    """Share out further labels so that Σ variance / labels is least (Neyman 1934).

    Each label in turn goes to the stratum where it lowers that sum most.

    Args:
        total: the number of further labels.
        variances: (strata,), what each stratum would add to the sum with a single label.
        sizes: (strata,), their numbers of rows.
        labelled: (strata,), the labels that they have already.

    Returns:
        (strata,): the further labels of each.
    """
    labels = labelled.tolist()

    def priority(stratum: int) -> tuple[float, int]:
        # The gain is v / n - v / (n + 1). First labels come before all others, largest v first.
        n = labels[stratum]
        gain = variances[stratum] / (n * (n + 1) or 1e-30)
        return -gain, stratum

    queue = [priority(stratum) for stratum in np.flatnonzero(labelled < sizes).tolist()]
    heapq.heapify(queue)
    for _ in range(min(total, (sizes - labelled).sum())):
        _, stratum = heapq.heappop(queue)
        labels[stratum] += 1
        if labels[stratum] < sizes[stratum]:
            heapq.heappush(queue, priority(stratum))
    return labels - labelled


def picks_table(design: Design, population: Population, seed: int) -> pd.DataFrame:
    """Draw the rows, and return them with the columns that `pick_files` describes."""
    files = population.files
    identities = population.identities(files.id_column)
    rows = _drawn_rows(design, identities, seed)
    table = population.cells(rows)
    table.attrs = {}
    table.columns = [
        f"{name} in the file" if column_key(name) in BOOKKEEPING else name for name in table
    ]

    samples = zip(design.counts, design.strata, strict=True)
    sizes = [f"{count} of {len(frame)}" for count, frame in samples]
    added = {
        LABEL: pd.Series("", table.index, object),
        ROW: rows + 1,
        PICKED: np.repeat(sizes, design.counts).tolist(),
    }
    if files.by and design.is_by_group:
        added[PICKED_BY] = BETWEEN_GROUPINGS.join(map(str, files.by))
    if identities.column or design.is_labelled.any():
        checksums = np.repeat(list(map(identities.checksum, design.strata)), design.counts)
        added[PICKED_FROM] = [
            f"{identities.column or ROW}:{id_hash:012x}/{checksum:012x}"
            for id_hash, checksum in zip(identities.hashes[rows], checksums, strict=True)
        ]
    return table.assign(**added)


def _drawn_rows(design: Design, identities: Identities, seed: int) -> np.ndarray:
    """Return a simple random sample of each stratum's unlabelled rows, stratum after stratum.

    Every row gets a random key, and the lowest keys are drawn. So a larger count keeps a smaller
    one's rows. With ids the key is a hash of the id, which the table's order does not change.
    """
    # A later round has other keys, or it would avoid the rows that lost an earlier draw.
    earlier_labels = int(design.is_labelled.sum())
    if identities.column:
        keys = hashed(f"{seed} {earlier_labels} {key}" for key in identities.keys)
    else:
        salt = [earlier_labels] if earlier_labels else []
        keys = generator(seed, "picks", *salt).random(len(design.is_labelled))
    samples = []
    for rows, count in zip(design.strata, design.counts, strict=True):
        unlabelled = rows[~design.is_labelled[rows]]
        samples.append(unlabelled[np.argsort(keys[unlabelled])[:count]])
    return np.concatenate(samples)


def expected_precision(fitted: Fitted, data: NewData, labelled: np.ndarray) -> str:
    """Say how wide a typical group's interval will be, at worst and by the model's own posteriors.

    Args:
        fitted, data: the model, and the encoded rows.
        labelled: the rows that will have labels.
    """
    sizes = np.bincount(data.group)
    counts = np.bincount(data.group[labelled], minlength=len(sizes))
    sampled = np.flatnonzero((counts > 0) & (counts < sizes))
    if not len(sampled):
        return "A group whose every row is checked has exact shares."

    # With the finite population correction, n of N labels are worth n (N - 1) / (N - n).
    effective_labels = counts[sampled] * (sizes[sampled] - 1) / (sizes - counts)[sampled]
    median = np.argsort(effective_labels)[len(sampled) // 2]
    typical = sampled[median]
    at_worst = np.ptp(wilson_interval(np.array(0.5), effective_labels[median], _LEVEL)) / 2
    bound = (
        f"With {counts[typical]:,} of {sizes[typical]:,} rows labelled, a group's {_LEVEL:.0%} "
        f"interval on its own is at most ±{at_worst:.3f}."
    )
    if fitted.posteriors(data.rows) is None:
        return bound

    groups = np.flatnonzero(counts)
    groups = groups[:: math.ceil(len(groups) / _MOST_GROUPS_SIMULATED)]
    half_widths = _simulated_half_widths(fitted, data, groups, counts[groups])
    is_sampled = np.isin(groups, sampled)
    expected = np.median(half_widths[is_sampled] if is_sampled.any() else half_widths)
    expect = "Expect, pooled," if len(groups) >= FEWEST_GROUPS else "Expect"
    return f"{bound} {expect} about ±{expected:.3f}, and more if the model is wrong on these rows."


def _simulated_half_widths(
    fitted: Fitted, data: NewData, groups: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Simulate audits whose labels are drawn from the model's own posteriors.

    Args:
        fitted, data: the model, and the encoded rows.
        groups: the numbers of the groups to simulate, in rising order.
        counts: their numbers of labels.

    Returns:
        (groups,): half the mean width of the interval, for the class where that is largest.
    """
    posteriors = data.rows.posteriors
    rng = generator(fitted.seed, "trial picks")
    members = [rows for group, rows in enumerate(data.members) if group in groups]
    means = np.array([posteriors[rows].mean(axis=0, dtype=float) for rows in members])
    sizes = np.array([len(rows) for rows in members])
    features = group_features(data.group_keys.iloc[groups], data.period)
    each_class = np.eye(posteriors.shape[1])

    widths = []
    for _ in range(_SIMULATED_AUDITS):
        samples = {}
        for place, rows in enumerate(members):
            picked = posteriors[rng.choice(rows, counts[place], replace=False)]
            uniform = rng.random((len(picked), 1))
            labels = (picked.cumsum(axis=1)[:, :-1] < uniform).sum(axis=1)
            samples[place] = checked_sample(labels, picked, means[place], len(rows))
        if len(groups) >= FEWEST_GROUPS:
            bounds = fay_herriot(samples, means, means, sizes, features, each_class).bounds(_LEVEL)
        else:
            bounds = np.stack([sample.ppi().bounds(_LEVEL) for sample in samples.values()], axis=1)
        widths.append(np.ptp(bounds, axis=0))
    return np.mean(widths, axis=0).max(axis=1) / 2
