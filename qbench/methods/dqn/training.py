"""The Deep Quantification Network, which learns from the class shares of tuplets alone."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self

import numpy as np

from qbench import metrics
from qbench.base.notices import warn
from qbench.methods.classifiers.network import NetworkClassifier
from qbench.methods.contracts import Learned, Shares
from qbench.methods.dqn.model import HeldOutHead, MeanOverTuplets, TupletHead
from qbench.methods.dqn.tuplets import training_tuplets
from qbench.methods.method import Method
from qbench.methods.networks.settings import FINE_TUNING, TrainsNetwork
from qbench.methods.settings import Settings, setting
from qbench.methods.tasks import Task
from qbench.methods.validation import Validating
from qbench.nets.batches import Batches, in_batches
from qbench.sampling.samples import (
    Batch,
    Samples,
    gathered,
    generator,
    is_constant,
    shifted_samples,
)

if TYPE_CHECKING:
    from qbench.methods.networks.training import FittedNetwork, Untrained

POOLINGS = {
    "con": "concatenated",
    "avg": "averaged",
    "med": "pooled by median",
    "max": "pooled by maximum",
    "nn": "pooled by a dense layer",
    "hist": "pooled by histograms",
    "gauss": "pooled by Gaussians",
}
_VALIDATION_SAMPLES, _VALIDATION_SIZE = 100, 500
# With two classes, z = 1 reaches only shares of 1/3 to 2/3; 3.2 reaches 0.1 to 0.9.
_BINARY_MAX_SKEW = 3.2


class Checks(NamedTuple):
    """The held-out samples that decide when training stops."""

    inputs: np.ndarray
    batches: list[Batch]
    true: Shares
    error: Callable[[Shares, Shares], np.ndarray]

    def best_of(
        self, untrained: "Untrained", loss: str, batches: Callable[[int], Batches]
    ) -> "FittedNetwork":
        def estimates(network: "FittedNetwork") -> Shares:
            head = MeanOverTuplets(network, 1, untrained.task.seed)
            return gathered(partial(head.aggregate, network.of_inputs(self.inputs)), self.batches)

        def validation_error(network: "FittedNetwork") -> float:
            found = estimates(network)
            return float(self.error(self.true, found).mean() if np.isfinite(found).all() else "nan")

        fitted = untrained.train(loss, batches, validation_error)
        if is_constant(self.true, estimates(fitted)):
            warn(
                "DQN collapsed: it gives nearly the same shares for every validation sample. Try "
                "more steps, another learning_rate or gain, or smaller tuplets."
            )
        return fitted


class Dqn(TrainsNetwork, Validating):
    """Minimise Σ JSD(a tuplet's prevalences, head(pool(its features))) (Qi and others 2020).

    Features (tuplet_size, hidden_size) are pooled to one vector, which the head turns into
    prevalences (classes,). The other settings are `TrainsNetwork`'s.

    Args:
        tuplet_size: the documents in a tuplet.
        gain: a factor on the pooled features; 0 derives it from the number of classes.
    """

    gives_posteriors, measure, tuned_for = False, "val. MAE", "DQN"
    tuned: ClassVar[dict[str, Settings]] = {
        "any": {"learning_rate": 0.0007, "embedding_boost": 40.0},
        "cnn": {"learning_rate": 0.003},
        "mlp": {"learning_rate": 0.003},
        "transformer": FINE_TUNING | {"tuplet_size": 16, "batch_size": 64},
    }
    strategy: ClassVar[str]
    pooling: ClassVar[str]

    tuplet_size: int = setting(100, "Documents in a tuplet", 1, 10_000)
    gain: float = setting(0.0, "Factor on the pooled features; 0 derives it from the class count")

    @classmethod
    def pooled(cls, pooling: str, how: str) -> type[Self]:
        name, about = f"dqn-{cls.strategy}-{pooling}", f"DQN on {cls.about} tuplets, {how}"
        return cls.variant(name=name, about=about, pooling=pooling, __doc__=cls.__doc__)

    def head(self) -> dict[str, object]:
        return {"pooling": self.pooling}

    def fit(self, task: Task) -> Learned:
        from qbench.methods.networks.training import Untrained

        fit_rows, held = self.hold_out(task)
        untrained = Untrained.of(self, task, fit_rows)
        rng = generator(task.seed, "validation samples")
        inputs, size = untrained.inputs[held], max(_VALIDATION_SIZE, self.tuplet_size)
        indices, true = shifted_samples(
            task.labels[held], task.n_classes, _VALIDATION_SAMPLES, size, rng
        )

        batches = partial(self.batches, task, fit_rows)
        checks = Checks(inputs, [(np.arange(len(true)), Samples.of(indices))], true, metrics.mae)
        fitted = checks.best_of(untrained, "jsd", batches)
        validation = self.held_out(task, fitted.of_inputs(inputs), held)
        return Learned(fitted, validation, fitted.kept("MAE"))

    def batches(self, task: Task, fit_rows: np.ndarray, epoch: int) -> Batches:
        labels, size = task.labels[fit_rows], self.tuplet_size
        tuplets = self.tuplets(labels, task.n_classes, generator(task.seed, "tuplets", epoch))
        entries = np.arange(len(tuplets))[:, None] * task.n_classes + labels[tuplets]
        counts = np.bincount(entries.ravel(), minlength=len(tuplets) * task.n_classes)
        shares = counts.reshape(len(tuplets), -1) / size
        return in_batches(fit_rows[tuplets], shares, round(self.batch_size / size))

    def tuplets(self, labels: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
        return training_tuplets(labels, n_classes, self.strategy, self.tuplet_size, rng)


class RandomDqn(Dqn):
    """`Dqn` on tuplets cut from a shuffle of the training set (Qi and others 2020)."""

    strategy, about, tuned_for = "r", "random", "dqn-r-*"
    # Random tuplets barely differ in their shares, and larger steps drown that signal.
    tuned: ClassVar[dict[str, Settings]] = {
        "bag": {"learning_rate": 0.0001, "embedding_boost": 100.0, "gain": 8.0}
    }


class ZipfDqn(Dqn):
    """`Dqn` on tuplets whose prevalences are p_i ∝ i^-z by rank i (Qi and others 2020).

    Args:
        max_skew: the largest z; 0 means 1, or 3.2 for two classes.
        ranks: whether the classes' ranks are shuffled, or fixed in class order.
    """

    strategy, about = "z", "Zipf"

    max_skew: float = setting(
        0.0, "Largest Zipf z in training; 0 means 1, or 3.2 for two classes", 0, 50
    )
    ranks: Literal["shuffled", "fixed"] = setting("shuffled", "Zipf ranks in training")

    def tuplets(self, labels: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
        skew = self.max_skew or (_BINARY_MAX_SKEW if n_classes == 2 else 1)
        shuffles = self.ranks == "shuffled"
        return training_tuplets(labels, n_classes, "z", self.tuplet_size, rng, skew, shuffles)


class UniformDqn(Dqn):
    """`Dqn` on tuplets whose prevalences are uniform on the simplex, as in UPP. Our addition."""

    strategy, about = "u", "uniform-prevalence"


class DocumentDqn(NetworkClassifier):
    """Minimise each document's cross-entropy + JSD(a tuplet's prevalences, its mean posterior).

    Our variant of `Dqn`, since one target a tuplet trains weak features. `HeldOutHead` then maps
    the mean posterior to prevalences.

    Args:
        tuplet_size: the documents in a training tuplet.
    """

    name, about = "dqn-doc", "DQN with a loss on each document"
    loss, tuned_for = "with documents", "dqn-doc"
    tuned: ClassVar[dict[str, Settings]] = {
        "any": {"tuplet_size": 50, "batch_size": 200, "steps": 1000, "learning_rate": 0.003},
        "transformer": FINE_TUNING | {"tuplet_size": 16},
    }

    tuplet_size: int = Dqn.same_setting("tuplet_size")

    def batches(
        self, untrained: "Untrained", task: Task, fit_rows: np.ndarray, epoch: int
    ) -> Batches:
        labels, rng = task.labels[fit_rows], generator(task.seed, "tuplets", epoch)
        tuplets = training_tuplets(labels, task.n_classes, "u", self.tuplet_size, rng)
        one_hot = np.eye(task.n_classes, dtype=np.float32)[labels[tuplets]]
        return in_batches(fit_rows[tuplets], one_hot, round(self.batch_size / self.tuplet_size))


STRATEGIES = (RandomDqn, ZipfDqn, UniformDqn)


_POOLED = [each.pooled(*how) for each in STRATEGIES for how in POOLINGS.items()]
METHODS = [Method.of(learner, "dqn", TupletHead) for learner in _POOLED]
METHODS += [Method.of(DocumentDqn, "dqn", HeldOutHead)]
