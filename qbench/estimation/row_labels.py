"""The table of `--labels`: each row's label, whose label it is, and what identifies the row."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.base.documents import Documents, are_image_files
from qbench.base.notices import listed, muted, note, warn
from qbench.files.columns import find
from qbench.files.folders import files_under
from qbench.files.label_sets import NO_LABEL
from qbench.files.roles import id_column, image_column
from qbench.files.tables import column_key
from qbench.files.unlabelled import tables_of
from qbench.files.values import as_strings
from qbench.methods.contracts import EncodedRows
from qbench.model.fitted import Fitted
from qbench.model.new_data import DataFiles, NewData
from qbench.model.several_labels import SeveralLabels

_OWN_COLUMNS = ("file", "row", "label", "probability", "source", "model_label")


@dataclass
class RowFacts:
    """What is kept of the data as its chunks pass. Rows are numbered from 0, over all files."""

    fitted: Fitted
    data: DataFiles
    audit_labels: pd.Series = field(default_factory=lambda: pd.Series(dtype=int))  # by row
    model_labels: list[np.ndarray] = field(default_factory=list)
    typed_labels: list[pd.Series] = field(default_factory=list)
    ids: list[pd.DataFrame] = field(default_factory=list)
    id_names: dict[str, str] = field(default_factory=dict)  # as first spelled, by key

    def add(self, documents: Documents, rows: EncodedRows, table: pd.DataFrame | None) -> None:
        first = sum(map(len, self.model_labels))
        # A method that cannot label is refused here, on the first chunk.
        self.model_labels.append(self.fitted.labels(rows))
        if table is None:
            return
        table = table.set_axis(pd.RangeIndex(first, first + len(table)))
        ids = {}
        image = self._image_column(table) if are_image_files(documents) else None
        if name := self._id_column(table, [*self._read, *filter(None, [image])]):
            ids[name] = as_strings(table[name])
        if image and any(paths := table[image].map(_path_in)):
            ids[image] = paths
        named = {self.id_names.setdefault(column_key(name), name): ids[name] for name in ids}
        self.ids.append(pd.DataFrame(named, table.index))
        if name := _first_of(self._with_role("label") or ["label"], table, self._read):
            self.typed_labels.append(as_strings(table[name]))

    @property
    def _read(self) -> list[str]:
        """The columns that the model reads."""
        columns = self.fitted.columns
        named = filter(None, [self.data.asked.text, self.data.asked.image, self.data.weight])
        return [*named, *(columns.names if columns else ())]

    def _with_role(self, wanted: str) -> list[str]:
        roles = self.fitted.columns.roles if self.fitted.columns else {}
        return [name for name, role in roles.items() if role == wanted]

    def _id_column(self, table: pd.DataFrame, read: list[str]) -> str | None:
        """A few rows may not show which column holds ids, so earlier files and training help."""
        if self.data.id_column:
            return find(table, self.data.id_column, "--id-column")
        return (
            _first_of(list(self.id_names), table, read)
            or id_column(table, read + self.data.beside)
            or id_column(table, read)
            or _first_of([*self._with_role("id"), "id"], table, read)
        )

    def _image_column(self, table: pd.DataFrame) -> str | None:
        trained = self.fitted.columns.image if self.fitted.columns else None
        if name := self.data.asked.image or trained:
            return find(table, name, "--image-column")
        return image_column(table, self.data.asked)


def labels_table(encoded: NewData, facts: RowFacts) -> pd.DataFrame:
    """Return a row for each document, numbered from 1 in each file without its empty rows.

    Where the audit or the data has labels, those take the place of the model's, and the columns
    `source` and `model_label` are added. `probability` is always the model's, of `label`.
    """
    fitted = facts.fitted
    names, sizes = zip(*encoded.files, strict=True)
    model_labels = np.concatenate(facts.model_labels).astype(object)
    table = pd.DataFrame(
        {
            "file": np.repeat(np.array(names, dtype=object), sizes),
            "row": np.concatenate([np.arange(1, size + 1) for size in sizes]),
            "label": pd.Series(model_labels, dtype=object, copy=True),
        }
    )
    typed = _typed_labels(facts)
    given = pd.concat([typed.drop(facts.audit_labels.index, errors="ignore"), facts.audit_labels])
    if (scores := fitted.posteriors(encoded.rows)) is not None:
        probability = scores.max(axis=1)
        probability[given.index] = scores[given.index, given.to_numpy()]
        table["probability"] = probability.astype(float).round(4)
    for name, cells in _identifiers(facts, sizes).items():
        table["id" if name in _OWN_COLUMNS and "id" not in table else _apart(str(name))] = cells
    if len(given):
        table.loc[given.index, "label"] = _names_of(given.to_numpy(), fitted)
        table["source"] = "model"
        table.loc[typed.index, "source"] = "file"
        table.loc[facts.audit_labels.index, "source"] = "audit"
        table["model_label"] = model_labels
        note(
            f"{len(given):,} of {len(table):,} rows keep the label that they were given. The "
            "column 'model_label' has the model's."
        )
    return table


def _typed_labels(facts: RowFacts) -> pd.Series:
    """Return the numbers of the labels in the data's own label column, by row."""
    if not facts.typed_labels:
        return pd.Series(dtype=int)
    cells = pd.concat(facts.typed_labels)
    numbers, is_unknown = facts.fitted.numbered(cells)
    if is_unknown.any():
        warn(
            f"{is_unknown.sum():,} labels in the data, such as "
            f"{listed(cells[is_unknown].unique()[:3])}, are none of the classes, so --labels gives "
            "those rows the model's label."
        )
    return pd.Series(numbers, cells.index)[(numbers >= 0) & ~is_unknown]


def _names_of(numbers: np.ndarray, fitted: Fitted) -> np.ndarray:
    """The inverse of `fitted.numbered`."""
    if not isinstance(fitted, SeveralLabels):
        return fitted.class_array[numbers].astype(object)
    has = (numbers[:, None] >> np.arange(len(fitted.classes))) & 1 == 1
    joined = [fitted.separator.join(fitted.class_array[row]) or NO_LABEL for row in has]
    return np.array(joined, object)


def _identifiers(facts: RowFacts, sizes: tuple[int, ...]) -> pd.DataFrame:
    """Return the tables' ids and image paths, and the path of each file in a folder."""
    parts = list(facts.ids)
    for path, end, size in zip(facts.data.paths, np.cumsum(sizes), sizes, strict=True):
        with muted():
            if isinstance(path, Path) and path.is_dir() and not tables_of(path):
                files = [file.as_posix() for file in files_under(path)]
                parts.append(pd.DataFrame({"path": files}, pd.RangeIndex(end - size, end)))
    return pd.concat(parts) if parts else pd.DataFrame()


def _apart(name: str) -> str:
    return f"{name} in the file" if name in _OWN_COLUMNS else name


def _path_in(cell: object) -> str:
    """An image's cell holds a path, its bytes, or both as the Hugging Face hub stores them."""
    path = cell.get("path") if isinstance(cell, dict) else cell
    return str(path) if isinstance(path, str | Path) else ""


def _first_of(names: list[str], table: pd.DataFrame, but: list[str]) -> str | None:
    """Return the first of these columns that the table has, as it spells it."""
    spelling = {column_key(name): name for name in table}
    for name in but:
        spelling.pop(column_key(name), None)
    return next((spelling[key] for key in map(column_key, names) if key in spelling), None)
