"""Three kinds of DQN that are not in the paper.

- dqn-u-* trains on tuplets whose shares are uniform on the simplex.
- dqn-doc adds a loss on each document, and trains its head afterwards, on held-out rows.
- dqn-s-* trains on real samples of known shares too, as HistNetQ and GMNet do.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from qbench import metrics
from qbench.base.documents import is_mixed
from qbench.base.notices import InputError, note
from qbench.base.storable import storable
from qbench.methods.aggregators.counting import Count
from qbench.methods.classifiers.network import NetworkClassifier
from qbench.methods.contracts import Aggregation, Learned, Rows, Shares
from qbench.methods.dqn.training import (
    POOLING_DESCRIPTIONS,
    Dqn,
    StoppingSamples,
    TupletHead,
    train_until_best,
    with_each_pooling,
)
from qbench.methods.dqn.tuplets import real_tuplets, uniform_tuplets
from qbench.methods.method import Method
from qbench.methods.networks.settings import FINE_TUNING
from qbench.methods.settings import Settings, setting
from qbench.methods.tasks import Task, Training, WorkCache
from qbench.methods.validation import FEWEST_GROUPS, FEWEST_ROWS
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches, in_batches
from qbench.sampling.samples import Samples, generator, of_groups, shifted_samples
from qbench.solvers.shares import normalised

if TYPE_CHECKING:
    from qbench.methods.networks.training import Untrained
    from qbench.nets.losses import Loss

# The training of dqn-doc's head. All were set by hand. Its tuplets are large because small ones
# are noisy, and would teach the head to pull its estimates towards equal shares.
_HEAD_TUPLETS = 8192
_HEAD_TUPLET_SIZE = 500
_HEAD_TUPLETS_PER_BATCH = 128
_HEAD_LEARNING_RATE = 0.03
_HEAD_GAIN_PER_CLASS = 2
_HEAD_CHUNK = 512  # tuplets that the head reads at once; the first chunk chooses the epoch

# The part of the development samples that dqn-s-* trains on. Set by hand.
_TRAINING_PART = 0.7


class UniformDqn(Dqn):
    """`Dqn` on tuplets whose prevalences are uniform on the simplex, as in UPP. Our addition."""

    strategy = "u"
    about = "uniform-prevalence"

    def tuplets(self, labels: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
        return uniform_tuplets(labels, n_classes, self.tuplet_size, rng)


# dqn-doc


class DocumentDqn(NetworkClassifier):
    """Minimise each document's cross-entropy + JSD(a tuplet's prevalences, its mean posterior).

    Our variant of `Dqn`, since one target a tuplet trains weak features. It is a classifier, and
    `HeldOutHead` then maps its mean posterior to prevalences.

    Args:
        tuplet_size: the documents in a training tuplet.
    """

    name = "dqn-doc"
    about = "DQN with a loss on each document"
    tuned_for = "dqn-doc"
    tuned: ClassVar[dict[str, Settings]] = {  # chosen on validation data
        "any": {"tuplet_size": 50, "batch_size": 200, "steps": 1000, "learning_rate": 0.003},
        "transformer": FINE_TUNING | {"tuplet_size": 16},
    }

    tuplet_size: int = Dqn.same_setting("tuplet_size")

    def loss_function(self) -> "Loss":
        from qbench.methods.dqn.model import with_documents

        return with_documents

    def batches(
        self, untrained: "Untrained", task: Task, fit_rows: np.ndarray, epoch: int
    ) -> Batches:
        """One epoch of uniform tuplets, whose targets are their documents' one-hot labels."""
        labels = task.labels[fit_rows]
        rng = generator(task.seed, "tuplets", epoch)
        tuplets = uniform_tuplets(labels, task.n_classes, self.tuplet_size, rng)
        one_hot = np.eye(task.n_classes, dtype=np.float32)[labels[tuplets]]
        return in_batches(fit_rows[tuplets], one_hot, round(self.batch_size / self.tuplet_size))


