"""LLP-RF, reconstructed from its paper's abstract: anneal soft labels against a forest."""

from typing import Any

import numpy as np
from scipy.special import expit, softmax

from qbench.methods.forest import Forest, tree_inputs
from qbench.methods.llp import dllp
from qbench.methods.llp.common import Bags, Labeller, bags_of
from qbench.methods.llp.soft_trees import SoftTrees
from qbench.methods.task import BagTask

_FIRST_TEMPERATURE, _LAST_TEMPERATURE = 1.0, 0.25


def cold(task: BagTask) -> Labeller:
    """Each soft label starts at its bag's shares."""
    return _fit(task, warm=False)


def warm(task: BagTask) -> Labeller:
    """Soft labels start from, and keep leaning on, a linear DLLP; trees score out of bag."""
    return _fit(task, warm=True)


def _fit(task: BagTask, warm: bool) -> Labeller:
    settings, (features, vectors) = task.settings, tree_inputs(task)
    bags, penalty = Bags(vectors, task.bag_of_row, task.shares), settings["share_penalty"]
    soft, head_start = task.shares[task.bag_of_row], np.zeros(1)
    if warm:
        head_start = _standardised(dllp.linear_plane(task).logits(bags_of(task).vectors))
        soft = soft_labels(bags, head_start, _FIRST_TEMPERATURE, penalty)

    def grow(count: int, number: int) -> SoftTrees:
        targets = soft[:, 1] if task.n_classes == 2 else soft
        seed = (task.seed * 1000 + number) % 2**32
        return SoftTrees.grown(vectors, targets, count, settings["leaf_size"], seed)

    running: Any = 0.0
    temperatures = np.geomspace(_FIRST_TEMPERATURE, _LAST_TEMPERATURE, settings["rounds"])
    for number, temperature in enumerate(temperatures):
        forest = grow(settings["round_trees"], number)
        predicted = forest.training_predictions(vectors, out_of_bag=warm)
        running = _standardised(running + _standardised(predicted))
        soft = soft_labels(bags, running + head_start, temperature, penalty)
    return Labeller(Forest.of(features, grow(settings["trees"], len(temperatures)).trees))


def soft_labels(bags: Bags, scores: np.ndarray, temperature: float, penalty: float) -> np.ndarray:
    """softmax(scores / T + λ), with each bag's λ chosen so that its mean meets its shares.

    With a finite `penalty` (0 means infinite) on KL(mean, shares), it is only drawn towards them.
    """
    averaging, scaled = bags.averaging(), scores / temperature
    if scores.shape[1] == 2 and not penalty:
        margins = scaled[:, 1] - scaled[:, 0]
        offsets, step = np.zeros(len(bags.shares)), np.abs(margins).max() + 20
        for _ in range(40):  # bisection
            step /= 2
            means = averaging @ expit(margins + offsets[bags.bag_of_row])
            offsets += np.where(means < bags.shares[:, 1], step, -step)
        positive = expit(margins + offsets[bags.bag_of_row])
        return np.stack([1 - positive, positive], axis=1)
    strength = penalty / (penalty + temperature) if penalty else 1.0
    log_shares, offsets = np.log(bags.shares + 1e-12), np.zeros_like(bags.shares)
    for _ in range(300):  # Sinkhorn scaling
        soft = softmax(scaled + offsets[bags.bag_of_row], axis=1)
        means, previous = averaging @ soft, offsets
        offsets = strength * (offsets + log_shares - np.log(means + 1e-300))
        if np.abs(np.expm1(np.minimum(offsets - previous, 50)) * means).max() < 1e-4:
            break
    return soft


def _standardised(scores: np.ndarray) -> np.ndarray:
    """Centred, and scaled so that with two classes the margin between them has variance 1."""
    centred = scores - scores.mean(axis=0)
    return centred / (2 * centred.std() + 1e-12)
