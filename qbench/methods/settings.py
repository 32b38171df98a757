"""Every setting that `--set` accepts: its default, its meaning and its limits; and the presets."""

import math
from dataclasses import dataclass
from typing import Any

from qbench.notices import InputError, listed


@dataclass(frozen=True)
class Setting:
    default: Any
    meaning: str
    low: float = 0
    high: float = math.inf
    choices: tuple[str, ...] = ()

    @property
    def described(self) -> str:
        return f"{self.meaning}: {', '.join(self.choices)}" if self.choices else self.meaning


SETTINGS = {
    # Training a network
    "epochs": Setting(0, "Most epochs; 0 derives them from steps"),
    "steps": Setting(1000, "Training steps to aim for, in 3 to max_epochs whole epochs", 1),
    "max_epochs": Setting(1500, "Limit on the epochs derived from steps", 1),
    "patience": Setting(20, "Validations without improvement before stopping", 1),
    "batch_size": Setting(800, "Documents in a batch", 1),
    "optimizer": Setting("adam", "Adam clipped to norm 1, or plain SGD", choices=("adam", "sgd")),
    "learning_rate": Setting(0.002, "Peak learning rate", 1e-12),
    "embedding_boost": Setting(3.0, "Factor on the learning rate of word embeddings"),
    "schedule": Setting("cosine", "Of the learning rate", choices=("cosine", "constant")),
    "weight_decay": Setting(1e-7, "λ of the penalty λΣθ²"),
    "hidden_size": Setting(128, "Features of a document", 1, 4096),
    "dropout": Setting(0.2, "Dropout rate", 0, 0.95),
    # Words
    "vocabulary_size": Setting(20_000, "Commonest training words kept", 1),
    "max_tokens": Setting(
        256, "Words kept of a text, half from its start and half from its end", 1
    ),
    "embedding_size": Setting(150, "Dimensions of a word embedding", 1, 4096),
    "word_dropout": Setting(0.2, "Share of words hidden in training", 0, 0.95),
    "recurrent_dropout": Setting(0.2, "Dropout rate of the LSTM's state", 0, 0.95),
    "activation": Setting("tanh", "Inside the LSTM", choices=("tanh", "relu")),
    "summary": Setting("mean", "Which LSTM states describe a text", choices=("mean", "last")),
    "kernel": Setting(
        "scan", "The LSTM's implementation", choices=("scan", "fused", "interpreted")
    ),
    "max_terms": Setting(200_000, "Commonest TF-IDF terms kept", 1),
    "word_pairs": Setting(True, "Count pairs of words in TF-IDF too"),
    "model": Setting("Xenova/all-MiniLM-L6-v2", "Hub name or folder of an ONNX sentence encoder"),
    # DQN
    "tuplet_size": Setting(100, "Documents in a tuplet", 1, 10_000),
    "partitions": Setting(5, "Random partitions of a test sample", 1, 1000),
    "max_skew": Setting(
        0.0, "Largest Zipf z in training; 0 means 1, or 3.2 for two classes", 0, 50
    ),
    "ranks": Setting("shuffled", "Zipf ranks in training", choices=("shuffled", "fixed")),
    "gain": Setting(0.0, "Factor on the pooled features; 0 derives it from the class count"),
    # Linear models and aggregation
    "c": Setting(0.0, "Inverse regularisation; 0 chooses it on validation data"),
    "validation_folds": Setting(5, "Folds for out-of-fold posteriors", 2, 100),
    "folds_by": Setting(
        "runs", "Validate on runs of neighbours, or on shuffled rows", choices=("runs", "rows")
    ),
    "bandwidth": Setting(0.1, "Of KDEy's Gaussian kernel", 1e-3),
    "bins": Setting(8, "Of DMy's histograms", 2, 255),
    "pretrained": Setting(
        "if-affordable", "Whether auto uses that encoder", choices=("if-affordable", "yes", "no")
    ),
    "pretrained_words": Setting(1_000_000, "Most training words that auto calls affordable"),
    # ReadMe
    "subsets": Setting(300, "Random subsets of words", 1, 10_000),
    "subset_size": Setting(15, "Words in a subset", 1, 16),
    "min_frequency": Setting(0.01, "Least share of training texts that a word is in", 0, 1),
    # Forests and label proportions
    "trees": Setting(100, "Trees in the final forest", 1),
    "rounds": Setting(10, "Annealing rounds", 1),
    "round_trees": Setting(30, "Trees in each round", 1),
    "leaf_size": Setting(5, "Fewest rows in a leaf", 1),
    "share_penalty": Setting(0.0, "Weight of missing a bag's shares; 0 means they must be met"),
    "restarts": Setting(10, "Random restarts", 1),
}

AGGREGATION_SETTINGS = ("bandwidth", "bins")

PRESETS: dict[str, dict[str, Any]] = {
    "paper": {
        "optimizer": "sgd",
        "learning_rate": 1e-5,
        "embedding_boost": 1.0,
        "schedule": "constant",
        "activation": "relu",
        "summary": "last",
        "word_dropout": 0.0,
        "ranks": "fixed",
        "max_skew": 1.0,
        "gain": 1.0,
    },
    "quick": {"steps": 250, "max_tokens": 128, "subsets": 50, "restarts": 2},
}

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def checked_value(name: str, value: Any) -> Any:
    """Convert a value from a flag, a suite or Python to the setting's type, or refuse it."""
    setting = SETTINGS[name]
    kind = type(setting.default)
    if kind is str:
        if setting.choices and value not in setting.choices:
            raise InputError(f"{name} must be one of {listed(setting.choices)}, not {value!r}.")
        return str(value)
    if kind is bool:
        if str(value).lower() not in _TRUTH:
            raise InputError(f"{name} must be true or false, not {value!r}.")
        return _TRUTH[str(value).lower()]
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if math.isfinite(number) and setting.low <= number <= setting.high and kind(number) == number:
        return kind(number)
    upper = f"to {setting.high:g}" if setting.high < math.inf else "up"
    noun = "a whole number" if kind is int else "a number"
    raise InputError(f"{name} must be {noun} from {setting.low:g} {upper}, not {value!r}.")
