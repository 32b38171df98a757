"""Texts as numbered words, and as rows of token numbers for the `lstm` and `bag` encoders."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from qbench.base.disk import cache_folder, replacing
from qbench.base.documents import content_hash
from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.base.words import words_of
from qbench.features.sharing import shared

_VERSION = 1  # part of the cache key: raise it when `words_of` changes
_CACHED_FROM_CHARACTERS = 1_000_000
_CACHED_CORPORA = 40
_caching: ContextVar[bool] = ContextVar("caching", default=False)


@dataclass(frozen=True)
class Corpus:
    """Document i is `words[j] for j in ids[starts[i]:starts[i + 1]]`."""

    words: list[str]
    ids: np.ndarray
    starts: np.ndarray

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.starts)

    def numbering(self, vocabulary: Sequence[str]) -> np.ndarray:
        """The place in `vocabulary` of each of this corpus's words, or -1."""
        place = {word: number for number, word in enumerate(vocabulary)}
        return np.array([place.get(word, -1) for word in self.words], dtype=np.int32)

    def chunks(self, rows: int = 10_000) -> Iterator["Corpus"]:
        for first in range(0, len(self.starts) - 1, rows):
            starts = self.starts[first : first + rows + 1]
            yield Corpus(self.words, self.ids[starts[0] : starts[-1]], starts - starts[0])

    def row_of_token(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), self.lengths)

    def commonest(self, limit: int, rows: np.ndarray | None = None) -> list[str]:
        """The most frequent words of `rows`, leaving out those seen once if any others exist."""
        ids = self.ids
        if rows is not None:
            ids = ids[np.repeat(np.isin(np.arange(len(self.lengths)), rows), self.lengths)]
        if not len(ids):
            raise InputError("Every training text is empty. Check which column holds the text.")
        counts = np.bincount(ids)
        order = np.argsort(-counts, kind="stable")[:limit]
        return [self.words[i] for i in order if counts[i] >= min(2, counts.max())]


@contextmanager
def cached_tokens() -> Iterator[None]:
    """Keep tokenised corpora on disk. Off by default: users' texts are mostly read once."""
    token = _caching.set(True)
    try:
        yield
    finally:
        _caching.reset(token)


@shared
def tokenise(texts: np.ndarray) -> Corpus:
    if not _caching.get() or sum(map(len, texts)) < _CACHED_FROM_CHARACTERS:
        return _tokenise(texts)
    path = cache_folder("tokens") / f"{_VERSION}-{content_hash(texts)}.npz"
    with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), np.load(path) as kept:
        path.touch()
        return Corpus(kept["words"].tobytes().decode().split("\n"), kept["ids"], kept["starts"])
    corpus = _tokenise(texts)
    with suppress(OSError):  # a full or read-only cache only costs time
        _keep(corpus, path)
    return corpus


def _tokenise(texts: np.ndarray) -> Corpus:
    number: defaultdict[str, int] = defaultdict(count().__next__)
    ids, starts = array("i"), array("q", [0])
    for text in texts:
        ids.extend(map(number.__getitem__, words_of(text)))
        starts.append(len(ids))
    return Corpus(list(number), np.asarray(ids, dtype=np.int32), np.asarray(starts))


def _keep(corpus: Corpus, path: Path) -> None:
    words = np.frombuffer("\n".join(corpus.words).encode(), dtype=np.uint8)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, words=words, ids=corpus.ids, starts=corpus.starts)
    newest_first = sorted(path.parent.glob("*.npz"), key=lambda kept: -kept.stat().st_mtime)
    for stale in newest_first[_CACHED_CORPORA:]:
        stale.unlink(missing_ok=True)


PADDING, UNKNOWN, FIRST_WORD = 0, 1, 2


@storable("tokens")
@dataclass(frozen=True)
class Tokens:
    vocabulary: list[str]
    width: int

    @classmethod
    def fit(
        cls, corpus: Corpus, rows: np.ndarray, vocabulary_size: int, max_tokens: int
    ) -> "Tokens":
        """Learn the vocabulary from `rows` alone."""
        longest = -(-int(corpus.lengths.max()) // 4) * 4
        return cls(corpus.commonest(vocabulary_size, rows), min(max_tokens, longest))

    def transform(self, texts: np.ndarray) -> np.ndarray:
        return self.of_corpus(tokenise(texts))

    def of_corpus(self, corpus: Corpus) -> np.ndarray:
        """(documents, width), padded on the right. A long text keeps its start and its end."""
        dtype = np.uint16 if len(self.vocabulary) + FIRST_WORD < 2**16 else np.int32
        token_of_word = (corpus.numbering(self.vocabulary) + FIRST_WORD).astype(dtype)
        position = np.arange(self.width)
        blocks = []
        for chunk in corpus.chunks():
            lengths = chunk.lengths[:, None]
            skipped = np.maximum(lengths - self.width, 0) * (position >= self.width // 2)
            present = position < lengths
            block = np.full(present.shape, PADDING, dtype=dtype)
            source = (chunk.starts[:-1, None] + position + skipped)[present]
            block[present] = token_of_word[chunk.ids[source]]
            blocks.append(block)
        return np.concatenate(blocks)
