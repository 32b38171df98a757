"""Standard error, where progress, notes and warnings go."""

import math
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


_FEWEST_FOR_A_BAR = 200
_SECONDS_BETWEEN_LINES = 15


@contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Show progress and the time left: a bar on a terminal, and an occasional line in a log.

    It gives a function to call with each number of items done.
    """
    columns = "{task.description}", BarColumn(12), MofNCompleteColumn(), TimeRemainingColumn()
    is_hidden = total < _FEWEST_FOR_A_BAR or not stderr_console().is_terminal
    with Progress(*columns, console=stderr_console(), transient=True, disable=is_hidden) as shown:
        task = shown.add_task(what, total=total)
        began = logged_at = monotonic()
        done = 0

        def advance(count: int) -> None:
            nonlocal logged_at, done
            shown.advance(task, count)
            done += count
            now = monotonic()
            if is_hidden and done < total and now - logged_at > _SECONDS_BETWEEN_LINES:
                logged_at = now
                minutes = math.ceil((now - began) / done * (total - done) / 60)
                note(f"{what}: {done:,} of {total:,}, about {minutes:,} min left.")

        yield advance
