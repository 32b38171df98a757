"""The strata of an audit, and the design weight of each labelled row.

Rows that were in the same frames were equally likely to be picked, so they form a stratum. Given
that n of its N rows have labels, those are a simple random sample of it. Each has the inclusion
probability n / N, and so the design weight N / n. Picks with a focus have chances of their own
(`focus.py`). In a stratum that has some, any other labelled row stands only for itself.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from qbench.audit.focus import design_weights
from qbench.audit.frames import NEGLIGIBLE_GROWTH, find_frames
from qbench.audit.nonresponse import candidate_partitions, split_by_response
from qbench.audit.pick_files import NO_FOCUS, Pick, rows_of, split_by
from qbench.audit.population import Population
from qbench.base.notices import InputError, listed, warn


class Chances(NamedTuple):
    """What the sampling design says of the n counted picks, and of the population's rows.

    Attributes:
        stands_for: (n,), each pick's design weight.
        is_unfinished: (n,), whether the pick's sample has nonresponse, or the pick is doubtful.
        had_chance: (rows,), whether the row's stratum has a counted pick. The audit says nothing
            of the other rows.
        focus: (rows,), the class that the row's stratum was picked for, or `NO_FOCUS`.
    """

    stands_for: np.ndarray
    is_unfinished: np.ndarray
    had_chance: np.ndarray
    focus: np.ndarray


def chances_of(
    picks: list[Pick], population: Population, is_left_out: np.ndarray | None
) -> Chances:
    """Return the design weights of the picks that are counted, in their order.

    Args:
        picks: of all files, with or without a label.
        population: the data.
        is_left_out: (rows,), marking rows that no pick may stand for.
    """
    frames = find_frames(picks, population)
    if frames is None:
        return _from_the_picks_alone(picks, population.size)
    stratum = _strata_of(frames, population.size)
    if is_left_out is not None:
        stratum[is_left_out] = 0

    rows = rows_of(picks)
    is_counted = np.array([pick.is_counted for pick in picks])
    is_doubtful = np.array([pick.is_doubtful for pick in picks])
    has_focus = np.array([pick.focus != NO_FOCUS for pick in picks])
    is_labelled = np.array([pick.is_labelled for pick in picks])
    # Focused picks that the model was trained on are no random rows, so no others stand for them.
    stratum[np.setdiff1d(rows[has_focus & is_labelled], rows[is_counted])] = 0
    focus, focused_weights = _focused_strata(picks, stratum, population)

    in_short_sample = _in_short_samples(picks)
    in_short_stratum = np.isin(stratum[rows], stratum[rows[in_short_sample]])
    respondents = rows[is_counted & in_short_stratum & (focus[rows] == NO_FOCUS)]
    if len(respondents):
        blanks = np.unique(rows_of(pick for pick in picks if not pick.is_labelled))
        partitions = candidate_partitions(population, rows)
        stratum = split_by_response(stratum, respondents, blanks, partitions)

    stratum_of_label = stratum[rows[is_counted]]
    stratum_sizes = np.bincount(stratum)
    label_counts = np.bincount(stratum_of_label, minlength=len(stratum_sizes))
    even_weights = stratum_sizes[stratum_of_label] / label_counts[stratum_of_label]
    counted = rows[is_counted]
    return Chances(
        stands_for=np.where(focus[counted] == NO_FOCUS, even_weights, focused_weights[counted]),
        is_unfinished=(in_short_sample | is_doubtful)[is_counted],
        had_chance=label_counts[stratum] > 0,
        focus=focus,
    )


def _focused_strata(
    picks: list[Pick], stratum: np.ndarray, population: Population
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's focus, and its design weight if it has one and is counted: both (rows,).

    All of a stratum's picks for one class are one sample, since the waiting times of `focus.py`
    have no memory. If there are picks for several classes, the class with most labels serves.
    """
    focus = np.full(len(stratum), NO_FOCUS)
    weights = np.ones(len(stratum))
    counted = rows_of(pick for pick in picks if pick.is_counted)
    focused = [pick for pick in picks if pick.focus != NO_FOCUS]
    kept_shares = _kept_shares(focused)
    sizes = np.bincount(stratum)
    passed_over = set()
    for in_stratum in split_by(focused, lambda pick: (stratum[pick.row],)):
        number = stratum[in_stratum[0].row]
        labels = Counter(pick.focus for pick in in_stratum if pick.is_labelled)
        if not (number and labels):
            continue
        chosen = labels.most_common(1)[0][0]
        passed_over |= labels.keys() - {chosen}
        sample = list({pick.row: pick for pick in in_stratum if pick.focus == chosen}.values())
        rows = rows_of(sample)
        is_labelled = np.array([pick.is_labelled for pick in sample])
        rest = sizes[number] - len(np.setdiff1d(counted[stratum[counted] == number], rows))
        kept = kept_shares[_focused_round(sample[0])]
        rates = np.array([pick.rate for pick in sample])
        found = design_weights(rates, is_labelled, rest * kept)
        weights[rows[is_labelled]] = found * rest / found.sum()
        focus[stratum == number] = chosen
    if passed_over:
        names = listed(population.fitted.classes[number] for number in sorted(passed_over))
        warn(
            f"The picks for {names} stand only for themselves, beside more picks for another "
            "class. For that share, give them alone."
        )
    return focus, weights


