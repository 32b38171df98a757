"""Tuplet generation (Section 4.2).

A tuplet is a set of m documents, given here as m row numbers. Each generator for training returns
one epoch's tuplets as an array (tuplets, m). An epoch has floor(rows / m) of them (Algorithm 1,
line 2).

Departure: fewer than m rows still give one tuplet, in which rows repeat. No preset undoes this.
"""

import math
from functools import partial

import numpy as np
from numpy.random import Generator

from qbench.sampling.samples import largest_remainder, with_counts, zipf_shares

# Section 5.3 trains on z = 0.1, 0.2, ..., 1.
_SKEW_LEVELS = 10


def random_tuplets(n_rows: int, size: int, rng: Generator) -> np.ndarray:
    """The random selection strategy: shuffle the rows, and cut them into tuplets.

    No row is used twice, and those left over after the last whole tuplet are not used. Every
    tuplet's shares lie close to those of the whole set.

    Args:
        n_rows: how many rows there are to choose from.
        size: m, the rows in a tuplet.
        rng: the source of the shuffle.
    """
    count = _tuplets_in(n_rows, size)
    return _deal(np.arange(n_rows, dtype=np.int32), count * size, rng).reshape(count, size)


def zipf_tuplets(
    labels: np.ndarray,
    n_classes: int,
    size: int,
    rng: Generator,
    max_skew: float = 1.0,
    shuffle_ranks: bool = True,
) -> np.ndarray:
    """The Zipf distribution selection strategy: tuplets whose shares are skewed on purpose.

    Each tuplet draws a skew z, and takes this many documents from the class of rank i (Equation 6):

        num_i = m i^-z / Σ_j j^-z

    The paper prints the sum over j^z, but only j^-z makes the counts add up to m.

    Departure: the paper does not say which class has which rank. With fixed ranks the first class
    is the largest in every tuplet, so by default each tuplet ranks the classes at random.
    `--preset paper` fixes them in class order.

    Args:
        labels: (rows,) class numbers.
        n_classes: |C|.
        size: m, the rows in a tuplet.
        rng: the source of skews, ranks and rows.
        max_skew: the largest z. It is drawn from ten even steps up to this; z = 0 would give equal
            shares.
        shuffle_ranks: whether each tuplet ranks the classes anew.
    """
    count = _tuplets_in(len(labels), size)
    skews = rng.integers(1, _SKEW_LEVELS + 1, count) * max_skew / _SKEW_LEVELS
    shares = zipf_shares(skews, n_classes)
    if shuffle_ranks:
        shares = rng.permuted(shares, axis=1)
    return _with_shares(labels, shares, size, rng)


def uniform_tuplets(labels: np.ndarray, n_classes: int, size: int, rng: Generator) -> np.ndarray:
    """Tuplets whose shares are uniform on the simplex. This strategy is not in the paper.

    The arguments are those of `zipf_tuplets`.
    """
    shares = rng.dirichlet(np.ones(n_classes), _tuplets_in(len(labels), size))
    return _with_shares(labels, shares, size, rng)


def real_tuplets(samples: list[np.ndarray], count: int, size: int, rng: Generator) -> np.ndarray:
    """Tuplets from real samples, for dqn-s-*. This strategy is not in the paper.

    Even-numbered tuplets come from one sample. Odd-numbered ones take half their rows from each of
    two, which gives shares between those of the samples.

    Args:
        samples: the row numbers of each sample.
        count: how many tuplets to make.
        size: m, the rows in a tuplet.
        rng: the source of samples and rows.
    """
    tuplets = np.empty((count, size), np.int64)
    for number, (first, second) in enumerate(rng.integers(len(samples), size=(count, 2))):
        from_first = size // 2 if number % 2 else size
        tuplets[number, :from_first] = _deal(samples[first], from_first, rng)
        tuplets[number, from_first:] = _deal(samples[second], size - from_first, rng)
    return rng.permuted(tuplets, axis=1)


def partitions(sample_size: int, size: int, repeats: int, rng: Generator) -> np.ndarray:
    """The tuplets for testing: random selection, `repeats` times (Algorithm 2, lines 2 and 3).

    Returns:
        (repeats × floor(sample_size / size), size) positions in the sample.
    """
    return np.concatenate([random_tuplets(sample_size, size, rng) for _ in range(repeats)])


def class_shares(labels: np.ndarray, n_classes: int) -> np.ndarray:
    """P, the target of training: labels (tuplets, m) -> each tuplet's shares (tuplets, classes)."""
    count, size = labels.shape
    cells = np.arange(count)[:, None] * n_classes + labels  # in a flat table of tuplets × classes
    counts = np.bincount(cells.ravel(), minlength=count * n_classes)
    return counts.reshape(count, n_classes) / size


def _tuplets_in(n_rows: int, size: int) -> int:
    return max(1, n_rows // size)


def _with_shares(labels: np.ndarray, shares: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Round each tuplet's shares (tuplets, classes) to counts, and fill it from each class's rows.

    Departure: the paper uses a document at most once in an epoch, and does not say what happens
    when a class runs out. Here that class is shuffled and dealt again. No preset undoes this.
    """
    return with_counts(labels, largest_remainder(shares, size), rng, partial(_deal, rng=rng))


def _deal(rows: np.ndarray, count: int, rng: Generator) -> np.ndarray:
    """Draw `count` of the rows without replacement, and reshuffle whenever they run out."""
    decks = np.tile(rows, (math.ceil(count / len(rows)), 1))
    return rng.permuted(decks, axis=1).ravel()[:count]
