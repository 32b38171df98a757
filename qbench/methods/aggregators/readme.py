"""ReadMe (Hopkins and King 2010), which quantifies texts without classifying them.

A pattern says which words of a small random subset a text contains. Under prior shift, a sample's
pattern frequencies are P(pattern | class) p, which is solved for p by least squares. The estimate
is the mean of those solutions over many subsets.
"""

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
from qbench.solvers.least_squares import minimise_quadratic
from qbench.solvers.shares import checked

# All of these are set by hand. Short texts leave few words above `min_frequency`. With fewer than
# the first number, the threshold is lowered to admit the second.
_TOO_FEW_WORDS = 200
_WORDS_WHEN_LOWERED = 3000
_MOST_CANDIDATES = 50_000  # only this many of the commonest words are considered
_VALUES_AT_ONCE = 2**23  # bounds the memory of a chunk of samples


@storable("word-patterns")
@dataclass(frozen=True)
class WordPatterns:
    """ReadMe's representation, which gives each text its pattern in each subset of words."""

    vocabulary: list[str]
    subsets: np.ndarray  # (subsets, words): places in the vocabulary
    patterns: list[np.ndarray]  # for each subset, the patterns seen in training, ascending
    likelihoods: list[np.ndarray]  # for each subset, P(pattern | class): (patterns, classes)

    def encode(self, documents: Documents) -> Rows:
        presence = _word_presence(documents, self.vocabulary)
        report_unreadable(np.diff(presence.indptr))
        return _pattern_codes(presence, self.subsets)


class WordPatternLearner(Validating):
    """Draws the subsets of words, and counts P(pattern | class) in the training texts.

    Args:
        subsets: how many subsets are drawn.
        subset_size: the number of words in each. A pattern has 16 bits, so that is the most.
        min_frequency: the least share of training texts that a drawn word is in.
    """

    name = "word patterns"
    version = 2
    gives_posteriors = False
    takes_mixed_rows = False

    subsets: int = setting(300, "Random subsets of words", 1, 10_000)
    subset_size: int = setting(15, "Words in a subset", 1, 16)
    min_frequency: float = setting(0.01, "Least share of training texts that a word is in", 0, 1)

    def fit(self, task: Task) -> Learned:
        training, held = self.hold_out(task)
        candidates = tokenise(task.documents).commonest(_MOST_CANDIDATES, training)
        presence = _word_presence(task.documents, candidates)
        texts_with_word = np.asarray(presence[training].sum(axis=0, dtype=float)).ravel()
        frequency = texts_with_word / len(training)
        usable = self._usable_words(frequency)
        subsets = self._draw_subsets(frequency[usable], task.seed)

        presence = presence[:, usable]
        report_unreadable(np.diff(presence.indptr))
        codes = _pattern_codes(presence, subsets)
        patterns = []
        likelihoods = []
        for subset_codes in codes.T:
            seen, table = _table(subset_codes[training], task.labels[training], task.n_classes)
            patterns.append(seen)
            likelihoods.append(table)
        vocabulary = [candidates[word] for word in usable]
        fitted = WordPatterns(vocabulary, subsets, patterns, likelihoods)
        return Learned(fitted, self.held_out(task, codes[held], held))

    def _draw_subsets(self, frequency: np.ndarray, seed: int) -> np.ndarray:
        """Draw word numbers (subsets, words), in proportion to the variance of their presence."""
        variance = frequency * (1 - frequency)
        chances = variance / variance.sum()
        size = min(self.subset_size, len(frequency))
        rng = generator(seed, "word subsets")
        return np.array(
            [
                rng.choice(len(frequency), size, replace=False, p=chances)
                for _ in range(self.subsets)
            ]
        )

    def _usable_words(self, frequency: np.ndarray) -> np.ndarray:
        """Return the numbers of the words that are frequent enough, and not in every text."""
        varying = np.flatnonzero(frequency < 1)
        if not len(varying):
            raise InputError(
                "Every training text has the same words, so readme has nothing to match."
            )
        kept = varying[frequency[varying] >= self.min_frequency]
        if len(kept) >= _TOO_FEW_WORDS:
            return kept
        lowered_threshold = np.sort(frequency[varying])[-_WORDS_WHEN_LOWERED:].min()
        return varying[frequency[varying] >= lowered_threshold]


def _word_presence(texts: np.ndarray, vocabulary: list[str]) -> sparse.csr_matrix:
    """Return whether each text contains each word: (texts, words)."""
    corpus = tokenise(texts)
    numbering = corpus.numbering(vocabulary)
    blocks = []
    for chunk in corpus.chunks():
        words = numbering[chunk.ids]
        is_known = words >= 0
        places = (chunk.row_of_token()[is_known], words[is_known])
        ones = np.ones(is_known.sum(), dtype=bool)
        shape = (len(chunk.lengths), len(vocabulary))
        blocks.append(sparse.csr_matrix((ones, places), shape=shape))
    return sparse.vstack(blocks, format="csr")