class HeldOutHead(Aggregation):
    """p = head(the mean posterior), where DQN's head is trained alone, on held-out rows.

    The head learns to undo the classifier's errors. On the rows that the classifier learned from,
    it would see too few of them.

    Args:
        head_steps: its training steps, on UPP samples of the held-out rows.
    """

    name = "held-out head"

    head_steps: int = setting(8000, "Training steps of dqn-doc's head", 1)

    def fit(self, learned: Learned, seed: int) -> "HeadOnMeans":
        from qbench.methods.dqn.model import PoolingHead, jensen_shannon
        from qbench.nets.network import Blueprint
        from qbench.nets.step import Objective
        from qbench.nets.training import Schedule, train

        held = learned.validation
        assert held is not None
        n_classes = held.n_classes
        rng = generator(seed, "head tuplets")
        tuplets, true_shares = shifted_samples(
            held.labels, n_classes, _HEAD_TUPLETS, _HEAD_TUPLET_SIZE, rng
        )
        # Each tuplet is averaged once, here. The head reads its mean as a tuplet of one document.
        means = _centred_means(held.rows, Samples.of(tuplets))
        architecture = Architecture(
            encoder="none",
            input_shape=(n_classes,),
            n_classes=n_classes,
            pooling="avg",
            hidden_size=n_classes,
            gain=_HEAD_GAIN_PER_CLASS * n_classes,
        )

        def batches_of_epoch(epoch: int) -> Batches:
            order = generator(seed, "head batches", epoch).permutation(_HEAD_TUPLETS)
            return in_batches(order[:, None], true_shares[order], _HEAD_TUPLETS_PER_BATCH)

        def error_of(weights: dict[str, np.ndarray]) -> float:
            estimated = HeadOnMeans(architecture, weights).of_means(means[:_HEAD_CHUNK])
            return float(metrics.mae(true_shares[:_HEAD_CHUNK], estimated).mean())

        epochs = math.ceil(self.head_steps * _HEAD_TUPLETS_PER_BATCH / _HEAD_TUPLETS)
        schedule = Schedule(
            objective=Objective(jensen_shannon, "adam", weight_decay=0.0),
            learning_rate=_HEAD_LEARNING_RATE,
            decay="cosine",
            epochs=epochs,
            patience=epochs,
            seed=seed,
        )
        blueprint = Blueprint(architecture, PoolingHead)
        best = train(blueprint, schedule, means, batches_of_epoch, error_of, lambda *_: None)
        return HeadOnMeans(architecture, best.weights)


@storable("head-on-means")
@dataclass(frozen=True)
class HeadOnMeans:
    """The trained head of dqn-doc. It takes a whole sample as one tuplet."""

    architecture: Architecture
    weights: dict[str, np.ndarray]

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return self.of_means(_centred_means(rows, samples))

    def of_means(self, means: np.ndarray) -> Shares:
        """Centred mean posteriors (samples, classes) -> shares (samples, classes)."""
        from qbench.methods.dqn.model import tuplet_shares

        padded = np.pad(means, ((0, -len(means) % _HEAD_CHUNK), (0, 0)))
        tuplets_of_one = np.arange(len(padded)).reshape(-1, _HEAD_CHUNK, 1)
        shares = tuplet_shares(self.architecture, self.weights, padded, tuplets_of_one)
        return normalised(np.concatenate(np.asarray(shares))[: len(means)])


def _centred_means(posteriors: Rows, samples: Samples) -> np.ndarray:
    """Each sample's mean posterior, minus equal shares: (samples, classes)."""
    means = Count(hard=False, confusion=None).aggregate(posteriors, samples)
    return (means - 1 / posteriors.shape[1]).astype(np.float32)


# dqn-s-*


