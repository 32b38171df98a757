"""A published transformer's files: its tokenizer, sizes and weights."""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from qbench.base.notices import InputError, listed
from qbench.base.storable import storable
from qbench.features.blanks import report_unreadable
from qbench.features.hub import commit_of, digest, locate, prefix_of
from qbench.features.pretrained import require, tokenizer_of, unpadded

_FAMILIES = {"bert": 0, "roberta": 2, "xlm-roberta": 2}  # and the row of their first position


@storable("subwords")
@dataclass(frozen=True)
class Subwords:
    tokenizer: str  # its whole JSON, so that a fitted model needs no download
    width: int
    prefix: str = ""
    commit: str = ""  # of the hub model that was fine-tuned, for the record

    def transform(self, texts: np.ndarray) -> np.ndarray:
        """Each token's number plus 1, so that 0 pads."""
        report_unreadable(np.array([len(text.strip()) for text in texts]), "are empty")
        tokens = np.zeros((len(texts), self.width), np.int32)
        for row, text in zip(tokens, texts, strict=True):
            numbers = tokenizer_of(self.tokenizer).encode(self.prefix + text).ids
            row[: len(numbers)] = np.add(numbers, 1)
        return tokens


class Sizes(NamedTuple):
    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    layer_norm_eps: float
    first_position: int

    @property
    def positions(self) -> int:
        return self.max_position_embeddings - self.first_position


@dataclass(frozen=True)
class Published:
    name: str  # a hub name, NAME@REVISION, or a folder

    @cached_property
    def sizes(self) -> Sizes:
        require()
        try:
            config = json.loads(locate(self.name, "config.json").read_bytes())
            config["first_position"] = _FAMILIES[config["model_type"]]
            is_plain = config.get("position_embedding_type", "absolute") == "absolute"
            if config["hidden_act"] == "gelu" and is_plain:
                return Sizes(**{name: config[name] for name in Sizes._fields})
        except (json.JSONDecodeError, KeyError):
            pass
        raise InputError(
            f"{self.name} is not a model of type {listed(_FAMILIES)} with GELU and absolute "
            "positions. Name one that is with --set base_model= or model=."
        )

    def subwords(self, width: int) -> Subwords:
        width = min(width, self.sizes.positions)
        tokenizer = unpadded(locate(self.name, "tokenizer.json"), width)
        return Subwords(tokenizer, width, prefix_of(self.name), commit_of(self.name))

    def read(self, name: str) -> np.ndarray:
        """Under any prefix, since a model with a head has one."""
        from safetensors import SafetensorError, safe_open

        older = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        try:
            with safe_open(locate(self.name, "model.safetensors"), "np") as file:
                stored = file.keys()
                return file.get_tensor(next(key for key in stored if key.endswith((name, older))))
        except (SafetensorError, StopIteration, TypeError):
            raise InputError(f"The weights of {self.name} are damaged, or lack {name}.") from None


@cache
def identity_of(name: str) -> str:
    files = ("config.json", "tokenizer.json", "model.safetensors")
    require()
    return "".join(digest(locate(name, file))[:8] for file in files) + prefix_of(name)
