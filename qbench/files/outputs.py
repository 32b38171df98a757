"""Where results may be written: they replace only what qbench wrote and nobody edited.

The cache holds an empty file for each output ever written, named by its content's SHA-256. So an
output is known again after it was moved, and no longer once a single byte of it has changed.
"""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from qbench.base.disk import cache_folder, is_stream, save
from qbench.base.notices import InputError, listed

_FORMAT_SUFFIXES = (
    *(".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xls", ".xlsx", ".ods"),
    *(".pdf", ".png", ".svg", ".jpg", ".html", ".htm", ".xml"),
    *(".docx", ".md", ".tex", ".gz", ".zip"),
)


def format_for(output: Path | None, by_suffix: dict[str, str]) -> str:
    """The format that an output's name implies."""
    suffix = output.suffix.lower() if output else ""
    if suffix in _FORMAT_SUFFIXES and suffix not in by_suffix:
        raise InputError(f"This command writes no {suffix} files. Use one of {listed(by_suffix)}.")
    return by_suffix.get(suffix, "table")


def check_distinct(*outputs: Path | None) -> None:
    paths = [path.resolve() for path in outputs if path]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"Two outputs would go to {path}. Give each its own path.")


def check_writable(path: Path | None, *inputs: object, is_folder: bool = False) -> None:
    if path is None:
        return
    if str(path).startswith("--"):  # as in `--changes --trend`, where a name was left out
        raise InputError(
            f"{path} looks like a flag, and not like the name of an output. Give the flag before "
            "it a name to write to."
        )
    if path.exists() and path.is_dir() != is_folder:
        raise InputError(
            f"{path} is not a {'folder' if is_folder else 'file'}. Choose another path."
        )
    if is_stream(path):
        return
    files = (Path(source) for source in inputs if isinstance(source, str | os.PathLike))
    if path.exists() and any(file.exists() and path.samefile(file) for file in files):
        raise InputError(f"{path} is one of the inputs. Choose another path for the output.")
    folder = path if is_folder else path.resolve().parent
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {path}. Choose another path.")


def check_output(path: Path | None, inputs: Sequence[object], opening: bytes = b"") -> None:
    """Refuse, before the work, a path that `write_outputs` is sure to refuse after it.

    Args:
        path: of one output, if it is wanted.
        inputs: the files and folders that are read. Whatever is no path is ignored.
        opening: how the output will begin. An unknown file that begins so may be this very output,
            written elsewhere or before the cache was emptied, which only the content can show.
    """
    if path is None:
        return
    check_writable(path, *inputs)
    for folder in (Path(source) for source in inputs if isinstance(source, str | os.PathLike)):
        if folder.is_dir() and _would_be_read(path, folder):
            raise InputError(
                f"{path} is inside the input folder {folder}, where it would be read as data. "
                "Choose a path outside it."
            )
    if _is_foreign(path):
        with path.open("rb") as file:
            if file.read(len(opening)) != opening:
                raise _not_ours(path)


def write_outputs(contents: Mapping[Path, bytes], made_from: Iterable[object] = ()) -> None:
    """Write all of the files, or none if one would replace what qbench did not write.

    Args:
        contents: by path.
        made_from: the inputs. The outputs are no more readable than they are.
    """
    for path, content in contents.items():
        check_writable(path)
        if _is_foreign(path) and _digest_of(path) != hashlib.sha256(content).hexdigest():
            raise _not_ours(path)
    sources = list(made_from)
    for path, content in contents.items():
        with suppress(OSError):  # with a full cache, the file is only harder to replace
            (cache_folder("outputs") / hashlib.sha256(content).hexdigest()).touch()
        save(path, content, sources)


def _would_be_read(path: Path, folder: Path) -> bool:
    path = path.resolve()
    folder = folder.resolve()
    if is_stream(path) or not path.is_relative_to(folder):
        return False
    return not any(part.startswith(".") for part in path.relative_to(folder).parts)


def _is_foreign(path: Path) -> bool:
    """Whether writing there would destroy content that qbench has no record of."""
    if is_stream(path) or not path.exists() or not path.stat().st_size:
        return False
    return not (cache_folder("outputs") / _digest_of(path)).exists()


def _digest_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except PermissionError:
        raise _not_ours(path) from None


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and may hold your labels or data: qbench has no record of writing it, or "
        "it was edited since. Choose another path, or delete the file first."
    )
