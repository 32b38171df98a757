"""An epoch's groups of documents, cut into batches."""

from typing import NamedTuple

import numpy as np


class Batches(NamedTuple):
    indices: np.ndarray  # (steps, groups, m) rows of the inputs; -1 pads a short group
    shares: np.ndarray  # (steps, groups, classes)


def in_batches(groups: np.ndarray, shares: np.ndarray, groups_a_batch: int) -> Batches:
    """Cut an epoch's groups into equal batches; the few left over get a turn in later epochs."""
    size = max(1, min(groups_a_batch, len(groups)))
    used = len(groups) // size * size
    return Batches(
        groups[:used].reshape(-1, size, groups.shape[1]).astype(np.int32),
        shares[:used].reshape(-1, size, shares.shape[1]).astype(np.float32),
    )
