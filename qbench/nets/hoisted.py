"""The LSTM's training pass for accelerators, with only the recurrent product left in the loop.

The input projection and the weight gradients are large products outside it. Products are in
bfloat16 and sums in float32. Arrays are time-major: (width, documents, parts × hidden).
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from qbench.nets.lstm import Sequences, Weights, activate, gate_gradients, sigmoid

HALF, FULL = jnp.bfloat16, jnp.float32
_SHUT = -1e4  # a score that closes its gate

Parts = list[Array]  # an array at one time, cut into pieces of `hidden` features
# (mask, product, cell, *inputs) -> (cell, outputs). The next product is kernel × the first output.
Step = Callable[..., tuple[Array, list[Parts]]]
# (step, kernel, mask, inputs, each output's number of parts, in reverse) -> outputs
Loop = Callable[[Step, Array, Array, list[Array], tuple[int, ...], bool], list[Array]]


def hoisted_lstm(activation: str, loop: Loop, weights: Weights, sequences: Sequences) -> Array:
    """The same function as `lstm.lstm`."""
    (words, embedding), (tokens, lengths, emphasis, mask) = weights.table.shape, sequences
    ended = jnp.arange(tokens.shape[1])[:, None] >= lengths
    rows = weights.table.at[jnp.where(ended, words, tokens.T)]  # past the end, a row costs little
    embedded = rows.get(mode="fill", fill_value=0) * mask[:, :embedding]
    # Two more inputs add the bias, and shut every gate on padding, where ReLU could overflow.
    switches = jnp.stack([jnp.ones_like(ended), ended], axis=-1)
    inputs = jnp.concatenate([embedded, switches], axis=-1, dtype=HALF)
    inward, recurrent = jnp.split(weights.kernel.astype(HALF), [embedding])
    inward = jnp.vstack([inward, weights.bias, jnp.full_like(weights.bias, _SHUT)], dtype=HALF)
    kept = mask[:, embedding:].astype(HALF)
    states = _recurrence(activation, loop, inputs @ inward, recurrent, kept)
    return (emphasis.T[..., None] * states).sum(axis=0)


def scan_loop(
    step: Step, kernel: Array, mask: Array, inputs: list[Array], _: tuple[int, ...], reverse: bool
) -> list[Array]:
    def parts(rows: Array) -> Parts:
        return jnp.split(rows.astype(FULL), rows.shape[1] // mask.shape[1], axis=1)

    def advance(carry: Parts, now: list[Array]) -> tuple[Parts, list[Array]]:
        cell, outputs = step(mask.astype(FULL), parts(carry[0]), carry[1], *map(parts, now))
        joined = [jnp.concatenate(output, axis=1, dtype=HALF) for output in outputs]
        return [jnp.dot(joined[0], kernel.T, preferred_element_type=FULL), cell], joined

    zeros = [jnp.zeros((len(mask), size)) for size in (len(kernel), mask.shape[1])]
    return lax.scan(advance, zeros, inputs, reverse=reverse, unroll=8)[1]


@partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _recurrence(activation: str, loop: Loop, scores: Array, recurrent: Array, mask: Array) -> Array:
    return _forward(activation, loop, scores, recurrent, mask)[0]


def _forward(
    activation: str, loop: Loop, scores: Array, recurrent: Array, mask: Array
) -> tuple[Array, list[Array]]:
    def step(mask: Array, fed: Parts, previous: Array, scores: Parts) -> tuple[Array, list[Parts]]:
        totals = [score + more for score, more in zip(scores, fed, strict=True)]
        enter, forget, output = (sigmoid(totals[gate]) for gate in (0, 1, 3))
        candidate = activate(activation, totals[2])
        cell = forget * previous + enter * candidate
        state = output * activate(activation, cell)
        return cell, [[state * mask], [state], [enter, forget, candidate, output, previous]]

    masked, states, tape = loop(step, recurrent.T, mask, [scores], (1, 1, 5), False)
    return states, [recurrent, mask, masked, tape]


def _backward(
    activation: str, loop: Loop, saved: list[Array], d_states: Array
) -> tuple[Array, Array, None]:
    def step(
        mask: Array, d_masked: Parts, d_cell: Array, d_output: Parts, taped: Parts
    ) -> tuple[Array, list[Parts]]:
        *gates, previous = taped
        cell, d_state = gates[1] * previous + gates[0] * gates[2], d_masked[0] * mask + d_output[0]
        d_gates, d_cell = gate_gradients(activation, gates, previous, cell, d_state, d_cell)
        return d_cell, [d_gates]

    recurrent, mask, masked, tape = saved
    (d_scores,) = loop(step, recurrent, mask, [d_states, tape], (4,), True)
    earlier = jnp.pad(masked[:-1], ((1, 0), (0, 0), (0, 0)))
    return d_scores, jnp.einsum("tnh,tng->hg", earlier, d_scores), None


_recurrence.defvjp(_forward, _backward)
