"""The shares of many groups from a few checked rows in each: small-area estimation.

Ten labels say little about one group, but ten in each of twenty groups show how the model errs. The
model follows Fay and Herriot (1979). For one class, let a group's *gap* be its true share less the
quantifier's estimate, in units of √(p(1 - p)). Then

    gap = a bias common to all groups + a pattern that like groups share + a part of its own.

`fay_herriot` takes five steps:

1. Each checked group gets a direct estimate from its own rows (`ppi.py`), and so an observed gap.
2. The observed gaps are regressed on the groups' features. The variances of the three terms are not
   known, so the regression is done at each point of a grid, and the points are weighed by their
   likelihood. This predicts each group's gap from the *other* groups.
3. That prediction is a beta prior on the group's share, which its own direct estimate updates. A
   group without checked rows keeps the prior.
4. The estimate comes from step 3 once more, with the grid's weights tilted towards small gaps. So
   it lies nearer to the quantifier's estimate than the middle of its interval does.
5. The interval is a binomial one, for as many labels as would be as precise as step 3's posterior.

A *measure* is a class, or a weighted sum of classes such as the mean of a scale. Each takes these
steps by itself.

The constants were chosen on the training groups of the data sets `real/*`.
"""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, betaln, ndtri, softmax

from qbench.audit.ppi import DRAWS, PRIOR_SQUARES, CheckedSample, tuned_lambda


class _LogNormal(NamedTuple):
    median: float
    log_deviation: float
    grid: np.ndarray  # the standard scores that are tried

    def at(self, standard_scores: np.ndarray) -> np.ndarray:
        return self.median * np.exp(self.log_deviation * standard_scores)


# With fewer checked groups, the variance between them cannot be judged, and each stands alone.
FEWEST_GROUPS = 4

# The priors of the variance of the gaps between groups, and of the square of their common bias.
_BETWEEN_VARIANCE_PRIOR = _LogNormal(0.04, 1.6, np.linspace(-3.4, 1.8, 9))
_BIAS_VARIANCE_PRIOR = _LogNormal(0.002, 2.0, np.linspace(-1.6, 2.8, 5))
# The parts of the variance between groups that their features may explain.
_PATTERN_SHARES = (0.0, 0.6, 0.95)
# The prior variances of two slopes: on the quantifier's estimate, which may vary too much or too
# little, and on its distance from the mean posterior, as it may correct too much or too little.
_SLOPE_VARIANCES = (0.05, 0.3)
# The estimate weighs each point of the grid by its total variance to the power of minus this, or a
# quantifier that is right would only gain noise. The interval is not shrunk in this way.
_SHRINKAGE_EXPONENT = 2.8
# The prior chance that a group is nothing like the others. Its prior then counts for two labels.
_OUTLIER_PRIOR = 0.01
_OUTLIER_LABELS = 2
# In judging one class's variances, all the other classes together count for this many classes.
_WEIGHT_OF_OTHER_CLASSES = 4
# In judging how well the posteriors explain one group's labels, the other groups count for this sum
# of squares.
_SQUARES_OF_OTHER_GROUPS = 5.0
# The p in √(p(1 - p)) is the quantifier's estimate, moved this far towards the share over all
# groups, in which no group counts for more than this many labels.
_WEIGHT_OF_OVERALL_SHARE = 0.25
_MOST_LABELS_IN_OVERALL_SHARE = 50
# These bound the number of features.
_MOST_WAVES = 10
_MOST_NAMES = 60


