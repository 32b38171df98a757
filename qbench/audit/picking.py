"""Rows to label by hand: a stratified random sample.

`design_of` chooses the strata, the number of picks in each, and the rows' rates. `picks_table`
draws the rows and writes down the design beside them.
"""

import heapq
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.audit.focus import at_share, first_to_come, rates_of
from qbench.audit.identities import Identities
from qbench.audit.matching import Checked
from qbench.audit.pick_files import (
    BETWEEN_GROUPINGS,
    BOOKKEEPING,
    LABEL,
    NO_FOCUS,
    PICKED,
    PICKED_BY,
    PICKED_FROM,
    ROW,
)
from qbench.audit.population import Population
from qbench.base.notices import InputError, note, unknown
from qbench.files.labels import label_key
from qbench.files.tables import column_key
from qbench.model.fitted import Fitted
from qbench.model.new_data import NewData
from qbench.model.several_labels import SeveralLabels
from qbench.model.trained import BITS, hashed
from qbench.sampling.samples import generator, of_groups


class Focus(NamedTuple):
    """The class that a round is to serve."""

    number: int
    posteriors: np.ndarray  # (rows,): of that class, at its estimated share

    def rates(self, rows: np.ndarray) -> np.ndarray:
        """Return the rates of one stratum's rows, as the picks will state them."""
        return rates_of(self.posteriors[rows]).round(3)


class Design(NamedTuple):
    """The sampling design of one round."""

    strata: list[np.ndarray]  # each one's rows, which are the frame of its picks
    counts: np.ndarray  # (strata,): the number of rows to pick from each
    is_labelled: np.ndarray  # (rows,): whether a row has a label from an earlier round
    is_by_group: bool = True  # False if the whole table is picked as one group
    focus: Focus | None = None  # None if a stratum's rows all have the same chance


def class_number(fitted: Fitted, name: object) -> int:
    """Return the number of the class that `--focus` names, if the model can serve it."""
    if isinstance(fitted, SeveralLabels) or not fitted.model.gives_posteriors:
        raise InputError(
            "--focus needs a model that gives each row one set of class probabilities. Pick "
            "without it."
        )
    keys = list(map(label_key, fitted.classes))
    if label_key(name) not in keys:
        raise unknown("class", str(name), map(str, fitted.classes), "Correct --focus.")
    return keys.index(label_key(name))


def focus_on(number: int, fitted: Fitted, data: NewData) -> Focus:
    """Return a class's posteriors at the share that the model gives it, or at one row if more."""
    n_rows = len(data.group)
    share = fitted.predict(data.rows, list(of_groups(np.zeros(n_rows, int)))).shares[0, number]
    return Focus(number, at_share(data.rows.posteriors[:, number], max(share, 1 / n_rows)))


