"""DQN's tuplets: small sets of documents, of which training sees only the class shares."""

from functools import partial

import numpy as np
from numpy.random import Generator

from qbench.sampling.samples import largest_remainder, with_counts, zipf_shares

SKEW_LEVELS = 10


def training_tuplets(
    labels: np.ndarray,
    n_classes: int,
    strategy: str,
    size: int,
    rng: Generator,
    max_skew: float = 1.0,
    shuffle_ranks: bool = True,
) -> np.ndarray:
    """One epoch of floor(rows / size) tuplets, and at least one: (tuplets, size) row indices.

    Strategy `r` cuts a shuffle, `z` draws Zipf shares, and `u` draws uniformly from the simplex.
    """
    count = max(1, len(labels) // size)
    if strategy == "r":
        return _deal(np.arange(len(labels)), count * size, rng).reshape(count, size)
    if strategy == "z":
        skews = rng.integers(1, SKEW_LEVELS + 1, count) * max_skew / SKEW_LEVELS
        shares = zipf_shares(skews, n_classes)
        if shuffle_ranks:
            shares = rng.permuted(shares, axis=1)
    else:
        shares = rng.dirichlet(np.ones(n_classes), count)
    return with_counts(labels, largest_remainder(shares, size), rng, partial(_deal, rng=rng))


def real_tuplets(samples: list[np.ndarray], count: int, size: int, rng: Generator) -> np.ndarray:
    """(count, size) rows. Every other tuplet is from one sample, and the rest are from two."""
    tuplets = np.empty((count, size), np.int64)
    for number, (first, second) in enumerate(rng.integers(len(samples), size=(count, 2))):
        cut = size // 2 if number % 2 else size
        tuplets[number] = np.append(
            _deal(samples[first], cut, rng), _deal(samples[second], size - cut, rng)
        )
    return rng.permuted(tuplets, axis=1)


def partitions(sample_size: int, size: int, repeats: int, rng: Generator) -> np.ndarray:
    """The tuplets of `repeats` random partitions of a sample: (tuplets, size) positions in it.

    A sample smaller than a tuplet is repeated to fill one.
    """
    used = max(1, sample_size // size) * size
    positions = np.arange(sample_size, dtype=np.int32)
    return np.concatenate([_deal(positions, used, rng) for _ in range(repeats)]).reshape(-1, size)


def _deal(rows: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Draw without replacement, and reshuffle whenever the rows run out."""
    decks = np.tile(rows, (-(-count // len(rows)), 1))
    return rng.permuted(decks, axis=1).ravel()[:count]
