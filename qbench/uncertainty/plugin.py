"""The intervals that a plugin brings."""

from functools import partial

import numpy as np

from qbench.methods.pipeline import Pipeline
from qbench.methods.plugins.estimators import OneByOne
from qbench.sampling.samples import gathered
from qbench.uncertainty.contracts import Estimated, FromRows


def brings_intervals(model: Pipeline) -> bool:
    aggregator = model.aggregators[0]
    return isinstance(aggregator, OneByOne) and aggregator.predict_interval is not None


class FromPlugin(FromRows):
    name, about = "plugin", "A plugin's own predict_interval"

    def bounds(self, estimated: Estimated, level: float) -> np.ndarray:
        (aggregator,) = estimated.model.aggregators
        assert isinstance(aggregator, OneByOne)
        of_batch = partial(aggregator.intervals, estimated.rows, level=level)
        return gathered(of_batch, estimated.batches).swapaxes(0, 1)
