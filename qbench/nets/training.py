"""The one training loop: the learning rate's schedule, early stopping and checkpoints.

It goes by rounds, each of which takes its steps in one compiled call and is then validated. A round
is one epoch, or several where an epoch has few steps.
"""

import math
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from qbench.base.disk import replacing
from qbench.base.notices import TrainingError, note, warn
from qbench.base.runtime import keep_compiled_code
from qbench.nets.batches import Batches
from qbench.nets.network import Blueprint, Weights, needed_widths
from qbench.nets.step import Objective, State, initial_state, train_steps

# All were set by hand.
_FEWEST_STEPS_PER_ROUND = 25
_SECONDS_BETWEEN_CHECKPOINTS = 5.0
_COSINE_WARM_UP = 0.03  # the part of all steps in which the learning rate rises
_LINEAR_WARM_UP = 0.1


@dataclass(frozen=True)
class Schedule:
    """What to minimise, how fast, and for how long."""

    objective: Objective
    learning_rate: float  # at its peak
    decay: str  # of the learning rate: "cosine", "linear" or "constant"
    epochs: int  # at most
    patience: int  # rounds without a lower validation error, after which training stops
    seed: int  # of the initial weights and of dropout


class BestEpoch(NamedTuple):
    """The weights of least validation error, and the epoch after which they stood."""

    weights: Weights
    epoch: int
    validation_error: float


class _Progress(NamedTuple):
    """All that a resumed training needs, since randomness is a function of seed and epoch.

    A checkpoint holds these arrays in this order.
    """

    state: State
    best_weights: Weights
    best_error: float
    best_round: int
    rounds_done: int


def train(
    blueprint: Blueprint,
    schedule: Schedule,
    inputs: np.ndarray,
    batches_of_epoch: Callable[[int], Batches],
    validation_error: Callable[[Weights], float],
    on_epoch: Callable[[int, int, float], None],
    checkpoint: Path | None = None,
    pretrained: Weights | None = None,
) -> BestEpoch:
    """Train a network, and return the weights of the round with the least validation error.

    Args:
        blueprint: the network.
        schedule: the loss, the optimizer and the length of training.
        inputs: (documents, ...), every document as the encoder reads it.
        batches_of_epoch: gives an epoch's batches from its number. All epochs have equally many.
        validation_error: scores the weights after each round.
        on_epoch: is told the epochs done, the most epochs, and that error.
        checkpoint: a file to save progress in, and to resume from if it exists.
        pretrained: weights to start from, in place of random ones.

    Raises:
        TrainingError: if the loss or the validation error is not finite.
    """
    keep_compiled_code()
    steps_per_epoch = len(batches_of_epoch(0).indices)
    epochs_per_round = min(schedule.epochs, math.ceil(_FEWEST_STEPS_PER_ROUND / steps_per_epoch))
    rounds = math.ceil(schedule.epochs / epochs_per_round)
    rates_of_epoch = _learning_rates(schedule, steps_per_epoch)

    state = initial_state(blueprint, schedule.seed, pretrained)
    progress = _Progress(state, _on_host(state), math.inf, best_round=0, rounds_done=0)
    if checkpoint is not None and checkpoint.exists():
        progress = _resumed(progress, checkpoint, epochs_per_round)
    state, best_weights, best_error, best_round, rounds_done = progress

    take_steps = partial(train_steps, blueprint, schedule.objective)
    inputs_on_device = jax.device_put(inputs)
    key = jax.random.key(schedule.seed + 1)
    saved_at = time.monotonic()
    while rounds_done < rounds and rounds_done - best_round < schedule.patience:
        first_epoch = rounds_done * epochs_per_round
        epochs = range(first_epoch, min(schedule.epochs, first_epoch + epochs_per_round))
        batches = _joined([batches_of_epoch(epoch) for epoch in epochs])
        rates = rates_of_epoch[epochs].ravel()
        if blueprint.architecture.encoder == "transformer":
            state, loss = each_at_its_width(take_steps, state, inputs, batches, rates, key)
        else:
            state, loss = take_steps(state, inputs_on_device, batches, rates, key)
        rounds_done += 1

        error = validation_error(state.parameters | state.statistics)
        if not math.isfinite(float(loss) + error):
            if checkpoint is not None:
                checkpoint.unlink(missing_ok=True)
            raise TrainingError(
                f"Training diverged in epoch {epochs.stop}: the loss is not finite. "
                "Lower learning_rate, or use activation=tanh."
            )
        if error < best_error:
            best_weights = _on_host(state)
            best_error = error
            best_round = rounds_done
        on_epoch(epochs.stop, schedule.epochs, error)
        if checkpoint is not None and time.monotonic() - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
            _save(_Progress(state, best_weights, best_error, best_round, rounds_done), checkpoint)
            saved_at = time.monotonic()

    best_epoch = min(schedule.epochs, best_round * epochs_per_round)
    return BestEpoch(best_weights, best_epoch, float(best_error))


