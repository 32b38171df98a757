"""ReadMe's representation: which words of each random subset a text has."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents
from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.features.blanks import report_unreadable
from qbench.features.corpus import tokenise
from qbench.methods.contracts import Learned, Rows
from qbench.methods.settings import setting
from qbench.methods.tasks import Task
from qbench.methods.validation import Validating
from qbench.sampling.draws import generator

# Short texts leave few words above the threshold. It is then lowered to admit this many.
_TOO_FEW_WORDS, _WORDS_WHEN_LOWERED = 200, 3000
_MOST_CANDIDATES = 50_000


@storable("word-patterns")
@dataclass(frozen=True)
class WordPatterns:
    vocabulary: list[str]
    subsets: np.ndarray  # (subsets, words): places in the vocabulary
    patterns: list[np.ndarray]  # for each subset, the patterns seen in training, ascending
    likelihoods: list[np.ndarray]  # for each subset, P(pattern | class): (patterns, classes)

    def encode(self, documents: Documents) -> Rows:
        presence = _presence(documents, self.vocabulary)
        report_unreadable(np.diff(presence.indptr))
        return _patterns(presence, self.subsets)


class WordPatternLearner(Validating):
    """Counts P(pattern | class), where a pattern says which words of a random subset a text has.

    Args:
        subsets: how many are drawn.
        subset_size: the words in each.
        min_frequency: the least share of training texts that a drawn word is in.
    """

    name, version, gives_posteriors = "word patterns", 2, False
    takes_mixed_rows = False

    subsets: int = setting(300, "Random subsets of words", 1, 10_000)
    subset_size: int = setting(15, "Words in a subset", 1, 16)
    min_frequency: float = setting(0.01, "Least share of training texts that a word is in", 0, 1)

    def fit(self, task: Task) -> Learned:
        fit_rows, held = self.hold_out(task)
        candidates = tokenise(task.documents).commonest(_MOST_CANDIDATES, fit_rows)
        presence = _presence(task.documents, candidates)
        frequency = np.asarray(presence[fit_rows].sum(axis=0, dtype=float)).ravel() / len(fit_rows)
        kept = self._usable_words(frequency)
        variance = frequency[kept] * (1 - frequency[kept])
        rng, size = generator(task.seed, "word subsets"), min(self.subset_size, len(kept))
        chances = variance / variance.sum()
        subsets = np.array(
            [rng.choice(len(kept), size, False, chances) for _ in range(self.subsets)]
        )
        presence = presence[:, kept]
        report_unreadable(np.diff(presence.indptr))
        rows = _patterns(presence, subsets)
        tables = [
            _table(codes[fit_rows], task.labels[fit_rows], task.n_classes) for codes in rows.T
        ]
        patterns, likelihoods = map(list, zip(*tables, strict=True))
        fitted = WordPatterns([candidates[word] for word in kept], subsets, patterns, likelihoods)
        return Learned(fitted, self.held_out(task, rows[held], held))

    def _usable_words(self, frequency: np.ndarray) -> np.ndarray:
        varying = np.flatnonzero(frequency < 1)
        if not len(varying):
            raise InputError(
                "Every training text has the same words, so readme has nothing to match."
            )
        kept = varying[frequency[varying] >= self.min_frequency]
        if len(kept) >= _TOO_FEW_WORDS:
            return kept
        return varying[frequency[varying] >= np.sort(frequency[varying])[-_WORDS_WHEN_LOWERED:][0]]


def _presence(texts: np.ndarray, vocabulary: list[str]) -> sparse.csr_matrix:
    corpus, blocks = tokenise(texts), []
    numbering = corpus.numbering(vocabulary)
    for chunk in corpus.chunks():
        words = numbering[chunk.ids]
        entries = (chunk.row_of_token()[words >= 0], words[words >= 0])
        shape = (len(chunk.lengths), len(vocabulary))
        ones = np.ones(len(entries[0]), dtype=bool)
        blocks.append(sparse.csr_matrix((ones, entries), shape=shape))
    return sparse.vstack(blocks, format="csr")


def _patterns(presence: sparse.csr_matrix, subsets: np.ndarray) -> np.ndarray:
    """Each document's word bits in each subset, as one number: (documents, subsets)."""
    bits = np.zeros((presence.shape[1], len(subsets)), dtype=np.uint16)
    bits[subsets, np.arange(len(subsets))[:, None]] = 1 << np.arange(subsets.shape[1])
    return presence.astype(np.uint16) @ bits


def _table(codes: np.ndarray, labels: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    patterns, place = np.unique(codes, return_inverse=True)
    counts = np.bincount(place * n_classes + labels, minlength=len(patterns) * n_classes)
    return patterns, (counts.reshape(-1, n_classes) / np.bincount(labels)).astype(np.float32)
