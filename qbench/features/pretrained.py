"""The extra that pretrained encoders need, and how a published one reads and pools a text."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple, Protocol, cast

import numpy as np

from qbench.base.notices import InputError, listed, note
from qbench.base.storable import storable
from qbench.base.words import words_of
from qbench.features.hub import DEFAULT_MODEL, declared, locate

# None of these is a common word of another widely written language.
_MARKERS = frozenset(
    """
    the and of to for with that this it you they he she we his its your our their from at by but
    not be are were has have had been would can could what which who when how why there about after
    out up over into more than just very new says yeah it's i'm don't
    """.split()  # noqa: SIM905
)
_RATE_IN_HEADLINES = 0.08  # the tersest English; prose has 0.3
_STRAY_RATE = 0.02  # as from an English title quoted in another language
_MOST_FOREIGN, _TEXTS_READ, _CHARACTERS_READ = 0.2, 2000, 1000


def foreign_share(texts: np.ndarray) -> float:
    """The share of texts that lack English function words, and for more than their shortness."""
    some = texts[:: 1 + len(texts) // _TEXTS_READ]
    return _foreign_share_of(tuple(text[:_CHARACTERS_READ] for text in some))


@lru_cache(maxsize=8)  # a plan asks about the same training texts for each of its cells
def _foreign_share_of(texts: tuple[str, ...]) -> float:
    words = [words_of(text) for text in texts]
    lengths = np.array([len(each) for each in words])
    markers = np.array([sum(word in _MARKERS for word in each) for each in words])
    is_unmarked = markers <= _STRAY_RATE * lengths
    by_chance = np.mean((1 - _RATE_IN_HEADLINES) ** lengths)
    by_words = (is_unmarked.mean() - by_chance) / max(1 - by_chance, 0.5)
    has_other_letters = [any(not c.isascii() and c.isalpha() for c in "".join(w)) for w in words]
    return float(max(by_words, np.mean(is_unmarked & has_other_letters)))


def is_english(texts: np.ndarray) -> bool:
    return foreign_share(texts) <= _MOST_FOREIGN


def is_mostly_foreign(texts: np.ndarray) -> bool:
    return foreign_share(texts) > 0.5


MAX_TOKENS = 256  # the default model's own limit, and that of a model that declares none
_MOST_TOKENS = 512  # of any model, since attention's memory grows with the square of the length
POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
}
# By PyTorch's names, as a Dense module's configuration has them.
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Identity": lambda values: values,
    "Tanh": np.tanh,
    "ReLU": lambda values: np.maximum(values, 0),
}
_SKIP_TWO_POSITIONS = ("roberta", "xlm-roberta", "camembert", "mpnet")


@storable("dense-layer")
@dataclass(frozen=True, eq=False)
class DenseModule:
    """A Dense module of sentence-transformers, which follows the pooling."""

    weight: np.ndarray  # (outputs, inputs)
    bias: np.ndarray
    activation: str
    normalises_input: bool  # whether a Normalize module comes before it

    def apply(self, vector: np.ndarray) -> np.ndarray:
        if self.normalises_input:
            vector = vector / np.linalg.norm(vector)
        return _ACTIVATIONS[self.activation](self.weight @ vector + self.bias)


class Reading(NamedTuple):
    """What a model's sentence-transformers files say about how it embeds a text."""

    pooling: str = "mean"
    max_tokens: int = MAX_TOKENS
    lower_case: bool = False
    dense: tuple[DenseModule, ...] = ()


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
def reading_of(model: str, prefix: str) -> Reading:
    """Read the model's configuration, and refuse one that qbench cannot follow."""
    if model.partition("@")[0] == DEFAULT_MODEL:
        return Reading()
    try:
        modules = [
            (module["type"].rpartition(".")[2], module["path"])
            for module in declared(model, "modules.json")
        ]
        _check_modules(model, modules)
        pooling_folder = modules[1][1] if modules else "1_Pooling"
        dense = _dense_layers(model, modules)
        config = declared(model, "sentence_bert_config.json")
        return Reading(
            _pooling(model, f"{pooling_folder}/config.json", prefix, bool(dense)),
            _max_tokens(model, config.get("max_seq_length"), bool(modules)),
            bool(config.get("do_lower_case")),
            dense,
        )
    except (AttributeError, KeyError, TypeError):
        raise InputError(
            f"The configuration of {model} is not in the layout of sentence-transformers. Name "
            "another model with --set model=."
        ) from None


