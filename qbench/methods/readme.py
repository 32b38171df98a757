"""ReadMe (Hopkins and King, 2010): match the frequencies of word patterns, with no classifier."""

from dataclasses import dataclass

import numpy as np
from jax import Array
from scipy import sparse

from qbench.documents import Documents
from qbench.features.blanks import report_unreadable
from qbench.features.corpus import tokenise
from qbench.methods.task import HeldOut, Model, Task
from qbench.notices import InputError, warn
from qbench.sampling.draws import generator
from qbench.sampling.splits import hold_out
from qbench.solvers.batching import checked, over_items
from qbench.solvers.least_squares import minimise_quadratic
from qbench.storable import storable

# Short texts leave few words above the threshold. It is then lowered to admit this many.
_TOO_FEW_WORDS, _WORDS_WHEN_LOWERED = 200, 3000
_MOST_CANDIDATES = 50_000
_VALUES_AT_ONCE = 2**23


@storable("readme")
@dataclass(frozen=True)
class ReadMe(Model):
    vocabulary: list[str]
    subsets: np.ndarray  # (subsets, words): places in the vocabulary
    patterns: list[np.ndarray]  # for each subset, the patterns seen in training, ascending
    likelihoods: list[np.ndarray]  # for each subset, P(pattern | class): (patterns, classes)
    validation_rows: np.ndarray
    validation_labels: np.ndarray

    def encode(self, documents: Documents) -> np.ndarray:
        presence = _presence(documents, self.vocabulary)
        report_unreadable(np.diff(presence.indptr))
        return _patterns(presence, self.subsets)

    def aggregate(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        n_classes = self.likelihoods[0].shape[1]
        step = max(1, _VALUES_AT_ONCE // max(indices.shape[1], len(self.subsets) * n_classes**2))
        chunks = [indices[first : first + step] for first in range(0, len(indices), step)]
        return np.concatenate([self._aggregate(rows, chunk) for chunk in chunks])

    def _aggregate(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        systems = np.stack(
            [
                _normal_equations(rows[:, subset][indices], *tables)
                for subset, tables in enumerate(zip(self.patterns, self.likelihoods, strict=True))
            ]
        )
        if not systems.any(axis=(0, 2, 3)).all():
            warn("A sample shares no word pattern with the training data; its estimate is a guess.")
        shares, converged = over_items(_solve, None, systems.reshape(-1, *systems.shape[2:]))
        by_subset = shares.reshape(*systems.shape[:2], -1)
        everywhere = converged.reshape(systems.shape[:2]).all(axis=0)
        return checked("least-squares", by_subset.mean(axis=0), everywhere)

    def held_out(self) -> HeldOut:
        return HeldOut(self.validation_rows, self.validation_labels)


def fit(task: Task) -> ReadMe:
    settings, (fit_rows, held) = (
        task.settings,
        hold_out(task.labels, task.seed, task.settings["folds_by"]),
    )
    candidates = tokenise(task.documents).commonest(_MOST_CANDIDATES, fit_rows)
    presence = _presence(task.documents, candidates)
    frequency = np.asarray(presence[fit_rows].sum(axis=0, dtype=float)).ravel() / len(fit_rows)
    varying = np.flatnonzero(frequency < 1)
    if not len(varying):
        raise InputError("Every training text has the same words, so readme has nothing to match.")
    kept = varying[frequency[varying] >= settings["min_frequency"]]
    if len(kept) < _TOO_FEW_WORDS:
        kept = varying[frequency[varying] >= np.sort(frequency[varying])[-_WORDS_WHEN_LOWERED:][0]]
    variance = frequency[kept] * (1 - frequency[kept])
    rng, size = generator(task.seed, "word subsets"), min(settings["subset_size"], len(kept))
    subsets = np.array(
        [
            rng.choice(len(kept), size, replace=False, p=variance / variance.sum())
            for _ in range(settings["subsets"])
        ]
    )
    presence = presence[:, kept]
    report_unreadable(np.diff(presence.indptr))
    rows = _patterns(presence, subsets)
    tables = [_table(column[fit_rows], task.labels[fit_rows], task.n_classes) for column in rows.T]
    patterns, likelihoods = map(list, zip(*tables, strict=True))
    vocabulary = [candidates[word] for word in kept]
    return ReadMe(vocabulary, subsets, patterns, likelihoods, rows[held], task.labels[held])


def _presence(texts: np.ndarray, vocabulary: list[str]) -> sparse.csr_matrix:
    corpus, blocks = tokenise(texts), []
    numbering = corpus.numbering(vocabulary)
    for chunk in corpus.chunks():
        words = numbering[chunk.ids]
        entries = (chunk.row_of_token()[words >= 0], words[words >= 0])
        shape = (len(chunk.lengths), len(vocabulary))
        blocks.append(
            sparse.csr_matrix((np.ones(len(entries[0]), dtype=bool), entries), shape=shape)
        )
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


def _normal_equations(
    codes: np.ndarray, patterns: np.ndarray, likelihoods: np.ndarray
) -> np.ndarray:
    """[AᵀA | Aᵀq] for each sample, over the patterns seen both in it and in training."""
    samples, size = codes.shape
    ordered = np.sort(codes, axis=1).ravel()
    is_first = np.append(True, ordered[1:] != ordered[:-1])
    is_first[::size] = True
    starts = np.flatnonzero(is_first)
    place_of_code = np.full(2**16, -1)
    place_of_code[patterns] = np.arange(len(patterns))
    place = place_of_code[ordered[starts]]
    seen = place >= 0
    observed = np.diff(starts, append=len(ordered))[seen] / size
    entries = (observed, (starts[seen] // size, place[seen]))
    frequencies = sparse.csr_matrix(entries, shape=(samples, len(patterns)))
    # As in `unmix`, the mean column comes off both sides, for the sake of single precision.
    centre = likelihoods.mean(axis=1, keepdims=True, dtype=float)
    centred, n_classes = likelihoods - centre, likelihoods.shape[1]
    products = centred[:, :, None] * np.hstack([centred, -centre])[:, None]
    system = (frequencies.sign() @ products.reshape(len(patterns), -1)).reshape(
        samples, n_classes, -1
    )
    system[:, :, -1] += frequencies @ centred
    largest = np.abs(system).max(axis=(1, 2), keepdims=True)
    return (system / np.where(largest > 0, largest, 1)).astype(np.float32)


def _solve(state: None, system: Array) -> tuple[Array, Array]:
    return minimise_quadratic(system[:, :-1], system[:, -1])
