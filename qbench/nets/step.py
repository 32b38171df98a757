"""One training step of any network: the loss of a batch, its gradient, and the update."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array, lax

from qbench.base.runtime import default_numerics, platform
from qbench.features.corpus import PADDING
from qbench.nets.batches import Batches
from qbench.nets.layers import drop_words
from qbench.nets.losses import Loss
from qbench.nets.network import (
    TABLE,
    Blueprint,
    Weights,
    as_inputs,
    assemble,
    initial_weights,
    weights_of,
)

_ROWS_PER_PASS = 256  # of the embedding table, that a CPU updates at once. Set by hand.


@dataclass(frozen=True)
class Objective:
    """What a step minimises, loss + λ Σ θ², and how."""

    loss: Loss
    optimizer: str  # "adam", with the loss's gradient clipped to norm 1, or plain "sgd"
    weight_decay: float  # λ
    # Factors on the learning rate. A word is in few batches, so its embedding needs larger steps,
    # and so does a new head on a pretrained encoder.
    embedding_boost: float = 1.0
    head_boost: float = 1.0


class State(NamedTuple):
    """All that a step changes."""

    parameters: Weights
    statistics: Weights  # of batch normalisation
    first_moments: Weights  # these two are Adam's
    second_moments: Weights
    steps: Array  # taken so far


class _Parameter(NamedTuple):
    """One array of weights, with Adam's moments for it."""

    value: Array
    first_moment: Array
    second_moment: Array


@default_numerics()
def initial_state(blueprint: Blueprint, seed: int, pretrained: Weights | None = None) -> State:
    """The state before the first step. Any `pretrained` weights replace the random ones."""
    parameters, statistics = initial_weights(blueprint, jax.random.key(seed))
    for name, value in (pretrained or {}).items():
        weights = parameters if name in parameters else statistics
        weights[name] = jnp.asarray(value)
    return State(parameters, statistics, *_blank_moments(parameters))


@jax.jit
def _blank_moments(parameters: Weights) -> tuple[Weights, Weights, Array]:
    zeros = jax.tree.map(jnp.zeros_like, parameters)
    return zeros, zeros, jnp.zeros((), jnp.int32)


@default_numerics()
@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def train_steps(
    blueprint: Blueprint,
    objective: Objective,
    state: State,
    inputs: Array,
    batches: Batches,
    rates: Array,
    key: Array,
) -> tuple[State, Array]:
    """Take one step for each batch, all in one compiled call.

    Args:
        blueprint: the network.
        objective: the loss and the optimizer.
        state: the state before these steps. Its memory is reused, so it cannot be read afterwards.
        inputs: (documents, ...), every document as the encoder reads it.
        batches: each step's rows of `inputs`, and their targets.
        rates: (steps,) learning rates.
        key: the source of dropout, together with a step's number.

    Returns:
        The new state, and the mean loss of the steps.
    """

    def step(state: State, batch_and_rate: tuple[Batches, Array]) -> tuple[State, Array]:
        batch, rate = batch_and_rate
        step_key = jax.random.fold_in(key, state.steps)
        return _step(blueprint, objective, state, inputs, batch, rate, step_key)

    state, losses = lax.scan(step, state, (batches, rates))
    return state, losses.mean()


