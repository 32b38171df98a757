"""`qbench.predict`, `qbench.changes` and `qbench.trend`"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, NamedTuple

import pandas as pd

from qbench.api.arguments import (
    Data,
    File,
    Names,
    asked_in,
    check_choice,
    name_of,
    path_of,
    plain,
    several,
    sources_of,
    with_column_options,
)
from qbench.audit.matching import Audit, Checked, read_audit
from qbench.audit.population import Population
from qbench.base.notices import InputError, QbenchWarning, listed
from qbench.estimation.changes import NOTHING_TO_COMPARE, changes_table
from qbench.estimation.comparing import Comparer
from qbench.estimation.groups import Request, estimate_groups
from qbench.estimation.measures import Measures
from qbench.estimation.periods import Calendar
from qbench.estimation.row_labels import RowFacts, labels_table
from qbench.estimation.trends import NEEDS_PERIODS, tell_trend, trend_of, trend_table
from qbench.files.dates import Grouping
from qbench.files.options import NEW_DATA_OPTIONS, Asked
from qbench.files.outputs import check_distinct, check_output, format_for, write_outputs
from qbench.files.shares import sample_files
from qbench.files.sources import readable
from qbench.files.tables import Source
from qbench.model.fitted import Fitted, read_fitted
from qbench.model.loading import with_encoder_folder
from qbench.model.new_data import DataFiles, NewData, open_files, read, read_enough
from qbench.model.quantifier import Quantifier
from qbench.reporting.estimates import (
    DATA_FORMATS,
    OUTPUT_FORMATS,
    as_data,
    rendered,
    shown_measures,
)
from qbench.reporting.formats import spreadsheet_safe
from qbench.reporting.page import page_of
from qbench.uncertainty.choosing import check_level

Merges = Mapping[str, Names] | str | Sequence[str] | None

# How the outputs begin, by format.
_OPENINGS = {"csv": b"group,", "json": b"[\n {\n", "html": b"<!doctype html>", "lequa": b"id,0,"}
_OPENING_OF_LABELS = b"file,row,label"
_OPENING_OF_PLOTS = b"\x89PNG"


@with_column_options(NEW_DATA_OPTIONS)
def predict(
    model: Quantifier | File,
    files: Data | Sequence[Data],
    *,
    by: str | Sequence[str] | None = None,
    audit: Data | Sequence[Data] | None = None,
    separate: bool = False,
    merge: Merges = None,
    id_column: str | None = None,
    weight_column: str | None = None,
    level: float = 0.95,
    strict: bool = False,
    format: Literal["table", "csv", "json", "lequa"] | None = None,
    output: File | None = None,
    plot: File | None = None,
    labels: File | None = None,
    changes: File | None = None,
    trend: File | None = None,
    census: bool = False,
    every_row: bool = False,
    encoder_folder: File | None = None,
    **columns: object,
) -> pd.DataFrame:
    """Estimate the prevalence (share) of each class in each group of unlabelled rows.

    Args:
        model: what `qbench.fit` or `qbench.load` returned, or a model file.
        files: a DataFrame or path, or several. Without `by`, each is a group.
        by: columns to group by, each `COLUMN` or `COLUMN:PERIOD`, as in `"date:month"`.
        audit: rows from `qbench.pick`, with `label` filled in; a list for rounds of picking. Each
            group's are a prediction-powered estimate, mean_n(y - λf) + λ mean_N(f) (Angelopoulos,
            Duchi and Zrnic 2023). From four groups on, those are pooled (Fay and Herriot 1979),
            and the intervals hold on average over groups.
        separate: do not pool, so that each audited group's interval holds under any drift.
        merge: classes to estimate together too, as `{"unhappy": ["angry", "sad"]}` or
            `"unhappy=angry,sad"`. Each adds a row to every group.
        id_column: the rows' ids, by which picks are found in data that was sorted or has grown.
            Picks that were made with one name it themselves.
        weight_column: survey weights.
        level: of the intervals, from 0.5 to 0.99.
        strict: raise `QbenchWarning` if any group has a warning.
        format: of `output`; by default its suffix decides.
        output: a file for the estimates. One named `.html` is a page to send on.
        plot: a PNG file for a picture of them, with their trend if `by` has a period.
        labels: a CSV file for each row's label, with its id or file name. The label is the model's,
            unless the row has one in `audit` or in the data's own label column.
        changes: a CSV or JSON file for the table of `qbench.changes`.
        trend: a CSV or JSON file for the table of `qbench.trend`.
        census: in `changes` and on the page, compare the rows at hand, and not the underlying rates
            of which they are samples. Each difference is then tested alone, with no sampling noise.
        every_row: give all rows to the model's pretrained encoder, as `labels` does. Otherwise it
            reads a random part of each large group, and the intervals allow for that.
        encoder_folder: the files of the model's pretrained encoder, if they have moved.
        **columns: the column options, which the decorator lists here.

    An output replaces only what qbench wrote and nobody edited, and is no more readable than the
    input files.

    Returns:
        A row for each group and class: `group`, `class`, `prevalence`, `lower`, `upper`, `n` and
        `warnings`. An audit adds `source` and `checked`, weights `effective_n`, and ordered classes
        `mean` with its bounds. `auto` and `emq-drift` add `drift` and `correction`.
        If a group holds rows unlike the training data, `unfamiliar` has their estimated share.
        `attrs["notes"]` says what the intervals leave out, and so does the first row of `notes`.
    """
    sources = sources_of(files)
    outputs = checked_outputs(
        sources,
        [*sources, *sources_of(audit, "audit")],
        model=model,
        by=by,
        merge=merge,
        format=format,
        output=output,
        plot=plot,
        labels=labels,
        changes=changes,
        trend=trend,
    )
    if outputs.kind == "lequa":
        sources = [*sample_files(Path(str(sources[0])))]
    check_level(level)
    fitted, data_files = opened(
        model, sources, by, asked_in(columns), encoder_folder, id_column, weight_column
    )
    return answer(
        fitted,
        replace(data_files, reports_labels=True),
        _audit_of(fitted, data_files, audit),
        outputs,
        merge=merge,
        level=level,
        separate=separate,
        census=census,
        strict=strict,
        every_row=every_row,
    )


class Outputs(NamedTuple):
    """The files that an estimate is to be written to. The paths are `predict`'s arguments."""

    output: Path | None
    plot: Path | None
    labels: Path | None
    changes: Path | None
    trend: Path | None
    kind: str  # the format of `output`
    made_from: list[Source]  # no output is more readable than these


