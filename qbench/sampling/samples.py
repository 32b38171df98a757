"""A sample is indices and weights into a pool of rows. Also seeded generators and class counts."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray

from qbench.base.notices import InputError

Draw = Callable[[np.ndarray, int], np.ndarray]


def generator(seed: int, purpose: str, *more: int) -> Generator:
    """A random stream of its own for each purpose, so that one use never shifts another."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), *more])


def class_shares(labels: np.ndarray, n_classes: int) -> np.ndarray:
    return np.bincount(labels, minlength=n_classes) / len(labels)


def zipf_shares(skews: np.ndarray, n_classes: int) -> np.ndarray:
    """p_i = i^-z / sum_j j^-z for each skew z: (samples,) -> (samples, classes)."""
    weights = np.arange(1.0, n_classes + 1) ** -np.asarray(skews, dtype=float)[:, None]
    return weights / weights.sum(axis=1, keepdims=True)


def largest_remainder(shares: np.ndarray, size: int) -> np.ndarray:
    """Round each row of shares to counts that sum to `size`."""
    exact = np.round(shares * size, 9)
    counts = np.floor(exact).astype(np.int64)
    rank = np.argsort(np.argsort(counts - exact, axis=-1, kind="stable"), axis=-1)
    return counts + (rank < size - counts.sum(axis=-1, keepdims=True))


def with_counts(labels: np.ndarray, counts: np.ndarray, rng: Generator, draw: Draw) -> np.ndarray:
    """Row indices (samples, size) with the given class counts. `draw` takes from a class's rows.

    They are shuffled in each sample, or concatenation would read the labels off the positions.
    """
    classes = np.tile(np.arange(counts.shape[1], dtype=np.int16), len(counts))
    slots = rng.permuted(np.repeat(classes, counts.ravel()).reshape(len(counts), -1), axis=1)
    indices = np.empty(slots.shape, dtype=np.int32)
    for label, total in enumerate(counts.sum(axis=0)):
        indices[slots == label] = draw(np.flatnonzero(labels == label), total)
    return indices


def with_replacement(labels: np.ndarray, counts: np.ndarray, rng: Generator) -> np.ndarray:
    return with_counts(labels, counts, rng, rng.choice)


