"""What documents are: texts, numbers (dense or sparse), images or mixed rows."""

import hashlib
from pathlib import Path
from typing import Any, TypeAlias, TypeGuard

import numpy as np
from scipy import sparse

from qbench.base.notices import InputError

# An object array of str, or of image files (each bytes or a Path); a float array (rows, features)
# or (rows, height, width[, channels]); a CSR matrix; or the records that `mixed` makes. All of them
# index by row and have `shape`.
Documents: TypeAlias = np.ndarray | sparse.csr_matrix

_EMPTY = "There are no documents: a sample needs at least one row."


def as_documents(values: Any) -> Documents:
    """Check and convert lists, arrays, pandas, polars and Arrow objects, and sparse matrices."""
    import pandas as pd  # slow, and `qbench list` needs only the types here

    from qbench.base.arrow import as_pandas

    if isinstance(values, str | bytes):
        raise InputError("Expected many documents but got one string. Put it in a list.")
    if is_sparse(values):
        return _finite(sparse.csr_matrix(values, dtype=np.float64))
    values = as_pandas(values)
    if isinstance(values, pd.DataFrame | pd.Series):
        values = values.to_numpy()
    elif not isinstance(values, np.ndarray):
        values = list(values)
        # A fixed-width string array would pad every text to the longest.
        texts = any(isinstance(value, str | bytes | Path) for value in values)
        values = np.array(values, dtype=object) if texts else _rectangular(values)
    if values.ndim == 0 or len(values) == 0:
        raise InputError(_EMPTY)
    one_column = values.size == len(values)
    if (
        one_column
        and values.dtype == object
        and all(isinstance(v, bytes | Path) for v in values.flat)
    ):
        return values.ravel()
    if one_column and values.dtype.kind in "OUT" and any(isinstance(v, str) for v in values.flat):
        return np.array(["" if pd.isna(v) else str(v) for v in values.flat], dtype=object)
    if values.ndim == 1:
        raise InputError(
            "Numbers need the shape (rows, features). For one feature, reshape(-1, 1)."
        )
    try:
        numbers = np.where(pd.isna(values), np.nan, values) if values.dtype == object else values
        numbers = np.asarray(numbers, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError("Give texts, a matrix of numbers, or a DataFrame.") from None
    return _finite(numbers)


def mixed(
    numbers: np.ndarray, categories: list[np.ndarray], texts: np.ndarray | None
) -> np.ndarray:
    """Records of "numbers" (NaN if missing), "categories" ("" if missing) and perhaps "text"."""
    fields = [("numbers", float, numbers.shape[1:]), ("categories", object, (len(categories),))]
    records = np.empty(len(numbers), fields + ([] if texts is None else [("text", object, ())]))
    records["numbers"] = numbers
    for place, column in enumerate(categories):
        records["categories"][:, place] = column
    if texts is not None:
        records["text"] = texts
    return records


def is_mixed(documents: Documents) -> bool:
    return documents.dtype.names is not None


def are_image_files(documents: Documents) -> bool:
    is_column = documents.dtype == object and len(documents) > 0
    return is_column and isinstance(documents[0], bytes | Path)


def content_of(file: bytes | Path) -> bytes:
    """Nothing, for a file that cannot be read."""
    try:
        return file if isinstance(file, bytes) else file.read_bytes() if file.is_file() else b""
    except (OSError, ValueError):
        return b""


def text_of(documents: Documents) -> np.ndarray:
    return documents["text"] if is_mixed(documents) else documents


def is_sparse(documents: object) -> TypeGuard[sparse.csr_matrix]:
    return sparse.issparse(documents)


def kind_of(documents: Documents) -> str:
    """Mixed rows are "text" if they have one, and otherwise "numbers"."""
    if are_image_files(documents):
        return "images"
    if documents.dtype == object or "text" in (documents.dtype.names or ()):
        return "text"
    return "numbers" if documents.ndim == 2 or is_mixed(documents) else "images"


def flattened(documents: Documents) -> Documents:
    return documents if documents.ndim == 2 else documents.reshape(len(documents), -1)


def content_hash(*parts: Documents) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(repr(part.shape).encode())
        if is_sparse(part):
            digest.update(content_hash(part.data, part.indices, part.indptr).encode())
        elif part.dtype.names:
            digest.update(content_hash(*(part[name] for name in part.dtype.names)).encode())
        elif part.ndim == 1 and are_image_files(part):
            for file in part:
                digest.update(hashlib.sha256(content_of(file)).digest())
        elif part.dtype == object:
            for text in part.flat:
                digest.update(text.encode("utf-8", "surrogatepass") + b"\xff")
        else:
            digest.update(np.ascontiguousarray(part, dtype=np.float64).data)
    return digest.hexdigest()[:20]


def _rectangular(rows: list[Any]) -> np.ndarray:
    try:
        return np.array(rows)
    except ValueError:
        raise InputError("The rows differ in length. Give each the same features.") from None


def _finite(numbers: Documents) -> Documents:
    if 0 in numbers.shape:
        raise InputError(_EMPTY)
    values = numbers.data if is_sparse(numbers) else numbers
    usable = np.abs(values) <= np.finfo(np.float32).max  # models compute in float32
    if not usable.all():
        first = np.argwhere(~usable)[0][0]
        if is_sparse(numbers):
            first = np.searchsorted(numbers.indptr, first, side="right") - 1
        raise InputError(
            f"Row {first} (counting from 0) has a NaN or infinite feature. Fill it, or "
            "give a DataFrame, which may have gaps."
        )
    return numbers
