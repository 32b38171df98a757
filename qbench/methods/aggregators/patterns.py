"""ReadMe's aggregator: match the frequencies of word patterns."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qbench.base.notices import warn
from qbench.base.storable import storable
from qbench.methods.contracts import Aggregation, Learned, Rows, Shares
from qbench.methods.method import Method
from qbench.methods.representations.word_patterns import WordPatternLearner, WordPatterns
from qbench.sampling.samples import Samples
from qbench.solvers.answers import checked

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
