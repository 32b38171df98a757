"""The check for unfamiliar rows: what share of a sample is like none of the training classes?

Each row has a *strangeness*, its distance from the training data. Held-out training rows show how
often each class exceeds a few thresholds. If only the class shares have changed, a sample exceeds
each at the rate m of its mixture of classes. A higher rate q means that at least (q - m) / (1 - m)
of its rows are of another kind, which is Storey's (2002) estimate of the share of true effects.

docs/unfamiliar-rows.md describes the check for users, with its measurements.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from qbench.base.documents import Documents, is_mixed, is_sparse, kind_of, text_of
from qbench.base.notices import muted
from qbench.base.storable import storable
from qbench.base.threads import one_thread
from qbench.features.corpus import tokenise
from qbench.features.tables import TableVectors
from qbench.features.vectors import Features, Scaled
from qbench.methods.contracts import Rows, Validation
from qbench.model.prototypes import Prototypes, vectors_of
from qbench.sampling.samples import Samples, generator
from qbench.sampling.splits import fold_of_group, fold_of_run, numbered
from qbench.solvers.mixtures import mixture_shares

# These six were chosen on training rows alone: AG News titles with a class hidden, and the real
# suite's training groups. `python -m benchmarks.unfamiliar` measures them on test rows.
_QUANTILES = np.array([0.5, 0.8, 0.95, 0.99])  # of the held-out strangeness: the thresholds
STANDARD_ERRORS = 2.3  # by which a rate must exceed the expected one
_LEAST_SHARE = 0.1  # real samples always differ a little, and a large one would show it
_DOUBT = 0.5  # what a text's doubt counts beside its distance, each in standard deviations
# Real groups of a table often lie a little further out as a whole, but seldom far out. So the rate
# m above a threshold may vary by at least this times m, on the scale arcsin √m.
_DRIFT_OF_NUMBERS = 0.5
_DRIFT_OF_SCORES = 0.1  # the same for any m, since drift makes a classifier less sure of all rows
# The same for texts, whose wording moves with time. It was set on test posts of 20 Newsgroups,
# which are later than the training posts: without it, a third of their groups are flagged.
_DRIFT_OF_TEXTS = 0.035

# The others are set by hand.
_FAMILIAR_WORDS = 3000
_MOST_ROWS = 7500
_FOLDS = 3
_MOST_CENTRES = 40
_RUNS = 12  # into which a file without groups is cut, and which are dealt to the folds
_ROWS_A_STRETCH = 30  # neighbours that stand in for a group
_LEAST_SPREAD_OF_DOUBT = 0.1  # a classifier that is always sure differs only by noise
_ROUNDING = 1e-4  # a threshold lies this far above the rows that tie at it


class Unfamiliar(NamedTuple):
    """The unfamiliar rows of one sample."""

    share: float  # their estimated share, which tends to be too low
    rows: np.ndarray  # the places of as many of the sample's rows, from the strangest down

    @classmethod
    def among(cls, share: float, strangeness: np.ndarray) -> "Unfamiliar":
        count = max(1, round(share * len(strangeness)))
        return cls(share, np.argsort(-strangeness, kind="stable")[:count])


def most_unfamiliar(found: Iterable[Unfamiliar | None]) -> Unfamiliar | None:
    """Return the finding with the largest share, if there is any."""
    return max(filter(None, found), key=lambda each: each.share, default=None)


@dataclass(frozen=True)
class Yardstick:
    """The part of a profile that several labels of the same rows can share.

    Attributes:
        reference, prototypes: as in `Profile`.
        held: the numbers of the training rows that were measured, each by a fit without it.
        strangeness, groups: of these rows.
    """

    reference: list[str] | Features
    prototypes: Prototypes | None
    held: np.ndarray
    strangeness: np.ndarray
    groups: np.ndarray

    @classmethod
    @one_thread("blas")
    def fit(
        cls,
        documents: Documents,
        labels: np.ndarray,
        groups: np.ndarray | None,
        encoder: Features | None,
        seed: int,
    ) -> "Yardstick":
        """Learn what is familiar from some rows, and measure others, as new rows will be.

        Args:
            documents: the n training documents; of images, their features.
            labels: class numbers (n,).
            groups: each row's real group (n,), if validation held those out whole.
            encoder: the model's sentence encoder, if it has one.
        """
        rng = generator(seed, "profile")
        fold, groups = _folds(labels, groups, seed)
        rows = np.sort(rng.permutation(len(labels))[:_MOST_ROWS])
        held = [fold[rows] == number for number in np.unique(fold[rows])]
        if kind_of(documents) != "text":
            # Among few prototypes, a class's distances depend on how many of them it gets. So only
            # the fit that is kept can say what to expect of it.
            held = held[:1]
        references = [_reference(documents[rows[~is_held]]) for is_held in held]
        features = encoder if isinstance(references[0], list) else references[0]
        prototypes: list[Prototypes] = []
        if features is not None:
            vectors = vectors_of(features, documents[rows])
            fits = [Prototypes.fit(features, vectors[~is_held], rng) for is_held in held]
            prototypes = list(filter(None, fits)) if all(fits) else []  # one scale for all folds

        strangeness = np.empty(len(rows))
        for number, is_held in enumerate(held):
            if prototypes:
                strangeness[is_held] = prototypes[number].distances_of_vectors(vectors[is_held])
            else:
                own = documents[rows[is_held]]
                strangeness[is_held] = _strangeness(references[number], None, own)
        stretches = np.arange(len(rows)) // _ROWS_A_STRETCH
        is_measured = np.any(held, axis=0)
        groups = numbered((stretches if groups is None else groups[rows])[is_measured])
        # One fold's fit is kept. A fit to all rows would find new ones less strange than these.
        kept = prototypes[0] if prototypes else None
        return cls(references[0], kept, rows[is_measured], strangeness[is_measured], groups)


@storable("profile")
@dataclass(frozen=True)
class Profile:
    """What the training classes look like, in two histograms for each.

    The first is of strangeness. The second is of the centre that is nearest to an encoded row, and
    serves to find the mixture of classes that a sample should be compared with.

    Attributes:
        reference: the commonest training words, or a scaling of the numbers.
        edges: the thresholds of strangeness, in rising order.
        centres: the classes' mean encoded rows (centres, d), or None if the model has no such rows.
        by_class: (classes, histograms, bins).
        rows_seen: the rows behind each histogram (classes, histograms).
        group_variance: for each threshold, the variance of arcsin √q among held-out groups, beyond
            chance. A new group may differ as they did.
        prototypes: strangeness is the distance from these. Without any, it comes from `reference`.
        doubt_weight: that of the classifier's doubt, 1 - max p(class | text), which is added.
    """

    reference: list[str] | Features
    edges: np.ndarray
    centres: np.ndarray | None
    by_class: np.ndarray
    rows_seen: np.ndarray
    group_variance: np.ndarray | float = 0.0
    prototypes: Prototypes | None = None
    doubt_weight: float = 0.0

    @classmethod
    def fit(
        cls,
        yardstick: Yardstick,
        labels: np.ndarray,
        validation: Validation | None,
        posteriors: Rows | None,
    ) -> "Profile":
        """Count the held-out rows of each class.

        Args:
            yardstick: of the n training rows.
            labels: their class numbers (n,).
            validation: the model's held-out rows, if it has any.
            posteriors: out of fold (n, classes), if every training row has them.
        """
        is_text = isinstance(yardstick.reference, list)
        doubt_weight = 0.0
        if is_text and posteriors is not None:
            doubt = _doubt(posteriors[yardstick.held])
            scale = yardstick.strangeness.std() / max(doubt.std(), _LEAST_SPREAD_OF_DOUBT)
            doubt_weight = float(_DOUBT * scale)
            yardstick = replace(yardstick, strangeness=yardstick.strangeness + doubt_weight * doubt)
        edges = np.quantile(yardstick.strangeness, _QUANTILES)
        edges += _ROUNDING * (1 + np.abs(edges))
        levels = np.searchsorted(edges, yardstick.strangeness)
        binned = [(levels, labels[yardstick.held])]
        centres = None
        if validation and validation.rows.dtype.kind == "f" and validation.rows.shape[1]:
            commonest = np.argsort(-validation.class_weights, kind="stable")[:_MOST_CENTRES]
            centres = validation.class_means(validation.rows)[commonest]
            binned.append((_nearest(validation.rows, centres), validation.labels))

        n_bins = max(len(edges) + 1, 0 if centres is None else len(centres))
        counts = np.zeros((labels.max() + 1, len(binned), n_bins))
        for histogram, (bins, classes) in enumerate(binned):
            np.add.at(counts[:, histogram], (classes, bins), 1)
        counts += counts.sum(axis=0) / counts.sum(axis=(0, 2))[:, None]  # one average row a class
        rows_seen = counts.sum(axis=2)
        by_class = counts / rows_seen[..., None]
        profile = cls(yardstick.reference, edges, centres, by_class, rows_seen)
        variance = profile._variance_among(yardstick, labels[yardstick.held])
        usual_drift = _DRIFT_OF_TEXTS if is_text else _DRIFT_OF_NUMBERS * (1 - _QUANTILES)
        variance = np.maximum(variance, np.square(usual_drift))
        prototypes = yardstick.prototypes
        return replace(
            profile, group_variance=variance, prototypes=prototypes, doubt_weight=doubt_weight
        )

    @classmethod
    def of_scores(cls, validation: Validation) -> "Profile":
        """Profile a user's own posteriors. With no features, a strange row is one in doubt."""
        rows = np.arange(len(validation.labels))
        groups = rows // _ROWS_A_STRETCH if validation.groups is None else validation.groups
        strangeness = _strangeness(_Doubt(), None, validation.rows)
        yardstick = Yardstick(_Doubt(), None, rows, strangeness, numbered(groups))
        profile = cls.fit(yardstick, validation.labels, validation, None)
        return replace(
            profile, group_variance=np.maximum(profile.group_variance, _DRIFT_OF_SCORES**2)
        )

    def measure(self, documents: Documents, rows: Rows) -> np.ndarray:
        """Return each document's strangeness and its nearest centre: (documents, 2)."""
        strangeness = _strangeness(self.reference, self.prototypes, documents)
        if self.doubt_weight:
            strangeness = strangeness + self.doubt_weight * _doubt(rows)
        nearest = np.zeros(len(rows)) if self.centres is None else _nearest(rows, self.centres)
        return np.column_stack([strangeness.clip(max=np.finfo(np.float32).max), nearest])

    def unfamiliar(self, measured: np.ndarray, weights: np.ndarray) -> Unfamiliar | None:
        """Return one sample's unfamiliar rows, if it shows any.

        Args:
            measured: its n rows from `measure`, or any random part of them.
            weights: (n,).
        """
        n_histograms, n_bins = self.by_class.shape[1:]
        bins = [np.searchsorted(self.edges, measured[:, 0]), measured[:, 1].astype(int)]
        counts = [np.bincount(each, weights, n_bins) for each in bins[:n_histograms]]
        observed = np.stack(counts) / weights.sum()
        shares = self._likeliest_shares(observed)
        expected = self._rates(shares @ self.by_class[:, 0])
        training_variance = np.square(shares) @ (1 / self.rows_seen[:, 0]) / 4
        variance = training_variance + self.group_variance
        share = _excess_share(self._rates(observed[0]), expected, weights, variance, _LEAST_SHARE)
        return Unfamiliar.among(share, measured[:, 0]) if share else None

    def _rates(self, histograms: np.ndarray) -> np.ndarray:
        """Turn histograms of strangeness (..., bins) into the rate above each threshold."""
        return (1 - histograms.cumsum(axis=-1)[..., : len(self.edges)]).clip(0, 1)

    def _likeliest_shares(self, observed: np.ndarray) -> np.ndarray:
        """Return the mixture of classes that best explains those bins which some class has."""
        densities = self.by_class.reshape(len(self.by_class), -1).T
        known = np.flatnonzero(densities.any(axis=1))
        sample = Samples.of(known, observed.ravel()[known] + 1e-9)
        with muted():
            uniform = np.full(len(self.by_class), 1 / len(self.by_class))
            return mixture_shares(densities, uniform, sample)[0]

    def _variance_among(self, yardstick: Yardstick, labels: np.ndarray) -> np.ndarray:
        """Return `group_variance` by the method of moments, or 0 if chance explains the groups."""
        sizes = np.bincount(yardstick.groups)[:, None]

        def angles(values: np.ndarray) -> np.ndarray:
            sums = np.column_stack([np.bincount(yardstick.groups, each) for each in values.T])
            return _angle(sums / sizes, sizes)

        observed = angles(yardstick.strangeness[:, None] > self.edges)
        expected = angles(self._rates(self.by_class[:, 0])[labels])
        precision = 4 * sizes + 2
        chi_squared = (precision * np.square(observed - expected)).sum(axis=0)
        excess = chi_squared - len(sizes)
        is_beyond_chance = excess.max() > STANDARD_ERRORS * np.sqrt(2 * len(sizes))
        return is_beyond_chance * excess.clip(0) / precision.sum()


