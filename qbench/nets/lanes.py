"""Documents laid end to end in lanes, so that a CPU spends almost nothing on padding.

The LSTM steps along all lanes at once and starts afresh where a document begins. How far it
steps is data, not a shape, so one compiled program serves every batch. Accelerators prefer wide,
regular work: there each document has a lane of its own and the bound is fixed.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class Lanes(NamedTuple):
    """What stands at each (time, lane)."""

    document: Array  # 0 where the lane is idle
    position: Array  # in the document; -1 where the lane is idle
    steps: Array | None  # the longest lane, or None for the fixed bound

    @property
    def bound(self) -> Array | int:
        return len(self.document) if self.steps is None else self.steps

    def laid(self, values: Array) -> Array:
        """(documents, width) -> (time, lanes), with zeros where a lane is idle."""
        return jnp.where(self.position < 0, 0, values[self.document, self.position])


def into_lanes(lengths: Array, width: int, most_lanes: int | None) -> Lanes:
    """Deal the documents in rounds, longest first, the longest of a round to the emptiest lane."""
    count = len(lengths)
    rounds = -(-count // (most_lanes or count))
    lanes = -(-count // rounds)
    padded = jnp.pad(lengths, (0, rounds * lanes - count))

    def deal(filled: Array, documents: Array) -> tuple[Array, Any]:
        emptiest = jnp.argsort(filled)
        return filled.at[emptiest].add(padded[documents]), (emptiest, filled[emptiest])

    order = jnp.argsort(-padded)
    filled, dealt = lax.scan(deal, jnp.zeros_like(padded[:lanes]), order.reshape(rounds, -1))
    lane, start = dealt
    place = jnp.arange(width)
    time = jnp.where(place < padded[order, None], start.reshape(-1, 1) + place, rounds * width)
    cells = jnp.full((rounds * width, lanes), -1).at[time, lane.reshape(-1, 1)]
    flat = cells.set(order[:, None] * width + place, mode="drop")
    position = jnp.where(flat < 0, -1, flat % width)
    return Lanes(jnp.maximum(flat, 0) // width, position, filled.max() if most_lanes else None)
