"""The compiled training step. Embedding rows that a batch does not touch are left alone."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import Array, lax

from qbench.base.runtime import default_numerics
from qbench.features.tokens import PADDING
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches
from qbench.nets.dropout import drop_words
from qbench.nets.encoders import block_rows
from qbench.nets.losses import LOSSES
from qbench.nets.network import TABLE, Weights, as_inputs, assemble, initial_weights, weights_of

_ROWS_A_PASS = 256


@dataclass(frozen=True)
class Objective:
    loss: str
    optimizer: str  # "adam" is clipped to norm 1; "sgd" is plain
    weight_decay: float
    embedding_boost: float = 1.0  # a word is in few batches, so its row needs larger steps
    head_boost: float = 1.0  # a new head on a pretrained encoder


class State(NamedTuple):
    parameters: Weights
    statistics: Weights
    first_moments: Weights
    second_moments: Weights
    steps: Array


@default_numerics()
def initial_state(
    architecture: Architecture, seed: int, pretrained: Weights | None = None
) -> State:
    parameters, statistics = initial_weights(architecture, jax.random.key(seed))
    for name, value in (pretrained or {}).items():
        (parameters if name in parameters else statistics)[name] = jnp.asarray(value)
    return State(parameters, statistics, *_blank_moments(parameters))


@jax.jit
def _blank_moments(parameters: Weights) -> tuple[Weights, Weights, Array]:
    zeros = jax.tree.map(jnp.zeros_like, parameters)
    return zeros, zeros, jnp.zeros((), jnp.int32)


@default_numerics()
@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def train_steps(
    architecture: Architecture,
    objective: Objective,
    state: State,
    inputs: Array,
    batches: Batches,
    rates: Array,
    key: Array,
) -> tuple[State, Array]:
    """Take one step for each batch, in one compiled call. Returns the mean loss too."""

    def step(state: State, item: Any) -> tuple[State, Array]:
        (batch, rate), step_key = item, jax.random.fold_in(key, state.steps)
        return _step(architecture, objective, state, inputs, batch, rate, step_key)

    state, losses = lax.scan(step, state, (batches, rates))
    return state, losses.mean()


def _step(
    architecture: Architecture,
    objective: Objective,
    state: State,
    inputs: Array,
    batch: Batches,
    rate: Array,
    key: Array,
) -> tuple[State, Array]:
    documents = as_inputs(inputs[batch.indices.ravel()])
    word_key, key = jax.random.split(key)
    if TABLE in state.parameters:
        documents = drop_words(word_key, architecture.word_dropout, documents)
        documents = jnp.where(batch.indices.reshape(-1, 1) < 0, PADDING, documents)
    parameters, touched = dict(state.parameters), None
    if TABLE in parameters:
        touched = _Touched.by(documents, len(parameters[TABLE]))
        if touched.worth_compacting:
            parameters[TABLE] = parameters[TABLE].at[touched.rows].get(mode="clip")
            documents = touched.place[documents]

    def loss_of(parameters: Weights) -> tuple[Array, Weights]:
        network = assemble(architecture, parameters | state.statistics)
        features = network.encoder(documents, key).reshape(*batch.indices.shape, -1)
        loss = LOSSES[objective.loss](
            network.head(features, True), jnp.asarray(batch.shares), jnp.asarray(batch.indices >= 0)
        )
        return loss, weights_of(network, nnx.BatchStat)

    (loss, statistics), gradients = jax.value_and_grad(loss_of, has_aux=True)(parameters)
    shrink: Any = 1.0
    if objective.optimizer == "adam":
        shrink = 1 / jnp.maximum(1, jnp.sqrt(sum(jnp.vdot(g, g) for g in gradients.values())))

    def update(name: str, slots: Any, gradient: Array) -> Any:
        value, first, second = slots
        gradient = shrink * gradient + 2 * objective.weight_decay * value  # of λ Σ θ²
        boosted_rate = rate * objective.embedding_boost if name == TABLE else rate
        if objective.head_boost != 1 and name.startswith("head/"):
            boosted_rate *= objective.head_boost
        if objective.optimizer == "sgd":
            return value - boosted_rate * gradient, first, second
        moments = optax.ScaleByAdamState(state.steps, first, second)
        direction, moments = optax.scale_by_adam().update(gradient, moments)
        return value - boosted_rate * direction, moments.mu, moments.nu

    updated = {}
    for name, gradient in gradients.items():
        slots = (state.parameters[name], state.first_moments[name], state.second_moments[name])
        if name == TABLE and touched is not None:
            updated[name] = touched.update(slots, gradient, partial(update, name))
        else:
            updated[name] = update(name, slots, gradient)
    values, first, second = ({name: slots[i] for name, slots in updated.items()} for i in range(3))
    return State(values, statistics, first, second, state.steps + 1), loss


class _Touched(NamedTuple):
    """The embedding rows that one batch uses."""

    rows: Array  # ascending, then filler past the table's end
    place: Array  # (vocabulary,): where a used row stands in `rows`
    total: Array
    worth_compacting: bool

    @classmethod
    def by(cls, tokens: Array, vocabulary: int) -> "_Touched":
        used = jnp.zeros(vocabulary, jnp.int32).at[tokens].set(1).at[PADDING].set(1)
        place = jnp.cumsum(used) - 1
        capacity = -(-min(vocabulary, tokens.size + 1) // _ROWS_A_PASS) * _ROWS_A_PASS
        rows = jnp.full(capacity, vocabulary).at[jnp.where(used == 1, place, capacity)]
        listed = rows.set(jnp.arange(vocabulary), mode="drop")
        return cls(listed, place, used.sum(), 2 * capacity < vocabulary)

    def update(self, slots: Any, gradient: Array, rule: Any) -> Any:
        """Apply `rule` to the used rows only, in as many passes as they need."""
        size = _ROWS_A_PASS if block_rows() else len(self.rows)

        def one_pass(number: Array, slots: Any) -> Any:
            rows = lax.dynamic_slice_in_dim(self.rows, number * size, size)
            if self.worth_compacting:
                of_rows = lax.dynamic_slice_in_dim(gradient, number * size, size)
            else:
                of_rows = gradient.at[rows].get(mode="clip")
            fresh = rule(tuple(slot.at[rows].get(mode="clip") for slot in slots), of_rows)
            fresh = lax.optimization_barrier(fresh)  # read all, then write, or XLA copies the table
            return tuple(
                slot.at[rows].set(new, mode="drop") for slot, new in zip(slots, fresh, strict=True)
            )

        return lax.fori_loop(0, -(-self.total // size) if block_rows() else 1, one_pass, slots)
