"""Tests, at the 1% level, of whether held-out posteriors say anything about the classes."""

import numpy as np
from scipy.special import fdtri, ndtri

from qbench.methods.contracts import Validation


def confuses_classes(validation: Validation) -> bool:
    """Whether some mix of classes looks like another, so that the confusion matrix is singular.

    The test is an analysis of variance along the direction in which the class means differ least.
    """
    rows, n_classes = validation.rows.shape
    means = validation.class_means(validation.rows)
    _, spreads, directions = np.linalg.svd(means - means.mean(axis=0))
    scores, centres = validation.rows @ directions[-2], means @ directions[-2]
    between = validation.class_weights @ np.square(centres - scores.mean())
    spare = max(1, rows - n_classes)
    within = np.square(scores - centres[validation.labels]).sum() / spare
    return bool(spreads[-2] < 1e-5 or between < within * fdtri(1, spare, 0.99))


def confused_pairs(validation: Validation) -> np.ndarray:
    """Mark the pairs of classes that the posteriors do not tell apart: (classes, classes).

    For classes a and b, Welch's test asks whether s_a - s_b is larger in a's rows than in b's.
    """
    own_scores = validation.rows[np.arange(len(validation.labels)), validation.labels]
    leads = own_scores[:, None] - validation.rows.astype(float)
    means = validation.class_means(leads)
    variances = validation.class_means(np.square(leads)) - np.square(means)
    squared_errors = variances.clip(0) / validation.class_weights[:, None]
    return means + means.T <= ndtri(0.99) * np.sqrt(squared_errors + squared_errors.T)


def beats_chance(validation: Validation) -> bool:
    """Whether rows give their own class more than other rows give it."""
    rows, labels = validation.rows, validation.labels
    gains = rows[np.arange(len(rows)), labels] - rows.mean(axis=0, dtype=float)[labels]
    return bool(gains.mean() > ndtri(0.99) * gains.std() / np.sqrt(len(gains)) + 1e-6)
