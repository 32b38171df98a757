"""The settings of every network."""

from typing import ClassVar, Literal

from qbench.methods.contracts import Learner
from qbench.methods.settings import Settings, setting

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


class ClassifiesDocuments(TrainsNetwork):
    tuned_for = "classifiers and dllp"
    tuned: ClassVar[dict[str, Settings]] = {
        "any": {"batch_size": 64, "steps": 3000, "max_epochs": 60, "patience": 5},
        "transformer": FINE_TUNING,
    }
