"""Fetch a file once: checked, with progress, and never left half written."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from qbench.disk import cache_folder
from qbench.notices import InputError, note


@dataclass(frozen=True)
class Source:
    url: str
    path: str  # under QBENCH_DATA, and under the download cache
    checksum: str | None  # "md5:..." or "sha256:..."


def local_copy(path: str) -> Path | None:
    folder = os.environ.get("QBENCH_DATA")
    if folder and not Path(folder).is_dir():
        raise InputError(f"QBENCH_DATA is {folder}, which is not a folder. Correct it or unset it.")
    return Path(folder) / path if folder and (Path(folder) / path).exists() else None


def fetch(source: Source) -> Path:
    """The copy under QBENCH_DATA, else the cached download, else a new download."""
    if own := local_copy(source.path):
        return own
    import pooch

    target = cache_folder("data") / source.path
    if not target.exists():
        note(f"Downloading {source.url}")
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(progressbar=_Bar(target.name), timeout=60, chunk_size=2**16)
    try:
        return Path(
            pooch.retrieve(
                source.url, source.checksum, target.name, target.parent, None, downloader
            )
        )
    except ValueError:
        cause = "what arrived does not have the published checksum"
    except OSError as error:
        cause = type(error).__name__
    raise InputError(
        f"Cannot download {source.url} ({cause}). Fetch it some other way and save it as {target}, "
        f"or as {source.path} in the folder that QBENCH_DATA names."
    )


class _Bar:
    """A progress line with the interface that pooch expects."""

    def __init__(self, name: str) -> None:
        self.name, self.total, self.done = name, 0, 0

    def update(self, size: int) -> None:
        self.done += size
        if sys.stderr.isatty() and self.total:
            share = min(1, self.done / self.total)
            print(
                f"\r{self.name}: {share:.0%} of {self.total / 1e6:.1f} MB", end="", file=sys.stderr
            )

    def reset(self) -> None:
        self.done = 0

    def close(self) -> None:
        if sys.stderr.isatty():
            print(file=sys.stderr)
