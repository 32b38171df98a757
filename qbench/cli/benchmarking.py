"""The commands that compare methods: `run`, `sweep`, `report` and `score`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import pandas as pd
import typer

import qbench
from qbench.api.run import CellsFailed
from qbench.base.notices import InputError, warn
from qbench.cli.options import option
from qbench.cli.output import show, width
from qbench.experiment.store import as_results
from qbench.reporting.comparison import shift_tables
from qbench.reporting.curves import curve_tables, curves_along
from qbench.reporting.document import Report
from qbench.reporting.formats import terminal
from qbench.reporting.results import METRICS, Results
from qbench.reporting.table import Table


def show_results(compute: Callable[[], pd.DataFrame], axis: str | None = None) -> None:
    try:
        rows = compute()
    except CellsFailed as failed:
        if len(failed.results):
            show(terminal(_tables(failed.results, axis), width()))
        raise
    is_plan = "plan" in rows
    show("\n".join([*rows["plan"], ""]) if is_plan else terminal(_tables(rows, axis), width()))


def _tables(rows: pd.DataFrame, axis: str | None) -> list[Table]:
    results, first = Results.of(as_results(rows)), "mae"
    if axis:
        curves = curves_along(results, axis, first, fewest=1)
        return curve_tables(curves) if curves else []
    if (results.cells["protocol"] == "lequa").all():  # as its tasks are ranked
        first = "nmd" if results.cells["nmd"].notna().all() else "rmae"
    report = Report(results, tuple(dict.fromkeys([first, *METRICS])))
    has_intervals = bool(results.cells["coverage"].notna().any())
    return shift_tables(report.compared) + report.tables(details=has_intervals)


def run(**flags: Any) -> None:
    """Train methods and score them on shifted test samples."""

    show_results(lambda: qbench.run(**flags))


def sweep(
    name: Annotated[
        str, typer.Argument(help="tuplet-size, train-size, sample-size, bag-size or label-noise.")
    ],
    values: Annotated[
        str | None, option("The values to try, in place of the usual ones.", "A,B,C")
    ] = None,
    **flags: Any,
) -> None:
    """Vary one size or the label noise, and end with a table and a plot."""
    from qbench.experiment.sweeps import SWEEPS

    axis = SWEEPS[name].axis if name in SWEEPS else None
    show_results(lambda: qbench.sweep(name, values=values, **flags), axis)


Format = Literal["table", "markdown", "latex", "latex-table", "csv", "json", "html", "suite"]


def report(
    folders: Annotated[
        list[Path] | None, typer.Argument(help="Default: results/local.", metavar="[DIR]...")
    ] = None,
    metric: Annotated[
        list[str] | None,
        option(
            "mae, rae (or rmae), kld, nmd, macro-nmd, coverage, width or interval-score. "
            "Default: the first four, with tests of mae.",
            "M",
        ),
    ] = None,
    format: Annotated[
        Format | None, option("Default: by the suffix of --output, or table.")
    ] = None,
    output: Annotated[Path | None, option("Write to this file.", "FILE")] = None,
    plots: Annotated[Path | None, option("Save the plots in this folder.", "DIR")] = None,
    plot_format: Annotated[
        Literal["png", "pdf", "svg"], option("Of --plots. Default: png.")
    ] = "png",
    method: Annotated[
        list[str] | None, option("Show only these, in this order; emq=EMQ renames one.", "M[=NAME]")
    ] = None,
    against: Annotated[Literal["paper"] | None, option("Show the DQN paper's figures too.")] = None,
) -> None:
    """Compare the methods in stored results."""
    from qbench.api.report import prepared
    from qbench.cli.output import show, width

    document = prepared(folders, metric, format, output, plots, plot_format, method, against)
    if not output:
        show(document.rendered(format or "table", width()))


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

    true, estimated = read_prevalences(truth), read_prevalences(submission)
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
