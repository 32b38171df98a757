"""Classifiers on a frozen pretrained encoder: when it is used, and one from class descriptions."""

from typing import Literal

import numpy as np

from qbench.base.documents import Documents, are_image_files, kind_of, text_of
from qbench.base.notices import InputError, listed, note
from qbench.features import pretrained
from qbench.features.hub import DEFAULT_IMAGE_MODEL, DEFAULT_MODEL
from qbench.methods.classifiers.linear import logistic
from qbench.methods.encoders import NamedModel, Pretrained
from qbench.methods.settings import setting
from qbench.methods.tasks import Described
from qbench.sampling.samples import generator


class MayEmbed(NamedModel):
    pretrained: Literal["if-affordable", "yes", "no"] = setting(
        "if-affordable", "Whether auto uses that encoder"
    )
    pretrained_words: int = setting(1_000_000, "Most training words that auto calls affordable")

    @property
    def frozen(self) -> Pretrained:
        return Pretrained.picking(self.model_dump())

    def outside_version(self, documents: Documents) -> str:
        return self.frozen.outside_version(documents) if self.embeds(documents) else ""

    def embeds(self, documents: Documents) -> bool:
        """Whether the encoder is used. One that is wanted but cannot be had stops the fit."""
        if not self._wants_encoder(documents):
            return False
        try:
            self.frozen.outside_version(documents)
        except InputError as error:
            raise InputError(
                f"{error} To fit without a pretrained encoder, add --set pretrained=no."
            ) from None
        return True

    def _wants_encoder(self, documents: Documents) -> bool:
        is_text = kind_of(documents) == "text"
        if not is_text and not are_image_files(documents):
            return False
        if self.pretrained != "if-affordable":
            return self.pretrained == "yes"
        if not pretrained.installed():
            if self._names_an_encoder:
                return True  # so that the missing extra is refused
            note(
                "The 'pretrained' extra is not installed, so this model is fitted without a "
                "pretrained encoder. With few labels, one often gives better estimates."
            )
            return False
        texts = text_of(documents) if is_text else ()
        words = sum(min(_words_in(text), pretrained.MAX_TOKENS) for text in texts)
        if words > self.pretrained_words:
            note(
                f"auto leaves out the pretrained encoder: {words:,} training words are slow to "
                "embed. --set pretrained=yes includes it."
            )
            return False
        return True

    @property
    def _names_an_encoder(self) -> bool:
        is_default = self.model == DEFAULT_MODEL and self.image_model == DEFAULT_IMAGE_MODEL
        return not is_default or self.multilingual == "yes"


def _words_in(text: str) -> int:
    """Roughly. Scripts without spaces take three bytes a character, and about two make a word."""
    return max(text.count(" ") + 1, (len(text.encode(errors="replace")) - len(text)) // 4)


_MOST_TEXTS, _FEWEST_A_CLASS = 5000, 10
_ROUNDS, _C = 3, 0.3


def from_descriptions(
    encoder: Pretrained, descriptions: list[str], texts: np.ndarray, labels: np.ndarray, seed: int
) -> Described:
    """Each text gets the class whose description is nearest, and logistic regression is fitted to
    those guesses, and then to its own.

    A class's similarities are standardised over the texts, which assumes that no class is rare.

    Args:
        labels: known class numbers, which replace the guesses; -1 for the other texts.
    """
    rows = generator(seed, "described texts").permutation(len(texts))
    rows = rows[[bool(text.strip()) for text in texts[rows]]]
    rows = rows[np.argsort(labels[rows] < 0, kind="stable")][:_MOST_TEXTS]
    if len(rows) < (needed := _FEWEST_A_CLASS * len(descriptions)):
        raise InputError(f"--class learns from the texts, and needs {needed} or more of them.")
    features, vectors = encoder.vectors(texts[rows])
    similarities = vectors @ features.transform(np.array(descriptions, object)).T
    scores = (similarities - similarities.mean(axis=0)) / (similarities.std(axis=0) + 1e-9)
    for _ in range(_ROUNDS):
        guesses = np.where(labels[rows] < 0, scores.argmax(axis=1), labels[rows])
        # A class that no text is nearest to keeps the one that is nearest to it.
        for absent in np.setdiff1d(np.arange(len(descriptions)), guesses):
            guesses[scores[:, absent].argmax()] = absent
        if len(lost := np.setdiff1d(np.arange(len(descriptions)), guesses)):
            raise InputError(
                f"No text is nearest to {listed(descriptions[c] for c in lost)}. Describe the "
                "classes so that they differ more."
            )
        weights = logistic(vectors, guesses, _C, is_balanced=True)
        scores = weights.logits(vectors)
    return Described(features, *weights)
