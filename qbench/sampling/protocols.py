"""Test protocols, one class each. Their samples depend on the data, protocol and seed alone."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from qbench.base.documents import Documents
from qbench.base.notices import InputError, note, unknown
from qbench.data.dataset import Dataset, Labelled
from qbench.sampling.bags import shares_of_bags
from qbench.sampling.samples import (
    Batch,
    Samples,
    generator,
    largest_remainder,
    of_groups,
    zipf_shares,
)

DEFAULT_SAMPLE_SIZE = 1000
MAX_SAMPLES = 1_000_000
MOST_INDICES = 50_000_000  # of a protocol that holds all its samples at once
_GRID_STEPS = 20
_USUAL_SIZE_IN_A_GROUP, _FEWEST_ROWS_OF_A_CLASS = 100, 5
_INDICES_AT_ONCE = 20_000_000
_MIXED_SIZES = (50, 200, 800)


class Drawn(NamedTuple):
    """The test samples of one cell."""

    pool: Documents
    labels: np.ndarray | None  # of the pool
    shares: np.ndarray  # (samples, classes)
    sizes: np.ndarray
    shift: np.ndarray  # the positive share or Zipf's z; NaN where the protocol has neither
    batches: Iterable[Batch]
    groups: np.ndarray | None = None  # the real group that each sample is, or is drawn from


class Protocol:
    name: str
    about: str
    needs_test_rows = True
    takes_whole_groups = False  # which are one body of data, and are estimated together
    tests_on_training_rows = False  # which are then held out of training, in place of a test set

    def __init__(self, replaces: bool = False) -> None:
        self.replaces = replaces  # rows, of a class that cannot fill its part of a sample

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        """One size for the test labels of all folds, or a refusal."""
        raise NotImplementedError

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        raise NotImplementedError

    def shifts_by_skew(self, n_classes: int) -> bool:
        return False

    def version(self, dataset: Dataset, size: int, repeats: int | None) -> str:
        """Of code outside qbench that draws the samples."""
        return ""


class Simulated(Protocol):
    """Samples of chosen class counts, drawn without replacement where the test set allows."""

    usual_repeats = 10

    def levels(self, n_classes: int) -> int:
        return 1

    def counts(self, pool: np.ndarray, size: int, repeats: int, rng: Generator) -> np.ndarray:
        """(samples, classes), from the pool's class sizes."""
        raise NotImplementedError

    def largest_size(self, pool: np.ndarray) -> int:
        """The largest sample that the pool can fill at every share the protocol may ask for."""
        return int(pool.min())

    def shift(self, counts: np.ndarray) -> np.ndarray:
        return positive_shares(counts / counts[0].sum())

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        sizes = [np.bincount(labels, minlength=len(dataset.classes)) for labels in pools]
        scarcest, largest = min(sizes, key=min), min(map(self.largest_size, sizes))
        if self.replaces and (largest or scarcest.all()):
            largest = wanted or DEFAULT_SAMPLE_SIZE
        if not largest:
            raise InputError(
                f"The test set has no {dataset.classes[scarcest.argmin()]!r}, so protocol "
                f"{self.name} cannot shift towards it. Add test rows of that class, use fewer "
                "--folds, or use --protocol npp."
            )
        if wanted is not None and wanted > largest:
            raise InputError(
                f"The test set cannot fill samples of {wanted:,} under protocol {self.name}. "
                f"The largest --sample-size that works is {largest}; --replace allows any."
            )
        if (count := self.levels(len(scarcest)) * (repeats or self.usual_repeats)) > MAX_SAMPLES:
            raise InputError(
                f"Protocol {self.name} would draw {count:,} samples, and the limit is "
                f"{MAX_SAMPLES:,}. Use --protocol upp, or fewer --repeats."
            )
        if wanted is None and largest < DEFAULT_SAMPLE_SIZE:
            note(
                f"{dataset.name}: samples hold {largest} documents, all that its test set can fill."
            )
        return wanted or min(DEFAULT_SAMPLE_SIZE, largest)

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        assert test is not None
        pool = np.bincount(test.labels, minlength=len(dataset.classes))
        rng = generator(seed, "test shares")
        counts = self.counts(pool, size, repeats or self.usual_repeats, rng)
        sizes, batches = np.full(len(counts), size), _filled(counts, test.labels, seed)
        return Drawn(test.documents, test.labels, counts / size, sizes, self.shift(counts), batches)


