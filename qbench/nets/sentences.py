"""A frozen sentence encoder, run by ONNX Runtime or in Flax."""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qbench.base.documents import content_hash
from qbench.base.notices import InputError, warn
from qbench.base.storable import storable
from qbench.base.threads import on_all_cores
from qbench.features.blanks import report_unreadable
from qbench.features.embeddings import cached_embeddings, key_of
from qbench.features.hub import (
    DEFAULT_MODEL,
    MULTILINGUAL_MODEL,
    Unavailable,
    already_fitted,
    at_commit,
    commit_of,
    digest,
    locate,
    locate_optional,
    prefix_of,
)
from qbench.features.pretrained import (
    MAX_TOKENS,
    POOLINGS,
    DenseModule,
    Tokenizer,
    is_english,
    is_mostly_foreign,
    reading_of,
    require,
    tokenizer_of,
    unpadded,
)
from qbench.features.sharing import shared
from qbench.features.subwords import Published

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

ONNX, SAFETENSORS = "onnx/model.onnx", "model.safetensors"
_TOKENS_A_BATCH = 512  # larger batches are no quicker, and fewer would leave cores idle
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
    commit: str = ""  # of a hub model
    # The defaults are how an encoder that was stored without these fields reads a text.
    max_tokens: int = MAX_TOKENS
    lower_case: bool = False
    dense: tuple[DenseModule, ...] = ()
    network_digest: str = ""  # of what else the token states depend on
    reads_english_only: bool = False  # whether it and its training texts are both English

    @classmethod
    def named(cls, model: str, weights: str = "") -> "SentenceEncoder":
        """Describe a hub model or a folder. `weights` is ONNX or SAFETENSORS, to force one."""
        require()
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        commit = commit_of(model)
        source = at_commit(model, commit)
        weights = weights or _weights_of(source)
        loaded = _load(source, weights)
        prefix = prefix_of(source)
        return cls(
            model,
            loaded.digest,
            loaded.tokenizer_digest,
            prefix=prefix,
            weights=weights,
            commit=commit,
            network_digest=loaded.network_digest,
            **reading_of(source, prefix)._asdict(),
        )

    def moved_to(self, folder: Path) -> "SentenceEncoder":
        """Return the same encoder, read from a folder that must hold the same files."""
        moved = replace(self, model=str(folder.resolve()), commit="")
        if not moved._matches(_load(moved.model, self.weights)):
            raise InputError(
                f"{folder} holds other weights or another tokenizer than {self.model}, which the "
                "model was fitted with. Give --encoder-folder a copy of that one, or fit again."
            )
        return moved

    @property
    def identity(self) -> str:
        """Of all that an embedding depends on but the text."""
        loaded = self._loaded()
        parts = [self.digest, loaded.tokenizer_digest, self.pooling + self.prefix]
        # Only what departs from the default model counts, as its results are filed under this.
        if loaded.network_digest:
            parts.append(f"network={loaded.network_digest}")
        if self.max_tokens != MAX_TOKENS:
            parts.append(f"tokens={self.max_tokens}")
        if self.lower_case:
            parts.append("lower_case")
        for layer in self.dense:
            weights = content_hash(layer.weight, layer.bias)
            parts.append(f"dense={weights},{layer.activation},{layer.normalises_input}")
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:20]

    @shared
    def transform(self, texts: np.ndarray) -> np.ndarray:
        """Each text's pooled token states, at unit length: (texts, dimensions)."""
        identity = self.identity
        report_unreadable(np.array([len(text.strip()) for text in texts]), "are empty")
        self._check_language(texts)
        order = np.argsort([len(text) for text in texts])  # so that a chunk fills its batches
        prefixed = [self.prefix + text for text in texts[order]]
        keys = [key_of(text.encode(errors="replace")) for text in prefixed]
        rows = cached_embeddings(identity, keys, prefixed, self.embed, _TEXTS_A_CHUNK, "texts")
        return rows[np.argsort(order)]

    def embed(self, texts: list[str]) -> np.ndarray:
        """Compute the embeddings of texts that have their prefix, without the cache."""
        tokenizer, states_of = self._loaded().runner(self.max_tokens)
        if self.lower_case:
            texts = [text.lower() for text in texts]
        vectors = []
        for states in states_of([tokenizer.encode(text).ids for text in texts]):
            is_pooled = states.ndim == 1  # by the ONNX graph itself
            if is_pooled and self.dense:
                raise InputError(
                    f"The ONNX file of {self.model} gives no token states, so it may already "
                    "apply the model's Dense layers. Use an export that gives token states."
                )
            vector = states if is_pooled else POOLINGS[self.pooling](states[None])[0]
            for layer in self.dense:
                vector = layer.apply(vector)
            vectors.append(vector / (np.linalg.norm(vector) or 1))
        return np.stack(vectors)

    def _loaded(self) -> "_Loaded":
        with already_fitted():
            loaded = _load(at_commit(self.model, self.commit), self.weights)
            if not self._matches(loaded):
                raise Unavailable(f"The files of {self.model} changed since fitting.")
        return loaded

    def _matches(self, loaded: "_Loaded") -> bool:
        return (
            self.digest == loaded.digest
            and self.tokenizer_digest in ("", loaded.tokenizer_digest)
            and self.network_digest in ("", loaded.network_digest)
        )

    def _check_language(self, texts: np.ndarray) -> None:
        if len(texts) < _FEWEST_TEXTS_TO_JUDGE:
            return
        remedy = "Fit with --encoder pretrained --method emq-bcts --set multilingual=yes."
        if self.reads_english_only and is_mostly_foreign(texts):
            raise InputError(
                "Most of the texts do not look English, but the model was fitted on English and "
                f"its encoder reads nothing else. {remedy} If they are English, fit with "
                "--set multilingual=no."
            )
        if (self.reads_english_only or self.model == DEFAULT_MODEL) and not is_english(texts):
            warn(
                "Many of the texts do not look English, and this model's encoder reads nothing "
                f"else. {remedy}"
            )


