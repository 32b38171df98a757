"""What all sampling shares: seeded generators, class shares, and rounding them to counts."""

import zlib
from collections.abc import Callable

import numpy as np
from numpy.random import Generator

Draw = Callable[[np.ndarray, int], np.ndarray]


def generator(seed: int, purpose: str, *more: int) -> Generator:
    """A random stream of its own for each purpose, so that one use never shifts another."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *more])


def class_shares(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(labels, minlength=n_classes) / len(labels)


def zipf_shares(skews: np.ndarray, n_classes: int) -> np.ndarray:
    """p_i = i^-z / sum_j j^-z for each skew z: (samples,) -> (samples, classes)."""
    weights = np.arange(1.0, n_classes + 1) ** -np.asarray(skews, dtype=float)[:, None]
    return weights / weights.sum(axis=1, keepdims=True)


def largest_remainder(shares: np.ndarray, size: int) -> np.ndarray:
    """Round each row of shares to counts that sum to `size`."""
    exact = np.round(shares * size, 9)
    counts = np.floor(exact).astype(np.int64)
    rank = np.argsort(np.argsort(counts - exact, axis=-1, kind="stable"), axis=-1)
    return counts + (rank < size - counts.sum(axis=-1, keepdims=True))


def with_counts(labels: np.ndarray, counts: np.ndarray, rng: Generator, draw: Draw) -> np.ndarray:
    """Row indices (samples, size) with the given class counts. `draw` takes from a class's rows.

    They are shuffled in each sample, or concatenation would read the labels off the positions.
    """
    classes = np.tile(np.arange(counts.shape[1], dtype=np.int16), len(counts))
    slots = rng.permuted(np.repeat(classes, counts.ravel()).reshape(len(counts), -1), axis=1)
    indices = np.empty(slots.shape, dtype=np.int32)
    for label, total in enumerate(counts.sum(axis=0)):
        indices[slots == label] = draw(np.flatnonzero(labels == label), total)
    return indices


def with_replacement(labels: np.ndarray, counts: np.ndarray, rng: Generator) -> np.ndarray:
    return with_counts(labels, counts, rng, rng.choice)


def shifted_samples(
    labels: np.ndarray, n_classes: int, samples: int, size: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Validation samples, uniform on the simplex and drawn with replacement: (indices, shares)."""
    counts = largest_remainder(rng.dirichlet(np.ones(n_classes), samples), size)
    return with_replacement(labels, counts, rng), counts / size


def is_constant(true: np.ndarray, estimated: np.ndarray) -> bool:
    """Whether estimates (samples, classes) move less than a fiftieth as much as the truth."""
    return bool(50 * estimated.std(axis=0).sum() < true.std(axis=0).sum() - 1e-9)
