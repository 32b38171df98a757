"""Errors between true prevalences p and estimates p̂, over C classes.

The last axis is the class, and the others broadcast. Each function gives one error a sample, so the
mean of its result is the figure that papers report.
"""

import numpy as np
from numpy.typing import ArrayLike

from qbench.base.notices import InputError

__all__ = ["interval_score", "kld", "macro_nmd", "mae", "nmd", "rae", "rmae"]


def mae(true: ArrayLike, estimated: ArrayLike) -> np.ndarray:
    """Absolute error (AE): (1/C) Σ_c |p_c - p̂_c|. LeQua calls its mean over samples MAE.

    Args:
        true: prevalences (..., classes) that sum to 1.
        estimated: prevalences (..., classes) that sum to 1.

    Returns:
        Errors (...), from 0 to 2/C.
    """
    p, q = _checked(true, estimated)
    return np.abs(p - q).mean(axis=-1)


def rmae(true: ArrayLike, estimated: ArrayLike, sample_size: ArrayLike) -> np.ndarray:
    """Relative absolute error (RAE): (1/C) Σ_c |p_c - p̂_c| / p_c.

    Both are first smoothed to (p + ε) / (1 + Cε) with ε = 1/2n, as in LeQua, so that an absent
    class gives a finite error. LeQua ranks by its mean over samples (MRAE).

    Args:
        true: prevalences (..., classes) that sum to 1.
        estimated: prevalences (..., classes) that sum to 1.
        sample_size: n, the documents in a sample: one number, or one a sample (...).

    Returns:
        Errors (...), from 0.
    """
    p, q = (_smoothed(shares, sample_size) for shares in _checked(true, estimated))
    return (np.abs(p - q) / p).mean(axis=-1)


rae = rmae  # the field's name


def kld(true: ArrayLike, estimated: ArrayLike, sample_size: ArrayLike) -> np.ndarray:
    """Kullback-Leibler divergence (KLD): Σ_c p_c ln(p_c / p̂_c).

    Both are first smoothed to (p + ε) / (1 + Cε) with ε = 1/2n, as in LeQua.

    Args:
        true: prevalences (..., classes) that sum to 1.
        estimated: prevalences (..., classes) that sum to 1.
        sample_size: n, the documents in a sample: one number, or one a sample (...).

    Returns:
        Divergences (...), in nats.
    """
    p, q = (_smoothed(shares, sample_size) for shares in _checked(true, estimated))
    return (p * np.log(p / q)).sum(axis=-1)


def nmd(true: ArrayLike, estimated: ArrayLike) -> np.ndarray:
    """Normalised match distance (NMD), for ordered classes: Σ_c |P_c - P̂_c| / (C - 1).

    P and P̂ are the cumulative prevalences, so this is the earth mover's distance with equal steps
    between classes (see Bunse, Moreo, Sebastiani and Senz 2024).

    Args:
        true: prevalences (..., classes) that sum to 1, in the classes' order.
        estimated: prevalences (..., classes) that sum to 1, in the same order.

    Returns:
        Errors (...), from 0 to 1.
    """
    p, q = _checked(true, estimated)
    return np.abs(np.cumsum(p - q, axis=-1)[..., :-1]).mean(axis=-1)


def macro_nmd(true: ArrayLike, estimated: ArrayLike) -> np.ndarray:
    """Each sample's part in LeQua's macro-averaged NMD, which is the mean of the result.

    Samples fall into C - 1 bins by their true mean class: [1, 2), [2, 3) and so on, for classes
    from 1. The figure is the mean of the bins' mean NMD, in which an empty bin counts as 0.

    Args:
        true: prevalences (samples, classes) that sum to 1, in the classes' order.
        estimated: prevalences (samples, classes) that sum to 1, in the same order.

    Returns:
        NMD (samples,), weighted by samples / ((C - 1) × the samples in its bin).
    """
    errors, p = nmd(true, estimated), np.asarray(true, dtype=float)
    count = p.shape[-1] - 1
    means = np.broadcast_to(p @ np.arange(count + 1), errors.shape)
    bins = (means + 1e-9).astype(int).clip(max=count - 1)
    return errors * errors.size / (count * np.bincount(bins.ravel())[bins])


def interval_score(
    true: ArrayLike, lower: ArrayLike, upper: ArrayLike, level: float = 0.95
) -> np.ndarray:
    """The class mean of an interval's width, plus 2 / (1 - level) times any miss.

    The true quantiles have the least expected score (Gneiting and Raftery 2007), so an interval
    gains neither by being too wide nor by being too narrow.

    Args:
        true: prevalences (..., classes).
        lower: bounds (..., classes).
        upper: bounds (..., classes).
        level: the coverage that the intervals claim.

    Returns:
        Scores (...). The interval from 0 to 1 scores 1.
    """
    p, low, high = (np.asarray(each, dtype=float) for each in (true, lower, upper))
    if not 0 < level < 1 or not (low <= high + 1e-9).all():
        raise InputError("The level must lie between 0 and 1, and no lower bound above its upper.")
    miss = np.maximum(low - p, p - high).clip(0)
    return (high - low + 2 / (1 - level) * miss).mean(axis=-1)


def _checked(true: ArrayLike, estimated: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    p, q = np.asarray(true, dtype=float), np.asarray(estimated, dtype=float)
    if p.ndim == 0 or p.shape[-1:] != q.shape[-1:]:
        raise InputError(f"Shares need one value a class, but the shapes are {p.shape}, {q.shape}.")
    for shares in (p, q):
        if not ((shares >= -1e-6).all() and (np.abs(shares.sum(axis=-1) - 1) < 0.011).all()):
            raise InputError("Shares must be finite, not negative, and sum to 1 in every sample.")
    return p, q


def _smoothed(shares: np.ndarray, sample_size: ArrayLike) -> np.ndarray:
    """(p + e) / (1 + Ce) with e = 1 / 2n."""
    size = np.asarray(sample_size, dtype=float)[..., None]
    if not (size >= 1).all():
        raise InputError("The sample size must be at least 1.")
    epsilon = 1 / (2 * size)
    return (shares + epsilon) / (1 + shares.shape[-1] * epsilon)
