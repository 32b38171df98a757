"""`qbench.pick`"""

import codecs
from collections.abc import Sequence

import pandas as pd

from qbench.api.arguments import (
    Data,
    File,
    asked_in,
    path_of,
    several,
    sources_of,
    with_column_options,
)
from qbench.api.predict import opened
from qbench.audit.forecast import expected_precision
from qbench.audit.matching import read_audit
from qbench.audit.pick_files import LABEL, ROW
from qbench.audit.pick_workbook import pick_workbook
from qbench.audit.picking import class_number, design_of, focus_on, picks_table
from qbench.audit.population import Population
from qbench.base.notices import InputError, warn
from qbench.files.options import NEW_DATA_OPTIONS
from qbench.files.outputs import check_output, format_for, write_outputs
from qbench.files.values import as_strings
from qbench.model.new_data import read, read_enough
from qbench.model.quantifier import Quantifier
from qbench.model.several_labels import SeveralLabels
from qbench.reporting.formats import spreadsheet_safe


@with_column_options(NEW_DATA_OPTIONS)
def pick(
    model: Quantifier | File,
    file: Data,
    *,
    count: int | None = None,
    total: int | None = None,
    by: str | Sequence[str] | None = None,
    focus: str | int | None = None,
    id_column: str | None = None,
    audit: Data | Sequence[Data] | None = None,
    seed: int = 0,
    output: File | None = None,
    encoder_folder: File | None = None,
    **columns: object,
) -> pd.DataFrame:
    """Choose a random sample of each group to label, for `qbench.predict(audit=...)`.

    Args:
        model, by, encoder_folder: as for `qbench.predict`.
        file: one DataFrame or table of unlabelled rows.
        count: rows to pick in each group. A larger count keeps a smaller one's rows.
        total: in place of `count`, rows to pick over all groups. They go where they lower the sum
            of the groups' variances most (Neyman 1934).
        focus: a class, usually a rare one, whose share the picks are to serve. Rows that may be of
            it get higher chances, which the audit allows for.
        id_column: a column in which each row has its own id. The picks then stay valid when the
            data is sorted or rows are added.
        audit: earlier picks, labelled, or a list of them. Their rows are not picked again, and
            rows that were added since get picks of their own. `count` includes them.
        seed: of the random choice.
        output: a CSV or xlsx file for the picks. It is no more readable than `file`, and replaces
            only what qbench wrote and nobody edited.
        **columns: the column options, which the decorator lists here.

    Returns:
        The picked rows, with an empty column `label`, and `file_row` (the row's position, from 1),
        `picked`, `picked_by` and `picked_from`, which the audit needs. `attrs["notes"]` says how
        wide the intervals will be.
    """
    _check_numbers(count, total, seed)
    output = path_of(output)
    kind = format_for(output, {".csv": "csv", ".xlsx": "xlsx"})
    # Excel takes a CSV file for UTF-8 only if it starts with the mark.
    opening = b"PK" if kind == "xlsx" else codecs.BOM_UTF8
    check_output(output, [model, file, *several(audit)], opening)

    asked = asked_in(columns)
    fitted, files = opened(model, sources_of(file), by, asked, encoder_folder, id_column)
    focused_class = None if focus is None else class_number(fitted, focus)
    population = Population(fitted, files)
    audits = sources_of(audit, "audit")
    earlier = read_audit(audits, population, counts_training=True).checked if audits else None
    # A focus looks for single rows. Even picks need the posteriors only to forecast their worth.
    data = read_enough(fitted, files) if focus is None else read(fitted, files)

    served = None if focused_class is None else focus_on(focused_class, fitted, data)
    design = design_of(
        population, data, earlier, count and int(count), total and int(total), served
    )
    if not design.counts.any():
        raise InputError("The earlier picks already have all the rows that were asked for.")
    picks = picks_table(design, population, int(seed))
    if population.looks_trained_on(picks):
        warn(
            "The model was trained on some of these rows, so those will not count as an "
            "audit. Give earlier picks with --audit, or leave training rows out of the file."
        )
    offered = fitted.with_classes(earlier.new_classes) if earlier else fitted
    picks.attrs["notes"] = [
        f"Fill in {LABEL!r} for these {len(picks):,} rows. The choices are {offered.answers}.",
        expected_precision(fitted, data, design, picks[ROW].to_numpy() - 1),
    ]
    if output:
        cells = picks.apply(as_strings).assign(**{ROW: picks[ROW]})
        if kind == "xlsx":
            classes = list(map(str, offered.classes))
            content = pick_workbook(cells, classes, not isinstance(fitted, SeveralLabels))
        else:
            content = spreadsheet_safe(cells).encode("utf-8-sig")
        write_outputs({output: content}, made_from=files.paths)
    return picks


def _check_numbers(count: int | None, total: int | None, seed: int) -> None:
    if (count is None) == (total is None):
        raise InputError("Give --count, for rows in each group, or --total, for rows in all.")
    wanted = count or total or 0
    if not (wanted >= 1 and seed >= 0 and wanted == int(wanted) and seed == int(seed)):
        raise InputError("count and total must be whole numbers from 1, and seed one from 0.")