def of_unlabelled_classes(
    leads: np.ndarray, weights: np.ndarray, usual: float, training_rows: int
) -> Unfamiliar | None:
    """Return the rows that a user's classifier gives to classes that had no labelled row.

    The classifier knows those classes, so even a small share counts if it is beyond chance.

    Args:
        leads: by how much each row's score for them exceeds its best other score (n,).
        weights: (n,).
        usual: the share of the training rows in which they led.
        training_rows: their number.
    """
    rate = np.average(leads > 0, weights=weights)
    share = _excess_share(np.array([rate]), np.array([usual]), weights, 1 / (4 * training_rows))
    return Unfamiliar.among(share, leads) if share else None


def _excess_share(
    rates: np.ndarray,
    expected: np.ndarray,
    weights: np.ndarray,
    variance: np.ndarray | float,
    least: float = 0.0,
) -> float:
    """Return (q - m) / (1 - m), or 0 if no q exceeds m beyond chance.

    A low threshold misses few unfamiliar rows, but is noisy. So the one is taken whose estimate,
    less its standard error, is the largest.

    Args:
        rates: q, the share of a sample's weight above each threshold (thresholds,).
        expected: m, the same for familiar rows.
        weights: of the sample's rows.
        variance: of arcsin √q - arcsin √m, apart from the sample's own noise.
        least: the share that some threshold must show.
    """
    size = weights.sum() ** 2 / np.square(weights).sum()
    deviation = np.sqrt(1 / (4 * size + 2) + variance)
    is_seen = _angle(rates, size) - _angle(expected, size) > STANDARD_ERRORS * deviation
    room = (1 - expected).clip(1e-9)
    shares = (rates - expected) / room
    if not is_seen.any() or shares.max() < least:
        return 0.0
    errors = 2 * deviation * np.sqrt(expected / room)
    return float(shares[np.argmax(shares - errors)])


