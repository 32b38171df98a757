"""The paths that a user names, as files that can be read."""

import atexit
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from qbench.base.notices import InputError
from qbench.files.folders import entries
from qbench.files.matrices import is_matrix_file
from qbench.files.tables import Frame, Source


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


def is_table(source: Source) -> bool:
    return isinstance(source, Frame) or not (source.is_dir() or is_matrix_file(source))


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
