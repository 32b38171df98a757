"""qbench report"""

import re
from pathlib import Path
from typing import Annotated, Literal

import typer

from qbench.base.notices import InputError, unknown
from qbench.cli.options import DEFAULT_RESULTS, option

Format = Literal["table", "markdown", "latex", "latex-table", "csv", "json", "html", "suite"]
_BY_SUFFIX = {
    ".md": "markdown",
    ".tex": "latex",
    ".csv": "csv",
    ".json": "json",
    ".html": "html",
    ".toml": "suite",
}


def report(
    folders: Annotated[
        list[Path] | None, typer.Argument(help="Default: results/local.", metavar="[DIR]...")
    ] = None,
    metric: Annotated[
        list[str] | None, option("mae, rmae, kld or nmd. Default: all, with tests of mae.", "M")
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
    from qbench.cli.output import save, show, width
    from qbench.files.outputs import check_distinct, check_unlabelled, check_writable, format_for
    from qbench.reporting.document import Report
    from qbench.reporting.results import METRICS, Results
    from qbench.store.files import read_results, result_files

    kind = format or format_for(output, _BY_SUFFIX)
    check_distinct(output, plots)
    folders = folders or [DEFAULT_RESULTS]
    metrics = tuple(dict.fromkeys(",".join(metric or METRICS).lower().split(",")))
    for name in set(metrics) - set(METRICS):
        raise unknown("metric", name, METRICS)
    for folder in folders:
        if not folder.exists():
            raise InputError(f"There is no folder {folder}. Make results with `qbench run`.")
        for path, hidden in ((output, f"{folder}/_report"), (plots, f"{folder}/_plots")):
            if path and _is_among_results(path, folder):
                raise InputError(
                    f"{path} would be read as a result. Write elsewhere, or under {hidden}."
                )
    files = [file for folder in folders for file in result_files(folder)]
    check_writable(output, *files)
    check_unlabelled(output)
    check_writable(plots, is_folder=True)
    if not len(stored := read_results(files)):
        raise InputError(
            f"No results in {', '.join(map(str, folders))}. Make some with `qbench run`."
        )
    if metrics[0] == "nmd":
        if stored["nmd"].null_count == len(stored):
            raise InputError("No result has NMD, which is for ordered classes. Run with --ordered.")
        stored = stored.filter(stored["nmd"].is_valid())
    results = Results.of(stored).choosing(_renamings(method)) if method else Results.of(stored)
    document = Report(results, metrics, against == "paper")
    show(document.rendered(kind, 80 if output else width()), output)
    if plots:
        for name, content in document.picture_files(plot_format).items():
            save(plots / name, content)


def _renamings(written: list[str]) -> dict[str, str]:
    """Commas and equals signs inside brackets belong to a row's name."""
    outside = r"(?![^(]*\))"
    items = (item for own in written for item in re.split(f",{outside}", own) if item.strip())
    pairs = ([*re.split(f"={outside}", item, maxsplit=1), ""] for item in items)
    return {old.strip(): new.strip() for old, new, *_ in pairs}


def _is_among_results(path: Path, folder: Path) -> bool:
    """Anything visible in a results folder would break `pandas.read_parquet` on it."""
    path, folder = path.resolve(), folder.resolve()
    if not path.is_relative_to(folder) or folder == Path.cwd():
        return False
    return not any(part[0] in "_." for part in path.relative_to(folder).parts)
