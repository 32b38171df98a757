"""DLLP: minimise -Σ shares · log(a bag's mean posterior) (Ardehaly and Culotta 2017)."""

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

# For the network. All were set by hand.
_LARGEST_GROUP = 256  # documents of one bag in a batch
_FEWEST_BAGS_PER_BATCH = 4
_HOLD_OUT_ONE_IN = 10


class LinearDllp(LinearFromBags):
    """Minimise -Σ_bags size × prevalences · log(the bag's mean posterior) + ||w||² / 2C
    (Ardehaly and Culotta 2017)."""

    name = "dllp"
    about = "Cross-entropy on bags' mean posteriors"
    reads = "linear"
    candidates = (3.0, 30.0, 300.0)
    tunes_on_posteriors = True

    def weights(self, bags: Bags, c: float, seed: int) -> LinearWeights:
        averaging = bags.averaging()
        sizes = bags.sizes[:, None]

        def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
            posteriors = softmax(logits.astype(float), axis=1)
            means = averaging @ posteriors + 1e-12
            # The gradient in a row's posterior is minus these ratios. Then comes the softmax's.
            ratios = (bags.shares / means)[bags.bag_of_row]
            d_logits = posteriors * ((posteriors * ratios).sum(axis=1, keepdims=True) - ratios)
            return -(sizes * bags.shares * np.log(means)).sum(), d_logits

        return minimise_linear(bags.vectors, loss_of_logits, 1 / c, bags.blank_weights(), 100)


class NetworkDllp(ClassifiesDocuments):
    """A network that minimises -Σ_bags prevalences · log(the bag's mean posterior) (Ardehaly and
    Culotta 2017). A tenth of the bags choose the epoch; the settings are `TrainsNetwork`'s."""

    name = "dllp"
    from_bags = True
    measure = "val. MAE"

    def fit_bags(self, task: BagTask) -> Learned:
        from qbench.methods.networks.training import FittedNetwork, Untrained

        if len(task.shares) < 2:
            raise InputError("A network needs two or more bags, since it validates on one.")
        lots = generator(task.seed, "held-out bags").permutation(len(task.shares))
        is_held = lots % _HOLD_OUT_ONE_IN == 0
        untrained = Untrained.of(self, task, np.flatnonzero(~is_held[task.bag_of_row]))
        held = Bags(untrained.inputs, task.bag_of_row, task.shares).only(is_held)
        training_bags = np.flatnonzero(~is_held)
        sizes = task.sizes
        starts = np.cumsum(sizes) - sizes  # of each bag, among rows that are sorted by bag
        places = np.arange(min(sizes.max(), _LARGEST_GROUP))
        bags_per_batch = max(_FEWEST_BAGS_PER_BATCH, self.batch_size // len(places))

        def batches_of_epoch(epoch: int) -> Batches:
            """Each bag is a group. A short one is padded, and a very large one is sampled anew."""
            rng = generator(task.seed, "batches", epoch)
            rows_by_bag = np.lexsort((rng.random(sizes.sum()), task.bag_of_row))
            bags = rng.permutation(training_bags)
            rows = rows_by_bag.take(starts[bags, None] + places, mode="clip")
            groups = np.where(places < sizes[bags, None], rows, -1)
            return in_batches(groups, task.shares[bags], bags_per_batch)

        def error_of(network: FittedNetwork) -> float:
            return float(np.abs(held.misses(network.of_inputs(held.vectors))).mean())

        return Learned(untrained.train(batches_of_epoch, error_of))


METHODS = [Method("dllp", "llp", LinearDllp.about, (LinearDllp, NetworkDllp), Cc)]
