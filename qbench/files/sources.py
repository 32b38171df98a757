"""The paths that a user names, as files that can be read."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from qbench.base.notices import InputError
from qbench.files.listing import TABLE_SUFFIXES, entries, partitions, suffix_of
from qbench.files.matrices import is_matrix_file
from qbench.files.tables import Frame, Source

MAX_TRAINING_BYTES = 8 * 2**30


def readable(paths: Sequence[Source]) -> list[Source]:
    """A pipe is copied, because finding a file's form takes more than one pass."""
    if not paths:
        raise InputError("No data was given.")
    seen = set()
    for path in (path for path in paths if isinstance(path, Path)):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        if (identity := (path.stat().st_dev, path.stat().st_ino or path.resolve())) in seen:
            raise InputError(f"{path} is given twice, which would count its rows twice.")
        seen.add(identity)
    return [_copied(path) if isinstance(path, Path) and path.is_fifo() else path for path in paths]


def check_training_size(sources: Sequence[Source]) -> None:
    """Refuse files that are too large to train on, from their sizes alone, before any is opened.

    Of a folder, its tables count. Images are not held in memory, so they have no limit.
    """
    paths = [source for source in sources if isinstance(source, Path)]
    files = [path for path in paths if path.is_file()]
    for folder in filter(Path.is_dir, paths):
        if inner := split_file(folder, "train"):
            check_training_size([inner])
            continue
        tables = [path for path in entries(folder) if suffix_of(path) in TABLE_SUFFIXES]
        files += partitions(folder) or tables
    if sum(file.stat().st_size for file in files) > MAX_TRAINING_BYTES:
        title = paths[0].name + (f" and {len(paths) - 1:,} more" if paths[1:] else "")
        raise InputError(f"{title} is over the 8 GiB that training reads. Use a sample.")


def is_table(source: Source) -> bool:
    """Tell one table, which a partitioned folder is too, from a matrix or another folder."""
    if isinstance(source, Frame):
        return True
    return bool(partitions(source)) if source.is_dir() else not is_matrix_file(source)


def task_folder(path: Path) -> Path:
    """LeQua's archives unpack to a task's folder with another, `public`, inside."""
    return path / "public" if path.is_dir() and lequa_training(path / "public") else path


def lequa_training(folder: Path) -> list[Path]:
    """One file; or, in the task with ordered classes, a folder of labelled samples."""
    if (whole := folder / "training_data.txt").is_file():
        return [whole]
    files = (folder / "training_samples").glob("[!.]*.txt")
    return sorted(files, key=lambda path: (len(path.name), path.name))


def split_file(folder: Path, name: str) -> Path | None:
    if not folder.is_dir():
        return None
    found = [path for path in entries(folder) if path.name.lower().split(".")[0] == name]
    if len(found) > 1:
        raise InputError(f"{folder} has both {found[0].name} and {found[1].name}. Keep one.")
    # One class of a folder per class may happen to be called "test" or "train".
    partner = {"train": "test", "test": "train"}[name]
    if found and found[0].is_dir() and not any(folder.glob(f"{partner}*")):
        return None
    return found[0] if found else None


def _copied(pipe: Path) -> Path:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    with pipe.open("rb") as source, (folder / pipe.name).open("wb") as copy:
        shutil.copyfileobj(source, copy)
    return folder / pipe.name
