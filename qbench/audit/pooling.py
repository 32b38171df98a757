"""The shares of many groups from a few checked rows in each: small-area estimation.

Ten labels say little about one group, but ten in each of twenty groups show how the model errs. The
model follows Fay and Herriot (1979). For one class, let a group's *gap* be its true share less the
quantifier's estimate, in units of √(p(1 - p)). Then

    gap = a bias common to all groups + a pattern that like groups share + a part of its own.

`fay_herriot` takes five steps:

1. Each checked group gets a direct estimate from its own rows (`ppi.py`), and so an observed gap.
2. The observed gaps are regressed on the groups' features. The variances of the terms are not
   known, so the regression is done at each point of a grid, and the points are weighed by their
   likelihood. This predicts each group's gap from the *other* groups.
3. That prediction is a beta prior on the group's share, which its own direct estimate updates. A
   group without checked rows keeps the prior.
4. The estimate comes from step 3 once more, with the grid's weights tilted towards small gaps. So
   it lies nearer to the quantifier's estimate than the middle of its interval does.
5. A group may be *odd*: nothing like the others. The likelier its labels make that, the more its
   estimate and its interval are those that its own labels give alone.

A *measure* is a class, or a weighted sum of classes such as the mean of a scale. Each takes these
steps by itself.
"""

from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import betaincinv, betaln, expit, logit, ndtri, softmax

from qbench.audit.ppi import (
    DRAWS,
    PRIOR_SQUARES,
    CheckedSample,
    Confirmed,
    tuned_lambda,
    wilson_interval,
)


class Constants(NamedTuple):
    """The tuned constants. `python -m benchmarks.pooling_constants` fits them on the real suite."""

    # The prior median of the gaps' variance between groups, and of the square of their bias.
    gap_variance: float = 0.08
    # The estimate weighs each point of the grid by its total variance to the power of minus this,
    # or a quantifier that is right would only gain noise. The interval is not shrunk in this way.
    shrinkage: float = 3.0
    # The part of the variance between groups that like groups share. It is an even split and not
    # fitted, since the suite can hardly tell one value from another.
    pattern_share: float = 0.5
    # The prior chance that a group is odd: the least at which such groups are covered.
    odd_chance: float = 0.05


FITTED = Constants()
# With fewer checked groups, the variance between them cannot be judged, and each stands alone.
FEWEST_GROUPS = 4
# The grid spans a vague log-normal prior: from a 120th of the median variance to 120 times it.
_LOG_DEVIATION = 2.0
_BETWEEN_SCORES = np.linspace(-2.4, 2.4, 9)
_BIAS_SCORES = np.linspace(-2.4, 2.4, 5)
# A model that was trained on the checked rows shares their noise, so its gaps are small on average
# however far off it is. The common bias then has a prior so wide that the labels alone decide it.
_VAGUE_BIAS_VARIANCE = 1.0
# Such a model's `gap_variance`. On PHMRC with an SVM's answers, twice this only widens intervals.
_OWN_GAP_VARIANCE = 0.04
# An odd group's prior counts for as many labels as a uniform one.
_LABELS_OF_A_VAGUE_PRIOR = 2
# More labels leave no error to speak of, and only make the beta functions slow and inexact.
_MOST_LABELS = 1e7
# These bound the number of features.
_MOST_WAVES = 10
_MOST_NAMES = 60


class _Labels(NamedTuple):
    """Shares, and how many labels alone would be as precise. The two arrays have one shape."""

    shares: np.ndarray
    n_labels: np.ndarray

    def of_measure(self, number: int) -> "_Labels":
        return _Labels(self.shares[:, number], self.n_labels[:, number])

    def joined(self, other: "_Labels") -> "_Labels":
        """Return the beta posterior, from a beta prior and a group's labels."""
        count = self.n_labels + other.n_labels
        shares = (self.n_labels * self.shares + other.n_labels * other.shares) / count
        return _Labels(shares.clip(1e-9, 1 - 1e-9), count)

    def log_likelihood(self, labels: "_Labels") -> np.ndarray:
        """Return the beta-binomial one of a group's labels under this prior, less a constant."""
        alpha = self.n_labels * self.shares
        beta = self.n_labels - alpha
        hits = labels.n_labels * labels.shares.clip(0, 1)
        return betaln(alpha + hits, beta + labels.n_labels - hits) - betaln(alpha, beta)


