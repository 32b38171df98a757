"""A frozen sentence encoder, run by ONNX Runtime, with each text's embedding cached."""

import hashlib
import json
import os
import sqlite3
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qbench.disk import cache_folder
from qbench.features.blanks import report_unreadable
from qbench.notices import InputError, note
from qbench.storable import storable

MAX_TOKENS = 256
_TOKENS_A_BATCH = 2048
_TEXTS_A_PASS = 5000


def installed() -> bool:
    return all(find_spec(name) for name in ("onnxruntime", "tokenizers", "huggingface_hub"))


def require() -> None:
    if not installed():
        raise InputError(
            "The pretrained encoder is an extra. Install it with pip install '.[pretrained]' in "
            "the checkout."
        )


@storable("sentence-encoder")
@dataclass(frozen=True)
class SentenceEncoder:
    model: str  # a hub name or a folder
    digest: str  # of the weights, since a name can come to mean other weights

    @classmethod
    def named(cls, model: str) -> "SentenceEncoder":
        model = str(Path(model).resolve()) if Path(model).is_dir() else model
        return cls(model, _load(model).digest)

    def transform(self, texts: np.ndarray) -> np.ndarray:
        """The mean of each text's token states, at unit length: (texts, dimensions)."""
        loaded = _load(self.model)
        if loaded.digest != self.digest:
            raise InputError(f"The weights of {self.model} changed since fitting. Fit again.")
        report_unreadable(np.array([len(text.strip()) for text in texts]), "are empty")
        passes = range(0, len(texts), _TEXTS_A_PASS)
        with closing(_open_cache(self.digest)) as kept:
            return np.concatenate(
                [_cached(loaded, kept, texts[i : i + _TEXTS_A_PASS]) for i in passes]
            )


class _Loaded(NamedTuple):
    session: Any
    tokenizer: Any
    digest: str


@cache
def _load(model: str) -> _Loaded:
    require()
    import onnxruntime
    from tokenizers import Tokenizer

    weights, vocabulary = _locate(model, "onnx/model.onnx"), _locate(model, "tokenizer.json")
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry(
        "session.intra_op.allow_spinning", "0"
    )  # others need the cores
    if hasattr(os, "sched_getaffinity"):
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()[:20]
    tokenizer: Any = Tokenizer.from_str(_unpadded(vocabulary))
    # From tokenizers 1.0 on, only a compiled tokenizer encodes.
    return _Loaded(
        session, tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer, digest
    )


def _unpadded(vocabulary: Path) -> str:
    """The tokenizer's own JSON with our length limit; its padding calls differ between versions."""
    limit = {
        "max_length": MAX_TOKENS,
        "strategy": "LongestFirst",
        "direction": "Right",
        "stride": 0,
    }
    return json.dumps(json.loads(vocabulary.read_bytes()) | {"padding": None, "truncation": limit})


def _locate(model: str, name: str) -> Path:
    if Path(model).is_dir():
        for path in (Path(model) / name, Path(model) / Path(name).name):
            if path.is_file():
                return path
        raise InputError(f"The encoder folder {model} has no {name}.")
    from huggingface_hub import hf_hub_download

    with suppress(Exception):
        return Path(hf_hub_download(model, name, local_files_only=True))
    try:
        return Path(hf_hub_download(model, name))
    except Exception as error:  # the hub client raises many unrelated types
        raise InputError(
            f"Cannot fetch https://huggingface.co/{model}/resolve/main/{name} "
            f"({type(error).__name__}). Put model.onnx and tokenizer.json in a folder, and name it "
            "with --set model=FOLDER."
        ) from None


def _open_cache(digest: str) -> sqlite3.Connection:
    table = "CREATE TABLE IF NOT EXISTS embeddings (text_hash BLOB PRIMARY KEY, vector BLOB)"
    try:
        cache_folder("embeddings").mkdir(parents=True, exist_ok=True)
        kept = sqlite3.connect(cache_folder("embeddings") / f"{digest}.sqlite", timeout=60)
        kept.execute(table)
    except (OSError, sqlite3.Error):  # a read-only or damaged cache only costs time
        kept = sqlite3.connect(":memory:")
        kept.execute(table)
    return kept


def _cached(loaded: _Loaded, kept: sqlite3.Connection, texts: np.ndarray) -> np.ndarray:
    hashes = [hashlib.sha256(text.encode(errors="replace")).digest()[:16] for text in texts]
    query = f"SELECT * FROM embeddings WHERE text_hash IN ({','.join('?' * len(hashes))})"
    vectors = dict(kept.execute(query, hashes))
    missing = {key: text for key, text in zip(hashes, texts, strict=True) if key not in vectors}
    if len(missing) > _TEXTS_A_PASS // 2:
        note("Embedding texts with the pretrained encoder; they are cached for later runs.")
    fresh = dict(zip(missing, _embed(loaded, list(missing.values())), strict=True))
    with suppress(sqlite3.Error), kept:
        kept.executemany("INSERT OR IGNORE INTO embeddings VALUES (?, ?)", fresh.items())
    vectors |= fresh
    return np.stack([np.frombuffer(vectors[key], dtype=np.float32) for key in hashes])


def _embed(loaded: _Loaded, texts: list[str]) -> list[bytes]:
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
            means = states.mean(axis=1) if states.ndim == 3 else states
            for row, mean in zip(batch, means, strict=True):
                vectors[row] = (mean / np.linalg.norm(mean)).astype(np.float32).tobytes()
    return vectors
