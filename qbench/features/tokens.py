"""Texts as rows of token numbers, for the `lstm` and `bag` encoders."""

from dataclasses import dataclass

import numpy as np

from qbench.base.storable import storable
from qbench.features.corpus import Corpus, tokenise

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
