"""A fitted method, and the two steps that make one.

`learn` trains the representation, or finds it in the task's cache. `calibrate` fits the aggregator
on its validation rows, and returns the `Pipeline`. `fitting.fit` runs one after the other.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from qbench.base.documents import Documents, are_image_files, is_mixed, kind_of
from qbench.base.notices import warn
from qbench.base.storable import storable
from qbench.base.threads import one_thread
from qbench.features.blanks import unreported
from qbench.features.pixels import Pixels
from qbench.features.tables import TableVectors, TextAlone
from qbench.features.vectors import Features, Sketch
from qbench.methods.aggregators.guesses import Constant
from qbench.methods.auto.gauge import score_features
from qbench.methods.classifiers.given import Answers, AsGiven
from qbench.methods.classifiers.pretrained import MayEmbed
from qbench.methods.contracts import (
    Aggregation,
    Aggregator,
    Choice,
    EncodedRows,
    HeldBags,
    Learned,
    Learner,
    Prediction,
    Representation,
    Shares,
    Shrinkage,
    SketchAggregator,
    Tempering,
    Validation,
)
from qbench.methods.encoders import PLAIN_WORDS, Pretrained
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


@storable("pipeline")
@dataclass(frozen=True)
class Pipeline:
    """A fitted method: `encode` the documents once, and then `predict` any samples of them.

    Attributes:
        representation: turns documents into rows.
        gives_posteriors: whether those rows are class probabilities.
        validation: the held-out rows. None after learning from bags, and for some plugins.
        aggregations: the aggregators' declarations, from which they can be calibrated again.
        aggregators: the estimate is the mean of theirs. Only `auto` has several.
        explanation: what training chose, in sentences for `inspect`.
        shrinkage: pulls that mean towards the training shares.
        view: converts mixed rows or images for a representation that cannot take them.
        held_bags: the errors on held-out bags, which give a bag learner its intervals.
        tuned: the values that tuning chose.
        tempering: weakens the correction for prior shift where a sample has drifted.
        sketch: computes `EncodedRows.sketch`.
    """

    representation: Representation
    gives_posteriors: bool
    validation: Validation | None
    aggregations: list[Aggregation]
    aggregators: list[Aggregator]
    explanation: str = ""
    shrinkage: Shrinkage | None = None
    view: Features | None = None
    held_bags: HeldBags | None = None
    tuned: Settings = field(default_factory=dict)
    tempering: Tempering | None = None
    sketch: Sketch | None = None

    def encode(self, documents: Documents) -> EncodedRows:
        if self.view:
            documents = self.view.transform(documents)
        posteriors = self.representation.encode(documents)
        return EncodedRows(posteriors, self.sketch.transform(documents) if self.sketch else None)

    def predict(
        self, rows: EncodedRows, batches: Iterable[Batch], totals: np.ndarray | None = None
    ) -> Prediction:
        """Estimate each sample's shares and, if the method measures it, its drift.

        Args:
            rows: the pool of encoded documents.
            batches: the samples, as indices into the pool.
            totals: if the samples are the real groups of one call, each one's total weight
                (samples,). A tempered method then lets them lean on the call's own shares.
                Otherwise each sample stands alone.

        Returns:
            One entry for each sample, in the order of the samples' numbers.
        """
        untempered = partial(self._mean_of_aggregators, rows)
        if self.tempering:
            return self.tempering.predict(rows, batches, untempered, totals)
        return Prediction(gathered(untempered, batches))

    def aggregate(self, rows: EncodedRows, samples: Samples) -> Shares:
        """Return the shares of one batch of samples, each of which stands alone."""
        return self.predict(rows, [(np.arange(len(samples.indices)), samples)]).shares

    def label(self, rows: EncodedRows) -> np.ndarray | None:
        """Return each document's likeliest class, or None if the method does not classify."""
        return rows.posteriors.argmax(axis=1) if self.gives_posteriors else None

    @property
    def untempered(self) -> "Pipeline":
        """The same method, heedless of drift."""
        return replace(self, tempering=None)

    @property
    def is_guess(self) -> bool:
        """Whether held-out data show no sign that its estimates follow the shares."""
        if all(isinstance(each, Constant) for each in self.aggregators):
            return True
        if held := self.validation:
            return self.gives_posteriors and confuses_classes(held) and not beats_chance(held)
        return bool(self.held_bags and self.held_bags.errors.mean() >= self.held_bags.spread)

    def recalibrated(self, weights: np.ndarray) -> "Pipeline | None":
        """Calibrate the aggregators again, with these weights (n,) on the validation rows.

        Returns:
            The new pipeline, or None if some aggregator is not calibrated on those rows.
        """
        if self.validation is None or not all(each.calibrates for each in self.aggregations):
            return None
        resampled = replace(self.validation, weights=weights)
        return replace(self, aggregators=[each.calibrate(resampled) for each in self.aggregations])

    def _mean_of_aggregators(self, rows: EncodedRows, samples: Samples) -> Shares:
        estimates = [
            each.aggregate_encoded(rows, samples)
            if isinstance(each, SketchAggregator)
            else each.aggregate(rows.posteriors, samples)
            for each in self.aggregators
        ]
        shares = np.mean(estimates, axis=0)
        return self.shrinkage.applied(shares, samples.sizes) if self.shrinkage else shares