class RealSamples(NamedTuple):
    """Real samples of known shares, each as an array of rows of `task.documents`."""

    task: Task  # with the documents of any development samples after the labelled ones
    # (rows, classes): a row's one-hot label, or else the shares of its sample. The shares of a
    # tuplet are the mean of its rows' targets.
    targets: np.ndarray
    training: list[np.ndarray]
    stopping: list[np.ndarray]


class SampleDqn(UniformDqn):
    """`Dqn` on tuplets from real samples, mixed with uniform ones (Pérez-Mon and others 2025).

    The real samples are a LeQua folder's development samples, or else the training groups. Some
    are held out, and stop the training.

    Args:
        real_share: the tuplets that come from real samples: half from one, and half from two.
        tuplet_loss: the Jensen-Shannon divergence, RAE or NMD. The last two also stop training.
        head_size: of the head's hidden layer.
    """

    strategy = "s"
    about = "real and uniform-prevalence"
    measure = "val. error"

    real_share: float = setting(0.5, "Share of dqn-s-*'s tuplets that are from real samples", 0, 1)
    tuplet_loss: Literal["jsd", "rae", "nmd"] = setting("jsd", "The loss of dqn-s-*")
    head_size: int = setting(256, "Hidden units in the head of dqn-s-*", 1, 16_384)

    def check_data(self, groups: np.ndarray | None, development: int, ordered: bool) -> None:
        """Refuse data that has no real samples, or that does not suit the loss.

        Args:
            groups: each training row's group, if there are groups.
            development: the number of development samples.
            ordered: whether the classes are ordered.
        """
        has_groups = self.use_groups and groups is not None and len(set(groups)) >= FEWEST_GROUPS
        if development < 2 and not has_groups:
            raise InputError(
                f"dqn-s-* needs real samples to train on: {FEWEST_GROUPS} or more training groups "
                "(--group-column), or a LeQua folder with both development and test samples."
            )
        if self.tuplet_loss == "nmd" and not ordered:
            raise InputError("tuplet_loss=nmd is for classes that are --ordered.")

    def fit(self, task: Task) -> Learned:
        from qbench.methods.networks.training import Untrained

        n_development = len(task.development.shares) if task.development else 0
        self.check_data(task.groups, n_development, task.ordered)
        fit_rows, held_rows = self.hold_out(task)
        uses_development = n_development > 1
        if uses_development:
            real = self._development_samples(task)
        else:
            real = _group_samples(task, fit_rows, held_rows)

        trained_rows = np.union1d(fit_rows, np.concatenate(real.training))
        untrained = Untrained.of(self, real.task, trained_rows)
        sizes = np.array([len(rows) for rows in real.stopping])
        true_shares = [real.targets[rows].mean(axis=0, dtype=float) for rows in real.stopping]
        stopping = StoppingSamples(
            inputs=untrained.inputs[np.concatenate(real.stopping)],
            samples=list(of_groups(np.repeat(np.arange(len(sizes)), sizes))),
            true_shares=np.array(true_shares),
            measure=partial(self._stopping_errors, sizes),
        )
        network = train_until_best(untrained, partial(self.mixed_batches, real, fit_rows), stopping)

        validation = self.held_out(task, network.of_inputs(untrained.inputs[held_rows]), held_rows)
        measure = "MAE" if self.tuplet_loss == "jsd" else self.tuplet_loss.upper()
        explanation = network.describe_best_epoch(measure)
        if uses_development:
            caution = "It learned from the development samples, so score it on others."
            note(caution)
            explanation += f" {caution}"
        return Learned(network, validation, explanation)

    def mixed_batches(self, real: RealSamples, fit_rows: np.ndarray, epoch: int) -> Batches:
        """One epoch of uniform tuplets, each replaced by a real one with chance `real_share`."""
        task = real.task
        rng = generator(task.seed, "tuplets", epoch)
        tuplets = fit_rows[self.tuplets(task.labels[fit_rows], task.n_classes, rng)]
        is_real = rng.random(len(tuplets)) < self.real_share
        tuplets[is_real] = real_tuplets(real.training, is_real.sum(), self.tuplet_size, rng)
        true_shares = real.targets[tuplets].mean(axis=1)
        return in_batches(tuplets, true_shares, round(self.batch_size / self.tuplet_size))

    def loss_function(self) -> "Loss":
        from qbench.methods.dqn.model import TUPLET_LOSSES

        return TUPLET_LOSSES[self.tuplet_loss]

    def _development_samples(self, task: Task) -> RealSamples:
        """The development samples, whose documents have no labels of their own."""
        given = task.development
        assert given is not None
        if is_mixed(given.documents) != is_mixed(task.documents):
            raise InputError(f"{self.name} cannot read these samples' mixed columns.")
        documents = np.concatenate([task.documents, given.documents])
        sample_targets = given.shares.repeat(given.size, axis=0)
        rows = len(task.labels) + np.arange(len(given.documents))
        samples = list(rows.reshape(-1, given.size))
        split = first_untrained(len(samples))
        return RealSamples(
            task=replace(task, documents=documents, cache=WorkCache()),
            targets=np.vstack([_one_hot_labels(task), sample_targets], dtype=np.float32),
            training=samples[:split],
            stopping=samples[split:],
        )

    def _stopping_errors(self, sizes: np.ndarray, true: Shares, estimated: Shares) -> np.ndarray:
        if self.tuplet_loss == "rae":
            return metrics.rae(true, estimated, sizes)
        if self.tuplet_loss == "nmd":
            return metrics.nmd(true, estimated)
        return metrics.mae(true, estimated)


