"""Standard error, where progress, notes and warnings go."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn
from rich.text import Text

from qbench.base.notices import note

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


_FEWEST_FOR_A_BAR, _SECONDS_BETWEEN_LINES = 200, 15


@contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with each number of items done."""
    columns = "{task.description}", BarColumn(12), MofNCompleteColumn(), TimeRemainingColumn()
    is_hidden = total < _FEWEST_FOR_A_BAR or not stderr_console().is_terminal
    with Progress(*columns, console=stderr_console(), transient=True, disable=is_hidden) as shown:
        task, logged_at = shown.add_task(what, total=total), monotonic()

        def advance(count: int) -> None:
            nonlocal logged_at
            shown.advance(task, count)
            if is_hidden and monotonic() - logged_at > _SECONDS_BETWEEN_LINES:
                logged_at = monotonic()
                note(f"{what}: {shown.tasks[0].completed:,.0f} of {total:,}.")

        yield advance
