"""The Python interface to any method: fit, predict, save and load."""

from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qbench.base.documents import Documents
from qbench.base.notices import InputError, warn
from qbench.estimation.bag_shares import numbered_bags
from qbench.estimation.fitted import GUESS, UNLIKE, Fitted
from qbench.estimation.frames import as_table, new_documents, training_documents
from qbench.estimation.model_file import write_model
from qbench.estimation.recipe import Recipe
from qbench.files.groups import Grouping
from qbench.methods.settings import Settings
from qbench.methods.tuning import Grid
from qbench.sampling.samples import Samples, checked_samples
from qbench.uncertainty.choosing import check_level, errors_of

if TYPE_CHECKING:
    from sklearn.utils import Tags


class Quantifier:
    """Estimates class shares. Make one with `qbench.quantifier` or `qbench.load`."""

    def __init__(self, recipe: Recipe, state: Fitted | None = None) -> None:
        self._recipe, self._state = recipe, state

    @property
    def _fitted(self) -> Fitted:
        if self._state is None:
            raise InputError("The quantifier is not fitted yet. Call fit or fit_bags first.")
        return self._state

    @property
    def classes_(self) -> np.ndarray:
        """The classes, in the order of the shares."""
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
        """The arguments of `qbench.quantifier` that make it, with the settings that were given."""
        recipe = self._recipe
        named = {"encoder": recipe.encoder, "seed": recipe.seed, "preset": recipe.preset}
        tuned = {"tune": recipe.tune} if recipe.tune else {}
        return {"method": recipe.method.name, **named, **tuned, **recipe.chosen}

    def set_params(self, **params: Any) -> Self:
        """Change some of those arguments. It must then be fitted again."""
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

    def fit(self, X: Any, y: Any, *, groups: ArrayLike | None = None) -> Self:
        """Learn from labelled documents. A label-proportion method gets random bags of 16.

        `groups` names each document's real group, such as its topic or day: validation then holds
        whole groups out. An ordered Categorical as `y` makes the classes ordered.
        """
        if groups is not None and np.ndim(groups) != 1:
            raise InputError("groups must be one value a document.")
        named = None if groups is None else Grouping("").of_rows(pd.Series(groups))
        documents, columns = training_documents(X)
        self._state = replace(self._recipe.fit(documents, y, named), columns=columns)
        return self

    def fit_bags(
        self, X: Any, bag_ids: Any, shares: Any, *, intervals: bool = True
    ) -> "Quantifier":
        """Learn from bags whose class shares are known.

        `shares` maps each bag to its shares (a sequence, or a mapping from class to share), or is
        a DataFrame indexed by bag, or an array whose row i belongs to bag i. Intervals take three
        more fits, on which bags are held out.
        """
        documents, columns = training_documents(X)
        fitted = self._recipe.fit_bags(
            documents, *numbered_bags(bag_ids, shares), intervals=intervals
        )
        self._state = replace(fitted, columns=columns)
        return self

    def predict(
        self, X: Any, *, weights: ArrayLike | None = None, survey_weights: ArrayLike | None = None
    ) -> np.ndarray:
        """The class shares of the documents, taken as one sample: (classes,)."""
        return self._estimate(X, weights, survey_weights)[2]

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        *,
        weights: ArrayLike | None = None,
        survey_weights: ArrayLike | None = None,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(shares, lower, upper). Unless fitted with groups, the bounds leave out drift."""
        check_level(level)
        fitted, sample, shares = self._estimate(X, weights, survey_weights)
        if (errors := errors_of(fitted.model, fitted.seed)) is None:
            raise InputError(f"{fitted.method} has no held-out rows or bags, so no intervals.")
        size = sample.sizes.round().astype(int)
        if size[0] > 1.5 * (effective := sample.effective_sizes[0]):
            warn(
                f"Whole weights count as copies, so the interval is that of {size[0]:,} rows. As "
                f"survey_weights=, which is how --weight-column reads them, they are worth "
                f"{effective:,.0f}."
            )
        lower, upper = errors.intervals(shares[None], size, level)
        return shares, lower[0], upper[0]

    def predict_labels(self, X: Any) -> np.ndarray:
        """Each document's class, for methods that classify."""
        fitted, documents = self._reading(X)
        return fitted.labels(fitted.encode(documents))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file, which `qbench.load` and `qbench predict` open."""
        write_model(self._fitted, Path(path))

    def _reading(self, X: object) -> tuple[Fitted, Documents]:
        table = as_table(X, self._fitted.columns)
        fitted = self._fitted.serving(table)
        return fitted, new_documents(X, table, fitted.columns)

    def _estimate(
        self, X: object, weights: ArrayLike | None, survey_weights: ArrayLike | None
    ) -> tuple[Fitted, Samples, np.ndarray]:
        fitted, documents = self._reading(X)
        sample = checked_samples(np.arange(documents.shape[0]), weights, survey_weights)
        rows = fitted.encode(documents)
        if fitted.is_unlike(fitted.binned(documents, rows)[sample.weights[0] > 0]):
            warn(f"The sample {UNLIKE}.")
        if fitted.model.is_guess and self._recipe.method.family != "guess":
            warn(GUESS)
        return fitted, sample, fitted.shares(rows, [(np.arange(1), sample)])[0]


def quantifier(
    method: str = "auto",
    encoder: str | None = None,
    seed: int = 0,
    preset: str | None = None,
    tune: Grid | None = None,
    **settings: Any,
) -> Quantifier:
    """An unfitted quantifier. `settings` are those of `--set`, such as `epochs=20`.

    `tune` maps settings to the values to choose among on validation samples.
    """
    return Quantifier(Recipe.of(method, encoder, seed, preset, settings, tune))
