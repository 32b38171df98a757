"""qbench predict"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from qbench.base.notices import InputError
from qbench.cli.options import By, DayFirst, Encoding, TextColumn, option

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
    output: Annotated[Path | None, option("Write to this file.", "FILE")] = None,
    plot: Annotated[Path | None, option("Draw the shares in this PNG file.", "FILE")] = None,
    labels: Annotated[
        Path | None, option("Write each document's label to this CSV file.", "FILE")
    ] = None,
    audit: Annotated[Path | None, option("Rows from `qbench pick`, labelled.", "FILE")] = None,
    changes: Annotated[
        Path | None, option("Write the changes between groups to this CSV or JSON file.", "FILE")
    ] = None,
    weight_column: Annotated[str | None, option("Survey weights.", "COLUMN")] = None,
    strict: Annotated[
        bool, option("Exit with 3 if a group has a warning.", None, "--strict")
    ] = False,
    level: Annotated[float, typer.Option(min=0.5, max=0.99, help="Of the intervals.")] = 0.95,
    text_column: TextColumn = None,
    day_first: DayFirst = None,
    encoding: Encoding = None,
) -> None:
    """Estimate the class shares of your own files."""
    from qbench.cli.output import save, show, to_stderr, width
    from qbench.estimation.changes import changes_table
    from qbench.estimation.checked import read_checked
    from qbench.estimation.estimates import Estimates
    from qbench.estimation.fitted import read_fitted
    from qbench.estimation.groups import NewData, document_labels, encode_files
    from qbench.files.groups import Grouping
    from qbench.files.outputs import check_distinct, check_unlabelled, check_writable, format_for
    from qbench.files.roles import Asked
    from qbench.files.shares import sample_files
    from qbench.files.sources import readable
    from qbench.reporting.estimates import as_data, estimates_table, lequa_submission
    from qbench.reporting.formats import spreadsheet_safe, terminal
    from qbench.uncertainty.choosing import errors_of

    by_suffix = {".csv": "csv", ".json": "json"}
    kind, changes_kind = format or format_for(output, by_suffix), format_for(changes, by_suffix)
    format_for(labels, {".csv": "csv"})
    check_distinct(*(outputs := (output, plot, labels, changes)))
    if kind == "lequa":
        if by or len(files) > 1 or not files[0].is_dir():
            raise InputError(
                "--format lequa takes one folder of samples (0.txt, 1.txt, ...), and no --by."
            )
        files = sample_files(files[0])
    if plot and plot.suffix.lower() != ".png":
        raise InputError(f"Plots are PNG files. Name it {plot.with_suffix('.png')}.")
    for path in outputs:
        check_writable(path, model, *files, *filter(None, [audit]))
        check_unlabelled(path)
    groupings = [Grouping.parse(own, day_first) for own in by or ()]
    asked = Asked(text_column, encoding=encoding, day_first=day_first)
    data = NewData(readable(files), asked, groupings, weight_column)
    fitted = data.served_by(read_fitted(model))
    checked = read_checked(audit, fitted, data) if audit else None
    encoded = encode_files(fitted, data, keeps_ids=labels is not None)
    if labels:
        save(labels, spreadsheet_safe(document_labels(fitted, encoded)).encode())
    errors = None if kind == "lequa" else errors_of(fitted.model, fitted.seed)
    estimates = Estimates(fitted, encoded, errors, level, checked)
    table, notes = estimates.table(), estimates.caveats()
    if kind == "table":
        show(terminal([estimates_table(table, " / ".join(encoded.parts), notes)], width()), output)
    else:
        show(lequa_submission(table) if kind == "lequa" else as_data(table, kind), output)
        for note in notes:
            to_stderr(note)
    if changes:
        found = changes_table(estimates, data.period)
        save(changes, as_data(found, changes_kind).encode())
        # With two classes, one's rise is the other's fall.
        told = found.drop_duplicates("group") if len(fitted.classes) == 2 else found
        to_stderr(f"{told['changed'].sum():,} of {len(told):,} changes are beyond their noise.")
    if plot:
        from qbench.reporting.plots import shares_plot

        save(plot, shares_plot(table, encoded.parts, data.period))
    if strict and (table["warnings"] != "").any():
        raise typer.Exit(_WARNED)
