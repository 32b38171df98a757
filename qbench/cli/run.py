"""qbench run"""

from qbench.cli.options import Grid, with_grid_options


@with_grid_options
def run(grid: Grid) -> None:
    """Train methods and score them on shifted test samples."""
    from qbench.cli.grid import carry_out
    from qbench.cli.output import show, width
    from qbench.experiment.spec import specs_of
    from qbench.reporting.document import Report
    from qbench.reporting.formats import terminal
    from qbench.reporting.results import METRICS, Results
    from qbench.reporting.shifts import shift_tables

    def present(results: Results) -> None:
        first = "mae"
        if (results.cells["protocol"] == "lequa").all():  # as its tasks are ranked
            first = "nmd" if results.cells["nmd"].notna().all() else "rmae"
        report = Report(results, tuple(dict.fromkeys([first, *METRICS])))
        has_intervals = bool(results.cells["coverage"].notna().any())
        tables = shift_tables(report.compared) + report.tables(details=has_intervals)
        show(terminal(tables, width()))

    carry_out(specs_of(grid.flags, grid.config), grid, present)
