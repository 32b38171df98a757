"""A classifier and an aggregator, joined into one method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import f as f_distribution

from qbench.documents import Documents
from qbench.methods import registry
from qbench.methods.aggregators import Aggregator, Validation
from qbench.methods.classifiers import Classifier, classifier_of
from qbench.methods.settings import AGGREGATION_SETTINGS
from qbench.methods.task import HeldOut, Model, Settings, Task
from qbench.notices import warn
from qbench.storable import storable

# They trust the classifier as it is, so calibrating again would hide the validation rows' noise.
_UNCALIBRATED = {"cc", "pcc", "ha", "emq"}


@storable("classified")
@dataclass(frozen=True)
class Classified(Model):
    classifier: Any
    posteriors: np.ndarray  # of the validation rows
    labels: np.ndarray
    methods: list[str]  # the estimate is the mean of these aggregators' estimates
    settings: Settings
    aggregators: list[Aggregator]
    chosen: str

    @classmethod
    def of(cls, classifier: Classifier, methods: list[str], settings: Settings) -> "Classified":
        model, validation, account = classifier
        warn_if_uninformative(validation)
        own = {name: settings[name] for name in AGGREGATION_SETTINGS if name in settings}
        aggregators = [calibrate(method, validation, own) for method in methods]
        return cls(
            model, validation.posteriors, validation.labels, methods, own, aggregators, account
        )

    def encode(self, documents: Documents) -> np.ndarray:
        return self.classifier.transform(documents)

    def aggregate(self, rows: np.ndarray, indices: np.ndarray) -> np.ndarray:
        return np.mean([each.aggregate(rows, indices) for each in self.aggregators], axis=0)

    def label(self, rows: np.ndarray) -> np.ndarray:
        return rows.argmax(axis=1)

    def held_out(self) -> HeldOut:
        return HeldOut(self.posteriors, self.labels)

    def recalibrated(self, weights: np.ndarray) -> "Classified | None":
        if not _UNCALIBRATED.isdisjoint(self.methods):
            return None
        validation = Validation(self.posteriors, self.labels, weights)
        again = [calibrate(method, validation, self.settings) for method in self.methods]
        return replace(self, aggregators=again)

    def encoder_identity(self) -> object:
        return self.classifier

    def account(self) -> str:
        return self.chosen


def fit(task: Task, method: str, loss: str = "cross-entropy") -> Classified:
    return Classified.of(classifier_of(task, loss), [method], task.settings)


def calibrate(method: str, validation: Validation, settings: Settings) -> Aggregator:
    return registry.method_named(method).calibrate(validation, settings)


def warn_if_uninformative(validation: Validation) -> None:
    """Warn when some mix of classes looks like another, so the confusion matrix is singular.

    The test is an analysis of variance along the direction in which the class means differ least.
    """
    rows, n_classes = validation.posteriors.shape
    means = validation.class_means(validation.posteriors)
    _, spreads, directions = np.linalg.svd(means - means.mean(axis=0))
    scores, centres = validation.posteriors @ directions[-2], means @ directions[-2]
    between = validation.class_weights @ np.square(centres - scores.mean())
    spare = max(1, rows - n_classes)
    within = np.square(scores - centres[validation.labels]).sum() / spare
    if spreads[-2] < 1e-5 or between < within * f_distribution.isf(0.01, 1, spare):
        warn(
            "On validation data the classifier cannot tell some classes apart (its confusion "
            "matrix is singular within noise), so the estimates say little. Add labelled rows, "
            "merge classes or try another encoder."
        )
