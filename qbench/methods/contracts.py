"""The two halves of a method: how each is declared, and what each is once fitted."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.methods.settings import Part, Settings
from qbench.methods.tasks import BagTask, Task
from qbench.sampling.samples import Batch, Samples

Rows = NDArray[np.float32]  # (documents, d); word patterns are whole numbers instead
Shares = NDArray[np.float64]  # (samples, classes)


class Representation(Protocol):
    def encode(self, documents: Documents) -> Rows:
        """One row a document, which depends on that document alone."""


class Aggregator(Protocol):
    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        """Each sample's shares, which depend on that sample alone."""


@runtime_checkable
class Memorising(Protocol):
    """An aggregator that keeps its validation rows, and so would recognise them."""

    def leave_one_out(self) -> Aggregator:
        """For samples of those very rows: each is judged by the others alone."""


class Drift(NamedTuple):
    """Of each sample."""

    size: np.ndarray  # τ: of its mean features from any mix of the classes', in their deviations
    strength: np.ndarray  # of the correction, from 0 (none) to 1 (full)
    trust: np.ndarray  # the weight that the errors on held-out data keep in its interval
    variance: np.ndarray  # of arcsin √share, beside theirs: (samples, classes)


class Tempering(Protocol):
    """What a pipeline does about drift, after its aggregators."""

    def applied(self, rows: Rows, samples: Samples, answer: Callable[[Samples], Shares]) -> Shares:
        """`answer` gives the aggregators' shares, of those samples for which they are wanted."""

    def pooled(self, rows: Rows, batches: Sequence[Batch]) -> "Tempering":
        """For samples that form one body of data, and so share their evidence."""

    def drift(self, rows: Rows, samples: Samples) -> Drift: ...


@storable("validation")
@dataclass(frozen=True)
class Validation:
    """Encoded documents that the representation was not fitted on."""

    rows: Rows
    labels: np.ndarray
    weights: np.ndarray  # all 1, except in a bootstrap resample
    prior: np.ndarray  # the class shares of the rows that it was fitted on
    groups: np.ndarray | None = None  # numbered from 0; none of them was fitted on
    ordered: bool = False
    is_balanced: bool = False  # whether the classifier was trained with class weights
    sketch_width: int = 0  # columns after the posteriors, for an aggregator that reads a sketch

    @classmethod
    def of(cls, rows: Rows, labels: np.ndarray, prior: np.ndarray | None = None) -> "Validation":
        prior = np.bincount(labels) / len(labels) if prior is None else prior
        return cls(rows, labels, np.ones(len(labels)), prior)

    @property
    def n_classes(self) -> int:
        return len(self.prior)

    @property
    def without_sketch(self) -> "Validation":
        rows = self.rows[:, : self.rows.shape[1] - self.sketch_width]
        return replace(self, rows=rows, sketch_width=0)

    @property
    def classifier_prior(self) -> np.ndarray:
        return np.full(self.n_classes, 1 / self.n_classes) if self.is_balanced else self.prior

    @property
    def class_weights(self) -> np.ndarray:
        return np.bincount(self.labels, self.weights, self.n_classes)

    def part(self, kept: np.ndarray) -> "Validation":
        groups = None if self.groups is None else self.groups[kept]
        rows, labels, weights = self.rows[kept], self.labels[kept], self.weights[kept]
        return replace(self, rows=rows, labels=labels, weights=weights, groups=groups)

    def class_means(self, values: np.ndarray) -> np.ndarray:
        """(rows, d) -> (classes, d)."""
        sums = [np.bincount(self.labels, self.weights * v, self.n_classes) for v in values.T]
        return np.stack(sums, axis=1) / self.class_weights[:, None]


@storable("held-bags")
@dataclass(frozen=True)
class HeldBags:
    """Groups of known shares, each estimated by a fit that did not see it."""

    shares: Shares
    estimated: Shares
    sizes: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return np.abs(self.shares - self.estimated).mean(axis=1)

    @property
    def spread(self) -> float:
        """The error of giving every bag the shares of all together."""
        return float(np.abs(self.shares - self.sizes @ self.shares / self.sizes.sum()).mean())


class Learned(NamedTuple):
    representation: Representation
    validation: Validation | None = None  # None where no document has a label
    explanation: str = ""  # of what training chose
    held_bags: HeldBags | None = None


@storable("shrinkage")
@dataclass(frozen=True)
class Shrinkage:
    """Pulls class c towards its training share with the weight k_c / (k_c + n)."""

    prior: np.ndarray
    rows: np.ndarray  # k
    validation_rows: int

    def applied(self, shares: Shares, sizes: np.ndarray) -> Shares:
        # An estimate is no surer than the smaller of the sample and the validation set.
        pull = self.rows / (self.rows + 1 / (1 / sizes[:, None] + 1 / self.validation_rows))
        pulled = shares + pull * (self.prior - shares)
        return pulled / pulled.sum(axis=1, keepdims=True)


class Choice(NamedTuple):
    aggregations: list["Aggregation"]  # to average, with every open setting filled in
    explanation: str = ""
    shrinkage: Shrinkage | None = None
    tempering: Tempering | None = None


class Learner(Part):
    """Declares a representation, and fits it: documents (n, ...) -> rows (n, d)."""

    reads: ClassVar[str] = ""  # what an encoder must feed: "linear" or "network"
    gives_posteriors: ClassVar[bool] = True
    takes_mixed_rows: ClassVar[bool] = True
    from_bags: ClassVar[bool] = False
    binary_only: ClassVar[bool] = False
    reads_sketch: ClassVar[bool] = False
    measure: ClassVar[str] = "val. loss"  # what a network's progress shows
    # Defaults that are better for this learner, under "any" encoder or under one.
    tuned: ClassVar[dict[str, Settings]] = {}
    tuned_for: ClassVar[str] = ""  # what `qbench list settings` calls it

    @classmethod
    def tuned_defaults(cls, encoder: str | None) -> Settings:
        """Those of its base classes, and then its own."""
        defaults: Settings = {}
        for table in (vars(base).get("tuned", {}) for base in reversed(cls.__mro__)):
            defaults |= table.get("any", {}) | table.get(encoder, {})
        return defaults

    def fit(self, task: Task) -> Learned:
        raise NotImplementedError

    def fit_bags(self, task: BagTask) -> Learned:
        raise NotImplementedError


class Aggregation(Part):
    """Declares an aggregator, and fits it: rows (n, d) -> prevalences (samples, classes)."""

    binary_only: ClassVar[bool] = False
    reads_sketch: ClassVar[bool] = False
    # Whether intervals must calibrate it again on each resample of the validation rows.
    calibrates: ClassVar[bool] = False

    def settled(self, validation: Validation, seed: int) -> Choice:
        return Choice([self])

    def fit(self, learned: Learned, seed: int) -> Aggregator:
        assert learned.validation is not None
        return self.calibrate(learned.validation)

    def calibrate(self, validation: Validation) -> Aggregator:
        raise NotImplementedError


class OnPosteriors(Aggregation):
    """Posteriors (n, classes) -> prevalences p (samples, classes), on the simplex.

    Each subclass in `aggregators` is also a method of its name, on the shared classifier. Those
    that adjust assume prior shift (label shift): P(class) changes, and P(document | class) stays.
    """

    calibrates = True
    uses_prior: ClassVar[bool] = False
