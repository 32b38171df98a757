"""Results go to standard output; progress, notes and warnings to standard error."""

import os
import sys
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.text import Text

from qbench.disk import replacing
from qbench.notices import InputError

_PREFIXES = {"error": ("Error: ", "bold red"), "warning": ("Warning: ", "yellow")}


@cache
def aside() -> Console:
    return Console(stderr=True, highlight=False)


def say_aside(message: str, level: str = "note") -> None:
    aside().print(
        Text.assemble(_PREFIXES.get(level, ""), message.replace("\x1b", "")), soft_wrap=True
    )


def width() -> int:
    return max(60, Console().width) if sys.stdout.isatty() or "COLUMNS" in os.environ else 80


def show(content: str | Text, path: Path | None = None) -> None:
    if path is not None:
        save(path, str(content).encode())
    elif isinstance(content, Text):
        encoding = sys.stdout.encoding or "utf-8"
        content.plain = content.plain.encode(encoding, "replace").decode(encoding)
        Console(highlight=False).print(content, end="", soft_wrap=True)
    else:
        sys.stdout.write(content)


def save(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
    say_aside(f"Wrote {path}")


def check_writable(path: Path | None, *inputs: Path, is_folder: bool = False) -> None:
    """Refuse an output before the work is done, and never write over an input."""
    if path is None:
        return
    if path.exists() and path.is_dir() != is_folder:
        raise InputError(
            f"{path} is not a {'folder' if is_folder else 'file'}. Choose another path."
        )
    if any(path.exists() and own.exists() and path.samefile(own) for own in inputs):
        raise InputError(f"{path} is one of the inputs. Choose another path for the output.")
    nearest = next(
        p for p in (path if is_folder else path.parent, *path.absolute().parents) if p.exists()
    )
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write to {path}. Choose another path.")
