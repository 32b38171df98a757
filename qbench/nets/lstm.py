"""The portable LSTM: embedding look-up, recurrence and summary in one loop along lanes.

Reverse-mode differentiation cannot pass through a loop whose bound is data, so the backward pass
is written out. Training multiplies and keeps its tape in bfloat16; states and sums are float32.
Gates are in Keras's order: input, forget, candidate, output.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qbench.nets.layers import packed, packed_product, transposed, unpacked

# Documents laid end to end in lanes, so that a CPU spends almost nothing on padding.
# The LSTM steps along all lanes at once and starts afresh where a document begins. How far it
# steps is data, not a shape, so one compiled program serves every batch. Accelerators prefer wide,
# regular work: there each document has a lane of its own and the bound is fixed.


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


_VECTOR_WIDTH = 16


class Weights(NamedTuple):
    table: Array  # (vocabulary, embedding)
    kernel: Array  # (embedding + hidden, 4 hidden)
    bias: Array  # (4 hidden,)


class Sequences(NamedTuple):
    tokens: Array  # (documents, width)
    lengths: Array  # (documents,)
    emphasis: Array  # (documents, width): each state's weight in the result; 0 on padding
    mask: Array  # (documents, embedding + hidden): dropout of input and state, one a sequence


class _Taped(NamedTuple):
    """What the backward pass needs of a step, packed: (lanes, features), or with time first."""

    inputs: Array  # the embedding and the previous state, after dropout; and ones
    gates: Array
    previous_cell: Array


class _Saved(NamedTuple):
    weights: Weights
    masks: list[Array]  # of the embedding, and of the state
    lanes: Lanes
    tokens: Array  # these two are (time, lanes)
    emphasis: Array
    tape: _Taped


_Forwards = tuple[Array, Array, Array, _Taped]  # state, cell, summary and the tape
_Backwards = tuple[Array, Array, Array, Array, list[Array]]  # four gradients, and a step's tape


def activate(activation: str, values: Array) -> Array:
    return jnp.tanh(values) if activation == "tanh" else jnp.maximum(values, 0)


def slope(activation: str, activated: Array) -> Array:
    """The activation's derivative, from its output."""
    return (
        1 - activated * activated if activation == "tanh" else (activated > 0).astype(jnp.float32)
    )


def sigmoid(values: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * values) + 0.5  # tanh has the faster vector code


def _gates(activation: str, scores: Array) -> Array:
    hidden = scores.shape[-1] // 4
    is_candidate = jnp.arange(4 * hidden) // hidden == 2
    if activation == "relu":
        return jnp.where(is_candidate, jnp.maximum(scores, 0), sigmoid(scores))
    scale = jnp.where(is_candidate, 1.0, 0.5)  # one tanh serves all four gates
    return scale * jnp.tanh(scale * scores) + (1 - scale)


def _advance(activation: str, gates: Array, cell: Array) -> tuple[Array, Array]:
    """The next (state, cell)."""
    enter, forget, candidate, output = jnp.split(gates, 4, axis=-1)
    cell = forget * cell + enter * candidate
    return output * activate(activation, cell), cell


def _carried(position: Array, values: Array) -> Array:
    """Zero where a document begins or the lane is idle; ReLU could overflow on padding."""
    return jnp.where(position[:, None] > 0, values, 0)


