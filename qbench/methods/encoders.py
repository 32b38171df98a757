"""The encoders: what a linear model or a network reads a document as.

An encoder declares a name and settings. One that feeds a linear model also makes the vectors. The
layers of one that feeds a network are in `qbench.nets`.
"""

from dataclasses import replace
from typing import ClassVar, Literal

from qbench.base.documents import Documents, kind_of, text_of
from qbench.base.notices import note
from qbench.features.hub import (
    DEFAULT_IMAGE_MODEL,
    DEFAULT_MODEL,
    DEFAULT_TRANSFORMER,
    MULTILINGUAL_MODEL,
)
from qbench.features.pretrained import is_english
from qbench.features.subwords import identity_of
from qbench.features.tfidf import Tfidf
from qbench.features.vectors import Features, Landmarks, fit_numbers
from qbench.methods.settings import Part, setting
from qbench.nets.pictures import ImageEncoder
from qbench.nets.sentences import SentenceEncoder


class Encoder(Part):
    """The base of all encoders. On its own, it scales numbers."""

    kinds: ClassVar[tuple[str, ...]] = ("text", "numbers", "images")
    feeds: ClassVar[tuple[str, ...]] = ()  # any of "linear", "network" and "stack"
    takes_mixed_rows: ClassVar[bool] = True
    typical_seconds: ClassVar[float] = 2  # of a job on two cores; only their order matters

    def vectors(self, documents: Documents) -> tuple[Features, Documents]:
        """Return a fitted transform for a linear model, and the training vectors (n, features)."""
        return fit_numbers(documents)

    def network_fields(self) -> dict[str, object]:
        """Return the fields of a network's `Architecture` that it needs beyond its settings."""
        return {}


class Words(Encoder):
    """Word embeddings that are trained with the network."""

    kinds = ("text",)
    feeds = ("network",)
    takes_mixed_rows = False

    vocabulary_size: int = setting(20_000, "Commonest training words kept", 1)
    max_tokens: int = setting(
        256, "Words kept of a text, half from its start and half from its end", 1
    )
    embedding_size: int = setting(150, "Dimensions of a word embedding", 1, 4096)
    embedding_boost: float = setting(3.0, "Factor on the learning rate of word embeddings")
    word_dropout: float = setting(0.2, "Share of words hidden in training", 0, 0.95)


class Lstm(Words):
    name = "lstm"
    about = "Word embeddings and an LSTM, as in the paper"
    typical_seconds = 100

    recurrent_dropout: float = setting(0.2, "Dropout rate of the LSTM's state", 0, 0.95)
    activation: Literal["tanh", "relu"] = setting("tanh", "Inside the LSTM")
    summary: Literal["mean", "last"] = setting("mean", "Which LSTM states describe a text")
    kernel: Literal["scan", "fused", "interpreted"] = setting("scan", "The LSTM's implementation")


class WordSum(Words):
    name = "bag"
    about = "Summed word embeddings; fast on long texts"
    typical_seconds = 15


class Terms(Encoder):
    name = "tfidf"
    about = "TF-IDF of words and pairs, with a linear model"
    kinds: ClassVar[tuple[str, ...]] = ("text",)
    feeds = ("linear",)
    typical_seconds = 10

    max_terms: int = setting(200_000, "Commonest TF-IDF terms kept", 1)
    word_pairs: bool = setting(True, "Count pairs of words in TF-IDF too")

    def vectors(self, documents: Documents) -> tuple[Features, Documents]:
        if kind_of(documents) != "text":  # under a method that has no choice of encoder
            return super().vectors(documents)
        return Tfidf.fit_transform(documents, self.max_terms, self.word_pairs)


class Stacked(Terms):
    """`auto`'s classifier. Its members read these terms, or a table's numbers."""

    name = "stack"
    about = "auto's stack of classifiers, under any aggregator"
    kinds = Encoder.kinds
    feeds = ("stack",)


class NamedModel(Part):
    """The settings that name frozen pretrained models."""

    model: str = setting(DEFAULT_MODEL, "Hub name or folder of a sentence encoder")
    multilingual: Literal["if-needed", "yes", "no"] = setting(
        "if-needed", "Whether the default, English model gives way to a multilingual one"
    )
    image_model: str = setting(DEFAULT_IMAGE_MODEL, "Hub name or folder of a ResNet from timm")

    def model_for(self, documents: Documents) -> str:
        """Return the sentence encoder's name. The default depends on the texts' language."""
        if self.model != DEFAULT_MODEL or self.multilingual == "no":
            return self.model
        keeps_default = self.multilingual == "if-needed" and is_english(text_of(documents))
        return DEFAULT_MODEL if keeps_default else MULTILINGUAL_MODEL


class Pretrained(NamedModel, Encoder):
    name = "pretrained"
    about = "A frozen sentence or image encoder (an extra)"
    kinds = ("text", "images")
    feeds = ("linear", "network")
    typical_seconds = 60

    def vectors(self, documents: Documents) -> tuple[Features, Documents]:
        if kind_of(documents) != "text":  # images, which the pipeline's view has embedded
            return super().vectors(documents)
        features = SentenceEncoder.named(self.model_for(documents))
        if features.model == MULTILINGUAL_MODEL:
            note(f"The sentence encoder is {MULTILINGUAL_MODEL}, which reads about 50 languages.")
        elif features.model == DEFAULT_MODEL and self.multilingual == "if-needed":
            features = replace(features, reads_english_only=True)
        return features, features.transform(documents)

    def encoder_of_images(self) -> ImageEncoder:
        return ImageEncoder.named(self.image_model)

    def outside_version(self, documents: Documents) -> str:
        if kind_of(documents) == "images":
            return self.encoder_of_images().identity
        return SentenceEncoder.named(self.model_for(documents)).identity


class PretrainedKernel(Pretrained):
    """Kernel features of the pretrained embeddings. Only `auto`'s stack uses them."""

    def vectors(self, documents: Documents) -> tuple[Features, Documents]:
        features = Landmarks.fit(*super().vectors(documents))
        return features, features.transform(documents)


class Transformer(Encoder):
    name = "transformer"
    about = "A fine-tuned BERT-family model (the pretrained extra)"
    kinds = ("text",)
    feeds = ("network",)
    takes_mixed_rows = False
    typical_seconds = 600

    base_model: str = setting(DEFAULT_TRANSFORMER, "Hub name or folder of the model to fine-tune")
    subwords: int = setting(64, "Tokens that a transformer reads, from a text's start", 4, 512)
    head_boost: float = setting(10.0, "Factor on the learning rate of the layers on top of it")

    def outside_version(self, documents: Documents) -> str:
        return identity_of(self.base_model)


class Cnn(Encoder):
    name = "cnn"
    about = "A small convolutional network"
    kinds = ("images",)
    feeds = ("network",)
    typical_seconds = 15


class Mlp(Encoder):
    name = "mlp"
    about = "Two dense layers"
    version = 2
    kinds = ("numbers", "images")
    feeds = ("network",)
    typical_seconds = 10


class Numbers(Encoder):
    name = "linear"
    about = "Scaled numbers, with a linear model"
    kinds = ("numbers", "images")
    feeds = ("linear",)


# The drift sketch and clustered bags use these features under every encoder, so that drift has one
# scale and every method meets the same bags.
PLAIN_WORDS = Terms(max_terms=20_000, word_pairs=False)

# In order of preference: a method's default is the first that fits the data.
ENCODERS: dict[str, type[Encoder]] = {
    kind.name: kind
    for kind in (Lstm, WordSum, Terms, Cnn, Mlp, Numbers, Pretrained, Transformer, Stacked)
}
