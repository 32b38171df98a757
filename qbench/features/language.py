"""Whether texts are English, judged by their function words."""

import numpy as np

from qbench.base.words import words_of

# None of these is a common word of another widely written language.
_MARKERS = frozenset(
    """
    the and of to for with that this it you they he she we his its your our their from at by but
    not be are were has have had been would can could what which who when how why there about after
    out up over into more than just very new says yeah it's i'm don't
    """.split()  # noqa: SIM905
)
_RATE_IN_HEADLINES = 0.08  # the tersest English; prose has 0.3
_STRAY_RATE = 0.02  # as from an English title quoted in another language
_MOST_FOREIGN, _TEXTS_READ, _CHARACTERS_READ = 0.2, 2000, 1000


def foreign_share(texts: np.ndarray) -> float:
    """The share of texts that lack English function words, and for more than their shortness."""
    some = texts[:: 1 + len(texts) // _TEXTS_READ]
    words = [words_of(text[:_CHARACTERS_READ]) for text in some]
    lengths = np.array([len(each) for each in words])
    markers = np.array([sum(word in _MARKERS for word in each) for each in words])
    is_unmarked = markers <= _STRAY_RATE * lengths
    by_chance = np.mean((1 - _RATE_IN_HEADLINES) ** lengths)
    by_words = (is_unmarked.mean() - by_chance) / max(1 - by_chance, 0.5)
    has_other_letters = [any(not c.isascii() and c.isalpha() for c in "".join(w)) for w in words]
    return float(max(by_words, np.mean(is_unmarked & has_other_letters)))


def is_english(texts: np.ndarray) -> bool:
    return foreign_share(texts) <= _MOST_FOREIGN


def is_mostly_foreign(texts: np.ndarray) -> bool:
    return foreign_share(texts) > 0.5
