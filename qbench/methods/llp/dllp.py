"""DLLP: minimise -Σ shares · log(a bag's mean posterior) (Ardehaly and Culotta 2017)."""

from typing import ClassVar

import numpy as np
from scipy.special import softmax

from qbench.base.notices import InputError
from qbench.methods.aggregators.counting import Cc
from qbench.methods.classifiers.linear import LinearWeights, minimise_linear
from qbench.methods.contracts import Learned
from qbench.methods.llp.common import Bags, LinearFromBags
from qbench.methods.method import Method
from qbench.methods.networks.settings import ClassifiesDocuments
from qbench.methods.tasks import BagTask
from qbench.nets.batches import Batches, in_batches
from qbench.sampling.samples import generator

_LARGEST_GROUP = 256


class LinearDllp(LinearFromBags):
    """Minimise -Σ_bags size × prevalences · log(the bag's mean posterior) + ||w||² / 2C
    (Ardehaly and Culotta 2017)."""

    name, about, reads = "dllp", "Cross-entropy on bags' mean posteriors", "linear"
    candidates, tunes_on_posteriors = (3.0, 30.0, 300.0), True

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        averaging, sizes = bags.averaging(), bags.sizes[:, None]

        def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
            posteriors = softmax(logits.astype(float), axis=1)
            means = averaging @ posteriors + 1e-12
            pull = (bags.shares / means)[bags.bag_of_row]
            d_logits = posteriors * ((posteriors * pull).sum(axis=1, keepdims=True) - pull)
            return -(sizes * bags.shares * np.log(means)).sum(), d_logits

        return minimise_linear(bags.vectors, loss_of_logits, 1 / c, bags.blank_weights(), 100)


class NetworkDllp(ClassifiesDocuments):
    """A network that minimises -Σ_bags prevalences · log(the bag's mean posterior) (Ardehaly and
    Culotta 2017). A tenth of the bags choose the epoch; the settings are `TrainsNetwork`'s."""

    name, from_bags, measure = "dllp", True, "val. MAE"
    loss: ClassVar[str] = "cross-entropy"

    def fit_bags(self, task: BagTask) -> Learned:
        from qbench.methods.networks.training import FittedNetwork, Untrained

        if len(task.shares) < 2:
            raise InputError("A network needs two or more bags, since it validates on one.")
        is_held = generator(task.seed, "held-out bags").permutation(len(task.shares)) % 10 == 0
        untrained = Untrained.of(self, task, np.flatnonzero(~is_held[task.bag_of_row]))
        held = Bags(untrained.inputs, task.bag_of_row, task.shares).only(is_held)
        sizes, known = task.sizes, np.flatnonzero(~is_held)
        starts, place = np.cumsum(sizes) - sizes, np.arange(min(sizes.max(), _LARGEST_GROUP))

        def batches_of_epoch(epoch: int) -> Batches:
            """A very large bag is stood for by a fresh random part of it in each epoch."""
            rng = generator(task.seed, "batches", epoch)
            by_bag = np.lexsort((rng.random(sizes.sum()), task.bag_of_row))
            order = rng.permutation(known)
            rows = by_bag.take(starts[order, None] + place, mode="clip")
            groups = np.where(place < sizes[order, None], rows, -1)
            return in_batches(groups, task.shares[order], max(4, self.batch_size // len(place)))

        def error_of(network: FittedNetwork) -> float:
            return float(np.abs(held.misses(network.of_inputs(held.vectors))).mean())

        return Learned(untrained.train(self.loss, batches_of_epoch, error_of))


METHODS = [Method("dllp", "llp", LinearDllp.about, (LinearDllp, NetworkDllp), Cc)]
