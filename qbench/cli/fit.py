"""qbench fit"""

from pathlib import Path
from typing import Annotated, Any

import typer

import qbench
from qbench.cli.options import option


def fit(
    files: Annotated[list[Path], typer.Argument(help="Labelled documents: files or a folder.")],
    model: Annotated[Path, option("Where to save the model.", "PATH")],
    method: Annotated[str | None, option("Default: auto, or llp-auto for bags.", "M")] = None,
    encoder: Annotated[str | None, option("See `qbench list encoders`.", "E")] = None,
    classes: Annotated[
        list[str] | None,
        option(
            "A class, for texts with few labels or none. Repeats.", "NAME[=DESCRIPTION]", "--class"
        ),
    ] = None,
    bag_column: Annotated[
        str | None, option("Learn from bags: the column that names them.", "COLUMN")
    ] = None,
    shares: Annotated[Path | None, option("A table of each bag's class shares.", "FILE")] = None,
    seed: Annotated[int, option("Default: 0.", "S")] = 0,
    **flags: Any,
) -> None:
    """Train on your own labelled documents, and save a model."""
    named = {name: value for name, value in locals().items() if name != "flags"}
    from qbench.cli.output import show
    from qbench.model.fitted import UNCHECKED
    from qbench.uncertainty.choosing import errors_of

    # The error is measured after the model is saved, so that stopping there loses nothing.
    fitted = qbench.fit(**named, **flags)._fitted
    if fitted.is_unchecked:
        show(f"{UNCHECKED}\n")
        return
    errors = errors_of(fitted.model, fitted.seed)
    said = errors.expectation() if errors else "With nothing held out, its error is not known."
    show(f"{said}\n")
