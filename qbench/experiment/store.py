"""Result folders: the schema, one Parquet file a cell, and the versions of plugins that ran."""

import json
import re
import zipfile
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock

from qbench import __version__
from qbench.base.disk import DAMAGE, replacing, save
from qbench.base.notices import InputError, listed, warn
from qbench.experiment.provenance import provenance

SCHEMA_VERSION = 2

_SHARES = pa.list_(pa.float64())
SCHEMA = pa.schema(
    [
        ("schema_version", pa.int32()),
        ("cell_id", pa.string()),
        ("method", pa.string()),
        ("encoder", pa.string()),
        ("params", pa.string()),
        ("preset", pa.string()),
        ("dataset", pa.string()),
        ("dataset_fingerprint", pa.string()),
        ("data_note", pa.string()),
        ("train_size", pa.int64()),
        ("protocol", pa.string()),
        ("seed", pa.int64()),
        ("fold", pa.int32()),
        ("sample", pa.int32()),
        ("shift", pa.float64()),
        ("sample_size", pa.int64()),
        ("classes", pa.list_(pa.string())),
        ("true", _SHARES),
        ("estimated", _SHARES),
        ("lower", _SHARES),
        ("upper", _SHARES),
        ("mae", pa.float64()),
        ("rmae", pa.float64()),
        ("kld", pa.float64()),
        ("accuracy", pa.float64()),
        ("bag_size", pa.int64()),
        ("tuplet_size", pa.int64()),
        ("fit_seconds", pa.float64()),
        ("predict_seconds", pa.float64()),
        ("device", pa.string()),
        ("qbench_version", pa.string()),
        ("group", pa.string()),
        ("nmd", pa.float64()),
        ("tuned", pa.string()),
        ("libraries", pa.string()),
        ("origin", pa.string()),
        ("commit", pa.string()),
        ("processor", pa.string()),
    ]
)
# Older files lack these columns, which then read as null.
_ADDED_LATER = ("group", "nmd", "tuned", "libraries", "origin", "commit", "processor")

DEFAULT_RESULTS = Path("results/local")
_PLUGIN_RECORD = "_plugins.json"  # in a results folder: the digest of each plugin's source
_FILES_A_TASK = 200  # that one thread reads; set by hand


def cell_table(constants: Mapping[str, Any], by_sample: Mapping[str, np.ndarray]) -> pa.Table:
    """One cell's rows. Columns in neither mapping, and NaN in a plain column, are null."""
    count = len(by_sample["true"])
    versions = {"schema_version": SCHEMA_VERSION, "qbench_version": __version__}
    constants = {**versions, **provenance(), **constants}
    by_sample = {"sample": np.arange(count), **by_sample}

    def column(field: pa.Field) -> pa.Array:
        values = by_sample.get(field.name)
        if values is None:
            return pa.repeat(pa.scalar(constants.get(field.name), field.type), count)
        if values.ndim == 1:
            return pa.array(values, field.type, from_pandas=True)
        offsets = np.arange(count + 1, dtype=np.int32) * values.shape[1]
        return pa.ListArray.from_arrays(offsets, pa.array(values.ravel(), pa.float64()))

    return pa.table([column(field) for field in SCHEMA], schema=SCHEMA)


def cell_path(folder: Path, method: str, dataset: str, cell_id: str) -> Path:
    """The file of a cell's results. One that format 1 stored keeps its name."""
    # Readers skip names that start with "_" or ".", so a name starts with the id.
    readable = re.sub(r"[^A-Za-z0-9]+", "-", f"{method} {dataset}")[:80]
    format_1 = folder / f"{cell_id}-{readable}.parquet"
    # pandas takes a folder's columns from its first file, so the wider format sorts first.
    return format_1 if format_1.exists() else folder / f"0-{format_1.name}"


def write_table(table: pa.Table, path: Path) -> None:
    with replacing(path) as partial:
        pq.write_table(table, partial, compression="zstd", write_page_checksum=True)


def is_finished(path: Path) -> bool:
    """Whether a cell's file is there and can be read."""
    return path.exists() and isinstance(_read(path), pa.Table)


def result_files(folder: Path) -> list[Path]:
    """Every visible file in the folder and below, as pandas would read them."""
    if folder.is_file():
        return [folder]
    visible = (path for path in sorted(folder.iterdir()) if path.name[0] not in "_.")
    return [file for path in visible if path.exists() for file in result_files(path)]


