"""From a neural method's settings and documents to a trained network that can be stored.

`Untrained.of` turns the documents into arrays and the settings into an architecture, and
`Untrained.train` runs the loop of `nets.training` to give a `FittedNetwork`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from qbench.base.console import counting
from qbench.base.documents import Documents, is_mixed, is_sparse
from qbench.base.notices import InputError, note, warn
from qbench.base.runtime import platform
from qbench.base.storable import storable
from qbench.features.blanks import report_unreadable
from qbench.features.corpus import FIRST_WORD, Tokens, tokenise
from qbench.features.subwords import Published
from qbench.features.vectors import Features, Scaled
from qbench.methods.contracts import Rows
from qbench.methods.encoders import Pretrained, Transformer, Words
from qbench.methods.networks.settings import TrainsNetwork
from qbench.methods.tasks import Training
from qbench.nets import network
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches
from qbench.nets.step import Objective
from qbench.nets.training import Schedule, train
from qbench.nets.transformer import published_weights

_MAX_DENSE_VALUES = 500_000_000  # 2 GB of float32
_FEWEST_EPOCHS = 3  # set by hand
# The embedding table is rounded up to a multiple of this, so that seeds with slightly different
# vocabularies share compiled code.
_VOCABULARY_STEP = 1024


@storable("network")
@dataclass(frozen=True)
class FittedNetwork:
    """A trained network, as the representation of a method."""

    features: Features  # turns documents into the encoder's inputs
    architecture: Architecture
    weights: network.Weights  # of the encoder and the head
    best_epoch: int = 0
    validation_error: float = math.nan

    def encode(self, documents: Documents) -> Rows:
        """One row a document, as for `of_inputs`."""
        inputs = self.features.transform(documents)
        if isinstance(self.features, Tokens):
            report_unreadable((inputs >= FIRST_WORD).sum(axis=1))
        with counting("Encoding rows", inputs.shape[0]) as advance:
            return self.of_inputs(_dense(inputs), advance)

    def of_inputs(self, inputs: np.ndarray, advance: network.Advance = None) -> Rows:
        """Each document's posterior, or its features if the head pools documents.

        Such a head needs a whole sample, so the method's aggregator runs it.
        """
        compute = network.features if self.architecture.pooling else network.posteriors
        return compute(self.architecture, self.weights, inputs, advance)

    def describe_best_epoch(self, measure: str) -> str:
        """A sentence for the user, which calls the validation error by the name `measure`."""
        return (
            f"Kept epoch {self.best_epoch}, with validation {measure} {self.validation_error:.4f}."
        )


@dataclass(frozen=True)
class Untrained:
    """A task's documents as arrays, and the network that is to learn from them."""

    learner: TrainsNetwork
    task: Training
    features: Features
    inputs: np.ndarray  # of every document of the task, including those that are held out
    architecture: Architecture

    @classmethod
    def of(cls, learner: TrainsNetwork, task: Training, fit_rows: np.ndarray) -> "Untrained":
        """Prepare a task. A vocabulary of words, or a scaling of numbers, comes from `fit_rows`."""
        inputs = _inputs(task, fit_rows)
        architecture = _architecture(learner, task, inputs.shape)
        return cls(learner, task, inputs.features, inputs.values, architecture)

    def train(
        self,
        batches_of_epoch: Callable[[int], Batches],
        validation_error: Callable[[FittedNetwork], float],
    ) -> FittedNetwork:
        """Train the encoder and the learner's head together, on the learner's loss.

        Args:
            batches_of_epoch: gives an epoch's batches, as rows of `inputs`, from its number.
            validation_error: scores the network as it trains. The best one is returned.
        """
        learner = self.learner
        epochs_for_steps = math.ceil(learner.steps / len(batches_of_epoch(0).indices))
        schedule = Schedule(
            objective=self.objective(),
            learning_rate=learner.learning_rate,
            decay=learner.schedule,
            epochs=learner.epochs or max(_FEWEST_EPOCHS, min(learner.max_epochs, epochs_for_steps)),
            patience=learner.patience,
            seed=self.task.seed,
        )

        def error_of(weights: network.Weights) -> float:
            return validation_error(FittedNetwork(self.features, self.architecture, weights))

        best = train(
            self.blueprint(),
            schedule,
            self.inputs,
            batches_of_epoch,
            error_of,
            self.task.on_epoch,
            self.task.checkpoint,
            self.pretrained(),
        )
        # A stored model must run anywhere, and encoding is a small part of the cost.
        portable = replace(self.architecture, kernel="scan")
        return FittedNetwork(
            self.features, portable, best.weights, best.epoch, best.validation_error
        )

    def blueprint(self) -> network.Blueprint:
        """The encoder, under the learner's head."""
        return network.Blueprint(self.architecture, self.learner.head_module())

    def objective(self) -> Objective:
        """The learner's loss and optimizer, with the encoder's factors on the learning rate."""
        encoder = self.task.encoder
        return Objective(
            loss=self.learner.loss_function(),
            optimizer=self.learner.optimizer,
            weight_decay=self.learner.weight_decay,
            embedding_boost=encoder.embedding_boost if isinstance(encoder, Words) else 1.0,
            head_boost=encoder.head_boost if isinstance(encoder, Transformer) else 1.0,
        )

    def pretrained(self) -> network.Weights | None:
        """A transformer's published weights. Other encoders start from random ones."""
        if not isinstance(self.task.encoder, Transformer):
            return None
        model = Published(self.task.encoder.base_model)
        return published_weights(model.read, self.architecture, model.sizes.first_position)