def shifted_samples(
    labels: np.ndarray, n_classes: int, samples: int, size: int, rng: Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Validation samples, uniform on the simplex and drawn with replacement: (indices, shares)."""
    counts = largest_remainder(rng.dirichlet(np.ones(n_classes), samples), size)
    return with_replacement(labels, counts, rng), counts / size


def is_constant(true: np.ndarray, estimated: np.ndarray) -> bool:
    """Whether estimates (samples, classes) move less than a fiftieth as much as the truth."""
    return bool(50 * estimated.std(axis=0).sum() < true.std(axis=0).sum() - 1e-9)


_MOST_REPEATS, _FEWEST_REPEATS = 10_000_000, 10_000


class Samples(NamedTuple):
    indices: NDArray[np.int32]  # (samples, n)
    weights: NDArray[np.float32]  # (samples, n); 0 pads

    @classmethod
    def of(cls, indices: np.ndarray, weights: np.ndarray | None = None) -> "Samples":
        """One sample (n,) or several (samples, n). Rows weigh 1 unless told otherwise."""
        indices = np.atleast_2d(indices).astype(np.int32, copy=False)
        given = np.asarray(1 if weights is None else weights, np.float32)
        return cls(indices, np.broadcast_to(given, indices.shape))

    @property
    def totals(self) -> np.ndarray:
        return self.weights.sum(axis=1, dtype=float)

    @property
    def effective_sizes(self) -> np.ndarray:
        """Kish's: (Σw)² / Σw²."""
        return self.totals**2 / np.square(self.weights, dtype=float).sum(axis=1)

    @property
    def sizes(self) -> np.ndarray:
        """In rows: whole weights count as copies, and others give the effective size."""
        are_whole = (self.weights == self.weights.round()).all(axis=1)
        return np.where(are_whole, self.totals, self.effective_sizes)

    def part(self, where: slice | tuple[slice, slice] | np.ndarray) -> "Samples":
        return Samples(self.indices[where], self.weights[where])

    def padded(self) -> "Samples":
        """To a bucketed length, so that few shapes are compiled."""
        filler = ((0, 0), (0, bucket(self.indices.shape[1]) - self.indices.shape[1]))
        return Samples(np.pad(self.indices, filler, mode="edge"), np.pad(self.weights, filler))

    def repeated(self) -> Iterator[np.ndarray]:
        """Each sample's rows, repeated in proportion to their weights, for code that takes none."""
        for indices, weights, total in zip(*self, self.totals, strict=True):
            is_whole = total <= _MOST_REPEATS and (weights == weights.round()).all()
            size = total if is_whole else max(len(indices), _FEWEST_REPEATS)
            ends = (np.cumsum(weights, dtype=float) * (size / total)).round().astype(int)
            yield np.repeat(indices, np.diff(ends, prepend=0))


# Some samples, and their numbers among all.
Batch = tuple[np.ndarray, Samples]


def bucket(size: int) -> int:
    """Round up to a power of two, or to one and a half times one."""
    power = 1 << max(4, (size - 1).bit_length())
    return 3 * power // 4 if size <= 3 * power // 4 else power


def weighted_samples(
    indices: np.ndarray, weights: ArrayLike | None, survey_weights: ArrayLike | None = None
) -> Samples:
    """Return samples with a user's weights, one for each index, or refuse those weights."""
    if survey_weights is not None:
        if weights is not None:
            raise InputError("Give weights, which count copies, or survey_weights; not both.")
        samples = weighted_samples(indices, survey_weights)
        means = samples.totals / (samples.weights > 0).sum(axis=1)
        return Samples.of(indices, samples.weights / means[:, None])
    if weights is None:
        return Samples.of(indices)
    try:
        given = np.asarray(weights, float)
    except (TypeError, ValueError):
        raise InputError("Weights must be numbers.") from None
    if given.shape != indices.shape:
        raise InputError(
            f"The rows have the shape {indices.shape}, but their weights {given.shape}."
        )
    if not (usable := (given >= 0) & (given < 1e25)).all():
        place = np.argwhere(~usable)[0]
        raise InputError(
            f"Row {place[-1]} (counting from 0) weighs {given[tuple(place)]}. "
            "Weights must be 0 or more, and finite."
        )
    samples = Samples.of(indices, given)
    if not samples.totals.all():
        raise InputError(
            f"All weights of sample {samples.totals.argmin()} (counting from 0) are 0."
        )
    return samples


def of_groups(group_of_row: np.ndarray, weights: np.ndarray | None = None) -> Iterator[Batch]:
    """One sample a group, if it has any weight. Like sizes go together, so little is padding."""
    rows = np.argsort(group_of_row, kind="stable")
    rows = rows if weights is None else rows[weights[rows] > 0]
    sizes = np.bincount(group_of_row[rows], minlength=group_of_row.max() + 1)
    if weights is not None:  # survey weights: to a mean of 1, as they say nothing of a group's size
        weights = weights * (sizes / np.bincount(group_of_row, weights).clip(1e-300))[group_of_row]
    starts, lengths = np.cumsum(sizes) - sizes, np.array([bucket(n) for n in sizes.tolist()])
    for length in np.unique(lengths[sizes > 0]):
        numbers = np.flatnonzero((lengths == length) & (sizes > 0))
        places = np.arange(sizes[numbers].max())
        indices = rows[starts[numbers, None] + np.minimum(places, sizes[numbers, None] - 1)]
        is_real = places < sizes[numbers, None]
        yield (
            numbers,
            Samples.of(indices, is_real if weights is None else is_real * weights[indices]),
        )


def joined(batches: list[Batch], totals: np.ndarray) -> Samples:
    """Return all the samples' rows as one sample, whose weights have a mean of 1.

    Args:
        batches: the samples.
        totals: what each weighs in the whole, in the order of their numbers (samples,).
    """
    ranked = np.sort(np.concatenate([numbers for numbers, _ in batches]))
    indices = []
    weights = []
    for numbers, samples in batches:
        scales = totals[np.searchsorted(ranked, numbers)] / samples.totals
        is_real = samples.weights > 0
        indices.append(samples.indices[is_real])
        weights.append((samples.weights * scales[:, None])[is_real])
    all_weights = np.concatenate(weights)
    return Samples.of(np.concatenate(indices), all_weights / all_weights.mean())


def effective_sizes(group_of_row: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Kish's, for survey weights: (Σw)² / Σw²."""
    totals, squares = (np.bincount(group_of_row, weights**power) for power in (1, 2))
    return (totals**2 / squares.clip(1e-300)).round().astype(int)


def gathered(compute: Callable[[Samples], np.ndarray], batches: Iterable[Batch]) -> np.ndarray:
    """One result a sample, in the order of their numbers."""
    numbers, results = zip(*((at, compute(samples)) for at, samples in batches), strict=True)
    return np.concatenate(results)[np.argsort(np.concatenate(numbers))]