def _focused_round(pick: Pick) -> tuple[object, ...]:
    return pick.by, pick.group, pick.frame_size, pick.checksum, pick.focus


def _kept_shares(picks: list[Pick]) -> dict[tuple[object, ...], float]:
    """Return the share of each round's picks that were not deleted from their files."""
    shares = {}
    for sample in split_by(picks, _focused_round):
        drawn = max(pick.sample_size for pick in sample)
        shares[_focused_round(sample[0])] = min(1, len(set(rows_of(sample))) / drawn)
    return shares


def _strata_of(frames: list[np.ndarray], n_rows: int) -> np.ndarray:
    """Return each row's stratum. The rows that were in no frame are stratum 0."""
    stratum = np.zeros(n_rows, int)
    for rows in frames:
        # A frame cuts its rows out of each stratum so far, and gives each such piece a new number.
        pieces = np.unique(stratum[rows], return_inverse=True)[1]
        stratum[rows] = stratum.max() + 1 + pieces
    return stratum


def _in_short_samples(picks: list[Pick]) -> np.ndarray:
    """Return whether each pick's sample has blank or deleted picks, and warn if any has.

    A sample is what one file holds of one frame.
    """

    def sample_of(pick: Pick) -> tuple[object, ...]:
        return pick.file, pick.by, pick.group, pick.frame_size, pick.checksum, pick.focus

    short_samples = set()
    deleted = 0
    for sample in split_by(picks, sample_of):
        drawn = max(pick.sample_size for pick in sample)
        deleted += max(0, drawn - len(sample))
        if sum(pick.is_labelled for pick in sample) < drawn:
            short_samples.add(sample_of(sample[0]))
    blank = sum(not pick.is_labelled for pick in picks)
    for count, fate in ((deleted, "are gone from the file"), (blank, "have no label")):
        if count:
            warn(
                f"{count:,} of {len(picks) + deleted:,} picked rows {fate}. Leaving them out "
                "biases the estimates, unless they are missing by chance."
            )
    return np.array([sample_of(pick) in short_samples for pick in picks])


def _from_the_picks_alone(picks: list[Pick], n_rows: int) -> Chances:
    """Take the design weights from each pick's "n of N", where the frames cannot be found.

    Frames of one size cannot then be told apart. That matters only if the audit is not whole, so
    it is refused if a frame may have no label, or if the picks do not add up to the data's size.
    """
    if any(pick.focus != NO_FOCUS for pick in picks):
        raise InputError(
            "Nothing shows which rows these picks were drawn from. Give the --by that `pick` was "
            "given."
        )
    designs = np.array([(pick.sample_size, pick.frame_size) for pick in picks])
    sample_sizes, frame_sizes = designs.T
    weights = frame_sizes / sample_sizes
    is_counted = np.array([pick.is_counted for pick in picks])
    is_doubtful = np.array([pick.is_doubtful for pick in picks])

    first_pick_of_row = np.unique(rows_of(picks), return_index=True)[1]
    rows_behind_picks = weights[first_pick_of_row].sum()
    rows_behind_labels = weights[is_counted].sum()
    # The half row allows for rounding in the sums.
    may_lack_a_frame = rows_behind_picks - rows_behind_labels > frame_sizes.min() - 0.5
    if may_lack_a_frame or abs(rows_behind_picks - n_rows) > NEGLIGIBLE_GROWTH * n_rows:
        raise InputError(
            f"The labelled picks stand for {rows_behind_labels:,.0f} rows, the data has "
            f"{n_rows:,}, and nothing shows which rows they were picked from. Give the --by that "
            "`pick` was given, and the file as it was then; or pick again."
        )
    is_whole = bool(np.isclose(rows_behind_labels, n_rows))
    if not is_whole:
        warn(
            f"The labelled picks stand for {rows_behind_labels:,.0f} rows, and the data has "
            f"{n_rows:,}, so the estimates may be biased. Give the --by that `pick` was given."
        )

    # Picks with the same "n of N" share the weight of those among them that have no label.
    design = np.unique(designs, axis=0, return_inverse=True)[1].ravel()
    response_rates = np.bincount(design, is_counted) / np.bincount(design)
    return Chances(
        stands_for=weights[is_counted] / response_rates[design[is_counted]],
        is_unfinished=is_doubtful[is_counted] | (not is_whole),
        had_chance=np.ones(n_rows, bool),
        focus=np.full(n_rows, NO_FOCUS),
    )
