"""Tests between methods that met the same samples, and their mean ranks over data sets."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

# With five pairs, the least two-sided p-value of Wilcoxon's test is above 0.05.
_FEWEST_WILCOXON_PAIRS = 6


class Paired(NamedTuple):
    paired_by: str  # "seeds"; "samples" with one seed in common; "" with none
    pairs: int
    p_t: float = np.nan
    p_one_seed: float = np.nan  # counts the samples' noise alone, so the real p is larger
    p_wilcoxon: float = np.nan
    margin: float = np.nan  # half the width of the log ratio's 95% interval


def paired_test(first: np.ndarray, second: np.ndarray) -> Paired:
    """Is the ratio of two mean errors 1? The errors are (samples, seeds), and NaN where not run.

    A t-test of the log ratio, from a two-way analysis of variance in which seeds and samples are
    both random effects. With its mean squares, the variance is
    (max(seeds, residual) + max(samples - residual, 0)) / cells, and the degrees of freedom are
    Satterthwaite's for those two terms.
    """
    pairs = np.where(np.isnan(first + second), np.nan, [first, second]) + 1e-12
    pairs = pairs[..., ~np.isnan(pairs[0]).all(axis=0)]
    if not pairs.size:
        return Paired("", 0)
    means = np.nanmean(pairs, axis=1, keepdims=True)
    # Each sample's part in its seed's log ratio, to first order.
    table = np.subtract(*(pairs / means + np.log(means)))
    table = table[~np.isnan(table).any(axis=1)]  # a fold that some seed has not finished
    samples, seeds = table.shape
    effect = table.mean() if table.size else np.nan
    by_sample = seeds * table.mean(axis=1).var(ddof=1) if samples > 1 else 0.0
    if seeds == 1:
        spread = (by_sample / samples, samples - 1)
        return Paired("samples", samples, p_one_seed=_p(effect, *spread), margin=_margin(*spread))
    if not samples:
        return Paired("", 0)
    seed_means = table.mean(axis=0)
    left = table - seed_means - table.mean(axis=1, keepdims=True) + effect
    residual = np.square(left).sum() / ((seeds - 1) * max(1, samples - 1))
    by_seed = max(samples * seed_means.var(ddof=1), residual, 1e-30)
    total = by_seed + max(by_sample - residual, 0)
    freedom = total**2 / (by_seed**2 / (seeds - 1) + (total - by_seed) ** 2 / max(1, samples - 1))
    spread = (total / table.size, freedom)
    p_wilcoxon = _signed_rank(seed_means)
    return Paired("seeds", seeds, _p(effect, *spread), np.nan, p_wilcoxon, _margin(*spread))


def margin_of_mean(values: pd.Series) -> float:
    """Half the width of Student's 95% interval for the mean. NaN for fewer than two values."""
    return _margin(values.var() / len(values), len(values) - 1) if len(values) > 1 else np.nan


def _margin(variance: float, freedom: float) -> float:
    return float(stats.t.ppf(0.975, freedom) * np.sqrt(variance))


def _p(effect: float, variance: float, freedom: float) -> float:
    return float(2 * stats.t.sf(abs(effect) / np.sqrt(variance + 1e-24), freedom))


def _signed_rank(seed_means: np.ndarray) -> float:
    if len(seed_means) < _FEWEST_WILCOXON_PAIRS:
        return np.nan
    return float(stats.wilcoxon(seed_means).pvalue) if seed_means.any() else 1.0


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. NaN stands for a test that was not made."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


class Ranking(NamedTuple):
    ranks: pd.Series  # each method's mean, from the best
    sets: int
    p: float
    critical_difference: float


def friedman(errors: pd.DataFrame) -> Ranking | None:
    """Do the methods (rows) rank alike over the data sets (columns)? Friedman's test, and the
    difference of mean ranks that Nemenyi's finds significant at 5% (Demšar 2006)."""
    methods, sets = errors.shape
    if methods < 3 or sets < 2 or (errors.nunique() == 1).all():
        return None
    p = stats.friedmanchisquare(*errors.to_numpy()).pvalue
    q = stats.studentized_range.ppf(0.95, methods, np.inf) / np.sqrt(2)
    ranks = errors.rank().mean(axis=1).sort_values()
    return Ranking(ranks, sets, float(p), q * np.sqrt(methods * (methods + 1) / 6 / sets))


def mean_ranks(summary: pd.DataFrame, metric: str) -> pd.Series:
    """Each contender's mean rank over the data sets, by the variant that stands for it."""
    return _errors_by_set(summary, metric).rank().mean(axis=1)


def ranking(summary: pd.DataFrame, metric: str) -> Ranking | None:
    return friedman(_errors_by_set(summary, metric))


def _errors_by_set(summary: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Of the contenders that ran on every problem where two met. The uniform guess is none."""
    rows = summary[summary["method"] != "uniform"].reset_index()
    rows = rows[rows.duplicated("problem", keep=False)]
    errors = rows.pivot(index="leader", columns="problem", values=metric).dropna()
    return errors.T.groupby(rows.groupby("problem")["dataset"].first()).mean().T.round(12)
