"""The LSTM as two fused GPU kernels in mixed precision, through Pallas's Triton backend.

A kernel takes 16 documents, keeps the recurrent weights on chip and loops over time itself.
Products are in bfloat16 and sums in float32. The input projection and the weight gradients are
large products outside the kernels. Arrays are time-major: (width, documents, ...).
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl

from qbench.base.runtime import platform
from qbench.nets.lstm import Sequences, Weights, activate, gate_gradients, sigmoid

_ROWS = 16
_HALF, _FULL = jnp.bfloat16, jnp.float32


def fused_lstm(activation: str, interpret: bool, weights: Weights, sequences: Sequences) -> Array:
    """The same function as `lstm.lstm`. With `interpret` it runs, slowly, on any device."""
    count, embedding = len(sequences.tokens), weights.table.shape[1]
    tokens, lengths, emphasis, mask = (
        jnp.pad(part, [(0, -count % _ROWS)] + [(0, 0)] * (part.ndim - 1)) for part in sequences
    )
    inputs = (weights.table[tokens.T] * mask[:, :embedding]).astype(_HALF)
    inward, recurrent = jnp.split(weights.kernel, [embedding])
    scores = inputs @ inward.astype(_HALF) + weights.bias.astype(_HALF)
    layout = (mask[:, embedding:], emphasis.T, lengths)
    return _recurrence(activation, interpret, scores, recurrent, layout)[:count]


@cache
def why_unusable(hidden: int) -> str | None:
    """None if the kernels compile and run here."""
    if platform() != "gpu":
        return "it needs an NVIDIA GPU"
    if hidden < 16 or hidden & (hidden - 1):
        return "hidden_size must be a power of two from 16 up"
    ones = jnp.ones((_ROWS, 2))
    sequences = Sequences(
        ones.astype(jnp.int32), jnp.full(_ROWS, 2), ones, jnp.ones((_ROWS, 2 * hidden))
    )
    weights = Weights(
        jnp.ones((2, hidden)), jnp.zeros((2 * hidden, 4 * hidden)), jnp.zeros(4 * hidden)
    )
    try:
        trial = jax.jit(jax.grad(lambda own: fused_lstm("tanh", False, own, sequences).sum()))
        jax.block_until_ready(trial(weights))
    except Exception as error:  # an old card, or a JAX without the backend, fails in many ways
        return type(error).__name__
    return None


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _recurrence(
    activation: str, interpret: bool, scores: Array, recurrent: Array, layout: Any
) -> Array:
    return _forward(activation, interpret, scores, recurrent, layout)[0]


def _forward(
    activation: str, interpret: bool, scores: Array, recurrent: Array, layout: Any
) -> tuple[Array, Any]:
    (width, count, _), hidden = scores.shape, len(recurrent)
    outputs = [
        jax.ShapeDtypeStruct((count, hidden), _FULL),
        jax.ShapeDtypeStruct(scores.shape, _HALF),
        jax.ShapeDtypeStruct((width, count, hidden), _FULL),
        jax.ShapeDtypeStruct((width, count, hidden), _HALF),
    ]
    call = _launch(lstm_forward, activation, interpret, recurrent, layout)
    summary, gates, cells, states = call([scores], outputs)
    return summary, (recurrent, layout, gates, cells, states)


def _backward(activation: str, interpret: bool, saved: Any, d_summary: Array) -> Any:
    recurrent, layout, gates, cells, states = saved
    call = _launch(lstm_backward, activation, interpret, recurrent, layout)
    (d_scores,) = call([gates, cells, d_summary], [jax.ShapeDtypeStruct(gates.shape, _HALF)])
    return d_scores, jnp.einsum("tnh,tng->hg", states, d_scores, preferred_element_type=_FULL), None


_recurrence.defvjp(_forward, _backward)


def _launch(
    kernel: Any, activation: str, interpret: bool, recurrent: Array, layout: Any
) -> Callable[[list[Any], list[Any]], Any]:
    """A call of `kernel` on each block of documents, given its own inputs and its outputs."""
    from jax.experimental.pallas import triton  # a later JAX may lack it

    def block_of(array: Any, axis: int | None = None) -> pl.BlockSpec:
        axis = max(0, len(array.shape) - 2) if axis is None else axis
        shape = [_ROWS if i == axis else size for i, size in enumerate(array.shape)]
        return pl.BlockSpec(shape, lambda n: tuple(n * (i == axis) for i in range(len(shape))))

    def call(inputs: list[Any], outputs: list[Any]) -> Any:
        mask, emphasis, lengths = layout
        whole = pl.BlockSpec(recurrent.shape, lambda n: (0, 0))
        common = [whole, block_of(mask), block_of(emphasis, axis=1), block_of(lengths)]
        return pl.pallas_call(
            partial(kernel, activation),
            outputs,
            grid=(len(lengths) // _ROWS,),
            in_specs=[*common, *map(block_of, inputs)],
            out_specs=list(map(block_of, outputs)),
            interpret=interpret,
            name=kernel.__name__,
            compiler_params=triton.CompilerParams(num_warps=8, num_stages=1),
        )(recurrent.astype(_HALF), *layout, *inputs)

    return call


def _gate_columns(recurrent: Any) -> list[Any]:
    return [pl.ds(gate * recurrent.shape[0], recurrent.shape[0]) for gate in range(4)]


def _product(left: Array, right: Array) -> Array:
    return jnp.dot(left, right, preferred_element_type=_FULL)


def lstm_forward(activation: str, *refs: Any) -> None:
    recurrent, mask, emphasis, lengths, scores, summary, all_gates, all_cells, all_states = refs
    columns = _gate_columns(recurrent)
    kernels, kept, ends = [recurrent[:, own] for own in columns], mask[...], lengths[...]

    def step(time: Array, carry: Any) -> Any:
        state, cell, total = carry
        all_states[time] = masked = (state * kept).astype(_HALF)
        gates = []
        for number, (own, kernel) in enumerate(zip(columns, kernels, strict=True)):
            score = scores[time, :, own].astype(_FULL) + _product(masked, kernel)
            gates.append(activate(activation, score) if number == 2 else sigmoid(score))
            all_gates[time, :, own] = gates[-1].astype(_HALF)
        enter, forget, candidate, output = gates
        # Zero past a document's end, where ReLU could overflow.
        cell = jnp.where((time < ends)[:, None], forget * cell + enter * candidate, 0)
        all_cells[time] = cell
        state = output * activate(activation, cell)
        return state, cell, total + emphasis[time][:, None] * state

    zeros = jnp.zeros(summary.shape, _FULL)
    summary[...] = lax.fori_loop(0, scores.shape[0], step, (zeros, zeros, zeros))[2]


def lstm_backward(activation: str, *refs: Any) -> None:
    recurrent, mask, emphasis, _, all_gates, all_cells, d_summary, d_scores = refs
    columns, width = _gate_columns(recurrent), all_gates.shape[0]
    kernels, kept, d_total = [recurrent[:, own].T for own in columns], mask[...], d_summary[...]

    def step(done: Array, carry: Any) -> Any:
        time = width - 1 - done
        d_state = carry[0] + emphasis[time][:, None] * d_total
        gates = [all_gates[time, :, own].astype(_FULL) for own in columns]
        previous = jnp.where(time > 0, all_cells[jnp.maximum(time - 1, 0)], 0)
        d_gates, d_cell = gate_gradients(
            activation, gates, previous, all_cells[time], d_state, carry[1]
        )
        d_masked = jnp.zeros_like(d_state)
        for own, kernel, d_gate in zip(columns, kernels, d_gates, strict=True):
            d_scores[time, :, own] = halved = d_gate.astype(_HALF)
            d_masked += _product(halved, kernel)
        return d_masked * kept, d_cell

    zeros = jnp.zeros(d_summary.shape, _FULL)
    lax.fori_loop(0, width, step, (zeros, zeros))