def _check_modules(model: str, modules: list[tuple[str, str]]) -> None:
    """`modules` has each module's kind and folder. Dropout does nothing outside training."""
    kinds = [kind for kind, _ in modules]
    starts_as_usual = modules[:1] == [("Transformer", "")] and kinds[1:2] == ["Pooling"]
    if modules and not (starts_as_usual and set(kinds[2:]) <= {"Dense", "Normalize", "Dropout"}):
        raise InputError(
            f"{model} has the modules {listed(kinds)}. qbench runs a Transformer in the model's "
            "own folder, then Pooling, then any Dense and Normalize modules. Name another model "
            "with --set model=."
        )


def _pooling(model: str, name: str, prefix: str, feeds_dense: bool) -> str:
    config = declared(model, name)
    if not config:
        note(f"{model} gives no {name}, so its token states are averaged.")
        return "mean"
    modes = [key for key, value in config.items() if key.startswith("pooling_mode_") and value]
    named = str(config.get("pooling_mode", " ".join(modes).removeprefix("pooling_mode_")))
    # Dividing by the root of the length gives the mean's direction, but a Dense layer sees scale.
    if " " in named or named.split("_")[0] not in POOLINGS or (feeds_dense and "sqrt" in named):
        raise InputError(f"{model} pools by {named}; qbench pools by one of {listed(POOLINGS)}.")
    if prefix and not config.get("include_prompt", True):
        raise InputError(
            f"{model} leaves its prompt out of the pooling, which qbench cannot. Name another "
            "model with --set model=."
        )
    return named.split("_")[0]


def _max_tokens(model: str, own_limit: int | None, has_modules: bool) -> int:
    """sentence-transformers takes the tokenizer's limit where the model declares none."""
    limits = [_MOST_TOKENS]
    if not own_limit:
        own_limit = declared(model, "tokenizer_config.json").get("model_max_length")
        limits.append(_MOST_TOKENS if has_modules and own_limit else MAX_TOKENS)
    config = declared(model, "config.json")
    if positions := config.get("max_position_embeddings"):
        limits.append(positions - 2 * (config.get("model_type") in _SKIP_TWO_POSITIONS))
    return int(min(*limits, own_limit or _MOST_TOKENS))


def _dense_layers(model: str, modules: list[tuple[str, str]]) -> tuple[DenseModule, ...]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    layers = []
    is_normalised = False
    for kind, folder in modules:
        is_normalised |= kind == "Normalize"
        if kind != "Dense":
            continue
        config = declared(model, f"{folder}/config.json")
        activation = config["activation_function"].rpartition(".")[2]
        if activation not in _ACTIVATIONS or config.get("use_residual"):
            raise InputError(
                f"{folder} of {model} is not a plain layer with one of the activations "
                f"{listed(_ACTIVATIONS)}. Name another model with --set model=."
            )
        try:
            tensors = load_file(locate(model, f"{folder}/model.safetensors"))
        except SafetensorError:
            raise InputError(f"The weights in {folder} of {model} are damaged.") from None
        weight = tensors["linear.weight"].astype(np.float32)
        bias = tensors.get("linear.bias", np.zeros(len(weight))).astype(np.float32)
        layers.append(DenseModule(weight, bias, activation, is_normalised))
        is_normalised = False
    return tuple(layers)


def unpadded(vocabulary: Path, tokens: int) -> str:
    """The tokenizer's own JSON with our length limit; its padding calls differ between versions."""
    limit = {"max_length": tokens, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    return json.dumps(json.loads(vocabulary.read_bytes()) | {"padding": None, "truncation": limit})