def encode(
    activation: str, most_lanes: int | None, weights: Weights, sequences: Sequences
) -> Array:
    """The LSTM without dropout or gradients: (documents, hidden).

    `weights` come from `projected`, which halves the work of a step.
    """
    lanes = into_lanes(sequences.lengths, sequences.tokens.shape[1], most_lanes)
    tokens, emphasis = lanes.laid(sequences.tokens), lanes.laid(sequences.emphasis)

    def step(time: Array, carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        state, cell = (_carried(lanes.position[time], values) for values in carry[:2])
        scores = weights.table[tokens[time]] + state @ weights.kernel
        state, cell = _advance(activation, _gates(activation, scores), cell)
        return state, cell, carry[2].at[lanes.document[time]].add(emphasis[time][:, None] * state)

    zeros, summary = (
        jnp.zeros((n, len(weights.kernel))) for n in (tokens.shape[1], len(sequences.tokens))
    )
    return lax.fori_loop(0, lanes.bound, step, (zeros, zeros, summary))[2]


def projected(weights: Weights) -> Weights:
    """Fold the input kernel and the bias into the table, once for a whole pool."""
    embedding = weights.table.shape[1]
    table = weights.table @ weights.kernel[:embedding] + weights.bias
    return Weights(table, weights.kernel[embedding:], jnp.zeros_like(weights.bias))


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def lstm(activation: str, most_lanes: int | None, weights: Weights, sequences: Sequences) -> Array:
    """The emphasis-weighted sum of each document's states: (documents, hidden)."""
    return _forward(activation, most_lanes, weights, sequences)[0]


def _with_bias(weights: Weights) -> Array:
    """The kernel, and rows for inputs that are always 1: the bias, and zeros to a round size."""
    rows = jnp.vstack([weights.kernel, weights.bias])
    return jnp.pad(rows, ((0, -len(rows) % _VECTOR_WIDTH), (0, 0)))


def _forward(
    activation: str, most_lanes: int | None, weights: Weights, sequences: Sequences
) -> tuple[Array, _Saved]:
    lanes = into_lanes(sequences.lengths, sequences.tokens.shape[1], most_lanes)
    tokens, emphasis = lanes.laid(sequences.tokens), lanes.laid(sequences.emphasis)
    masks = jnp.split(sequences.mask, [weights.table.shape[1]], axis=1)
    hidden, kernel = len(weights.bias) // 4, packed(_with_bias(weights))
    ones = jnp.ones((tokens.shape[1], len(kernel) - len(weights.kernel)))

    def step(time: Array, carry: _Forwards) -> _Forwards:
        document = lanes.document[time]
        state, previous = (_carried(lanes.position[time], values) for values in carry[:2])
        kept = weights.table[tokens[time]] * masks[0][document], state * masks[1][document]
        inputs = jnp.concatenate([packed(part) for part in (*kept, ones)], axis=1)
        gates = _gates(activation, packed_product(inputs, kernel))
        state, cell = _advance(activation, gates, previous)
        summary = carry[2].at[document].add(emphasis[time][:, None] * state)
        write = partial(lax.dynamic_update_index_in_dim, index=time, axis=0)
        tape = jax.tree.map(write, carry[3], _Taped(inputs, packed(gates), packed(previous)))
        return state, cell, summary, tape

    zeros, summary = (jnp.zeros((n, hidden)) for n in (tokens.shape[1], len(sequences.tokens)))
    widths = (len(kernel), 4 * hidden, hidden)
    blank = _Taped(*(lax.empty((*tokens.shape, width), kernel.dtype) for width in widths))
    *_, summary, tape = lax.fori_loop(0, lanes.bound, step, (zeros, zeros, summary, blank))
    return summary, _Saved(weights, masks, lanes, tokens, emphasis, tape)


def _backward(
    activation: str, most_lanes: int | None, saved: _Saved, d_summary: Array
) -> tuple[Weights, None]:
    weights, masks, lanes, tokens, emphasis, tape = saved
    kernel, ends = transposed(packed(_with_bias(weights))), [masks[0].shape[1], len(weights.kernel)]

    def read(time: Array | int) -> list[Array]:
        """Called a step ahead: XLA does not vectorise arithmetic on a slice of the tape."""
        return [tape.gates[time], tape.previous_cell[time]]

    def step(done: Array, carry: _Backwards) -> _Backwards:
        d_state, d_cell, d_table, d_kernel, now = carry
        time = lanes.bound - 1 - done
        document, position = lanes.document[time], lanes.position[time]
        d_state += emphasis[time][:, None] * d_summary[document]
        gates, previous = map(unpacked, now)
        cells = previous, _advance(activation, gates, previous)[1]
        each_gate = jnp.split(gates, 4, axis=1)
        d_gates, d_cell = gate_gradients(activation, each_gate, *cells, d_state, d_cell)
        d_scores = jnp.concatenate([packed(part) for part in d_gates], axis=1)
        d_word, d_state, _ = jnp.split(packed_product(d_scores, kernel), ends, axis=1)
        d_table = d_table.at[tokens[time]].add(d_word * masks[0][document])
        d_kernel += packed_product(transposed(tape.inputs[time]), d_scores)
        d_state, d_cell = (_carried(position, d) for d in (d_state * masks[1][document], d_cell))
        return d_state, d_cell, d_table, d_kernel, read(time - 1)

    shapes = (*[tape.previous_cell.shape[1:]] * 2, weights.table.shape, kernel.shape[::-1])
    start = (*map(jnp.zeros, shapes), read(lanes.bound - 1))
    *_, d_table, d_kernel, _ = lax.fori_loop(0, lanes.bound, step, start)
    return Weights(d_table, d_kernel[: ends[1]], d_kernel[ends[1]]), None


def gate_gradients(
    activation: str,
    gates: Sequence[Array],
    previous: Array,
    cell: Array,
    d_state: Array,
    d_cell: Array,
) -> tuple[list[Array], Array]:
    """One step backwards: the gradients of the four gates' scores, and of the previous cell."""
    enter, forget, candidate, output = gates
    activated = activate(activation, cell)
    d_cell = d_cell + d_state * output * slope(activation, activated)
    d_gates = [
        d_cell * candidate * enter * (1 - enter),
        d_cell * previous * forget * (1 - forget),
        d_cell * enter * slope(activation, candidate),
        d_state * activated * output * (1 - output),
    ]
    return d_gates, d_cell * forget


lstm.defvjp(_forward, _backward)
