"""A method and a user's choices for it, and its fit to the user's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from qbench.base.documents import Documents
from qbench.base.notices import InputError, note, warn
from qbench.data.dataset import GivenSamples
from qbench.estimation.drift import Profile
from qbench.estimation.fitted import GUESS, Fitted, as_profiled
from qbench.estimation.trained import Trained
from qbench.files.labels import check_class_sizes, number_labels, order_of
from qbench.methods import registry
from qbench.methods.fitting import Bagging, fit_method
from qbench.methods.method import Method
from qbench.methods.plugins.loading import load_plugins
from qbench.methods.tasks import BagTask, OnEpoch, Task, Training
from qbench.methods.tuning import Grid, applying, checked_grid

_DEFAULT_BAGS = Bagging(16, "random")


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
    on_epoch: OnEpoch = Training.on_epoch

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
        accepted = (name for each in possible for name in method.parts(each, chosen).settings)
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
    ) -> Fitted:
        order = order_of(names, order)
        classes, labels, kept = number_labels(names, order)
        if groups is not None:
            _check_lengths(documents, groups, "groups")
        _check_lengths(documents, kept, "labels")
        check_class_sizes(labels, classes)
        groups = None if groups is None else groups[kept]
        task = self.task(documents[np.flatnonzero(kept)], labels, groups, bool(order))
        return self.fit_task(task, classes, labels)

    def task(
        self, documents: Documents, labels: np.ndarray, groups: np.ndarray | None, ordered: bool
    ) -> Task:
        """Every class has a row."""
        return Task(
            groups=groups,
            ordered=ordered,
            documents=documents,
            labels=labels,
            n_classes=int(labels.max()) + 1,
            seed=self.seed,
            on_epoch=self.on_epoch,
        )

    def fit_bags(
        self,
        documents: Documents,
        bag_of_row: np.ndarray,
        shares: np.ndarray,
        classes: list[Any],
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
            on_epoch=self.on_epoch,
        )
        return self.fit_task(task, classes, np.zeros_like(bag_of_row), intervals)

    def fit_task(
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
        model = fit_method(parts, task, grid, self.development, _DEFAULT_BAGS, holds_bags_out)
        if model.is_guess and self.method.family != "guess":
            warn(GUESS)
        groups = task.groups if isinstance(task, Task) and not self.method.from_bags else None
        held = model.validation and model.validation.without_sketch
        profile = Profile.fit(as_profiled(task.documents, model), labels, groups, held, self.seed)
        settings, shape = parts.settings | model.tuned, tuple(task.documents.shape[1:])
        known = (labels, task.groups) if isinstance(task, Task) else (None, task.bag_of_row)
        fields = self.method.name, encoder, settings, self.seed, classes, shape, model, profile
        trained = Trained.of(task.documents, *known)
        return Fitted(*fields, trained=trained, white=_white_in(task.documents))


def _white_in(documents: Documents) -> float:
    """Return the value of white in arrays of images, to which image files must be scaled."""
    brightest = documents.max() if documents.ndim > 2 else 255
    return 1.0 if brightest <= 1 else 255.0 if brightest <= 255 else 65535.0


def _check_lengths(documents: Documents, values: np.ndarray, what: str) -> None:
    if documents.shape[0] != len(values):
        raise InputError(f"There are {documents.shape[0]:,} documents but {len(values):,} {what}.")
