"""qbench predict"""

from pathlib import Path
from typing import Annotated, Literal

import typer

import qbench
from qbench.base.notices import note
from qbench.cli.options import (
    By,
    DayFirst,
    EncoderFolder,
    Encoding,
    ImageColumn,
    TextColumn,
    option,
)
from qbench.cli.pick import IdColumn

_WARNED = 3


def predict(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    files: Annotated[
        list[Path], typer.Argument(help="Unlabelled documents. Each file is a group.")
    ],
    by: By = None,
    format: Annotated[
        Literal["table", "csv", "json", "lequa"] | None,
        option("Default: by the suffix of --output, or table."),
    ] = None,
    output: Annotated[
        Path | None, option("Write to this file: CSV, JSON, text or an HTML page.", "FILE")
    ] = None,
    plot: Annotated[Path | None, option("Draw the shares in this PNG file.", "FILE")] = None,
    labels: Annotated[
        Path | None, option("Write each document's label to this CSV file.", "FILE")
    ] = None,
    audit: Annotated[
        list[Path] | None, option("Rows from `qbench pick`, labelled. Repeats.", "FILE")
    ] = None,
    separate: Annotated[
        bool, option("Do not pool the checked rows of several groups.", None, "--separate")
    ] = False,
    merge: Annotated[
        list[str] | None, option("Also give the share of classes together. Repeats.", "NAME=A,B")
    ] = None,
    id_column: IdColumn = None,
    changes: Annotated[
        Path | None, option("Write the changes between groups to this CSV or JSON file.", "FILE")
    ] = None,
    weight_column: Annotated[str | None, option("Survey weights.", "COLUMN")] = None,
    strict: Annotated[
        bool, option("Exit with 3 if a group has a warning.", None, "--strict")
    ] = False,
    level: Annotated[float, typer.Option(min=0.5, max=0.99, help="Of the intervals.")] = 0.95,
    text_column: TextColumn = None,
    image_column: ImageColumn = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
    encoder_folder: EncoderFolder = None,
) -> None:
    """Estimate the class shares of your own files."""
    table = qbench.predict(**locals() | {"strict": False})
    from qbench.cli.output import show, width
    from qbench.files.outputs import format_for
    from qbench.reporting.estimates import OUTPUT_FORMATS, rendered

    kind = format or format_for(output, OUTPUT_FORMATS)
    if not output:
        show(rendered(table, kind, width()))
    for line in table.attrs["notes"] if kind != "table" else ():
        note(line)
    if strict and (table["warnings"] != "").any():
        raise typer.Exit(_WARNED)
