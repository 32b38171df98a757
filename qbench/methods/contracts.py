"""The two halves of a method: how each is declared, and what each is once fitted.

| Half | Declared, with its settings | Fitted |
| --- | --- | --- |
| From documents to rows | `Learner` | `Representation` |
| From a sample of rows to class shares | `Aggregation` | `Aggregator` |

A learner also returns a `Validation`: rows that it did not train on, with their labels. The
aggregation is calibrated on those. "Shares" are what the literature calls class prevalences.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.features.vectors import Features, Sketch
from qbench.methods.settings import Part, Settings
from qbench.methods.tasks import BagTask, Task
from qbench.sampling.samples import Batch, Samples

Rows = NDArray[np.float32]  # (documents, d); word patterns are whole numbers instead
Shares = NDArray[np.float64]  # (samples, classes)


@dataclass(frozen=True)
class EncodedRows:
    """Documents as a fitted method sees them.

    Attributes:
        posteriors: the representation's output. A classifier gives p(class | document), of shape
            (documents, classes). DQN and ReadMe give their own features (documents, d) instead.
        sketch: a few general features of each document (documents, width), in which drift is
            measured. It is None unless the method's aggregation sets `reads_sketch`.
    """

    posteriors: Rows
    sketch: Rows | None = None

    def take(self, indices: np.ndarray) -> "EncodedRows":
        """Return the documents that `indices` selects."""
        sketch = None if self.sketch is None else self.sketch[indices]
        return EncodedRows(self.posteriors[indices], sketch)

    def side_by_side(self) -> Rows:
        """Return both fields in one array, for a network that reads them as one input."""
        if self.sketch is None:
            return self.posteriors
        return np.concatenate([self.posteriors, self.sketch], axis=-1)


class Representation(Protocol):
    def encode(self, documents: Documents) -> Rows:
        """Return one row for each document, which depends on that document alone."""


class Aggregator(Protocol):
    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        """Return each sample's shares, which depend on that sample alone.

        Args:
            rows: the pool of encoded documents (documents, d).
            samples: indices into the pool, with weights.
        """


@runtime_checkable
class SketchAggregator(Protocol):
    """An aggregator that reads the sketch as well as the posteriors."""

    def aggregate_encoded(self, rows: EncodedRows, samples: Samples) -> Shares:
        """Return each sample's shares, which depend on that sample alone."""


@runtime_checkable
class Memorising(Protocol):
    """An aggregator that keeps its validation rows, and so would recognise them."""

    def leave_one_out(self) -> Aggregator:
        """Return a version for samples of those very rows, which judges each by the others."""


class Drift(NamedTuple):
    """How far each sample's classes have drifted from the training data, and what follows.

    Attributes:
        size: τ, the distance of the sample's mean features from the nearest mix of the class
            means, in standard deviations (samples,).
        strength: λ, that of the correction for prior shift, from 0 (none) to 1 (full) (samples,).
        noise_sizes: the number of independent rows that the estimate's noise is that of (samples,).
        shared_variance: what drift adds to the variance of arcsin √share, below and above it
            (2, samples, classes). The groups of one call have this error in common.
        own_variance: the same, for the error that each group has by itself.
        held_trust: the weight of an answer that held-out groups chose; 0 if there were none.
    """

    size: np.ndarray
    strength: np.ndarray
    noise_sizes: np.ndarray
    shared_variance: np.ndarray
    own_variance: np.ndarray
    held_trust: float


class Prediction(NamedTuple):
    """A fitted method's answer to one call."""

    shares: Shares
    drift: Drift | None = None  # None if the method does not measure drift


class Tempering(Protocol):
    """Weakens the aggregators' correction for prior shift in samples that have drifted."""

    def predict(
        self,
        rows: EncodedRows,
        batches: Iterable[Batch],
        untempered: Callable[[Samples], Shares],
        totals: np.ndarray | None,
    ) -> Prediction:
        """Do the work of `Pipeline.predict`. `untempered` gives the aggregators' own shares."""

    def calibrated(self, posteriors: Rows) -> np.ndarray:
        """Return the posteriors (n, classes) as the correction reads them."""


