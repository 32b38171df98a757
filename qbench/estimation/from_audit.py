"""Estimates from the rows that a person has checked.

Checked rows stand only for the rows that could have been picked with them. Rows that were added
later had no such chance. So each group has up to two *parts*: its audited rows, and the rest. Each
part is estimated on its own, and `add_up` joins them.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from qbench.audit.matching import Checked
from qbench.audit.pick_files import NO_FOCUS
from qbench.audit.pooling import fay_herriot, group_features
from qbench.audit.ppi import CheckedSample, checked_sample
from qbench.base.notices import InputError
from qbench.estimation.estimate import Estimate, concatenate
from qbench.estimation.from_model import ModelAnswer
from qbench.estimation.measures import Measures
from qbench.model.new_data import NewData

# The model and an audit disagree if their intervals at this level do not meet.
LEVEL_OF_A_DISAGREEMENT = 0.99


class GroupParts(NamedTuple):
    """The parts of all groups that have any weight, numbered in the order of their groups."""

    of_row: np.ndarray  # each row's part (rows,)
    group: np.ndarray  # each part's group (parts,)
    is_audited: np.ndarray  # (parts,)
    weights: np.ndarray  # each part's share of its group's weight (parts,)

    def groups_having(self, chosen: np.ndarray) -> np.ndarray:
        """Mark the groups (groups,) that have one of the chosen parts, given by number or mask."""
        return np.bincount(self.group[chosen], minlength=self.group.max() + 1) > 0


def checked_counts(data: NewData, rows: np.ndarray) -> np.ndarray:
    """Return how many of these checked rows each group has, leaving out those of weight 0."""
    counted = rows[data.row_weights[rows] > 0]
    return np.bincount(data.group[counted], minlength=len(data.totals))


def split_into_parts(data: NewData, checked: Checked | None) -> GroupParts:
    """Part each group into the rows that its checked rows stand for, and the rest."""
    is_audited = np.zeros(len(data.group), bool)
    if checked is not None:
        has_checked_rows = checked_counts(data, checked.rows) > 0
        is_audited = has_checked_rows[data.group] & checked.chances.had_chance
    # Group g has two slots: 2g for its audited rows and 2g + 1 for the rest. A used slot is a part.
    slot_of_row = 2 * data.group + ~is_audited
    slot_weights = np.bincount(slot_of_row, data.row_weights)
    slots = np.flatnonzero(slot_weights)
    # A row of weight 0 may have no part of its own. It counts for nothing in any other.
    of_row = np.searchsorted(slots, slot_of_row).clip(max=len(slots) - 1)
    group = slots // 2
    return GroupParts(of_row, group, slots % 2 == 0, slot_weights[slots] / data.totals[group])


def mean_posteriors(data: NewData, parts: GroupParts, posteriors: np.ndarray) -> np.ndarray:
    """Return each part's weighted mean of the rows' posteriors: (parts, classes)."""
    weights = data.row_weights
    sums = [np.bincount(parts.of_row, weights * of_class) for of_class in posteriors.T]
    return np.transpose(sums) / np.bincount(parts.of_row, weights)[:, None]


def checked_samples(
    data: NewData, parts: GroupParts, checked: Checked, posteriors: np.ndarray
) -> dict[int, CheckedSample]:
    """Summarise the checked rows of each audited part.

    Args:
        posteriors: of all rows (rows, classes); zeros for a model that gives none.
    """
    weights = data.row_weights
    counts = np.bincount(parts.of_row, weights > 0)
    mean_weights = np.bincount(parts.of_row, weights) / counts
    mean_squares = np.bincount(parts.of_row, np.square(weights)) / counts
    means = mean_posteriors(data, parts, posteriors)
    part_of_pick = np.where(weights[checked.rows] > 0, parts.of_row[checked.rows], -1)
    of_checked = posteriors[checked.rows]
    if checked.posteriors is not None:  # any further classes keep their zeros
        of_checked[:, : checked.posteriors.shape[1]] = checked.posteriors
    samples = {}
    for part in np.flatnonzero(parts.is_audited).tolist():
        is_own = part_of_pick == part
        rows = checked.rows[is_own]
        foci = checked.chances.focus[rows]
        foci = foci[foci != NO_FOCUS]
        samples[part] = checked_sample(
            labels=checked.labels[is_own],
            posteriors=of_checked[is_own],
            mean_posterior=means[part],
            group_size=int(counts[part]),
            design_weights=checked.chances.stands_for[is_own],
            survey_weights=weights[rows] / mean_weights[part],
            mean_square_weight=mean_squares[part] / mean_weights[part] ** 2,
            focus=int(np.bincount(foci).argmax()) if len(foci) else None,
        )._replace(trained_the_model=checked.posteriors is not None)
    return samples


def separate_estimate(
    samples: list[CheckedSample], measures: Measures, level: float, rng: np.random.Generator | None
) -> Estimate:
    """Estimate each audited part from its own checked rows, by PPI++ (`audit/ppi.py`).

    Args:
        rng: for the joint errors; None if they are not wanted.
    """
    estimates = [sample.ppi() for sample in samples]
    shares = np.array([each.shares for each in estimates]) @ measures.weights
    bounds = np.stack([each.bounds(level) for each in estimates], axis=1) @ measures.weights
    for merged in measures.merged:
        # A merged class is audited like one of two classes: its members, and all the others.
        for part, sample in enumerate(samples):
            share = shares[part, merged].clip(0, 1)
            of_two = sample.of_measure(measures.weights[:, merged]).ppi()
            of_two = of_two._replace(shares=np.array([share, 1 - share]))
            bounds[:, part, merged] = of_two.bounds(level)[:, 0]
    draws = None
    if rng is not None:
        draws = np.stack([each.draws(level, rng) for each in estimates], axis=1) @ measures.weights
    return Estimate(shares, bounds[0], bounds[1], draws)


def pooled_estimate(
    answer: ModelAnswer,
    samples: Mapping[int, CheckedSample],
    data: NewData,
    parts: GroupParts,
    measures: Measures,
    level: float,
    rng: np.random.Generator | None,
) -> Estimate:
    """Correct the model's answer for every part by all the checked rows (`audit/pooling.py`).

    A part that was picked with a focus keeps its own estimate, whose count is what the picks serve.

    Args:
        answer: for all parts.
        samples: the checked rows, by part.
        rng: for the joint errors; None if they are not wanted.
    """
    features = group_features(data.group_keys.iloc[parts.group], data.period)
    pooled = fay_herriot(samples, answer.shares, answer.sizes, features, measures.weights)
    lower, upper = pooled.bounds(level)
    draws = None if rng is None else pooled.draws(level, rng)
    estimate = Estimate(pooled.shares, lower, upper, draws)
    focused = {part: sample for part, sample in samples.items() if sample.focused}
    if not focused:
        return estimate
    own = separate_estimate(list(focused.values()), measures, level, rng)
    places = np.arange(len(answer.shares))
    places[list(focused)] = len(answer.shares) + np.arange(len(focused))
    return concatenate([estimate, own], axis=0).take(places)


def check_model_agrees(
    by_model: Estimate, samples: Mapping[int, CheckedSample], data: NewData, parts: GroupParts
) -> None:
    """Refuse to let the model fill in a group where the audited part shows it to be wrong.

    Args:
        by_model: the model's estimate of some audited parts, at `LEVEL_OF_A_DISAGREEMENT`.
        samples: the checked rows of those parts, by part.
    """
    lower = by_model.lower if by_model.has_intervals else by_model.shares
    upper = by_model.upper if by_model.has_intervals else by_model.shares
    for place, (part, sample) in enumerate(samples.items()):
        least, most = sample.ppi().bounds(LEVEL_OF_A_DISAGREEMENT)
        classes = np.s_[place, : len(least)]
        if ((upper[classes] < least) | (most < lower[classes])).any():
            raise InputError(
                f"No labelled pick stands for {1 - parts.weights[part]:.0%} of group "
                f"{data.names[parts.group[part]]!r}, as when rows are added after picking, "
                "and the checked rows show that the model is wrong there. Label picks from "
                "those rows too, or give them a group of their own with --by."
            )