def _angle(rate: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """Anscombe's (1948) transform of a rate among `size` rows, of variance 1 / (4 size + 2)."""
    return np.arcsin(np.sqrt((rate * size + 3 / 8) / (size + 3 / 4)))


def _folds(
    labels: np.ndarray, groups: np.ndarray | None, seed: int
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's fold, and the groups if those could be kept whole.

    Neighbours in a file often share a source or a time, so without groups runs of them stay whole.
    """

    def spreads_every_class(fold: np.ndarray) -> bool:
        return all(set(labels[fold != number]) == set(labels) for number in range(_FOLDS))

    if groups is not None:
        fold = fold_of_group(groups, _FOLDS, seed, "profile")
        if spreads_every_class(fold):
            return fold, groups
    fold = np.arange(len(labels)) * _RUNS // len(labels) % _FOLDS
    return fold if spreads_every_class(fold) else fold_of_run(labels, _FOLDS, seed), None


def _reference(documents: Documents) -> list[str] | Features:
    if kind_of(documents) == "text":
        return tokenise(np.append(text_of(documents), "a a")).commonest(_FAMILIAR_WORDS)
    return (TableVectors if is_mixed(documents) else Scaled).fit(documents)


def _strangeness(
    reference: list[str] | Features, prototypes: Prototypes | None, documents: Documents
) -> np.ndarray:
    """Return the distance from the prototypes, if there are any.

    Otherwise it is a text's share of common words, negated, or the sum of squared standard scores.
    """
    if prototypes is not None:
        return prototypes.distances(documents)
    if not isinstance(reference, list):
        scaled = reference.transform(documents)
        squares = scaled.power(2) if is_sparse(scaled) else np.square(scaled)
        return np.asarray(squares.sum(axis=1)).ravel()
    corpus = tokenise(text_of(documents))
    is_familiar = corpus.numbering(reference)[corpus.ids] >= 0
    familiar = np.bincount(corpus.row_of_token(), is_familiar, len(documents))
    return -familiar / np.maximum(corpus.lengths, 1)


class _Doubt:
    """The one feature of a user's own posteriors."""

    def transform(self, documents: Documents) -> Documents:
        return _doubt(documents)[:, None]


def _doubt(posteriors: Rows) -> np.ndarray:
    return 1 - posteriors.max(axis=1)


def _nearest(rows: Rows, centres: np.ndarray) -> np.ndarray:
    centres = centres.astype(float)
    return (rows @ centres.T - np.square(centres).sum(axis=1) / 2).argmax(axis=1)