def checked_outputs(
    sources: list[Source],
    inputs: list[Source],
    *,
    model: Quantifier | File | None = None,
    by: str | Sequence[str] | None,
    merge: Merges,
    format: str | None,
    output: File | None,
    plot: File | None,
    labels: File | None,
    changes: File | None,
    trend: File | None,
) -> Outputs:
    """Refuse outputs that cannot be made or must not be replaced, before any work is done.

    Args:
        sources: the data.
        inputs: those and any other tables that are read. The rest is as for `predict`.
    """
    check_choice("format", format, ["table", "lequa", *DATA_FORMATS.values()])
    output, plot, labels, changes, trend = map(path_of, (output, plot, labels, changes, trend))
    kind = format or format_for(output, OUTPUT_FORMATS)
    changes_kind = format_for(changes, DATA_FORMATS)
    trend_kind = format_for(trend, DATA_FORMATS)
    format_for(labels, {".csv": "csv"})
    check_distinct(output, plot, labels, changes, trend)
    if kind == "lequa":
        is_folder = len(sources) == 1 and isinstance(sources[0], Path) and sources[0].is_dir()
        if by or merge or not is_folder:
            raise InputError(
                "--format lequa takes one folder of samples (0.txt, 1.txt, ...), and no --by or "
                "--merge."
            )
    if plot and plot.suffix.lower() != ".png":
        raise InputError(f"Plots are PNG files. Name it {plot.with_suffix('.png')}.")
    for path, opening in (
        (output, _OPENINGS.get(kind, b"")),
        (changes, _OPENINGS.get(changes_kind, _OPENINGS["csv"])),
        (trend, _OPENINGS.get(trend_kind, _OPENINGS["csv"])),
        (labels, _OPENING_OF_LABELS),
        (plot, _OPENING_OF_PLOTS),
    ):
        check_output(path, [model, *inputs] if model else inputs, opening)
    if changes and kind != "lequa":  # whose one folder holds many groups
        _check_several_groups(sources, by)
    if trend:
        _check_has_period(by)
    return Outputs(output, plot, labels, changes, trend, kind, inputs)


