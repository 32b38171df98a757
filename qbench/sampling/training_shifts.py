"""Shifts that are made by changing the training data: wrong labels, and a class left out."""

from collections.abc import Iterator

import numpy as np

from qbench.sampling.draws import generator
from qbench.sampling.protocols import Drawn
from qbench.sampling.samples import Batch


def with_noise(labels: np.ndarray, n_classes: int, chance: float, seed: int) -> np.ndarray:
    """Each label becomes any other with this chance. A larger one keeps a smaller one's flips."""
    rng = generator(seed, "label noise")
    is_flipped, steps = rng.random(len(labels)) < chance, rng.integers(1, n_classes, len(labels))
    return (labels + is_flipped * steps) % n_classes


def renumbered(labels: np.ndarray, hidden: int) -> np.ndarray:
    """Among the known classes. The hidden one is -1."""
    return np.where(labels == hidden, -1, labels - (labels > hidden))


def of_known_rows(drawn: Drawn, hidden: int) -> Drawn:
    """The same samples, whose truth is the known classes' shares of the known rows.

    Their shift is the hidden class's share. A sample of that class alone has no truth, and goes.
    """
    known = np.delete(drawn.shares, hidden, axis=1)
    is_kept = known.sum(axis=1) > 0

    def batches() -> Iterator[Batch]:
        for numbers, samples in drawn.batches:
            if is_kept[numbers].any():
                yield numbers[is_kept[numbers]], samples.part(is_kept[numbers])

    return Drawn(
        drawn.pool,
        None if drawn.labels is None else renumbered(drawn.labels, hidden),
        known[is_kept] / known[is_kept].sum(axis=1, keepdims=True),
        drawn.sizes[is_kept],
        drawn.shares[is_kept, hidden],
        batches(),
        None if drawn.groups is None else drawn.groups[is_kept],
    )
