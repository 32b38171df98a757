"""Standard output, where results go."""

import os
import sys

from rich.console import Console
from rich.text import Text


def width() -> int:
    return max(60, Console().width) if sys.stdout.isatty() or "COLUMNS" in os.environ else 80


def show(content: str | Text) -> None:
    """Plain text is data, and always UTF-8. Styled text is for a reader, in the terminal's code."""
    if isinstance(content, Text):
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
