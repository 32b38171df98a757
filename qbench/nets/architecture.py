"""What a network is made of. Hashable, so equal networks share their compiled code."""

from dataclasses import dataclass

from qbench.base.storable import storable


@storable("architecture")
@dataclass(frozen=True)
class Architecture:
    encoder: str  # a key of ENCODER_MODULES
    input_shape: tuple[int, ...]  # (words,) or (words, positions) for text; else a document's
    n_classes: int
    pooling: str | None = None  # None classifies each document
    tuplet_size: int = 1
    embedding_size: int = 150
    hidden_size: int = 128
    activation: str = "tanh"
    summary: str = "mean"
    dropout: float = 0.0
    recurrent_dropout: float = 0.0
    word_dropout: float = 0.0
    gain: float = 0.0  # on the pooled features; 0 derives it from the class count
    kernel: str = "scan"
    pooling_module: type | None = None  # a plugin's
    pooling_settings: tuple[tuple[str, object], ...] = ()
    layers: int = 0  # these four are a transformer's
    heads: int = 0
    inner_size: int = 0
    norm_epsilon: float = 0.0
    head_size: int = 256
