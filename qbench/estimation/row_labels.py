"""The table of `--labels`: each row's label, whose label it is, and what identifies the row.

`NewData` keeps no cell of the user's table. So `RowFacts` notes the few that this table needs as
the chunks pass, and `labels_table` puts them together afterwards.
"""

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
from qbench.model.blind_spots import BlindSpots
from qbench.model.fitted import Fitted
from qbench.model.new_data import DataFiles, NewData
from qbench.model.several_labels import SeveralLabels
from qbench.model.unused_labels import first_present, label_column_in, trained_with_role

# A column of the data that has one of these names is renamed.
_OWN_COLUMNS = ("file", "row", "label", "probability", "source", "model_label", "unfamiliar")


@dataclass
class RowFacts:
    """What `--labels` keeps of the data. Rows are numbered from 0, over all files.

    Attributes:
        fitted, files: the model and the data.
        audit_labels: the numbers of the labels from `--audit`, indexed by row.
        model_labels: for each chunk, the model's labels.
        typed_labels: for each chunk that has a label column, its cells.
        ids: for each chunk of a table, its ids and the paths of its images.
        id_names: the names of those columns as they were first spelled, by `column_key`.
    """

    fitted: Fitted
    files: DataFiles
    audit_labels: pd.Series = field(default_factory=lambda: pd.Series(dtype=int))
    model_labels: list[np.ndarray] = field(default_factory=list)
    typed_labels: list[pd.Series] = field(default_factory=list)
    ids: list[pd.DataFrame] = field(default_factory=list)
    id_names: dict[str, str] = field(default_factory=dict)

    def add(self, documents: Documents, rows: EncodedRows, table: pd.DataFrame | None) -> None:
        """Take note of one chunk. This is the `on_chunk` of `new_data.read`."""
        first = sum(map(len, self.model_labels))
        # A method that cannot label is refused here, on the first chunk.
        self.model_labels.append(self.fitted.labels(rows))
        if table is None:
            return
        table = table.set_axis(pd.RangeIndex(first, first + len(table)))
        self.ids.append(self._ids_in(table, are_image_files(documents)))
        label_column = label_column_in(table, self.fitted, self._inputs)
        if label_column:
            self.typed_labels.append(as_strings(table[label_column]))

    def _ids_in(self, table: pd.DataFrame, has_images: bool) -> pd.DataFrame:
        """Return a chunk's column of ids and its column of image paths, as far as it has them."""
        image = self._image_column(table) if has_images else None
        found = {}
        if name := self._id_column(table, [*self._inputs, image] if image else self._inputs):
            found[name] = as_strings(table[name])
        if image:
            paths = table[image].map(_path_in)
            if any(paths):
                found[image] = paths
        # Files that spell a name differently still fill one column.
        named = {self.id_names.setdefault(column_key(name), name): found[name] for name in found}
        return pd.DataFrame(named, table.index)

    @property
    def _inputs(self) -> list[str]:
        """The columns that the estimate is made from, which hold neither ids nor labels."""
        columns = self.fitted.columns
        named = filter(None, [self.files.asked.text, self.files.asked.image, self.files.weight])
        return [*named, *(columns.names if columns else ())]

    def _id_column(self, table: pd.DataFrame, excluded: list[str]) -> str | None:
        """Return the column of ids. A few rows may not show it, so other files help."""
        if self.files.id_column:
            return find(table, self.files.id_column, "--id-column")
        return (
            first_present(list(self.id_names), table, excluded)
            or id_column(table, excluded + self.files.beside)
            or id_column(table, excluded)
            or first_present([*trained_with_role(self.fitted, "id"), "id"], table, excluded)
        )

    def _image_column(self, table: pd.DataFrame) -> str | None:
        trained = self.fitted.columns.image if self.fitted.columns else None
        if name := self.files.asked.image or trained:
            return find(table, name, "--image-column")
        return image_column(table, self.files.asked)


def labels_table(data: NewData, facts: RowFacts) -> pd.DataFrame:
    """Return a row for each document, numbered from 1 in each file without its empty rows.

    Where the audit or the data has labels, those take the place of the model's, and the columns
    `source` and `model_label` are added. `probability` is always the model's, of `label`. If
    some group holds rows unlike the training data, `unfamiliar` marks the likeliest of them.
    """
    fitted = facts.fitted
    names, sizes = zip(*data.files, strict=True)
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
    posteriors = fitted.posteriors(data.rows)
    if posteriors is not None:
        probability = posteriors.max(axis=1)
        probability[given.index] = posteriors[given.index, given.to_numpy()]
        table["probability"] = probability.astype(float).round(4)
    for name, cells in _identifiers(facts, sizes).items():
        table[_free_name(str(name), table)] = cells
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
    if (is_unfamiliar := _unfamiliar_rows(fitted, data)).any():
        table["unfamiliar"] = is_unfamiliar
    return table


def _unfamiliar_rows(fitted: Fitted, data: NewData) -> np.ndarray:
    """Mark each group's strangest rows, as many as it is estimated to have unfamiliar ones."""
    judge = BlindSpots(fitted)
    weights = data.row_weights
    is_unfamiliar = np.zeros(len(weights), bool)
    for members in data.members:
        rows = members[weights[members] > 0]
        spot = judge.of(data.measured[rows], data.gaps[rows], weights[rows])
        if spot and spot.unfamiliar:
            is_unfamiliar[rows[spot.unfamiliar.rows]] = True
    return is_unfamiliar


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
    """Return the labels that have these numbers. This is the inverse of `fitted.numbered`."""
    if not isinstance(fitted, SeveralLabels):
        return fitted.class_array[numbers].astype(object)
    # With several labels a row, bit k of the number says whether the row has class k.
    has_class = (numbers[:, None] >> np.arange(len(fitted.classes))) & 1 == 1
    joined = [fitted.separator.join(fitted.class_array[row]) or NO_LABEL for row in has_class]
    return np.array(joined, object)


def _identifiers(facts: RowFacts, sizes: tuple[int, ...]) -> pd.DataFrame:
    """Return the tables' ids and image paths, and the path of each file in a folder."""
    parts = list(facts.ids)
    for path, end, size in zip(facts.files.paths, np.cumsum(sizes), sizes, strict=True):
        with muted():
            if isinstance(path, Path) and path.is_dir() and not tables_of(path):
                files = [file.as_posix() for file in files_under(path)]
                parts.append(pd.DataFrame({"path": files}, pd.RangeIndex(end - size, end)))
    return pd.concat(parts) if parts else pd.DataFrame()


def _free_name(name: str, table: pd.DataFrame) -> str:
    """Return a name for a column of the data that does not take one of this table's own."""
    if name not in _OWN_COLUMNS:
        return name
    return f"{name} in the file" if "id" in table else "id"


def _path_in(cell: object) -> str:
    """Return the path in an image's cell, or "" if it has none.

    The cell holds a path, the image's bytes, or both, as the Hugging Face hub stores them.
    """
    path = cell.get("path") if isinstance(cell, dict) else cell
    return str(path) if isinstance(path, str | Path) else ""
