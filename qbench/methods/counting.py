"""Counting methods: CC and PCC, and their adjusted forms ACC and PACC."""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from qbench.methods.aggregators import Validation
from qbench.methods.task import Settings
from qbench.solvers.batching import checked, normalised, over_items, sample_means
from qbench.solvers.least_squares import unmix
from qbench.storable import storable


@storable("count")
@dataclass(frozen=True)
class Count:
    hard: bool
    confusion: np.ndarray | None  # column j is the mean prediction of class j; None: no adjustment

    def aggregate(self, posteriors: np.ndarray, indices: np.ndarray) -> np.ndarray:
        counts = sample_means(_votes if self.hard else _mean, None, posteriors, indices)
        if self.confusion is None:
            return normalised(counts)
        return checked("least-squares", *over_items(unmix, self.confusion, counts))


def cc(validation: Validation, settings: Settings) -> Count:
    return Count(hard=True, confusion=None)


def pcc(validation: Validation, settings: Settings) -> Count:
    return Count(hard=False, confusion=None)


def acc(validation: Validation, settings: Settings) -> Count:
    return Count(hard=True, confusion=_confusion(validation, hard=True))


def pacc(validation: Validation, settings: Settings) -> Count:
    return Count(hard=False, confusion=_confusion(validation, hard=False))


def _confusion(validation: Validation, hard: bool) -> np.ndarray:
    predictions = validation.posteriors
    if hard:
        predictions = np.eye(validation.n_classes, dtype=np.float32)[predictions.argmax(axis=1)]
    return validation.class_means(predictions).T.astype(np.float32)


def _mean(state: None, posteriors: Array, weights: Array) -> Array:
    return weights @ posteriors


def _votes(state: None, posteriors: Array, weights: Array) -> Array:
    # Counted in whole numbers, which float32 adds without error.
    votes = jnp.zeros(posteriors.shape[1]).at[posteriors.argmax(axis=1)].add(1.0 * (weights > 0))
    return votes / votes.sum()
