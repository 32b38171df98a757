"""The encoders: what a linear model or a network reads a document as."""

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
    kinds: ClassVar[tuple[str, ...]] = ("text", "numbers", "images")
    feeds: ClassVar[tuple[str, ...]] = ()  # "linear", "network" or both
    takes_mixed_rows: ClassVar[bool] = True
    typical_seconds: ClassVar[float] = 2  # of a job on two cores; only their order matters

    def vectors(self, documents: Documents) -> tuple[Features, Documents]:
        """For a linear model: a fitted transform, and the training vectors."""
        return fit_numbers(documents)


class Words(Encoder):
    kinds, feeds, takes_mixed_rows = ("text",), ("network",), False

    vocabulary_size: int = setting(20_000, "Commonest training words kept", 1)
    max_tokens: int = setting(
        256, "Words kept of a text, half from its start and half from its end", 1
    )
    embedding_size: int = setting(150, "Dimensions of a word embedding", 1, 4096)
    embedding_boost: float = setting(3.0, "Factor on the learning rate of word embeddings")
    word_dropout: float = setting(0.2, "Share of words hidden in training", 0, 0.95)


class Lstm(Words):
    name, about, typical_seconds = "lstm", "Word embeddings and an LSTM, as in the paper", 100

    recurrent_dropout: float = setting(0.2, "Dropout rate of the LSTM's state", 0, 0.95)
    activation: Literal["tanh", "relu"] = setting("tanh", "Inside the LSTM")
    summary: Literal["mean", "last"] = setting("mean", "Which LSTM states describe a text")
    kernel: Literal["scan", "fused", "interpreted"] = setting("scan", "The LSTM's implementation")


class WordSum(Words):
    name, about, typical_seconds = "bag", "Summed word embeddings; fast on long texts", 15


class Terms(Encoder):
    name, about = "tfidf", "TF-IDF of words and pairs, with a linear model"
    kinds, feeds, typical_seconds = ("text",), ("linear",), 10

    max_terms: int = setting(200_000, "Commonest TF-IDF terms kept", 1)
    word_pairs: bool = setting(True, "Count pairs of words in TF-IDF too")

    def vectors(self, documents: Documents) -> tuple[Features, Documents]:
        if kind_of(documents) != "text":  # under a method that has no choice of encoder
            return super().vectors(documents)
        return Tfidf.fit_transform(documents, self.max_terms, self.word_pairs)


class NamedModel(Part):
    model: str = setting(DEFAULT_MODEL, "Hub name or folder of a sentence encoder")
    multilingual: Literal["if-needed", "yes", "no"] = setting(
        "if-needed", "Whether the default, English model gives way to a multilingual one"
    )
    image_model: str = setting(DEFAULT_IMAGE_MODEL, "Hub name or folder of a ResNet from timm")

    def model_for(self, documents: Documents) -> str:
        if self.model != DEFAULT_MODEL or self.multilingual == "no":
            return self.model
        stays = self.multilingual == "if-needed" and is_english(text_of(documents))
        return DEFAULT_MODEL if stays else MULTILINGUAL_MODEL


class Pretrained(NamedModel, Encoder):
    name, about = "pretrained", "A frozen sentence or image encoder (an extra)"
    kinds, feeds, typical_seconds = ("text", "images"), ("linear", "network"), 60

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
    """For `auto` alone."""

    def vectors(self, documents: Documents) -> tuple[Features, Documents]:
        features = Landmarks.fit(*super().vectors(documents))
        return features, features.transform(documents)


class Transformer(Encoder):
    name, about = "transformer", "A fine-tuned BERT-family model (the pretrained extra)"
    kinds, feeds, takes_mixed_rows, typical_seconds = ("text",), ("network",), False, 600

    base_model: str = setting(DEFAULT_TRANSFORMER, "Hub name or folder of the model to fine-tune")
    subwords: int = setting(64, "Tokens that a transformer reads, from a text's start", 4, 512)
    head_boost: float = setting(10.0, "Factor on the learning rate of the layers on top of it")

    def outside_version(self, documents: Documents) -> str:
        return identity_of(self.base_model)


class Cnn(Encoder):
    name, about = "cnn", "A small convolutional network"
    kinds, feeds, typical_seconds = ("images",), ("network",), 15


class Mlp(Encoder):
    name, about, version = "mlp", "Two dense layers", 2
    kinds, feeds, typical_seconds = ("numbers", "images"), ("network",), 10


class Numbers(Encoder):
    name, about = "linear", "Scaled numbers, with a linear model"
    kinds, feeds = ("numbers", "images"), ("linear",)


# The drift sketch and clustered bags use these features under every encoder, so that drift has one
# scale and every method meets the same bags.
PLAIN_WORDS = Terms(max_terms=20_000, word_pairs=False)

# In order of preference: a method's default is the first that fits the data.
ENCODERS = {
    kind.name: kind for kind in (Lstm, WordSum, Terms, Cnn, Mlp, Numbers, Pretrained, Transformer)
}
