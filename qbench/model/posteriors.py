"""Quantify with the posteriors of a classifier that the user already has."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qbench.base.arrow import as_pandas
from qbench.base.notices import InputError, listed, warn
from qbench.files.labels import check_class_sizes, number_labels, number_test_labels
from qbench.files.scores import unrounded
from qbench.methods import registry
from qbench.methods.classifiers.given import GivenPosteriors
from qbench.methods.contracts import EncodedRows, Learned, OnPosteriors, Rows, Validation
from qbench.methods.pipeline import calibrate
from qbench.model.fitted import Fitted
from qbench.model.fitting import Recipe
from qbench.model.frames import new_documents
from qbench.model.quantifier import Quantifier
from qbench.sampling.samples import weighted_samples


class PosteriorQuantifier(Quantifier):
    """Its documents are the rows of a classifier's posteriors."""

    def fit(self, X: Any, y: Any, *, classes: Any = None, prior: Any = None) -> Self:  # type: ignore[override]
        """Calibrate again, on other validation posteriors.

        Args:
            X: posteriors (n, classes) of documents that the classifier did not train on.
            y: their labels (n,).
            classes, prior: as for `qbench.from_posteriors`.

        Returns:
            Itself, fitted.
        """
        y = as_pandas(y)
        recipe, posteriors = self._recipe, _checked(X, (2,))
        # Python's order, not that of `number_labels`: "10" and "Z" sort before "2" and "a".
        classes = sorted(number_labels(y)[0]) if classes is None else list(classes)
        if len(classes) != posteriors.shape[1]:
            raise InputError(
                f"The posteriors have {posteriors.shape[1]} columns, but the validation labels "
                f"have the classes {listed(classes)}. Every class needs validation rows."
            )
        labels, kept = number_test_labels(y, classes)
        if len(kept) != len(posteriors):
            raise InputError(
                f"There are {len(posteriors):,} rows of posteriors but {len(kept):,} labels."
            )
        recipe.method.check_classes(len(classes))
        check_class_sizes(labels, classes)
        shares = None if prior is None else _checked_prior(prior, classes)
        validation = Validation.of(posteriors[kept], labels, shares)
        aggregation = recipe.method.aggregation.picking(recipe.chosen)
        if prior is None and isinstance(aggregation, OnPosteriors) and aggregation.uses_prior:
            _warn_if_prior_differs(validation)
        model = calibrate(Learned(GivenPosteriors(), validation), aggregation, True, recipe.seed)
        settings, shape = aggregation.model_dump(), (len(classes),)
        self._state = Fitted(
            recipe.method.name, None, settings, recipe.seed, classes, shape, model, None
        )
        return self

    def predict(
        self,
        posteriors: Any,
        indices: Any = None,
        *,
        weights: ArrayLike | None = None,
        survey_weights: ArrayLike | None = None,
    ) -> np.ndarray:
        """Estimate the class prevalences of one sample or of many.

        Args:
            posteriors: one sample (n, classes) or several (samples, n, classes). With `indices`, a
                pool (rows, classes).
            indices: the rows of the pool in each sample, (n,) or (samples, n).
            weights: (n,) or (samples, n), 0 or more. Whole numbers count as that many copies of a
                row.
            survey_weights: in place of `weights`, and of its shape. Only their proportions count.

        Returns:
            Prevalences (classes,) or (samples, classes), in the order of `classes_`.
        """
        posteriors = as_pandas(posteriors)
        if self._fitted.columns and isinstance(posteriors, pd.DataFrame):
            posteriors = new_documents(posteriors, self._fitted)[1]
        checked = _checked(posteriors, (2, 3) if indices is None else (2,))
        if checked.shape[-1] != len(self.classes_):
            raise InputError(
                f"Expected {len(self.classes_)} columns of posteriors, not {checked.shape[-1]}."
            )
        pool = checked.reshape(-1, checked.shape[-1])
        if indices is None:
            indices = np.arange(len(pool), dtype=np.int32).reshape(checked.shape[:-1])
        else:
            indices = _checked_indices(indices, len(pool))
        shares = self._fitted.model.aggregate(
            EncodedRows(pool), weighted_samples(indices, weights, survey_weights)
        )
        return shares[0] if indices.ndim == 1 else shares


