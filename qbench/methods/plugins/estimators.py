"""Adapters that fit a user's estimator into the two halves of a method.

A user's classifier is a representation, under a built-in aggregator. A user's quantifier is both
halves: `Encoding` prepares its input, and `OneByOne` asks it about each sample. On the stack, a
quantifier is only the aggregator, and reads the stack's posteriors.
"""

import ast
import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import BeforeValidator

from qbench.base.documents import Documents
from qbench.base.notices import TrainingError, warn
from qbench.features.vectors import Features
from qbench.methods.contracts import Aggregation, Learned, Rows, Shares, Validation
from qbench.methods.settings import Part
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating, cross_fit
from qbench.sampling.samples import Samples

PREFIX = "plugin__"  # of the settings that are an estimator's own parameters


def _as_typed(value: object) -> object:
    """Read a setting's text as a Python literal if it is one, so 10 is a number and rbf a name."""
    if isinstance(value, str):
        with suppress(ValueError, SyntaxError):
            return ast.literal_eval(value)
    return value.item() if isinstance(value, np.generic) else value


Parameter = Annotated[bool | int | float | str | None, BeforeValidator(_as_typed)]


@dataclass(frozen=True)
class Encoding:
    """A fitted user's estimator, as a representation.

    Its rows are a classifier's posteriors, the output of an aggregative quantifier's `classify`, or
    else the vectors themselves. With `features` None, the estimator reads the raw documents.
    """

    features: Features | None
    estimator: Any  # a user's object, which promises only what `register` checks
    n_classes: int

    @property
    def classifies_once(self) -> bool:
        """Whether, like QuaPy's aggregative quantifiers, it can classify the pool just once."""
        has_intervals = hasattr(self.estimator, "predict_interval")  # which takes X
        return is_aggregative(self.estimator) and not has_intervals

    def encode(self, documents: Documents) -> Rows:
        vectors = documents if self.features is None else self.features.transform(documents)
        if is_classifier(self.estimator):
            return np.asarray(self.estimator.predict_proba(vectors), dtype=np.float32)
        return self.estimator.classify(vectors) if self.classifies_once else vectors


@dataclass(frozen=True)
class OneByOne:
    """The aggregator that hands each sample's rows to a user's function, and checks its answers.

    Attributes:
        predict: from one sample's rows to its prevalences (classes,). Weights become repeated rows.
        n_classes: how many prevalences it must return.
        predict_interval: from one sample's rows and a level to its bounds, if the user has one.
    """

    predict: Callable[[Rows], object]
    n_classes: int
    predict_interval: Callable[[Rows, float], object] | None = None

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return np.array(
            [self._checked(self.predict(rows[sample])) for sample in samples.repeated()]
        )

    def intervals(self, rows: Rows, samples: Samples, level: float) -> np.ndarray:
        """Return the plugin's own lower and upper bounds: (samples, 2, classes)."""
        assert self.predict_interval is not None
        answers = (self.predict_interval(rows[sample], level) for sample in samples.repeated())
        return np.array(list(map(self._checked_bounds, answers)))

    def _checked_bounds(self, answer: object) -> np.ndarray:
        """Accept (lower, upper) or (estimate, lower, upper), and return the bounds (2, classes)."""
        with suppress(TypeError, ValueError):
            bounds = np.asarray(answer, dtype=float)
            has_shape = bounds.shape in [(2, self.n_classes), (3, self.n_classes)]
            if has_shape and (bounds[-2] <= bounds[-1]).all():
                return bounds[-2:].clip(0, 1)
        raise TrainingError(
            f"The plugin's predict_interval must return {self.n_classes} lower bounds and as many "
            f"upper ones, but it returned {str(answer)[:200]}."
        )

    def _checked(self, answer: object) -> np.ndarray:
        """Accept prevalences that are on the simplex within rounding, and put them on it."""
        shares = np.asarray(answer, dtype=float)
        has_shape = shares.shape == (self.n_classes,)
        if not (has_shape and shares.min() > -1e-6 and abs(shares.sum() - 1) < 1e-3):
            raise TrainingError(
                f"The plugin's predict must return {self.n_classes} shares that sum to 1, but it "
                f"returned {np.array2string(shares, precision=3, threshold=8)}."
            )
        return shares.clip(0) / shares.clip(0).sum()


class FromUser(Aggregation):
    """An aggregation that runs a user's code, which may bring a `predict_interval` of its own."""

    brings_intervals: ClassVar[bool] = False


class PluginAggregation(FromUser):
    """The aggregation of a user's quantifier, which `EstimatorLearner` has fitted already."""

    def fit(self, learned: Learned, seed: int) -> OneByOne:
        encoding = learned.representation
        assert isinstance(encoding, Encoding)
        quantifier = encoding.estimator
        predict = quantifier.aggregate if encoding.classifies_once else quantifier.predict
        predict_interval = getattr(quantifier, "predict_interval", None)
        return OneByOne(predict, encoding.n_classes, predict_interval)


