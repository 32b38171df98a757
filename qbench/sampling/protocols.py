"""Test protocols: seeded lists of row indices. They depend on labels, protocol and seed alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from qbench.notices import InputError
from qbench.sampling.draws import generator, largest_remainder, zipf_shares

DEFAULT_SAMPLE_SIZE = 1000
MAX_SAMPLES = 1_000_000
_GRID_STEPS = 20
_INDICES_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Samples:
    """The test samples of one cell, as class counts; `indices` draws the rows."""

    counts: np.ndarray  # (samples, classes)
    shift: np.ndarray  # positive prevalence or Zipf's z; NaN where the protocol has neither
    labels: np.ndarray
    seed: int

    @property
    def size(self) -> int:
        return int(self.counts[0].sum())

    def indices(self) -> Iterator[np.ndarray]:
        """Chunks of (samples, size) rows, each sample drawn without replacement and shuffled."""
        rng = generator(self.seed, "test rows")
        members = [np.flatnonzero(self.labels == c) for c in range(self.counts.shape[1])]
        step = max(1, _INDICES_AT_ONCE // self.size)
        for first in range(0, len(self.counts), step):
            drawn = [
                rng.choice(rows, count, replace=False)
                for counts in self.counts[first : first + step]
                for rows, count in zip(members, counts, strict=True)
            ]
            yield rng.permuted(np.concatenate(drawn).reshape(-1, self.size), axis=1)


def draw(
    protocol: str,
    labels: np.ndarray,
    n_classes: int,
    seed: int,
    size: int,
    repeats: int | None = None,
) -> Samples:
    """The samples of a protocol. `size` is at most `largest_size`."""
    count, rng = sample_count(protocol, n_classes, repeats), generator(seed, "test shares")
    shift = None
    if protocol == "npp":
        counts = rng.multivariate_hypergeometric(
            np.bincount(labels, minlength=n_classes), size, count
        )
    elif protocol == "upp":
        counts = largest_remainder(rng.dirichlet(np.ones(n_classes), count), size)
    else:
        levels, shift = _levels(protocol, n_classes)
        shares = np.repeat(levels, count // len(levels), axis=0)
        shift = None if shift is None else np.repeat(shift, count // len(levels))
        if _shuffles_ranks(protocol, n_classes):
            shares = rng.permuted(shares, axis=1)
        counts = largest_remainder(shares, size)
    if shift is None:
        shift = counts[:, 1] / size if n_classes == 2 else np.full(count, np.nan)
    return Samples(counts, shift, labels, seed)


def sample_count(protocol: str, n_classes: int, repeats: int | None) -> int:
    if protocol in ("upp", "npp"):
        count = repeats or (1000 if protocol == "upp" else 100)
    elif protocol == "app":
        count = math.comb(_GRID_STEPS + n_classes - 1, n_classes - 1) * (repeats or 10)
    else:
        count = len(_levels(protocol, n_classes)[0]) * (repeats or 10)
    if count > MAX_SAMPLES:
        raise InputError(
            f"Protocol {protocol} would draw {count:,} samples, and the limit is {MAX_SAMPLES:,}. "
            "Use --protocol upp, or fewer --repeats."
        )
    return count


def largest_size(protocol: str, labels: np.ndarray, classes: tuple[str, ...]) -> int:
    """The largest sample that the pool can fill at every share the protocol may ask for."""
    if protocol == "npp":
        return len(labels)
    pool = np.bincount(labels, minlength=len(classes))
    if not pool.all():
        raise InputError(
            f"The test set has no {classes[pool.argmin()]!r}, so protocol {protocol} cannot shift "
            "towards it. Add test rows of that class, use fewer --folds, or use --protocol npp."
        )
    if protocol in ("upp", "app"):
        return int(pool.min())
    levels = _levels(protocol, len(classes))[0]
    peak = levels.max() if _shuffles_ranks(protocol, len(classes)) else levels.max(axis=0)
    return int(np.floor(pool / peak + 1e-9).min())


def checked_size(wanted: int | None, largest: int, protocol: str) -> int:
    if wanted is not None and wanted > largest:
        raise InputError(
            f"The test set cannot fill samples of {wanted:,} under protocol {protocol}. "
            f"The largest --sample-size that works is {largest}."
        )
    return wanted or min(DEFAULT_SAMPLE_SIZE, largest)


def _shuffles_ranks(protocol: str, n_classes: int) -> bool:
    return protocol == "zipf" or (protocol == "paper" and n_classes > 2)


def _levels(protocol: str, n_classes: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The shares at each level of a fixed protocol, and each level's shift."""
    if protocol == "app":
        grid = _grid(n_classes)
        return grid, grid[:, 1] if n_classes == 2 else None
    if protocol == "paper" and n_classes == 2:
        positive = np.arange(1, 10) / 10
        return np.stack([1 - positive, positive], axis=1), positive
    return zipf_shares(np.arange(10) / 10, n_classes), np.arange(10) / 10


def _grid(n_classes: int) -> np.ndarray:
    """All shares in steps of 0.05, by stars and bars."""
    places = _GRID_STEPS + n_classes - 1
    bars = np.array(list(combinations(range(places), n_classes - 1)))
    return (np.diff(bars, axis=1, prepend=-1, append=places)[:, ::-1] - 1) / _GRID_STEPS
