"""The neural classifier, and HA, which trains it on another loss."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from qbench.methods.aggregators.counting import Cc
from qbench.methods.classifiers.linear import HybridLogistic
from qbench.methods.contracts import Learned
from qbench.methods.encoders import Transformer
from qbench.methods.method import Method
from qbench.methods.networks.settings import ClassifiesDocuments
from qbench.methods.tasks import Task
from qbench.methods.validation import Validating
from qbench.nets.batches import Batches, in_batches, of_like_length
from qbench.sampling.samples import generator

if TYPE_CHECKING:
    from qbench.methods.networks.training import Untrained


class NetworkClassifier(ClassifiesDocuments, Validating):
    """An encoder and a softmax layer, which minimise the cross-entropy of labelled documents.

    The epoch kept is that of least log loss on held-out rows. The settings are `TrainsNetwork`'s.
    """

    name = "network"

    def fit(self, task: Task) -> Learned:
        return self.fit_on(task, *self.hold_out(task))

    def fit_on(self, task: Task, fit_rows: np.ndarray, held_rows: np.ndarray) -> Learned:
        """Train on `fit_rows`, and validate on `held_rows`."""
        from qbench.methods.networks.training import FittedNetwork, Untrained

        untrained = Untrained.of(self, task, fit_rows)
        held_inputs = untrained.inputs[held_rows]
        held_labels = task.labels[held_rows]

        def log_loss(network: FittedNetwork) -> float:
            posteriors = network.of_inputs(held_inputs)
            of_true_class = posteriors[np.arange(len(held_labels)), held_labels]
            return float(-np.log(of_true_class + 1e-12).mean())

        network = untrained.train(partial(self.batches, untrained, task, fit_rows), log_loss)
        validation = self.held_out(task, network.of_inputs(held_inputs), held_rows)
        return Learned(network, validation, network.describe_best_epoch("log loss"))

    def batches(
        self, untrained: "Untrained", task: Task, fit_rows: np.ndarray, epoch: int
    ) -> Batches:
        """One epoch of shuffled documents, each a group of one with its one-hot label."""
        rng = generator(task.seed, "batches", epoch)
        rows = rng.permutation(fit_rows)
        if isinstance(task.encoder, Transformer):
            rows = of_like_length(rows, (untrained.inputs > 0).sum(axis=1), self.batch_size, rng)
        one_hot = np.eye(task.n_classes, dtype=np.float32)[task.labels[rows]]
        return in_batches(rows[:, None], one_hot, self.batch_size)


class HybridNetwork(NetworkClassifier):
    """HA on a network, which minimises cross-entropy + the class mean of |FPR - FNR| (a baseline
    of Qi and others 2020). The settings are `TrainsNetwork`'s."""

    name = "hybrid network"
    loss = "hybrid"


_ABOUT = "Counts of a classifier with a hybrid loss"
METHODS = [Method("ha", "classifier", _ABOUT, (HybridLogistic, HybridNetwork), Cc)]
