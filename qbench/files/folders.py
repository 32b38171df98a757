"""Folders of tables, of texts or of images, and which of their files are data."""

import re
from collections import Counter
from pathlib import Path

import numpy as np

from qbench.base.documents import Documents, as_documents
from qbench.base.notices import InputError, listed, muted, note, warn
from qbench.files.images import SUFFIXES
from qbench.files.listing import TABLE_SUFFIXES, all_files, entries, partitions, suffix_of
from qbench.files.tables import UNREAD_SUFFIXES, column_key, has_no_rows, table_chunks
from qbench.files.text_files import MAX_CELL_CHARACTERS, open_text

# Images of these kinds count even where they cannot be opened, so that they are reported.
_IMAGE_SUFFIXES = (
    *SUFFIXES,
    *(".heic", ".heif", ".avif", ".jfif", ".jpe", ".jp2", ".jxl", ".ppm", ".pgm", ".pbm"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".dcm"),
)
_SIDECAR_SUFFIXES = (
    *(".json", ".xmp", ".aae", ".xml", ".yaml", ".yml", ".toml", ".ini", ".log"),
    *(".md5", ".sha256", ".bak", ".tmp", ".py", ".ipynb", ".sh", ".qbench"),
)
_ABOUT_THE_DATA = re.compile(
    r"(?i)_?(read_?me|licen[cs]e|copying|changelog|citation|metadata|manifest|schema|codebook"
    r"|dataset_infos?|datapackage|(md5|sha\d+|check)sums?)(\.\w+)?"
)
_ROW_SUFFIXES = (".csv", ".tsv", ".parquet")
_IMAGE_SIGNATURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"II*\0", b"MM\0*")
# More files of a second kind than both of these are no strays, but data.
_MOST_STRAYS, _MOST_STRAY_SHARE = 5, 0.25


def files_under(folder: Path) -> list[Path]:
    """List the files that count as documents, at any depth, in reading order."""
    with muted():
        return document_files(folder)


def document_files(folder: Path) -> list[Path]:
    """List the files of `files_under`, and say which others are left out."""
    return _documents_among(all_files(folder), folder)


def tables_in(folder: Path) -> list[Path]:
    """List the tables that the folder holds, or none if it holds single documents.

    A partitioned folder is one table.
    """
    if parts := partitions(folder):
        _check_left_out(folder, next(iter(parts)), [f for f in all_files(folder) if f not in parts])
        return [folder]
    if not any(suffix_of(path) in TABLE_SUFFIXES for path in entries(folder)):
        return []
    everything = all_files(folder)
    files = _without_sidecars(everything)
    tables = [file for file in files if file.parent == folder and suffix_of(file) in TABLE_SUFFIXES]
    documents = [file for file in files if suffix_of(file) not in TABLE_SUFFIXES]
    are_strays = len(documents) <= len(tables) or _are_odds_and_ends(documents, folder)
    if not tables or not are_strays:
        return []
    if len(files) - len(documents) > 2 * len(tables) and all(map(_is_json, files)):
        return []  # a folder per class, of JSON documents
    if empty := list(filter(has_no_rows, tables)):
        note(f"These tables in {folder} have no rows: {listed(file.name for file in empty)}.")
        tables = [file for file in tables if file not in empty]
        if not tables:
            raise InputError(f"The tables in {folder} have no rows of data.")
    if first := next((file for file in tables if not _is_json(file)), None):
        # Beside other tables, a JSON file with other fields describes them.
        tables = [file for file in tables if not _is_json(file) or _share_columns(file, first)]
    read = {*tables, *empty}
    _check_left_out(folder, tables[0], [file for file in everything if file not in read])
    return tables


def read_documents(files: list[Path], encoding: str | None = None) -> Documents:
    if tables := [path for path in files if suffix_of(path) in _ROW_SUFFIXES]:
        raise InputError(f"{tables[0]} is a table among single documents. Give it on its own.")
    if not any(map(_is_image, files)):
        return as_documents([_text(path, encoding) for path in files])
    return np.array([path.absolute() for path in files], object)


def read_class_folders(folder: Path, encoding: str | None) -> tuple[Documents, list[str]]:
    classes = filter(Path.is_dir, entries(folder))
    labels = {file: subfolder.name for subfolder in classes for file in all_files(subfolder)}
    if not labels:
        raise InputError(
            f"{folder} has neither train.* and test.* files, nor training_data.txt, nor a "
            "subfolder of documents for each class."
        )
    files = _documents_among(list(labels), folder)
    suffixes = set(map(suffix_of, files))
    loose = [path for path in entries(folder) if path.is_file() and suffix_of(path) in suffixes]
    if names := [path.name for path in loose if not _ABOUT_THE_DATA.fullmatch(path.name)]:
        warn(f"These files are in no class's folder, so they are left out: {listed(names)}.")
    return read_documents(files, encoding), [labels[file] for file in files]


