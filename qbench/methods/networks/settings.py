"""How a neural method is declared: its settings, its head and its loss."""

from typing import TYPE_CHECKING, ClassVar, Literal

from qbench.methods.contracts import Learner
from qbench.methods.settings import Settings, setting
from qbench.methods.tasks import Training

if TYPE_CHECKING:
    from qbench.nets.losses import Loss
    from qbench.nets.network import HeadClass

# The defaults with a pretrained transformer, which needs few and small steps.
FINE_TUNING: Settings = {
    "epochs": 2,
    "batch_size": 32,
    "learning_rate": 1e-4,
    "schedule": "linear",
    "dropout": 0.1,
    "weight_decay": 0.0,
}


class TrainsNetwork(Learner):
    """A learner that trains an encoder and a head by gradient descent.

    A subclass supplies the head and the loss, and gives its batches to `Untrained.train`. The
    defaults of `batch_size`, `hidden_size` and `dropout` are the DQN paper's (Qi and others 2020,
    Section 5.3). The others were chosen on validation data.
    """

    reads = "network"
    version = 2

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

    def head_module(self) -> "HeadClass":
        """The class of the module that turns the encoder's features into logits."""
        raise NotImplementedError

    def loss_function(self) -> "Loss":
        """The loss of those logits, against a batch's targets."""
        raise NotImplementedError

    def head_fields(self, task: Training) -> dict[str, object]:
        """Fields of the `Architecture` that the head needs, beyond or in place of the settings."""
        return {}


class ClassifiesDocuments(TrainsNetwork):
    """A network whose head gives a posterior for each document."""

    loss: ClassVar[str] = "cross-entropy"  # a key of `nets.losses.LOSSES`
    tuned_for = "classifiers and dllp"
    tuned: ClassVar[dict[str, Settings]] = {
        "any": {"batch_size": 64, "steps": 3000, "max_epochs": 60, "patience": 5},
        "transformer": FINE_TUNING,
    }

    def head_module(self) -> "HeadClass":
        from qbench.nets.network import DocumentHead

        return DocumentHead

    def loss_function(self) -> "Loss":
        from qbench.nets.losses import LOSSES

        return LOSSES[self.loss]