def each_at_its_width(
    take_steps: Callable[..., tuple[State, Array]],
    state: State,
    inputs: np.ndarray,
    batches: Batches,
    rates: np.ndarray,
    key: Array,
) -> tuple[State, Array]:
    """Take a transformer's steps one call at a time, each with its texts cut to their longest.

    `take_steps` is `train_steps` with its first two arguments given, and the rest are as there.
    """
    total_loss = 0.0
    for indices, shares, rate in zip(batches.indices, batches.shares, rates, strict=True):
        tokens = inputs[indices.ravel()] * (indices.reshape(-1, 1) >= 0)
        tokens = tokens[:, : needed_widths(tokens).max()]
        rows_of_tokens = np.where(indices < 0, -1, np.arange(indices.size).reshape(indices.shape))
        batch = Batches(rows_of_tokens[None].astype(np.int32), shares[None])
        state, loss = take_steps(state, tokens, batch, rate[None], key)
        total_loss += float(loss)  # waiting for the step here lets Ctrl-C in
    return state, jnp.asarray(total_loss / len(rates))


def _joined(epochs: list[Batches]) -> Batches:
    indices = np.concatenate([epoch.indices for epoch in epochs])
    shares = np.concatenate([epoch.shares for epoch in epochs])
    return Batches(indices, shares)


def _learning_rates(schedule: Schedule, steps_per_epoch: int) -> np.ndarray:
    """(epochs, steps) rates: constant, or a warm-up and then a cosine or a line down to zero."""
    steps = schedule.epochs * steps_per_epoch
    step = np.arange(steps)
    factor = np.ones(steps)
    if schedule.decay == "cosine":
        warm_up = np.minimum(1, (step + 1) / (_COSINE_WARM_UP * steps))
        factor = warm_up * (1 + np.cos(np.pi * step / steps)) / 2
    if schedule.decay == "linear":
        passed = (step + 0.5) / steps
        factor = np.minimum(passed / _LINEAR_WARM_UP, (1 - passed) / (1 - _LINEAR_WARM_UP))
    return (schedule.learning_rate * factor).astype(np.float32).reshape(schedule.epochs, -1)


def _on_host(state: State) -> Weights:
    """A copy of the weights in NumPy, since the next step overwrites those on the device."""
    return jax.tree.map(np.array, state.parameters | state.statistics)


def _save(progress: _Progress, path: Path) -> None:
    with replacing(path) as unfinished, unfinished.open("wb") as file:
        np.savez(file, *jax.tree.leaves(progress))


def _resumed(fresh: _Progress, path: Path, epochs_per_round: int) -> _Progress:
    """Read a checkpoint into the structure of `fresh`, or return `fresh` if it is damaged."""
    blanks, structure = jax.tree.flatten(fresh)
    try:
        with np.load(path) as kept:
            leaves = [kept[f"arr_{i}"].reshape(np.shape(blank)) for i, blank in enumerate(blanks)]
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        warn(f"The checkpoint {path} is damaged, so training starts again.")
        return fresh
    saved = jax.tree.unflatten(structure, leaves)
    note(f"Training resumes after epoch {int(saved.rounds_done) * epochs_per_round}.")
    return _Progress(
        state=jax.device_put(saved.state),
        best_weights=saved.best_weights,
        best_error=float(saved.best_error),
        best_round=int(saved.best_round),
        rounds_done=int(saved.rounds_done),
    )