def answer(
    fitted: Fitted,
    data_files: DataFiles,
    audit: Audit | None,
    outputs: Outputs,
    *,
    merge: Merges,
    level: float,
    separate: bool,
    census: bool,
    strict: bool,
    every_row: bool = False,
    notes: Sequence[str] = (),
    has_own_labels: bool = False,
) -> pd.DataFrame:
    """Read the rows, estimate their shares, write the outputs, and return `predict`'s table.

    Args:
        fitted, data_files: from `opened`.
        audit: the checked rows.
        outputs: from `checked_outputs`.
        notes: to stand before the estimate's own.
        has_own_labels: whether the model and the audit come from the data's own labels, as in
            `qbench.estimate`. The rest is as for `predict`.
    """
    output, plot, labels, changes, trend, kind, inputs = outputs
    checked = audit.checked if audit else None
    fitted = _with_new_classes(fitted, checked)
    draws_trend = kind == "html" or bool(plot)
    wants_trend = bool(trend) or (draws_trend and data_files.period is not None)
    request = Request(
        Measures.of(fitted, _merges(merge)),
        level,
        may_pool=not separate,
        with_intervals=kind != "lequa",
        with_draws=bool(changes) or kind == "html" or wants_trend,
    )
    facts = RowFacts(fitted, data_files) if labels else None
    if facts and audit:
        facts.audit_labels = audit.labels_by_row
    data = _read(fitted, data_files, checked, every_row, facts)
    found = estimate_groups(fitted, data, checked, request)
    found = found._replace(notes=[*notes, *found.notes])
    shown = shown_measures(found.estimate, data.totals, request.measures, fitted.is_binary)
    table = found.table.assign(notes="")
    table.loc[0, "notes"] = " ".join(found.notes)
    table.attrs = {
        "notes": found.notes,
        "grouped_by": " / ".join(data.group_keys),
        "shown_classes": list(shown.values()),
    }
    can_have_trend = found.estimate.has_intervals and Calendar.of(data.group_keys, data.period)
    smoothed = None
    if trend or (draws_trend and can_have_trend):
        smoothed = trend_of(found.estimate, fitted, data, checked, request)

    # Any output may be refused, so all are made before the first is written.
    contents = {}
    comparer = Comparer(request.measures, level, census)
    if labels and facts:
        contents[labels] = spreadsheet_safe(labels_table(data, facts)).encode()
    if output and kind == "html":
        page = page_of(found, smoothed, fitted, data, comparer, has_own_labels)
        contents[output] = page.html().encode()
    elif output:
        contents[output] = str(rendered(table, kind)).encode()
    if changes:
        compared = changes_table(found.estimate, data, comparer, fitted.is_binary)
        contents[changes] = as_data(compared, format_for(changes, DATA_FORMATS)).encode()
    if trend and smoothed:
        tell_trend(smoothed, data.names, request.measures, shown)
        rates = trend_table(smoothed, data, request.measures)
        contents[trend] = as_data(rates, format_for(trend, DATA_FORMATS)).encode()
    if plot:
        from qbench.reporting.share_plots import shares_plot  # Matplotlib is slow to import

        contents[plot] = shares_plot(found.estimate, smoothed, shown, data.group_keys, data.period)
    write_outputs(contents, made_from=inputs)
    if strict and found.warnings:
        warned = table["group"][table["warnings"] != ""].unique()
        raise QbenchWarning(f"Group {listed(warned)} has a warning.")
    return table


@with_column_options(NEW_DATA_OPTIONS)
def changes(
    model: Quantifier | File,
    files: Data | Sequence[Data],
    *,
    by: str | Sequence[str] | None = None,
    audit: Data | Sequence[Data] | None = None,
    separate: bool = False,
    merge: Merges = None,
    id_column: str | None = None,
    weight_column: str | None = None,
    level: float = 0.95,
    census: bool = False,
    every_row: bool = False,
    encoder_folder: File | None = None,
    **columns: object,
) -> pd.DataFrame:
    """Test each period's underlying rates against the one before, or each group's against the rest.

    The groups' errors are drawn together, so the part that they share cancels. Sampling noise is
    added, and the intervals are widened to keep the table's false discovery rate to 1 - `level`
    (Benjamini and Hochberg 1995).

    Args:
        model, files, by, audit, separate, merge, id_column, weight_column, level, census,
            every_row, encoder_folder: as for `qbench.predict`.
        **columns: the column options, which the decorator lists here.

    Returns:
        A row for each comparison and class: `group`, `against`, `class`, `change`, `lower`,
        `upper`, and `changed`, which is true where the interval leaves out 0.
    """
    sources = sources_of(files)
    _check_several_groups(sources, by)
    check_level(level)
    fitted, data_files = opened(
        model, sources, by, asked_in(columns), encoder_folder, id_column, weight_column
    )
    checked = _checked_of(fitted, data_files, audit)
    fitted = _with_new_classes(fitted, checked)
    measures = Measures.of(fitted, _merges(merge))
    request = Request(measures, level, may_pool=not separate, with_draws=True)
    data = _read(fitted, replace(data_files, reports_labels=True), checked, every_row)
    found = estimate_groups(fitted, data, checked, request)
    return changes_table(found.estimate, data, Comparer(measures, level, census), fitted.is_binary)