class GaussianSampleDqn(SampleDqn):
    """`SampleDqn` with learned Gaussians, after GMNet (Pérez-Mon and others 2026).

    Args:
        spaces: how many spaces of five dimensions hold 100 Gaussians each.
    """

    spaces: int = setting(4, "Spaces of 100 Gaussians in dqn-s-gauss", 1, 64)

    def head_fields(self, task: Training) -> dict[str, object]:
        return super().head_fields(task) | {"pooling_settings": (("spaces", self.spaces),)}


def first_untrained(samples: int) -> int:
    """The number of the first development sample that dqn-s-* does not train on.

    It and those after it only stop the training, and score `--tune`.
    """
    return int(_TRAINING_PART * samples)


def _group_samples(task: Task, fit_rows: np.ndarray, held_rows: np.ndarray) -> RealSamples:
    """The training groups as samples. The held-out groups stop the training."""
    training = _large_groups(task, fit_rows)
    stopping = _large_groups(task, held_rows)
    return RealSamples(task, _one_hot_labels(task), training, stopping)


def _large_groups(task: Task, rows: np.ndarray) -> list[np.ndarray]:
    """Split the rows by group, and leave out groups too small to have reliable shares."""
    assert task.groups is not None
    _, numbers = np.unique(task.groups[rows], return_inverse=True)
    groups = np.split(rows[np.argsort(numbers, kind="stable")], np.cumsum(np.bincount(numbers)))
    large = [group for group in groups if len(group) >= FEWEST_ROWS]
    if not large:
        raise InputError(f"dqn-s-* needs more training groups of {FEWEST_ROWS} or more rows.")
    return large


def _one_hot_labels(task: Task) -> np.ndarray:
    return np.eye(task.n_classes, dtype=np.float32)[task.labels]


def _on_real_samples(pooling: str, description: str) -> Method:
    strategy = GaussianSampleDqn if pooling == "gauss" else SampleDqn
    return Method.of(strategy.pooled(pooling, description), "dqn", TupletHead)


METHODS = [
    *with_each_pooling(UniformDqn),
    Method.of(DocumentDqn, "dqn", HeldOutHead),
    *(_on_real_samples(*pooling) for pooling in POOLING_DESCRIPTIONS.items()),
]
