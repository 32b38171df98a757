"""The extra that pretrained encoders need, and how a published one reads and pools a text."""

import json
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol, cast

import numpy as np

from qbench.base.notices import InputError, listed, note
from qbench.features.hub import DEFAULT_MODEL, locate

MAX_TOKENS = 256
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
}


class _Encoded(Protocol):
    ids: list[int]


class Tokenizer(Protocol):
    def encode(self, text: str) -> _Encoded: ...


def installed() -> bool:
    return all(find_spec(name) for name in ("onnxruntime", "tokenizers", "huggingface_hub"))


def require() -> None:
    if not installed():
        raise InputError(
            "Pretrained encoders are an extra. Install it with pip install '.[pretrained]' in "
            "the checkout."
        )


@cache
def tokenizer_of(description: str) -> Tokenizer:
    require()
    import tokenizers

    tokenizer = tokenizers.Tokenizer.from_str(description)
    # From tokenizers 1.0 on, only a compiled tokenizer encodes.
    return cast(Tokenizer, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer)


@cache
def pooling_of(model: str) -> str:
    """As the model's own sentence-transformers configuration has it."""
    if model == DEFAULT_MODEL:
        return "mean"
    try:
        declared = json.loads(locate(model, "1_Pooling/config.json").read_bytes())
    except (InputError, ValueError):
        note(f"{model} gives no 1_Pooling/config.json, so its token states are averaged.")
        return "mean"
    modes = [key for key, value in declared.items() if key.startswith("pooling_mode_") and value]
    named = str(declared.get("pooling_mode", " ".join(modes).removeprefix("pooling_mode_")))
    if " " in named or named.split("_")[0] not in POOLINGS:
        raise InputError(f"{model} pools by {named}; qbench pools by one of {listed(POOLINGS)}.")
    return named.split("_")[0]


def unpadded(vocabulary: Path, tokens: int) -> str:
    """The tokenizer's own JSON with our length limit; its padding calls differ between versions."""
    limit = {"max_length": tokens, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    return json.dumps(json.loads(vocabulary.read_bytes()) | {"padding": None, "truncation": limit})