def _documents_among(everything: list[Path], folder: Path) -> list[Path]:
    """Keep the images or the texts, whichever the folder holds."""
    files = _without_sidecars(everything)
    images = list(filter(_is_image, files))
    others = sorted(set(files) - set(images))
    strays = min(len(images), len(others))
    if strays > max(_MOST_STRAYS, _MOST_STRAY_SHARE * len(files)):
        raise InputError(
            f"{folder} holds {len(images):,} images and {len(others):,} other files, such as "
            f"{others[0].name}. Give each kind its own folder."
        )
    if len(images) >= len(others):
        kept = set(images)
    else:
        kept = {file for file in others if not (file.is_file() and file.stat().st_size == 0)}
    if left_out := [file.relative_to(folder) for file in everything if file not in kept]:
        kind = "images" if len(images) >= len(others) else "texts"
        warn(f"Only the {kind} in {folder} are read, and not {listed(left_out)}.")
    return [file for file in files if file in kept]


def _without_sidecars(files: list[Path]) -> list[Path]:
    """Leave out the files that describe an image beside them, or the data as a whole."""
    images = {file for file in files if file.suffix.lower() in SUFFIXES}
    described = images | {image.with_suffix("") for image in images}
    files = [
        file
        for file in files
        if file.with_suffix("") not in described
        or file in images
        or (suffix_of(file) in TABLE_SUFFIXES and not _is_json(file))  # the image is its plot
    ]
    data = [file for file in files if not _ABOUT_THE_DATA.fullmatch(file.name)]
    # The documents may themselves be licences, or XML files.
    if len(files) - len(data) <= max(_MOST_STRAYS, len(data)):
        files = data or files
    plain = [file for file in files if suffix_of(file) not in _SIDECAR_SUFFIXES]
    stems = {file.with_suffix("") for file in plain}.union(plain)
    if any(suffix_of(file) in TABLE_SUFFIXES for file in plain):  # whose rows JSON may hold too
        return [file for file in files if file in stems or _is_json(file)]
    unpaired = Counter(suffix_of(file) for file in files if file.with_suffix("") not in stems)
    main = {suffix for suffix, count in unpaired.items() if count > len(plain)}
    return [file for file in files if file in stems or suffix_of(file) in main]


def _are_odds_and_ends(files: list[Path], folder: Path) -> bool:
    """Tell a few files of different kinds, such as a report and a plot, from documents."""
    return len(set(map(suffix_of, files))) == len(files) and all(f.parent == folder for f in files)


def _is_json(file: Path) -> bool:
    return suffix_of(file) == ".json"


def _is_image(file: Path) -> bool:
    if file.suffix.lower() in _IMAGE_SUFFIXES:
        return True
    if file.suffix.lower() == ".txt" or not file.is_file():
        return False
    with file.open("rb") as content:  # downloads often lose their suffix
        start = content.read(12)
    return start.startswith(_IMAGE_SIGNATURES) or start[8:] == b"WEBP"


def _check_left_out(folder: Path, table: Path, others: list[Path]) -> None:
    """Refuse to leave out a file that may hold more rows like `table`'s, and name the rest."""
    for file in others:
        suffix = suffix_of(file)
        if suffix in (*UNREAD_SUFFIXES, ".zip", ".bz2", ".xz", ".zst"):
            raise InputError(
                f"{file} may hold more rows, but {suffix} files are not read. Save it as CSV, or "
                f"move it out of {folder}."
            )
        if suffix in (*TABLE_SUFFIXES, ".txt", ".tab", ".dat", "") and _share_columns(file, table):
            raise InputError(
                f"{file} has the columns of {table.name}, but is not among the folder's tables. "
                f"Put it beside that file, with a table's suffix, or move it out of {folder}."
            )
    if names := [file.relative_to(folder) for file in others]:
        warn(f"Only the tables in {folder} are read, and not {listed(names)}.")


def _share_columns(file: Path, table: Path) -> bool:
    """Tell whether a file is a table with most of another's columns."""
    try:
        with muted():
            own = set(map(column_key, next(table_chunks(file))))
            wanted = set(map(column_key, next(table_chunks(table))))
    except InputError:
        return False
    return 2 * len(own & wanted) > len(wanted)


def _text(path: Path, encoding: str | None) -> str:
    try:
        with muted(), open_text(path, encoding) as file:
            text = file.read(MAX_CELL_CHARACTERS + 1)
    except UnicodeError:
        raise InputError(f"{path} is in another encoding. Name it with --encoding.") from None
    if len(text) > MAX_CELL_CHARACTERS:
        raise InputError(
            f"{path} is over the limit of {MAX_CELL_CHARACTERS:,} characters a text. Shorten it."
        )
    return text.strip()
