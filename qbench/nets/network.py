"""An encoder with a head, and its weights as a flat dictionary of arrays."""

from functools import cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from qbench.base.runtime import default_numerics, keep_compiled_code, precise_jit
from qbench.nets.architecture import Architecture
from qbench.nets.encoders import ENCODER_MODULES
from qbench.nets.poolings import POOLINGS

Weights = dict[str, Any]  # "encoder/table" and so on; the names are part of the model file format

TABLE = "encoder/table"
_ENCODED_AT_ONCE, _TOKENS_AT_ONCE, _MOST_WIDTHS = 8192, 2000, 16


class PoolingHead(nnx.Module):
    """Pooling, a sigmoid layer, and logits: (tuplets, m, d) -> (tuplets, classes)."""

    def __init__(self, architecture: Architecture, pooling: str, rngs: nnx.Rngs) -> None:
        settings = dict(architecture.pooling_settings)
        if plugin := architecture.pooling_module:
            layer, self.pool = None, plugin(architecture.hidden_size, rngs, **settings)
        else:
            layer, self.pool = POOLINGS[pooling]
        self.layer = layer(architecture.hidden_size, rngs, **settings) if layer else None
        width = self.layer.width if self.layer else architecture.hidden_size
        pooled = jax.eval_shape(
            lambda tuplet: self.pool(tuplet), jnp.zeros((architecture.tuplet_size, width))
        )
        # Shares of many classes differ little between tuplets, and so do the pooled features.
        # A network that has to amplify them by itself first sits on a plateau.
        self.gain = architecture.gain or architecture.n_classes / 2
        self.hidden = nnx.Linear(pooled.size, architecture.head_size, rngs=rngs)
        self.output = nnx.Linear(architecture.head_size, architecture.n_classes, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        pooled = jax.vmap(lambda tuplet: self.pool(tuplet))(
            self.layer(features, training) if self.layer else features
        )
        # Centring the sigmoid is the same function with another bias, and conditions it better.
        return self.output(nnx.sigmoid(self.hidden(self.gain * pooled)) - 0.5)


class DocumentHead(nnx.Module):
    """Logits for each document: (..., d) -> (..., classes)."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        self.output = nnx.Linear(architecture.hidden_size, architecture.n_classes, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        return self.output(features)


class Network(nnx.Module):
    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        self.encoder = ENCODER_MODULES[architecture.encoder](architecture, rngs)
        self.head: PoolingHead | DocumentHead = (
            PoolingHead(architecture, architecture.pooling, rngs)
            if architecture.pooling
            else DocumentHead(architecture, rngs)
        )


def weights_of(network: Network, kind: type) -> Weights:
    flat = nnx.to_flat_state(nnx.state(network, kind))
    return {"/".join(map(str, path)): variable[...] for path, variable in flat}


@partial(jax.jit, static_argnums=0)
def initial_weights(architecture: Architecture, key: Array) -> tuple[Weights, Weights]:
    """(trained parameters, running statistics)."""
    network = Network(architecture, nnx.Rngs(params=key))
    return weights_of(network, nnx.Param), weights_of(network, nnx.BatchStat)


@cache
def _skeleton(architecture: Architecture) -> Any:
    return nnx.split(nnx.eval_shape(lambda: Network(architecture, nnx.Rngs(0))))


def assemble(architecture: Architecture, weights: Weights) -> Network:
    definition, state = _skeleton(architecture)
    filled = [
        (path, type(variable)(weights["/".join(map(str, path))]))
        for path, variable in nnx.to_flat_state(state)
    ]
    return nnx.merge(definition, nnx.from_flat_state(filled))


def as_inputs(stored: Array) -> Array:
    """Tokens are kept in 16 bits to save memory, but index in 32."""
    return stored.astype(jnp.int32) if jnp.issubdtype(stored.dtype, jnp.integer) else stored


@partial(jax.jit, static_argnums=0)
def _encode_batch(architecture: Architecture, weights: Weights, inputs: Array) -> Array:
    network = assemble(architecture, weights)
    features = network.encoder(as_inputs(inputs), None)
    return features if architecture.pooling else nnx.softmax(network.head(features, False))


@default_numerics()
def encode(architecture: Architecture, weights: Weights, inputs: np.ndarray) -> np.ndarray:
    """One row a document: its features under a tuplet head, otherwise its posterior."""
    keep_compiled_code()
    weights = jax.device_put(weights)
    if architecture.encoder != "transformer":
        size = min(_ENCODED_AT_ONCE, max(256, 1 << (len(inputs) - 1).bit_length()))
        return _in_batches(architecture, weights, inputs, size)
    widths = needed_widths(inputs)
    rows = [
        _in_batches(
            architecture, weights, inputs[widths == width, :width], _TOKENS_AT_ONCE // width + 1
        )
        for width in np.unique(widths)
    ]
    return np.concatenate(rows)[np.argsort(np.argsort(widths, kind="stable"))]


def needed_widths(tokens: np.ndarray) -> np.ndarray:
    """Each row's length, rounded up so that few shapes are compiled."""
    step = max(4, tokens.shape[1] // _MOST_WIDTHS)
    return np.minimum(np.maximum(-(-(tokens > 0).sum(axis=1) // step) * step, 16), tokens.shape[1])


def _in_batches(
    architecture: Architecture, weights: Weights, inputs: np.ndarray, size: int
) -> np.ndarray:
    rows = []
    for start in range(0, len(inputs), size):
        batch = inputs[start : start + size]
        padded = np.pad(batch, ((0, size - len(batch)), (0, 0)))
        rows.append(np.asarray(_encode_batch(architecture, weights, padded))[: len(batch)])
    return np.concatenate(rows)


@partial(precise_jit, static=(0,))
def tuplet_shares(
    architecture: Architecture, weights: Weights, rows: Array, tuplets: Array
) -> Array:
    """Each tuplet's shares: (chunks, tuplets, m) indices -> (chunks, tuplets, classes)."""
    head = assemble(architecture, weights).head
    return jax.lax.map(lambda chunk: nnx.softmax(head(rows[chunk], False)), tuplets)
