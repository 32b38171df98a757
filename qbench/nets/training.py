"""The one training loop: schedule, validation, early stopping and checkpoints."""

import math
import time
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from qbench.base.disk import replacing
from qbench.base.notices import TrainingError, note, warn
from qbench.base.runtime import keep_compiled_code
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches
from qbench.nets.network import Weights, needed_widths
from qbench.nets.step import Objective, State, initial_state, train_steps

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