def design_of(
    population: Population,
    data: NewData,
    earlier: Checked | None,
    count: int | None,
    total: int | None,
    focus: Focus | None,
) -> Design:
    """Choose the strata, and the number of rows to pick from each.

    Each group is a stratum. Rows that it gained since an earlier round are another.

    Args:
        population, data: the table, and its encoded rows.
        earlier: the labels of earlier rounds.
        count: the labels that each stratum is to have, with the earlier ones.
        total: in place of `count`, the number of further labels in all strata together.
        focus: the class to serve. Earlier labels then do not count towards `count`.
    """
    n_rows = len(data.group)
    is_labelled = np.zeros(n_rows, bool)
    is_old = np.zeros(n_rows, bool)
    is_closed = np.zeros(n_rows, bool)
    if earlier:
        is_labelled[earlier.rows] = True
        is_old = earlier.chances.had_chance
        # Focused picks took the likeliest rows, so a sample of the rest would mislead on its own.
        is_closed = earlier.chances.focus != NO_FOCUS
    if is_closed.any():
        closed = (
            f"{is_closed.sum():,} rows were picked from with --focus, and get no further picks. "
            "For more, repeat that pick with a larger number, and give `predict` both files."
        )
        if is_closed.all():
            raise InputError(closed)
        note(closed)
    identities = population.identities(population.files.id_column)

    strata = [part for rows in data.members for part in _old_and_new(rows, is_old, identities)]
    group = data.group
    is_counted = is_labelled & (focus is None)
    without_labels = sum(not (is_counted[rows] | is_closed[rows]).any() for rows in strata)
    is_by_group = total is None or total >= without_labels
    if not is_by_group:
        note(f"{total:,} rows are too few for one in each group, so the groups are picked as one.")
        strata = _old_and_new(np.arange(n_rows), is_old, identities)
        group = np.zeros(n_rows, int)

    sizes = np.array([len(rows) for rows in strata])
    labelled = np.array([is_counted[rows].sum() for rows in strata])
    free = np.array([0 if is_closed[rows].any() else (~is_labelled[rows]).sum() for rows in strata])
    if total is None:
        counts = ((count or 0) - labelled).clip(0, free)
        return Design(strata, counts, is_labelled, focus=focus)

    # A stratum adds W² S² / n to its group's variance, where W is its share of the group's rows.
    group_sizes = np.bincount(group)[[group[rows[0]] for rows in strata]]
    variances = (sizes / group_sizes) ** 2
    posteriors = population.fitted.posteriors(data.rows)
    if focus:
        variances *= [np.mean(focus.posteriors[rows] / focus.rates(rows)) for rows in strata]
    elif posteriors is not None:
        variances *= label_variances(posteriors, strata)
    counts = neyman_allocation(total, variances, labelled + free, labelled)
    return Design(strata, counts, is_labelled, is_by_group, focus)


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
    rows, rates = _drawn_rows(design, identities, seed)
    table = population.cells(rows)
    table.attrs = {}
    table.columns = [
        f"{name} in the file" if column_key(name) in BOOKKEEPING else name for name in table
    ]

    samples = zip(design.counts, design.strata, strict=True)
    sizes = [f"{count} of {len(frame)}" for count, frame in samples]
    picked = np.repeat(sizes, design.counts).tolist()
    if design.focus:
        name = population.fitted.classes[design.focus.number]
        picked = [f"{n}, rate {rate:.3f} for {name}" for n, rate in zip(picked, rates, strict=True)]
    added = {
        LABEL: pd.Series("", table.index, object),
        ROW: rows + 1,
        PICKED: picked,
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


def _drawn_rows(design: Design, identities: Identities, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a sample of each stratum's unlabelled rows, stratum after stratum, and their rates.

    Every row gets a random waiting time, and the first rows are drawn. So a larger count keeps a
    smaller one's rows. With ids the time is from a hash of the id, which sorting does not change.
    """
    # A later round has other times, or it would avoid the rows that lost an earlier draw.
    earlier_labels = int(design.is_labelled.sum())
    purpose = f"picks for {design.focus.number}" if design.focus else "picks"
    if identities.column:
        start = f"{seed} {earlier_labels}" + (f" {purpose}" if design.focus else "")
        uniform = hashed(f"{start} {key}" for key in identities.keys) / 2**BITS
    else:
        salt = [earlier_labels] if earlier_labels else []
        uniform = generator(seed, purpose, *salt).random(len(design.is_labelled))
    rates = np.ones(len(uniform))
    samples = []
    for rows, count in zip(design.strata, design.counts, strict=True):
        unlabelled = rows[~design.is_labelled[rows]]
        if design.focus:
            rates[rows] = design.focus.rates(rows)
        sample = unlabelled[first_to_come(uniform[unlabelled], rates[unlabelled], count)]
        if design.focus:  # or the likeliest rows would stand first, and sway the labeller
            sample = generator(seed, "order of picks").permutation(sample)
        samples.append(sample)
    drawn = np.concatenate(samples)
    return drawn, rates[drawn]
