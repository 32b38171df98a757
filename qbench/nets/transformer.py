"""A BERT encoder (Devlin and others 2019), and its weights from their published names."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from qbench.features.corpus import PADDING
from qbench.nets.architecture import Architecture
from qbench.nets.layers import dropout_mask, half_product

# Up to this, a layer's matrix products are kept for the gradient. All else is computed again.
_MOST_TOKENS_KEPT = 4096
_PUBLISHED_NAMES = {
    "query": "attention.self.query",
    "key": "attention.self.key",
    "value": "attention.self.value",
    "mix": "attention.output.dense",
    "mix_norm": "attention.output.LayerNorm",
    "widen": "intermediate.dense",
    "narrow": "output.dense",
    "narrow_norm": "output.LayerNorm",
}


class Layer(nnx.Module):
    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        width, self.architecture = architecture.hidden_size, architecture
        self.query, self.key, self.value, self.mix = (_dense(width, width, rngs) for _ in range(4))
        self.widen = _dense(width, architecture.inner_size, rngs)
        self.narrow = _dense(architecture.inner_size, width, rngs)
        self.mix_norm, self.narrow_norm = (_norm(architecture, rngs) for _ in range(2))

    def __call__(self, states: Array, present: Array, key: Array | None) -> Array:
        """`states` is (documents × tokens, width), since one tall product beats many small ones."""
        heads, rate = self.architecture.heads, self.architecture.dropout

        def dense(layer: nnx.Linear, rows: Array) -> Array:
            if key is None or layer.bias is None:  # estimates keep full precision
                return layer(rows)
            return half_product(rows, layer.kernel[...]) + layer.bias[...]

        query, keys, value = (
            dense(projection, states).reshape(*present.shape, heads, -1).swapaxes(1, 2)
            for projection in (self.query, self.key, self.value)
        )
        scores = query @ keys.swapaxes(2, 3) / query.shape[-1] ** 0.5
        attention = jax.nn.softmax(jnp.where(present[:, None, None], scores, -1e9))
        mixed = dense(self.mix, (attention @ value).swapaxes(1, 2).reshape(states.shape))
        masks = dropout_mask(key, rate, (2, *states.shape))
        states = self.mix_norm(states + masks[0] * mixed)
        inner = dense(self.widen, states)
        inner *= (1 + jax.lax.erf(inner / 2**0.5)) / 2  # GELU; JAX's own takes the slower erfc
        return self.narrow_norm(states + masks[1] * dense(self.narrow, inner))


class TransformerEncoder(nnx.Module):
    """The mean of the last token states. Word embeddings stay frozen."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        (words, positions), width = architecture.input_shape, architecture.hidden_size
        self.architecture = architecture
        self.words = nnx.BatchStat(jnp.zeros((words, width)))
        self.positions = nnx.Param(jnp.zeros((positions, width)))
        self.norm = _norm(architecture, rngs)
        # Stacked and scanned, so that one layer is compiled for all.
        keys = jax.random.split(rngs.params(), architecture.layers)
        self.layers = nnx.vmap(lambda key: Layer(architecture, nnx.Rngs(key)))(keys)

    def __call__(self, tokens: Array, key: Array | None) -> Array:
        present = tokens != PADDING
        total = (self.states(tokens, key) * present[..., None]).sum(axis=1)
        return total / jnp.maximum(present.sum(axis=1, keepdims=True), 1)

    def states(self, tokens: Array, key: Array | None) -> Array:
        """(documents, tokens) -> (documents, tokens, width)."""
        present, (definition, weights) = tokens != PADDING, nnx.split(self.layers)
        embedded = self.words[...][tokens - 1] + self.positions[...][: tokens.shape[1]]

        def through(states: Array, layer: tuple[nnx.State, Array]) -> tuple[Array, None]:
            layer_key = None if key is None else jax.random.fold_in(key, layer[1])
            return nnx.merge(definition, layer[0])(states, present, layer_key), None

        kept = jax.checkpoint_policies.dots_saveable if tokens.size <= _MOST_TOKENS_KEPT else None
        states, _ = jax.lax.scan(
            jax.checkpoint(through, prevent_cse=False, policy=kept),
            self.norm(embedded).reshape(tokens.size, -1),
            (weights, jnp.arange(self.architecture.layers)),
        )
        return states.reshape(embedded.shape)


def published_weights(
    read: Callable[[str], np.ndarray], architecture: Architecture, first_position: int
) -> dict[str, np.ndarray]:
    positions = read("embeddings.position_embeddings.weight")[first_position:]
    segment = read("embeddings.token_type_embeddings.weight")[0]
    weights = {
        "words": read("embeddings.word_embeddings.weight"),
        "positions": positions[: architecture.input_shape[1]] + segment,
        "norm/scale": read("embeddings.LayerNorm.weight"),
        "norm/bias": read("embeddings.LayerNorm.bias"),
    }
    for ours, theirs in _PUBLISHED_NAMES.items():
        for part, name in (("scale" if "norm" in ours else "kernel", "weight"), ("bias", "bias")):
            layers = range(architecture.layers)
            stacked = [read(f"encoder.layer.{number}.{theirs}.{name}").T for number in layers]
            weights[f"layers/{ours}/{part}"] = np.stack(stacked)
    return {f"encoder/{name}": np.asarray(array, np.float32) for name, array in weights.items()}


def _dense(inward: int, outward: int, rngs: nnx.Rngs) -> nnx.Linear:
    return nnx.Linear(inward, outward, kernel_init=nnx.initializers.zeros, rngs=rngs)


def _norm(architecture: Architecture, rngs: nnx.Rngs) -> nnx.LayerNorm:
    return nnx.LayerNorm(architecture.hidden_size, epsilon=architecture.norm_epsilon, rngs=rngs)
