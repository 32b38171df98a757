"""Documents grouped by length, so that a CPU spends almost nothing on padding.

A batch is sorted by length and cut into blocks, and each block loops only as far as its longest
document. The loop bounds are data, not shapes, so one compiled program serves every batch.
Accelerators prefer wide, regular work: there the batch is one block with a fixed bound.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from qbench.features.tokens import PADDING


class Blocks(NamedTuple):
    order: Array  # (blocks, rows): the batch row at each place; past the end for filler
    place: Array  # (documents,): the inverse
    steps: Array | None  # (blocks,): the longest document of each, or None for the full width

    def split(self, values: Array) -> Array:
        """(documents, ...) -> (blocks, rows, ...), with zeros as filler."""
        return values.at[self.order].get(mode="fill", fill_value=0)

    def join(self, values: Array) -> Array:
        """(blocks, rows, d) -> (documents, d), in the batch's own order."""
        return values.reshape(-1, values.shape[-1])[self.place]

    def bound(self, block: Array, width: int) -> Array | int:
        return width if self.steps is None else self.steps[block]


def lengths_of(tokens: Array) -> Array:
    return (tokens != PADDING).sum(axis=-1)


def by_length(lengths: Array, rows: int | None) -> Blocks:
    """Blocks of at most `rows` documents; None keeps the batch whole."""
    count = len(lengths)
    if rows is None:
        return Blocks(jnp.arange(count)[None], jnp.arange(count), None)
    blocks = -(-count // rows)
    rows = -(-count // blocks)
    longest_first = jax.lax.sort_key_val(-lengths, jnp.arange(count))[1]
    order = jnp.pad(longest_first, (0, blocks * rows - count), constant_values=count)
    place = jnp.zeros_like(longest_first).at[longest_first].set(jnp.arange(count))
    steps = lengths.at[order[::rows]].get(mode="fill", fill_value=0)
    return Blocks(order.reshape(blocks, rows), place, steps)
