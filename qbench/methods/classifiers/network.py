"""The neural classifier."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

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
    name = "network"
    loss: ClassVar[str] = "cross-entropy"

    def fit(self, task: Task) -> Learned:
        return self.fit_on(task, *self.hold_out(task))

    def fit_on(self, task: Task, fit_rows: np.ndarray, held: np.ndarray) -> Learned:
        from qbench.methods.networks.training import FittedNetwork, Untrained

        untrained = Untrained.of(self, task, fit_rows)
        inputs, truth = untrained.inputs[held], (np.arange(len(held)), task.labels[held])

        def log_loss(network: FittedNetwork) -> float:
            return float(-np.log(network.of_inputs(inputs)[truth] + 1e-12).mean())

        batches = partial(self.batches, untrained, task, fit_rows)
        fitted = untrained.train(self.loss, batches, log_loss)
        validation = self.held_out(task, fitted.of_inputs(inputs), held)
        return Learned(fitted, validation, fitted.kept("log loss"))

    def batches(
        self, untrained: "Untrained", task: Task, fit_rows: np.ndarray, epoch: int
    ) -> Batches:
        rows = (rng := generator(task.seed, "batches", epoch)).permutation(fit_rows)
        if isinstance(task.encoder, Transformer):
            rows = of_like_length(rows, (untrained.inputs > 0).sum(axis=1), self.batch_size, rng)
        one_hot = np.eye(task.n_classes, dtype=np.float32)[task.labels[rows]]
        return in_batches(rows[:, None], one_hot, self.batch_size)


class HybridNetwork(NetworkClassifier):
    """HA on a network, which minimises cross-entropy + the class mean of |FPR - FNR| (a baseline
    of Qi and others 2020). The settings are `TrainsNetwork`'s."""

    name, loss = "hybrid network", "hybrid"


_ABOUT = "Counts of a classifier with a hybrid loss"
METHODS = [Method("ha", "classifier", _ABOUT, (HybridLogistic, HybridNetwork), Cc)]
