"""The one pipeline: fit a representation, or reuse it, and calibrate an aggregator on it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from qbench.base.documents import Documents, are_image_files, is_mixed, kind_of
from qbench.base.notices import note, warn
from qbench.base.storable import storable
from qbench.base.threads import one_thread
from qbench.features.blanks import unreported
from qbench.features.pixels import Pixels
from qbench.features.tables import TableVectors, TextAlone
from qbench.features.vectors import Features, Sketch
from qbench.methods.aggregators.guesses import Constant
from qbench.methods.classifiers.given import AsGiven
from qbench.methods.classifiers.pretrained import MayEmbed
from qbench.methods.contracts import (
    Aggregation,
    Aggregator,
    Choice,
    Drift,
    HeldBags,
    Learned,
    Learner,
    Representation,
    Rows,
    Shares,
    Shrinkage,
    Tempering,
    Validation,
)
from qbench.methods.encoders import Pretrained, Terms
from qbench.methods.method import Parts
from qbench.methods.settings import Settings
from qbench.methods.tasks import BagTask, Task
from qbench.methods.validation import (
    FEWEST_GROUPS,
    FEWEST_ROWS,
    HeldGroups,
    Validating,
    beats_chance,
    confuses_classes,
)
from qbench.sampling.samples import Batch, Samples, gathered, generator


def view_of(parts: Parts, documents: Documents) -> Features | None:
    encoder, learner = parts.encoder, parts.learner
    if kind_of(documents) == "images":
        if isinstance(learner, MayEmbed) and learner.embeds(documents):
            encoder = learner.frozen
        if isinstance(encoder, Pretrained):
            return encoder.encoder_of_images().fitted_to(documents)
        return Pixels.fit(documents) if are_image_files(documents) else None
    if not is_mixed(documents) or (learner.takes_mixed_rows and encoder.takes_mixed_rows):
        return None
    if kind_of(documents) != "text":
        return TableVectors.fit(documents)
    warn("This method reads the text alone. auto, tfidf and pretrained use the other columns too.")
    return TextAlone()


# The same under every encoder, so that drift has one scale.
_WORDS = Terms(max_terms=20_000, word_pairs=False)


@storable("sketched")
@dataclass(frozen=True)
class Sketched:
    posteriors: Representation
    sketch: Sketch

    def encode(self, documents: Documents) -> Rows:
        return np.hstack([self.posteriors.encode(documents), self.sketch.transform(documents)])


def with_sketch(learned: Learned, learner: Learner, task: Task) -> Learned:
    if isinstance(learner, AsGiven) or (held := learned.validation) is None:
        return learned
    with unreported():
        features, vectors = task.vectors(_WORDS)
    sketch = Sketch.fit(features, vectors, generator(task.seed, "sketch"))
    if isinstance(learner, Validating) and len(held.labels) < len(task.labels):
        vectors = vectors[learner.hold_out(task)[1]]
    columns = sketch.of_vectors(vectors)
    held = replace(held, rows=np.hstack([held.rows, columns]), sketch_width=columns.shape[1])
    return learned._replace(
        representation=Sketched(learned.representation, sketch), validation=held
    )


@storable("pipeline")
@dataclass(frozen=True)
class Pipeline:
    """A fitted method. Its estimate is the mean of its aggregators', tempered under drift."""

    representation: Representation
    gives_posteriors: bool
    validation: Validation | None
    aggregations: list[Aggregation]
    aggregators: list[Aggregator]
    explanation: str = ""
    shrinkage: Shrinkage | None = None
    view: Features | None = (
        None  # of mixed rows or images, for a representation that cannot take them
    )
    held_bags: HeldBags | None = None
    tuned: Settings = field(default_factory=dict)
    tempering: Tempering | None = None

    def encode(self, documents: Documents) -> Rows:
        seen = self.view.transform(documents) if self.view else documents
        return self.representation.encode(seen)

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        if self.tempering:
            return self.tempering.applied(rows, samples, partial(self.untempered.aggregate, rows))
        seen = rows if _reads_sketch(self.aggregations) else self.without_sketch(rows)
        shares = np.mean([each.aggregate(seen, samples) for each in self.aggregators], axis=0)
        return self.shrinkage.applied(shares, samples.sizes) if self.shrinkage else shares

    @property
    def untempered(self) -> "Pipeline":
        return replace(self, tempering=None)

    def aggregate_all(self, rows: Rows, batches: Iterable[Batch]) -> Shares:
        return gathered(lambda samples: self.aggregate(rows, samples), batches)

    def pooled(self, rows: Rows, batches: Sequence[Batch]) -> "Pipeline":
        """For real groups that are estimated together."""
        return replace(self, tempering=self.tempering and self.tempering.pooled(rows, batches))

    def drift(self, rows: Rows, batches: Iterable[Batch]) -> Drift | None:
        if not (tempering := self.tempering):
            return None
        seen = gathered(lambda samples: np.column_stack(tempering.drift(rows, samples)), batches)
        return Drift(seen[:, 0], seen[:, 1], seen[:, 2], seen[:, 3:])

    def without_sketch(self, rows: Rows) -> Rows:
        width = self.validation.sketch_width if self.validation else 0
        return rows[:, :-width] if width else rows

    @property
    def is_guess(self) -> bool:
        """Whether held-out data show no sign that its estimates follow the shares."""
        if all(isinstance(each, Constant) for each in self.aggregators):
            return True
        if held := self.validation and self.validation.without_sketch:
            return self.gives_posteriors and confuses_classes(held) and not beats_chance(held)
        return bool(self.held_bags and self.held_bags.errors.mean() >= self.held_bags.spread)

    def label(self, rows: Rows) -> np.ndarray | None:
        return self.without_sketch(rows).argmax(axis=1) if self.gives_posteriors else None

    def recalibrated(self, weights: np.ndarray) -> "Pipeline | None":
        """With these weights on the validation rows; None if an aggregator does not use them."""
        if self.validation is None or not all(each.calibrates for each in self.aggregations):
            return None
        resampled = _seen_by(self.aggregations, replace(self.validation, weights=weights))
        return replace(self, aggregators=[each.calibrate(resampled) for each in self.aggregations])


