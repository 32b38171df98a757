"""Errors between true prevalences p and estimates p̂, over C classes.

The last axis is the class, and the others broadcast. Each function gives one error a sample, so the
mean of its result is the figure that papers report.
"""

import numpy as np
from numpy.typing import ArrayLike

from qbench.base.notices import InputError

__all__ = ["kld", "mae", "nmd", "rmae"]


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
