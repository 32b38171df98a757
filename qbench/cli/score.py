"""qbench score"""

from pathlib import Path
from typing import Annotated

import typer

from qbench.notices import InputError


def score(
    truth: Annotated[Path, typer.Argument(help="True prevalences: id,0,1,...")],
    submission: Annotated[Path, typer.Argument(help="Estimates, in the same form.")],
    sample_size: Annotated[
        int, typer.Option(min=1, metavar="N", help="Documents in a sample, for smoothing.")
    ],
) -> None:
    """Check a LeQua submission and score it. LeQua ranks by RMAE."""
    from qbench import metrics
    from qbench.cli.output import show
    from qbench.files.shares import read_prevalences

    true, estimated = read_prevalences(truth), read_prevalences(submission)
    if true.shape != estimated.shape:
        sizes = [f"{len(own):,} samples of {own.shape[1]} classes" for own in (estimated, true)]
        raise InputError(f"{submission} has {sizes[0]}, but {truth} has {sizes[1]}.")
    show(
        f"MAE   {metrics.mae(true, estimated).mean():.6f}\n"
        f"RMAE  {metrics.rmae(true, estimated, sample_size).mean():.6f}\n"
        f"KLD   {metrics.kld(true, estimated, sample_size).mean():.6f}\n"
    )