class PooledEstimate(NamedTuple):
    """The result of `fay_herriot`. The first three are (groups, measures)."""

    shares: np.ndarray
    centres: np.ndarray  # of the intervals: the posterior means, which `shares` shrinks further
    effective_labels: np.ndarray  # how many labels alone would be as precise
    sizes: np.ndarray  # (groups, 1)
    loadings: np.ndarray  # (measures, groups, effects): on the errors of the shared effects

    def bounds(self, level: float) -> np.ndarray:
        """Step 5: return the lower and the upper bounds, (2, groups, measures)."""
        hits = self.centres * self.effective_labels
        misses = (1 - self.centres) * self.effective_labels
        lower = self._least_share(hits, misses, level)
        upper = 1 - self._least_share(misses, hits, level)
        return np.stack([np.minimum(lower, self.shares), np.maximum(upper, self.shares)])

    def _least_share(self, hits: np.ndarray, misses: np.ndarray, level: float) -> np.ndarray:
        """Return Clopper and Pearson's lower bound, with half a hit fewer.

        That lengthens the tail towards 0, which a prior of unsure strength leaves too light.
        """
        least = betaincinv((hits - 0.5).clip(1e-9), misses + 1, (1 - level) / 2)
        return np.where(least * self.sizes < 0.999, 0, least)  # less than one row is none

    def draws(self, level: float, rng: np.random.Generator) -> np.ndarray:
        """Return joint errors (draws, groups, measures), on the scale of the half widths.

        Groups share the errors of the regression's effects. Measures are independent.
        """
        n_measures, n_groups, n_effects = self.loadings.shape
        own_part = np.sqrt((1 - np.square(self.loadings).sum(axis=2, keepdims=True)).clip(0))
        errors = self.loadings @ rng.normal(size=(n_measures, n_effects, DRAWS))
        errors += own_part * rng.normal(size=(n_measures, n_groups, DRAWS))
        half_widths = np.ptp(self.bounds(level), axis=0) / 2
        shrinkage_bias = ndtri((1 + level) / 2) * (self.shares - self.centres)
        return errors.T * half_widths + shrinkage_bias


class _Direct(NamedTuple):
    """What each group's own checked rows say."""

    shares: np.ndarray  # (groups, measures); 0 where there are none
    effective_labels: np.ndarray  # (groups, measures); likewise
    unexplained: np.ndarray  # (measures,): the part of a label's variance that the posteriors leave


class _Grid(NamedTuple):
    """The variances that are tried. Each field is (points,)."""

    between_variance: np.ndarray
    bias_variance: np.ndarray
    pattern_share: np.ndarray
    log_prior: np.ndarray


class _Regression(NamedTuple):
    """The regression of one measure's gaps, at each point of the grid."""

    log_likelihood: np.ndarray  # (points,)
    means: np.ndarray  # (points, groups): each group's gap, as the other groups predict it
    variances: np.ndarray  # (points, groups): of that prediction
    effects: np.ndarray  # (points, features)
    covariances: np.ndarray  # of the effects: (points, features, features)


class _Measure(NamedTuple):
    """All that is known of one class, or of one weighted sum of classes. Each is (groups,)."""

    by_model: np.ndarray  # the quantifier's estimate
    mean_posterior: np.ndarray
    rough_share: np.ndarray  # the p in √(p(1 - p))
    direct_share: np.ndarray
    effective_labels: np.ndarray
    # The gap also varies because a group has only so many rows, whose labels the posteriors do not
    # wholly explain.
    finite_population_variance: np.ndarray

    @property
    def unit(self) -> np.ndarray:
        return np.sqrt(self.rough_share * (1 - self.rough_share))


class _Posterior(NamedTuple):
    """Of one measure. Each is (groups,)."""

    mean: np.ndarray
    variance: np.ndarray
    prior_weight: np.ndarray  # the weight of the other groups in the mean


