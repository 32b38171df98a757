"""`qbench.register_protocol`, which adds a user's own way to draw test samples."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from qbench.base.documents import content_hash
from qbench.base.notices import InputError
from qbench.data.dataset import Dataset, Labelled
from qbench.methods.plugins.loading import described
from qbench.sampling import protocols
from qbench.sampling.bags import shares_of_bags
from qbench.sampling.protocols import MAX_SAMPLES, MOST_INDICES, PROTOCOLS, Drawn, Protocol
from qbench.sampling.samples import Samples, generator, of_groups

Draw = Callable[[np.ndarray, int, Generator], Iterable[ArrayLike]]


def register_protocol(name: str, draw: Draw) -> None:
    """Add a way to draw test samples.

    Args:
        name: what `--protocol` calls it.
        draw: a function `(labels, size, rng)` that yields an array of row numbers for each sample.
            It gets the test rows' class numbers 0, 1, ..., the `--sample-size` (by default 1,000,
            or the test rows if fewer), and a NumPy generator, which must be its only randomness.
            Rows may repeat, and samples may differ in size. `--repeats` takes the first so many.
    """
    if not name or name != name.strip() or "," in name:
        raise InputError(f"A protocol's name cannot be empty, padded or have a comma: {name!r}.")
    if name in PROTOCOLS and not isinstance(PROTOCOLS[name], _UserProtocol):
        raise InputError(f"{name!r} is a built-in protocol. Choose another name.")
    if not callable(draw):
        raise InputError(f"The protocol {name!r} must be a function of labels, size and rng.")
    about = (draw.__doc__ or "From a plugin").strip().partition("\n")[0]
    attributes = {"name": name, "about": about, "function": staticmethod(draw)}
    PROTOCOLS[name] = type(name, (_UserProtocol,), attributes)()


class _UserProtocol(Protocol):
    """A protocol that calls a user's `function`. Each registered one is a subclass."""

    function: ClassVar[Draw]

    def sample_size(
        self, dataset: Dataset, pools: list[np.ndarray], wanted: int | None, repeats: int | None
    ) -> int:
        return wanted or min(protocols.DEFAULT_SAMPLE_SIZE, *map(len, pools))

    def version(self, dataset: Dataset, size: int, repeats: int | None) -> str:
        """Hash the samples that it draws, so that an edit makes new cells only if those change."""
        labels = (dataset.test or dataset.train).labels
        digest = content_hash(*self._samples(labels, 0, size, repeats))
        digest_again = content_hash(*self._samples(labels, 0, size, repeats))
        if digest != digest_again:
            raise InputError(
                f"Protocol {self.name} draws other samples each time, so methods would not meet "
                "the same ones. Take all its randomness from rng."
            )
        return digest[:12]

    def draw(
        self, dataset: Dataset, test: Labelled | None, seed: int, size: int, repeats: int | None
    ) -> Drawn:
        assert test is not None
        samples = self._samples(test.labels, seed, size, repeats)
        sizes = np.array([len(sample) for sample in samples])
        rows = np.concatenate(samples)
        sample_of_row = np.repeat(np.arange(len(sizes)), sizes)
        # Shuffled within each sample, or a method could read the labels off the positions.
        random_keys = generator(seed, "test rows").random(len(rows))
        rows = rows[np.lexsort((random_keys, sample_of_row))]
        shares = shares_of_bags(sample_of_row, test.labels[rows], len(dataset.classes))
        batches = [
            (places, Samples.of(rows[batch.indices], batch.weights))
            for places, batch in of_groups(sample_of_row)
        ]
        shift = protocols.positive_shares(shares)
        return Drawn(test.documents, test.labels, shares, sizes, shift, batches)

    def _samples(
        self, labels: np.ndarray, seed: int, size: int, repeats: int | None
    ) -> list[np.ndarray]:
        """Run the user's function, and return each sample's checked row numbers."""
        samples = []
        total = 0
        try:
            drawn = type(self).function(labels.copy(), size, generator(seed, "test shares"))
            for rows in map(np.array, islice(drawn, repeats)):
                samples.append(_checked(rows, len(labels)))
                total += len(rows)
                if total > MOST_INDICES or len(samples) > MAX_SAMPLES:
                    raise InputError(
                        f"it drew over {MAX_SAMPLES:,} samples or {MOST_INDICES:,} rows. End it, "
                        "or give --repeats."
                    )
        except Exception as error:
            raise InputError(f"Protocol {self.name} failed: {described(error)}") from None
        if not samples:
            raise InputError(f"Protocol {self.name} drew no sample.")
        return samples


def _checked(rows: np.ndarray, count: int) -> np.ndarray:
    """Refuse a sample unless it is a list of row numbers below `count`."""
    is_list = rows.ndim == 1 and rows.size > 0 and rows.dtype.kind in "iu"
    if not (is_list and rows.min() >= 0 and rows.max() < count):
        raise InputError(
            f"a sample must be one or more row numbers from 0 to {count - 1:,}, but it yielded "
            f"{np.array2string(rows, threshold=8)}."
        )
    return rows.astype(np.int32)
