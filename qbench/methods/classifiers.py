"""The one classifier that the classifier-based methods share, on any encoder."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from qbench.documents import Documents
from qbench.methods import linear
from qbench.methods.aggregators import Validation
from qbench.methods.settings import AGGREGATION_SETTINGS
from qbench.methods.task import Task
from qbench.sampling.draws import class_shares, generator
from qbench.sampling.splits import hold_out

_HYBRID_ITERATIONS = 15


class Classifier(NamedTuple):
    model: Any  # its `transform` gives posteriors
    validation: Validation
    account: str


def classifier_of(task: Task, loss: str) -> Classifier:
    is_linear = "c" in task.settings
    settings = task.only(name for name in task.settings if name not in AGGREGATION_SETTINGS)
    fit = partial(_linear if is_linear else _neural, task, loss)
    return task.shared.once(("classifier", task.encoder, loss, settings), fit)


def _linear(task: Task, loss: str) -> Classifier:
    features, vectors = linear.vectors_of(task)
    c = linear.chosen_c(task, vectors)
    learn = partial(_hybrid_plane if loss == "hybrid" else linear.logistic, c=c)
    posteriors = softmax(linear.cross_fitted(task, vectors, learn)[1], axis=1).astype(np.float32)
    model = linear.Linear(features, *learn(vectors, task.labels))
    validation = Validation.unweighted(posteriors, task.labels)
    return Classifier(model, validation, f"Logistic regression with C = {c:g}.")


def _hybrid_plane(vectors: Documents, labels: np.ndarray, c: float) -> linear.LinearWeights:
    """Logistic regression, carried on under the hybrid loss."""
    import jax

    from qbench.nets.losses import hybrid

    start = linear.logistic(vectors, labels, c)
    truth = np.eye(len(start.intercepts), dtype=np.float32)[labels]
    present = np.ones((len(labels), 1), dtype=bool)

    with_gradient = jax.jit(jax.value_and_grad(hybrid))

    def loss_of_logits(logits: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = with_gradient(logits[:, None], truth, present)
        return float(loss) * len(labels), np.asarray(gradient)[:, 0] * len(labels)

    return linear.minimise_linear(vectors, loss_of_logits, 1 / c, start, _HYBRID_ITERATIONS)


def _neural(task: Task, loss: str) -> Classifier:
    # Imported here so that the linear encoders do not wait for Flax.
    from qbench.methods.networks import Untrained, in_batches
    from qbench.nets import network

    fit_rows, held = hold_out(task.labels, task.seed, task.settings["folds_by"])
    untrained = Untrained.of(task, fit_rows)
    held_inputs, held_labels = untrained.inputs[held], task.labels[held]
    one_hot = np.eye(task.n_classes, dtype=np.float32)

    def batches_of_epoch(epoch: int) -> Any:
        rows = generator(task.seed, "batches", epoch).permutation(fit_rows)
        return in_batches(rows[:, None], one_hot[task.labels[rows]], task.settings["batch_size"])

    def validation_error(weights: network.Weights) -> float:
        posteriors = network.encode(untrained.shape, weights, held_inputs)
        return float(-np.log(posteriors[np.arange(len(held)), held_labels] + 1e-12).mean())

    fitted = untrained.train(loss, batches_of_epoch, validation_error)
    prior = class_shares(task.labels[fit_rows], task.n_classes)
    validation = Validation(fitted.of_inputs(held_inputs), held_labels, np.ones(len(held)), prior)
    account = (
        f"Kept epoch {fitted.best_epoch}, with validation log loss {fitted.validation_error:.4f}."
    )
    return Classifier(fitted, validation, account)
