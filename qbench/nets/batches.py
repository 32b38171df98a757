"""An epoch's groups of documents, cut into batches."""

from typing import NamedTuple

import numpy as np

_BATCHES_SORTED_TOGETHER = 50


class Batches(NamedTuple):
    indices: np.ndarray  # (steps, groups, m) rows of the inputs; -1 pads a short group
    shares: np.ndarray  # (steps, groups, classes), or with m before the classes


def in_batches(groups: np.ndarray, shares: np.ndarray, groups_a_batch: int) -> Batches:
    """Cut an epoch's groups into equal batches; the few left over get a turn in later epochs."""
    size = max(1, min(groups_a_batch, len(groups)))
    used = len(groups) // size * size
    return Batches(
        groups[:used].reshape(-1, size, groups.shape[1]).astype(np.int32),
        shares[:used].reshape(-1, size, *shares.shape[1:]).astype(np.float32),
    )


def of_like_length(
    rows: np.ndarray, lengths: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Shuffled rows, reordered so that each batch of `size` needs little padding."""
    size = min(size, len(rows))
    used = rows[: len(rows) // size * size]
    order = np.lexsort((lengths[used], np.arange(len(used)) // (_BATCHES_SORTED_TOGETHER * size)))
    return rng.permutation(used[order].reshape(-1, size)).ravel()
