"""The one training loop: the compiled step, the schedule, early stopping and checkpoints."""

import math
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array, lax

from qbench.base.disk import replacing
from qbench.base.notices import TrainingError, note, warn
from qbench.base.runtime import default_numerics, keep_compiled_code
from qbench.features.corpus import PADDING
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches
from qbench.nets.encoders import block_rows
from qbench.nets.layers import drop_words
from qbench.nets.losses import LOSSES
from qbench.nets.network import (
    TABLE,
    Weights,
    as_inputs,
    assemble,
    initial_weights,
    needed_widths,
    weights_of,
)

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


# An epoch of a small set is a step or two, so epochs are joined into rounds of at least this
# many steps. Validation, patience and checkpoints go by rounds.
_STEPS_A_ROUND = 25
_SECONDS_BETWEEN_CHECKPOINTS = 5.0


@dataclass(frozen=True)
class Schedule:
    objective: Objective
    learning_rate: float
    decay: str  # of the learning rate: "cosine", "linear" or "constant"
    epochs: int
    patience: int
    seed: int


class BestEpoch(NamedTuple):
    weights: Weights
    epoch: int
    validation_error: float


class _Progress(NamedTuple):
    """All that a resumed training needs: randomness is a function of seed and epoch."""

    state: State
    best: Weights
    best_error: Any
    best_round: Any
    rounds_done: Any


def train(
    architecture: Architecture,
    schedule: Schedule,
    inputs: np.ndarray,
    batches_of_epoch: Callable[[int], Batches],
    validation_error: Callable[[Weights], float],
    on_epoch: Callable[[int, int, float], None],
    checkpoint: Path | None = None,
    pretrained: Weights | None = None,
) -> BestEpoch:
    """Train, and return the weights of the round with the least validation error."""
    keep_compiled_code()
    steps_an_epoch = len(batches_of_epoch(0).indices)
    joined = min(schedule.epochs, math.ceil(_STEPS_A_ROUND / steps_an_epoch))
    rounds = math.ceil(schedule.epochs / joined)
    rates = _learning_rates(schedule, schedule.epochs * steps_an_epoch).reshape(schedule.epochs, -1)
    state = initial_state(architecture, schedule.seed, pretrained)
    progress = _Progress(state, _on_host(state), math.inf, 0, 0)
    if checkpoint is not None and checkpoint.exists():
        progress = _resumed(progress, checkpoint, joined)
    state, best, best_error, best_round, done = progress
    on_device, key = jax.device_put(inputs), jax.random.key(schedule.seed + 1)
    saved_at = time.monotonic()
    while done < rounds and done - best_round < schedule.patience:
        epochs = range(done * joined, min(schedule.epochs, (done + 1) * joined))
        parts = zip(*map(batches_of_epoch, epochs), strict=True)
        batches = Batches(*(np.concatenate(part) for part in parts))
        steps = partial(train_steps, architecture, schedule.objective)
        if architecture.encoder == "transformer":
            state, loss = each_at_its_width(
                steps, state, inputs, batches, rates[epochs].ravel(), key
            )
        else:
            state, loss = steps(state, on_device, batches, rates[epochs].ravel(), key)
        done += 1
        error = validation_error(state.parameters | state.statistics)
        if not math.isfinite(float(loss) + error):
            if checkpoint is not None:
                checkpoint.unlink(missing_ok=True)
            raise TrainingError(
                f"Training diverged in epoch {epochs.stop}: the loss is not finite. "
                "Lower learning_rate, or use activation=tanh."
            )
        if error < best_error:
            best, best_error, best_round = _on_host(state), error, done
        on_epoch(epochs.stop, schedule.epochs, error)
        if checkpoint is not None and time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            _save(_Progress(state, best, best_error, best_round, done), checkpoint)
            saved_at = time.monotonic()
    return BestEpoch(best, min(schedule.epochs, int(best_round) * joined), float(best_error))


def each_at_its_width(
    steps: Callable[..., tuple[State, jax.Array]],
    state: State,
    inputs: np.ndarray,
    batches: Batches,
    rates: np.ndarray,
    key: jax.Array,
) -> tuple[State, jax.Array]:
    """One call a step, with its own documents cut to their longest."""
    total = np.zeros(())
    for indices, shares, rate in zip(*batches, rates, strict=True):
        tokens = inputs[indices.ravel()] * (indices.reshape(-1, 1) >= 0)
        places = np.where(indices < 0, -1, np.arange(indices.size).reshape(indices.shape))
        batch = Batches(places[None].astype(np.int32), shares[None])
        state, loss = steps(state, tokens[:, : needed_widths(tokens).max()], batch, rate[None], key)
        total = total + float(loss)  # waiting here lets Ctrl-C in
    return state, jax.numpy.asarray(total / len(rates))


def _learning_rates(schedule: Schedule, steps: int) -> np.ndarray:
    """Constant, or a warm-up and then a cosine or a line down to zero."""
    factor = np.ones(steps)
    if schedule.decay == "cosine":
        step = np.arange(steps)
        warm_up = np.minimum(1, (step + 1) / (0.03 * steps))
        factor = warm_up * (1 + np.cos(np.pi * step / steps)) / 2
    if schedule.decay == "linear":
        passed = (np.arange(steps) + 0.5) / steps
        factor = np.minimum(passed / 0.1, (1 - passed) / 0.9)
    return (schedule.learning_rate * factor).astype(np.float32)


def _on_host(state: State) -> Weights:
    return jax.tree.map(np.array, state.parameters | state.statistics)


def _save(progress: _Progress, path: Path) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, *jax.tree.leaves(progress))


def _resumed(fresh: _Progress, path: Path, epochs_a_round: int) -> _Progress:
    blanks, structure = jax.tree.flatten(fresh)
    try:
        with np.load(path) as kept:
            leaves = [kept[f"arr_{i}"].reshape(np.shape(blank)) for i, blank in enumerate(blanks)]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        warn(f"The checkpoint {path} is damaged, so training starts again.")
        return fresh
    state, best, error, best_round, done = jax.tree.unflatten(structure, leaves)
    note(f"Training resumes after epoch {int(done) * epochs_a_round}.")
    return _Progress(jax.device_put(state), best, float(error), int(best_round), int(done))
