"""Folders of documents: one text or image a file, and one subfolder a class."""

from pathlib import Path

import numpy as np

from qbench.base.documents import Documents, as_documents
from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.decoding import open_text
from qbench.files.images import SUFFIXES
from qbench.files.tables import TABLE_SUFFIXES, suffix_of

_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx")


def entries(folder: Path) -> list[Path]:
    listed = sorted(folder.iterdir())
    return [path for path in listed if path.name[0] != "." and path.name.lower() not in _CLUTTER]


def files_under(folder: Path) -> list[Path]:
    nested = (files_under(path) if path.is_dir() else [path] for path in entries(folder))
    return [file for files in nested for file in files]


def tables_in(folder: Path) -> list[Path]:
    """The tables that stand in the folder itself, if they are what it holds."""
    tables = [path for path in entries(folder) if suffix_of(path) in TABLE_SUFFIXES]
    others = [path for path in files_under(folder) if path not in tables] if tables else []
    if len(others) > len(tables):
        return []
    if others:
        warn(f"Only the tables in {folder} are read, and not {listed(p.name for p in others)}.")
    return tables


def read_documents(files: list[Path], encoding: str | None = None) -> Documents:
    if tables := [path for path in files if suffix_of(path) in (".csv", ".tsv", ".parquet")]:
        raise InputError(f"{tables[0]} is a table among single documents. Give it on its own.")
    if not any(path.suffix.lower() in SUFFIXES for path in files):
        return as_documents([_text(path, encoding) for path in files])
    return np.array([path.absolute() for path in files], object)


def read_class_folders(folder: Path, encoding: str | None) -> tuple[Documents, list[str]]:
    classes = filter(Path.is_dir, entries(folder))
    labels = {file: subfolder.name for subfolder in classes for file in files_under(subfolder)}
    if not labels:
        raise InputError(
            f"{folder} has neither train.* and test.* files, nor training_data.txt, nor a "
            "subfolder of documents for each class."
        )
    return read_documents(list(labels), encoding), list(labels.values())


def _text(path: Path, encoding: str | None) -> str:
    try:
        with muted(), open_text(path, encoding) as file:
            return file.read().strip()
    except UnicodeError:
        raise InputError(f"{path} is in another encoding. Name it with --encoding.") from None
