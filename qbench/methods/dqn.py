"""The Deep Quantification Network, which learns from the class shares of tuplets alone."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np

from qbench import metrics
from qbench.documents import Documents
from qbench.methods.networks import FittedNetwork, Untrained, in_batches
from qbench.methods.task import HeldOut, Model, Settings, Task
from qbench.nets import network
from qbench.nets.architecture import Architecture
from qbench.nets.step import Batches
from qbench.notices import warn
from qbench.sampling.draws import generator, is_constant, shifted_samples
from qbench.sampling.splits import hold_out
from qbench.sampling.tuplets import partitions, training_tuplets
from qbench.storable import storable

_VALIDATION_SAMPLES, _VALIDATION_SIZE = 100, 500
_DOCUMENTS_A_CHUNK, _CHUNKS_A_CALL = 1600, 16
_INDICES_AT_ONCE = 4_000_000
# With two classes, z = 1 reaches only shares of 1/3 to 2/3; 3.2 reaches 0.1 to 0.9.
_BINARY_MAX_SKEW = 3.2


@storable("dqn")
@dataclass(frozen=True)
class Dqn(Model):
    network: FittedNetwork
    partitions: int
    seed: int
    validation_rows: np.ndarray
    validation_labels: np.ndarray

    def encode(self, documents: Documents) -> np.ndarray:
        return self.network.transform(documents)

    def aggregate(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        shape, weights = self.network.shape, self.network.weights
        return _estimate(shape, weights, rows, indices, self.partitions, self.seed)

    def held_out(self) -> HeldOut:
        return HeldOut(self.validation_rows, self.validation_labels)

    def account(self) -> str:
        epoch, error = self.network.best_epoch, self.network.validation_error
        return f"Kept epoch {epoch}, with validation MAE {error:.4f}."


def fit(task: Task, strategy: str, pooling: str) -> Dqn:
    fit_rows, held = hold_out(task.labels, task.seed, task.settings["folds_by"])
    untrained = Untrained.of(task, fit_rows, pooling)
    held_inputs, held_labels = untrained.inputs[held], task.labels[held]
    samples, true = shifted_samples(
        held_labels,
        task.n_classes,
        _VALIDATION_SAMPLES,
        max(_VALIDATION_SIZE, untrained.shape.tuplet_size),
        generator(task.seed, "validation samples"),
    )

    def validation_error(weights: network.Weights) -> float:
        rows = network.encode(untrained.shape, weights, held_inputs)
        estimated = _estimate(untrained.shape, weights, rows, samples, 1, task.seed)
        return float(metrics.mae(true, estimated).mean() if np.isfinite(estimated).all() else "nan")

    fitted = untrained.train("jsd", tuplet_batches(task, fit_rows, strategy), validation_error)
    held_rows = fitted.of_inputs(held_inputs)
    estimated = _estimate(fitted.shape, fitted.weights, held_rows, samples, 1, task.seed)
    if is_constant(true, estimated):
        warn(
            "DQN collapsed: it gives nearly the same shares for every validation sample. Try more "
            "steps, another learning_rate or smaller tuplets."
        )
    return Dqn(fitted, task.settings["partitions"], task.seed, held_rows, held_labels)


def tuplet_batches(task: Task, fit_rows: np.ndarray, strategy: str) -> Callable[[int], Batches]:
    """A function from an epoch's number to its batches."""
    settings, labels = task.settings, task.labels[fit_rows]
    size = settings["tuplet_size"]
    zipf: Settings = {}
    if strategy == "z":
        zipf["max_skew"] = settings["max_skew"] or (_BINARY_MAX_SKEW if task.n_classes == 2 else 1)
        zipf["shuffle_ranks"] = settings["ranks"] == "shuffled"

    def of_epoch(epoch: int) -> Batches:
        rng = generator(task.seed, "tuplets", epoch)
        tuplets = training_tuplets(labels, task.n_classes, strategy, size, rng, **zipf)
        entries = np.arange(len(tuplets))[:, None] * task.n_classes + labels[tuplets]
        counts = np.bincount(entries.ravel(), minlength=len(tuplets) * task.n_classes)
        shares = counts.reshape(len(tuplets), -1) / size
        return in_batches(fit_rows[tuplets], shares, round(settings["batch_size"] / size))

    return of_epoch


def _estimate(
    shape: Architecture,
    weights: network.Weights,
    rows: np.ndarray,
    indices: np.ndarray,
    repeats: int,
    seed: int,
) -> np.ndarray:
    """Average the head over all tuplets of `repeats` random partitions of each sample."""
    size = shape.tuplet_size
    # The same positions serve every sample, so no estimate depends on the other samples.
    positions = partitions(indices.shape[1], size, repeats, generator(seed, "partitions"))
    on_device, weights = jax.device_put((rows, weights))
    call = (_CHUNKS_A_CALL, max(1, _DOCUMENTS_A_CHUNK // size), size)
    tuplets_a_call, samples_a_pass = call[0] * call[1], max(1, _INDICES_AT_ONCE // positions.size)
    estimates = []
    for first in range(0, len(indices), samples_a_pass):
        tuplets = indices[first : first + samples_a_pass, positions].reshape(-1, size)
        padded = np.pad(tuplets.astype(np.int32), ((0, -len(tuplets) % tuplets_a_call), (0, 0)))
        calls = [
            network.tuplet_shares(shape, weights, on_device, c) for c in padded.reshape(-1, *call)
        ]
        shares = np.concatenate(calls).reshape(-1, shape.n_classes)[: len(tuplets)]
        estimates.append(shares.reshape(-1, len(positions), shape.n_classes).mean(1, dtype=float))
    return np.concatenate(estimates)
