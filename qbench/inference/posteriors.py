"""Quantify with the posteriors of a classifier that the user already has."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from qbench.files.labels import check_class_sizes, number_labels, number_test_labels
from qbench.methods import registry
from qbench.methods.aggregators import Aggregator, Validation
from qbench.methods.classified import warn_if_uninformative
from qbench.notices import InputError, listed, warn
from qbench.runtime import keep_compiled_code


@dataclass(frozen=True)
class PosteriorQuantifier:
    classes_: np.ndarray
    _aggregator: Aggregator

    def predict(self, posteriors: Any, indices: Any = None) -> np.ndarray:
        """Class shares of one sample or of many.

        (n, classes) gives (classes,), and (samples, n, classes) gives (samples, classes). With
        `indices` (samples, n), `posteriors` is a pool (rows, classes) that they point into.
        """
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
        shares = self._aggregator.aggregate(pool, np.atleast_2d(indices))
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
    """Calibrate a method on posteriors of documents that the classifier did not train on.

    Columns follow `classes`, or else the sorted labels, as scikit-learn's `classes_` do. `prior` is
    the class shares of the classifier's training rows; by default, those of the validation labels.
    """
    entry = registry.method_named(method)
    usable = [
        m.name for m in registry.METHODS.values() if m.arguments.get("loss") == "cross-entropy"
    ]
    if entry.name not in usable:
        raise InputError(
            f"{entry.name} does not work from posteriors. Use one of {listed(usable, 12)}."
        )
    registry.check_setting_names(settings, entry.settings)
    posteriors = _checked(validation_posteriors, (2,))
    if classes is None:
        # Python's order, not that of `number_labels`: "10" and "Z" sort before "2" and "a".
        classes = sorted(number_labels(validation_labels)[0])
    if len(classes) != posteriors.shape[1]:
        raise InputError(
            f"The posteriors have {posteriors.shape[1]} columns, but the validation labels have "
            f"the classes {listed(classes)}. Every class needs validation rows."
        )
    labels, kept = number_test_labels(validation_labels, list(classes))
    if len(kept) != len(posteriors):
        raise InputError(
            f"There are {len(posteriors):,} rows of posteriors but {len(kept):,} labels."
        )
    entry.check_classes(len(classes))
    check_class_sizes(labels, list(classes))
    shares = None if prior is None else _checked_prior(prior, list(classes))
    validation = Validation(posteriors[kept], labels, np.ones(len(labels)), shares)
    if prior is None and entry.name == "emq":
        _warn_if_prior_differs(validation)
    warn_if_uninformative(validation)
    keep_compiled_code()
    aggregator = entry.calibrate(validation, entry.resolved(None, None, settings))
    return PosteriorQuantifier(np.asarray(classes), aggregator)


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
    gaps = validation.posteriors - np.eye(validation.n_classes)[validation.labels]
    noise = gaps.std(axis=0) / np.sqrt(len(gaps))
    if (np.abs(gaps.mean(axis=0)) > np.maximum(3.5 * noise, 0.01)).any():
        means, shares = (
            validation.posteriors.mean(axis=0, dtype=float),
            validation.class_weights / len(gaps),
        )
        warn(
            f"The validation posteriors average {means.round(3).tolist()[:10]}, but the labels' "
            f"shares are {shares.round(3).tolist()[:10]}. If the classifier was trained at other "
            "shares, give them as prior=; or use emq-bcts, which calibrates it."
        )


def _checked(values: Any, dimensions: tuple[int, ...]) -> np.ndarray:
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
    proper = np.abs(np.einsum("...c->...", posteriors) - 1) < 0.01
    if not proper.all() or posteriors.min() < 0:
        *sample, row = np.argwhere(~proper | (posteriors < 0).any(axis=-1))[0]
        place = f"Row {row} of sample {sample[0]}" if sample else f"Row {row}"
        raise InputError(
            f"{place} (counting from 0) is {posteriors[(*sample, row)].tolist()[:10]}. Posteriors "
            "must be probabilities that sum to 1, with no NaN."
        )
    return posteriors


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
