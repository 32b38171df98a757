"""How wide the intervals will be once the picks are labelled, from trials with made-up labels."""

import numpy as np

from qbench.estimation.fitted import Fitted
from qbench.estimation.groups import Encoded
from qbench.estimation.pooling import FEWEST_GROUPS, patterns_of, pooled
from qbench.estimation.prediction_powered import tallied, wilson
from qbench.sampling.draws import generator

_TRIALS, _MOST_GROUPS = 5, 200


def expected_precision(fitted: Fitted, encoded: Encoded, labelled: np.ndarray) -> str:
    """`labelled` are the rows that will have labels."""
    sizes = np.bincount(encoded.group)
    counts = np.bincount(encoded.group[labelled], minlength=len(sizes))
    if not len(unsure := np.flatnonzero((counts > 0) & (counts < sizes))):
        return "A group whose every row is checked has exact shares."
    worth = counts[unsure] * (sizes[unsure] - 1) / (sizes - counts)[unsure]
    middle = np.argsort(worth)[len(worth) // 2]
    widest = np.ptp(wilson(np.array(0.5), worth[middle], 0.95)) / 2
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
    fitted: Fitted, encoded: Encoded, groups: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Of each group's widest interval, with labels drawn from the model's own posteriors."""
    scores, rng = fitted.model.without_sketch(encoded.rows), generator(fitted.seed, "trial picks")
    members = [rows for group, rows in enumerate(encoded.members) if group in groups]
    means, widths = np.array([scores[rows].mean(axis=0, dtype=float) for rows in members]), []
    sizes = np.array(list(map(len, members)))
    patterns = patterns_of(encoded.parts.iloc[groups], encoded.period)
    for _ in range(_TRIALS):
        tallies = {}
        for place, rows in enumerate(members):
            picked = scores[rng.choice(rows, counts[place], replace=False)]
            labels = (picked.cumsum(axis=1)[:, :-1] < rng.random((len(picked), 1))).sum(axis=1)
            tallies[place] = tallied(labels, picked, means[place], len(rows))
        if len(groups) >= FEWEST_GROUPS:
            ends = pooled(tallies, means, means, sizes, patterns, np.eye(len(means.T))).bounds(0.95)
        else:
            ends = np.stack([tally.alone().bounds(0.95) for tally in tallies.values()], axis=1)
        widths.append(np.ptp(ends, axis=0))
    return np.mean(widths, axis=0).max(axis=1) / 2
