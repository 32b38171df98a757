"""A method fitted to a user's data, and the recipe that fits it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.documents import Documents, is_mixed
from qbench.base.notices import InputError, listed, note, warn
from qbench.base.runtime import keep_compiled_code
from qbench.base.storable import storable
from qbench.data.dataset import GivenSamples
from qbench.estimation.drift import Profile
from qbench.estimation.model_file import read_model
from qbench.files.columns import Columns
from qbench.files.labels import check_class_sizes, number_labels, order_of
from qbench.methods import registry
from qbench.methods.contracts import Rows, Shares
from qbench.methods.method import Method
from qbench.methods.pipeline import Bagging, Pipeline, fit_pipeline, with_held_bags
from qbench.methods.plugins.loading import load_plugins
from qbench.methods.settings import Settings
from qbench.methods.tasks import BagTask, OnEpoch, Task, Training
from qbench.methods.tuning import Grid, applying, checked_grid, fit_tuned
from qbench.sampling.samples import Batch

UNLIKE = "looks unlike any mixture of the training classes, so no estimate of it can be trusted"
GUESS = "On held-out data this model was no better than guessing, so its shares are a guess."
_DEFAULT_BAGS = Bagging(16, "random")


@storable("fitted")
@dataclass(frozen=True)
class Fitted:
    """All that a model file holds."""

    method: str
    encoder: str | None
    settings: Settings
    seed: int
    classes: list[Any]
    document_shape: tuple[int, ...]  # empty for text
    model: Pipeline
    profile: Profile | None  # None for a user's own posteriors
    columns: Columns | None = None  # where the documents stood, if they came from a table
    on_fewer_columns: list["Fitted"] = field(default_factory=list)

    def serving(self, table: pd.DataFrame | None, text: str | None = None) -> "Fitted":
        """Itself, or its fit to fewer columns where the new documents lack some."""
        if self.columns is None:
            return self
        header = pd.DataFrame(columns=self.columns.texts) if table is None else table
        if missing := self.columns.with_text(text).missing_from(header):
            for other in self.on_fewer_columns:
                if other.columns and not other.columns.with_text(text).missing_from(header):
                    warn(
                        f"The new data lacks {listed(missing)}, so the estimates come from a fit "
                        f"to {listed(other.columns.names)} alone."
                    )
                    return other
        return self

    def encode(self, documents: Documents) -> Rows:
        if self.columns and self.columns.is_mixed and not is_mixed(documents):
            raise InputError(
                f"The model needs a table with the columns {listed(self.columns.names)}."
            )
        if documents.shape[1:] != self.document_shape:
            wanted, given = (
                f"rows of shape {shape}" if shape else "text"
                for shape in (self.document_shape, documents.shape[1:])
            )
            raise InputError(f"The model was fitted on {wanted}, but was given {given}.")
        return self.model.encode(documents)

    def shares(self, rows: Rows, batches: Iterable[Batch]) -> Shares:
        estimated = self.model.aggregate_all(rows, batches)
        if not np.isfinite(estimated).all():
            raise InputError("The model overflows on these documents. Check their units.")
        return estimated

    def binned(self, documents: Documents, rows: Rows) -> np.ndarray:
        return self.profile.binned(documents, rows) if self.profile else np.empty((len(rows), 0))

    def is_unlike(self, binned: np.ndarray) -> bool:
        return self.profile is not None and self.profile.is_unlike(binned)

    def labels(self, rows: Rows) -> np.ndarray:
        if (numbers := self.model.label(rows)) is None:
            raise InputError(f"{self.method} estimates shares without labelling documents.")
        return np.asarray(self.classes)[numbers]


@dataclass(frozen=True)
class Recipe:
    """A method and the user's choices for it, checked as far as they can be without data."""

    method: Method
    encoder: str | None
    seed: int
    preset: str | None
    chosen: Mapping[str, object]
    tune: Grid = field(default_factory=dict)
    development: GivenSamples | None = None

    @classmethod
    def of(
        cls,
        name: str,
        encoder: str | None,
        seed: int,
        preset: str | None,
        chosen: Mapping[str, object],
        tune: Grid | None = None,
    ) -> "Recipe":
        load_plugins()
        method = registry.method_named(name)
        registry.check_choices([encoder], preset)
        possible = [encoder] if encoder in method.encoders else method.encoders or [None]
        accepted = (name for own in possible for name in method.parts(own, chosen).settings)
        grid = checked_grid({} if tune is None else tune, chosen)
        registry.check_setting_names([*chosen, *grid], accepted)
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31 - 2:
            raise InputError(f"The seed must be a whole number from 0 to 2 billion, not {seed!r}.")
        if encoder is not None and not method.encoders:
            note(f"{method.name} makes its own features, so the encoder {encoder} is not used.")
        return cls(method, encoder, int(seed), preset, chosen, grid)

    def fit(
        self,
        documents: Documents,
        names: Any,
        groups: np.ndarray | None = None,
        order: Sequence[str] = (),
        on_epoch: OnEpoch = Training.on_epoch,
    ) -> Fitted:
        order = order_of(names, order)
        classes, labels, kept = number_labels(names, order)
        if groups is not None:
            _check_lengths(documents, groups, "groups")
        _check_lengths(documents, kept, "labels")
        check_class_sizes(labels, classes)
        own = documents[np.flatnonzero(kept)]
        task = Task(
            groups=None if groups is None else groups[kept],
            ordered=bool(order),
            documents=own,
            labels=labels,
            n_classes=len(classes),
            seed=self.seed,
            on_epoch=on_epoch,
        )
        return self._fitted(
            _DEFAULT_BAGS.hiding_labels(task) if self.method.from_bags else task, classes, labels
        )

    def fit_bags(
        self,
        documents: Documents,
        bag_of_row: np.ndarray,
        shares: np.ndarray,
        classes: list[Any],
        on_epoch: OnEpoch = Training.on_epoch,
        intervals: bool = True,
    ) -> Fitted:
        if not self.method.from_bags:
            raise InputError(f"{self.method.name} needs labels. To learn from bags, use llp-auto.")
        _check_lengths(documents, bag_of_row, "bag ids")
        if len(bag_of_row) < 2:
            raise InputError("Learning from bags needs two or more documents.")
        task = BagTask(
            documents=documents,
            bag_of_row=bag_of_row,
            shares=shares,
            n_classes=len(classes),
            seed=self.seed,
            on_epoch=on_epoch,
        )
        return self._fitted(task, classes, np.zeros_like(bag_of_row), intervals)

    def _fitted(
        self,
        task: Task | BagTask,
        classes: list[Any],
        labels: np.ndarray,
        holds_bags_out: bool = False,
    ) -> Fitted:
        self.method.check_classes(len(classes))
        encoder = self.method.encoder_for(task.documents, self.encoder, self.preset)
        parts = self.method.parts(encoder, self.chosen, self.preset)
        registry.check_setting_names([*self.chosen, *self.tune], parts.settings)
        grid = applying(self.tune, parts)
        if isinstance(task, Task):
            model = fit_tuned(parts, grid, task, self.development)
        else:
            model = fit_pipeline(parts, task)
            model = with_held_bags(model, parts, task) if holds_bags_out else model
        if model.is_guess and self.method.family != "guess":
            warn(GUESS)
        groups = task.groups if isinstance(task, Task) else None
        profile = Profile.fit(task.documents, labels, groups, model.validation, self.seed)
        shape = tuple(task.documents.shape[1:])
        return Fitted(
            self.method.name,
            encoder,
            parts.settings | model.tuned,
            self.seed,
            classes,
            shape,
            model,
            profile,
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
