"""DLLP: cross-entropy between each bag's shares and its mean predicted probability."""

from typing import Any

import numpy as np
from scipy.special import softmax

from qbench.methods.linear import LinearWeights, minimise_linear
from qbench.methods.llp.common import Bags, Labeller, bags_of, linear_labeller, tuned_c
from qbench.methods.task import BagTask
from qbench.notices import InputError
from qbench.sampling.draws import generator

_CANDIDATE_C = (3.0, 30.0, 300.0)
_LARGEST_GROUP = 256


def fit(task: BagTask) -> Labeller:
    return linear_labeller(task, linear_plane(task)) if "c" in task.settings else _neural(task)


def linear_plane(task: BagTask) -> LinearWeights:
    return _learn(bags_of(task), tuned_c(task, _learn, _CANDIDATE_C, soft=True))


def _learn(bags: Bags, c: float) -> LinearWeights:
    averaging, sizes = bags.averaging(), bags.sizes[:, None]

    def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
        posteriors = softmax(logits.astype(float), axis=1)
        means = averaging @ posteriors + 1e-12
        pull = (bags.shares / means)[bags.bag_of_row]
        d_logits = posteriors * ((posteriors * pull).sum(axis=1, keepdims=True) - pull)
        return -(sizes * bags.shares * np.log(means)).sum(), d_logits

    return minimise_linear(bags.vectors, loss_of_logits, 1 / c, bags.blank_plane(), 100)


def _neural(task: BagTask) -> Labeller:
    # Imported here so that the linear form does not wait for Flax.
    from qbench.methods.networks import Untrained, in_batches
    from qbench.nets import network

    if len(task.shares) < 2:
        raise InputError("A network needs two or more bags, since it validates on one.")
    is_held = generator(task.seed, "held-out bags").permutation(len(task.shares)) % 10 == 0
    untrained = Untrained.of(task, np.flatnonzero(~is_held[task.bag_of_row]))
    held = Bags(untrained.inputs, task.bag_of_row, task.shares).only(is_held)
    sizes, known = task.sizes, np.flatnonzero(~is_held)
    starts, place = np.cumsum(sizes) - sizes, np.arange(min(sizes.max(), _LARGEST_GROUP))

    def batches_of_epoch(epoch: int) -> Any:
        """A very large bag is stood for by a fresh random part of it in each epoch."""
        rng = generator(task.seed, "batches", epoch)
        by_bag, order = (
            np.lexsort((rng.random(sizes.sum()), task.bag_of_row)),
            rng.permutation(known),
        )
        rows = by_bag.take(starts[order, None] + place, mode="clip")
        groups = np.where(place < sizes[order, None], rows, -1)
        return in_batches(
            groups, task.shares[order], max(4, task.settings["batch_size"] // len(place))
        )

    def validation_error(weights: network.Weights) -> float:
        means = held.averaging() @ network.encode(untrained.shape, weights, held.vectors)
        return float(np.abs(means - held.shares).mean())

    return Labeller(untrained.train("cross-entropy", batches_of_epoch, validation_error))
