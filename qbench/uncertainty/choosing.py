"""Every kind of interval by name, and the one that a model gets."""

from qbench.base.notices import InputError, note
from qbench.base.threads import one_thread
from qbench.methods.pipeline import Pipeline
from qbench.uncertainty.bootstrap import Bootstrap
from qbench.uncertainty.conformal import Conformal
from qbench.uncertainty.contracts import Errors

# In order of preference: errors on real groups include drift, and simulated ones do not.
UNCERTAINTIES = {part.name: part for part in (Conformal, Bootstrap)}


@one_thread("blas")
def errors_of(model: Pipeline, seed: int) -> Errors | None:
    for part in UNCERTAINTIES.values():
        if errors := part().errors(model, seed):
            return errors
    note("This model has no held-out rows or bags, so it gives no intervals.")
    return None


def check_level(level: float) -> None:
    if not 0.5 <= level <= 0.99:
        raise InputError(f"The level of an interval must be from 0.5 to 0.99, not {level}.")
