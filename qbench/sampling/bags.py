"""Disjoint bags of training rows, and their class shares."""

from typing import Any

import numpy as np

from qbench.sampling.draws import generator


def bag_of_row(
    kind: str, labels: np.ndarray, size: int, seed: int, vectors: Any = None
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
        order = np.concatenate(_bisected(vectors, np.arange(len(labels)), size, rng))
    bags = np.empty(len(labels), dtype=np.int64)
    bags[order] = np.arange(len(labels)) // size
    return bags


def shares_of_bags(bags: np.ndarray, labels: np.ndarray, n_classes: int) -> np.ndarray:
    counts = np.bincount(bags * n_classes + labels, minlength=(bags.max() + 1) * n_classes)
    return counts.reshape(-1, n_classes) / np.bincount(bags)[:, None]


def _skewed_order(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Give each class its own random weight in each bag, and send its rows by those weights."""
    bags = -(-len(labels) // size)
    place = np.empty(len(labels))
    weights = rng.dirichlet(np.ones(labels.max() + 1), bags)
    for label, own in enumerate(weights.T):
        rows = np.flatnonzero(labels == label)
        place[rows] = rng.choice(bags, len(rows), p=own / own.sum()) + rng.random(len(rows))
    return np.argsort(place)


def _bisected(vectors: Any, rows: np.ndarray, size: int, rng: np.random.Generator) -> list[Any]:
    """Halve along the leading principal direction, at a multiple of `size`, until bags remain."""
    if len(rows) <= size:
        return [rows]
    own, scores = vectors[rows], rng.standard_normal(len(rows))
    for _ in range(8):  # power iteration; centring the scores centres the data without copying it
        scores = own @ (own.T @ (scores - scores.mean()))
        scores /= np.abs(scores).max() or 1
    ordered, cut = rows[np.argsort(scores)], -(-len(rows) // size) // 2 * size
    return _bisected(vectors, ordered[:cut], size, rng) + _bisected(
        vectors, ordered[cut:], size, rng
    )