@storable("validation")
@dataclass(frozen=True)
class Validation:
    """Encoded documents that the representation was not fitted on, with their labels.

    Attributes:
        rows: the representation's output (n, d), which for a classifier is its posteriors.
        labels: class numbers (n,).
        weights: (n,). All are 1, except in a bootstrap resample.
        prior: the class shares of the rows that the representation was fitted on (classes,).
        groups: each row's real group, numbered from 0 (n,). No row was seen with its own group.
        ordered: whether the classes are ordered.
        is_balanced: whether the classifier was trained with class weights.
        sketch: as in `EncodedRows`.
    """

    rows: Rows
    labels: np.ndarray
    weights: np.ndarray
    prior: np.ndarray
    groups: np.ndarray | None = None
    ordered: bool = False
    is_balanced: bool = False
    sketch: Rows | None = None

    @classmethod
    def of(cls, rows: Rows, labels: np.ndarray, prior: np.ndarray | None = None) -> "Validation":
        """Give every row the weight 1. The prior is by default the labels' own shares."""
        if prior is None:
            prior = np.bincount(labels) / len(labels)
        return cls(rows, labels, np.ones(len(labels)), prior)

    @property
    def n_classes(self) -> int:
        return len(self.prior)

    @property
    def encoded(self) -> EncodedRows:
        """The rows as a pool that a `Pipeline` can estimate samples of."""
        return EncodedRows(self.rows, self.sketch)

    @property
    def classifier_prior(self) -> np.ndarray:
        """The prior that the posteriors assume, which class weights make uniform."""
        return np.full(self.n_classes, 1 / self.n_classes) if self.is_balanced else self.prior

    @property
    def class_weights(self) -> np.ndarray:
        """The total weight of each class's rows (classes,)."""
        return np.bincount(self.labels, self.weights, self.n_classes)

    def part(self, kept: np.ndarray) -> "Validation":
        """Return the rows that `kept` indexes."""
        return replace(
            self,
            rows=self.rows[kept],
            labels=self.labels[kept],
            weights=self.weights[kept],
            groups=None if self.groups is None else self.groups[kept],
            sketch=None if self.sketch is None else self.sketch[kept],
        )

    def class_means(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of `values` (n, d) within each class: (classes, d)."""
        sums = [np.bincount(self.labels, self.weights * v, self.n_classes) for v in values.T]
        return np.stack(sums, axis=1) / self.class_weights[:, None]


@storable("held-bags")
@dataclass(frozen=True)
class HeldBags:
    """Bags or groups of known shares, each estimated by a fit that did not see it."""

    shares: Shares  # the true ones
    estimated: Shares
    sizes: np.ndarray  # in rows

    @property
    def errors(self) -> np.ndarray:
        """Each bag's mean absolute error."""
        return np.abs(self.shares - self.estimated).mean(axis=1)

    @property
    def spread(self) -> float:
        """The mean absolute error of giving every bag the shares of all bags together."""
        return float(np.abs(self.shares - self.sizes @ self.shares / self.sizes.sum()).mean())


class Learned(NamedTuple):
    """What training gives. A learner fills in the first four fields, and `learn` the others."""

    representation: Representation
    validation: Validation | None = None  # None where no document has a label
    explanation: str = ""  # of what training chose
    held_bags: HeldBags | None = None
    view: Features | None = None  # see `Pipeline`
    sketch: Sketch | None = None


@storable("shrinkage")
@dataclass(frozen=True)
class Shrinkage:
    """Pulls the share of class c towards its training share, with the weight k_c / (k_c + n).

    Attributes:
        prior: the training shares (classes,).
        rows: k, the number of rows that the prior is worth for each class (classes,).
        validation_rows: the size of the validation set, which limits n.
    """

    prior: np.ndarray
    rows: np.ndarray
    validation_rows: int

    def applied(self, shares: Shares, sizes: np.ndarray) -> Shares:
        """Shrink the shares of samples that have `sizes` rows (samples,)."""
        # An estimate is no surer than the smaller of the sample and the validation set.
        effective_sizes = 1 / (1 / sizes[:, None] + 1 / self.validation_rows)
        pull = self.rows / (self.rows + effective_sizes)
        pulled = shares + pull * (self.prior - shares)
        return pulled / pulled.sum(axis=1, keepdims=True)


class Choice(NamedTuple):
    """What an aggregation decides on the validation data, before anything is calibrated."""

    aggregations: list["Aggregation"]  # to average, with every open setting filled in
    explanation: str = ""
    shrinkage: Shrinkage | None = None
    tempering: Tempering | None = None


class Learner(Part):
    """Declares a representation, and fits it: documents (n, ...) -> rows (n, d)."""

    reads: ClassVar[str] = ""  # what an encoder must feed: "linear" or "network"
    gives_posteriors: ClassVar[bool] = True
    takes_mixed_rows: ClassVar[bool] = True  # tables that have text or categories beside numbers
    from_bags: ClassVar[bool] = False  # whether it learns from label proportions
    binary_only: ClassVar[bool] = False
    measure: ClassVar[str] = "val. loss"  # what a network's progress shows
    # Defaults that are better for this learner, under "any" encoder or under one.
    tuned: ClassVar[dict[str, Settings]] = {}
    tuned_for: ClassVar[str] = ""  # what `qbench list settings` calls it

    @classmethod
    def tuned_defaults(cls, encoder: str | None) -> Settings:
        """Merge the `tuned` tables of its base classes and its own, which wins."""
        defaults: Settings = {}
        for base in reversed(cls.__mro__):
            table = vars(base).get("tuned", {})
            defaults |= table.get("any", {}) | table.get(encoder, {})
        return defaults

    def fit(self, task: Task) -> Learned:
        """Train on labelled documents."""
        raise NotImplementedError

    def fit_bags(self, task: BagTask) -> Learned:
        """Train on bags of known shares. Only a learner that sets `from_bags` has this."""
        raise NotImplementedError


class Aggregation(Part):
    """Declares an aggregator, and fits it: rows (n, d) -> prevalences (samples, classes)."""

    binary_only: ClassVar[bool] = False
    reads_sketch: ClassVar[bool] = False  # whether the encoded rows need a sketch
    # Whether intervals must calibrate it again on each resample of the validation rows.
    calibrates: ClassVar[bool] = False

    def settled(self, validation: Validation, seed: int) -> Choice:
        """Make the choices that are left to the validation data. Most have none to make."""
        return Choice([self])

    def fit(self, learned: Learned, seed: int) -> Aggregator:
        """Return the aggregator. Override this where the validation rows are not enough."""
        assert learned.validation is not None
        return self.calibrate(learned.validation)

    def calibrate(self, validation: Validation) -> Aggregator:
        """Return the aggregator for these validation rows, heeding their weights."""
        raise NotImplementedError


class OnPosteriors(Aggregation):
    """Posteriors (n, classes) -> prevalences p (samples, classes), on the simplex.

    Each subclass in `aggregators` is also a method of its name, on the shared classifier. Those
    that adjust assume prior shift (label shift): P(class) changes, and P(document | class) stays.
    """

    calibrates = True
    uses_prior: ClassVar[bool] = False  # whether a wrong `Validation.prior` changes its answer
