"""`qbench.report`, and the tables that a run ends with."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import pandas as pd
import pyarrow as pa

from qbench.api.arguments import (
    Data,
    File,
    check_choice,
    names_in,
    path_of,
    plain,
    several,
    sources_of,
)
from qbench.base.notices import InputError
from qbench.experiment.published import (
    beside_published,
    published_alone,
    suites_with_results,
    with_missing_baselines,
)
from qbench.experiment.store import (
    DEFAULT_RESULTS,
    as_results,
    read_results,
    result_files,
    without_old_sources,
)
from qbench.files.outputs import check_distinct, check_writable, format_for, write_outputs
from qbench.files.tables import Frame
from qbench.reporting.comparison import shift_tables
from qbench.reporting.curves import curve_tables, curves_along
from qbench.reporting.document import FORMATS, Report
from qbench.reporting.results import MEASURES, METRICS, Results, measures_named
from qbench.reporting.screen import WIDTH
from qbench.reporting.table import Table


def report(
    results: Data | Sequence[Data] | None = None,
    *,
    metric: str | Sequence[str] | None = None,
    method: str | Sequence[str] | None = None,
    dataset: str | Sequence[str] | None = None,
    against: str | None = None,
    details: bool = False,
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
        dataset: the data sets to show. Patterns such as `"blind/*"` work.
        against: `"published"` adds the published results on the same data, or gives the headline
            suite's if there are no others; a suite's name does so for that suite. `"paper"` adds
            the DQN paper's figures. By default, a document of `results/local` shows published
            baselines where you ran none; `"none"` leaves them out.
        details: put every table in the document, and not only the leaderboard.
        format, output: write a document too; by default its suffix decides the format.
        plots, plot_format: a folder for plots, as `png`, `pdf` or `svg`.

    Returns:
        A row for each method on each problem: its mean errors, their deviations over seeds, its
        mean rank, and `p` against the best method, Holm-corrected.
    """
    document = prepared(
        results, metric, format, output, plots, plot_format, method, dataset, against, details
    )
    return document.frame()


def prepared(
    results: Data | Sequence[Data] | None,
    metric: str | Sequence[str] | None,
    format: str | None,
    output: File | None,
    plots: File | None,
    plot_format: str,
    method: str | Sequence[str] | None,
    dataset: str | Sequence[str] | None,
    against: str | None,
    details: bool,
) -> Report:
    """Check the arguments of `report`, read the results, and write the files that are asked for."""
    output = path_of(output)
    plots = path_of(plots)
    kind = format or format_for(output, FORMATS)
    sources = sources_of(results) or [DEFAULT_RESULTS]
    check_distinct(output, plots)
    typed = _listed(metric)
    metrics = measures_named(typed or METRICS)
    check_choice("format", format, ["table", "latex-table", *FORMATS.values()])
    check_choice("plot format", plot_format, ["png", "pdf", "svg"])
    check_choice(
        "source of figures", against, ["published", "paper", "none", *suites_with_results()]
    )
    wants_published = against not in (None, "paper", "none")
    is_usual_folder = sources == [DEFAULT_RESULTS]
    if wants_published and is_usual_folder and not DEFAULT_RESULTS.exists():
        sources = []
    stored = _stored(sources, output, plots)
    patterns = _listed(dataset)
    suite = None if against == "published" else against
    if not len(stored) and wants_published and is_usual_folder:
        found = published_alone(suite, patterns)
    elif not len(stored):
        raise InputError(
            f"No results in {', '.join(map(str, sources))}. Make some with `qbench run`."
        )
    else:
        found = Results.of(stored)
        found = found.on_sets(patterns) if patterns else found
        found = beside_published(found, suite) if wants_published else found
    wanted = _renamings(several(plain(method)))
    found = _having(found.choosing(wanted) if wanted else found, metrics[0])
    ranked = found
    if against is None and is_usual_folder and not wanted:
        ranked = _having(with_missing_baselines(found), metrics[0])
    document = Report(found, ranked, metrics, bool(typed), against == "paper", details)
    contents = {}
    if output:
        contents[output] = str(document.rendered(kind, WIDTH)).encode()
    if plots:
        pictures = document.picture_files(plot_format)
        contents |= {plots / name: content for name, content in pictures.items()}
    write_outputs(contents)
    return document


def closing_tables(rows: pd.DataFrame, axis: str | None, width: int) -> list[Table]:
    """The tables that `qbench run` ends with or, given the column that it varies, a sweep."""
    results = Results.of(as_results(rows))
    if axis:
        curves = curves_along(results, axis, "mae", fewest=1)
        return curve_tables(curves) if curves else []
    tested = "mae"
    if (results.cells["protocol"] == "lequa").all():  # as its tasks are ranked
        tested = "nmd" if results.cells["nmd"].notna().all() else "rmae"
    metrics = tuple(dict.fromkeys([tested, *METRICS]))
    by_shift = shift_tables(results) if results.cells["problem"].nunique() == 1 else []
    return by_shift + Report(results, with_missing_baselines(results), metrics).one_screen(width)


def _stored(sources: list[Path | Frame], output: Path | None, plots: Path | None) -> pa.Table:
    """Read all the results, once it is clear that no output would harm them."""
    folders = [source for source in sources if isinstance(source, Path)]
    for folder in folders:
        if not folder.exists():
            raise InputError(
                f"There is no folder {folder}. Make results with `qbench run`, or see the "
                "published ones with `qbench report --against published`."
            )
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
    return pa.concat_tables([read_results([]), *read, *given])


def _listed(given: str | Sequence[str] | None) -> list[str]:
    """The names in a flag that repeats, and takes commas too."""
    return [name for written in several(plain(given)) for name in names_in(written)]


def _having(results: Results, metric: str) -> Results:
    cells = results.cells.dropna(subset=metric)
    if cells.empty:
        measure = MEASURES[metric]
        raise InputError(f"No result has {measure.title}, which {measure.missing}.")
    return results.only(cells)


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
