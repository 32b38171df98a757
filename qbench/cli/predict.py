"""qbench predict"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from qbench.cli.options import DayFirst, Encoding, TextColumn, option
from qbench.notices import InputError


def predict(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    files: Annotated[
        list[Path], typer.Argument(help="Unlabelled documents. Each file is a group.")
    ],
    by: Annotated[
        str | None,
        option(
            "Group by a column, or by its day, week, month, quarter or year: date:month.",
            "COLUMN[:PERIOD]",
        ),
    ] = None,
    format: Annotated[
        Literal["table", "csv", "json", "lequa"] | None,
        option("Default: by the suffix of --output, or table."),
    ] = None,
    output: Annotated[Path | None, option("Write to this file.", "FILE")] = None,
    plot: Annotated[Path | None, option("Draw the shares in this PNG file.", "FILE")] = None,
    labels: Annotated[
        Path | None, option("Write each document's label to this CSV file.", "FILE")
    ] = None,
    level: Annotated[float, typer.Option(min=0.5, max=0.99, help="Of the intervals.")] = 0.95,
    text_column: TextColumn = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Estimate the class shares of your own files."""
    from qbench.cli.output import (
        check_distinct,
        check_writable,
        format_for,
        save,
        show,
        to_stderr,
        width,
    )
    from qbench.files.groups import Grouping
    from qbench.files.roles import Asked
    from qbench.files.shares import sample_files
    from qbench.files.sources import readable
    from qbench.inference.fitted import read_fitted
    from qbench.inference.groups import document_labels, encode_files, estimate_groups, model_for
    from qbench.methods.intervals import errors_of
    from qbench.report.estimates import estimates_table, lequa_submission
    from qbench.report.formats import spreadsheet_safe, terminal

    kind = format or format_for(output, {".csv": "csv", ".json": "json"})
    check_distinct(output, plot, labels)
    if kind == "lequa":
        if by or len(files) > 1 or not files[0].is_dir():
            raise InputError(
                "--format lequa takes one folder of samples (0.txt, 1.txt, ...), and no --by."
            )
        files = sample_files(files[0])
    if plot and plot.suffix.lower() != ".png":
        raise InputError(f"Plots are PNG files. Name it {plot.with_suffix('.png')}.")
    for path in (output, plot, labels):
        check_writable(path, model, *files)
    files, grouping = readable(files), Grouping.parse(by, day_first) if by else None
    asked = Asked(text_column, grouping=grouping, encoding=encoding)
    fitted = model_for(read_fitted(model), files[0], asked)
    encoded = encode_files(fitted, files, asked)
    if labels:
        save(labels, spreadsheet_safe(document_labels(fitted, encoded)).encode())
    errors = None if kind == "lequa" else errors_of(fitted.model, fitted.seed)
    estimates = estimate_groups(fitted, encoded, errors, level)
    notes = [f"{level:.0%} {errors.caveat}"] if errors else []
    if kind == "table":
        show(terminal([estimates_table(estimates, by or "file", notes)], width()), output)
    elif kind == "lequa":
        show(lequa_submission(estimates), output)
    else:
        show(
            spreadsheet_safe(estimates)
            if kind == "csv"
            else estimates.to_json(orient="records", indent=1) + "\n",
            output,
        )
        for note in notes:
            to_stderr(note)
    if plot:
        from qbench.report.plots import shares_plot

        save(plot, shares_plot(estimates, by or "file", bool(grouping and grouping.period)))
