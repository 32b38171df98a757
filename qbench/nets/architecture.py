"""The sizes and options of a network, as a model file stores them."""

from dataclasses import dataclass

from qbench.base.storable import storable


@storable("architecture")
@dataclass(frozen=True)
class Architecture:
    """The sizes and options of a network. Each encoder and head reads the fields that concern it.

    It is hashable, so that equal networks share their compiled code. The field names are part of
    the model file format. A field that is named like a setting takes that setting's value.
    """

    encoder: str  # a key of ENCODER_MODULES
    input_shape: tuple[int, ...]  # (words,) or (words, positions) for text; else a document's
    n_classes: int
    pooling: str | None = None  # of a head that reads whole groups; None classifies each document
    tuplet_size: int = 1  # the documents in such a group
    embedding_size: int = 150
    hidden_size: int = 128  # the features of a document
    activation: str = "tanh"  # inside the LSTM
    summary: str = "mean"  # of the LSTM's states: "mean" or "last"
    dropout: float = 0.0
    recurrent_dropout: float = 0.0
    word_dropout: float = 0.0
    gain: float = 0.0  # on the pooled features; 0 derives it from the class count
    kernel: str = "scan"  # the LSTM's implementation
    pooling_module: type | None = None  # a plugin's pooling
    pooling_settings: tuple[tuple[str, object], ...] = ()  # the pooling's keyword arguments
    layers: int = 0  # this and the next three are a transformer's
    heads: int = 0
    inner_size: int = 0
    norm_epsilon: float = 0.0
    head_size: int = 256  # the hidden units after the pooling
    encoder_module: type | None = None  # a plugin's encoder
    encoder_settings: tuple[tuple[str, object], ...] = ()  # that encoder's keyword arguments
