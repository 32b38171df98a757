"""The progress of a long loop: a bar on a terminal, and an occasional line in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from qbench.base.console import stderr_console
from qbench.base.notices import note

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
