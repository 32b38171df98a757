"""A network is an encoder and a head. Its weights are kept apart, as a flat dictionary of arrays.

The encoder turns each document into features, and is chosen by name in the `Architecture`. The head
turns the features of a batch into logits, and is a class that the method supplies.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import Array

from qbench.base.runtime import default_numerics, keep_compiled_code
from qbench.nets.architecture import Architecture
from qbench.nets.encoders import ENCODER_MODULES

# Arrays by their path of attributes, such as "head/output/kernel". The names are part of the model
# file format.
Weights = dict[str, Any]
TABLE = "encoder/table"  # the word embeddings, in encoders that train them

# A head is called with the features (groups, m, d) and with whether it is being trained.
Head = Callable[[Array, bool], Array]
HeadClass = Callable[[Architecture, nnx.Rngs], Head]
Advance = Callable[[int], None] | None  # is told each batch's number of documents, to show progress

# Each shape of input is compiled once, so documents are encoded in batches of few shapes. These
# limits were set by hand.
_FEWEST_AT_ONCE = 256
_MOST_AT_ONCE = 8192
_TOKENS_AT_ONCE = 2000  # by a transformer
_LEAST_WIDTH = 16
_MOST_WIDTHS = 16


class DocumentHead(nnx.Module):
    """A classifier's head, which gives logits for each document: (..., d) -> (..., classes)."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        self.output = nnx.Linear(architecture.hidden_size, architecture.n_classes, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        return self.output(features)


class NoHead(nnx.Module):
    """For an encoder that is run alone."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        pass

    def __call__(self, features: Array, training: bool) -> Array:
        return features


class Blueprint(NamedTuple):
    """All that is needed to build a network. Equal blueprints share their compiled code."""

    architecture: Architecture
    head: HeadClass = DocumentHead


class Network(nnx.Module):
    """An encoder and a head. They draw their initial weights from `rngs` in that order."""

    def __init__(self, blueprint: Blueprint, rngs: nnx.Rngs) -> None:
        architecture = blueprint.architecture
        self.encoder = ENCODER_MODULES[architecture.encoder](architecture, rngs)
        self.head = blueprint.head(architecture, rngs)


@partial(jax.jit, static_argnums=0)
def initial_weights(blueprint: Blueprint, key: Array) -> tuple[Weights, Weights]:
    """A new network's parameters, and the running statistics of any batch normalisation."""
    network = Network(blueprint, nnx.Rngs(params=key))
    return weights_of(network, nnx.Param), weights_of(network, nnx.BatchStat)


def weights_of(network: Network, kind: type) -> Weights:
    """The network's variables of one kind, `nnx.Param` or `nnx.BatchStat`."""
    flat = nnx.to_flat_state(nnx.state(network, kind))
    return {"/".join(map(str, path)): variable[...] for path, variable in flat}


def assemble(blueprint: Blueprint, weights: Weights) -> Network:
    """Build the network that holds these weights. It ignores those that it has no place for."""
    definition, state = _skeleton(blueprint)
    filled = [
        (path, type(variable)(weights["/".join(map(str, path))]))
        for path, variable in nnx.to_flat_state(state)
    ]
    return nnx.merge(definition, nnx.from_flat_state(filled))


@cache
def _skeleton(blueprint: Blueprint) -> tuple[nnx.GraphDef, nnx.State]:
    """The network's structure and the shapes of its weights, with no numbers computed."""
    return nnx.split(nnx.eval_shape(lambda: Network(blueprint, nnx.Rngs(0))))


def as_inputs(stored: Array) -> Array:
    """Widen tokens, which are kept in 16 bits to save memory, to 32 bits for indexing."""
    return stored.astype(jnp.int32) if jnp.issubdtype(stored.dtype, jnp.integer) else stored


def features(
    architecture: Architecture, weights: Weights, inputs: np.ndarray, advance: Advance = None
) -> np.ndarray:
    """Run the encoder alone, without dropout: inputs (documents, ...) -> (documents, d)."""
    return _of_each_document(_batch_features, architecture, weights, inputs, advance)


def posteriors(
    architecture: Architecture, weights: Weights, inputs: np.ndarray, advance: Advance = None
) -> np.ndarray:
    """Run a classifier, without dropout: inputs (documents, ...) -> (documents, classes)."""
    return _of_each_document(_batch_posteriors, architecture, weights, inputs, advance)


@partial(jax.jit, static_argnums=0)
def _batch_features(architecture: Architecture, weights: Weights, inputs: Array) -> Array:
    return assemble(Blueprint(architecture, NoHead), weights).encoder(as_inputs(inputs), None)


@partial(jax.jit, static_argnums=0)
def _batch_posteriors(architecture: Architecture, weights: Weights, inputs: Array) -> Array:
    network = assemble(Blueprint(architecture, DocumentHead), weights)
    return nnx.softmax(network.head(network.encoder(as_inputs(inputs), None), False))


@default_numerics()
def _of_each_document(
    compiled: Callable[[Architecture, Weights, np.ndarray], Array],
    architecture: Architecture,
    weights: Weights,
    inputs: np.ndarray,
    advance: Advance,
) -> np.ndarray:
    """Apply a compiled function to any number of documents, in padded batches of few shapes."""
    keep_compiled_code()
    of_batch = partial(compiled, architecture, jax.device_put(weights))
    in_batches = partial(_in_batches, of_batch, advance)
    if architecture.encoder != "transformer":
        power_of_two = 1 << (len(inputs) - 1).bit_length()
        return in_batches(inputs, min(_MOST_AT_ONCE, max(_FEWEST_AT_ONCE, power_of_two)))

    # Padding costs a transformer as much as text does, so texts of like length go together.
    widths = needed_widths(inputs)
    by_width = [
        in_batches(inputs[widths == width, :width], _TOKENS_AT_ONCE // width + 1)
        for width in np.unique(widths)
    ]
    original_order = np.argsort(np.argsort(widths, kind="stable"))
    return np.concatenate(by_width)[original_order]


def needed_widths(tokens: np.ndarray) -> np.ndarray:
    """Each text's length in tokens, rounded up so that few shapes are compiled."""
    full_width = tokens.shape[1]
    step = max(4, full_width // _MOST_WIDTHS)
    lengths = (tokens > 0).sum(axis=1)
    rounded_up = (lengths + step - 1) // step * step
    return np.minimum(np.maximum(rounded_up, _LEAST_WIDTH), full_width)


def _in_batches(
    of_batch: Callable[[np.ndarray], Array], advance: Advance, inputs: np.ndarray, size: int
) -> np.ndarray:
    rows = []
    for start in range(0, len(inputs), size):
        batch = inputs[start : start + size]
        padded = np.pad(batch, ((0, size - len(batch)), (0, 0)))
        rows.append(np.asarray(of_batch(padded))[: len(batch)])
        if advance:
            advance(len(batch))
    return np.concatenate(rows)
