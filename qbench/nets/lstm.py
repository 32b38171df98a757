"""The portable LSTM: embedding look-up, recurrence and summary in one loop along lanes.

Reverse-mode differentiation cannot pass through a loop whose bound is data, so the backward pass
is written out. Gates are in Keras's order: input, forget, candidate, output.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qbench.nets.lanes import into_lanes


class Weights(NamedTuple):
    table: Array  # (vocabulary, embedding)
    kernel: Array  # (embedding + hidden, 4 hidden)
    bias: Array  # (4 hidden,)


class Sequences(NamedTuple):
    tokens: Array  # (documents, width)
    lengths: Array  # (documents,)
    emphasis: Array  # (documents, width): each state's weight in the result; 0 on padding
    mask: Array  # (documents, embedding + hidden): dropout of input and state, one a sequence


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

    def step(time: Array, carry: Any) -> Any:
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


def _forward(
    activation: str, most_lanes: int | None, weights: Weights, sequences: Sequences
) -> tuple[Array, Any]:
    lanes = into_lanes(sequences.lengths, sequences.tokens.shape[1], most_lanes)
    tokens, emphasis = lanes.laid(sequences.tokens), lanes.laid(sequences.emphasis)
    hidden = len(weights.bias) // 4

    def step(time: Array, carry: Any) -> Any:
        state, cell = (_carried(lanes.position[time], values) for values in carry[:2])
        inputs = jnp.concatenate([weights.table[tokens[time]], state], axis=1)
        inputs *= sequences.mask[lanes.document[time]]
        gates = _gates(activation, inputs @ weights.kernel + weights.bias)
        gates = lax.optimization_barrier(gates)  # or each reader would compute them again
        state, cell = _advance(activation, gates, cell)
        summary = carry[2].at[lanes.document[time]].add(emphasis[time][:, None] * state)
        tape = tuple(
            lax.dynamic_update_index_in_dim(past, now, time, 0)
            for past, now in zip(carry[3], (inputs, gates, cell), strict=True)
        )
        return state, cell, summary, tape

    zeros, summary = (jnp.zeros((n, hidden)) for n in (tokens.shape[1], len(sequences.tokens)))
    widths = (len(weights.kernel), 4 * hidden, hidden)
    blank = tuple(lax.empty((*tokens.shape, width), jnp.float32) for width in widths)
    *_, summary, tape = lax.fori_loop(0, lanes.bound, step, (zeros, zeros, summary, blank))
    return summary, (weights, sequences.mask, lanes, tokens, emphasis, tape)


def _backward(activation: str, most_lanes: int | None, saved: Any, d_summary: Array) -> Any:
    weights, mask, lanes, tokens, emphasis, (all_inputs, all_gates, all_cells) = saved
    embedding, transposed = weights.table.shape[1], weights.kernel.T

    def step(done: Array, carry: Any) -> Any:
        d_state, d_cell, d_weights = carry
        time = lanes.bound - 1 - done
        document, position = lanes.document[time], lanes.position[time]
        d_state += emphasis[time][:, None] * d_summary[document]
        cells = _carried(position, all_cells[time - 1]), all_cells[time]
        gates = jnp.split(all_gates[time], 4, axis=-1)
        d_gates, d_cell = gate_gradients(activation, gates, *cells, d_state, d_cell)
        d_scores = jnp.concatenate(d_gates, axis=1)
        d_inputs = d_scores @ transposed * mask[document]
        d_weights = Weights(
            d_weights.table.at[tokens[time]].add(d_inputs[:, :embedding]),
            d_weights.kernel + all_inputs[time].T @ d_scores,
            d_weights.bias + d_scores.sum(axis=0),
        )
        return _carried(position, d_inputs[:, embedding:]), _carried(position, d_cell), d_weights

    zeros = jnp.zeros(all_cells.shape[1:])
    start = (zeros, zeros, jax.tree.map(jnp.zeros_like, weights))
    return lax.fori_loop(0, lanes.bound, step, start)[2], None


def gate_gradients(
    activation: str, gates: Any, previous: Array, cell: Array, d_state: Array, d_cell: Array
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
