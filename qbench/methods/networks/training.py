"""What the neural methods share: from settings and documents to a trained, storable network."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from qbench.base.documents import Documents, is_mixed, is_sparse
from qbench.base.notices import InputError, note, warn
from qbench.base.runtime import platform
from qbench.base.storable import storable
from qbench.features.blanks import report_unreadable
from qbench.features.corpus import FIRST_WORD, Tokens, tokenise
from qbench.features.subwords import Published
from qbench.features.vectors import Features, Scaled
from qbench.methods.contracts import Rows
from qbench.methods.encoders import Mlp, Pretrained, Transformer, Words
from qbench.methods.networks.settings import TrainsNetwork
from qbench.methods.tasks import Training
from qbench.nets import network
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches
from qbench.nets.training import Objective, Schedule, train
from qbench.nets.transformer import published_weights

_MAX_DENSE_VALUES = 500_000_000
_FEWEST_EPOCHS = 3

_LARGEST_MLP_GAIN = 5  # with more, its features saturate the head, and DQN learns nothing


@storable("network")
@dataclass(frozen=True)
class FittedNetwork:
    features: Features
    architecture: Architecture
    weights: network.Weights
    best_epoch: int = 0
    validation_error: float = math.nan

    def encode(self, documents: Documents) -> Rows:
        inputs = self.features.transform(documents)
        if isinstance(self.features, Tokens):
            report_unreadable((inputs >= FIRST_WORD).sum(axis=1))
        return self.of_inputs(_dense(inputs))

    def of_inputs(self, inputs: np.ndarray) -> Rows:
        return network.encode(self.architecture, self.weights, inputs)

    def kept(self, measure: str) -> str:
        return (
            f"Kept epoch {self.best_epoch}, with validation {measure} {self.validation_error:.4f}."
        )


@dataclass(frozen=True)
class Untrained:
    """Documents turned into arrays, and the network that fits them."""

    learner: TrainsNetwork
    task: Training
    features: Features
    inputs: np.ndarray
    architecture: Architecture

    @classmethod
    def of(cls, learner: TrainsNetwork, task: Training, fit_rows: np.ndarray) -> "Untrained":
        features, inputs, input_shape = _inputs(task, fit_rows)
        given: dict[str, Any] = task.encoder.model_dump() | learner.model_dump() | learner.head()
        chosen = {f.name: given[f.name] for f in fields(Architecture) if f.name in given}
        if "kernel" in chosen:
            chosen["kernel"] = _usable_kernel(chosen["kernel"], learner.hidden_size)
        if isinstance(task.encoder, Mlp) and chosen.get("gain") == 0:
            chosen["gain"] = min(task.n_classes / 2, _LARGEST_MLP_GAIN)
        if isinstance(task.encoder, Transformer):
            sizes = Published(task.encoder.base_model).sizes
            chosen |= {
                "hidden_size": sizes.hidden_size,
                "layers": sizes.num_hidden_layers,
                "heads": sizes.num_attention_heads,
                "inner_size": sizes.intermediate_size,
                "norm_epsilon": sizes.layer_norm_eps,
            }
        encoder = "mlp" if isinstance(task.encoder, Pretrained) else task.encoder.name
        architecture = Architecture(encoder, input_shape, task.n_classes, **chosen)
        return cls(learner, task, features, inputs, architecture)

    def objective(self, loss: str) -> Objective:
        boost = self.task.encoder.embedding_boost if isinstance(self.task.encoder, Words) else 1.0
        head = self.task.encoder.head_boost if isinstance(self.task.encoder, Transformer) else 1.0
        return Objective(loss, self.learner.optimizer, self.learner.weight_decay, boost, head)

    def pretrained(self) -> network.Weights | None:
        if not isinstance(self.task.encoder, Transformer):
            return None
        model = Published(self.task.encoder.base_model)
        return published_weights(model.read, self.architecture, model.sizes.first_position)

    def train(
        self,
        loss: str,
        batches_of_epoch: Callable[[int], Batches],
        validation_error: Callable[[FittedNetwork], float],
    ) -> FittedNetwork:
        task, learner, architecture = self.task, self.learner, self.architecture
        wanted = math.ceil(learner.steps / len(batches_of_epoch(0).indices))
        epochs = learner.epochs or max(_FEWEST_EPOCHS, min(learner.max_epochs, wanted))
        schedule = Schedule(
            self.objective(loss),
            learner.learning_rate,
            learner.schedule,
            epochs,
            learner.patience,
            task.seed,
        )

        def error_of(weights: network.Weights) -> float:
            return validation_error(FittedNetwork(self.features, architecture, weights))

        trained = train(
            architecture,
            schedule,
            self.inputs,
            batches_of_epoch,
            error_of,
            task.on_epoch,
            task.checkpoint,
            self.pretrained(),
        )
        # A stored model must run anywhere, and encoding is a small part of the cost.
        return FittedNetwork(self.features, replace(architecture, kernel="scan"), *trained)


def _inputs(task: Training, fit_rows: np.ndarray) -> tuple[Features, np.ndarray, tuple[int, ...]]:
    if isinstance(encoder := task.encoder, Words):
        corpus = tokenise(task.documents)
        tokens = Tokens.fit(corpus, fit_rows, encoder.vocabulary_size, encoder.max_tokens)
        inputs = tokens.of_corpus(corpus)
        report_unreadable((inputs >= FIRST_WORD).sum(axis=1))
        # Rounded up, so that seeds with slightly different vocabularies share compiled code.
        return tokens, inputs, (-(-(len(tokens.vocabulary) + FIRST_WORD) // 1024) * 1024,)
    if isinstance(encoder, Transformer):
        subwords = (model := Published(encoder.base_model)).subwords(encoder.subwords)
        inputs = task.cache.once(subwords, lambda: subwords.transform(task.documents))
        return subwords, inputs, (model.sizes.vocab_size, subwords.width)
    if isinstance(encoder, Pretrained) or is_mixed(task.documents):
        features, inputs = task.vectors()
        return features, inputs, inputs.shape[1:]
    scaled = Scaled.fit(task.documents[fit_rows])
    return scaled, _dense(scaled.transform(task.documents)), task.documents.shape[1:]


def _dense(inputs: Documents) -> np.ndarray:
    if not is_sparse(inputs):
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
