"""The commands that compare methods: `run`, `sweep`, `report` and `score`.

`qbench --help` imports this module, so whatever needs pandas is imported where it is used.
"""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import qbench
from qbench.base.notices import InputError, warn
from qbench.cli.options import option

if TYPE_CHECKING:
    import pandas as pd

Format = Literal["table", "markdown", "latex", "latex-table", "csv", "json", "html", "suite"]


def run(**flags: Any) -> None:
    """Train methods and score them on shifted test samples. With no options: a small example."""
    _show_results(lambda: qbench.run(**flags))


def sweep(
    name: Annotated[
        str, typer.Argument(help="tuplet-size, train-size, sample-size, bag-size or label-noise.")
    ],
    values: Annotated[
        str | None, option("The values to try, in place of the usual ones.", "A,B,C")
    ] = None,
    **flags: Any,
) -> None:
    """Show how the error depends on one size or on label noise, as a table and a plot."""
    from qbench.experiment.sweeps import SWEEPS

    axis = SWEEPS[name].axis if name in SWEEPS else None
    _show_results(lambda: qbench.sweep(name, values=values, **flags), axis)


def report(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(help="Folders or files of results. Default: results/local."),
    ] = None,
    metric: Annotated[
        list[str] | None,
        option(
            "mae, rae (or rmae), kld, nmd, macro-nmd, coverage, width or interval-score. "
            "The first is ranked. Default: mae, with the next three beside it where they fit.",
            "M",
        ),
    ] = None,
    format: Annotated[
        Format | None, option("Default: by the suffix of --output, or table.")
    ] = None,
    output: Annotated[Path | None, option("Write to this file.", "FILE")] = None,
    plots: Annotated[Path | None, option("Save the plots in this folder.", "DIR")] = None,
    plot_format: Annotated[
        Literal["png", "pdf", "svg"], option("The kind of file for --plots. Default: png.")
    ] = "png",
    method: Annotated[
        list[str] | None, option("Show only these, in this order; emq=EMQ renames one.", "M[=NAME]")
    ] = None,
    dataset: Annotated[
        list[str] | None, option("Show only these data sets; 'blind/*' is a family.", "D")
    ] = None,
    against: Annotated[
        str | None,
        option(
            "Other results to show beside yours: published, a suite's name, paper (the DQN "
            "paper's figures) or none. If you have no results, the published ones stand alone.",
            "WHAT",
        ),
    ] = None,
    details: Annotated[
        bool, option("Show every table after the leaderboard.", None, "--details")
    ] = False,
) -> None:
    """Rank the methods in stored results, on one screen."""
    from qbench.api.report import prepared
    from qbench.cli.output import show

    document = prepared(
        folders, metric, format, output, plots, plot_format, method, dataset, against, details
    )
    if not output:
        show(document.rendered(format or "table", _width()))


def score(
    truth: Annotated[Path, typer.Argument(help="True prevalences: id,0,1,...")],
    submission: Annotated[Path, typer.Argument(help="Estimates, in the same form.")],
    sample_size: Annotated[
        int, typer.Option(min=1, metavar="N", help="Documents in a sample, for smoothing.")
    ],
) -> None:
    """Check a LeQua submission and score it. LeQua ranks by RMAE, and task T3 by NMD."""
    from qbench import metrics
    from qbench.cli.output import show
    from qbench.files.shares import official_objections, read_prevalences

    true = read_prevalences(truth)
    estimated = read_prevalences(submission)
    if true.shape != estimated.shape:
        sizes = [
            f"{len(table):,} samples of {table.shape[1]} classes" for table in (estimated, true)
        ]
        raise InputError(f"{submission} has {sizes[0]}, but {truth} has {sizes[1]}.")
    if objections := official_objections(submission, estimated):
        warn(f"LeQua's own checker would refuse {submission}: {'; '.join(objections)}.")
    show(
        f"MAE   {metrics.mae(true, estimated).mean():.6f}\n"
        f"RMAE  {metrics.rmae(true, estimated, sample_size).mean():.6f}\n"
        f"KLD   {metrics.kld(true, estimated, sample_size).mean():.6f}\n"
    )
    if true.shape[1] > 2:
        show(f"NMD   {metrics.nmd(true, estimated).mean():.6f}  (if the classes are ordered)\n")
        show(f"Macro-NMD  {metrics.macro_nmd(true, estimated).mean():.6f}\n")


def _show_results(compute: Callable[[], "pd.DataFrame"], axis: str | None = None) -> None:
    """Run a grid, and print its plan or its tables. If cells fail, print the others' tables.

    Args:
        compute: the call of `qbench.run` or `qbench.sweep`.
        axis: for a sweep, the result column that it varies.
    """
    from qbench.api.report import closing_tables
    from qbench.api.run import CellsFailed
    from qbench.cli.output import show
    from qbench.reporting.formats import terminal

    def show_tables(rows: "pd.DataFrame") -> None:
        show(terminal(closing_tables(rows, axis, _width()), _width()))

    try:
        rows = compute()
    except CellsFailed as failed:
        if len(failed.results):
            show_tables(failed.results)
        raise
    if "plan" in rows:
        show("".join(f"{line}\n" for line in rows["plan"]))
    else:
        show_tables(rows)


def _width() -> int:
    """The terminal's, or that of a whole leaderboard if the output goes elsewhere."""
    from qbench.reporting.screen import WIDTH

    return max(60, shutil.get_terminal_size((WIDTH, 0)).columns)
