"""Errors between true and estimated shares. The last axis is the class; the others are kept."""

import numpy as np
from numpy.typing import ArrayLike

from qbench.base.notices import InputError

__all__ = ["kld", "mae", "nmd", "rmae"]


def mae(true: ArrayLike, estimated: ArrayLike) -> np.ndarray:
    """Mean over classes of |p - p̂|."""
    p, q = _checked(true, estimated)
    return np.abs(p - q).mean(axis=-1)


def rmae(true: ArrayLike, estimated: ArrayLike, sample_size: ArrayLike) -> np.ndarray:
    """Mean over classes of |p - p̂| / p, both smoothed as in LeQua."""
    p, q = (_smoothed(shares, sample_size) for shares in _checked(true, estimated))
    return (np.abs(p - q) / p).mean(axis=-1)


def kld(true: ArrayLike, estimated: ArrayLike, sample_size: ArrayLike) -> np.ndarray:
    """Sum over classes of p ln(p / p̂), both smoothed as in LeQua."""
    p, q = (_smoothed(shares, sample_size) for shares in _checked(true, estimated))
    return (p * np.log(p / q)).sum(axis=-1)


def nmd(true: ArrayLike, estimated: ArrayLike) -> np.ndarray:
    """For ordered classes: the mean of |P - P̂| over the C - 1 cumulative shares (Sakai 2018)."""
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