class QuantifierOnPosteriors(FromUser):
    """A user's quantifier as an aggregator: its X is the posteriors, out of fold in `fit`.

    `register` makes a subclass for each quantifier, whose parameters become its settings.
    """

    calibrates = True
    estimator: ClassVar[Any]

    def fit(self, learned: Learned, seed: int) -> OneByOne:
        assert learned.validation is not None
        return self.calibrate(learned.validation, seed)

    def calibrate(self, validation: Validation, seed: int = 0) -> OneByOne:
        quantifier = _prepared_copy(type(self).estimator, self, seed)
        rows, labels = repeated_rows(validation)
        if is_aggregative(quantifier) and hasattr(quantifier, "classifier"):
            from qbench.methods.plugins.pass_through import PassThrough

            # Left as it is, the quantifier would train a second classifier on top of the stack.
            quantifier.classifier = PassThrough().fit(rows, labels)
        quantifier.fit(rows, labels)
        predict_interval = getattr(quantifier, "predict_interval", None)
        return OneByOne(quantifier.predict, validation.n_classes, predict_interval)


class EstimatorLearner(CrossValidating):
    """Fits copies of a user's estimator: one on all rows and, for a classifier, one on each fold.

    `register` makes a subclass for each estimator, whose settings are that estimator's parameters.
    """

    estimator: ClassVar[Any]

    def fit(self, task: Task) -> Learned:
        from sklearn.calibration import CalibratedClassifierCV
        from sklearn.frozen import FrozenEstimator

        estimator = type(self).estimator
        features, vectors = task.vectors() if self.reads else (None, task.documents)
        is_fitted = self.gives_posteriors and hasattr(estimator, "classes_")
        if is_fitted and not isinstance(estimator, FrozenEstimator):
            warn(
                f"The plugin's {type(estimator).__name__} is fitted already; a fresh copy is "
                "trained instead. To keep it as it is, register "
                "sklearn.frozen.FrozenEstimator(it) with raw=True."
            )

        def fitted_on(rows: np.ndarray) -> Any:
            fresh = _prepared_copy(estimator, self, task.seed)
            if self.gives_posteriors and not hasattr(fresh, "predict_proba"):
                fresh = CalibratedClassifierCV(fresh, cv=3)
            fresh.fit(vectors[rows], task.labels[rows])
            return fresh

        final = Encoding(features, fitted_on(np.arange(len(task.labels))), task.n_classes)
        if not self.gives_posteriors:
            return Learned(final)

        def fit_fold(known: np.ndarray, held: np.ndarray) -> tuple[None, np.ndarray]:
            return None, fitted_on(known).predict_proba(vectors[held])

        _, posteriors = cross_fit(self.folds(task), fit_fold)
        return Learned(final, self.out_of_fold(task, posteriors))


def is_classifier(estimator: object) -> bool:
    """Return whether scikit-learn's tags call it a classifier. Anything else is a quantifier."""
    tags = getattr(estimator, "__sklearn_tags__", None)
    return tags is not None and tags().estimator_type == "classifier"


def is_aggregative(quantifier: object) -> bool:
    """Return whether it classifies and then aggregates, in two steps that have QuaPy's names."""
    return hasattr(quantifier, "classify") and hasattr(quantifier, "aggregate")


def repeated_rows(validation: Validation) -> tuple[Rows, np.ndarray]:
    """Return the rows and their labels, each as often as its weight, for code that takes none."""
    repeats = np.repeat(np.arange(len(validation.labels)), validation.weights.astype(int))
    return validation.rows[repeats], validation.labels[repeats]


def _unfitted_copy(estimator: Any) -> Any:
    """Clone the estimator as scikit-learn does, or copy it whole where that does not apply."""
    from sklearn.base import clone

    # QuaPy's way to say that its classifier is to stay as it is.
    if getattr(estimator, "fit_classifier", True):
        with suppress(AttributeError, RuntimeError, TypeError):  # not scikit-learn's conventions
            return clone(estimator)
    return copy.deepcopy(estimator)


def _prepared_copy(estimator: Any, part: Part, seed: int) -> Any:
    """Return an unfitted copy, with the part's settings and the seed in any open `random_state`."""
    fresh = _unfitted_copy(estimator)
    parameters = fresh.get_params() if hasattr(fresh, "get_params") else {}
    for name, value in parameters.items():
        if name.endswith("random_state") and value is None:
            fresh.set_params(**{name: seed})
    for name, value in part.model_dump(exclude_defaults=True).items():
        if name.startswith(PREFIX):
            fresh.set_params(**{name.removeprefix(PREFIX): value})
    return fresh
