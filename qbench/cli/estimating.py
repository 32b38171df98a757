"""The commands for a user's own files: `estimate`, `fit`, `pick`, `predict` and `inspect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import qbench
from qbench.cli.options import By, EncoderFolder, IdColumn, option

if TYPE_CHECKING:
    import pandas as pd

_WARNED = 3  # the exit status under --strict

# The flags that `estimate` shares with `fit`.
Encoder = Annotated[
    str | None, option("What turns a document into features; see `qbench list encoders`.", "E")
]
Classes = Annotated[
    list[str] | None,
    option(
        "Name a class of texts, and describe it in a few words. Give one for each class.",
        "NAME[=DESCRIPTION]",
        "--class",
    ),
]
Seed = Annotated[int, option("The seed of all that is random. Default: 0.", "S")]

# Those that it shares with `predict`.
_HELP_OF_FORMAT = "Default: by the suffix of --output, or table."
Output = Annotated[
    Path | None, option("Write to this file: CSV, JSON, text or an HTML page.", "FILE")
]
Plot = Annotated[Path | None, option("Draw the shares in this PNG file.", "FILE")]
Labels = Annotated[Path | None, option("Write each document's label to this CSV file.", "FILE")]
Separate = Annotated[
    bool, option("Correct each group by its own labelled rows alone.", None, "--separate")
]
Merge = Annotated[
    list[str] | None,
    option("Also give the sum of these classes' shares. Can be repeated.", "NAME=A,B"),
]
Changes = Annotated[
    Path | None, option("Write the changes between groups to this CSV or JSON file.", "FILE")
]
Trend = Annotated[
    Path | None, option("Write the smoothed rates over time to this CSV or JSON file.", "FILE")
]
Census = Annotated[
    bool,
    option(
        "Compare exactly these rows, and do not take them as a sample of more.", None, "--census"
    ),
]
EveryRow = Annotated[
    bool,
    option(
        "Read every row of a large group, not a random part. It takes longer.", None, "--every-row"
    ),
]
WeightColumn = Annotated[str | None, option("The column of survey weights.", "COLUMN")]
Strict = Annotated[bool, option("Exit with status 3 if a group has a warning.", None, "--strict")]
Level = Annotated[
    float,
    typer.Option(min=0.5, max=0.99, metavar="P", help="The confidence level of the intervals."),
]


def fit(
    files: Annotated[list[Path], typer.Argument(help="Labelled documents: files or a folder.")],
    model: Annotated[Path, option("Where to save the model.", "PATH")],
    method: Annotated[
        str | None, option("See `qbench list methods`. Default: auto, or llp-auto for bags.", "M")
    ] = None,
    encoder: Encoder = None,
    classes: Classes = None,
    bag_column: Annotated[
        str | None,
        option(
            "If you know only the shares of sets of rows (bags): the column that names them.",
            "COLUMN",
        ),
    ] = None,
    shares: Annotated[Path | None, option("A table of each bag's class shares.", "FILE")] = None,
    seed: Seed = 0,
    **flags: Any,
) -> None:
    """Train on your own labelled documents, and save a model."""
    keywords = _keywords(**locals())
    from qbench.cli.output import show
    from qbench.reporting.fit_summary import fit_summary

    # The error is measured after the model is saved, so that stopping there loses nothing.
    show(fit_summary(qbench.fit(**keywords)._fitted, model))


def pick(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    file: Annotated[Path, typer.Argument(help="A table of unlabelled documents.")],
    output: Annotated[Path, option("Write the rows to this new CSV or xlsx file.", "FILE")],
    count: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to pick in each group.")
    ] = None,
    total: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Rows to pick over all groups.")
    ] = None,
    focus: Annotated[
        str | None, option("Pick mostly rows that may be of this class, for a rare one.", "CLASS")
    ] = None,
    by: By = None,
    id_column: IdColumn = None,
    audit: Annotated[
        list[Path] | None,
        option("Rows that you picked and labelled before, to add to. Can be repeated.", "FILE"),
    ] = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="S", help="The seed of the random choice.")
    ] = 0,
    encoder_folder: EncoderFolder = None,
    **flags: Any,
) -> None:
    """Choose random rows to label by hand, for `predict --audit`."""
    picks = qbench.pick(**_keywords(**locals()))
    from qbench.cli.output import show

    show("".join(f"{line}\n" for line in picks.attrs["notes"]))


def predict(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    files: Annotated[
        list[Path], typer.Argument(help="Unlabelled documents. Each file is a group.")
    ],
    by: By = None,
    format: Annotated[
        Literal["table", "csv", "json", "lequa"] | None, option(_HELP_OF_FORMAT)
    ] = None,
    output: Output = None,
    plot: Plot = None,
    labels: Labels = None,
    audit: Annotated[
        list[Path] | None,
        option(
            "Correct the shares by rows from `qbench pick` that you labelled. Can be repeated.",
            "FILE",
        ),
    ] = None,
    separate: Separate = False,
    merge: Merge = None,
    id_column: IdColumn = None,
    changes: Changes = None,
    trend: Trend = None,
    census: Census = False,
    every_row: EveryRow = False,
    weight_column: WeightColumn = None,
    strict: Strict = False,
    level: Level = 0.95,
    encoder_folder: EncoderFolder = None,
    **flags: Any,
) -> None:
    """Estimate the class shares of new files, with a model from `fit`."""
    table = qbench.predict(**_keywords(**locals()) | {"strict": False})
    _show_shares(table, format, output, strict)


def estimate(
    file: Annotated[Path, typer.Argument(help="A table in which some rows have a label.")],
    by: By = None,
    chosen_by: Annotated[
        str | None, option("The columns by which the labelled rows were drawn, if any.", "A,B")
    ] = None,
    format: Annotated[Literal["table", "csv", "json"] | None, option(_HELP_OF_FORMAT)] = None,
    output: Output = None,
    plot: Plot = None,
    labels: Labels = None,
    separate: Separate = False,
    merge: Merge = None,
    id_column: Annotated[str | None, option("The rows' ids, for --labels.", "COLUMN")] = None,
    changes: Changes = None,
    trend: Trend = None,
    census: Census = False,
    every_row: EveryRow = False,
    weight_column: WeightColumn = None,
    strict: Strict = False,
    level: Level = 0.95,
    method: Annotated[str | None, option("See `qbench list methods`. Default: auto.", "M")] = None,
    encoder: Encoder = None,
    classes: Classes = None,
    seed: Seed = 0,
    **flags: Any,
) -> None:
    """Estimate the class shares of one table, from the labels that a few of its rows have."""
    table = qbench.estimate(**_keywords(**locals()) | {"strict": False})
    _show_shares(table, format, output, strict)


def _show_shares(
    table: "pd.DataFrame", format: str | None, output: Path | None, strict: bool
) -> None:
    from qbench.cli.output import show, width
    from qbench.reporting.estimates import rendered

    if not output:
        show(rendered(table, format or "table", width()))
    if strict and (table["warnings"] != "").any():
        raise typer.Exit(_WARNED)


def inspect(
    model: Annotated[Path, typer.Argument(help="A model from `qbench fit`.")],
    format: Annotated[Literal["table", "json"], option("Default: table.")] = "table",
) -> None:
    """Show what a model was trained on, how well it does, and what it learned."""
    facts = qbench.inspect(model)
    from qbench.cli.output import show, width
    from qbench.reporting.model_facts import described

    as_json = json.dumps(facts, indent=1, ensure_ascii=False)
    show(f"{as_json}\n" if format == "json" else described(facts, width()))


def _keywords(flags: dict[str, Any], **named: Any) -> dict[str, Any]:
    """A command's own parameters and its `**flags`, which its Python function takes as they are."""
    return named | flags
