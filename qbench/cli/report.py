"""qbench report"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from qbench.cli.options import option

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
