"""Does a sample look like any mixture of the training classes?

Documents are binned twice: by how familiar they are, and by the cluster of their encoded row.
Under prior shift alone, some mixture of the classes' histograms matches the sample's.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri

from qbench.base.documents import Documents, is_mixed, is_sparse, kind_of, text_of
from qbench.base.notices import muted
from qbench.base.storable import storable
from qbench.base.threads import one_thread
from qbench.features.corpus import tokenise
from qbench.features.tables import TableVectors
from qbench.features.vectors import Features, Scaled
from qbench.methods.aggregators.matching import class_histograms
from qbench.methods.contracts import Rows, Validation
from qbench.sampling.bags import shares_of_bags
from qbench.sampling.samples import Samples
from qbench.sampling.splits import fold_of_group, fold_of_row, numbered
from qbench.solvers.mixtures import mixture_shares

_FAMILIAR_WORDS, _FAMILIARITY_BINS = 3000, 5
_MOST_ROWS, _MOST_CLUSTERS = 10_000, 40
# A squared Hellinger distance. Real test sets always differ a little, and a large sample would
# make any difference significant.
_TOLERATED = 0.05


@storable("profile")
@dataclass(frozen=True)
class Profile:
    reference: list[str] | Features  # the familiar words, or a scaling of the numbers
    edges: np.ndarray
    centres: np.ndarray | None
    by_class: np.ndarray  # (classes, channels, bins)
    rows_seen: np.ndarray  # (classes, channels)
    tolerated: np.ndarray | float = _TOLERATED  # by channel; more where real groups differed more

    @classmethod
    def fit(
        cls,
        documents: Documents,
        labels: np.ndarray,
        groups: np.ndarray | None,
        held: Validation | None,
        seed: int,
    ) -> "Profile":
        # Familiarity is learned on some rows and measured on others, as new documents will be.
        fold = fold_of_row(
            labels,
            max(2, min(len(labels) // _MOST_ROWS, np.bincount(labels).min())),
            seed,
            "profile",
        )
        if groups is not None and held is not None and held.groups is not None:
            whole = fold_of_group(groups, fold.max() + 1, seed, "profile")
            fold = whole if set(labels[whole == 0]) == set(labels) else fold
        known, new = np.flatnonzero(fold == 1), np.flatnonzero(fold == 0)
        reference: list[str] | Features
        if kind_of(documents) == "text":
            texts = np.append(text_of(documents)[known], "a a")
            reference = tokenise(texts).commonest(_FAMILIAR_WORDS)
        else:
            reference = (TableVectors if is_mixed(documents) else Scaled).fit(documents[known])
        scores = _familiarity(reference, documents[new])
        edges = np.quantile(scores, np.linspace(0, 1, _FAMILIARITY_BINS + 1)[1:-1])
        channels, centres = [(np.searchsorted(edges, scores), labels[new])], None
        if held is not None and held.rows.dtype.kind == "f" and held.rows.shape[1]:
            centres = _clusters(held, seed)
            channels.append((_nearest(held.rows, centres), held.labels))
        bins = max(_FAMILIARITY_BINS, 0 if centres is None else len(centres))
        by_class = [
            class_histograms(binned[:, None], bins, classes) for binned, classes in channels
        ]
        rows_seen = np.stack([np.bincount(classes) for _, classes in channels], axis=1)
        profile = cls(reference, edges, centres, np.concatenate(by_class, axis=1), rows_seen)
        if groups is None or held is None or held.groups is None:
            return profile
        grouped = zip(channels, (groups[new], held.groups), strict=False)
        largest = [profile._largest_distance(c, *pair, of) for c, (pair, of) in enumerate(grouped)]
        return replace(profile, tolerated=np.maximum(_TOLERATED, largest))

    def _largest_distance(
        self, channel: int, binned: np.ndarray, labels: np.ndarray, groups: np.ndarray
    ) -> float:
        """Of a held-out group from the mixture at its true shares, beyond chance."""
        numbers, by_class = numbered(groups), self.by_class[:, channel]
        observed = class_histograms(binned[:, None], by_class.shape[1], numbers)[:, 0]
        mixtures = shares_of_bags(numbers, labels, len(by_class)) @ by_class
        distances = np.square(np.sqrt(mixtures) - np.sqrt(observed)).sum(axis=1)
        return float((distances - by_class.any(axis=0).sum() / 2 / np.bincount(numbers)).max())

    def binned(self, documents: Documents, rows: Rows) -> np.ndarray:
        """(documents, channels)."""
        channels = [np.searchsorted(self.edges, _familiarity(self.reference, documents))]
        if self.centres is not None:
            channels.append(_nearest(rows, self.centres))
        return np.stack(channels, axis=1).astype(np.uint8)

    def is_unlike(self, binned: np.ndarray) -> bool:
        counts = [np.bincount(channel, minlength=self.by_class.shape[2]) for channel in binned.T]
        observed = np.stack(counts) / len(binned)
        shares = self._likeliest_shares(observed)
        mixture = np.tensordot(shares, self.by_class, 1)
        distances = np.square(np.sqrt(mixture) - np.sqrt(observed)).sum(axis=1)
        # Four times the squared distance is asymptotically chi-squared; sparse bins can double it.
        noise = 1 / len(binned) + np.square(shares) @ (1 / self.rows_seen)
        by_chance = chdtri(self.by_class.any(axis=0).sum(axis=1), 0.01) * noise / 2
        return bool((distances > self.tolerated + by_chance).any())

    def _likeliest_shares(self, observed: np.ndarray) -> np.ndarray:
        """Of the mixture that best explains those bins which some class has."""
        densities = self.by_class.reshape(len(self.by_class), -1).T
        known = np.flatnonzero(densities.any(axis=1))
        sample = Samples.of(known, observed.ravel()[known] + 1e-9)
        with muted():
            uniform = np.full(len(self.by_class), 1 / len(self.by_class))
            return mixture_shares(densities, uniform, sample)[0]


def _nearest(rows: Rows, centres: np.ndarray) -> np.ndarray:
    centres = centres.astype(float)
    return (rows @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)


def _familiarity(reference: list[str] | Features, documents: Documents) -> np.ndarray:
    """A text's share of familiar words; for numbers, the sum of squared standard scores."""
    if not isinstance(reference, list):
        scaled = reference.transform(documents)
        squares = scaled.power(2) if is_sparse(scaled) else np.square(scaled)
        return np.asarray(squares.sum(axis=1)).ravel()
    corpus = tokenise(text_of(documents))
    is_familiar = corpus.numbering(reference)[corpus.ids] >= 0
    familiar = np.bincount(corpus.row_of_token(), is_familiar, len(documents))
    return -familiar / np.maximum(corpus.lengths, 1)  # negated: ties fall in the familiar bin


@one_thread("openmp")
def _clusters(held: Validation, seed: int) -> np.ndarray:
    distinct = np.unique(held.rows[:: max(1, len(held.rows) // _MOST_ROWS)].round(3), axis=0)
    count = min(2 * (held.labels.max() + 1) + 4, _MOST_CLUSTERS, max(1, len(distinct) // 10))
    from sklearn.cluster import KMeans

    return KMeans(count, random_state=seed).fit(distinct).cluster_centers_