def fit_pipeline(parts: Parts, task: Task | BagTask) -> Pipeline:
    learned, view = learned_by(parts, task)
    model = calibrated(learned, parts.aggregation, parts.learner.gives_posteriors, task.seed)
    return replace(model, view=view, held_bags=learned.held_bags)


@one_thread("blas")
def learned_by(parts: Parts, task: Task | BagTask) -> tuple[Learned, Features | None]:
    seen, learner = replace(task, encoder=parts.encoder), parts.learner
    if view := view_of(parts, task.documents):
        seen = seen.seen_through(view)
    learned = task.cache.once(
        (parts.encoder, learner),
        lambda: learner.fit_bags(seen) if isinstance(seen, BagTask) else learner.fit(seen),
    )
    if parts.aggregation.reads_sketch and isinstance(seen, Task):
        sketching = partial(with_sketch, learned, learner, seen)
        learned = task.cache.once((parts.encoder, learner, "sketched"), sketching)
    return learned, view


def calibrated(
    learned: Learned, aggregation: Aggregation, gives_posteriors: bool, seed: int
) -> Pipeline:
    representation, validation, explanation, _ = learned
    choice = Choice([aggregation])
    if validation is not None:
        if gives_posteriors and confuses_classes(validation.without_sketch):
            warn(
                "On validation data the classifier cannot tell some classes apart (its confusion "
                "matrix is singular within noise), so the estimates say little. Add labelled rows, "
                "merge classes or try another encoder."
            )
        if validation.groups is not None and HeldGroups.of(validation) is None:
            warn(
                f"Fewer than {FEWEST_GROUPS} held-out groups have {FEWEST_ROWS} rows, so choices "
                "and intervals assume that only the shares shift."
            )
        choice = aggregation.settled(validation, seed)
    aggregations, explanation = choice.aggregations, f"{explanation} {choice.explanation}".strip()
    if explanation:
        note(explanation)
    seen = learned._replace(validation=validation and _seen_by(aggregations, validation))
    aggregators = [each.fit(seen, seed) for each in aggregations]
    return Pipeline(
        representation,
        gives_posteriors,
        validation,
        aggregations,
        aggregators,
        explanation,
        choice.shrinkage,
        tempering=choice.tempering,
    )


def _reads_sketch(aggregations: list[Aggregation]) -> bool:
    return any(each.reads_sketch for each in aggregations)


def _seen_by(aggregations: list[Aggregation], validation: Validation) -> Validation:
    return validation if _reads_sketch(aggregations) else validation.without_sketch
