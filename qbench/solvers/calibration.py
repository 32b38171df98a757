"""Bias-corrected temperature scaling, for one classifier or a weighted product of several."""

import numpy as np
from scipy.special import log_softmax, softmax

_FLOOR = 1e-12
_RIDGE = 1e-2  # on the summed loss: keeps a perfectly separated validation set finite


def log_of(posteriors: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(posteriors.astype(np.float64), _FLOOR))


def calibrated(logs: np.ndarray, sharpness: np.ndarray, bias: np.ndarray) -> np.ndarray:
    """softmax(Σ_k sharpness_k logs_k + bias): (rows, classifiers, classes) -> (rows, classes)."""
    return softmax(np.einsum("nkc,k->nc", logs, sharpness) + bias, axis=1)


def fit_calibration(
    logs: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The (sharpness, bias) of least weighted log loss; sharpness is 1 / temperature."""
    from scipy.optimize import minimize

    _, classifiers, n_classes = logs.shape
    truth, total = np.eye(n_classes)[labels], weights.sum()
    start = np.concatenate([np.full(classifiers, -np.log(classifiers)), np.zeros(n_classes)])

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        sharpness, bias, moved = np.exp(values[:classifiers]), values[classifiers:], values - start
        fitted = log_softmax(np.einsum("nkc,k->nc", logs, sharpness) + bias, axis=1)
        excess = (np.exp(fitted) - truth) * weights[:, None]
        gradient = np.concatenate([np.einsum("nkc,nc->k", logs, excess) * sharpness, excess.sum(0)])
        loss = -np.einsum("n,nc,nc->", weights, truth, fitted) + _RIDGE * moved @ moved / 2
        return loss / total, (gradient + _RIDGE * moved) / total

    bounds = [(-8, 5)] * classifiers + [(None, None)] * n_classes
    best = minimize(
        loss_and_gradient, start, jac=True, bounds=bounds, method="L-BFGS-B", tol=1e-10
    ).x
    return np.exp(best[:classifiers]), best[classifiers:]


def fit_scaling(
    logs: np.ndarray, labels: np.ndarray, weights: np.ndarray, by_class: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The (a, b) of softmax(a logs + b): both by class, or else one a and no b."""
    from scipy.optimize import minimize

    n_classes, total = logs.shape[1], weights.sum()
    truth = np.eye(n_classes)[labels]
    start = np.repeat([1.0, 0.0], n_classes) if by_class else np.ones(1)

    def parts(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (values[:n_classes], values[n_classes:]) if by_class else (values, np.zeros(1))

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        (scale, bias), moved = parts(values), values - start
        fitted = log_softmax(logs * scale + bias, axis=1)
        excess = (np.exp(fitted) - truth) * weights[:, None]
        by_scale = (excess * logs).sum(axis=0)
        gradient = np.append(by_scale, excess.sum(axis=0)) if by_class else by_scale.sum()
        loss = -np.einsum("n,nc,nc->", weights, truth, fitted) + _RIDGE * moved @ moved / 2
        return loss / total, (gradient + _RIDGE * moved) / total

    return parts(minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", tol=1e-10).x)
