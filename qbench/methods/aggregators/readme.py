"""ReadMe (Hopkins and King 2010): match the frequencies of word patterns."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents
from qbench.base.notices import InputError, warn
from qbench.base.storable import storable
from qbench.features.blanks import report_unreadable
from qbench.features.corpus import tokenise
from qbench.methods.contracts import Aggregation, Learned, Rows, Shares
from qbench.methods.method import Method
from qbench.methods.settings import setting
from qbench.methods.tasks import Task
from qbench.methods.validation import Validating
from qbench.sampling.samples import Samples, generator
from qbench.solvers.shares import checked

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


_VALUES_AT_ONCE = 2**23


@storable("pattern-tables")
@dataclass(frozen=True)
class PatternTables:
    patterns: list[np.ndarray]
    likelihoods: list[np.ndarray]

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        (count, size), n_classes = samples.indices.shape, self.likelihoods[0].shape[1]
        step = max(1, _VALUES_AT_ONCE // max(size, len(self.patterns) * n_classes**2))
        chunks = (samples.part(slice(first, first + step)) for first in range(0, count, step))
        return np.concatenate([self._aggregate(rows, chunk) for chunk in chunks])

    def _aggregate(self, rows: Rows, samples: Samples) -> Shares:
        from qbench.solvers.batching import over_items
        from qbench.solvers.least_squares import solve_normal_equations

        weights = samples.weights / samples.totals[:, None]
        tables = zip(rows.T, self.patterns, self.likelihoods, strict=True)
        systems = np.stack(
            [_normal_equations(codes[samples.indices], weights, *table) for codes, *table in tables]
        )
        if not systems.any(axis=(0, 2, 3)).all():
            warn("A sample shares no word pattern with the training data; its estimate is a guess.")
        flat = systems.reshape(-1, *systems.shape[2:])
        shares, converged = over_items(solve_normal_equations, None, flat)
        by_subset = shares.reshape(*systems.shape[:2], -1)
        everywhere = converged.reshape(systems.shape[:2]).all(axis=0)
        return checked("least-squares", by_subset.mean(axis=0), everywhere)


class PatternMatching(Aggregation):
    """The mean over word subsets of argmin ||P(pattern | class) p - q|| (Hopkins and King 2010).

    It takes each text's pattern in each subset, (n, subsets); q is their frequencies in the sample.
    The settings are `WordPatternLearner`'s.
    """

    name, about = "readme", "Frequencies of word patterns"

    def fit(self, learned: Learned, seed: int) -> PatternTables:
        words = learned.representation
        assert isinstance(words, WordPatterns)
        return PatternTables(words.patterns, words.likelihoods)


def _normal_equations(
    codes: np.ndarray, weights: np.ndarray, patterns: np.ndarray, likelihoods: np.ndarray
) -> np.ndarray:
    """[AᵀA | Aᵀq] for each sample, over the patterns seen both in it and in training."""
    samples, place_of_code = len(codes), np.full(2**16, -1, np.int32)
    place_of_code[patterns] = np.arange(len(patterns))
    place = place_of_code[codes]
    seen = (place >= 0) & (weights > 0)
    entries = weights[seen], (np.nonzero(seen)[0], place[seen])
    frequencies = sparse.coo_matrix(entries, (samples, len(patterns))).tocsc()
    # As in `unmix`, the mean column comes off both sides, for the sake of single precision.
    centre = likelihoods.mean(axis=1, keepdims=True, dtype=float)
    centred, n_classes = likelihoods - centre, likelihoods.shape[1]
    products = centred[:, :, None] * np.hstack([centred, -centre])[:, None]
    summed = frequencies.sign() @ products.reshape(len(patterns), -1)
    system = summed.reshape(samples, n_classes, -1)
    system[:, :, -1] += frequencies @ centred
    largest = np.abs(system).max(axis=(1, 2), keepdims=True)
    return (system / np.where(largest > 0, largest, 1)).astype(np.float32)


_PARTS = (WordPatternLearner,), PatternMatching
METHODS = [Method("readme", "direct", PatternMatching.about, *_PARTS, kinds=("text",))]
