"""qbench score"""

from pathlib import Path
from typing import Annotated

import typer

from qbench.base.notices import InputError, warn


def score(
    truth: Annotated[Path, typer.Argument(help="True prevalences: id,0,1,...")],
    submission: Annotated[Path, typer.Argument(help="Estimates, in the same form.")],
    sample_size: Annotated[
        int, typer.Option(min=1, metavar="N", help="Documents in a sample, for smoothing.")
    ],
) -> None:
    """Check a LeQua submission and score it. LeQua ranks by RMAE, and task T3 by NMD."""
    from qbench import metrics
    from qbench.cli.output import show
    from qbench.files.shares import official_objections, read_prevalences

    true, estimated = read_prevalences(truth), read_prevalences(submission)
    if true.shape != estimated.shape:
        sizes = [
            f"{len(table):,} samples of {table.shape[1]} classes" for table in (estimated, true)
        ]
        raise InputError(f"{submission} has {sizes[0]}, but {truth} has {sizes[1]}.")
    if objections := official_objections(submission, estimated):
        warn(f"LeQua's own checker would refuse {submission}: {'; '.join(objections)}.")
    show(
        f"MAE   {metrics.mae(true, estimated).mean():.6f}\n"
        f"RMAE  {metrics.rmae(true, estimated, sample_size).mean():.6f}\n"
        f"KLD   {metrics.kld(true, estimated, sample_size).mean():.6f}\n"
    )
    if true.shape[1] > 2:
        show(f"NMD   {metrics.nmd(true, estimated).mean():.6f}  (if the classes are ordered)\n")
        show(f"Macro-NMD  {metrics.macro_nmd(true, estimated).mean():.6f}\n")