def read_results(paths: Iterable[Path]) -> pa.Table:
    """All rows of these files. A damaged or foreign file is named in a warning and left out."""
    files = list(paths)
    batches = [files[i : i + _FILES_A_TASK] for i in range(0, len(files), _FILES_A_TASK)]
    tables = [SCHEMA.empty_table()]
    with ThreadPoolExecutor(4) as pool:
        for table, problems in pool.map(_read_many, batches):
            tables.append(table)
            for problem in problems:
                warn(problem)
    return pa.concat_tables(tables)


def _read_many(files: list[Path]) -> tuple[pa.Table, list[str]]:
    read = [_read(path) for path in files]
    tables = [SCHEMA.empty_table(), *(table for table in read if not isinstance(table, str))]
    problems = [text for text in read if isinstance(text, str)]
    return pa.concat_tables(tables).combine_chunks(), problems


def as_results(rows: pd.DataFrame) -> pa.Table:
    """Convert what `qbench.run` returned back to the stored schema."""
    try:
        return _in_todays_schema(pa.Table.from_pandas(rows, preserve_index=False))
    except (KeyError, TypeError, ValueError, pa.ArrowException):
        raise InputError("This DataFrame lacks the columns that `qbench.run` gives.") from None


def _in_todays_schema(table: pa.Table) -> pa.Table:
    if table.schema.equals(SCHEMA):
        return table
    for name in _ADDED_LATER:
        if name not in table.column_names:
            table = table.append_column(name, pa.nulls(len(table)))
    return table.select(SCHEMA.names).cast(SCHEMA)  # pandas changes types


def _is_model(path: Path) -> bool:
    with suppress(*DAMAGE), zipfile.ZipFile(path) as archive:
        return "manifest.json" in archive.namelist()
    return False


def _read(path: Path) -> pa.Table | str:
    """The file's rows in today's schema, or why it cannot be used."""
    try:
        content = pa.BufferReader(path.read_bytes())
        with pq.ParquetFile(content, page_checksum_verification=True) as file:
            table = file.read(use_threads=False)
        versions = table["schema_version"].unique().to_pylist()
        if max(versions) > SCHEMA_VERSION:
            return f"{path} is left out: a newer qbench wrote it. Upgrade to read it."
        return _in_todays_schema(table)
    except (OSError, KeyError, TypeError, ValueError, pa.ArrowException):
        if _is_model(path):
            return (
                f"{path} is left out: it is a model. Give it to `qbench predict`, or see what it "
                "holds with `qbench inspect`."
            )
        return f"{path} is left out: it is damaged, or not a qbench result."


def record_sources(folder: Path, sources: Mapping[str, str]) -> None:
    """Record which version of each plugin ran last in this folder.

    The files' times would not do: after an edit is undone, the older cells are the current ones.

    Args:
        folder: the results folder.
        sources: by method, the digest of its source, or "" if it is built in.
    """
    if any(_recorded(folder).get(method, "") != source for method, source in sources.items()):
        (folder / "_locks").mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "_locks" / "plugins"):
            merged = _recorded(folder) | dict(sources)
            save(
                folder / _PLUGIN_RECORD, json.dumps({k: v for k, v in merged.items() if v}).encode()
            )


def without_old_sources(table: pa.Table, folder: Path) -> pa.Table:
    """Leave out the cells of a plugin's other versions than the one that ran last."""
    for method, source in _recorded(folder).items():
        version = rf'"version": "[^"]*\+{re.escape(source)}[+"]'
        is_old = (pc.field("method") == method) & ~pc.match_substring_regex(
            pc.field("params"), version
        )
        if cells := len(table.filter(is_old)["cell_id"].unique()):
            warn(
                f"{listed([method])} was edited after {cells:,} of its cells in {folder} ran, so "
                "those are left out. To compare two versions, give them two names or folders."
            )
            table = table.filter(~is_old)
    return table


def _recorded(folder: Path) -> dict[str, str]:
    if not (path := folder / _PLUGIN_RECORD).is_file():
        return {}
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError):
        raise InputError(
            f"{path} is damaged, so results of a plugin's older source cannot be told from the "
            "current ones. Delete it, and repeat the `qbench run` of each plugin."
        ) from None
