"""The settings of every network, and the neural classifier."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

from qbench.methods.contracts import Learned, Learner
from qbench.methods.encoders import Transformer
from qbench.methods.settings import Settings, setting
from qbench.methods.tasks import Task, Training
from qbench.methods.validation import Validating
from qbench.nets.batches import Batches, in_batches, of_like_length
from qbench.sampling.draws import generator

if TYPE_CHECKING:
    from qbench.methods.representations.network_training import Untrained

FINE_TUNING: Settings = {
    "epochs": 2,
    "batch_size": 32,
    "learning_rate": 1e-4,
    "schedule": "linear",
    "dropout": 0.1,
    "weight_decay": 0.0,
}


class TrainsNetwork(Learner):
    reads, version = "network", 2

    epochs: int = setting(0, "Most epochs; 0 derives them from steps")
    steps: int = setting(1000, "Training steps to aim for, in 3 to max_epochs whole epochs", 1)
    max_epochs: int = setting(1500, "Limit on the epochs derived from steps", 1)
    patience: int = setting(20, "Validations without improvement before stopping", 1)
    batch_size: int = setting(800, "Documents in a batch", 1)
    optimizer: Literal["adam", "sgd"] = setting("adam", "Adam clipped to norm 1, or plain SGD")
    learning_rate: float = setting(0.002, "Peak learning rate", 1e-12)
    schedule: Literal["cosine", "linear", "constant"] = setting("cosine", "Of the learning rate")
    weight_decay: float = setting(1e-7, "λ of the penalty λΣθ²")
    hidden_size: int = setting(128, "Features of a document", 1, 4096)
    dropout: float = setting(0.2, "Dropout rate", 0, 0.95)

    def head(self) -> dict[str, object]:
        """The fields of the architecture that are not settings."""
        return {}

    def untrained(self, task: Training, fit_rows: np.ndarray) -> "Untrained":
        from qbench.methods.representations.network_training import Untrained

        return Untrained.of(self, task, fit_rows)


class ClassifiesDocuments(TrainsNetwork):
    tuned_for = "classifiers and dllp"
    tuned: ClassVar[dict[str, Settings]] = {
        "any": {"batch_size": 64, "steps": 3000, "max_epochs": 60, "patience": 5},
        "transformer": FINE_TUNING,
    }


class NetworkClassifier(ClassifiesDocuments, Validating):
    name = "network"
    loss: ClassVar[str] = "cross-entropy"

    def fit(self, task: Task) -> Learned:
        return self.fit_on(task, *self.hold_out(task))

    def fit_on(self, task: Task, fit_rows: np.ndarray, held: np.ndarray) -> Learned:
        untrained = self.untrained(task, fit_rows)
        inputs, batches_of_epoch = (
            untrained.inputs[held],
            partial(self.batches, untrained, task, fit_rows),
        )

        def log_loss(posteriors: np.ndarray) -> float:
            return float(
                -np.log(posteriors[np.arange(len(held)), task.labels[held]] + 1e-12).mean()
            )

        fitted = untrained.train(
            self.loss, batches_of_epoch, lambda own: log_loss(own.of_inputs(inputs))
        )
        return Learned(
            fitted, self.held_out(task, fitted.of_inputs(inputs), held), fitted.kept("log loss")
        )

    def batches(
        self, untrained: "Untrained", task: Task, fit_rows: np.ndarray, epoch: int
    ) -> Batches:
        rows = (rng := generator(task.seed, "batches", epoch)).permutation(fit_rows)
        if isinstance(task.encoder, Transformer):
            rows = of_like_length(rows, (untrained.inputs > 0).sum(axis=1), self.batch_size, rng)
        one_hot = np.eye(task.n_classes, dtype=np.float32)[task.labels[rows]]
        return in_batches(rows[:, None], one_hot, self.batch_size)


class HybridNetwork(NetworkClassifier):
    name, loss = "hybrid network", "hybrid"