class _Inputs(NamedTuple):
    features: Features  # the fitted transform
    values: np.ndarray  # what it gives for the task's documents
    shape: tuple[int, ...]  # for `Architecture.input_shape`


def _inputs(task: Training, fit_rows: np.ndarray) -> _Inputs:
    """Turn the documents into what the encoder reads: words, subwords or numbers."""
    encoder = task.encoder
    if isinstance(encoder, Words):
        corpus = tokenise(task.documents)
        tokens = Tokens.fit(corpus, fit_rows, encoder.vocabulary_size, encoder.max_tokens)
        values = tokens.of_corpus(corpus)
        report_unreadable((values >= FIRST_WORD).sum(axis=1))
        words = len(tokens.vocabulary) + FIRST_WORD
        return _Inputs(tokens, values, (math.ceil(words / _VOCABULARY_STEP) * _VOCABULARY_STEP,))
    if isinstance(encoder, Transformer):
        model = Published(encoder.base_model)
        subwords = model.subwords(encoder.subwords)
        values = task.cache.once(subwords, lambda: subwords.transform(task.documents))
        return _Inputs(subwords, values, (model.sizes.vocab_size, subwords.width))
    if isinstance(encoder, Pretrained) or is_mixed(task.documents):
        features, values = task.vectors()
        return _Inputs(features, values, values.shape[1:])
    scaled = Scaled.fit(task.documents[fit_rows])
    return _Inputs(scaled, _dense(scaled.transform(task.documents)), task.documents.shape[1:])


def _architecture(
    learner: TrainsNetwork, task: Training, input_shape: tuple[int, ...]
) -> Architecture:
    """Fill each field of the architecture from the setting of the same name, if there is one."""
    encoder = task.encoder
    given: dict[str, Any] = encoder.model_dump() | learner.model_dump() | learner.head_fields(task)
    given |= encoder.network_fields()
    names = [field.name for field in fields(Architecture)]
    chosen = {name: given[name] for name in names if name in given}
    if "kernel" in chosen:
        chosen["kernel"] = _usable_kernel(chosen["kernel"], learner.hidden_size)
    if isinstance(encoder, Transformer):
        sizes = Published(encoder.base_model).sizes
        chosen |= {
            "hidden_size": sizes.hidden_size,
            "layers": sizes.num_hidden_layers,
            "heads": sizes.num_attention_heads,
            "inner_size": sizes.intermediate_size,
            "norm_epsilon": sizes.layer_norm_eps,
        }
    # A frozen encoder has made its vectors already, and an MLP is trained on them.
    module = "mlp" if isinstance(encoder, Pretrained) else encoder.name
    return Architecture(module, input_shape, task.n_classes, **chosen)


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
    """Choose the LSTM's implementation, and tell the user which one runs."""
    if wanted == "fused":
        from qbench.nets.fused import why_unusable

        reason = why_unusable(hidden)
        if reason:
            warn(f"The fused LSTM kernel cannot run here ({reason}); the portable scan runs.")
            return "scan"
    offer = " The fused one is opt-in: --set kernel=fused." if platform() == "gpu" else ""
    note(f"LSTM kernel: portable scan.{offer}" if wanted == "scan" else f"LSTM kernel: {wanted}.")
    return wanted
