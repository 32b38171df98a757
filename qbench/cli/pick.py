"""qbench pick"""

from pathlib import Path
from typing import Annotated

import typer

from qbench.base.notices import listed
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
    from qbench.cli.output import save, show
    from qbench.estimation.fitted import read_fitted
    from qbench.estimation.groups import NewData, encode_files
    from qbench.estimation.picks import LABEL, expected_precision, picked_rows
    from qbench.files.groups import Grouping
    from qbench.files.outputs import check_unlabelled_picks, check_writable, format_for
    from qbench.files.roles import Asked
    from qbench.files.sources import readable
    from qbench.reporting.formats import spreadsheet_safe, workbook

    kind = format_for(output, {".csv": "csv", ".xlsx": "xlsx"})
    check_writable(output, model, file)
    groupings = [Grouping.parse(own, day_first) for own in by or ()]
    data = NewData(readable([file]), Asked(text_column, encoding=encoding), groupings)
    fitted = data.served_by(read_fitted(model))
    encoded = encode_files(fitted, data)
    rows = picked_rows(fitted, data, encoded, count, seed)
    check_unlabelled_picks(output, rows)
    # Excel takes a CSV file for UTF-8 only if it starts with the mark.
    save(output, workbook(rows) if kind == "xlsx" else spreadsheet_safe(rows).encode("utf-8-sig"))
    show(
        f"Fill in {LABEL!r} for these {len(rows):,} rows, with {listed(fitted.classes, 20)}.\n"
        f"{expected_precision(fitted, encoded, count)}\n"
    )
