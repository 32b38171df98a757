"""Shares of many groups from a few checked rows in each (after Fay and Herriot 1979).

Class by class, a group's gap from the model's estimate, in units of √(p(1 - p)), is a bias that
all groups share, plus a pattern that like groups share, plus a part of its own. The sizes of the
three are not known, and are averaged over a grid. What the other groups say of a group is then a
beta prior, which its own prediction-powered estimate updates.

The constants were chosen on the training groups of the real suite.
"""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, betaln, ndtri, softmax

from qbench.audit.ppi import DOUBT, DRAWS, Tally, slope

FEWEST_GROUPS = 4

# Log-normal priors, as (median, deviation of the logarithm, standard scores tried).
_SPREAD = 0.04, 1.6, np.linspace(-3.4, 1.8, 9)  # the variance of the gaps between groups
_BIAS = 0.002, 2.0, np.linspace(-1.6, 2.8, 5)  # the square of the gap that all share
_PATTERNED = 0.0, 0.6, 0.95  # parts of the spread
# Variances of the slopes on the model's estimate, and on its distance from the mean posterior.
_SLOPES = 0.05, 0.3
# The estimate leans to small gaps by this power, or a model that is right would only gain noise.
# The interval does not lean.
_LEANING = 2.8
_STRANGERS = 0.01  # the prior chance that a group is nothing like the others
_OTHER_CLASSES = 4  # how many classes' evidence the others together give on a class's variances
_SQUARES_OF_OTHERS = 5.0  # what other groups' residuals count for, beside a group's own
_WAVES, _MOST_LEVELS = 10, 60


class Pooled(NamedTuple):
    """Each is (groups, columns), but for `shared`."""

    shares: np.ndarray
    centres: np.ndarray  # of the intervals
    labels_worth: np.ndarray
    sizes: np.ndarray
    shared: np.ndarray  # (columns, groups, sources): loadings on the errors that groups share

    def bounds(self, level: float) -> np.ndarray:
        """Clopper and Pearson's, for as many labels as would be this precise.

        The tail towards 0 or 1 gets half a label more, since it is the one that a prior of
        unsure strength leaves too light.
        """
        hits, misses = self.centres * self.labels_worth, (1 - self.centres) * self.labels_worth
        counts = np.stack([hits, misses])
        ends = betaincinv((counts - 0.5).clip(1e-9), counts[::-1] + 1, (1 - level) / 2)
        ends[ends * self.sizes < 0.999] = 0  # less than a row
        return np.stack([np.minimum(ends[0], self.shares), np.maximum(1 - ends[1], self.shares)])

    def margins(self, level: float, rng: np.random.Generator) -> np.ndarray:
        """Errors as wide as the intervals, around the estimate's lean. Columns are independent."""
        columns, groups, sources = self.shared.shape
        apart = np.sqrt((1 - np.square(self.shared).sum(axis=2, keepdims=True)).clip(0))
        errors = self.shared @ rng.normal(size=(columns, sources, DRAWS))
        errors += apart * rng.normal(size=(columns, groups, DRAWS))
        lean = ndtri((1 + level) / 2) * (self.shares - self.centres)
        return errors.T * np.ptp(self.bounds(level), axis=0) / 2 + lean


class _Gaps(NamedTuple):
    """One class's standardised gaps, under each point of the grid."""

    log_likelihood: np.ndarray  # (grid,)
    means: np.ndarray  # (grid, groups): as the other groups predict them
    variances: np.ndarray
    effects: np.ndarray  # (grid, features)
    covariances: np.ndarray  # (grid, features, features)


