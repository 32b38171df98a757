"""What `run` and `sweep` print: the plan of a dry run, or tables of the cells that finished."""

from collections.abc import Callable

import pandas as pd

from qbench.api.grid import CellsFailed
from qbench.cli.output import show, width
from qbench.reporting.curves import curve_tables, curves_along
from qbench.reporting.document import Report
from qbench.reporting.formats import terminal
from qbench.reporting.results import METRICS, Results
from qbench.reporting.shifts import shift_tables
from qbench.reporting.table import Table
from qbench.store.files import as_results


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
