"""A frozen sentence encoder, run by ONNX Runtime or in Flax."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qbench.base.notices import InputError, warn
from qbench.base.storable import storable
from qbench.base.threads import onnx_options
from qbench.features.blanks import report_unreadable
from qbench.features.embeddings import cached_embeddings, key_of
from qbench.features.hub import DEFAULT_MODEL, MULTILINGUAL_MODEL, digest, locate, prefix_of
from qbench.features.language import is_english
from qbench.features.pretrained import (
    MAX_TOKENS,
    POOLINGS,
    Tokenizer,
    pooling_of,
    require,
    tokenizer_of,
    unpadded,
)
from qbench.features.sharing import shared
from qbench.features.subwords import Published

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

ONNX, SAFETENSORS = "onnx/model.onnx", "model.safetensors"
_TOKENS_A_BATCH = 2048
_TEXTS_A_CHUNK = 500
_FEWEST_TEXTS_TO_JUDGE = 30


@storable("sentence-encoder")
@dataclass(frozen=True)
class SentenceEncoder:
    model: str  # a hub name or a folder
    digest: str  # of the weights, since a name can come to mean other weights
    tokenizer_digest: str = ""  # model format 1 has none
    pooling: str = "mean"
    prefix: str = ""
    weights: str = ONNX  # the file, which decides the runtime

    @classmethod
    def named(cls, model: str) -> "SentenceEncoder":
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        loaded = _load(model, weights := _weights_of(model))
        reading = pooling_of(model), prefix_of(model)
        return cls(model, loaded.digest, loaded.tokenizer_digest, *reading, weights)

    @property
    def identity(self) -> str:
        """Of all that an embedding depends on but the text."""
        tokenizer = _load(self.model, self.weights).tokenizer_digest
        parts = (self.digest, tokenizer, self.pooling + self.prefix)
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:20]

    @shared
    def transform(self, texts: np.ndarray) -> np.ndarray:
        """Each text's pooled token states, at unit length: (texts, dimensions)."""
        loaded = _load(self.model, self.weights)
        is_same_tokenizer = self.tokenizer_digest in ("", loaded.tokenizer_digest)
        if loaded.digest != self.digest or not is_same_tokenizer:
            raise InputError(f"The files of {self.model} changed since fitting. Fit again.")
        report_unreadable(np.array([len(text.strip()) for text in texts]), "are empty")
        can_judge = self.model == DEFAULT_MODEL and len(texts) >= _FEWEST_TEXTS_TO_JUDGE
        if can_judge and not is_english(texts):
            warn(
                "Many of the texts do not look English, and this model's encoder reads nothing "
                "else. Fit with --encoder pretrained --method emq-bcts --set multilingual=yes."
            )
        order = np.argsort([len(text) for text in texts])  # so that a chunk fills its batches
        prefixed = [self.prefix + text for text in texts[order]]
        keys = [key_of(text.encode(errors="replace")) for text in prefixed]
        embed = partial(_embed, loaded, POOLINGS[self.pooling])
        rows = cached_embeddings(self.identity, keys, prefixed, embed, _TEXTS_A_CHUNK, "texts")
        return rows[np.argsort(order)]


class _Runner(NamedTuple):
    tokenizer: Tokenizer
    states: Callable[[list[list[int]]], list[np.ndarray]]  # of each text's tokens


class _Loaded(NamedTuple):
    runner: Callable[[], _Runner]  # slow to start, and not needed if all embeddings are cached
    digest: str
    tokenizer_digest: str


def _weights_of(model: str) -> str:
    """ONNX where a model has it: it takes any architecture, and is quicker on a CPU."""
    if model == DEFAULT_MODEL:
        return ONNX
    with suppress(InputError):
        if model != MULTILINGUAL_MODEL and locate(model, ONNX):
            return ONNX
    return SAFETENSORS


@cache
def _load(model: str, weights: str) -> _Loaded:
    require()
    path, vocabulary = (locate(model, name) for name in (weights, "tokenizer.json"))
    limit = MAX_TOKENS if weights == ONNX else min(MAX_TOKENS, Published(model).sizes.positions)

    @cache
    def runner() -> _Runner:
        try:
            tokenizer = tokenizer_of(unpadded(vocabulary, limit))
            if weights != ONNX:
                return _Runner(tokenizer, partial(_flax_states, model))
            from onnxruntime import InferenceSession

            session = InferenceSession(path, onnx_options(), ["CPUExecutionProvider"])
            return _Runner(tokenizer, partial(_onnx_states, session))
        except Exception as error:  # neither library's errors share a narrower class
            raise InputError(f"The files of {model} are damaged ({str(error)[:200]}).") from None

    return _Loaded(runner, digest(path), digest(vocabulary))


def _embed(
    loaded: _Loaded, pool: Callable[[np.ndarray], np.ndarray], texts: list[str]
) -> np.ndarray:
    tokenizer, states_of = loaded.runner()
    states = states_of([tokenizer.encode(text).ids for text in texts])
    pooled = [pool(each[None])[0] if each.ndim == 2 else each for each in states]
    return np.stack([vector / np.linalg.norm(vector) for vector in pooled])


def _flax_states(model: str, texts: list[list[int]]) -> list[np.ndarray]:
    from qbench.nets.frozen_bert import token_states  # which imports JAX

    return token_states(model, texts)


def _onnx_states(session: "InferenceSession", texts: list[list[int]]) -> list[np.ndarray]:
    """Texts of equal length go together, so nothing is padded and none affects another."""
    by_length = defaultdict(list)
    for row, tokens in enumerate(texts):
        by_length[len(tokens)].append(row)
    wanted = [port.name for port in session.get_inputs()]
    states: dict[int, np.ndarray] = {}
    for length, rows in by_length.items():
        for batch in np.array_split(rows, -(-len(rows) * length // _TOKENS_A_BATCH) or 1):
            ids = np.array([texts[row] for row in batch], dtype=np.int64)
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            found = session.run(None, {name: feed[name] for name in wanted})[0]
            states.update(zip(batch, found, strict=True))
    return [states[row] for row in range(len(texts))]