class PooledEstimate(NamedTuple):
    """The result of `fay_herriot`. Its arrays are (groups, measures), but for the loadings."""

    shares: np.ndarray
    if_alike: _Labels  # the posterior of step 3
    if_odd: _Labels  # the group's own estimate
    odd_chances: np.ndarray  # given the labels
    confirmed: Confirmed
    loadings: np.ndarray  # (measures, groups, effects): on the errors of the shared effects

    def bounds(self, level: float) -> np.ndarray:
        """Return the lower and the upper bounds, (2, groups, measures).

        They span two intervals: the pooled one, and the group's own. The likelier case has the
        full level. The other may miss more often the less likely it is, and in the end drops out.
        """
        tail = (1 - level) / 2
        pooled_tails = tail / (2 - 2 * self.odd_chances).clip(1e-9, 1)
        own_tails = tail / (2 * self.odd_chances).clip(1e-9, 1)
        pooled = _binomial_interval(self.if_alike, pooled_tails.clip(max=0.5))
        own_levels = (1 - 2 * own_tails).clip(0)
        own = wilson_interval(self.if_odd.shares, self.if_odd.n_labels.clip(1e-9), own_levels)
        pooled = np.where(pooled_tails < 0.5, pooled, self.shares)
        own = np.where(own_tails < 0.5, own, self.shares)
        lower = np.min([pooled[0], own[0], self.shares], axis=0)
        upper = np.max([pooled[1], own[1], self.shares], axis=0)
        return self.confirmed.possible_bounds(np.stack([lower, upper]))

    def draws(self, level: float, rng: np.random.Generator) -> np.ndarray:
        """Return joint errors (draws, groups, measures), on the scale of the half widths.

        Groups share the errors of the regression's effects. Measures are independent.
        """
        n_measures, n_groups, n_effects = self.loadings.shape
        own_part = np.sqrt((1 - np.square(self.loadings).sum(axis=2, keepdims=True)).clip(0))
        errors = self.loadings @ rng.normal(size=(n_measures, n_effects, DRAWS))
        errors += own_part * rng.normal(size=(n_measures, n_groups, DRAWS))
        half_widths = np.ptp(self.bounds(level), axis=0) / 2
        means = _mixed(self.if_alike.shares, self.if_odd.shares, self.odd_chances)
        means = means.clip(self.confirmed.shares, self.confirmed.shares + self.confirmed.unchecked)
        shrinkage_bias = ndtri((1 + level) / 2) * (self.shares - means)
        return errors.T * half_widths + shrinkage_bias


class _Direct(NamedTuple):
    """What each group's checked rows say, as (groups, measures). It is 0 where there are none."""

    common: _Labels  # the estimates with one λ for all groups
    own: _Labels  # the estimates with each group's own λ
    misfit: np.ndarray  # the log likelihood of the rows under their own λ, over the common one
    unexplained: np.ndarray  # (measures,): the part of a label's variance that the posteriors leave
    overall: np.ndarray  # (measures,): the share over all checked groups


class _Grid(NamedTuple):
    """The variances that are tried. Each field is (points,)."""

    between_variance: np.ndarray
    bias_variance: np.ndarray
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
    rough_share: np.ndarray  # the p in √(p(1 - p))
    direct: _Labels
    # The gap also varies because a group has only so many rows, whose labels the posteriors do not
    # wholly explain.
    finite_population_variance: np.ndarray

    @property
    def unit(self) -> np.ndarray:
        return np.sqrt(self.rough_share * (1 - self.rough_share))


