"""The portable LSTM: embedding look-up, recurrence and summary in one loop.

At each word, with x its embedding, h the state and c the cell:

    enter, forget, candidate, output = gates([x, h] @ kernel + bias)    in Keras's order
    c = forget c + enter candidate
    h = output activation(c)

A document's features are a weighted sum of its states.

Documents are laid end to end in lanes, so that a CPU spends almost nothing on padding. The loop
steps along all lanes at once, and starts afresh where a document begins. How far it steps is data,
not a shape, so one compiled program serves every batch. Accelerators prefer wide, regular work:
there each document has a lane of its own and the bound is fixed.

JAX cannot differentiate a loop whose bound is data, so the backward pass is written out, and `d_x`
is the loss's gradient in x. Training multiplies and keeps its tape in bfloat16. States and sums are
float32.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qbench.nets.layers import packed, packed_product, transposed, unpacked

_VECTOR_WIDTH = 16  # the float32 numbers in a CPU's 512-bit register


class Weights(NamedTuple):
    """The word embeddings, and the weights of the four gates side by side."""

    table: Array  # (vocabulary, embedding)
    kernel: Array  # (embedding + hidden, 4 hidden)
    bias: Array  # (4 hidden,)


class Sequences(NamedTuple):
    """A batch of documents."""

    tokens: Array  # (documents, width)
    lengths: Array  # (documents,)
    emphasis: Array  # (documents, width): each state's weight in the result; 0 on padding
    mask: Array  # (documents, embedding + hidden): dropout of input and state, one a sequence


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def lstm(activation: str, most_lanes: int | None, weights: Weights, sequences: Sequences) -> Array:
    """The LSTM for training: the weighted sum of each document's states, (documents, hidden).

    Args:
        activation: "tanh" or "relu", of the candidate and of the cell.
        most_lanes: how many documents are read side by side; None gives each its own lane.
        weights: the only argument that has a gradient.
        sequences: the documents.
    """
    return _forward(activation, most_lanes, weights, sequences)[0]


def encode(
    activation: str, most_lanes: int | None, weights: Weights, sequences: Sequences
) -> Array:
    """The same as `lstm`, in float32 and without dropout or gradients.

    `weights` must come from `projected`, which halves the work of a step.
    """
    lanes = into_lanes(sequences.lengths, sequences.tokens.shape[1], most_lanes)
    tokens = lanes.laid(sequences.tokens)
    emphasis = lanes.laid(sequences.emphasis)

    def step(time: Array, before: _Recurrence) -> _Recurrence:
        state = _carried(lanes.position[time], before.state)
        cell = _carried(lanes.position[time], before.cell)
        scores = weights.table[tokens[time]] + state @ weights.kernel
        state, cell = _advance(activation, _gates(activation, scores), cell)
        summary = before.summary.at[lanes.document[time]].add(emphasis[time][:, None] * state)
        return _Recurrence(state, cell, summary)

    start = _Recurrence.blank(tokens.shape[1], len(sequences.tokens), len(weights.kernel))
    return lax.fori_loop(0, lanes.bound, step, start).summary


def projected(weights: Weights) -> Weights:
    """Fold the input's part of the kernel, and the bias, into the table."""
    embedding = weights.table.shape[1]
    table = weights.table @ weights.kernel[:embedding] + weights.bias
    return Weights(table, weights.kernel[embedding:], jnp.zeros_like(weights.bias))


# Lanes


class Lanes(NamedTuple):
    """Which word stands at each (time, lane)."""

    document: Array  # 0 where the lane is idle
    position: Array  # in the document; -1 where the lane is idle
    steps: Array | None  # the longest lane, or None for the fixed bound

    @property
    def bound(self) -> Array | int:
        """How many steps the loop must take."""
        return len(self.document) if self.steps is None else self.steps

    def laid(self, values: Array) -> Array:
        """(documents, width) -> (time, lanes), with zeros where a lane is idle."""
        return jnp.where(self.position < 0, 0, values[self.document, self.position])


