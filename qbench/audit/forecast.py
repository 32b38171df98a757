"""How wide an audit's intervals will be, from audits of the picked rows with simulated labels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from qbench.audit.focus import design_weights
from qbench.audit.picking import Design
from qbench.audit.pooling import FEWEST_GROUPS, fay_herriot, group_features
from qbench.audit.ppi import checked_sample, wilson_interval
from qbench.model.fitted import Fitted
from qbench.model.new_data import NewData
from qbench.sampling.samples import generator, of_groups

LEVEL = 0.95
# The forecast simulates so many audits, of at most so many groups. Both are set by hand, for speed.
_SIMULATED_AUDITS = 15
_MOST_GROUPS_SIMULATED = 100
_SCALING_STEPS = 20
# Real labels surprise a model more than its posteriors say. So this part of the simulated labels
# ignores them. It is set so that the forecasts of `benchmarks.picks` are right on average.
_SURPRISING_LABELS = 0.15


class PlannedGroup(NamedTuple):
    """One group that will have labels."""

    posteriors: np.ndarray  # of all its rows (rows, classes)
    by_model: np.ndarray  # the quantifier's estimate (classes,)
    picked: np.ndarray  # the places of the rows that will have labels (n,)
    stands_for: np.ndarray  # their design weights (n,)


def expected_precision(fitted: Fitted, data: NewData, design: Design, drawn: np.ndarray) -> str:
    """Say how wide a typical group's interval will be.

    Args:
        fitted, data: the model, and the encoded rows.
        design: of this round.
        drawn: the rows that it picked.
    """
    weights = _planned_weights(design, drawn)
    sizes = np.bincount(data.group)
    counts = np.bincount(data.group, weights > 0).astype(int)
    sampled = np.flatnonzero((counts > 0) & (counts < sizes))
    if not len(sampled):
        return "A group whose every row is checked has exact shares."
    # With the finite population correction, n of N labels are worth n (N - 1) / (N - n).
    effective_labels = counts[sampled] * (sizes[sampled] - 1) / (sizes - counts)[sampled]
    median = np.argsort(effective_labels)[len(sampled) // 2]
    typical = sampled[median]
    at_worst = np.ptp(wilson_interval(np.array(0.5), effective_labels[median], LEVEL)) / 2
    at_worst += 0.5 / sizes[typical]
    opening = f"With {counts[typical]:,} of a group's {sizes[typical]:,} rows labelled,"
    posteriors = fitted.posteriors(data.rows)
    if posteriors is None:
        return f"{opening} its {LEVEL:.0%} interval is at most ±{at_worst:.3f}."

    by_model = fitted.predict(data.rows, list(of_groups(data.group))).shares
    numbers = sampled[:: math.ceil(len(sampled) / _MOST_GROUPS_SIMULATED)]
    members = data.members
    groups = []
    for number in numbers:
        rows = members[number]
        picked = np.flatnonzero(weights[rows])
        own = posteriors[rows].astype(float)
        groups.append(PlannedGroup(own, by_model[number], picked, weights[rows][picked]))
    focus = design.focus.number if design.focus else None
    patterns = group_features(data.group_keys.iloc[numbers], data.period)
    rng = generator(fitted.seed, "trial picks")
    usual = forecast(groups, patterns, focus, rng)
    if focus is not None:
        return (
            f"{opening} expect a {LEVEL:.0%} interval of about ±{usual:.2g} for "
            f"{str(fitted.classes[focus])!r}, and more if the model misses that class."
        )
    return (
        f"{opening} expect a {LEVEL:.0%} interval of about ±{min(usual, at_worst):.3f}, and up to "
        f"±{at_worst:.3f} if the model is wrong. The model's own interval may be narrower, since "
        "it takes on trust that these rows are like its training rows."
    )


def _planned_weights(design: Design, drawn: np.ndarray) -> np.ndarray:
    """Return each row's design weight once the picks are labelled; 0 if it will have no label."""
    is_drawn = np.zeros(len(design.is_labelled), bool)
    is_drawn[drawn] = True
    weights = np.zeros(len(is_drawn))
    for rows, count in zip(design.strata, design.counts, strict=True):
        earlier = rows[design.is_labelled[rows]]
        new = rows[is_drawn[rows]]
        if design.focus and count:
            rates = design.focus.rates(rows)[is_drawn[rows]]
            weights[earlier] = 1
            weights[new] = design_weights(rates, np.ones(count, bool), len(rows) - len(earlier))
        elif count or len(earlier):
            weights[np.append(earlier, new)] = len(rows) / (count + len(earlier))
    return weights


def forecast(
    groups: Sequence[PlannedGroup],
    patterns: np.ndarray,
    focus: int | None,
    rng: np.random.Generator,
) -> float:
    """Return the median of `typical_half_width` over simulated audits.

    Args:
        patterns: from `group_features`.
        focus: the class that the rows were picked for.
    """
    by_model = np.array([group.by_model for group in groups])
    means = np.array([group.posteriors.mean(axis=0) for group in groups])
    sizes = np.array([len(group.posteriors) for group in groups])
    chances = [_label_chances(group) for group in groups]
    half_widths = []
    for _ in range(_SIMULATED_AUDITS):
        samples = {}
        for place, group in enumerate(groups):
            uniform = rng.random((len(group.picked), 1))
            labels = (chances[place].cumsum(axis=1)[:, :-1] < uniform).sum(axis=1)
            scores = group.posteriors[group.picked]
            samples[place] = checked_sample(
                labels, scores, means[place], sizes[place], group.stands_for, focus=focus
            )
        if len(groups) >= FEWEST_GROUPS and focus is None:
            each_class = np.eye(means.shape[1])
            pooled = fay_herriot(samples, by_model, sizes, patterns, each_class)
            bounds = pooled.bounds(LEVEL)
        else:
            bounds = np.stack([sample.ppi().bounds(LEVEL) for sample in samples.values()], axis=1)
        half_widths.append(typical_half_width(bounds if focus is None else bounds[..., [focus]]))
    return float(np.median(half_widths))


def typical_half_width(bounds: np.ndarray) -> float:
    """Return half of each group's widest interval, in the median. Takes (2, groups, classes)."""
    return float(np.median(np.ptp(bounds, axis=0).max(axis=1))) / 2


def _label_chances(group: PlannedGroup) -> np.ndarray:
    """Return the chances of the picked rows' labels (n, classes), at the quantifier's shares."""
    log_posteriors = np.log(group.posteriors.clip(1e-9))
    shares = group.by_model.clip(0.5 / len(log_posteriors))
    shifts = np.zeros(len(shares))
    for _ in range(_SCALING_STEPS):  # iterative proportional fitting
        shifts += np.log(shares / softmax(log_posteriors + shifts, axis=1).mean(axis=0))
    chances = softmax(log_posteriors[group.picked] + shifts, axis=1)
    return (1 - _SURPRISING_LABELS) * chances + _SURPRISING_LABELS * shares / shares.sum()
