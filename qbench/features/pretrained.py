"""A frozen sentence encoder, run by ONNX Runtime, with each text's embedding cached."""

import hashlib
import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qbench.base.disk import cache_folder
from qbench.base.notices import InputError, listed, note
from qbench.base.storable import storable
from qbench.base.threads import onnx_options
from qbench.features.blanks import report_unreadable
from qbench.features.hub import DEFAULT_MODEL, digest, locate, prefix_of

MAX_TOKENS = 256
_TOKENS_A_BATCH = 2048
_TEXTS_A_PASS = 5000
_POOLINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "mean": lambda states: states.mean(axis=1),
    "max": lambda states: states.max(axis=1),
    "cls": lambda states: states[:, 0],
    "lasttoken": lambda states: states[:, -1],
}


def installed() -> bool:
    return all(find_spec(name) for name in ("onnxruntime", "tokenizers", "huggingface_hub"))


def require() -> None:
    if not installed():
        raise InputError(
            "Pretrained encoders are an extra. Install it with pip install '.[pretrained]' in "
            "the checkout."
        )


@storable("sentence-encoder")
@dataclass(frozen=True)
class SentenceEncoder:
    model: str  # a hub name or a folder
    digest: str  # of the weights, since a name can come to mean other weights
    tokenizer_digest: str = ""  # model format 1 has none
    pooling: str = "mean"
    prefix: str = ""

    @classmethod
    def named(cls, model: str) -> "SentenceEncoder":
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        loaded = _load(model)
        reading = _pooling_of(model), prefix_of(model)
        return cls(model, loaded.digest, loaded.tokenizer_digest, *reading)

    @property
    def identity(self) -> str:
        """Of all that an embedding depends on but the text."""
        parts = (self.digest, _load(self.model).tokenizer_digest, self.pooling + self.prefix)
        return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:20]

    def transform(self, texts: np.ndarray) -> np.ndarray:
        """Each text's pooled token states, at unit length: (texts, dimensions)."""
        loaded = _load(self.model)
        is_same_tokenizer = self.tokenizer_digest in ("", loaded.tokenizer_digest)
        if loaded.digest != self.digest or not is_same_tokenizer:
            raise InputError(f"The files of {self.model} changed since fitting. Fit again.")
        report_unreadable(np.array([len(text.strip()) for text in texts]), "are empty")
        passes = np.split(texts, range(_TEXTS_A_PASS, len(texts), _TEXTS_A_PASS))
        embed = partial(_embed, loaded, _POOLINGS[self.pooling])
        with closing(_open_cache(self.identity)) as kept:
            return np.concatenate([_cached(embed, kept, self.prefix + some) for some in passes])


class _Loaded(NamedTuple):
    session: Any
    tokenizer: Any
    digest: str
    tokenizer_digest: str


@cache
def _load(model: str) -> _Loaded:
    require()
    import onnxruntime

    weights, vocabulary = (locate(model, name) for name in ("onnx/model.onnx", "tokenizer.json"))
    try:
        session = onnxruntime.InferenceSession(
            weights, onnx_options(), providers=["CPUExecutionProvider"]
        )
        tokenizer = tokenizer_of(unpadded(vocabulary, MAX_TOKENS))
    except Exception as error:  # neither library's errors share a narrower class
        raise InputError(f"The files of {model} are damaged ({str(error)[:200]}).") from None
    return _Loaded(session, tokenizer, digest(weights), digest(vocabulary))


@cache
def tokenizer_of(description: str) -> Any:
    require()
    from tokenizers import Tokenizer

    tokenizer: Any = Tokenizer.from_str(description)
    # From tokenizers 1.0 on, only a compiled tokenizer encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


@cache
def _pooling_of(model: str) -> str:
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
    if " " in named or named.split("_")[0] not in _POOLINGS:
        raise InputError(f"{model} pools by {named}; qbench pools by one of {listed(_POOLINGS)}.")
    return named.split("_")[0]


def unpadded(vocabulary: Path, tokens: int) -> str:
    """The tokenizer's own JSON with our length limit; its padding calls differ between versions."""
    limit = {"max_length": tokens, "strategy": "LongestFirst", "direction": "Right", "stride": 0}
    return json.dumps(json.loads(vocabulary.read_bytes()) | {"padding": None, "truncation": limit})


def _open_cache(identity: str) -> sqlite3.Connection:
    table = "CREATE TABLE IF NOT EXISTS embeddings (text_hash BLOB PRIMARY KEY, vector BLOB)"
    try:
        cache_folder("embeddings").mkdir(parents=True, exist_ok=True)
        kept = sqlite3.connect(cache_folder("embeddings") / f"{identity}.sqlite", timeout=60)
        kept.execute(table)
    except (OSError, sqlite3.Error):  # a read-only or damaged cache only costs time
        kept = sqlite3.connect(":memory:")
        kept.execute(table)
    return kept


def _cached(
    embed: Callable[[list[str]], list[bytes]], kept: sqlite3.Connection, texts: np.ndarray
) -> np.ndarray:
    hashes = [hashlib.sha256(text.encode(errors="replace")).digest()[:16] for text in texts]
    query = f"SELECT * FROM embeddings WHERE text_hash IN ({','.join('?' * len(hashes))})"
    vectors = dict(kept.execute(query, hashes))
    missing = {key: text for key, text in zip(hashes, texts, strict=True) if key not in vectors}
    if len(missing) > _TEXTS_A_PASS // 2:
        note("Embedding texts with the pretrained encoder; they are cached for later runs.")
    fresh = dict(zip(missing, embed(list(missing.values())), strict=True))
    with suppress(sqlite3.Error), kept:
        kept.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", fresh.items())
    vectors |= fresh
    return np.stack([np.frombuffer(vectors[key], dtype=np.float32) for key in hashes])


def _embed(
    loaded: _Loaded, pool: Callable[[np.ndarray], np.ndarray], texts: list[str]
) -> list[bytes]:
    """Texts of equal length go together, so nothing is padded and none affects another."""
    tokens = [loaded.tokenizer.encode(text).ids for text in texts]
    by_length = defaultdict(list)
    for row, ids in enumerate(tokens):
        by_length[len(ids)].append(row)
    wanted = [port.name for port in loaded.session.get_inputs()]
    vectors = [b""] * len(texts)
    for length, rows in by_length.items():
        for batch in np.array_split(rows, -(-len(rows) * length // _TOKENS_A_BATCH) or 1):
            ids = np.array([tokens[row] for row in batch], dtype=np.int64)
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            states = loaded.session.run(None, {name: feed[name] for name in wanted})[0]
            pooled = pool(states) if states.ndim == 3 else states
            for row, vector in zip(batch, pooled, strict=True):
                vectors[row] = (vector / np.linalg.norm(vector)).astype(np.float32).tobytes()
    return vectors