def _step(
    blueprint: Blueprint,
    objective: Objective,
    state: State,
    inputs: Array,
    batch: Batches,
    rate: Array,
    key: Array,
) -> tuple[State, Array]:
    """Fetch the batch's documents, take the gradient of their loss, and update the weights."""
    documents = as_inputs(inputs[batch.indices.ravel()])
    word_key, dropout_key = jax.random.split(key)
    parameters = dict(state.parameters)
    words = None
    if TABLE in parameters:
        documents = drop_words(word_key, blueprint.architecture.word_dropout, documents)
        documents = jnp.where(batch.indices.reshape(-1, 1) < 0, PADDING, documents)
        words = _UsedWords.of(documents, len(parameters[TABLE]))
        if words.are_few:  # then the gradient is taken for a table of those words alone
            parameters[TABLE] = parameters[TABLE].at[words.rows].get(mode="clip")
            documents = words.place[documents]

    def loss_of(parameters: Weights) -> tuple[Array, Weights]:
        network = assemble(blueprint, parameters | state.statistics)
        features = network.encoder(documents, dropout_key)  # (groups × m, d)
        logits = network.head(features.reshape(*batch.indices.shape, -1), True)
        loss = objective.loss(logits, jnp.asarray(batch.shares), jnp.asarray(batch.indices >= 0))
        return loss, weights_of(network, nnx.BatchStat)

    (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(parameters)
    updated = _descend(objective, state, gradients, rate, words)
    new_state = State(
        parameters={name: each.value for name, each in updated.items()},
        statistics=statistics,
        first_moments={name: each.first_moment for name, each in updated.items()},
        second_moments={name: each.second_moment for name, each in updated.items()},
        steps=state.steps + 1,
    )
    return new_state, loss


def _descend(
    objective: Objective, state: State, gradients: Weights, rate: Array, words: "_UsedWords | None"
) -> dict[str, _Parameter]:
    """Move every parameter against its gradient, by SGD or by Adam."""
    clipping: Array | float = 1.0
    if objective.optimizer == "adam":
        norm = jnp.sqrt(sum(jnp.vdot(gradient, gradient) for gradient in gradients.values()))
        clipping = 1 / jnp.maximum(1, norm)

    def update(name: str, old: _Parameter, gradient: Array) -> _Parameter:
        gradient = clipping * gradient + 2 * objective.weight_decay * old.value  # from λ Σ θ²
        own_rate = rate * objective.embedding_boost if name == TABLE else rate
        if objective.head_boost != 1 and name.startswith("head/"):
            own_rate *= objective.head_boost
        if objective.optimizer == "sgd":
            return old._replace(value=old.value - own_rate * gradient)
        moments = optax.ScaleByAdamState(state.steps, old.first_moment, old.second_moment)
        direction, moments = optax.scale_by_adam().update(gradient, moments)
        return _Parameter(old.value - own_rate * direction, moments.mu, moments.nu)

    updated = {}
    for name, gradient in gradients.items():
        old = _Parameter(
            state.parameters[name], state.first_moments[name], state.second_moments[name]
        )
        if name == TABLE and words is not None:
            updated[name] = words.update(old, gradient, partial(update, name))
        else:
            updated[name] = update(name, old, gradient)
    return updated


class _UsedWords(NamedTuple):
    """The rows of the embedding table that one batch uses. Only these are updated."""

    rows: Array  # ascending, and then filled to a fixed length with a row past the table's end
    place: Array  # (vocabulary,): where a used row stands in `rows`
    total: Array  # how many are used
    are_few: bool  # whether `rows` is under half as long as the table

    @classmethod
    def of(cls, tokens: Array, vocabulary: int) -> "_UsedWords":
        used = jnp.zeros(vocabulary, jnp.int32).at[tokens].set(1).at[PADDING].set(1)
        place = jnp.cumsum(used) - 1
        most = min(vocabulary, tokens.size + 1)
        capacity = math.ceil(most / _ROWS_PER_PASS) * _ROWS_PER_PASS
        filler = jnp.full(capacity, vocabulary)
        destination = jnp.where(used == 1, place, capacity)  # unused rows fall off the end
        rows = filler.at[destination].set(jnp.arange(vocabulary), mode="drop")
        return cls(rows, place, used.sum(), 2 * capacity < vocabulary)

    def update(
        self, table: _Parameter, gradient: Array, rule: Callable[[_Parameter, Array], _Parameter]
    ) -> _Parameter:
        """Apply `rule` to the used rows: on a CPU in as many passes as they need, else in one."""
        on_cpu = platform() == "cpu"
        size = _ROWS_PER_PASS if on_cpu else len(self.rows)
        passes = -(-self.total // size) if on_cpu else 1

        def one_pass(number: Array, table: _Parameter) -> _Parameter:
            rows = lax.dynamic_slice_in_dim(self.rows, number * size, size)
            if self.are_few:
                row_gradients = lax.dynamic_slice_in_dim(gradient, number * size, size)
            else:
                row_gradients = gradient.at[rows].get(mode="clip")
            old = jax.tree.map(lambda whole: whole.at[rows].get(mode="clip"), table)
            # Everything is read before anything is written, or XLA would copy the table.
            new = lax.optimization_barrier(rule(old, row_gradients))
            return jax.tree.map(
                lambda whole, part: whole.at[rows].set(part, mode="drop"), table, new
            )

        return lax.fori_loop(0, passes, one_pass, table)