def _pattern_codes(presence: sparse.csr_matrix, subsets: np.ndarray) -> np.ndarray:
    """Return each text's pattern in each subset, with one bit for each word: (texts, subsets)."""
    bits = np.zeros((presence.shape[1], len(subsets)), dtype=np.uint16)
    bits[subsets, np.arange(len(subsets))[:, None]] = 1 << np.arange(subsets.shape[1])
    return presence.astype(np.uint16) @ bits


def _table(codes: np.ndarray, labels: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the patterns seen in one subset, and P(pattern | class): (patterns, classes)."""
    patterns, place = np.unique(codes, return_inverse=True)
    counts = np.bincount(place * n_classes + labels, minlength=len(patterns) * n_classes)
    return patterns, (counts.reshape(-1, n_classes) / np.bincount(labels)).astype(np.float32)


@storable("pattern-tables")
@dataclass(frozen=True)
class PatternTables:
    """A fitted ReadMe. Its fields are those of `WordPatterns`, with one entry for each subset."""

    patterns: list[np.ndarray]
    likelihoods: list[np.ndarray]

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        n_samples, sample_size = samples.indices.shape
        n_classes = self.likelihoods[0].shape[1]
        values_a_sample = max(sample_size, len(self.patterns) * n_classes**2)
        chunk_size = max(1, _VALUES_AT_ONCE // values_a_sample)
        starts = range(0, n_samples, chunk_size)
        chunks = (samples.part(np.s_[first : first + chunk_size]) for first in starts)
        return np.concatenate([self._aggregate_chunk(rows, chunk) for chunk in chunks])

    def _aggregate_chunk(self, rows: Rows, samples: Samples) -> Shares:
        """Solve one least-squares problem for each subset and sample, and average over subsets."""
        weights = samples.weights / samples.totals[:, None]
        subsets = zip(rows.T, self.patterns, self.likelihoods, strict=True)
        systems = np.stack(
            [
                _normal_equations(codes[samples.indices], weights, patterns, likelihoods)
                for codes, patterns, likelihoods in subsets
            ]
        )
        n_subsets, n_samples, n_classes, _ = systems.shape
        if not systems.any(axis=(0, 2, 3)).all():
            warn("A sample shares no word pattern with the training data; its estimate is a guess.")
        flat = systems.reshape(-1, n_classes, n_classes + 1)
        shares, converged = minimise_quadratic(flat[:, :, :-1], flat[:, :, -1])
        mean_shares = shares.reshape(n_subsets, n_samples, n_classes).mean(axis=0)
        all_converged = np.asarray(converged.reshape(n_subsets, n_samples).all(axis=0))
        return checked("least-squares", mean_shares, all_converged)


class PatternMatching(Aggregation):
    """ReadMe's estimate (Hopkins and King 2010): the mean over subsets of argmin ||Ap - q||.

    A is a subset's table of P(pattern | class), and q holds the patterns' frequencies in the
    sample. The rows are pattern codes, (texts, subsets), and the settings `WordPatternLearner`'s.
    """

    name = "readme"
    about = "Frequencies of word patterns"

    def fit(self, learned: Learned, seed: int) -> PatternTables:
        words = learned.representation
        assert isinstance(words, WordPatterns)
        return PatternTables(words.patterns, words.likelihoods)


def _normal_equations(
    codes: np.ndarray, weights: np.ndarray, patterns: np.ndarray, likelihoods: np.ndarray
) -> np.ndarray:
    """Return [AᵀA | Aᵀq] for each sample in one subset: (samples, classes, classes + 1).

    Only the patterns that occur both in the sample and in training count.

    Args:
        codes: the pattern of each row of each sample, (samples, size).
        weights: those rows' weights, which sum to 1 in each sample.
        patterns: the codes seen in training, (patterns,).
        likelihoods: A, which is P(pattern | class): (patterns, classes).
    """
    n_samples = len(codes)
    n_classes = likelihoods.shape[1]
    place_of_code = np.full(2**16, -1, np.int32)
    place_of_code[patterns] = np.arange(len(patterns))
    place = place_of_code[codes]
    is_seen = (place >= 0) & (weights > 0)
    sample_numbers, _ = np.nonzero(is_seen)
    entries = (weights[is_seen], (sample_numbers, place[is_seen]))
    frequencies = sparse.coo_matrix(entries, (n_samples, len(patterns))).tocsc()

    # As in `unmix`, the mean column comes off both sides, for the sake of single precision.
    centre = likelihoods.mean(axis=1, keepdims=True, dtype=float)
    centred = likelihoods - centre
    terms_of_pattern = centred[:, :, None] * np.hstack([centred, -centre])[:, None]
    summed = frequencies.sign() @ terms_of_pattern.reshape(len(patterns), -1)
    system = summed.reshape(n_samples, n_classes, -1)
    system[:, :, -1] += frequencies @ centred
    largest = np.abs(system).max(axis=(1, 2), keepdims=True)
    return (system / np.where(largest > 0, largest, 1)).astype(np.float32)


METHODS = [
    Method(
        name="readme",
        family="direct",
        about=PatternMatching.about,
        learners=(WordPatternLearner,),
        aggregation=PatternMatching,
        kinds=("text",),
    )
]
