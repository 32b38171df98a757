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
from qbench.uncertainty.delta import DeltaErrors
from qbench.uncertainty.drift import allowing_for


def brings_intervals(model: Pipeline) -> bool:
    """Whether the model is a plugin that has its own `predict_interval`."""
    aggregator = model.aggregators[0]
    return isinstance(aggregator, OneByOne) and aggregator.predict_interval is not None


class FromPlugin(FromRows):
    """The bounds that a plugin gives, as they are."""

    name = "plugin"
    about = "A plugin's own predict_interval"

    def bounds(self, estimated: Estimated, level: float) -> np.ndarray:
        (aggregator,) = estimated.model.aggregators
        assert isinstance(aggregator, OneByOne)
        of_batch = partial(aggregator.intervals, estimated.rows.posteriors, level=level)
        return gathered(of_batch, estimated.batches).swapaxes(0, 1)


UNCERTAINTIES: dict[str, type[Uncertainty | FromRows]] = {
    part.name: part for part in (Conformal, Bootstrap, BayesianCounts, BayesianKdey, FromPlugin)
}


@one_thread("blas")
def errors_of(model: Pipeline, seed: int) -> Errors | None:
    """Measure the model's errors in the first of the usual ways that its held-out data allow."""
    # Errors on real groups include drift, so they come first.
    errors: Errors | None = Conformal().errors(model, seed)
    if errors is None and model.tempering and model.validation:
        # `allowing_for` adds the drift that is seen.
        posteriors = model.tempering.calibrated(model.validation.rows)
        errors = DeltaErrors.of(posteriors, model.validation.labels)
    errors = errors or Bootstrap().errors(model, seed)
    if errors is None:
        note("This model has no held-out rows or bags, so it gives no intervals.")
    return errors


def bounds_of(estimated: Estimated, name: str | None, level: float) -> np.ndarray | None:
    """Return the bounds (2, samples, classes) of a benchmark's samples, or None if there are none.

    Args:
        estimated: the samples and their estimates.
        name: a key of `UNCERTAINTIES`. None asks for a plugin's own kind, or else the usual one.
        level: the coverage aimed at.
    """
    model = estimated.model
    if name is None and brings_intervals(model):
        name = FromPlugin.name
    if name is None:
        errors = errors_of(model, estimated.seed)
        if errors is None:
            return None
    else:
        kind = UNCERTAINTIES[name]()
        if isinstance(kind, FromRows):
            return kind.bounds(estimated, level)
        errors = kind.errors(model, estimated.seed)
        if errors is None:
            raise InputError(f"Too little was held out for {name} intervals. Choose another kind.")
    shares, drift = estimated.prediction
    return allowing_for(drift, errors).intervals(shares, estimated.sizes, level)


def check_suits(name: str | None, method: str, parts: Parts, has_groups: bool) -> None:
    """Refuse, before any training, a kind that the method cannot have."""
    if name is None:
        return
    learner = parts.learner
    aggregation = parts.aggregation
    holds_rows = not learner.from_bags and not isinstance(aggregation, PluginAggregation)
    holds_groups = holds_rows and has_groups and bool(parts.settings.get("use_groups", True))
    holds_posteriors = holds_rows and learner.gives_posteriors
    has_own = isinstance(aggregation, FromUser) and aggregation.brings_intervals
    is_met, need = {
        Conformal.name: (holds_groups or learner.from_bags, "held-out groups or bags"),
        Bootstrap.name: (holds_rows, "held-out rows"),
        BayesianCounts.name: (holds_posteriors, "a classifier's held-out posteriors"),
        BayesianKdey.name: (holds_posteriors, "a classifier's held-out posteriors"),
        FromPlugin.name: (has_own, "a plugin's predict_interval"),
    }[name]
    if not is_met:
        raise InputError(f"--uncertainty {name} needs {need}, which {method} lacks.")


def check_level(level: float) -> None:
    if not 0.5 <= level <= 0.99:
        raise InputError(f"The level of an interval must be from 0.5 to 0.99, not {level}.")
