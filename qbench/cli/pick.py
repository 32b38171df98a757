"""qbench pick"""

from pathlib import Path
from typing import Annotated

import typer

import qbench
from qbench.cli.options import (
    By,
    DayFirst,
    EncoderFolder,
    Encoding,
    ImageColumn,
    TextColumn,
    option,
)

IdColumn = Annotated[
    str | None, option("The rows' ids. Picks then survive sorting and added rows.", "COLUMN")
]


def pick(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    file: Annotated[Path, typer.Argument(help="A table of unlabelled documents.")],
    output: Annotated[Path, option("A new CSV or xlsx file.", "FILE")],
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to pick in each group.")
    ] = None,
    total: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to pick over all groups.")
    ] = None,
    by: By = None,
    id_column: IdColumn = None,
    audit: Annotated[
        list[Path] | None, option("Earlier picks, labelled, to add to. Repeats.", "FILE")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="S", help="Of the random choice.")] = 0,
    text_column: TextColumn = None,
    image_column: ImageColumn = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
    encoder_folder: EncoderFolder = None,
) -> None:
    """Choose random rows to label by hand, for `predict --audit`."""
    picks = qbench.pick(**locals())
    from qbench.cli.output import show

    show("".join(f"{line}\n" for line in picks.attrs["notes"]))
