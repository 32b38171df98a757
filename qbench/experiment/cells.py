"""The units of a run, and the events that a job emits. All cross process boundaries.

A `Cell` is one method with its settings on one `Split` under one protocol, and gives one result
file. A `Job` is the cells that share a trained representation.
"""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from qbench.base.documents import content_hash
from qbench.base.notices import InputError
from qbench.data.dataset import Dataset, GivenSamples
from qbench.experiment.store import cell_path
from qbench.methods.plugins.loading import PluginFile
from qbench.methods.settings import Settings, identifying
from qbench.sampling.splits import fold_of_group, fold_of_row, renumbered, subset, with_noise

# Later than result format 2. They enter an id and `params` only when used, so older ids stand.
_OF_A_SPLIT = ("label_noise", "hidden_class", "holds_rows_out")
_OF_A_CELL = ("uncertainty", "tune_for", "protocol_version", "development")
_HELD_OUT_ONE_IN = 5


@dataclass(frozen=True)
class Split:
    """Which rows train and which test."""

    dataset: Dataset = field(compare=False, repr=False)
    seed: int
    fold: int | None
    folds: int | None
    train_size: int | float | None
    row_limit: int | None  # the quick preset's; a share is a share of this
    label_noise: float = 0.0
    hidden_class: str | None = None
    holds_rows_out: bool = False  # whether random training rows stand in for the test set

    @property
    def hidden(self) -> int | None:
        return None if self.hidden_class is None else self.dataset.classes.index(self.hidden_class)

    @property
    def classes(self) -> tuple[str, ...]:
        """Those that training sees."""
        return tuple(name for name in self.dataset.classes if name != self.hidden_class)

    @property
    def development(self) -> GivenSamples | None:
        """Not with a hidden class, which the development samples would show to training."""
        return self.dataset.development if self.hidden is None else None

    def training_labels(self) -> np.ndarray:
        """As training sees them."""
        labels = self.dataset.train.labels[self.rows()[0]]
        labels = labels if self.hidden is None else renumbered(labels, self.hidden)
        return with_noise(labels, len(self.classes), self.label_noise, self.seed)

    def rows(self) -> tuple[np.ndarray, np.ndarray | None]:
        """(training rows, test rows) of `dataset.train`; no test rows if its test split serves."""
        labels = self.dataset.train.labels
        train = np.arange(len(labels))
        test = None
        if self.folds is not None:
            groups = self.dataset.train.groups
            deal, dealt = (fold_of_row, labels) if groups is None else (fold_of_group, groups)
            held = deal(dealt, self.folds, self.seed, "folds") == self.fold
            train = np.flatnonzero(~held)
            test = np.flatnonzero(held)
        elif self.holds_rows_out:
            held = fold_of_row(labels, _HELD_OUT_ONE_IN, self.seed, "held-out rows") == 0
            train = np.flatnonzero(~held)
            test = np.flatnonzero(held)
        train = train[labels[train] != self.hidden]
        available = min(len(train), self.row_limit or len(train))
        wanted = self.train_size or available
        if isinstance(wanted, float):
            wanted = max(1, round(wanted * available))
        if wanted > len(train):
            raise InputError(
                f"--train-size {wanted} is more than the {len(train):,} training rows. "
                "Write 1.0 for all of them."
            )
        return train[subset(labels[train], wanted, self.seed)], test

    def test_labels(self) -> np.ndarray:
        fixed = self.dataset.test
        if fixed and not self.holds_rows_out:
            return fixed.labels
        return self.dataset.train.labels[self.rows()[1]]

    def identity(self) -> dict[str, Any]:
        data = {"dataset": self.dataset.name, "content": self.dataset.fingerprint}
        return _without_unused(vars(self) | data)


@dataclass(frozen=True)
class Cell:
    """One result file's worth of work. Its id hashes all that could change the numbers."""

    split: Split
    method: str
    version: str
    encoder: str | None
    settings: Settings
    bag_size: int | None
    bags: str | None
    protocol: str
    sample_size: int  # 0 where each sample has its own
    repeats: int | None
    intervals: bool
    preset: str | None
    changed: tuple[str, ...]  # the settings that the user moved from their defaults
    training: str  # the same for cells that share a representation
    tune: dict[str, list] = field(default_factory=dict)
    source: dict[str, object] = field(default_factory=dict)  # flags that name data and plugins
    uncertainty: str | None = None  # None: the kind that suits the model
    tune_for: str | None = None
    protocol_version: str = ""
    development: str = ""  # a hash of the development samples, if they are trained on

    @cached_property
    def id(self) -> str:
        left_out = ("split", "changed", "training", "id", "tune", "source")
        fields = {name: value for name, value in vars(self).items() if name not in left_out}
        if self.tune:
            development = self.split.development
            fields["tune"] = self.tune, development and content_hash(development.shares)
        fields["settings"] = identifying(self.settings, self.changed)
        return _hashed(self.split.identity(), _without_unused(fields))

    @property
    def job_id(self) -> str:
        training = self.training + self.development
        return _hashed(self.split.identity(), training, self.bag_size, self.bags)

    @property
    def params(self) -> str:
        """The result column: the settings, and under "run" what the other columns leave unsaid."""
        split = self.split
        run = {"train_size": split.train_size, "row_limit": split.row_limit, "folds": split.folds}
        fields = {name: getattr(self, name) for name in ("repeats", "bags", "version", "changed")}
        fields |= {"tune": self.tune} if self.tune else {}
        fields |= _without_unused({name: getattr(split, name) for name in _OF_A_SPLIT})
        fields |= _without_unused({name: getattr(self, name) for name in _OF_A_CELL})
        # A user's protocol may draw samples of any size, so the column need not hold this one.
        fields |= {"sample_size": self.sample_size} if self.protocol_version else {}
        return json.dumps(self.settings | {"run": run | fields}, sort_keys=True)

    @property
    def title(self) -> str:
        split = self.split
        details = {name: self.settings[name] for name in self.changed} | {
            "bag size": self.bag_size,
            "train size": split.train_size,
            "label noise": split.label_noise or None,
            "without": split.hidden_class,
            "intervals": self.uncertainty,
            "fold": split.fold,
            "seed": split.seed,
        }
        method = f"{self.method} ({self.encoder})" if self.encoder else self.method
        said = ", ".join(f"{name} {value}" for name, value in details.items() if value is not None)
        return f"{method} on {split.dataset.name}, {said}"

    def path(self, folder: Path) -> Path:
        return cell_path(folder, self.method, self.split.dataset.name, self.id)


@dataclass(frozen=True)
class Job:
    """The cells that one worker runs in turn, so that they train once."""

    cells: tuple[Cell, ...]
    plugins: tuple[PluginFile, ...]
    device: str | None
    checkpoints: Path | None  # None: in the worker's own cache

    @property
    def id(self) -> str:
        return self.cells[0].job_id


def _without_unused(fields: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in fields.items() if v or k not in (*_OF_A_SPLIT, *_OF_A_CELL)}


def _hashed(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class Epoch(NamedTuple):
    job_id: str
    done: int
    total: int
    validation_error: float


class Notice(NamedTuple):
    level: str
    message: str


class Finished(NamedTuple):
    cell_id: str
    table: pa.Table


class Failed(NamedTuple):
    cell_id: str
    cause: str
    is_bad_input: bool


Event = Epoch | Notice | Finished | Failed
