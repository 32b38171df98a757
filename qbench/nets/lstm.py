"""The portable LSTM: embedding look-up, recurrence and summary in one loop over blocks.

Reverse-mode differentiation cannot pass through a loop whose bound is data, so the backward pass
is written out. Gates are in Keras's order: input, forget, candidate, output.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from qbench.nets.blocks import Blocks, by_length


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


def _advance(activation: str, gates: Array, cell: Array, active: Array) -> tuple[Array, Array]:
    """The next (state, cell). Finished rows are zeroed, since ReLU could overflow on padding."""
    enter, forget, candidate, output = jnp.split(gates, 4, axis=-1)
    cell = jnp.where(active, forget * cell + enter * candidate, 0)
    return output * activate(activation, cell), cell


def _in_blocks(sequences: Sequences, rows: int | None) -> tuple[Blocks, Sequences]:
    """Tokens and emphasis become (blocks, width, rows), so that a step reads one line."""
    blocks = by_length(sequences.lengths, rows)
    tokens, lengths, emphasis, mask = map(blocks.split, sequences)
    return blocks, Sequences(tokens.mT, lengths[..., None], emphasis.mT, mask)


def encode(activation: str, rows: int | None, weights: Weights, sequences: Sequences) -> Array:
    """The LSTM without dropout or gradients: (documents, hidden).

    `weights.table` holds each word's projected gate scores (see `projected`), which halves the work.
    """
    blocks, split = _in_blocks(sequences, rows)
    zeros = jnp.zeros((blocks.order.shape[1], len(weights.kernel)))

    def one_block(block: Array) -> Array:
        def step(time: Array, carry: Any) -> Any:
            state, cell, summary = carry
            scores = weights.table[split.tokens[block, time]] + state @ weights.kernel
            active = time < split.lengths[block]
            state, cell = _advance(activation, _gates(activation, scores), cell, active)
            return state, cell, summary + split.emphasis[block, time][:, None] * state

        return lax.fori_loop(0, blocks.bound(block, split.tokens.shape[1]), step, (zeros,) * 3)[2]

    return blocks.join(lax.map(one_block, jnp.arange(len(blocks.order))))


def projected(weights: Weights) -> Weights:
    """Fold the input kernel and the bias into the table, once for a whole pool."""
    embedding = weights.table.shape[1]
    table = weights.table @ weights.kernel[:embedding] + weights.bias
    return Weights(table, weights.kernel[embedding:], jnp.zeros_like(weights.bias))


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def lstm(activation: str, rows: int | None, weights: Weights, sequences: Sequences) -> Array:
    """The emphasis-weighted sum of each document's states: (documents, hidden)."""
    return _forward(activation, rows, weights, sequences)[0]


def _forward(
    activation: str, rows: int | None, weights: Weights, sequences: Sequences
) -> tuple[Array, Any]:
    blocks, split = _in_blocks(sequences, rows)
    count, width, size = split.tokens.shape
    hidden = len(weights.bias) // 4
    zeros = jnp.zeros((size, hidden))

    def one_block(tape: Any, block: Array) -> Any:
        def step(time: Array, carry: Any) -> Any:
            state, cell, summary, tape = carry
            words = weights.table[split.tokens[block, time]]
            inputs = jnp.concatenate([words, state], axis=1) * split.mask[block]
            gates = _gates(activation, inputs @ weights.kernel + weights.bias)
            gates = lax.optimization_barrier(gates)  # or each reader would compute them again
            state, cell = _advance(activation, gates, cell, time < split.lengths[block])
            tape = tuple(
                lax.dynamic_update_index_in_dim(past, now, block * width + time, 0)
                for past, now in zip(tape, (inputs, gates, cell), strict=True)
            )
            return state, cell, summary + split.emphasis[block, time][:, None] * state, tape

        start = (zeros, zeros, zeros, tape)
        *_, summary, tape = lax.fori_loop(0, blocks.bound(block, width), step, start)
        return tape, summary

    widths = (len(weights.kernel), 4 * hidden, hidden)
    blank = tuple(lax.empty((count * width, size, n), jnp.float32) for n in widths)
    tape, summaries = lax.scan(one_block, blank, jnp.arange(count))
    return blocks.join(summaries), (weights, blocks, split, tape)


def _backward(activation: str, rows: int | None, saved: Any, d_summary: Array) -> Any:
    weights, blocks, split, (all_inputs, all_gates, all_cells) = saved
    count, width, _ = split.tokens.shape
    embedding = weights.table.shape[1]
    d_summaries = blocks.split(d_summary)
    zeros = jnp.zeros_like(d_summaries[0])
    transposed = weights.kernel.T

    def one_block(block: Array, d_weights: Weights) -> Weights:
        steps = blocks.bound(block, width)

        def step(done: Array, carry: Any) -> Any:
            d_state, d_cell, d_weights = carry
            time = steps - 1 - done
            at = block * width + time
            enter, forget, candidate, output = jnp.split(all_gates[at], 4, axis=-1)
            previous = jnp.where(time > 0, all_cells[at - 1], 0)
            activated = activate(activation, all_cells[at])
            d_state = d_state + split.emphasis[block, time][:, None] * d_summaries[block]
            d_cell = d_cell + d_state * output * slope(activation, activated)
            d_scores = jnp.concatenate(
                [
                    d_cell * candidate * enter * (1 - enter),
                    d_cell * previous * forget * (1 - forget),
                    d_cell * enter * slope(activation, candidate),
                    d_state * activated * output * (1 - output),
                ],
                axis=1,
            )
            d_inputs = d_scores @ transposed * split.mask[block]
            d_weights = Weights(
                d_weights.table.at[split.tokens[block, time]].add(d_inputs[:, :embedding]),
                d_weights.kernel + all_inputs[at].T @ d_scores,
                d_weights.bias + d_scores.sum(axis=0),
            )
            return d_inputs[:, embedding:], d_cell * forget, d_weights

        return lax.fori_loop(0, steps, step, (zeros, zeros, d_weights))[2]

    return lax.fori_loop(0, count, one_block, jax.tree.map(jnp.zeros_like, weights)), None


lstm.defvjp(_forward, _backward)