class _Runner(NamedTuple):
    tokenizer: Tokenizer
    states: Callable[[list[list[int]]], list[np.ndarray]]  # of each text's tokens


class _Loaded(NamedTuple):
    # For a limit on tokens. It is slow to start, and not needed if all embeddings are cached.
    runner: Callable[[int], _Runner]
    digest: str
    tokenizer_digest: str
    network_digest: str


def _weights_of(model: str) -> str:
    """ONNX where a model has it: it takes any architecture, and is quicker on a CPU."""
    repository = model.partition("@")[0]
    if repository == DEFAULT_MODEL:
        return ONNX
    if repository != MULTILINGUAL_MODEL and locate_optional(model, ONNX):
        return ONNX
    return SAFETENSORS


@cache
def _load(model: str, weights: str) -> _Loaded:
    require()
    path = locate(model, weights)
    vocabulary = locate(model, "tokenizer.json")
    if weights == ONNX:  # a large graph keeps its weights in a file beside it
        beside = [path.with_name(f"model.onnx{ending}") for ending in ("_data", ".data")]
        network = "".join(digest(file) for file in beside if file.is_file())
    else:
        network = hashlib.sha256(repr(tuple(Published(model).sizes)).encode()).hexdigest()[:20]

    @cache
    def runner(limit: int) -> _Runner:
        try:
            if weights != ONNX:
                limit = min(limit, Published(model).sizes.positions)
            tokenizer = tokenizer_of(unpadded(vocabulary, limit))
            if weights != ONNX:
                return _Runner(tokenizer, partial(_flax_states, model))
            tokens_a_batch = 1 if _rounds_by_batch(path) else _TOKENS_A_BATCH
            return _Runner(tokenizer, partial(_onnx_states, _session(path), tokens_a_batch))
        except Exception as error:  # neither library's errors share a narrower class
            raise InputError(f"The files of {model} are damaged ({str(error)[:200]}).") from None

    return _Loaded(runner, digest(path), digest(vocabulary), network)


def _flax_states(model: str, texts: list[list[int]]) -> list[np.ndarray]:
    from qbench.nets.frozen_bert import token_states  # which imports JAX

    return token_states(model, texts)


def _session(graph: Path) -> "InferenceSession":
    """Open a graph for one thread a batch. A batch's products are too small to share out."""
    from onnxruntime import InferenceSession, SessionOptions

    options = SessionOptions()
    options.intra_op_num_threads = 1
    return InferenceSession(graph, options, ["CPUExecutionProvider"])


def _rounds_by_batch(graph: Path) -> bool:
    """Whether the graph rounds its states to int8, on a scale that it takes from the whole batch.

    A text's embedding would then depend on its neighbours, so each must be a batch of its own.
    """
    return b"DynamicQuantize" in graph.read_bytes()  # how the names of those operators start


def _onnx_states(
    session: "InferenceSession", tokens_a_batch: int, texts: list[list[int]]
) -> list[np.ndarray]:
    """Texts of equal length go together, so nothing is padded and none affects another."""
    by_length = defaultdict(list)
    for row, tokens in enumerate(texts):
        by_length[len(tokens)].append(row)
    batches = []
    for length, rows in by_length.items():
        size = max(1, tokens_a_batch // max(1, length))
        batches += [rows[start : start + size] for start in range(0, len(rows), size)]
    wanted = [port.name for port in session.get_inputs()]

    def states_of(batch: list[int]) -> np.ndarray:
        ids = np.array([texts[row] for row in batch], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        return session.run(None, {name: feed[name] for name in wanted})[0]

    states: dict[int, np.ndarray] = {}
    for batch, found in zip(batches, on_all_cores(states_of, batches), strict=True):
        states.update(zip(batch, found, strict=True))
    return [states[row] for row in range(len(texts))]
