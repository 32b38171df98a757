"""What a Python caller gives as documents. A DataFrame's columns have roles, as a file's do."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from qbench.base.arrow import as_pandas
from qbench.base.documents import Documents, as_documents
from qbench.base.notices import listed, warn
from qbench.files.columns import Columns
from qbench.files.images import holds_images
from qbench.files.label_doubts import check_doubtful_classes
from qbench.files.labels import one_label_a_row, order_of
from qbench.files.options import Asked
from qbench.files.reading import Read
from qbench.files.roles import assign_roles
from qbench.files.values import share_of_numbers
from qbench.model.fitted import Fitted

_SOURCE = "The DataFrame"


def training_documents(given: object) -> tuple[Documents, Columns | None]:
    given = as_pandas(given)
    if not isinstance(given, pd.DataFrame) or given.empty or given.columns.has_duplicates:
        return as_documents(given), None
    is_matrix = isinstance(given.columns, pd.RangeIndex) and given.notna().all(axis=None)
    is_one_column = given.shape[1] == 1 and not holds_images(given.iloc[:, 0])
    if is_one_column and not share_of_numbers(given.iloc[:200, 0]):
        return as_documents(given), Columns(str(given.columns[0]), [])
    if is_matrix and all(map(pd.api.types.is_numeric_dtype, given.dtypes)):
        return as_documents(given), None
    table = given.rename(columns=str)
    asked = Asked(features=tuple(table) if is_one_column else ())
    columns = assign_roles(table, asked, {}).fitted_to(table, _SOURCE)
    used = set(columns.names)
    if unused := [f"{name} ({role})" for name, role in columns.roles.items() if name not in used]:
        warn(f"These columns are not learned from: {listed(unused)}.")
    return columns.documents(table, _SOURCE), columns


def labelled_documents(
    given: object, labels: ArrayLike, groups: np.ndarray | None, keep_copies: bool
) -> Read:
    """Return the rows to train on, without copies or columns that give the label away."""
    documents, columns = training_documents(given)
    labels = as_pandas(labels)
    if not hasattr(labels, "shape"):
        labels = np.fromiter(labels, object)
    n_rows = documents.shape[0]
    if np.size(labels) != n_rows or len(labels if groups is None else groups) != n_rows:
        return Read(documents, labels, groups, columns)  # the fit says what is wrong
    labels = labels if np.ndim(labels) == 1 else np.ravel(labels)
    has_features = columns is not None and bool(columns.features or columns.categories)
    table = as_pandas(given).rename(columns=str) if has_features else None
    # A lone column was given on purpose, as if it were named with --features.
    named = tuple(table) if table is not None and table.shape[1] == 1 else ()
    asked = Asked(features=named, keep_copies=keep_copies)
    read = Read(documents, labels, groups, columns, table).without_copies(asked)
    read = read.without_giveaways(asked, _SOURCE)
    check_doubtful_classes(
        read.documents, one_label_a_row(pd.Series(read.labels)), order_of(labels)
    )
    return read


def as_table(given: object, columns: Columns | None) -> pd.DataFrame | None:
    """Columns with no names of their own stand in the training's order."""
    if columns is None or not isinstance(given, pd.DataFrame | np.ndarray) or given.ndim != 2:
        return None
    table = pd.DataFrame(given)
    if (
        table.empty
        or (columns.scores and isinstance(given, np.ndarray))
        or (table.shape[1] == 1 == len(columns.names) and columns.text)
    ):
        return None
    if not isinstance(table.columns, pd.RangeIndex) or "0" in columns.names:
        return table.rename(columns=str)
    fitting = (
        names for names in (columns.names, list(columns.roles)) if len(names) == table.shape[1]
    )
    names = next(fitting, None)
    in_order = names and sorted(names, key=list(columns.roles or names).index)
    return table.set_axis(in_order, axis=1) if in_order else None


def new_documents(given: object, fitted: Fitted) -> tuple[Fitted, Documents]:
    """With the fit that serves them, which is to fewer columns if they lack some."""
    given = as_pandas(given)
    table = as_table(given, fitted.columns)
    fitted = fitted.serving(table)
    if table is None or fitted.columns is None:
        return fitted, as_documents(given)
    return fitted, fitted.columns.documents(table, _SOURCE)