@with_column_options(NEW_DATA_OPTIONS)
def trend(
    model: Quantifier | File,
    files: Data | Sequence[Data],
    *,
    by: str | Sequence[str] | None = None,
    audit: Data | Sequence[Data] | None = None,
    separate: bool = False,
    merge: Merges = None,
    id_column: str | None = None,
    weight_column: str | None = None,
    level: float = 0.95,
    every_row: bool = False,
    encoder_folder: File | None = None,
    **columns: object,
) -> pd.DataFrame:
    """Smooth each class's underlying rate over time, and find the points where it changed.

    The rate is a random walk with occasional steps (a local level model), seen through sampling
    noise and the estimates' errors. An error that the periods share stays in the band in full.

    Args:
        by: a period, as in `"date:day"`. Any further columns part the rows into several series.
        model, files, audit, separate, merge, id_column, weight_column, level, every_row,
            encoder_folder: as for `qbench.predict`.
        **columns: the column options, which the decorator lists here.

    Returns:
        A row for each group with a date and each class, in the order of time: `group`, `class`,
        `rate`, `lower`, `upper`, and `change_point`, which is true where a new level starts. If no
        rate moves, the chance of any change point in the table is at most about 1 - `level`.
    """
    _check_has_period(by)
    check_level(level)
    fitted, data_files = opened(
        model, sources_of(files), by, asked_in(columns), encoder_folder, id_column, weight_column
    )
    checked = _checked_of(fitted, data_files, audit)
    fitted = _with_new_classes(fitted, checked)
    measures = Measures.of(fitted, _merges(merge))
    request = Request(measures, level, may_pool=not separate, with_draws=True)
    data = _read(fitted, replace(data_files, reports_labels=True), checked, every_row)
    found = estimate_groups(fitted, data, checked, request)
    smoothed = trend_of(found.estimate, fitted, data, checked, request)
    shown = shown_measures(found.estimate, data.totals, measures, fitted.is_binary)
    tell_trend(smoothed, data.names, measures, shown)
    return trend_table(smoothed, data, measures)


def _check_has_period(by: str | Sequence[str] | None) -> None:
    if not any(Grouping.parse(str(name), None).period for name in several(plain(by))):
        raise InputError(NEEDS_PERIODS)


def _check_several_groups(sources: list[Source], by: str | Sequence[str] | None) -> None:
    if len(sources) == 1 and not several(plain(by)):
        raise InputError(NOTHING_TO_COMPARE)


def opened(
    model: Quantifier | File,
    sources: list[Source],
    by: str | Sequence[str] | None,
    asked: Asked,
    encoder_folder: File | None,
    id_column: str | None,
    weight_column: str | None = None,
) -> tuple[Fitted, DataFiles]:
    """Open a model and the new data, and return the form of the model that can read that data."""
    groupings = [Grouping.parse(str(name), asked.day_first) for name in several(plain(by))]
    data = DataFiles(
        readable(sources), asked, groupings, name_of(weight_column), name_of(id_column)
    )
    fitted = model._fitted if isinstance(model, Quantifier) else read_fitted(Path(model))
    if encoder_folder is not None:
        fitted = with_encoder_folder(fitted, encoder_folder)
    return open_files(fitted, data)


def _audit_of(
    fitted: Fitted, files: DataFiles, picks: Data | Sequence[Data] | None
) -> Audit | None:
    """Read the picks. This comes first, so that bad ones are refused before any encoding."""
    sources = sources_of(picks, "audit")
    return read_audit(sources, Population(fitted, files)) if sources else None


def _checked_of(
    fitted: Fitted, files: DataFiles, picks: Data | Sequence[Data] | None
) -> Checked | None:
    audit = _audit_of(fitted, files, picks)
    return audit.checked if audit else None


def _with_new_classes(fitted: Fitted, checked: Checked | None) -> Fitted:
    return fitted.with_classes(checked.new_classes) if checked else fitted


def _read(
    fitted: Fitted,
    files: DataFiles,
    checked: Checked | None,
    every_row: bool,
    facts: RowFacts | None = None,
) -> NewData:
    """Encode the new rows: all of them if that is asked for, or if each is to get a label."""
    if facts or every_row:
        return read(fitted, files, facts.add if facts else None)
    if checked:
        return read_enough(fitted, files, checked.rows, checked.chances.had_chance)
    return read_enough(fitted, files)


def _merges(given: Merges) -> dict[str, list[str]]:
    if isinstance(given, Mapping):
        pairs = [(str(name), members) for name, members in plain(given).items()]
    else:
        pairs = [str(item).partition("=")[::2] for item in several(plain(given))]
    merges: dict[str, list[str]] = {}
    for name, members in pairs:
        pieces = members.split(",") if isinstance(members, str) else map(str, several(members))
        if name.strip() in merges:
            raise InputError(f"--merge {name} is given twice. Give each its own name.")
        merges[name.strip()] = [piece for piece in pieces if piece.strip()]
        if not (name.strip() and merges[name.strip()]):
            raise InputError("--merge needs a name and its classes, as in unhappy=angry,sad.")
    return merges
