"""A method fitted to a user's data, and the recipe that fits it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qbench.documents import Documents, kind_of
from qbench.files.columns import Columns
from qbench.files.labels import check_class_sizes, number_labels
from qbench.inference.drift import Profile
from qbench.inference.model_file import read_model
from qbench.methods import registry
from qbench.methods.fitting import Bagging, fit_labelled
from qbench.methods.plugins import load_plugins
from qbench.methods.settings import checked_value
from qbench.methods.task import BagTask, Model, Task, Training
from qbench.notices import InputError, note
from qbench.runtime import keep_compiled_code
from qbench.storable import storable

OnEpoch = Callable[[int, int, float], None]

UNLIKE = "looks unlike any mixture of the training classes, so no estimate of it can be trusted"
_DEFAULT_BAGS = Bagging(16, "random")


@storable("fitted")
@dataclass(frozen=True)
class Fitted:
    """All that a model file holds."""

    method: str
    encoder: str | None
    settings: dict[str, Any]
    seed: int
    classes: list[Any]
    document_shape: tuple[int, ...]  # empty for text
    model: Model
    profile: Profile
    columns: Columns | None = None  # where the documents stood, if they came from a table

    def encode(self, documents: Documents) -> Any:
        if documents.shape[1:] != self.document_shape:
            wanted, given = (
                f"rows of shape {shape}" if shape else "text"
                for shape in (self.document_shape, documents.shape[1:])
            )
            raise InputError(f"The model was fitted on {wanted}, but was given {given}.")
        return self.model.encode(documents)

    def shares(self, rows: Any, members: np.ndarray) -> np.ndarray:
        estimated = self.model.aggregate(rows, members[None])[0]
        if not np.isfinite(estimated).all():
            raise InputError("The model overflows on these documents. Check their units.")
        return estimated

    def labels(self, rows: Any) -> np.ndarray:
        if (numbers := self.model.label(rows)) is None:
            raise InputError(f"{self.method} estimates shares without labelling documents.")
        return np.asarray(self.classes)[numbers]


@dataclass(frozen=True)
class Recipe:
    """A method and the user's choices for it, checked as far as they can be without data."""

    method: registry.Method
    encoder: str | None
    seed: int
    preset: str | None
    chosen: dict[str, Any]

    @classmethod
    def of(
        cls, name: str, encoder: str | None, seed: int, preset: str | None, chosen: dict[str, Any]
    ) -> "Recipe":
        load_plugins()
        method = registry.method_named(name)
        registry.check_choices([encoder], preset)
        possible = [encoder] if encoder in method.encoders else method.encoders or [None]
        registry.check_setting_names(chosen, (n for e in possible for n in method.defaults(e)))
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31 - 2:
            raise InputError(f"The seed must be a whole number from 0 to 2 billion, not {seed!r}.")
        if encoder is not None and not method.encoders:
            note(f"{method.name} makes its own features, so the encoder {encoder} is not used.")
        return cls(
            method, encoder, int(seed), preset, {n: checked_value(n, v) for n, v in chosen.items()}
        )

    def fit(
        self, documents: Documents, names: Any, on_epoch: OnEpoch = Training.on_epoch
    ) -> Fitted:
        classes, labels, kept = number_labels(names)
        _check_lengths(documents, kept, "labels")
        check_class_sizes(labels, classes)
        task = Task(
            labels=labels, **self._training(documents[np.flatnonzero(kept)], len(classes), on_epoch)
        )
        model = fit_labelled(self.method, task, _DEFAULT_BAGS if self.method.from_bags else None)
        return self._fitted(task, classes, model, labels)

    def fit_bags(
        self,
        documents: Documents,
        bag_of_row: np.ndarray,
        shares: np.ndarray,
        classes: list[Any],
        on_epoch: OnEpoch = Training.on_epoch,
    ) -> Fitted:
        if not self.method.from_bags:
            raise InputError(
                f"{self.method.name} needs labels. To learn from bags, use llp-rf-warm."
            )
        _check_lengths(documents, bag_of_row, "bag ids")
        if len(bag_of_row) < 2:
            raise InputError("Learning from bags needs two or more documents.")
        task = BagTask(
            bag_of_row=bag_of_row,
            shares=shares,
            **self._training(documents, len(classes), on_epoch),
        )
        keep_compiled_code()
        return self._fitted(task, classes, self.method.fit(task), np.zeros_like(bag_of_row))

    def _training(self, documents: Documents, n_classes: int, on_epoch: OnEpoch) -> dict[str, Any]:
        self.method.check_classes(n_classes)
        encoder = self.method.encoder_for(kind_of(documents), self.encoder, self.preset)
        settings = self.method.resolved(encoder, self.preset, self.chosen)
        registry.check_setting_names(self.chosen, settings)
        common = {"encoder": encoder, "settings": settings, "seed": self.seed, "on_epoch": on_epoch}
        return common | {"documents": documents, "n_classes": n_classes}

    def _fitted(
        self, task: Training, classes: list[Any], model: Model, labels: np.ndarray
    ) -> Fitted:
        if model.account():
            note(model.account())
        profile = Profile.fit(task.documents, labels, model.held_out(), self.seed)
        shape = tuple(task.documents.shape[1:])
        return Fitted(
            self.method.name, task.encoder, task.settings, self.seed, classes, shape, model, profile
        )


def read_fitted(path: Path) -> Fitted:
    keep_compiled_code()
    fitted = read_model(path)
    if not isinstance(fitted, Fitted):
        raise InputError(f"{path} is not a qbench model.")
    return fitted


def _check_lengths(documents: Documents, values: np.ndarray, what: str) -> None:
    if documents.shape[0] != len(values):
        raise InputError(f"There are {documents.shape[0]:,} documents but {len(values):,} {what}.")