def fay_herriot(
    samples: Mapping[int, CheckedSample],
    by_model: np.ndarray,
    mean_posteriors: np.ndarray,
    sizes: np.ndarray,
    patterns: np.ndarray,
    class_weights: np.ndarray,
) -> PooledEstimate:
    """Estimate every group's shares from the checked rows of all groups.

    Args:
        samples: the checked rows, by group number. Some groups may have none.
        by_model: the quantifier's estimates (groups, classes).
        mean_posteriors: (groups, classes).
        sizes: each group's effective number of rows (groups,).
        patterns: what like groups share, from `group_features` (groups, features).
        class_weights: (classes, measures). The first measures are the classes themselves, and each
            further one weighs the classes from 0 to 1.
    """
    n_classes = len(class_weights)
    checked = list(samples)
    measures = _measures(samples, by_model, mean_posteriors, sizes, class_weights)
    grid = _grid(has_patterns=patterns.size > 0)

    def regress(measure: _Measure) -> _Regression:
        return _regress_gaps(measure, _design_matrix(measure, patterns, checked), grid)

    # The classes' gaps tend to be of one size, so each borrows the others' likelihoods. Each is
    # regressed twice, since all the regressions together would not fit in memory.
    log_likelihoods = np.array([regress(each).log_likelihood for each in measures[:n_classes]])
    borrowing = min(n_classes - 2, _WEIGHT_OF_OTHER_CLASSES) / (n_classes - 1)

    shrunk, posteriors, loadings = [], [], []
    for number, measure in enumerate(measures):
        regression = regress(measure)
        log_weights = grid.log_prior + regression.log_likelihood
        if number < n_classes:
            log_weights += borrowing * (log_likelihoods.sum(axis=0) - log_likelihoods[number])
        grid_weights = softmax(log_weights)
        posterior = _update(measure, regression, grid_weights)
        posteriors.append(posterior)
        shrunk.append(_shrunk_estimate(measure, regression, grid, log_weights))
        design = _design_matrix(measure, patterns, checked)
        covariance_root = _covariance_root(regression, grid_weights)
        loadings.append(_loadings(measure, posterior, design, covariance_root))

    class_shares = np.transpose(shrunk[:n_classes])
    class_shares /= class_shares.sum(axis=1, keepdims=True)
    centres = np.transpose([posterior.mean for posterior in posteriors])
    variances = np.transpose([posterior.variance for posterior in posteriors])
    effective_labels = (centres * (1 - centres) / variances).clip(max=1e12)
    centres[:, :n_classes] /= centres[:, :n_classes].sum(axis=1, keepdims=True)
    return PooledEstimate(
        class_shares @ class_weights, centres, effective_labels, sizes[:, None], np.array(loadings)
    )


def group_features(groups: pd.DataFrame, period: int | None) -> np.ndarray:
    """Return features (groups, features) that like groups share, of unit length on average.

    Periods get the slowest waves of a random walk, so that neighbours are alike. Under any other
    grouping, each name gets a column that marks its groups, unless no two groups share a name or
    there are too many names.

    Args:
        groups: each group's name under each of the user's groupings, a column a grouping.
        period: the number of the column that runs in time, if one does.
    """
    blocks = []
    for place, (_, names) in enumerate(groups.items()):
        codes, levels = pd.factorize(names, sort=True)
        if place == period and len(levels) > 1:
            waves = np.arange(1, min(_MOST_WAVES + 1, len(levels)))
            times = (codes + 0.5) / len(levels)
            blocks.append(np.cos(np.pi * np.outer(times, waves)) / waves)
        elif 1 < len(levels) <= min(_MOST_NAMES, len(codes) - 1):
            blocks.append(np.eye(len(levels))[codes])
    scaled = [
        block / np.sqrt(np.square(block).sum(axis=1).mean() * len(blocks)) for block in blocks
    ]
    return np.hstack([np.empty((len(groups), 0)), *scaled])


def _measures(
    samples: Mapping[int, CheckedSample],
    by_model: np.ndarray,
    mean_posteriors: np.ndarray,
    sizes: np.ndarray,
    class_weights: np.ndarray,
) -> list[_Measure]:
    """Gather each measure's figures. The arguments are those of `fay_herriot`."""
    by_model = by_model @ class_weights
    mean_posteriors = mean_posteriors @ class_weights
    direct = _direct_estimates(samples, class_weights, len(sizes))
    labels = np.minimum(direct.effective_labels, _MOST_LABELS_IN_OVERALL_SHARE)
    overall = ((labels * direct.shares).sum(axis=0).clip(0) + 0.5) / (labels.sum(axis=0) + 1)
    rough = (1 - _WEIGHT_OF_OVERALL_SHARE) * by_model + _WEIGHT_OF_OVERALL_SHARE * overall
    return [
        _Measure(
            by_model=by_model[:, number],
            mean_posterior=mean_posteriors[:, number],
            rough_share=rough[:, number].clip(1e-6, 1 - 1e-6),
            direct_share=direct.shares[:, number],
            effective_labels=direct.effective_labels[:, number],
            finite_population_variance=direct.unexplained[number] / sizes,
        )
        for number in range(class_weights.shape[1])
    ]