@one_thread("blas")
def learn(parts: Parts, task: Task | BagTask) -> Learned:
    """Train the representation, once for all methods that share it and the task's cache."""
    learner = parts.learner
    view = _view_for(parts, task.documents)
    seen = replace(task, encoder=parts.encoder)
    if view:
        seen = seen.seen_through(view)
    if isinstance(seen, BagTask):
        train = partial(learner.fit_bags, seen)
    else:
        train = partial(learner.fit, seen)
    learned = task.cache.once((parts.encoder, learner), train)
    if parts.aggregation.reads_sketch and isinstance(seen, Task):
        add_sketch = partial(_with_sketch, learned, learner, seen)
        learned = task.cache.once((parts.encoder, learner, "sketched"), add_sketch)
    return learned._replace(view=view)


def calibrate(
    learned: Learned, aggregation: Aggregation, gives_posteriors: bool, seed: int
) -> Pipeline:
    """Let the aggregation make its choices on the validation rows, and fit what it chose."""
    choice = Choice([aggregation])
    if learned.validation is not None:
        _warn_of_weak_validation(learned.validation, gives_posteriors)
        choice = aggregation.settled(learned.validation, seed)
    explanation = f"{learned.explanation} {choice.explanation}".strip()
    return Pipeline(
        representation=learned.representation,
        gives_posteriors=gives_posteriors,
        validation=learned.validation,
        aggregations=choice.aggregations,
        aggregators=[each.fit(learned, seed) for each in choice.aggregations],
        explanation=explanation,
        shrinkage=choice.shrinkage,
        view=learned.view,
        held_bags=learned.held_bags,
        tempering=choice.tempering,
        sketch=learned.sketch,
    )


def _view_for(parts: Parts, documents: Documents) -> Features | None:
    """Return the conversion that these parts need to read the documents, if they need one."""
    encoder = parts.encoder
    learner = parts.learner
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


def _with_sketch(learned: Learned, learner: Learner, task: Task) -> Learned:
    """Fit the sketch on the training documents, and give the validation rows theirs."""
    validation = learned.validation
    if validation is None:
        return learned
    if isinstance(learner, AsGiven):  # a user's scores have no features
        return learned._replace(validation=with_final_answers(validation, learned.representation))
    with unreported():
        features, vectors = task.vectors(PLAIN_WORDS)
    sketch = Sketch.fit(features, vectors, generator(task.seed, "sketch"))
    if isinstance(learner, Validating) and len(validation.labels) < len(task.labels):
        _, held_rows = learner.hold_out(task)
        vectors = vectors[held_rows]
    validation = replace(validation, sketch=sketch.of_vectors(vectors))
    return learned._replace(validation=validation, sketch=sketch)


def with_final_answers(validation: Validation, representation: Representation) -> Validation:
    """Let drift in a column of answers be measured from the posteriors that new rows will get.

    Each fold gives an answer slightly different posteriors, and the final table is none of those.
    That difference would pass for drift.
    """
    if not isinstance(representation, Answers):
        return validation
    from scipy.cluster.vq import vq  # slow to import

    nearest, _ = vq(validation.rows, representation.posteriors)
    return replace(validation, sketch=score_features(representation.posteriors[nearest]))


def _warn_of_weak_validation(validation: Validation, gives_posteriors: bool) -> None:
    if gives_posteriors and confuses_classes(validation):
        warn(
            "On held-out rows the model cannot tell some classes apart, so its estimates say "
            "little. Add labelled rows, merge those classes or try another --encoder."
        )
    if validation.groups is not None and HeldGroups.of(validation) is None:
        warn(
            f"Fewer than {FEWEST_GROUPS} held-out groups have {FEWEST_ROWS} rows, so the model "
            "cannot be tested on groups. It assumes that only the shares differ between them."
        )