def into_lanes(lengths: Array, width: int, most_lanes: int | None) -> Lanes:
    """Lay documents of these lengths, at most `width`, into lanes of nearly equal length.

    They are dealt in rounds, longest first, and the longest of a round goes to the emptiest lane.
    """
    count = len(lengths)
    rounds = math.ceil(count / (most_lanes or count))
    lanes = math.ceil(count / rounds)
    lengths = jnp.pad(lengths, (0, rounds * lanes - count))

    def deal(filled: Array, documents: Array) -> tuple[Array, tuple[Array, Array]]:
        """Return the lanes' new lengths, and each document's lane and starting time."""
        emptiest = jnp.argsort(filled)
        return filled.at[emptiest].add(lengths[documents]), (emptiest, filled[emptiest])

    order = jnp.argsort(-lengths)
    empty = jnp.zeros_like(lengths[:lanes])
    filled, dealt = lax.scan(deal, empty, order.reshape(rounds, -1))
    lane, start = dealt

    # Each word is numbered document × width + position. Padding is sent past the end, and dropped.
    place = jnp.arange(width)
    end = rounds * width
    time = jnp.where(place < lengths[order, None], start.reshape(-1, 1) + place, end)
    slots = jnp.full((end, lanes), -1).at[time, lane.reshape(-1, 1)]
    words = slots.set(order[:, None] * width + place, mode="drop")
    position = jnp.where(words < 0, -1, words % width)
    return Lanes(jnp.maximum(words, 0) // width, position, filled.max() if most_lanes else None)


def _carried(position: Array, values: Array) -> Array:
    """Zero the lanes where a document begins, and the idle ones, where ReLU could overflow."""
    return jnp.where(position[:, None] > 0, values, 0)


# The arithmetic of one step


def activate(activation: str, values: Array) -> Array:
    return jnp.tanh(values) if activation == "tanh" else jnp.maximum(values, 0)


def slope(activation: str, activated: Array) -> Array:
    """The activation's derivative, from its output."""
    if activation == "tanh":
        return 1 - activated * activated
    return (activated > 0).astype(jnp.float32)


def sigmoid(values: Array) -> Array:
    return 0.5 * jnp.tanh(0.5 * values) + 0.5  # tanh has the faster vector code


def _gates(activation: str, scores: Array) -> Array:
    """Scores (lanes, 4 hidden) -> gates: the activation for the candidate, else the sigmoid."""
    hidden = scores.shape[-1] // 4
    is_candidate = jnp.arange(4 * hidden) // hidden == 2
    if activation == "relu":
        return jnp.where(is_candidate, jnp.maximum(scores, 0), sigmoid(scores))
    scale = jnp.where(is_candidate, 1.0, 0.5)  # one tanh serves all four gates
    return scale * jnp.tanh(scale * scores) + (1 - scale)


def _advance(activation: str, gates: Array, cell: Array) -> tuple[Array, Array]:
    """Return the next state and the next cell."""
    enter, forget, candidate, output = jnp.split(gates, 4, axis=-1)
    cell = forget * cell + enter * candidate
    return output * activate(activation, cell), cell


def gate_gradients(
    activation: str,
    gates: Sequence[Array],
    previous: Array,
    cell: Array,
    d_state: Array,
    d_cell: Array,
) -> tuple[list[Array], Array]:
    """One step backwards: the gradients of the four gates' scores, and of the previous cell.

    `previous` and `cell` are the cell before and after the step. All arrays are (lanes, hidden).
    """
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


# The forward and backward passes of training


class _Recurrence(NamedTuple):
    """What one step hands to the next."""

    state: Array  # these two are (lanes, hidden)
    cell: Array
    summary: Array  # (documents, hidden): the weighted sum of the states so far

    @classmethod
    def blank(cls, lanes: int, documents: int, hidden: int) -> "_Recurrence":
        zeros = jnp.zeros((lanes, hidden))
        return cls(zeros, zeros, jnp.zeros((documents, hidden)))


class _Tape(NamedTuple):
    """What the backward pass needs of each step, packed: (time, lanes, features)."""

    inputs: Array  # the embedding and the previous state, after dropout; and ones
    gates: Array
    previous_cell: Array


class _Saved(NamedTuple):
    """All that the forward pass leaves for the backward one."""

    weights: Weights
    word_mask: Array
    state_mask: Array
    lanes: Lanes
    tokens: Array  # these two are (time, lanes)
    emphasis: Array
    tape: _Tape


class _Backward(NamedTuple):
    """What one backward step hands to the next."""

    d_state: Array
    d_cell: Array
    d_table: Array
    d_kernel: Array  # of `_with_bias`
    # The next step's part of the tape. It is read a step ahead, since XLA does not vectorise
    # arithmetic on a slice.
    gates: Array
    previous_cell: Array


def _with_bias(weights: Weights) -> Array:
    """The kernel, and rows for inputs that are always 1: the bias, and zeros to a round size."""
    rows = jnp.vstack([weights.kernel, weights.bias])
    return jnp.pad(rows, ((0, -len(rows) % _VECTOR_WIDTH), (0, 0)))


def _forward(
    activation: str, most_lanes: int | None, weights: Weights, sequences: Sequences
) -> tuple[Array, _Saved]:
    lanes = into_lanes(sequences.lengths, sequences.tokens.shape[1], most_lanes)
    tokens = lanes.laid(sequences.tokens)
    emphasis = lanes.laid(sequences.emphasis)
    word_mask, state_mask = jnp.split(sequences.mask, [weights.table.shape[1]], axis=1)
    hidden = len(weights.bias) // 4
    kernel = packed(_with_bias(weights))
    ones = jnp.ones((tokens.shape[1], len(kernel) - len(weights.kernel)))

    def step(time: Array, carry: tuple[_Recurrence, _Tape]) -> tuple[_Recurrence, _Tape]:
        before, tape = carry
        document = lanes.document[time]
        previous_state = _carried(lanes.position[time], before.state)
        previous_cell = _carried(lanes.position[time], before.cell)
        kept_word = weights.table[tokens[time]] * word_mask[document]
        kept_state = previous_state * state_mask[document]
        inputs = jnp.concatenate([packed(kept_word), packed(kept_state), packed(ones)], axis=1)
        gates = _gates(activation, packed_product(inputs, kernel))
        state, cell = _advance(activation, gates, previous_cell)
        summary = before.summary.at[document].add(emphasis[time][:, None] * state)
        write = partial(lax.dynamic_update_index_in_dim, index=time, axis=0)
        tape = jax.tree.map(write, tape, _Tape(inputs, packed(gates), packed(previous_cell)))
        return _Recurrence(state, cell, summary), tape

    start = _Recurrence.blank(tokens.shape[1], len(sequences.tokens), hidden)
    blank_tape = _Tape(
        inputs=lax.empty((*tokens.shape, len(kernel)), kernel.dtype),
        gates=lax.empty((*tokens.shape, 4 * hidden), kernel.dtype),
        previous_cell=lax.empty((*tokens.shape, hidden), kernel.dtype),
    )
    end, tape = lax.fori_loop(0, lanes.bound, step, (start, blank_tape))
    return end.summary, _Saved(weights, word_mask, state_mask, lanes, tokens, emphasis, tape)


def _backward(
    activation: str, most_lanes: int | None, saved: _Saved, d_summary: Array
) -> tuple[Weights, None]:
    weights, word_mask, state_mask, lanes, tokens, emphasis, tape = saved
    kernel = transposed(packed(_with_bias(weights)))
    embedding = weights.table.shape[1]
    bias_row = len(weights.kernel)

    def step(steps_done: Array, later: _Backward) -> _Backward:
        time = lanes.bound - 1 - steps_done
        document = lanes.document[time]
        position = lanes.position[time]
        d_state = later.d_state + emphasis[time][:, None] * d_summary[document]
        gates = unpacked(later.gates)
        previous_cell = unpacked(later.previous_cell)
        _, cell = _advance(activation, gates, previous_cell)
        d_gates, d_cell = gate_gradients(
            activation, jnp.split(gates, 4, axis=1), previous_cell, cell, d_state, later.d_cell
        )
        d_scores = jnp.concatenate([packed(d_gate) for d_gate in d_gates], axis=1)
        d_inputs = packed_product(d_scores, kernel)
        d_word, d_state, _ = jnp.split(d_inputs, [embedding, bias_row], axis=1)
        d_table = later.d_table.at[tokens[time]].add(d_word * word_mask[document])
        d_kernel = later.d_kernel + packed_product(transposed(tape.inputs[time]), d_scores)
        return _Backward(
            d_state=_carried(position, d_state * state_mask[document]),
            d_cell=_carried(position, d_cell),
            d_table=d_table,
            d_kernel=d_kernel,
            gates=tape.gates[time - 1],
            previous_cell=tape.previous_cell[time - 1],
        )

    last = lanes.bound - 1
    start = _Backward(
        d_state=jnp.zeros(tape.previous_cell.shape[1:]),
        d_cell=jnp.zeros(tape.previous_cell.shape[1:]),
        d_table=jnp.zeros(weights.table.shape),
        d_kernel=jnp.zeros(kernel.shape[::-1]),
        gates=tape.gates[last],
        previous_cell=tape.previous_cell[last],
    )
    end = lax.fori_loop(0, lanes.bound, step, start)
    return Weights(end.d_table, end.d_kernel[:bias_row], end.d_kernel[bias_row]), None


lstm.defvjp(_forward, _backward)
