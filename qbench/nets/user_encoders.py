"""A plugin's Flax module as the encoder of a network.

A network keeps only parameters between steps, but a user's module may also hold random streams, as
`nnx.Dropout` and `nnx.RNN` do. So the module is made anew in each call, from that step's key, and
is given the kept parameters. The compiler drops the unused initial weights.
"""

import math

import jax
from flax import nnx
from jax import Array

from qbench.base.notices import InputError
from qbench.features.corpus import PADDING
from qbench.nets.architecture import Architecture
from qbench.nets.encoders import embedding_table


class OnNumbers(nnx.Module):
    """Hands the module each document's scaled numbers, (documents, features)."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        self.architecture = architecture
        module = self._new_module(rngs)
        if jax.tree.leaves(nnx.state(module, nnx.BatchStat)):
            raise InputError(
                f"The encoder {architecture.encoder} cannot keep running statistics. Use "
                "nnx.LayerNorm in the place of nnx.BatchNorm."
            )
        initial = jax.tree.leaves(nnx.state(module, nnx.Param))
        self.weights = nnx.List([nnx.Param(value) for value in initial])

    def __call__(self, numbers: Array, key: Array | None) -> Array:
        return self._features(key, numbers)

    def _input_width(self) -> int:
        return math.prod(self.architecture.input_shape)

    def _new_module(self, rngs: nnx.Rngs) -> nnx.Module:
        architecture = self.architecture
        assert architecture.encoder_module is not None
        settings = dict(architecture.encoder_settings)
        own_rngs = nnx.Rngs(rngs.params())  # whose default stream serves any name
        return architecture.encoder_module(
            self._input_width(), architecture.hidden_size, own_rngs, **settings
        )

    def _features(self, key: Array | None, *inputs: Array) -> Array:
        """Run the module on the inputs. It is in training mode if there is a key."""
        module = self._new_module(nnx.Rngs(0 if key is None else key))
        structure = jax.tree.structure(nnx.state(module, nnx.Param))
        nnx.update(module, jax.tree.unflatten(structure, [weight[...] for weight in self.weights]))
        if key is None:
            module.eval()
        features = module(*inputs)
        wanted = (len(inputs[0]), self.architecture.hidden_size)
        if features.shape != wanted:
            raise InputError(
                f"The encoder {self.architecture.encoder} must return (documents, width), here "
                f"{wanted}, but it returned {features.shape}."
            )
        return features


class OnWords(OnNumbers):
    """Embeds the words, and hands the module those and a mask of the places that hold a word."""

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        super().__init__(architecture, rngs)
        self.table = embedding_table(architecture, rngs)

    def __call__(self, tokens: Array, key: Array | None) -> Array:
        is_word = tokens != PADDING
        return self._features(key, self.table[...][tokens] * is_word[..., None], is_word)

    def _input_width(self) -> int:
        return self.architecture.embedding_size
