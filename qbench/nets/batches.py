"""An epoch's groups of documents, cut into batches.

Every network learns from groups of m documents, each with a target. A group may be a tuplet, a
bag, or a single labelled document.
"""

from typing import NamedTuple

import numpy as np

# Set by hand. More would save more padding, but make the batches less random.
_BATCHES_SORTED_TOGETHER = 50


class Batches(NamedTuple):
    """The batches of several steps. Inside a step, the first axis is gone."""

    indices: np.ndarray  # (steps, groups, m) rows of the inputs; -1 pads a short group
    shares: np.ndarray  # the targets: (steps, groups, classes), or with m before the classes


def in_batches(groups: np.ndarray, shares: np.ndarray, groups_per_batch: int) -> Batches:
    """Cut an epoch's groups into equal batches, and leave out the few that remain.

    Args:
        groups: (groups, m) rows of the inputs, in random order.
        shares: (groups, ...) their targets.
        groups_per_batch: the size of a batch, if there are that many groups.
    """
    size = max(1, min(groups_per_batch, len(groups)))
    used = len(groups) // size * size
    return Batches(
        groups[:used].reshape(-1, size, groups.shape[1]).astype(np.int32),
        shares[:used].reshape(-1, size, *shares.shape[1:]).astype(np.float32),
    )


def of_like_length(
    rows: np.ndarray, lengths: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Reorder shuffled rows so that each batch of `size` needs little padding.

    Each stretch of a few dozen batches is sorted by length, and then the batches are shuffled.
    """
    size = min(size, len(rows))
    used = rows[: len(rows) // size * size]
    stretch = np.arange(len(used)) // (_BATCHES_SORTED_TOGETHER * size)
    order = np.lexsort((lengths[used], stretch))
    return rng.permutation(used[order].reshape(-1, size)).ravel()
