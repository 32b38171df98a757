"""Fetch a file once: checked, with progress, and never left half written."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from posixpath import dirname
from typing import TypeVar
from zipfile import BadZipFile

from qbench.base.disk import cache_folder
from qbench.base.notices import InputError, note

T = TypeVar("T")


@dataclass(frozen=True)
class Source:
    """A published file."""

    url: str
    path: str  # under QBENCH_DATA, and under the download cache
    checksum: str | None = None  # SHA-256, or "md5:..."
    recipe: str = ""  # for a file that cannot be downloaded: how to make it from the address


def local_copy(path: str) -> Path | None:
    """The file at this path in the folder that QBENCH_DATA names, if it is there."""
    folder = os.environ.get("QBENCH_DATA")
    if folder and not Path(folder).is_dir():
        raise InputError(f"QBENCH_DATA is {folder}, which is not a folder. Correct it or unset it.")
    return Path(folder) / path if folder and (Path(folder) / path).exists() else None


def fetch(source: Source) -> Path:
    """The copy under QBENCH_DATA, else the cached download, else a new download."""
    if copy := local_copy(source.path):
        return copy
    if source.recipe:
        raise InputError(
            f"{dirname(source.path)} needs a local copy. In a clone of {source.url}, run\n"
            f"  {source.recipe}\nand save that file as {source.path} in the folder that "
            "QBENCH_DATA names."
        )
    import pooch

    target = cache_folder("data") / source.path
    if not target.exists():
        note(f"Downloading {source.url}")
    pooch.get_logger().setLevel("WARNING")
    download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), timeout=60, chunk_size=2**16)
    try:
        pooch.retrieve(source.url, source.checksum, target.name, target.parent, None, download)
        return target
    except ValueError:
        cause = "what arrived does not have the published checksum"
    except OSError as error:
        cause = type(error).__name__
    raise InputError(
        f"Cannot download {source.url} ({cause}). Fetch it some other way and save it as {target}, "
        f"or as {source.path} in the folder that QBENCH_DATA names."
    )


def read_with(read: Callable[..., T], *paths: Path) -> T:
    """Call a reader, and refuse the files that it fails on."""
    try:
        return read(*paths)
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        cause = str(error).splitlines()[0][:120]
        names = " or ".join(map(str, paths))
        raise InputError(f"Cannot read {names} ({cause}). Replace or delete it.") from None