def pooled(
    tallies: Mapping[int, Tally],
    by_model: np.ndarray,
    mean_posteriors: np.ndarray,
    sizes: np.ndarray,
    patterns: np.ndarray,
    columns: np.ndarray,
) -> Pooled:
    """`tallies` are by group, and some may have none. `columns` (classes, columns) starts with
    the classes; each further one weighs them from 0 to 1."""
    n_classes, checked = len(columns), list(tallies)
    direct, worth, noise = _direct(tallies, columns, len(sizes))
    guessed, counted = by_model @ columns, mean_posteriors @ columns
    labels = np.minimum(worth, 50)[checked]
    overall = ((labels * direct[checked]).sum(axis=0).clip(0) + 0.5) / (labels.sum(axis=0) + 1)
    rough = (0.75 * guessed + 0.25 * overall).clip(1e-6, 1 - 1e-6)
    scales = np.sqrt(rough * (1 - rough))
    spread, bias, patterned, log_prior = _grid(patterns.size > 0)
    priors = [bias, *(0 * bias + each for each in _SLOPES), *[spread * patterned] * len(patterns.T)]

    def features(c: int) -> np.ndarray:
        slopes = np.stack([guessed[:, c] - guessed[checked, c].mean(), (counted - guessed)[:, c]])
        return np.column_stack([np.ones(len(sizes)), *(slopes / scales[:, c]), patterns])

    def gaps(c: int) -> _Gaps:
        apart = (spread * (1 - patterned))[:, None] + noise[c] / sizes
        seen = (direct - guessed)[:, c] / scales[:, c]
        return _regressed(seen, worth[:, c], features(c), np.column_stack(priors), apart)

    # Fitted twice, since all columns' fits together would not fit in memory.
    of_classes = np.array([gaps(c).log_likelihood for c in range(n_classes)])
    borrowed = min(n_classes - 2, _OTHER_CLASSES) / (n_classes - 1)
    found = []
    for c in range(columns.shape[1]):
        fit = gaps(c)
        others = of_classes.sum(axis=0) - of_classes[c] if c < n_classes else 0
        evidence = log_prior + fit.log_likelihood + borrowed * others
        lean = -_LEANING * np.log(spread + bias + noise[c] * np.mean(1 / sizes))
        group = guessed[:, c], rough[:, c], direct[:, c], worth[:, c]
        share = _updated(fit, softmax(evidence + lean), *group)[0]
        centre, variance, borrowing = _updated(fit, weights := softmax(evidence), *group)
        loadings = (borrowing * scales[:, c])[:, None] * features(c) @ _root(fit, weights)
        longest = np.maximum(np.sqrt(variance), np.linalg.norm(loadings, axis=1))
        found.append((share, centre, variance, loadings / longest[:, None]))
    shares, centres, variances, shared = map(np.array, zip(*found, strict=True))
    shares = (shares[:n_classes] / shares[:n_classes].sum(axis=0)).T @ columns
    labels_worth = (centres * (1 - centres) / variances).clip(max=1e12)
    centres[:n_classes] /= centres[:n_classes].sum(axis=0)
    return Pooled(shares, centres.T, labels_worth.T, sizes[:, None], shared)


def patterns_of(parts: pd.DataFrame, period: int | None) -> np.ndarray:
    """Features (groups, features) that like groups share: the slowest waves of a random walk
    over the periods, and a mark for each name that several groups have under one grouping."""
    blocks = []
    for place, (_, names) in enumerate(parts.items()):
        codes, levels = pd.factorize(names, sort=True)
        if place == period and len(levels) > 1:
            waves = np.arange(1, min(_WAVES + 1, len(levels)))
            blocks.append(np.cos(np.pi * np.outer((codes + 0.5) / len(levels), waves)) / waves)
        elif 1 < len(levels) <= min(_MOST_LEVELS, len(codes) - 1):
            blocks.append(np.eye(len(levels))[codes])
    scaled = [
        block / np.sqrt(np.square(block).sum(axis=1).mean() * len(blocks)) for block in blocks
    ]
    return np.hstack([np.empty((len(parts), 0)), *scaled])


