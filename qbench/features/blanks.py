"""Texts that say nothing: counted in a warning, or refused when they are all there is."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from qbench.base.notices import InputError, warn

_tallies: ContextVar[dict[str, np.ndarray] | None] = ContextVar("tallies", default=None)


def report_unreadable(
    known: np.ndarray, condition: str = "are empty or have no known word"
) -> None:
    """`known` is how much of each text the encoder can use."""
    counts = np.array([(known == 0).sum(), len(known)])
    if (tallies := _tallies.get()) is None:
        _report(counts, condition)
    else:
        tallies[condition] = tallies.get(condition, 0) + counts


@contextmanager
def unreported() -> Iterator[dict[str, np.ndarray]]:
    """For texts that stand beside other columns, where a blank is a gap like any other."""
    token = _tallies.set(tallies := dict[str, np.ndarray]())
    try:
        yield tallies
    finally:
        _tallies.reset(token)


@contextmanager
def counted_together() -> Iterator[None]:
    """Report once, at the end, on all the chunks of a file."""
    with unreported() as tallies:
        yield
    for condition, counts in tallies.items():
        _report(counts, condition)


def _report(counts: np.ndarray, condition: str) -> None:
    blank, total = counts
    if blank == total:
        raise InputError(
            f"All {total:,} texts {condition}. Check the text column and its language."
        )
    if blank:
        warn(f"{blank:,} of {total:,} texts {condition}.")
