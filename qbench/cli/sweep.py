"""qbench sweep"""

from typing import Annotated

import typer

from qbench.cli.options import Grid, option, with_grid_options


@with_grid_options
def sweep(
    grid: Grid,
    name: Annotated[str, typer.Argument(help="tuplet-size, train-size, sample-size or bag-size.")],
    values: Annotated[
        str | None, option("The sizes to try, in place of the usual ones.", "A,B,C")
    ] = None,
) -> None:
    """Vary one size, and end with a table and a plot."""
    from qbench.base.notices import warn
    from qbench.cli.grid import carry_out
    from qbench.cli.output import save, show, to_stderr, width
    from qbench.experiment.sweeps import SWEEPS, sweep_specs, without_lstm
    from qbench.reporting.curves import curve_tables, curves_along
    from qbench.reporting.formats import terminal
    from qbench.reporting.results import Results

    specs = sweep_specs(name, values, grid.flags, grid.config)
    if name == "tuplet-size" and not grid.cluster:
        from qbench.base.runtime import platform

        if (grid.device or platform()) == "cpu":
            specs = list(map(without_lstm, specs))
    elif specs[0].preset != "quick":
        to_stderr(
            "A full sweep can take hours on a CPU. The cheapest cells run first, and you can stop "
            "and resume. --preset quick ends within about ten minutes."
        )

    def present(results: Results) -> None:
        from qbench.reporting.plots import curve_plot

        if (curves := curves_along(results, SWEEPS[name].axis, "mae", fewest=1)) is None:
            warn(f"None of these methods has a {name.replace('-', ' ')}; see `qbench report`.")
            return
        show(terminal(curve_tables(curves), width()))
        suffix = f"-{specs[0].preset}" if specs[0].preset else ""
        save(grid.out / "_plots" / f"{name}{suffix}.png", curve_plot(curves))

    carry_out(specs, grid, present)