def _direct(
    tallies: Mapping[int, Tally], columns: np.ndarray, n_groups: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's own estimate under one slope for all, how many labels that is worth (0 for a
    group with none), and by column the part of a label's variance that the posteriors leave."""
    trust, each = slope(list(tallies.values())), [t.of_columns(columns) for t in tallies.values()]
    left = np.array([np.square(t.y - trust * t.f).sum(axis=0) for t in each])
    whole = np.array([t.rows * t.y_mean * (1 - t.y_mean) for t in each])
    noise = (left.sum(axis=0) + DOUBT) / (whole.sum(axis=0) + DOUBT)
    of_group = (left + _SQUARES_OF_OTHERS * noise) / (whole + _SQUARES_OF_OTHERS)
    direct, worth = np.zeros((2, n_groups, columns.shape[1]))
    direct[list(tallies)] = [t.y_mean + trust * t.f_gap for t in each]
    worth[list(tallies)] = 1 / (of_group * [[t.variance] for t in each])
    return direct, worth, noise


def _grid(has_patterns: bool) -> np.ndarray:
    """Rows of the spread, the bias, the patterned part of the spread, and their log prior."""
    spread, bias, patterned = np.transpose(
        list(product(_SPREAD[2], _BIAS[2], _PATTERNED if has_patterns else [0]))
    )
    sizes = _SPREAD[0] * np.exp(_SPREAD[1] * spread), _BIAS[0] * np.exp(_BIAS[1] * bias)
    return np.stack([*sizes, patterned, -(spread**2 + bias**2) / 2])


def _regressed(
    seen: np.ndarray, worth: np.ndarray, features: np.ndarray, priors: np.ndarray, apart: np.ndarray
) -> _Gaps:
    """Bayesian ridge regression of the gaps, whose own parts have the variances `apart`."""
    weights, deviations = worth / (worth * apart + 1), np.sqrt(priors)
    scaled = features * deviations[:, None]
    weighted = scaled * weights[..., None]
    precision = weighted.mT @ scaled + np.eye(len(features.T))
    covariance, pull = np.linalg.inv(precision), seen @ weighted
    effects = (covariance @ pull[..., None])[..., 0]
    fitted, doubt = (
        (scaled @ effects[..., None])[..., 0],
        (scaled @ covariance * scaled).sum(axis=2),
    )
    squares = weights @ seen**2 - (pull * effects).sum(axis=1)
    volume = np.log(weights[:, worth > 0]).sum(axis=1) - np.linalg.slogdet(precision)[1]
    leverage = doubt * weights
    return _Gaps(
        (volume - squares) / 2,
        (fitted - leverage * seen) / (1 - leverage),
        apart + doubt / (1 - leverage),
        effects * deviations,
        covariance * deviations[:, None] * deviations[..., None],
    )


def _updated(
    gaps: _Gaps,
    weights: np.ndarray,
    guessed: np.ndarray,
    rough: np.ndarray,
    direct: np.ndarray,
    worth: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's posterior mean and variance, and the weight of the other groups in that mean."""
    gap, unit = weights @ gaps.means, rough * (1 - rough)
    variance = unit * (weights @ (gaps.variances + np.square(gaps.means - gap)))
    prior = (guessed + np.sqrt(unit) * gap).clip(rough / 10, 1 - (1 - rough) / 10)
    # The prior counts for this many labels, and for 2 if the group is a stranger.
    counts = np.stack([(prior * (1 - prior) / variance - 1).clip(1), 2 + 0 * prior])
    a, b, n, share = counts * prior, counts * (1 - prior), worth.clip(max=1e5), direct.clip(0, 1)
    evidence = betaln(a + n * share, b + n * (1 - share)) - betaln(a, b)
    odds = softmax(evidence + np.log([[1 - _STRANGERS], [_STRANGERS]]), axis=0)
    means = ((a + worth * direct) / (counts + worth)).clip(1e-9, 1 - 1e-9)
    mean = (odds * means).sum(axis=0)
    variances = means * (1 - means) / (counts + worth + 1) + np.square(means - mean)
    return mean, (odds * variances).sum(axis=0), (odds * counts / (counts + worth)).sum(axis=0)


def _root(gaps: _Gaps, weights: np.ndarray) -> np.ndarray:
    """Of the covariance of the shared effects, over the whole grid."""
    centred = gaps.effects - weights @ gaps.effects
    covariance = np.tensordot(weights, gaps.covariances, 1) + centred.T * weights @ centred
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(values.clip(0))
