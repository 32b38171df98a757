"""QuaNet's network and its training (Esuli, Moreo and Sebastiani 2018)."""

from collections.abc import Callable
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from qbench.base.runtime import default_numerics

Weights = dict[str, np.ndarray]

_DROPOUT, _BATCH, _STEPS_A_ROUND, _PATIENCE = 0.5, 16, 50, 10
_ADAM = optax.adam(1e-3)


def initial_weights(
    features: int, statistics: int, state: int, width: int, n_classes: int, rng: np.random.Generator
) -> Weights:
    """Each matrix has its bias as a last row. The LSTM's has one for each direction."""
    sizes = [2 * state + statistics, width, width // 2, n_classes]
    weights = {"lstm": rng.uniform(-1, 1, (2, features + state + 1, 4 * state)) / state**0.5}
    for number, (inputs, outputs) in enumerate(pairwise(sizes)):
        weights[f"dense{number}"] = rng.uniform(-1, 1, (inputs + 1, outputs)) / inputs**0.5
    return {name: values.astype(np.float32) for name, values in weights.items()}


def shares(weights: Weights, inputs: Array, key: Array | None = None) -> Array:
    """One sample's. `inputs` is its statistics, and then its rows end to end. A key drops out."""
    lstm = jnp.asarray(weights["lstm"])
    state = lstm.shape[2] // 4
    count, features = len(weights["dense0"]) - 1 - 2 * state, lstm.shape[1] - 1 - state
    rows = inputs[count:].reshape(-1, features)
    states = jax.vmap(_last_state)(lstm, jnp.stack([rows, rows[::-1]]))
    hidden = jnp.append(states, inputs[:count])
    for number in range(2):
        hidden = jax.nn.relu(jnp.append(hidden, 1) @ weights[f"dense{number}"])
        if key is not None:
            is_kept = jax.random.bernoulli(
                jax.random.fold_in(key, number), 1 - _DROPOUT, hidden.shape
            )
            hidden *= is_kept / (1 - _DROPOUT)
    return jax.nn.softmax(jnp.append(hidden, 1) @ weights["dense2"])


def _last_state(matrix: Array, rows: Array) -> Array:
    state = matrix.shape[1] // 4

    def step(carry: tuple[Array, Array], projected: Array) -> tuple[tuple[Array, Array], None]:
        enter, forget, fresh, leave = jnp.split(projected + carry[0] @ matrix[-1 - state : -1], 4)
        cell = jax.nn.sigmoid(forget) * carry[1] + jax.nn.sigmoid(enter) * jnp.tanh(fresh)
        return (jax.nn.sigmoid(leave) * jnp.tanh(cell), cell), None

    projected = rows @ matrix[: -1 - state] + matrix[-1]
    return jax.lax.scan(step, (jnp.zeros(state), jnp.zeros(state)), projected)[0][0]


@default_numerics()
def trained(
    weights: Weights,
    examples: Callable[[int], tuple[np.ndarray, np.ndarray]],
    validation_error: Callable[[Weights], float],
    steps: int,
    seed: int,
) -> Weights:
    """The weights of least validation error. `examples(count)` gives new inputs and true shares."""
    state, errors, best = (weights, _ADAM.init(weights)), [], weights
    for number in range(-(-steps // _STEPS_A_ROUND)):
        inputs, true = (
            x.reshape(_STEPS_A_ROUND, _BATCH, -1) for x in examples(_STEPS_A_ROUND * _BATCH)
        )
        state = _round(state, inputs, true, seed, number)
        errors.append(validation_error(state[0]))
        if (since_best := number - np.argmin(errors)) == 0:
            best = state[0]
        elif since_best == _PATIENCE:
            break
    return jax.tree.map(np.array, best)


_State = tuple[Weights, optax.OptState]


@jax.jit
def _round(state: _State, inputs: Array, true: Array, seed: int, number: int) -> _State:
    def loss(weights: Weights, inputs: Array, true: Array, keys: Array) -> Array:
        return jnp.square(jax.vmap(shares, (None, 0, 0))(weights, inputs, keys) - true).mean()

    def step(state: _State, batch: tuple[Array, Array, Array]) -> tuple[_State, None]:
        updates, moments = _ADAM.update(jax.grad(loss)(state[0], *batch), state[1])
        return (optax.apply_updates(state[0], updates), moments), None

    keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), number), inputs.shape[:2])
    return jax.lax.scan(step, state, (inputs, true, keys))[0]
