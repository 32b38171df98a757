"""A classifier from descriptions of the classes and unlabelled texts, by self-training."""

import numpy as np

from qbench.base.notices import InputError, listed
from qbench.methods.encoders import Pretrained
from qbench.methods.representations.linear import logistic
from qbench.methods.tasks import Described
from qbench.sampling.draws import generator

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
