"""What stands in a folder, without what systems and programs leave there."""

import re
from pathlib import Path
from urllib.parse import unquote

from qbench.base.notices import InputError

TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".json", ".jsonl", ".ndjson"),
    *(".parquet", ".pq", ".xlsx", ".xlsm"),
)

# A leading underscore alone marks nothing: cameras write _DSC0001.jpg.
_CLUTTER = re.compile(
    r"""(?ixs)
    \..* | (eh)?thumbs\.db | desktop\.ini | __macosx | icon\r | @eadir | __pycache__  # systems
    | .*:zone\.identifier
    | ~\$.* | .*~ | \#.*\# | .*\.lock                                                 # editors
    | _success | _(common_)?metadata | _spark_metadata | _temporary                   # Spark
    | _(committed|started)_.* | .*\.crc | .*_\$folder\$
    """
)
_PARTITION = re.compile(r"([^=]+)=(.*)")
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_TRANSACTION_LOGS = ("_delta_log", ".hoodie")


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def entries(folder: Path) -> list[Path]:
    """List the files and folders that stand in the folder itself, by name."""
    paths = sorted(folder.iterdir())
    if any(path.name in _TRANSACTION_LOGS for path in paths):
        raise InputError(
            f"{folder} is a Delta or Hudi table, whose files also hold deleted and older rows. "
            "Export it as plain Parquet."
        )
    return [path for path in paths if not _CLUTTER.fullmatch(path.name)]


def all_files(folder: Path) -> list[Path]:
    """List the files at any depth, by name."""
    nested = (all_files(path) if path.is_dir() else [path] for path in entries(folder))
    return [file for files in nested for file in files]


def partitions(folder: Path) -> dict[Path, dict[str, str | None]]:
    """Find the tables in folders named like `month=2025-01`, and the values that those names give.

    Empty unless that is the folder's layout.
    """
    subfolders = [path for path in entries(folder) if path.is_dir()]
    parts = {}
    for subfolder in (path for path in subfolders if _PARTITION.fullmatch(path.name)):
        for file in all_files(subfolder):
            names = map(_PARTITION.fullmatch, file.relative_to(folder).parts[:-1])
            parts[file] = {
                unquote(name[1]): None if name[2] == _NO_VALUE else unquote(name[2])
                for name in names
                if name
            }
    tables = {file: values for file, values in parts.items() if suffix_of(file) in TABLE_SUFFIXES}
    # Images or texts may be sorted into such folders too, each with a sidecar.
    are_sidecars = all(suffix_of(file) == ".json" for file in tables) and len(parts) > len(tables)
    return {} if are_sidecars or 2 * len(tables) < len(parts) else tables
