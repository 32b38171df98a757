"""`qbench.pick`"""

from collections.abc import Sequence

import pandas as pd

from qbench.api.arguments import Data, File, path_of, sources_of
from qbench.api.predict import opened
from qbench.base.disk import save
from qbench.base.notices import InputError, listed
from qbench.estimation.groups import encode_files
from qbench.estimation.picks import LABEL, ROW, expected_precision, picked_rows
from qbench.estimation.quantifier import Quantifier
from qbench.files.outputs import check_unlabelled_picks, check_writable, format_for
from qbench.files.values import as_strings
from qbench.reporting.formats import spreadsheet_safe, workbook


def pick(
    model: Quantifier | File,
    file: Data,
    *,
    count: int,
    by: str | Sequence[str] | None = None,
    seed: int = 0,
    output: File | None = None,
    text_column: str | None = None,
    day_first: bool | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Choose a simple random sample of each group to label, for `qbench.predict(audit=...)`.

    Args:
        model, by, text_column, day_first, encoding: as for `qbench.predict`.
        file: one DataFrame or table of unlabelled rows.
        count: rows to pick in each group. A larger count keeps a smaller one's rows.
        seed: of the random choice.
        output: a CSV or xlsx file for the picks.

    Returns:
        The picked rows, with an empty column `label`, and `file_row` (the row's position, from 1),
        `picked` and `picked_by`, which the audit needs. `attrs["notes"]` says how wide the
        intervals will be.
    """
    if not (count >= 1 and seed >= 0 and count == int(count) and seed == int(seed)):
        raise InputError("count must be a whole number from 1, and seed one from 0.")
    kind = format_for(output := path_of(output), {".csv": "csv", ".xlsx": "xlsx"})
    check_writable(output, model, file)
    fitted, data = opened(model, sources_of(file), by, text_column, day_first, encoding)
    encoded = encode_files(fitted, data)
    picks = picked_rows(fitted, data, encoded, int(count), int(seed))
    if output:
        check_unlabelled_picks(output, picks)
        cells = picks.apply(as_strings).assign(**{ROW: picks[ROW]})
        # Excel takes a CSV file for UTF-8 only if it starts with the mark.
        content = workbook(cells) if kind == "xlsx" else spreadsheet_safe(cells).encode("utf-8-sig")
        save(output, content)
    picks.attrs["notes"] = [
        f"Fill in {LABEL!r} for these {len(picks):,} rows, with {listed(fitted.classes, 20)}.",
        expected_precision(fitted, encoded, int(count)),
    ]
    return picks
