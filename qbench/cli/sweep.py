"""qbench sweep"""

from typing import Annotated, Any

import typer

import qbench
from qbench.cli.options import option


def sweep(
    name: Annotated[
        str, typer.Argument(help="tuplet-size, train-size, sample-size, bag-size or label-noise.")
    ],
    values: Annotated[
        str | None, option("The values to try, in place of the usual ones.", "A,B,C")
    ] = None,
    **flags: Any,
) -> None:
    """Vary one size or the label noise, and end with a table and a plot."""
    from qbench.cli.grid import show_results
    from qbench.experiment.sweeps import SWEEPS

    axis = SWEEPS[name].axis if name in SWEEPS else None
    show_results(lambda: qbench.sweep(name, values=values, **flags), axis)
