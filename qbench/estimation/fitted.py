"""A method fitted to a user's data."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.documents import Documents, is_mixed
from qbench.base.notices import InputError, listed, warn
from qbench.base.runtime import keep_compiled_code
from qbench.base.storable import storable
from qbench.estimation.drift import Profile
from qbench.estimation.model_file import read_model
from qbench.files.columns import Columns
from qbench.methods.contracts import Rows, Shares
from qbench.methods.pipeline import Pipeline
from qbench.methods.settings import Settings
from qbench.sampling.samples import Batch

UNLIKE = "looks unlike any mixture of the training classes, so no estimate of it can be trusted"
GUESS = "On held-out data this model was no better than guessing, so its shares are a guess."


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

    @property
    def class_array(self) -> np.ndarray:
        """NumPy would turn numbers that stand beside texts into texts."""
        are_alike = len({isinstance(name, str) for name in self.classes}) == 1
        return np.array(self.classes, None if are_alike else object)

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
        rows = self.model.without_sketch(rows)
        return self.profile.binned(documents, rows) if self.profile else np.empty((len(rows), 0))

    def is_unlike(self, binned: np.ndarray) -> bool:
        return self.profile is not None and self.profile.is_unlike(binned)

    def labels(self, rows: Rows) -> np.ndarray:
        if (numbers := self.model.label(rows)) is None:
            raise InputError(f"{self.method} estimates shares without labelling documents.")
        return self.class_array[numbers]


def read_fitted(path: Path) -> Fitted:
    keep_compiled_code()
    fitted = read_model(path)
    if not isinstance(fitted, Fitted):
        raise InputError(f"{path} is not a qbench model.")
    return fitted
