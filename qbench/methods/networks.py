"""What the neural methods share: from settings and documents to a trained, storable network."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from qbench.documents import Documents
from qbench.features.blanks import report_unreadable
from qbench.features.corpus import tokenise
from qbench.features.numbers import Scaled
from qbench.features.tokens import FIRST_WORD, Tokens
from qbench.methods.task import Training
from qbench.nets import network
from qbench.nets.architecture import Architecture
from qbench.nets.step import Batches, Objective
from qbench.nets.training import Schedule, train
from qbench.notices import InputError, note, warn
from qbench.runtime import platform
from qbench.storable import storable

_MAX_DENSE_VALUES = 500_000_000
_FEWEST_EPOCHS = 3


@storable("network")
@dataclass(frozen=True)
class FittedNetwork:
    features: Any  # Tokens, Scaled or SentenceEncoder
    shape: Architecture
    weights: network.Weights
    best_epoch: int
    validation_error: float

    def transform(self, documents: Documents) -> np.ndarray:
        inputs = self.features.transform(documents)
        if isinstance(self.features, Tokens):
            report_unreadable((inputs >= FIRST_WORD).sum(axis=1))
        return self.of_inputs(_dense(inputs))

    def of_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return network.encode(self.shape, self.weights, inputs)


@dataclass(frozen=True)
class Untrained:
    """Documents turned into arrays, and the network that fits them."""

    task: Training
    features: Any
    inputs: np.ndarray
    shape: Architecture

    @classmethod
    def of(cls, task: Training, fit_rows: np.ndarray, pooling: str | None = None) -> "Untrained":
        features, inputs, input_shape = _inputs(task, fit_rows)
        chosen = task.only(field.name for field in fields(Architecture))
        if "kernel" in chosen:
            chosen["kernel"] = _usable_kernel(chosen["kernel"], chosen["hidden_size"])
        encoder = "mlp" if task.encoder == "pretrained" else str(task.encoder)
        shape = Architecture(encoder, input_shape, task.n_classes, pooling, **chosen)
        return cls(task, features, inputs, shape)

    def objective(self, loss: str) -> Objective:
        return Objective(loss, **self.task.only(["optimizer", "weight_decay", "embedding_boost"]))

    def train(
        self,
        loss: str,
        batches_of_epoch: Callable[[int], Batches],
        validation_error: Callable[[network.Weights], float],
    ) -> FittedNetwork:
        task, settings = self.task, self.task.settings
        steps_an_epoch = len(batches_of_epoch(0).indices)
        epochs = settings["epochs"] or max(
            _FEWEST_EPOCHS,
            min(settings["max_epochs"], math.ceil(settings["steps"] / steps_an_epoch)),
        )
        timing = task.only(["learning_rate", "patience"]) | {"decay": settings["schedule"]}
        schedule = Schedule(self.objective(loss), epochs=epochs, seed=task.seed, **timing)
        trained = train(
            self.shape,
            schedule,
            self.inputs,
            batches_of_epoch,
            validation_error,
            task.on_epoch,
            task.checkpoint,
        )
        # A stored model must run anywhere, and encoding is a small part of the cost.
        return FittedNetwork(self.features, replace(self.shape, kernel="scan"), *trained)


def in_batches(groups: np.ndarray, shares: np.ndarray, groups_a_batch: int) -> Batches:
    """Cut an epoch's groups into equal batches; the few left over get a turn in later epochs."""
    size = max(1, min(groups_a_batch, len(groups)))
    used = len(groups) // size * size
    return Batches(
        groups[:used].reshape(-1, size, groups.shape[1]).astype(np.int32),
        shares[:used].reshape(-1, size, shares.shape[1]).astype(np.float32),
    )


def _inputs(task: Training, fit_rows: np.ndarray) -> tuple[Any, np.ndarray, tuple[int, ...]]:
    settings = task.settings
    if task.encoder in ("lstm", "bag"):
        corpus = tokenise(task.documents)
        tokens = Tokens.fit(corpus, fit_rows, settings["vocabulary_size"], settings["max_tokens"])
        inputs = tokens.of_corpus(corpus)
        report_unreadable((inputs >= FIRST_WORD).sum(axis=1))
        # Rounded up, so that seeds with slightly different vocabularies share compiled code.
        return tokens, inputs, (-(-(len(tokens.vocabulary) + FIRST_WORD) // 1024) * 1024,)
    if task.encoder == "pretrained":
        from qbench.features.pretrained import SentenceEncoder

        encoder = SentenceEncoder.named(settings["model"])
        inputs = encoder.transform(task.documents)
        return encoder, inputs, inputs.shape[1:]
    scaled = Scaled.fit(task.documents[fit_rows])
    return scaled, _dense(scaled.transform(task.documents)), task.documents.shape[1:]


def _dense(inputs: Any) -> np.ndarray:
    if not sparse.issparse(inputs):
        return inputs
    if math.prod(inputs.shape) > _MAX_DENSE_VALUES:
        raise InputError(
            f"A sparse matrix of {inputs.shape[0]:,} × {inputs.shape[1]:,} is too large for a "
            "network, which needs it dense. Use --encoder linear."
        )
    return inputs.toarray()


def _usable_kernel(wanted: str, hidden: int) -> str:
    if wanted == "fused":
        from qbench.nets.fused import why_unusable

        if reason := why_unusable(hidden):
            warn(f"The fused LSTM kernel cannot run here ({reason}); the portable scan runs.")
            return "scan"
    offer = " The fused one is opt-in: --set kernel=fused." if platform() == "gpu" else ""
    note(f"LSTM kernel: portable scan.{offer}" if wanted == "scan" else f"LSTM kernel: {wanted}.")
    return wanted