def _direct_estimates(
    samples: Mapping[int, CheckedSample], class_weights: np.ndarray, n_groups: int
) -> _Direct:
    """Step 1: each group's prediction-powered estimate, with one λ for all groups."""
    lam = tuned_lambda(list(samples.values()))
    measured = [sample.of_measures(class_weights) for sample in samples.values()]
    residual_squares = np.array([np.square(s.y - lam * s.f).sum(axis=0) for s in measured])
    label_squares = np.array([s.effective_rows * s.y_mean * (1 - s.y_mean) for s in measured])
    unexplained = residual_squares.sum(axis=0) + PRIOR_SQUARES
    unexplained /= label_squares.sum(axis=0) + PRIOR_SQUARES
    unexplained_in_group = residual_squares + _SQUARES_OF_OTHER_GROUPS * unexplained
    unexplained_in_group /= label_squares + _SQUARES_OF_OTHER_GROUPS
    variance_factors = np.array([sample.variance_factor for sample in measured])

    shares = np.zeros((n_groups, class_weights.shape[1]))
    shares[list(samples)] = [sample.y_mean + lam * sample.f_gap for sample in measured]
    effective_labels = np.zeros_like(shares)
    effective_labels[list(samples)] = 1 / (unexplained_in_group * variance_factors[:, None])
    return _Direct(shares, effective_labels, unexplained)


def _grid(has_patterns: bool) -> _Grid:
    pattern_shares = _PATTERN_SHARES if has_patterns else (0.0,)
    points = product(_BETWEEN_VARIANCE_PRIOR.grid, _BIAS_VARIANCE_PRIOR.grid, pattern_shares)
    between_scores, bias_scores, pattern_share = np.transpose(list(points))
    return _Grid(
        between_variance=_BETWEEN_VARIANCE_PRIOR.at(between_scores),
        bias_variance=_BIAS_VARIANCE_PRIOR.at(bias_scores),
        pattern_share=pattern_share,
        log_prior=-(between_scores**2 + bias_scores**2) / 2,
    )


def _design_matrix(measure: _Measure, patterns: np.ndarray, checked: list[int]) -> np.ndarray:
    """Return the regression's features (groups, features): the bias, two slopes, and patterns."""
    estimate = (measure.by_model - measure.by_model[checked].mean()) / measure.unit
    correction = (measure.mean_posterior - measure.by_model) / measure.unit
    return np.column_stack([np.ones(len(estimate)), estimate, correction, patterns])


def _regress_gaps(measure: _Measure, design: np.ndarray, grid: _Grid) -> _Regression:
    """Step 2: regress the observed gaps on the design, under the grid's priors."""
    n_patterns = design.shape[1] - 1 - len(_SLOPE_VARIANCES)
    prior_variances = [grid.bias_variance]
    prior_variances += [np.full_like(grid.bias_variance, each) for each in _SLOPE_VARIANCES]
    prior_variances += [grid.between_variance * grid.pattern_share] * n_patterns
    unpatterned = grid.between_variance * (1 - grid.pattern_share)
    return _ridge_regression(
        gaps=(measure.direct_share - measure.by_model) / measure.unit,
        precisions=measure.effective_labels,
        design=design,
        prior_variances=np.column_stack(prior_variances),
        own_variances=unpatterned[:, None] + measure.finite_population_variance,
    )


def _ridge_regression(
    gaps: np.ndarray,
    precisions: np.ndarray,
    design: np.ndarray,
    prior_variances: np.ndarray,
    own_variances: np.ndarray,
) -> _Regression:
    """Fit a Bayesian linear regression at each point of a grid.

    Args:
        gaps: the observed gaps (groups,).
        precisions: one over each gap's sampling variance (groups,); 0 for a group without labels.
        design: (groups, features).
        prior_variances: of the effects (points, features).
        own_variances: of the part of each true gap that no feature explains (points, groups).
    """
    weights = precisions / (precisions * own_variances + 1)
    # In units of their prior deviations, the effects have the identity as their prior precision.
    deviations = np.sqrt(prior_variances)
    scaled = design * deviations[:, None]
    weighted = scaled * weights[..., None]
    precision = weighted.mT @ scaled + np.eye(design.shape[1])
    covariance = np.linalg.inv(precision)
    projections = gaps @ weighted
    effects = (covariance @ projections[..., None])[..., 0]

    squares = weights @ gaps**2 - (projections * effects).sum(axis=1)
    log_determinant = np.linalg.slogdet(precision)[1]
    log_determinant -= np.log(weights[:, precisions > 0]).sum(axis=1)

    # The leverage takes a group's own gap out of its prediction, with no second fit.
    fitted = (scaled @ effects[..., None])[..., 0]
    fitted_variance = (scaled @ covariance * scaled).sum(axis=2)
    leverage = fitted_variance * weights
    return _Regression(
        log_likelihood=-(log_determinant + squares) / 2,
        means=(fitted - leverage * gaps) / (1 - leverage),
        variances=own_variances + fitted_variance / (1 - leverage),
        effects=effects * deviations,
        covariances=covariance * deviations[:, None] * deviations[..., None],
    )


