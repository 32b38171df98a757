"""`qbench.report`"""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Literal

import pandas as pd
import pyarrow as pa

from qbench.api.arguments import Data, File, check_choice, path_of, plain, several, sources_of
from qbench.base.notices import InputError
from qbench.experiment.store import (
    DEFAULT_RESULTS,
    as_results,
    read_results,
    result_files,
    without_old_sources,
)
from qbench.files.outputs import check_distinct, check_writable, format_for, write_outputs
from qbench.files.tables import Frame
from qbench.reporting.document import FORMATS, Report
from qbench.reporting.results import MEASURES, METRICS, Results, measures_named
from qbench.reporting.summary import exported


def report(
    results: Data | Sequence[Data] | None = None,
    *,
    metric: str | Sequence[str] | None = None,
    method: str | Sequence[str] | None = None,
    against: Literal["paper"] | None = None,
    format: str | None = None,
    output: File | None = None,
    plots: File | None = None,
    plot_format: str = "png",
) -> pd.DataFrame:
    """Compare the methods in benchmark results.

    Args:
        results: what `qbench.run` or `qbench.sweep` returned, or results folders, or a list of
            those. Default: `results/local`.
        metric: `mae`, `rae` (or `rmae`), `kld`, `nmd`, `macro-nmd`, `coverage`, `width` or
            `interval-score`. Tests and ranks are of the first, not counting coverage and width.
        method: the methods to show, in order. `"emq=SLD"` renames one.
        against: `"paper"` adds the DQN paper's figures.
        format, output: write a document too; by default its suffix decides the format.
        plots, plot_format: a folder for plots, as `png`, `pdf` or `svg`.

    Returns:
        A row for each method on each problem: its mean errors, their deviations over seeds, its
        mean rank, and `p` against the best method, Holm-corrected.
    """
    document = prepared(results, metric, format, output, plots, plot_format, method, against)
    return exported(document.results, document.metrics[0], document.against_paper)


def prepared(
    results: Data | Sequence[Data] | None,
    metric: str | Sequence[str] | None = None,
    format: str | None = None,
    output: File | None = None,
    plots: File | None = None,
    plot_format: str = "png",
    method: str | Sequence[str] | None = None,
    against: Literal["paper"] | None = None,
) -> Report:
    """Check the arguments of `report`, read the results, and write the files that are asked for."""
    output = path_of(output)
    plots = path_of(plots)
    kind = format or format_for(output, FORMATS)
    sources = sources_of(results) or [DEFAULT_RESULTS]
    check_distinct(output, plots)
    metrics = measures_named(",".join(several(plain(metric)) or METRICS).split(","))
    check_choice("format", format, ["table", "latex-table", *FORMATS.values()])
    check_choice("plot format", plot_format, ["png", "pdf", "svg"])
    check_choice("source of figures", against, ["paper"])
    folders = [source for source in sources if isinstance(source, Path)]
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
    check_writable(plots, is_folder=True)
    given = (as_results(source.table) for source in sources if isinstance(source, Frame))
    by_folder = groupby(files, lambda file: file.parent)
    read = (without_old_sources(read_results(some), folder) for folder, some in by_folder)
    stored = pa.concat_tables([read_results([]), *read, *given])
    if not len(stored):
        raise InputError(
            f"No results in {', '.join(map(str, sources))}. Make some with `qbench run`."
        )
    found = Results.of(stored)
    wanted = _renamings(several(plain(method)))
    tested = metrics[0]
    found = found.choosing(wanted) if wanted else found
    found = found.only(found.cells.dropna(subset=tested))
    if found.cells.empty:
        raise InputError(
            f"No result has {MEASURES[tested].title}, which {MEASURES[tested].missing}."
        )
    document = Report(found, metrics, against == "paper")
    contents = {}
    if output:
        contents[output] = str(document.rendered(kind, 80)).encode()
    if plots:
        pictures = document.picture_files(plot_format)
        contents |= {plots / name: content for name, content in pictures.items()}
    write_outputs(contents)
    return document


def _renamings(written: list[str]) -> dict[str, str]:
    """Commas and equals signs inside brackets belong to a row's name."""
    outside = r"(?![^(]*\))"
    items = (item for flag in written for item in re.split(f",{outside}", flag) if item.strip())
    pairs = ([*re.split(f"={outside}", item, maxsplit=1), ""] for item in items)
    return {old.strip(): new.strip() for old, new, *_ in pairs}


def _is_among_results(path: Path, folder: Path) -> bool:
    """Anything visible in a results folder would break `pandas.read_parquet` on it."""
    path = path.resolve()
    folder = folder.resolve()
    if not path.is_relative_to(folder) or folder == Path.cwd():
        return False
    return not any(part[0] in "_." for part in path.relative_to(folder).parts)
