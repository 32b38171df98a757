"""Standard error, where progress, notes and warnings go."""

from functools import cache

from rich.console import Console
from rich.text import Text

_PREFIXES = {"error": ("Error: ", "bold red"), "warning": ("Warning: ", "yellow")}


@cache
def stderr_console() -> Console:
    # A notebook is no terminal, though it asks for colours. It gets plain lines, as a log does.
    in_notebook = Console().is_jupyter
    terminal = False if in_notebook else None
    return Console(stderr=True, highlight=False, force_jupyter=False, force_terminal=terminal)


def to_stderr(message: str, level: str = "note") -> None:
    stderr_console().print(
        Text.assemble(_PREFIXES.get(level, ""), message.replace("\x1b", "")), soft_wrap=True
    )
