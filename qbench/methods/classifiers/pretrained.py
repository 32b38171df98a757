"""Classifiers on a frozen pretrained encoder.

`MayEmbed` decides whether `auto` and `llp-auto` use the encoder. `from_descriptions` learns a
classifier from a description of each class, with few labels or none.
"""

from typing import ClassVar, Literal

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

# These settings of `from_descriptions` are set by hand.
_MOST_TEXTS = 5000
_FEWEST_TEXTS_A_CLASS = 10
_SELF_TRAINING_C = 0.3
# The part of the texts that keep their pseudo-label in each round, chosen on skewed samples of AG
# News's training titles. `python -m benchmarks.class_names` measures it on test texts.
_CLEAREST_PARTS = (0.6, 0.7, 0.8)


class MayEmbed(NamedModel):
    """Declares the settings of a learner that may add a frozen pretrained encoder to its features.

    Args:
        pretrained: whether it does. "if-affordable" means that the extra is installed. Of more
            training words than are affordable, the encoder then reads a part or none.
        pretrained_words: the most training words that count as affordable.
    """

    # Whether, past that limit, it gives the encoder the rows of `affordable_part`, and not none.
    embeds_a_part: ClassVar[bool] = False

    pretrained: Literal["if-affordable", "yes", "no"] = setting(
        "if-affordable", "Whether auto uses that encoder"
    )
    pretrained_words: int = setting(1_000_000, "Most training words that auto calls affordable")

    @property
    def frozen(self) -> Pretrained:
        """The encoder, with this learner's settings for it."""
        return Pretrained.picking(self.model_dump())

    def outside_version(self, documents: Documents) -> str:
        return self.frozen.outside_version(documents) if self.embeds(documents) else ""

    def embeds(self, documents: Documents) -> bool:
        """Return whether the encoder is used, and refuse if it is wanted but cannot be loaded."""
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
        """Apply the `pretrained` setting to these documents, with a note if it is left out."""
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
        words = int(_words_to_embed(documents).sum()) if is_text else 0
        if words > self.pretrained_words and not self.embeds_a_part:
            note(
                f"auto leaves out the pretrained encoder: {words:,} training words are slow to "
                "embed. --set pretrained=yes includes it."
            )
            return False
        return True

    def affordable_part(self, texts: Documents, seed: int) -> np.ndarray | None:
        """Return as many random rows as are affordable, in rising order, or None if all are."""
        words = _words_to_embed(texts)
        if self.pretrained != "if-affordable" or words.sum() <= self.pretrained_words:
            return None
        # A model's profile embeds the first rows of this same order, so those are embedded once.
        order = generator(seed, "profile").permutation(len(words))
        return np.sort(order[words[order].cumsum() <= self.pretrained_words])

    @property
    def _names_an_encoder(self) -> bool:
        """Whether the user asked for an encoder other than the default."""
        is_default = self.model == DEFAULT_MODEL and self.image_model == DEFAULT_IMAGE_MODEL
        return not is_default or self.multilingual == "yes"


def _words_to_embed(documents: Documents) -> np.ndarray:
    return np.array([min(_words_in(text), pretrained.MAX_TOKENS) for text in text_of(documents)])


def _words_in(text: str) -> int:
    """Roughly count the words of a text, in any script."""
    spaced_words = text.count(" ") + 1
    # Scripts without spaces take two extra bytes a character, and two characters make a word.
    extra_bytes = len(text.encode(errors="replace")) - len(text)
    return max(spaced_words, extra_bytes // 4)


def from_descriptions(
    encoder: Pretrained, descriptions: list[str], texts: np.ndarray, labels: np.ndarray, seed: int
) -> Described:
    """Learn a linear classifier from class descriptions, by self-training.

    Each text first gets the class whose description is nearest. Logistic regression is fitted to
    the clearest of those pseudo-labels, and then again to the clearest of its own predictions.
    Nothing assumes equal shares: the cosines are compared as they are. Unclear texts are left out,
    since a rare class would otherwise learn mostly from the errors of a common one.

    Args:
        encoder: embeds both the texts and the descriptions.
        descriptions: one for each class.
        texts: (rows,). At most 5,000 are used, the labelled ones first.
        labels: known class numbers (rows,), which replace the pseudo-labels; -1 for other texts.
        seed: chooses the texts.
    """
    rows = described_rows(texts, labels, seed)
    needed = _FEWEST_TEXTS_A_CLASS * len(descriptions)
    if len(rows) < needed:
        raise InputError(f"--class learns from the texts, and needs {needed} or more of them.")

    features, vectors = encoder.vectors(texts[rows])
    scores = vectors @ features.transform(np.array(descriptions, object)).T
    for part in _CLEAREST_PARTS:
        pseudo_labels = _pseudo_labels(scores, labels[rows], descriptions, part)
        used = pseudo_labels >= 0
        weights = logistic(vectors[used], pseudo_labels[used], _SELF_TRAINING_C, is_balanced=True)
        scores = weights.logits(vectors)
    return Described(features, weights.coefficients, weights.intercepts)


def described_rows(texts: np.ndarray, labels: np.ndarray, seed: int) -> np.ndarray:
    """Return the numbers of the texts that `from_descriptions` embeds and learns from."""
    rows = generator(seed, "described texts").permutation(len(texts))
    has_words = [bool(text.strip()) for text in texts[rows]]
    rows = rows[has_words]
    labelled_first = np.argsort(labels[rows] < 0, kind="stable")
    return rows[labelled_first][:_MOST_TEXTS]


def _pseudo_labels(
    scores: np.ndarray, labels: np.ndarray, descriptions: list[str], part: float
) -> np.ndarray:
    """Give the clearest `part` of the texts their best class by `scores` (rows, classes).

    Labelled texts keep their label, and the others get -1. No class is left empty.
    """
    classes = np.arange(len(descriptions))
    second, best = np.sort(scores, axis=1)[:, -2:].T
    is_clear = best - second >= np.quantile(best - second, 1 - part)
    guesses = np.where((labels < 0) & is_clear, scores.argmax(axis=1), labels)
    # A class with no clear text keeps the one that favours it most.
    for absent in np.setdiff1d(classes, guesses):
        rivals = np.delete(scores, absent, axis=1).max(axis=1)
        guesses[(scores[:, absent] - rivals).argmax()] = absent
    still_absent = np.setdiff1d(classes, guesses)
    if len(still_absent):
        raise InputError(
            f"No text is nearest to {listed(descriptions[c] for c in still_absent)}. Describe the "
            "classes so that they differ more."
        )
    return guesses
