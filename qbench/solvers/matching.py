"""Distribution matching: the mixture of class histograms or densities nearest to a sample's."""

import numpy as np

from qbench.solvers.likelihood import Ascent, ascend
from qbench.solvers.shares import Solved, in_blocks


def hellinger(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the Hellinger distance ||√p - √q|| between distributions on the last axis.

    It runs from 0 to √2.
    """
    return _length(np.sqrt(first) - np.sqrt(second))


def nearest_mixture(by_class: np.ndarray, observed: np.ndarray) -> Solved:
    """Find the mixture of class histograms of least mean Hellinger distance, for HDy and DMy.

    Bounding each distance by its tangent and each √(mixture) by Jensen's inequality gives the
    monotone update p_c <- p_c g_c², which needs no gradient at bins that are empty in every class.

    Args:
        by_class: each class's histograms, (classes, channels, bins).
        observed: each sample's histograms, (samples, channels, bins).
    """
    flat = by_class.reshape(len(by_class), -1).astype(float)

    def evaluate(shares: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mixture_roots = np.sqrt(shares @ flat + 1e-20).reshape(roots.shape)
        distances = _length(mixture_roots - roots)
        mixture_roots *= distances[:, :, None]
        pull = (roots / mixture_roots).reshape(len(roots), -1)
        return -distances.sum(axis=1) / roots.shape[1], np.square(pull @ flat.T) + 1e-20

    return _from_uniform(evaluate, len(by_class), np.sqrt(observed, dtype=float))


def largest_overlap(between: np.ndarray, with_samples: np.ndarray) -> Solved:
    """Maximise ln p·a - ln(p·Bp) / 2, and so minimise KDEy-CS's Cauchy-Schwarz divergence.

    Args:
        between: B, the mean kernel between each two classes, (classes, classes).
        with_samples: a, the mean kernel between each sample and each class, (samples, classes).
            Neither has a negative entry.
    """

    def evaluate(shares: np.ndarray, with_sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with_mixture = shares @ between.T
        overlap = (shares * with_sample).sum(axis=1)
        own_overlap = (shares * with_mixture).sum(axis=1)
        return np.log(overlap) - np.log(own_overlap) / 2, with_sample / with_mixture + 1e-20

    return _from_uniform(evaluate, len(between), with_samples)


def nearest_density(by_class: np.ndarray, observed: np.ndarray) -> Solved:
    """Minimise the mean of (√(Fp) - √q)², which is KDEy-HD's squared Hellinger distance.

    The gradient's positive terms over its negative ones give a multiplicative update.

    Args:
        by_class: F, each class's density at the Monte Carlo points, (points, classes).
        observed: q, each sample's density there, (samples, points).
    """
    by_class = by_class.astype(float)
    masses = by_class.mean(axis=0)

    def evaluate(shares: np.ndarray, roots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mixture_roots = np.sqrt(shares @ by_class.T + 1e-20)
        pull = roots / mixture_roots @ by_class / len(by_class)
        mass = (shares @ masses)[:, None]
        overlap = (shares * pull).sum(axis=1, keepdims=True)  # the mean of √(Fp q)
        # The distance is mass - 2 overlap + the mean of q, which the shares do not change.
        return (2 * overlap - mass)[:, 0], np.square((pull + mass) / (masses + overlap))

    return _from_uniform(evaluate, len(masses), np.sqrt(observed, dtype=float))


def _from_uniform(evaluate: Ascent, n_classes: int, data: np.ndarray) -> Solved:
    """Ascend from equal shares, for each sample of `data`."""
    start = np.full(n_classes, 1 / n_classes)
    return in_blocks(lambda some: ascend(evaluate, start, data[some]), len(data), data[0].size)


def _length(vectors: np.ndarray) -> np.ndarray:
    """Return the length along the last axis. A small constant keeps it above 0, as a divisor."""
    return np.sqrt(np.einsum("...b,...b->...", vectors, vectors) + 1e-10)
