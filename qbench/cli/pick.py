"""qbench pick"""

from pathlib import Path
from typing import Annotated

import typer

import qbench
from qbench.cli.options import By, DayFirst, Encoding, TextColumn, option


def pick(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    file: Annotated[Path, typer.Argument(help="A table of unlabelled documents.")],
    count: Annotated[int, typer.Option(min=1, metavar="N", help="Rows to pick in each group.")],
    output: Annotated[Path, option("A new CSV or xlsx file.", "FILE")],
    by: By = None,
    seed: Annotated[int, typer.Option(min=0, metavar="S", help="Of the random choice.")] = 0,
    text_column: TextColumn = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Choose random rows to label by hand, for `predict --audit`."""
    picks = qbench.pick(**locals())
    from qbench.cli.output import show

    show("".join(f"{line}\n" for line in picks.attrs["notes"]))