def _update(measure: _Measure, regression: _Regression, grid_weights: np.ndarray) -> _Posterior:
    """Step 3: make a beta prior of the other groups' prediction, and add the group's own labels."""
    gap = grid_weights @ regression.means
    gap_variance = grid_weights @ (regression.variances + np.square(regression.means - gap))
    rough = measure.rough_share
    prior_mean = (measure.by_model + measure.unit * gap).clip(rough / 10, 1 - (1 - rough) / 10)
    prior_variance = measure.unit**2 * gap_variance

    # The first axis has two cases: the group is like the others, or it is an outlier. In each, the
    # prior counts for some number of labels.
    if_alike = (prior_mean * (1 - prior_mean) / prior_variance - 1).clip(1)
    prior_labels = np.stack([if_alike, np.full_like(if_alike, _OUTLIER_LABELS)])
    alpha = prior_labels * prior_mean
    beta = prior_labels * (1 - prior_mean)

    # The beta-binomial likelihood of the group's own labels decides between the two cases.
    n_labels = measure.effective_labels.clip(max=1e5)
    observed = measure.direct_share.clip(0, 1)
    log_likelihood = betaln(alpha + n_labels * observed, beta + n_labels * (1 - observed))
    log_likelihood -= betaln(alpha, beta)
    chances = softmax(log_likelihood + np.log([[1 - _OUTLIER_PRIOR], [_OUTLIER_PRIOR]]), axis=0)

    all_labels = prior_labels + measure.effective_labels
    means = (alpha + measure.effective_labels * measure.direct_share) / all_labels
    means = means.clip(1e-9, 1 - 1e-9)
    mean = (chances * means).sum(axis=0)
    variances = means * (1 - means) / (all_labels + 1) + np.square(means - mean)
    return _Posterior(
        mean=mean,
        variance=(chances * variances).sum(axis=0),
        prior_weight=(chances * prior_labels / all_labels).sum(axis=0),
    )


def _shrunk_estimate(
    measure: _Measure, regression: _Regression, grid: _Grid, log_weights: np.ndarray
) -> np.ndarray:
    """Step 4: return the posterior mean (groups,) under weights that favour small gaps."""
    total = grid.between_variance + grid.bias_variance + measure.finite_population_variance.mean()
    towards_small_gaps = softmax(log_weights - _SHRINKAGE_EXPONENT * np.log(total))
    return _update(measure, regression, towards_small_gaps).mean


def _loadings(
    measure: _Measure, posterior: _Posterior, design: np.ndarray, covariance_root: np.ndarray
) -> np.ndarray:
    """Return how each group's standardised error follows the effects' errors: (groups, effects).

    Totals and changes need this, since groups that rest on the same effects err together.
    """
    shared = (posterior.prior_weight * measure.unit)[:, None] * design @ covariance_root
    deviation = np.maximum(np.sqrt(posterior.variance), np.linalg.norm(shared, axis=1))
    return shared / deviation[:, None]


def _covariance_root(regression: _Regression, grid_weights: np.ndarray) -> np.ndarray:
    """Return a square root of the effects' covariance over the whole grid: (features, features)."""
    centred = regression.effects - grid_weights @ regression.effects
    within = np.tensordot(grid_weights, regression.covariances, 1)
    between = centred.T * grid_weights @ centred
    values, vectors = np.linalg.eigh(within + between)
    return vectors * np.sqrt(values.clip(0))
