"""Rows to label by hand, chosen at random within strata, and the precision that they will give."""

import heapq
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
from qbench.audit.ppi import checked_sample, wilson_interval
from qbench.base.notices import note
from qbench.files.tables import column_key
from qbench.model.fitted import Fitted
from qbench.model.new_data import NewData
from qbench.model.trained import hashed
from qbench.sampling.samples import generator


class Design(NamedTuple):
    strata: list[np.ndarray]  # each one's rows
    counts: np.ndarray  # to pick from each
    is_done: np.ndarray  # by row: whether it has a label from an earlier round
    is_by_group: bool = True


def designed(
    identities: Identities,
    encoded: NewData,
    earlier: Checked | None,
    count: int | None,
    total: int | None,
) -> Design:
    """Up to `count` labels in each stratum, counting the earlier ones; or `total` more in all."""
    is_done, is_old = np.zeros((2, len(encoded.group)), bool)
    if earlier:
        is_done[earlier.rows], is_old = True, earlier.chances.had_chance

    def design(groups: list[np.ndarray]) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        strata = [part for rows in groups for part in _old_and_new(rows, is_old, identities)]
        sizes, done = np.transpose([(len(rows), is_done[rows].sum()) for rows in strata])
        return strata, sizes, done

    strata, sizes, done = design(encoded.members)
    if total is None:
        return Design(strata, (np.minimum(sizes, count or 0) - done).clip(0), is_done)
    if not (is_by_group := bool(total >= (done == 0).sum())):
        note(f"{total:,} rows are too few for one in each group, so the groups are picked as one.")
        strata, sizes, done = design([np.arange(len(is_done))])
    group = encoded.group if is_by_group else 0 * encoded.group
    parts = sizes / np.bincount(group)[[group[rows[0]] for rows in strata]]
    variances = parts**2
    if (scores := identities.fitted.posteriors(encoded.rows)) is not None:
        variances *= label_variances(scores, strata)
    return Design(strata, allocated(total, variances, sizes, done), is_done, is_by_group)


def allocated(total: int, variances: np.ndarray, sizes: np.ndarray, done: np.ndarray) -> np.ndarray:
    """Further labels for each stratum, so that Σ variance / labels is least (Neyman 1934)."""

    def next_label(stratum: int) -> tuple[float, int]:
        count = labels[stratum]
        return -variances[stratum] / (count * (count + 1) or 1e-30), stratum

    labels = done.tolist()
    heapq.heapify(best := list(map(next_label, np.flatnonzero(done < sizes).tolist())))
    for _ in range(min(total, (sizes - done).sum())):
        labels[stratum := heapq.heappop(best)[1]] += 1
        if labels[stratum] < sizes[stratum]:
            heapq.heappush(best, next_label(stratum))
    return labels - done


def chosen_rows(design: Design, identities: Identities, seed: int) -> list[np.ndarray]:
    """By stratum, in random order. A larger count keeps a smaller one's rows."""
    # A later round has other random numbers, or it would avoid rows that lost an earlier draw.
    salt = [done] if (done := int(design.is_done.sum())) else []
    if identities.column:
        keys = hashed(f"{seed} {done} {key}" for key in identities.keys)
    else:
        keys = generator(seed, "picks", *salt).random(len(design.is_done))
    left = (rows[~design.is_done[rows]] for rows in design.strata)
    return [rows[np.argsort(keys[rows])[:n]] for rows, n in zip(left, design.counts, strict=True)]


def picks_table(design: Design, identities: Identities, seed: int) -> pd.DataFrame:
    fitted, data = identities.fitted, identities.data
    chosen = np.concatenate(chosen_rows(design, identities, seed))
    table = data.rows(fitted, chosen + 1).loc[chosen + 1].reset_index(drop=True)
    table.columns = [
        f"{name} in the file" if column_key(name) in BOOKKEEPING else name for name in table
    ]
    chances = [f"{n} of {len(rows)}" for rows, n in zip(design.strata, design.counts, strict=True)]
    kept: dict[str, object] = {ROW: chosen + 1, PICKED: np.repeat(chances, design.counts).tolist()}
    if data.by and design.is_by_group:
        kept[PICKED_BY] = BETWEEN_GROUPINGS.join(map(str, data.by))
    if identities.column or design.is_done.any():
        frames = np.repeat(list(map(identities.checksum, design.strata)), design.counts)
        marks = zip(identities.hashes[chosen], frames, strict=True)
        kept[PICKED_FROM] = [f"{identities.column or ROW}:{a:012x}/{b:012x}" for a, b in marks]
    table.attrs = {}
    return table.assign(**{LABEL: pd.Series("", table.index, object)}, **kept)


