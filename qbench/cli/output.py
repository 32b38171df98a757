"""Results go to standard output; progress, notes and warnings to standard error."""

import os
import sys
from functools import cache
from pathlib import Path

from rich.console import Console
from rich.text import Text

from qbench.disk import replacing
from qbench.notices import InputError, listed

_PREFIXES = {"error": ("Error: ", "bold red"), "warning": ("Warning: ", "yellow")}

_DATA_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xls", ".xlsx", ".pdf", ".png")


@cache
def stderr_console() -> Console:
    return Console(stderr=True, highlight=False)


def to_stderr(message: str, level: str = "note") -> None:
    stderr_console().print(
        Text.assemble(_PREFIXES.get(level, ""), message.replace("\x1b", "")), soft_wrap=True
    )


def width() -> int:
    return max(60, Console().width) if sys.stdout.isatty() or "COLUMNS" in os.environ else 80


def show(content: str | Text, path: Path | None = None) -> None:
    """Plain text is data, and always UTF-8. Styled text is for a reader, in the terminal's code."""
    if path is not None:
        save(path, str(content).encode())
    elif isinstance(content, Text):
        with (console := Console(highlight=False)).capture() as drawn:
            console.print(content, end="", soft_wrap=True)
        _write_whole(drawn.get().encode(sys.stdout.encoding or "utf-8", "replace"))
    else:
        _write_whole(content.encode(errors="surrogateescape"))


def _write_whole(content: bytes) -> None:
    if not hasattr(sys.stdout, "buffer"):  # as in a notebook
        sys.stdout.write(content.decode(errors="replace"))
        return
    try:
        while content:  # an unbuffered stream may take only a part, and say nothing
            content = content[sys.stdout.buffer.write(content) :]
        sys.stdout.buffer.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting tries again
        raise OSError(error.errno, f"Cannot write to standard output: {error.strerror}") from None


def format_for(output: Path | None, by_suffix: dict[str, str]) -> str:
    """The format that an output's name implies."""
    suffix = output.suffix.lower() if output else ""
    if suffix in _DATA_SUFFIXES and suffix not in by_suffix:
        raise InputError(f"This command writes no {suffix} files. Use one of {listed(by_suffix)}.")
    return by_suffix.get(suffix, "table")


def check_distinct(*outputs: Path | None) -> None:
    paths = [path.resolve() for path in outputs if path]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"Two outputs would go to {path}. Give each its own path.")


def save(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
    to_stderr(f"Wrote {path}")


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
