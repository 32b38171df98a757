"""Encoders: a batch of documents to (documents, hidden). A key turns dropout on."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array

from qbench.base.runtime import platform
from qbench.features.corpus import PADDING
from qbench.nets import lstm
from qbench.nets.architecture import Architecture
from qbench.nets.hoisted import hoisted_lstm, scan_loop
from qbench.nets.layers import dropout_mask, embedding_sum, lengths_of
from qbench.nets.transformer import TransformerEncoder

# LSTM lanes, or rows of a bag block. Fewer waste less on padding but multiply less efficiently.
_CPU_BLOCK_ROWS = 160


def block_rows() -> int | None:
    return _CPU_BLOCK_ROWS if platform() == "cpu" else None


def embedding_table(architecture: Architecture, rngs: nnx.Rngs) -> nnx.Param:
    size = (architecture.input_shape[0], architecture.embedding_size)
    return nnx.Param(jax.random.uniform(rngs.params(), size, minval=-0.05, maxval=0.05))


class LstmEncoder(nnx.Module):
    """Embedding and one LSTM layer, initialised and dropped out as in Keras."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        hidden = architecture.hidden_size
        inward = nnx.initializers.glorot_uniform()(
            rngs.params(), (architecture.embedding_size, 4 * hidden)
        )
        recurrent = nnx.initializers.orthogonal()(rngs.params(), (hidden, 4 * hidden))
        self.architecture = architecture
        self.table = embedding_table(architecture, rngs)
        self.kernel = nnx.Param(jnp.concatenate([inward, recurrent]))
        self.bias = nnx.Param(jnp.zeros(4 * hidden).at[hidden : 2 * hidden].set(1))  # forget gate

    def __call__(self, tokens: Array, key: Array | None) -> Array:
        architecture = self.architecture
        weights = lstm.Weights(self.table[...], self.kernel[...], self.bias[...])
        sequences = self._sequences(tokens, key)
        if architecture.kernel != "scan":
            from qbench.nets.fused import fused_lstm  # Pallas is slow to import

            return fused_lstm(
                architecture.activation, architecture.kernel == "interpreted", weights, sequences
            )
        if key is not None:
            if (most := block_rows()) is None:
                return hoisted_lstm(architecture.activation, scan_loop, weights, sequences)
            # With a lane each, a small batch's documents would all take as long as its longest.
            lanes = min(most, -(-len(tokens) // 2))
            return lstm.lstm(architecture.activation, lanes, weights, sequences)
        return lstm.encode(
            architecture.activation, block_rows(), lstm.projected(weights), sequences
        )

    def _sequences(self, tokens: Array, key: Array | None) -> lstm.Sequences:
        architecture, lengths = self.architecture, lengths_of(tokens)
        if architecture.summary == "mean":
            emphasis = (tokens != PADDING) / jnp.maximum(lengths, 1)[:, None]
        else:
            emphasis = jax.nn.one_hot(lengths - 1, tokens.shape[1])
        keys = (None, None) if key is None else jax.random.split(key)
        masks = [
            dropout_mask(keys[0], architecture.dropout, (len(tokens), architecture.embedding_size)),
            dropout_mask(
                keys[1], architecture.recurrent_dropout, (len(tokens), architecture.hidden_size)
            ),
        ]
        return lstm.Sequences(tokens, lengths, emphasis, jnp.concatenate(masks, axis=1))


class WordSumEncoder(nnx.Module):
    """The sum of word embeddings over the square root of the length, through one dense layer."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        self.architecture = architecture
        self.table = embedding_table(architecture, rngs)
        self.dense = nnx.Linear(architecture.embedding_size, architecture.hidden_size, rngs=rngs)

    def __call__(self, tokens: Array, key: Array | None) -> Array:
        total = embedding_sum(block_rows(), self.table[...], tokens)
        total /= jnp.sqrt(jnp.maximum(lengths_of(tokens), 1))[:, None]
        return jnp.tanh(
            self.dense(total * dropout_mask(key, self.architecture.dropout, total.shape))
        )


class MlpEncoder(nnx.Module):
    """Two dense layers."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        self.architecture = architecture
        self.first = nnx.Linear(
            math.prod(architecture.input_shape), 2 * architecture.hidden_size, rngs=rngs
        )
        self.second = nnx.Linear(2 * architecture.hidden_size, architecture.hidden_size, rngs=rngs)

    def __call__(self, numbers: Array, key: Array | None) -> Array:
        hidden = nnx.relu(self.first(numbers))
        return jnp.tanh(
            self.second(hidden * dropout_mask(key, self.architecture.dropout, hidden.shape))
        )


class CnnEncoder(nnx.Module):
    """3×3 convolutions of stride 2, until the image is at most 4×4, then a dense layer."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        height, width, channels = (*architecture.input_shape, 1)[:3]
        self.architecture = architecture
        self.convolutions: Any = nnx.List()
        while not self.convolutions or max(height, width) > 4:
            filters = min(128, 32 << len(self.convolutions))
            self.convolutions.append(nnx.Conv(channels, filters, (3, 3), strides=2, rngs=rngs))
            height, width, channels = -(-height // 2), -(-width // 2), filters
        self.dense = nnx.Linear(height * width * channels, architecture.hidden_size, rngs=rngs)

    def __call__(self, pixels: Array, key: Array | None) -> Array:
        maps = pixels.reshape(len(pixels), *self.architecture.input_shape[:2], -1)
        for convolution in self.convolutions:
            maps = nnx.relu(convolution(maps))
        flat = maps.reshape(len(maps), -1)
        return jnp.tanh(self.dense(flat * dropout_mask(key, self.architecture.dropout, flat.shape)))


class NoEncoder(nnx.Module):
    """For a head that is trained alone."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        pass

    def __call__(self, features: Array, key: Array | None) -> Array:
        return features


ENCODER_MODULES = {
    "none": NoEncoder,
    "lstm": LstmEncoder,
    "bag": WordSumEncoder,
    "mlp": MlpEncoder,
    "cnn": CnnEncoder,
    "transformer": TransformerEncoder,
}