def fay_herriot(
    samples: Mapping[int, CheckedSample],
    by_model: np.ndarray,
    sizes: np.ndarray,
    patterns: np.ndarray,
    class_weights: np.ndarray,
    constants: Constants = FITTED,
) -> PooledEstimate:
    """Estimate every group's shares from the checked rows of all groups.

    Args:
        samples: the checked rows, by group number. Some groups may have none.
        by_model: the quantifier's estimates (groups, classes).
        sizes: each group's effective number of rows (groups,).
        patterns: what like groups share, from `group_features` (groups, features).
        class_weights: (classes, measures). The first measures are the classes themselves, and each
            further one weighs the classes from 0 to 1.
    """
    n_classes = len(class_weights)
    direct = _direct_estimates(samples, class_weights, len(sizes))
    measures = _measures(direct, by_model @ class_weights, sizes)
    design = np.column_stack([np.ones(len(sizes)), patterns])  # the first feature is the bias
    grid = _grid(constants.gap_variance, any(each.trained_the_model for each in samples.values()))

    def regress(measure: _Measure) -> _Regression:
        return _regress_gaps(measure, design, grid, constants)

    # The classes' gaps tend to be of one size, so they share their likelihood, in which the last
    # class adds nothing new. Each is regressed twice, since all would not fit in memory together.
    of_classes = np.mean([regress(each).log_likelihood for each in measures[:n_classes]], axis=0)

    shrunk, posteriors, odd_chances, loadings = [], [], [], []
    for number, measure in enumerate(measures):
        regression = regress(measure)
        # A sum of classes may err in a way of its own, so it stands in for one of them.
        own = of_classes if number < n_classes else regression.log_likelihood
        log_weights = grid.log_prior + (n_classes - 2) * of_classes + own
        prior = _prior(measure, regression, softmax(log_weights))
        posterior = prior.joined(measure.direct)
        misfit = direct.misfit[:, number]
        odd_chance = _odd_chance(prior, measure.direct, misfit, constants)

        tilted = softmax(log_weights - constants.shrinkage * _log_variance(measure, grid))
        tight = _prior(measure, regression, tilted)
        odd_if_tight = _odd_chance(tight, measure.direct, misfit, constants)
        own_shares = direct.own.shares[:, number]
        shrunk.append(_mixed(tight.joined(measure.direct).shares, own_shares, odd_if_tight))
        posteriors.append(posterior)
        odd_chances.append(odd_chance)
        weight_of_others = (1 - odd_chance) * prior.n_labels / posterior.n_labels
        effects = design @ _covariance_root(regression, softmax(log_weights))
        loadings.append(_loadings(posterior, (weight_of_others * measure.unit)[:, None] * effects))

    if_alike = _Labels(*np.array(posteriors).transpose(1, 2, 0))
    if_alike.shares[:, :n_classes] /= if_alike.shares[:, :n_classes].sum(axis=1, keepdims=True)
    shares = np.transpose(shrunk[:n_classes])
    confirmed = _confirmed(samples, sizes, n_classes)
    return PooledEstimate(
        shares=confirmed.nearest_shares(shares / shares.sum(axis=1, keepdims=True)) @ class_weights,
        if_alike=if_alike,
        if_odd=direct.own,
        odd_chances=np.transpose(odd_chances),
        confirmed=confirmed._replace(shares=confirmed.shares @ class_weights),
        loadings=np.array(loadings),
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


def _measures(direct: _Direct, by_model: np.ndarray, sizes: np.ndarray) -> list[_Measure]:
    """Gather each measure's figures, given the quantifier's estimates (groups, measures)."""
    # The quantifier's estimate alone could be 0, and then no label would move it.
    rough = (by_model + direct.overall) / 2
    return [
        _Measure(
            by_model=by_model[:, number],
            rough_share=rough[:, number].clip(1e-6, 1 - 1e-6),
            direct=direct.common.of_measure(number),
            finite_population_variance=direct.unexplained[number] / sizes,
        )
        for number in range(by_model.shape[1])
    ]


def _direct_estimates(
    samples: Mapping[int, CheckedSample], class_weights: np.ndarray, n_groups: int
) -> _Direct:
    """Step 1: each group's prediction-powered estimate, with the common λ and with its own."""

    def of_all_groups(of_checked: np.ndarray) -> np.ndarray:
        values = np.zeros((n_groups, class_weights.shape[1]))
        values[list(samples)] = of_checked
        return values

    common_lambda = tuned_lambda(list(samples.values()))
    lambdas = np.array([[common_lambda, tuned_lambda([each])] for each in samples.values()])
    measured = [sample.of_measures(class_weights) for sample in samples.values()]
    rows = np.array([[sample.effective_rows] for sample in measured])
    y_means = np.array([sample.y_mean for sample in measured])
    f_gaps = np.array([sample.f_gap for sample in measured])
    variance_factors = np.array([[sample.variance_factor] for sample in measured])
    label_squares = rows * y_means * (1 - y_means)
    common_squares, own_squares = np.stack(
        [
            np.square(sample.y - both[:, None, None] * sample.f).sum(axis=1)
            for sample, both in zip(measured, lambdas, strict=True)
        ],
        axis=1,
    )

    def labels(shares: np.ndarray, squares: np.ndarray) -> _Labels:
        count = (label_squares + PRIOR_SQUARES) / (squares * variance_factors)
        return _Labels(of_all_groups(shares), of_all_groups(count.clip(max=_MOST_LABELS)))

    unexplained = common_squares.sum(axis=0) + PRIOR_SQUARES
    unexplained /= label_squares.sum(axis=0) + PRIOR_SQUARES
    common_shares = y_means + lambdas[:, :1] * f_gaps
    own_shares = (y_means + lambdas[:, 1:] * f_gaps).clip(0, 1)
    squares_ratio = (common_squares + PRIOR_SQUARES) / (own_squares + PRIOR_SQUARES)
    return _Direct(
        common=labels(common_shares, common_squares + PRIOR_SQUARES * unexplained),
        own=labels(own_shares, own_squares + PRIOR_SQUARES),
        misfit=of_all_groups(rows / 2 * np.log(squares_ratio)),
        unexplained=unexplained,
        overall=((rows * common_shares.clip(0, 1)).sum(axis=0) + 0.5) / (rows.sum() + 1),
    )


def _confirmed(
    samples: Mapping[int, CheckedSample], sizes: np.ndarray, n_classes: int
) -> Confirmed:
    """Return what is confirmed of every group's classes."""
    nothing = (Confirmed(np.zeros(n_classes), np.ones(1), np.array([1 / size])) for size in sizes)
    by_group = dict(enumerate(nothing)) | {group: each.confirmed for group, each in samples.items()}
    return Confirmed(*map(np.array, zip(*by_group.values(), strict=True)))


def _grid(median_variance: float, is_trained_on_labels: bool) -> _Grid:
    if is_trained_on_labels:
        return _Grid(
            between_variance=_OWN_GAP_VARIANCE * np.exp(_LOG_DEVIATION * _BETWEEN_SCORES),
            bias_variance=np.full(len(_BETWEEN_SCORES), _VAGUE_BIAS_VARIANCE),
            log_prior=-(_BETWEEN_SCORES**2) / 2,
        )
    between_scores, bias_scores = np.transpose(list(product(_BETWEEN_SCORES, _BIAS_SCORES)))
    return _Grid(
        between_variance=median_variance * np.exp(_LOG_DEVIATION * between_scores),
        bias_variance=median_variance * np.exp(_LOG_DEVIATION * bias_scores),
        log_prior=-(between_scores**2 + bias_scores**2) / 2,
    )


def _regress_gaps(
    measure: _Measure, design: np.ndarray, grid: _Grid, constants: Constants
) -> _Regression:
    """Step 2: regress the observed gaps on the design, under the grid's priors."""
    n_patterns = design.shape[1] - 1
    pattern_share = constants.pattern_share if n_patterns else 0.0
    prior_variances = [grid.bias_variance]
    prior_variances += [grid.between_variance * pattern_share] * n_patterns
    unpatterned = grid.between_variance * (1 - pattern_share)
    return _ridge_regression(
        gaps=(measure.direct.shares - measure.by_model) / measure.unit,
        precisions=measure.direct.n_labels,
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


def _prior(measure: _Measure, regression: _Regression, grid_weights: np.ndarray) -> _Labels:
    """Step 3: make a beta prior of the other groups' prediction."""
    gap = grid_weights @ regression.means
    gap_variance = grid_weights @ (regression.variances + np.square(regression.means - gap))
    rough = measure.rough_share
    # A gap can lead out of the unit interval, where no beta prior has its mean.
    mean = (measure.by_model + measure.unit * gap).clip(rough / 10, 1 - (1 - rough) / 10)
    variance = measure.unit**2 * gap_variance
    return _Labels(mean, (mean * (1 - mean) / variance - 1).clip(1))


def _log_variance(measure: _Measure, grid: _Grid) -> np.ndarray:
    """For step 4: return the log of a gap's whole variance at each point of the grid."""
    finite_population = measure.finite_population_variance.mean()
    return np.log(grid.between_variance + grid.bias_variance + finite_population)


def _odd_chance(
    prior: _Labels, direct: _Labels, misfit: np.ndarray, constants: Constants
) -> np.ndarray:
    """Step 5: return the chance that each group is odd, or 0 if it has no labels.

    Labels can contradict the pool in two ways. Their share may be far from the prior's, or they may
    follow the rows' posteriors less than other groups' labels do.
    """
    vague = prior._replace(n_labels=np.full_like(prior.n_labels, _LABELS_OF_A_VAGUE_PRIOR))
    evidence = vague.log_likelihood(direct) - prior.log_likelihood(direct) + misfit
    return np.where(direct.n_labels > 0, expit(logit(constants.odd_chance) + evidence), 0)


def _mixed(if_alike: np.ndarray, if_odd: np.ndarray, odd_chances: np.ndarray) -> np.ndarray:
    """Return the pooled shares, moved towards a group's own as it grows likelier odd than not.

    A median does much the same. A mean would give every usual group some of its labels' noise.
    """
    weights = (2 * odd_chances - 1).clip(0)
    return (1 - weights) * if_alike + weights * if_odd


def _binomial_interval(posterior: _Labels, tails: np.ndarray) -> np.ndarray:
    """Return Clopper and Pearson's bounds (2, ...), with half a hit fewer.

    That lengthens the tails towards 0 and 1, which a prior of unsure strength leaves too light.
    """
    hits = posterior.shares * (posterior.n_labels + 1)
    misses = posterior.n_labels + 1 - hits
    lower = betaincinv((hits - 0.5).clip(1e-9), misses + 1, tails)
    upper = 1 - betaincinv((misses - 0.5).clip(1e-9), hits + 1, tails)
    return np.stack([lower, upper])


def _loadings(posterior: _Labels, shared_errors: np.ndarray) -> np.ndarray:
    """Return how each group's standardised error follows the effects' errors: (groups, effects).

    Totals and changes need this, since groups that rest on the same effects err together.

    Args:
        shared_errors: the same in units of a share.
    """
    variance = posterior.shares * (1 - posterior.shares) / (posterior.n_labels + 1)
    deviation = np.maximum(np.sqrt(variance), np.linalg.norm(shared_errors, axis=1))
    return shared_errors / deviation[:, None]


def _covariance_root(regression: _Regression, grid_weights: np.ndarray) -> np.ndarray:
    """Return a square root of the effects' covariance over the whole grid: (features, features)."""
    centred = regression.effects - grid_weights @ regression.effects
    within = np.tensordot(grid_weights, regression.covariances, 1)
    between = centred.T * grid_weights @ centred
    values, vectors = np.linalg.eigh(within + between)
    return vectors * np.sqrt(values.clip(0))
