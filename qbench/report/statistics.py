"""Paired tests between methods that met the same test samples."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

# With five pairs, the least two-sided p-value of Wilcoxon's test is above 0.05.
FEWEST_WILCOXON_PAIRS = 6


class Paired(NamedTuple):
    unit: str  # "seeds", "samples", or "" if the two have nothing in common
    pairs: int
    t: float
    wilcoxon: float


def paired_test(first: pd.Series, second: pd.Series) -> Paired:
    """Two-sided p-values for errors indexed by (seed, fold, sample).

    Samples from one trained model say nothing about training noise, so with several seeds in
    common the pairs are the seeds' means.
    """
    differences = (first - second).dropna()
    if differences.empty:
        return Paired("", 0, np.nan, np.nan)
    seed_means = differences.groupby(level="seed").mean()
    unit, pairs = ("seeds", seed_means) if len(seed_means) > 1 else ("samples", differences)
    t = wilcoxon = np.nan
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # constant differences
        if len(pairs) > 1:
            t = stats.ttest_1samp(pairs.to_numpy(), 0).pvalue if pairs.any() else 1.0
        if len(pairs) >= FEWEST_WILCOXON_PAIRS:
            wilcoxon = stats.wilcoxon(pairs.to_numpy()).pvalue if pairs.any() else 1.0
    return Paired(unit, len(pairs), float(t), float(wilcoxon))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment. NaN stands for a test that was not made."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return adjusted
