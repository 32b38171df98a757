"""Sublinear TF-IDF of words and word pairs, counted from the tokenised corpus."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.features.blanks import report_unreadable
from qbench.features.corpus import Corpus, tokenise
from qbench.features.sharing import shared


@storable("count-weights")
@dataclass(frozen=True)
class CountWeights:
    """(1 + ln count) × idf, with rows of unit length."""

    idf: np.ndarray

    @classmethod
    def fit(cls, counts: Documents) -> "CountWeights":
        from sklearn.feature_extraction.text import TfidfTransformer

        return cls(TfidfTransformer().fit(sparse.csr_matrix(counts)).idf_.astype(np.float32))

    def transform(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        weighted = sparse.csr_matrix(counts, dtype=np.float32, copy=True)
        weighted.eliminate_zeros()
        weighted.data = np.log(np.maximum(weighted.data, 1)) + np.minimum(weighted.data, 1)
        weighted.data *= self.idf[weighted.indices]
        rows = np.repeat(np.arange(weighted.shape[0], dtype=np.int32), np.diff(weighted.indptr))
        weighted.data /= np.sqrt(np.bincount(rows, np.square(weighted.data)))[rows]
        return weighted


@storable("tfidf")
@dataclass(frozen=True)
class Tfidf:
    vocabulary: list[str]
    terms: np.ndarray  # ascending; word a is a, and the pair (a, b) is (a + 1) × words + b
    pairs: bool
    weights: CountWeights

    @classmethod
    def fit_transform(
        cls, texts: np.ndarray, max_terms: int, pairs: bool = True
    ) -> tuple["Tfidf", sparse.csr_matrix]:
        """Keep the `max_terms` commonest terms that stand in two or more documents."""
        corpus = tokenise(texts)
        vocabulary = corpus.commonest(max_terms)
        numbering = corpus.numbering(vocabulary)
        seen = [
            np.unique(_occurrences(chunk, numbering, len(vocabulary), pairs)[0], return_counts=True)
            for chunk in corpus.chunks()
        ]
        terms, where = np.unique(np.concatenate([keys for keys, _ in seen]), return_inverse=True)
        frequency = np.bincount(where, np.concatenate([counts for _, counts in seen]))
        commonest = np.argsort(-frequency, kind="stable")[:max_terms]
        terms = np.sort(terms[commonest[frequency[commonest] >= min(2, frequency.max())]])
        counts = _counts(corpus, vocabulary, terms, pairs)
        weights = CountWeights.fit(counts)
        return cls(vocabulary, terms, pairs, weights), weights.transform(counts)

    @shared
    def transform(self, texts: np.ndarray) -> sparse.csr_matrix:
        counts = _counts(tokenise(texts), self.vocabulary, self.terms, self.pairs)
        return self.weights.transform(counts)


def _occurrences(
    chunk: Corpus, numbering: np.ndarray, words: int, pairs: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(term, row, count) for each distinct term of each document, sorted by term."""
    word, row = numbering[chunk.ids].astype(np.int64), chunk.row_of_token()
    known = word >= 0
    adjacent = known[1:] & known[:-1] & (row[1:] == row[:-1]) & pairs
    terms = np.concatenate([word[known], ((word[:-1] + 1) * words + word[1:])[adjacent]])
    rows, size = np.concatenate([row[known], row[1:][adjacent]]), len(chunk.lengths)
    entries, counts = np.unique(terms * size + rows, return_counts=True)
    return entries // size, entries % size, counts


def _counts(
    corpus: Corpus, vocabulary: list[str], terms: np.ndarray, pairs: bool
) -> sparse.csr_matrix:
    numbering, blocks = corpus.numbering(vocabulary), []
    for chunk in corpus.chunks():
        found, rows, counts = _occurrences(chunk, numbering, len(vocabulary), pairs)
        columns = np.minimum(np.searchsorted(terms, found), len(terms) - 1)
        kept = terms[columns] == found
        entries = (counts[kept].astype(np.float32), (rows[kept], columns[kept]))
        blocks.append(sparse.csr_matrix(entries, shape=(len(chunk.lengths), len(terms))))
    matrix = sparse.vstack(blocks, format="csr")
    report_unreadable(np.diff(matrix.indptr))
    return matrix
