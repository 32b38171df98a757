"""The sampling frames of an audit: the rows that each round drew from, in each of its groups.

A pick stands only for rows that could have been drawn in its place. Since it was drawn, the table
may have grown or been sorted, and the groups that are estimated need not be those of `pick`. So the
round's groupings are found first, and then each frame within its group.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from qbench.audit.identities import ROWS_TO_SEE_DATES, Identities
from qbench.audit.pick_files import BETWEEN_GROUPINGS, Pick, rows_of, split_by
from qbench.audit.population import Population
from qbench.base.notices import InputError, muted, warn
from qbench.files.dates import PERIODS, Grouping, looks_like_dates
from qbench.files.tables import column_key

# A group that grew by at most this share of its rows is taken to be the same group. Leaving those
# rows unknown biases a share by less than that. Set by hand.
NEGLIGIBLE_GROWTH = 0.05


def find_frames(picks: list[Pick], population: Population) -> list[np.ndarray] | None:
    """Return the rows of each frame, or None if the groupings of some round cannot be found.

    This sets each pick's `group`, and its `is_doubtful` where its frame is a guess.
    """
    frames = []
    # Rounds that were picked with the same options are searched for together.
    for alike in split_by(picks, lambda pick: (pick.by, pick.id_column, bool(pick.checksum))):
        with muted():
            group = _groups_picked_from(alike, population)
        if group is None:
            return None
        for pick in alike:
            pick.group = int(group[pick.row])
        identities = population.identities(alike[0].id_column or None)
        frames += _frames_within_groups(alike, group, identities)
    return frames


def _groups_picked_from(picks: list[Pick], population: Population) -> np.ndarray | None:
    """Return each row's group under the groupings that these picks were drawn by, if found."""
    day_first = population.files.asked.day_first
    names = picks[0].by.split(BETWEEN_GROUPINGS)
    recorded = [Grouping.parse(name, day_first) for name in names if name]
    # The user's own groupings serve if the column has been renamed.
    named = [recorded, population.files.by]

    if picks[0].checksum:  # such picks always record their groupings
        return next(_usable_groups(iter(named), population), None)

    # Other picks may not, but the sizes of their frames tell the right groupings.
    def candidates() -> Iterator[Sequence[Grouping]]:
        yield from named
        yield from _guessed_groupings(picks, population)

    frame_sizes = np.array([pick.frame_size for pick in picks])
    first_grown = None
    for group in _usable_groups(candidates(), population):
        if (np.bincount(group)[group[rows_of(picks)]] == frame_sizes).all():
            return group
        if first_grown is None and _could_have_grown(picks, group):
            first_grown = group
    return first_grown


def _usable_groups(
    candidates: Iterator[Sequence[Grouping]], population: Population
) -> Iterator[np.ndarray]:
    """Yield each row's group under each candidate that the table's columns allow."""
    for by in candidates:
        with suppress(InputError):
            yield population.groups(by)


def _guessed_groupings(picks: list[Pick], population: Population) -> Iterator[Sequence[Grouping]]:
    """Yield the columns and periods under which the picks of each group have one frame size."""
    frame_sizes = pd.Series([pick.frame_size for pick in picks])
    for name, cells in population.cells(rows_of(picks)).rename(columns=column_key).items():
        is_dated = looks_like_dates(cells.head(ROWS_TO_SEE_DATES))
        for period in (None, *PERIODS) if is_dated else (None,):
            grouping = Grouping(name, period, population.files.asked.day_first)
            with suppress(InputError):
                sizes_by_group = frame_sizes.groupby(grouping.of_rows(cells))
                # A column of ids would fit too, with one pick in each group.
                has_few_groups = 2 * sizes_by_group.ngroups <= len(picks)
                if has_few_groups and sizes_by_group.nunique().max() == 1:
                    yield [grouping]


def _could_have_grown(picks: list[Pick], group: np.ndarray) -> bool:
    """Return whether the picks fit these groups as they were before rows were added at the end."""
    group_sizes = np.bincount(group)
    place_in_group = pd.Series(group).groupby(group).cumcount().to_numpy()
    drawn = Counter((group[pick.row], pick.frame_size) for pick in picks)
    return all(
        place_in_group[pick.row] < pick.frame_size <= group_sizes[group[pick.row]]
        and drawn[group[pick.row], pick.frame_size] <= pick.sample_size
        for pick in picks
    )


def _frames_within_groups(
    picks: list[Pick], group: np.ndarray, identities: Identities
) -> list[np.ndarray]:
    """Return the rows of each frame that these picks were drawn from.

    Where a frame is not found, a group that has hardly grown is taken for it. In any other group,
    the picks stand only for themselves.
    """
    members = pd.Series(group).groupby(group).indices
    frames = []
    guessed = []
    lost = []
    for sample in split_by(picks, lambda pick: (pick.group, pick.frame_size, pick.checksum)):
        first = sample[0]
        in_group = members[first.group]
        picked = rows_of(sample)
        if first.checksum:
            frame = identities.find_frame(in_group, first.frame_size, int(first.checksum, 16))
        else:  # rows are taken to have been added at the end
            frame = in_group[: first.frame_size]

        if frame is not None and np.isin(picked, frame).all():
            frames.append(frame)
        elif len(in_group) <= first.frame_size * (1 + NEGLIGIBLE_GROWTH):
            frames.append(in_group)
            guessed.append(first)
            for pick in sample:
                pick.is_doubtful = True
        else:
            frames.append(picked)
            lost.append(first)
    _warn_of_changes(
        guessed, "stand for their group as it is now, which is biased if other rows came in"
    )
    _warn_of_changes(lost, "stand only for themselves. Pick from their groups again")
    return frames


def _warn_of_changes(examples: list[Pick], consequence: str) -> None:
    """Warn of frames that were not found, given one pick from each."""
    if examples:
        warn(
            f"Rows of {len(examples):,} groups changed after picking, and no order of the file, "
            f"the ids or a date shows which. Their picks, such as {examples[0].place}, "
            f"{consequence}."
        )
