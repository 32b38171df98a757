"""Arrow's tables and columns as pandas', whether from Parquet, polars or another library."""

import json
from contextlib import suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qbench.base.notices import InputError

# Arrow knows pandas' periods and intervals only once pandas has converted one. Until then it reads
# a month as a count of months.
pa.array(pd.array([], dtype="period[D]"))


def as_pandas(given: Any) -> Any:
    """Convert what offers Arrow's C interface to a DataFrame or a Series. The rest stays.

    That covers polars' frames and series, and Arrow's tables, batches and arrays. A LazyFrame is
    collected.
    """
    if isinstance(given, pd.DataFrame | pd.Series):
        return given
    if hasattr(given, "collect_schema") and hasattr(given, "collect"):
        given = given.collect()
    try:
        if hasattr(given, "__arrow_c_stream__"):
            if hasattr(given, "columns") or hasattr(given, "schema"):
                return frame_of(pa.RecordBatchReader.from_stream(given).read_all())
            return _series_of(pa.chunked_array(given))
        if hasattr(given, "__arrow_c_array__"):
            return _series_of(pa.array(given))
    except pa.ArrowException as error:
        raise InputError(
            f"Cannot read this {type(given).__name__}: {error}. Cast it to text or numbers."
        ) from None
    return given


def frame_of(table: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    """Convert a table. An index that pandas stored in it stays a column."""
    class_labels = _class_label_columns(table.schema)
    columns = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in class_labels and pa.types.is_signed_integer(column.type):
            column = pc.if_else(pc.less(column, 0), None, column)
        columns.append(_in_plain_type(column))
    plain = pa.table(columns, names=table.column_names)
    return plain.to_pandas(integer_object_nulls=True)


def _series_of(column: pa.Array | pa.ChunkedArray) -> pd.Series:
    return frame_of(pa.table([column], names=[""])).iloc[:, 0].rename(None)


def _class_label_columns(schema: pa.Schema) -> set[str]:
    """Name the columns that Hugging Face declares as a ClassLabel, in which -1 is "no label"."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        declared = {name: kind for name, kind in features.items() if isinstance(kind, dict)}
    except (KeyError, TypeError, ValueError, AttributeError):
        return set()
    return {name for name, kind in declared.items() if kind.get("_type") == "ClassLabel"}


def _in_plain_type(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Cast the types that pandas would hold as objects which are neither numbers nor text."""
    kind = column.type
    if pa.types.is_string_view(kind) and column.null_count == len(column):
        return pa.nulls(len(column))  # polars calls an empty column text, whatever it stood for
    if pa.types.is_decimal(kind):
        digits = column.cast(pa.string())  # a direct cast makes 0.3 into 0.30000000000000004
        if kind.scale > 0:
            return digits.cast(pa.float64())
        with suppress(pa.ArrowInvalid):
            return digits.cast(pa.int64())
        return digits  # ids too long for any number
    if pa.types.is_float16(kind):
        return column.cast(pa.float32())
    if pa.types.is_time(kind):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    if getattr(kind, "extension_name", None) == "arrow.uuid":
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):  # Hive and Impala store text so; an image is no UTF-8
            return column.cast(pa.large_string())
    plain = _without_views(kind)
    return column if plain == kind else column.cast(plain)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """polars holds text and bytes as views, which Arrow does not convert inside a list."""
    if pa.types.is_large_list(kind):
        return pa.large_list(_without_views(kind.value_type))
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(_without_views(field.type)) for field in kind])
    if pa.types.is_string_view(kind):
        return pa.large_string()
    return pa.large_binary() if pa.types.is_binary_view(kind) else kind
