"""Calibrate posteriors by temperature scaling, with or without a bias, or by vector scaling.

The methods are those of Guo and others 2017, and of Alexandari and others 2020.
"""

import numpy as np
from scipy.special import log_softmax, softmax

# All three are set by hand.
_FLOOR = 1e-12  # under a posterior, so that its logarithm is finite
_RIDGE = 1e-2  # on the summed loss: keeps a perfectly separated validation set finite
_LOG_SHARPNESS_BOUNDS = (-8, 5)


def log_of(posteriors: np.ndarray) -> np.ndarray:
    """Return the logarithms of posteriors, in double precision and never infinite."""
    return np.log(np.maximum(posteriors.astype(np.float64), _FLOOR))


def calibrated(logs: np.ndarray, sharpness: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """Return the posteriors softmax(Σ_k sharpness_k logs_k + bias): (rows, classes).

    Args:
        logs: the log posteriors of one or more classifiers k, (rows, classifiers, classes).
        sharpness: each classifier's 1 / temperature, (classifiers,).
        bias: (classes,).
    """
    return softmax(np.einsum("nkc,k->nc", logs, sharpness) + bias, axis=1)


def fit_calibration(
    logs: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit bias-corrected temperature scaling, which with several classifiers also stacks them.

    Args:
        logs: held-out log posteriors, (rows, classifiers, classes).
        labels: the class numbers, (rows,).
        weights: (rows,).

    Returns:
        The sharpness (classifiers,) and bias (classes,) of least log loss, for `calibrated`.
    """
    from scipy.optimize import minimize

    _, classifiers, n_classes = logs.shape
    one_hot = np.eye(n_classes)[labels]
    total = weights.sum()
    # The search is over log sharpness and bias, from the classifiers' plain geometric mean.
    start = np.concatenate([np.full(classifiers, -np.log(classifiers)), np.zeros(n_classes)])

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness = np.exp(values[:classifiers])
        bias = values[classifiers:]
        from_start = values - start
        log_posteriors = log_softmax(np.einsum("nkc,k->nc", logs, sharpness) + bias, axis=1)
        residuals = (np.exp(log_posteriors) - one_hot) * weights[:, None]
        sharpness_gradient = np.einsum("nkc,nc->k", logs, residuals) * sharpness
        gradient = np.concatenate([sharpness_gradient, residuals.sum(axis=0)])
        log_loss = -np.einsum("n,nc,nc->", weights, one_hot, log_posteriors)
        loss = log_loss + _RIDGE * from_start @ from_start / 2
        return loss / total, (gradient + _RIDGE * from_start) / total

    bounds = [_LOG_SHARPNESS_BOUNDS] * classifiers + [(None, None)] * n_classes
    best = minimize(
        loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-10
    ).x
    return np.exp(best[:classifiers]), best[classifiers:]


def fit_scaling(
    logs: np.ndarray, labels: np.ndarray, weights: np.ndarray, by_class: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Fit softmax(a × logs + b) by least log loss.

    Args:
        logs: held-out logits, (rows, classes).
        labels: the class numbers, (rows,).
        weights: (rows,).
        by_class: whether this is vector scaling, and not temperature scaling.

    Returns:
        a and b. For vector scaling both are (classes,). Otherwise both are (1,), and b is 0.
    """
    from scipy.optimize import minimize

    n_classes = logs.shape[1]
    total = weights.sum()
    one_hot = np.eye(n_classes)[labels]
    start = np.repeat([1.0, 0.0], n_classes) if by_class else np.ones(1)

    def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (values[:n_classes], values[n_classes:]) if by_class else (values, np.zeros(1))

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        scale, bias = parts(values)
        from_start = values - start
        log_posteriors = log_softmax(logs * scale + bias, axis=1)
        residuals = (np.exp(log_posteriors) - one_hot) * weights[:, None]
        scale_gradient = (residuals * logs).sum(axis=0)
        gradient = (
            np.append(scale_gradient, residuals.sum(axis=0)) if by_class else scale_gradient.sum()
        )
        log_loss = -np.einsum("n,nc,nc->", weights, one_hot, log_posteriors)
        loss = log_loss + _RIDGE * from_start @ from_start / 2
        return loss / total, (gradient + _RIDGE * from_start) / total

    return parts(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-10).x)