class Zipf(Simulated):
    name = "zipf"
    about = "Zipf skew 0 to 0.9, ranks shuffled for each sample. 10 samples a level"

    def shifts_by_skew(self, n_classes: int) -> bool:
        return True

    def shuffles_ranks(self, n_classes: int) -> bool:
        return self.shifts_by_skew(n_classes)

    def shifts_and_shares(self, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        return np.arange(10) / 10, zipf_shares(np.arange(10) / 10, n_classes)

    def levels(self, n_classes: int) -> int:
        return len(self.shifts_and_shares(n_classes)[0])

    def counts(self, pool: np.ndarray, size: int, repeats: int, rng: Generator) -> np.ndarray:
        shares = np.repeat(self.shifts_and_shares(len(pool))[1], repeats, axis=0)
        ranked = rng.permuted(shares, axis=1) if self.shuffles_ranks(len(pool)) else shares
        return largest_remainder(ranked, size)

    def largest_size(self, pool: np.ndarray) -> int:
        shares = self.shifts_and_shares(len(pool))[1]
        peak = shares.max() if self.shuffles_ranks(len(pool)) else shares.max(axis=0)
        return int(np.floor(pool / peak + 1e-9).min())

    def shift(self, counts: np.ndarray) -> np.ndarray:
        shifts = self.shifts_and_shares(counts.shape[1])[0]
        return np.repeat(shifts, len(counts) // len(shifts))


class FixedZipf(Zipf):
    name = "zipf-fixed"
    about = "The same, with ranks in class order; --preset paper uses it"

    def shuffles_ranks(self, n_classes: int) -> bool:
        return False


class Paper(Zipf):
    name = "paper"
    about = "Two classes: positive share 0.1 to 0.9. More: as zipf. 10 samples a level"

    def shifts_by_skew(self, n_classes: int) -> bool:
        return n_classes > 2

    def shifts_and_shares(self, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
        if n_classes > 2:
            return super().shifts_and_shares(n_classes)
        positive = np.arange(1, 10) / 10
        return positive, np.stack([1 - positive, positive], axis=1)


class Grid(Simulated):
    name = "app"
    about = "APP, the artificial-prevalence protocol: a grid in steps of 0.05. 10 samples a point"

    def levels(self, n_classes: int) -> int:
        return math.comb(_GRID_STEPS + n_classes - 1, n_classes - 1)

    def counts(self, pool: np.ndarray, size: int, repeats: int, rng: Generator) -> np.ndarray:
        places = _GRID_STEPS + len(pool) - 1  # stars and bars
        bars = np.array(list(combinations(range(places), len(pool) - 1)))
        shares = (np.diff(bars, axis=1, prepend=-1, append=places)[:, ::-1] - 1) / _GRID_STEPS
        return largest_remainder(np.repeat(shares, repeats, axis=0), size)

    def shift(self, counts: np.ndarray) -> np.ndarray:
        if counts.shape[1] > 2:
            return super().shift(counts)
        return np.repeat(np.arange(_GRID_STEPS + 1) / _GRID_STEPS, len(counts) // self.levels(2))


class UniformPrevalence(Simulated):
    name, usual_repeats = "upp", 1000
    about = "UPP, the uniform-prevalence protocol: uniform on the simplex. 1,000 samples"

    def counts(self, pool: np.ndarray, size: int, repeats: int, rng: Generator) -> np.ndarray:
        return largest_remainder(rng.dirichlet(np.ones(len(pool)), repeats), size)


class Natural(Simulated):
    name, usual_repeats = "npp", 100
    about = "The test set's own shares. 100 samples"

    def counts(self, pool: np.ndarray, size: int, repeats: int, rng: Generator) -> np.ndarray:
        if size > pool.sum():
            return rng.multinomial(size, pool / pool.sum(), repeats)
        return rng.multivariate_hypergeometric(pool, size, repeats)

    def largest_size(self, pool: np.ndarray) -> int:
        return int(pool.sum())


class UniformOfSeveralSizes(Protocol):
    """UPP on small and large samples. A class that cannot fill its part of one repeats rows."""

    name = "upp-sizes"
    about = "Uniform shares, in samples of 50, 200 and 800 rows in turn. 150 samples"
    usual_repeats = 150

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        if wanted:
            raise InputError(f"Protocol {self.name} has its own sizes. For one size, use upp.")
        if (repeats or 0) * max(_MIXED_SIZES) > MOST_INDICES:
            raise InputError(f"The samples of {self.name} may hold {MOST_INDICES:,} rows in all.")
        return 0

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        assert test is not None
        sizes = np.resize(_MIXED_SIZES, repeats or self.usual_repeats)
        is_present = np.bincount(test.labels, minlength=len(dataset.classes)) > 0
        rng = generator(seed, "test shares")
        weights = rng.exponential(size=(len(sizes), len(is_present))) * is_present
        shares = weights / weights.sum(axis=1, keepdims=True)
        batches = []
        for own_size in np.unique(sizes):
            numbers = np.flatnonzero(sizes == own_size)
            counts = largest_remainder(shares[numbers], own_size)
            shares[numbers] = counts / own_size
            filled = _filled(counts, test.labels, seed)
            batches += [(numbers[places], samples) for places, samples in filled]
        return Drawn(test.documents, test.labels, shares, sizes, positive_shares(shares), batches)


class UniformOnHeldOutRows(UniformOfSeveralSizes):
    """Prior shift and nothing else, since the rows are a random part of the training set."""

    name = "upp-held-out"
    about = "The same, from a fifth of the training rows that is held out, so nothing drifts"
    tests_on_training_rows = True


class Lequa(Protocol):
    name, needs_test_rows = "lequa", False
    about = "The samples that a LeQua folder comes with; the default for one"

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        if dataset.given is None or wanted not in (None, dataset.given.size):
            raise InputError("Protocol lequa needs a LeQua folder, and keeps its samples' size.")
        return dataset.given.size

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        assert dataset.given is not None
        pool, shares = dataset.given
        numbers = np.arange(len(shares))
        batch = numbers, Samples.of(np.arange(len(shares) * size).reshape(-1, size))
        return Drawn(pool, None, shares, np.full(len(shares), size), numbers * np.nan, [batch])


class Groups(Protocol):
    name, takes_whole_groups = "groups", True
    about = "Each real group of the test data is one sample; the default where there are groups"

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        _with_groups(dataset, self.name)
        if wanted or repeats:
            raise InputError(
                f"Protocol {self.name} takes each group whole, with no --sample-size or --repeats."
            )
        return 0

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        assert test is not None and test.groups is not None
        names, numbers = np.unique(test.groups, return_inverse=True)
        shares = shares_of_bags(numbers, test.labels, len(dataset.classes))
        shift = positive_shares(shares)
        sizes, batches = np.bincount(numbers), of_groups(numbers)
        return Drawn(test.documents, test.labels, shares, sizes, shift, batches, names)


class GroupsAlone(Groups):
    name = "groups-alone"
    about = "The same, but each group is estimated without the others, as in a call of its own"
    takes_whole_groups = False


class JoinedGroups(Protocol):
    """What `predict` meets without `--by`: many real groups as one sample."""

    name = "groups-joined"
    about = "All test groups as one sample, then a random half and a quarter in turn. 21 samples"
    usual_repeats = 21

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        tested = _with_groups(dataset, self.name)
        if wanted:
            raise InputError(f"Protocol {self.name} takes groups whole, with no --sample-size.")
        if (repeats or 0) * len(tested.labels) > MOST_INDICES:
            raise InputError(f"The samples of {self.name} may hold {MOST_INDICES:,} rows in all.")
        return 0

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        assert test is not None and test.groups is not None
        names, group_of_row = np.unique(test.groups, return_inverse=True)
        rng = generator(seed, "joined groups")
        fractions = [1, *np.resize([1 / 2, 1 / 4], (repeats or self.usual_repeats) - 1)]
        members = []
        for fraction in fractions:
            chosen = rng.choice(len(names), math.ceil(fraction * len(names)), replace=False)
            members.append(np.flatnonzero(np.isin(group_of_row, chosen)))

        sizes = np.array([len(rows) for rows in members])
        rows = np.concatenate(members)
        sample_of_row = np.repeat(np.arange(len(sizes)), sizes)
        shares = shares_of_bags(sample_of_row, test.labels[rows], len(dataset.classes))
        batches = [
            (numbers, Samples.of(rows[samples.indices], samples.weights))
            for numbers, samples in of_groups(sample_of_row)
        ]
        return Drawn(test.documents, test.labels, shares, sizes, positive_shares(shares), batches)


class UniformInGroups(Protocol):
    """The shares move as under UPP, and the classes as they do between real groups."""

    name = "upp-groups"
    about = "Uniform shares inside one real group at a time. 1,000 samples of 100"

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        self._sources(_with_groups(dataset, self.name), len(dataset.classes))
        if (repeats or 0) * (size := wanted or _USUAL_SIZE_IN_A_GROUP) > MOST_INDICES:
            raise InputError(f"The samples of {self.name} may hold {MOST_INDICES:,} rows in all.")
        return size

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        assert test is not None
        rng, sources = generator(seed, "test shares"), self._sources(test, len(dataset.classes))
        names = np.resize(
            rng.permutation(list(sources)), repeats or UniformPrevalence.usual_repeats
        )
        has_class = np.array([[len(rows) > 0 for rows in sources[name]] for name in names])
        weights = rng.exponential(size=has_class.shape) * has_class
        counts = largest_remainder(weights / weights.sum(axis=1, keepdims=True), size)
        drawn = [
            rng.choice(rows, count, replace=count > len(rows))
            for name, by_class in zip(names, counts, strict=True)
            for rows, count in zip(sources[name], by_class, strict=True)
        ]
        samples = Samples.of(rng.permuted(np.concatenate(drawn).reshape(-1, size), axis=1))
        batches, shares = [(np.arange(len(names)), samples)], counts / size
        sizes, shift = np.full(len(names), size), positive_shares(shares)
        return Drawn(test.documents, test.labels, shares, sizes, shift, batches, names)

    def _sources(self, test: Labelled, n_classes: int) -> dict[str, list[np.ndarray]]:
        """Each usable group's rows by class. A class of very few rows would be all repeats."""
        assert test.groups is not None
        names, numbers = np.unique(test.groups, return_inverse=True)
        sources = {}
        for number, name in enumerate(names):
            rows = np.flatnonzero(numbers == number)
            members = [rows[test.labels[rows] == c] for c in range(n_classes)]
            members = [m if len(m) >= _FEWEST_ROWS_OF_A_CLASS else m[:0] for m in members]
            if sum(len(m) > 0 for m in members) > 1:
                sources[name] = members
        if not sources:
            raise InputError(
                f"Protocol {self.name} needs a test group with {_FEWEST_ROWS_OF_A_CLASS} rows of "
                "each of two classes. Use larger groups, or fewer --folds."
            )
        return sources


PROTOCOLS = {
    kind.name: kind()
    for kind in (
        Paper,
        Grid,
        Zipf,
        FixedZipf,
        UniformPrevalence,
        UniformOfSeveralSizes,
        UniformOnHeldOutRows,
        Natural,
        Lequa,
        Groups,
        GroupsAlone,
        JoinedGroups,
        UniformInGroups,
    )
}
# The kinds of sample that users bring, from real groups to simulated shift inside one.
SIX_KINDS = ("groups", "groups-alone", "groups-joined", "upp-held-out", "upp-sizes", "upp-groups")
# Their samples differ in size, so their results are not told apart by it.
OF_SEVERAL_SIZES = ("groups", "groups-alone", "groups-joined", "upp-held-out", "upp-sizes")
READING_GROUPS = ("groups", "groups-alone", "groups-joined", "upp-groups")


def protocol_named(name: str) -> Protocol:
    if name not in PROTOCOLS:
        raise unknown("protocol", name, PROTOCOLS)
    return PROTOCOLS[name]


def positive_shares(shares: np.ndarray) -> np.ndarray:
    """NaN where there are more than two classes."""
    return shares[:, 1] if shares.shape[1] == 2 else np.full(len(shares), np.nan)


def _with_groups(dataset: Dataset, protocol: str) -> Labelled:
    if (tested := dataset.test or dataset.train).groups is None:
        raise InputError(
            f"Protocol {protocol} needs groups in the test data. Name them with --group-column."
        )
    return tested


def _filled(counts: np.ndarray, labels: np.ndarray, seed: int) -> Iterator[Batch]:
    """Rows with these class counts, shuffled within each sample."""
    rng, size = generator(seed, "test rows"), counts[0].sum()
    members = [np.flatnonzero(labels == c) for c in range(counts.shape[1])]
    step = max(1, _INDICES_AT_ONCE // size)
    for numbers in np.split(np.arange(len(counts)), range(step, len(counts), step)):
        drawn = [
            rng.choice(rows, count, replace=count > len(rows))
            for by_class in counts[numbers]
            for rows, count in zip(members, by_class, strict=True)
        ]
        yield numbers, Samples.of(rng.permuted(np.concatenate(drawn).reshape(-1, size), axis=1))
