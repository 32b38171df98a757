"""The Python interface to any method: fit, predict, save and load."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qbench.base.arrow import as_pandas
from qbench.base.notices import InputError, warn
from qbench.files.dates import Grouping
from qbench.files.gaps import check_no_column_is_empty
from qbench.methods.contracts import EncodedRows
from qbench.methods.settings import Settings
from qbench.methods.tuning import Grid
from qbench.model.blind_spots import EXAMPLES, BlindSpots, confusion_reach
from qbench.model.fitted import GUESS, UNCHECKED, Fitted
from qbench.model.fitting import Recipe, numbered_bags
from qbench.model.frames import as_table, labelled_documents, new_documents, training_documents
from qbench.model.model_file import write_model
from qbench.sampling.samples import Samples, weighted_samples
from qbench.uncertainty.choosing import check_level

if TYPE_CHECKING:
    from sklearn.utils import Tags


class _OneSample(NamedTuple):
    fitted: Fitted  # the fit that served
    sample: Samples
    rows: EncodedRows
    blind_reach: float  # by how much the interval must be widened


class Quantifier:
    """Estimates the prevalence (share) of each class in a sample, under prior (label) shift.

    Prior shift means that p(y) changes between training and use, and p(x | y) does not. Make one
    with `qbench.quantifier`, `qbench.fit`, `qbench.from_posteriors` or `qbench.load`.
    """

    def __init__(self, recipe: Recipe, state: Fitted | None = None) -> None:
        self._recipe, self._state = recipe, state

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise InputError("The quantifier is not fitted yet. Call fit or fit_bags first.")
        return self._state

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of the prevalences."""
        if self._state is None:
            raise AttributeError("classes_ exists after fit or fit_bags.")
        return self._state.class_array

    @property
    def tuned_(self) -> Settings:
        """The values that `tune` chose."""
        if self._state is None:
            raise AttributeError("tuned_ exists after fit.")
        return dict(self._state.model.tuned)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of `qbench.quantifier` that make it, with the settings that were given.

        Args:
            deep: scikit-learn's flag. It changes nothing, as no argument is an estimator.
        """
        recipe = self._recipe
        named = {"encoder": recipe.encoder, "seed": recipe.seed, "preset": recipe.preset}
        tuned = {"tune": recipe.tune} if recipe.tune else {}
        return {"method": recipe.method.name, **named, **tuned, **recipe.chosen}

    def set_params(self, **params: Any) -> Self:
        """Change some of the arguments of `qbench.quantifier`.

        Args:
            **params: the new values, such as `seed=1` or `epochs=20`.

        Returns:
            Itself, which must be fitted again.
        """
        self._recipe, self._state = quantifier(**self.get_params() | params)._recipe, None
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(self._recipe)

    def __sklearn_is_fitted__(self) -> bool:
        return self._state is not None

    def __sklearn_tags__(self) -> "Tags":
        """Neither a classifier nor a regressor: it predicts once a sample, and not once a row."""
        from sklearn.utils import InputTags, Tags, TargetTags

        inputs = InputTags(one_d_array=True, sparse=True, string=True, categorical=True)
        return Tags(None, TargetTags(required=True), input_tags=inputs)

    def fit(
        self, X: Any, y: Any, *, groups: ArrayLike | None = None, keep_copies: bool = False
    ) -> Self:
        """Learn from labelled documents. A label-proportion method gets random bags of 16.

        Args:
            X: n documents: texts (n,), a dense or sparse matrix (n, features), images
                (n, height, width[, channels]), image files (n,) as `Path` or bytes, or a DataFrame,
                whose columns get roles as a file's do.
            y: labels (n,). Rows with none are left out. An ordered Categorical orders the classes.
            groups: each document's real group (n,), such as its topic or day. Validation then holds
                whole groups out, and so sees drift.
            keep_copies: count rows that look like copies of each other as separate cases.

        Returns:
            Itself, fitted.
        """
        if groups is not None and np.ndim(groups) != 1:
            raise InputError("groups must be one value a document.")
        named = None if groups is None else Grouping("").of_rows(pd.Series(as_pandas(groups)))
        read = labelled_documents(X, y, named, keep_copies)
        task, classes = self._recipe.labelled_task(read.documents, read.labels, read.groups)
        fitted = self._recipe.fit(task, classes)
        self._state = replace(fitted, columns=read.columns)
        return self

    def fit_bags(
        self, X: Any, bag_ids: Any, shares: Any, *, intervals: bool = True
    ) -> "Quantifier":
        """Learn from label proportions (LLP): bags of documents whose prevalences are known.

        Args:
            X: n documents, as for `fit`.
            bag_ids: each document's bag (n,).
            shares: the bags' prevalences: a mapping from bag to a sequence (classes,) or to a
                mapping by class, a DataFrame indexed by bag, or an array (bags, classes) with bag i
                in row i.
            intervals: whether `predict_interval` is wanted. It takes three more fits, on which bags
                are held out.

        Returns:
            Itself, fitted.
        """
        documents, columns = training_documents(X)
        bag_of_row, bag_shares, classes = numbered_bags(bag_ids, shares)
        task = self._recipe.bag_task(documents, bag_of_row, bag_shares)
        fitted = self._recipe.fit(task, classes, holds_bags_out=intervals)
        self._state = replace(fitted, columns=columns)
        return self

    def predict(
        self, X: Any, *, weights: ArrayLike | None = None, survey_weights: ArrayLike | None = None
    ) -> np.ndarray:
        """Estimate the class prevalences of the documents, taken as one sample.

        With weights w, the prevalence of class c is Σ_i w_i [y_i = c] / Σ_i w_i.

        Args:
            X: n documents, of the kind that `fit` had. A DataFrame's columns are matched by name.
            weights: (n,), 0 or more. Whole numbers count as that many copies of each document.
            survey_weights: (n,), 0 or more, in place of `weights`. Only their proportions count.

        Returns:
            Prevalences (classes,), in the order of `classes_`. They sum to 1, unless the model was
            fitted with a `label_separator`.
        """
        fitted, sample, rows, _ = self._read(X, weights, survey_weights)
        return fitted.shares(rows, sample)

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        weights: ArrayLike | None = None,
        survey_weights: ArrayLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Estimate the class prevalences, with an interval for each.

        The interval is a bootstrap's. After a fit with groups it is conformal, from the errors on
        held-out groups. With `auto` and `emq-drift` it also grows with the drift that X shows.
        It is wider, with a warning, if X has gaps that training lacked, or rows that are unlike
        the training data.

        Args:
            X: n documents, as for `predict`.
            level: the coverage aimed at, from 0.5 to 0.99.
            weights: (n,). If all are whole, the interval is that of Σw rows. Otherwise it is as for
                `survey_weights`.
            survey_weights: (n,). The interval is that of the effective size, (Σw)² / Σw² rows.

        Returns:
            The prevalences, the lower bounds and the upper bounds, each (classes,).
        """
        check_level(level)
        fitted, sample, rows, reach = self._read(X, weights, survey_weights)
        size = sample.sizes.round().astype(int)
        if size[0] > 1.5 * (effective := sample.effective_sizes[0]):
            warn(
                f"Whole weights count as copies, so the interval is that of {size[0]:,} rows. As "
                f"survey_weights=, which is how --weight-column reads them, they are worth "
                f"{effective:,.0f}."
            )
        shares, lower, upper = fitted.interval(rows, sample, level)
        down, up = reach + confusion_reach(fitted, shares[None], np.eye(len(shares)))[:, 0]
        return shares, (lower - down).clip(0), (upper + up).clip(max=1)

    def predict_labels(self, X: Any) -> np.ndarray:
        """Classify each document, if the method classifies.

        The labels are not corrected for prior shift, so counting them does not give `predict`'s
        answer.

        Args:
            X: n documents, as for `predict`.

        Returns:
            Labels (n,), from `classes_`.
        """
        fitted, documents = new_documents(X, self._fitted)
        return fitted.labels(fitted.encode(documents))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, which `qbench.load` and `qbench predict` open. It holds no code.

        Args:
            path: a new file or an older model, which is replaced whole or not at all. Only its
                owner may read it, since a model holds words of its training data.
        """
        write_model(self._fitted, Path(path))

    def _read(
        self, X: object, weights: ArrayLike | None, survey_weights: ArrayLike | None
    ) -> _OneSample:
        fitted, documents = new_documents(X, self._fitted)
        sample = weighted_samples(np.arange(documents.shape[0]), weights, survey_weights)
        table = as_table(as_pandas(X), fitted.columns)
        rows, measured = fitted.encode_and_measure(documents, table)
        gaps = fitted.gaps(documents)
        check_no_column_is_empty(gaps, fitted.columns)
        counted = np.flatnonzero(sample.weights[0])
        spot = BlindSpots(fitted).of(measured[counted], gaps[counted], sample.weights[0, counted])
        if spot and spot.unfamiliar:
            examples = ", ".join(map(str, counted[spot.unfamiliar.rows[:EXAMPLES]]))
            which = f"about {spot.unfamiliar.share:.0%}, such as rows {examples}, counting from 0"
            warn(f"The sample {spot.cause}: {which}.")
        elif spot:
            warn(f"The sample {spot.cause}.")
        if fitted.is_guess and self._recipe.method.family != "guess":
            warn(GUESS)
        if fitted.is_unchecked:
            warn(UNCHECKED)
        return _OneSample(fitted, sample, rows, spot.reach if spot else 0.0)


def quantifier(
    method: str = "auto",
    encoder: str | None = None,
    seed: int = 0,
    preset: str | None = None,
    tune: Grid | None = None,
    **settings: Any,
) -> Quantifier:
    """An unfitted estimator of class prevalence under prior (label) shift.

    Args:
        method: such as `pacc`, `emq` (SLD) or `dqn-z-nn`; see `qbench list methods`.
        encoder: what turns documents into features; see `qbench list encoders`. The default depends
            on the method and the documents.
        seed: of all that is random.
        preset: `paper` or `quick`.
        tune: values to choose among on validation samples, such as `{"c": [0.1, 10]}`. The choices
            are then in `tuned_`.
        **settings: such as `epochs=20`; see `qbench list settings`.

    Returns:
        A `Quantifier`, to `fit` or `fit_bags`.
    """
    return Quantifier(Recipe.of(method, encoder, seed, preset, settings, tune))