def _old_and_new(rows: np.ndarray, is_old: np.ndarray, identities: Identities) -> list[np.ndarray]:
    """Apart, if an audit will be able to find each part again."""
    parts = [rows[is_old[rows]], rows[~is_old[rows]]]
    found = (identities.found(rows, len(part), identities.checksum(part)) for part in parts)
    return parts if all(map(len, parts)) and all(each is not None for each in found) else [rows]


def label_variances(scores: np.ndarray, strata: list[np.ndarray]) -> np.ndarray:
    """Half what the model leaves open in each, and half the mean, since it may be sure in vain."""
    doubt = 1 - np.square(scores).sum(axis=1, dtype=float)
    return (np.array([doubt[rows].mean() for rows in strata]) + doubt.mean()).clip(1e-9) / 2


_TRIALS, _MOST_GROUPS = 5, 200


def expected_precision(fitted: Fitted, encoded: NewData, labelled: np.ndarray) -> str:
    """`labelled` are the rows that will have labels."""
    sizes = np.bincount(encoded.group)
    counts = np.bincount(encoded.group[labelled], minlength=len(sizes))
    if not len(unsure := np.flatnonzero((counts > 0) & (counts < sizes))):
        return "A group whose every row is checked has exact shares."
    worth = counts[unsure] * (sizes[unsure] - 1) / (sizes - counts)[unsure]
    middle = np.argsort(worth)[len(worth) // 2]
    widest = np.ptp(wilson_interval(np.array(0.5), worth[middle], 0.95)) / 2
    said = (
        f"With {counts[unsure[middle]]:,} of {sizes[unsure[middle]]:,} rows labelled, a group's "
        f"95% interval on its own is at most ±{widest:.3f}."
    )
    if fitted.posteriors(encoded.rows) is None:
        return said
    groups = np.flatnonzero(counts)
    groups = groups[:: -(-len(groups) // _MOST_GROUPS)]
    halves = _trial_half_widths(fitted, encoded, groups, counts[groups])
    usual = np.median(halves[np.isin(groups, unsure) | ~np.isin(groups, unsure).any()])
    how = ", pooled," if len(groups) >= FEWEST_GROUPS else ""
    return f"{said} Expect{how} about ±{usual:.3f}, and more if the model is wrong on these rows."


def _trial_half_widths(
    fitted: Fitted, encoded: NewData, groups: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Of each group's widest interval, with labels drawn from the model's own posteriors."""
    scores, rng = encoded.rows.posteriors, generator(fitted.seed, "trial picks")
    members = [rows for group, rows in enumerate(encoded.members) if group in groups]
    means, widths = np.array([scores[rows].mean(axis=0, dtype=float) for rows in members]), []
    sizes = np.array(list(map(len, members)))
    patterns = group_features(encoded.parts.iloc[groups], encoded.period)
    for _ in range(_TRIALS):
        tallies = {}
        for place, rows in enumerate(members):
            picked = scores[rng.choice(rows, counts[place], replace=False)]
            labels = (picked.cumsum(axis=1)[:, :-1] < rng.random((len(picked), 1))).sum(axis=1)
            tallies[place] = checked_sample(labels, picked, means[place], len(rows))
        if len(groups) >= FEWEST_GROUPS:
            ends = fay_herriot(tallies, means, means, sizes, patterns, np.eye(len(means.T))).bounds(
                0.95
            )
        else:
            ends = np.stack([tally.ppi().bounds(0.95) for tally in tallies.values()], axis=1)
        widths.append(np.ptp(ends, axis=0))
    return np.mean(widths, axis=0).max(axis=1) / 2
