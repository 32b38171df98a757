"""Disjoint bags of training rows, and their class shares."""

import numpy as np
from numpy.random import Generator

from qbench.base.documents import Documents
from qbench.sampling.samples import generator


def bag_of_row(
    kind: str, labels: np.ndarray, size: int, seed: int, vectors: Documents | None = None
) -> np.ndarray:
    """Each row's bag number. Bags hold `size` rows, and the last one what is left.

    `random` cuts a shuffle, `skewed` draws each bag's shares uniformly from the simplex, and
    `clustered` puts similar `vectors` together without looking at labels.
    """
    rng = generator(seed, "bags")
    if kind == "random":
        order = rng.permutation(len(labels))
    elif kind == "skewed":
        order = _skewed_order(labels, size, rng)
    else:
        order = _bisected(vectors, np.arange(len(labels)), size, rng)
    return np.argsort(order) // size


def shares_of_bags(bags: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    counts = np.bincount(bags * n_classes + labels, minlength=(bags.max() + 1) * n_classes)
    return counts.reshape(-1, n_classes) / np.bincount(bags)[:, None]


def _skewed_order(labels: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Give each class its own random weight in each bag, and send its rows by those weights."""
    bags = -(-len(labels) // size)
    place = np.empty(len(labels))
    weights = rng.dirichlet(np.ones(labels.max() + 1), bags)
    for label, by_bag in enumerate(weights.T):
        rows = np.flatnonzero(labels == label)
        place[rows] = rng.choice(bags, len(rows), p=by_bag / by_bag.sum()) + rng.random(len(rows))
    return np.argsort(place)


def _bisected(vectors: Documents, rows: np.ndarray, size: int, rng: Generator) -> np.ndarray:
    """Halve along the leading principal direction, at a multiple of `size`, until bags remain."""
    if len(rows) <= size:
        return rows
    matrix, scores = vectors[rows], rng.standard_normal(len(rows))
    for _ in range(8):  # power iteration; centring the scores centres the data without copying it
        scores = matrix @ (matrix.T @ (scores - scores.mean()))
        scores /= np.abs(scores).max() or 1
    ordered, cut = rows[np.argsort(scores)], -(-len(rows) // size) // 2 * size
    return np.concatenate(
        [_bisected(vectors, half, size, rng) for half in np.split(ordered, [cut])]
    )
