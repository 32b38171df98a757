"""A published BERT's token states, computed in Flax."""

from functools import cache, partial

import jax
import numpy as np
from jax import Array

from qbench.base.runtime import keep_compiled_code, precise_jit
from qbench.features.subwords import Published
from qbench.nets.architecture import Architecture
from qbench.nets.network import Blueprint, NoHead, Weights, assemble
from qbench.nets.transformer import TransformerEncoder, published_weights

_TOKENS_A_BATCH = 512
_WIDTHS = np.array([8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512])  # each compiled once


def token_states(model: str, texts: list[list[int]]) -> list[np.ndarray]:
    """Each text's (tokens, width). Its length alone sets its batch's shape, and so its rounding."""
    architecture, weights, table = _loaded(model)
    lengths = np.array([len(tokens) for tokens in texts])
    widths = np.minimum(_WIDTHS[np.searchsorted(_WIDTHS, lengths)], architecture.input_shape[1])
    states: dict[int, np.ndarray] = {}
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        size = _TOKENS_A_BATCH // width
        for batch in np.split(rows, range(size, len(rows), size)):
            tokens = np.full((size, width), -1)
            for padded, row in zip(tokens, batch, strict=False):
                padded[: lengths[row]] = texts[row]
            # The batch gets a table of its own tokens, as a whole one is most of the model.
            words = {"encoder/words": np.resize(table[tokens], (_TOKENS_A_BATCH, table.shape[1]))}
            places = (tokens >= 0) * np.arange(1, tokens.size + 1).reshape(tokens.shape)
            found = np.asarray(_states(architecture, weights | words, places))
            states |= {row: found[place, : lengths[row]] for place, row in enumerate(batch)}
    return [states[row] for row in range(len(texts))]


@cache
def _loaded(model: str) -> tuple[Architecture, Weights, np.ndarray]:
    keep_compiled_code()
    published = Published(model)
    sizes = published.sizes
    architecture = Architecture(
        "transformer",
        (_TOKENS_A_BATCH, sizes.positions),
        n_classes=1,
        hidden_size=sizes.hidden_size,
        layers=sizes.num_hidden_layers,
        heads=sizes.num_attention_heads,
        inner_size=sizes.intermediate_size,
        norm_epsilon=sizes.layer_norm_eps,
    )
    weights = published_weights(published.read, architecture, sizes.first_position)
    table = weights.pop("encoder/words")
    return architecture, jax.device_put(weights), table


@partial(precise_jit, static=(0,))
def _states(architecture: Architecture, weights: Weights, tokens: Array) -> Array:
    encoder = assemble(Blueprint(architecture, NoHead), weights).encoder
    assert isinstance(encoder, TransformerEncoder)
    return encoder.states(tokens, None)