def from_posteriors(
    method: str,
    validation_posteriors: Any,
    validation_labels: Any,
    *,
    classes: Any = None,
    prior: Any = None,
    **settings: Any,
) -> PosteriorQuantifier:
    """Correct a classifier's posteriors p(y | x) for prior (label) shift, to estimate prevalence.

    Args:
        method: one that works from posteriors, such as `pacc`, `emq` (SLD) or `kdey`.
        validation_posteriors: (n, classes), of documents that the classifier did not train on.
        validation_labels: their labels (n,).
        classes: the class of each column. Default: the sorted labels, as in scikit-learn.
        prior: the prevalences in the classifier's training rows, (classes,) or a mapping by class.
            Default: those of the validation labels.
        **settings: the method's; see `qbench list settings`.

    Returns:
        A fitted `PosteriorQuantifier`, whose documents are rows of posteriors.
    """
    recipe, usable = Recipe.of(method, None, 0, None, {}), registry.posterior_aggregations()
    if recipe.method.name not in usable:
        raise InputError(
            f"{recipe.method.name} does not work from posteriors. Use one of {listed(usable, 30)}."
        )
    registry.check_setting_names(settings, recipe.method.aggregation.model_fields)
    unfitted = PosteriorQuantifier(replace(recipe, chosen=settings))
    return unfitted.fit(validation_posteriors, validation_labels, classes=classes, prior=prior)


def _checked_prior(prior: Any, classes: list[Any]) -> np.ndarray:
    try:
        by_name = hasattr(prior, "keys")
        shares = np.array([prior[name] for name in classes] if by_name else prior, dtype=float)
    except (KeyError, TypeError, ValueError):
        shares = np.zeros(0)
    if shares.shape != (len(classes),) or not (shares.min() > 0 and abs(shares.sum() - 1) < 0.011):
        raise InputError(
            f"prior needs a share above 0 for each of {listed(classes)}, and they must sum to 1."
        )
    return shares / shares.sum()


def _warn_if_prior_differs(validation: Validation) -> None:
    """A classifier's mean posterior is the labels' shares only where those are its prior."""
    gaps = validation.rows - np.eye(validation.n_classes)[validation.labels]
    noise = gaps.std(axis=0) / np.sqrt(len(gaps))
    if (np.abs(gaps.mean(axis=0)) > np.maximum(3.5 * noise, 0.01)).any():
        means = validation.rows.mean(axis=0, dtype=float)
        shares = validation.class_weights / len(gaps)
        warn(
            f"The validation posteriors average {means.round(3).tolist()[:10]}, but the labels' "
            f"shares are {shares.round(3).tolist()[:10]}. If the classifier was trained at other "
            "shares, give them as prior=; or use emq-bcts, which calibrates it."
        )


def _checked(values: Any, dimensions: tuple[int, ...]) -> Rows:
    try:
        posteriors = np.asarray(values, dtype=np.float32)
    except (TypeError, ValueError):
        raise InputError("Posteriors must be numbers, in samples of one size.") from None
    if posteriors.size == 0:
        raise InputError("The sample is empty: it needs at least one row of posteriors.")
    if posteriors.ndim not in dimensions:
        raise InputError(
            f"Posteriors need one column a class, but their shape is {posteriors.shape}."
        )
    with suppress(InputError):  # mending copies the rows, which few pools need
        return GivenPosteriors().encode(posteriors)
    return GivenPosteriors().encode(unrounded(posteriors))


def _checked_indices(values: Any, rows: int) -> np.ndarray:
    try:
        indices = np.asarray(values)
    except ValueError:
        raise InputError("The samples in indices must all have one size.") from None
    if indices.size == 0:
        raise InputError("The sample is empty: indices name no row.")
    if indices.dtype.kind not in "iu" or indices.ndim not in (1, 2):
        raise InputError("indices must be whole numbers, of shape (samples, n).")
    if indices.min() < 0 or indices.max() >= rows:
        raise InputError(f"indices must lie from 0 to {rows - 1}, the rows of the pool.")
    return indices
