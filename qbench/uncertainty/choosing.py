"""Every kind of interval by name, and the one that a model gets."""

from functools import partial

import numpy as np

from qbench.base.notices import InputError, note
from qbench.base.threads import one_thread
from qbench.methods.method import Parts
from qbench.methods.pipeline import Pipeline
from qbench.methods.plugins.estimators import FromUser, OneByOne, PluginAggregation
from qbench.sampling.samples import gathered
from qbench.uncertainty.bayes import BayesianCounts, BayesianKdey
from qbench.uncertainty.bootstrap import Bootstrap
from qbench.uncertainty.conformal import Conformal
from qbench.uncertainty.contracts import Errors, Estimated, FromRows, Uncertainty
from qbench.uncertainty.drift import allowing_for


def brings_intervals(model: Pipeline) -> bool:
    aggregator = model.aggregators[0]
    return isinstance(aggregator, OneByOne) and aggregator.predict_interval is not None


class FromPlugin(FromRows):
    name, about = "plugin", "A plugin's own predict_interval"

    def bounds(self, estimated: Estimated, level: float) -> np.ndarray:
        (aggregator,) = estimated.model.aggregators
        assert isinstance(aggregator, OneByOne)
        of_batch = partial(aggregator.intervals, estimated.rows.posteriors, level=level)
        return gathered(of_batch, estimated.batches).swapaxes(0, 1)


# In order of preference: errors on real groups include drift, and simulated ones do not.
_USUAL = (Conformal, Bootstrap)
UNCERTAINTIES: dict[str, type[Uncertainty | FromRows]] = {
    part.name: part for part in (*_USUAL, BayesianCounts, BayesianKdey, FromPlugin)
}


@one_thread("blas")
def errors_of(model: Pipeline, seed: int) -> Errors | None:
    for part in _USUAL:
        if errors := part().errors(model, seed):
            return errors
    note("This model has no held-out rows or bags, so it gives no intervals.")
    return None


def bounds_of(estimated: Estimated, name: str | None, level: float) -> np.ndarray | None:
    """(2, samples, classes), of the named kind, or else of a plugin's own or the usual one."""
    model, _, _, (shares, drift), sizes, seed = estimated
    name = name or (FromPlugin.name if brings_intervals(model) else None)
    kind = UNCERTAINTIES[name]() if name else None
    if isinstance(kind, FromRows):
        return kind.bounds(estimated, level)
    errors = kind.errors(model, seed) if kind else errors_of(model, seed)
    if errors is None and name:
        raise InputError(f"Too little was held out for {name} intervals. Choose another kind.")
    if errors is None:
        return None
    return allowing_for(drift, errors).intervals(shares, sizes, level)


def check_suits(name: str | None, method: str, parts: Parts, has_groups: bool) -> None:
    """Refuse, before any training, a kind that the method cannot have."""
    learner, aggregation = parts.learner, parts.aggregation
    has_rows = not learner.from_bags and not isinstance(aggregation, PluginAggregation)
    has_groups &= has_rows and bool(parts.settings.get("use_groups", True))
    posteriors = has_rows and learner.gives_posteriors, "a classifier's held-out posteriors"
    is_met, need = {
        None: (True, ""),
        Conformal.name: (has_groups or learner.from_bags, "held-out groups or bags"),
        Bootstrap.name: (has_rows, "held-out rows"),
        BayesianCounts.name: posteriors,
        BayesianKdey.name: posteriors,
        FromPlugin.name: (
            isinstance(aggregation, FromUser) and aggregation.brings_intervals,
            "a plugin's predict_interval",
        ),
    }[name]
    if not is_met:
        raise InputError(f"--uncertainty {name} needs {need}, which {method} lacks.")


def check_level(level: float) -> None:
    if not 0.5 <= level <= 0.99:
        raise InputError(f"The level of an interval must be from 0.5 to 0.99, not {level}.")
