"""Training and testing DQN (Section 4.6): Algorithm 1 is `Dqn`, and Algorithm 2 `MeanOverTuplets`.

One training step, by the lines of Algorithm 1:

2.  At the start of an epoch, `Dqn.tuplets` draws floor(rows / m) tuplets of m = 100 documents. The
    labels choose the documents and give each tuplet's true shares P. The network never sees them.
3.  `Dqn.batches` puts b = 8 tuplets in each mini-batch. A step takes one mini-batch.
5.  The encoder turns each of its b m documents into d features, with dropout. `model.PoolingHead`
    pools each tuplet's m vectors into one, and gives logits whose softmax is the estimate P̂.
6.  The loss is Equation 7, over the b tuplets and all the weights θ:

        L = Σ JSD(P || P̂) + λ Σ θ²

    The first term is `model.jensen_shannon`. Its gradient g is taken through the head and the
    encoder together. The second term enters the update as its gradient, 2λθ.
7.  Every weight moves. The paper's rule is stochastic gradient descent:

        θ ← θ - rate (g + 2λθ)

    Departure: the default rule first scales g down to a norm of at most 1, and is then Adam:

        θ ← θ - rate Adam(g + 2λθ)

    Its rate warms up and then falls along a cosine, and word embeddings take `embedding_boost`
    times that rate. `Dqn.tuned` holds the defaults of both, by encoder. `--preset paper` restores
    plain descent at a constant 10⁻⁵ for every weight.

    Departure: a word's embedding is updated and decayed only in steps whose mini-batch has that
    word. No preset undoes this.

Lines 5 to 7 run as one compiled function, `nets.step.train_steps`, which serves every network in
qbench. DQN hands it three things: the mini-batches, `Dqn.head_module` and `Dqn.loss_function`.
The calls that lead there are `Dqn.fit`, `train_until_best`, `Untrained.train` (which builds the
network) and `nets.training.train` (which loops over the epochs).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self, cast

import numpy as np

from qbench import metrics
from qbench.base.notices import warn
from qbench.base.storable import storable
from qbench.methods.contracts import Aggregation, Learned, Rows, Shares
from qbench.methods.dqn.tuplets import class_shares, partitions, random_tuplets, zipf_tuplets
from qbench.methods.encoders import Mlp
from qbench.methods.method import Method
from qbench.methods.networks.settings import FINE_TUNING, TrainsNetwork
from qbench.methods.settings import Settings, setting
from qbench.methods.tasks import Task, Training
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
    from qbench.nets.losses import Loss
    from qbench.nets.network import HeadClass

# How `qbench list` describes each of `model.POOLINGS`.
POOLING_DESCRIPTIONS = {
    "con": "concatenated",
    "avg": "averaged",
    "med": "pooled by median",
    "max": "pooled by maximum",
    "nn": "pooled by a dense layer",
    "hist": "pooled by histograms",
    "gauss": "pooled by Gaussians",
}

# The samples that stop training: how many, and of how many documents. Set by hand.
_VALIDATION_SAMPLES = 100
_VALIDATION_SIZE = 500
# With two classes, z = 1 reaches only shares of 1/3 to 2/3. This reaches 0.1 to 0.9.
_BINARY_MAX_SKEW = 3.2
# Set by hand. With more, the MLP's features saturate the head's sigmoid, and DQN learns nothing.
_LARGEST_MLP_GAIN = 5

# These bound the memory of testing, and change no estimate. Set by hand.
_DOCUMENTS_PER_CHUNK = 1600
_CHUNKS_PER_CALL = 16
_INDICES_AT_ONCE = 4_000_000


# Algorithm 1: training.


class Dqn(TrainsNetwork, Validating):
    """Minimise Σ JSD(a tuplet's prevalences, head(pool(its features))) (Qi and others 2020).

    Features (tuplet_size, hidden_size) are pooled to one vector, which the head turns into
    prevalences (classes,). A subclass says how tuplets are drawn, and `pooled` gives it a pooling.
    The other settings are `TrainsNetwork`'s.

    Args:
        tuplet_size: m, the documents in a tuplet. The default is that of Section 5.3.
        gain: a factor on the pooled features; 0 derives it from the number of classes.
    """

    gives_posteriors = False
    measure = "val. MAE"
    tuned_for = "DQN"
    tuned: ClassVar[dict[str, Settings]] = {  # chosen on validation data
        "any": {"learning_rate": 0.0007, "embedding_boost": 40.0},
        "cnn": {"learning_rate": 0.003},
        "mlp": {"learning_rate": 0.003},
        "transformer": FINE_TUNING | {"tuplet_size": 16, "batch_size": 64},
    }
    strategy: ClassVar[str]  # these two make the name, dqn-STRATEGY-POOLING
    pooling: ClassVar[str]

    tuplet_size: int = setting(100, "Documents in a tuplet", 1, 10_000)
    gain: float = setting(0.0, "Factor on the pooled features; 0 derives it from the class count")

    def fit(self, task: Task) -> Learned:
        """Algorithm 1. The representation that it returns holds both the encoder and the head.

        Departure: the paper trains on every row for k epochs, and keeps the last weights. Here a
        tenth of the rows is held out, and samples of them with shifted shares choose the weights
        to keep and when to stop. No preset undoes this.
        """
        from qbench.methods.networks.training import Untrained

        fit_rows, held_rows = self.hold_out(task)
        untrained = Untrained.of(self, task, fit_rows)
        held_inputs = untrained.inputs[held_rows]
        indices, true_shares = shifted_samples(
            task.labels[held_rows],
            task.n_classes,
            _VALIDATION_SAMPLES,
            max(_VALIDATION_SIZE, self.tuplet_size),
            generator(task.seed, "validation samples"),
        )
        samples = [(np.arange(_VALIDATION_SAMPLES), Samples.of(indices))]
        stopping = StoppingSamples(held_inputs, samples, true_shares, metrics.mae)

        network = train_until_best(untrained, partial(self.batches, task, fit_rows), stopping)
        validation = self.held_out(task, network.of_inputs(held_inputs), held_rows)
        return Learned(network, validation, network.describe_best_epoch("MAE"))

    def tuplets(self, labels: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
        """Line 2: one epoch's tuplets, as (tuplets, m) positions in `labels`."""
        raise NotImplementedError

    def batches(self, task: Task, fit_rows: np.ndarray, epoch: int) -> Batches:
        """Lines 2 and 3: draw one epoch's tuplets, and put them in mini-batches with their shares.

        `batch_size` counts documents, so its default of 800 is the 8 tuplets of Section 5.3.
        Tuplets that do not fill a last mini-batch are left out.
        """
        labels = task.labels[fit_rows]
        tuplets = self.tuplets(labels, task.n_classes, generator(task.seed, "tuplets", epoch))
        true_shares = class_shares(labels[tuplets], task.n_classes)
        return in_batches(fit_rows[tuplets], true_shares, round(self.batch_size / self.tuplet_size))

    def head_module(self) -> "HeadClass":
        """Line 5: what follows the encoder."""
        from qbench.methods.dqn.model import PoolingHead

        return PoolingHead

    def loss_function(self) -> "Loss":
        """Line 6: the first term of Equation 7."""
        from qbench.methods.dqn.model import jensen_shannon

        return jensen_shannon

    def head_fields(self, task: Training) -> dict[str, object]:
        gain = self.gain
        if gain == 0 and isinstance(task.encoder, Mlp):
            gain = min(task.n_classes / 2, _LARGEST_MLP_GAIN)
        return {"pooling": self.pooling, "gain": gain}

    @classmethod
    def pooled(cls, pooling: str, description: str) -> type[Self]:
        """The learner of one method, such as dqn-z-nn: this class with the given pooling."""
        return cls.variant(
            name=f"dqn-{cls.strategy}-{pooling}",
            about=f"DQN on {cls.about} tuplets, {description}",
            pooling=pooling,
            __doc__=cls.__doc__,
        )


class RandomDqn(Dqn):
    """DQN-R: `Dqn` on tuplets cut from a shuffle of the training set (Qi and others 2020)."""

    strategy = "r"
    about = "random"
    tuned_for = "dqn-r-*"
    # Random tuplets barely differ in their shares, and larger steps drown that signal.
    tuned: ClassVar[dict[str, Settings]] = {
        "bag": {"learning_rate": 0.0001, "embedding_boost": 100.0, "gain": 8.0}
    }

    def tuplets(self, labels: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
        return random_tuplets(len(labels), self.tuplet_size, rng)


class ZipfDqn(Dqn):
    """DQN-Z: `Dqn` on tuplets whose prevalences are p_i ∝ i^-z by rank i (Qi and others 2020).

    Departure: the paper's z goes up to 1. For two classes the default goes further, so that
    training covers the shares that the paper tests on. `--preset paper` restores 1.

    Args:
        max_skew: the largest z; 0 means 1, or 3.2 for two classes.
        ranks: whether the classes' ranks are shuffled, or fixed in class order.
    """

    strategy = "z"
    about = "Zipf"

    max_skew: float = setting(
        0.0, "Largest Zipf z in training; 0 means 1, or 3.2 for two classes", 0, 50
    )
    ranks: Literal["shuffled", "fixed"] = setting("shuffled", "Zipf ranks in training")

    def tuplets(self, labels: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
        max_skew = self.max_skew or (_BINARY_MAX_SKEW if n_classes == 2 else 1)
        shuffle_ranks = self.ranks == "shuffled"
        return zipf_tuplets(labels, n_classes, self.tuplet_size, rng, max_skew, shuffle_ranks)


class StoppingSamples(NamedTuple):
    """Held-out samples of known shares, whose error decides when training stops."""

    inputs: np.ndarray  # their documents, as the network reads them
    samples: list[Batch]  # rows of `inputs`, in batches of numbered samples
    true_shares: Shares
    measure: Callable[[Shares, Shares], np.ndarray]  # (true, estimated) -> each sample's error

    def estimates(self, network: "FittedNetwork", seed: int) -> Shares:
        """By Algorithm 2, with one partition of each sample to save time."""
        aggregator = MeanOverTuplets(network, partitions=1, seed=seed)
        features = network.of_inputs(self.inputs)
        return gathered(partial(aggregator.aggregate, features), self.samples)


def train_until_best(
    untrained: "Untrained", batches_of_epoch: Callable[[int], Batches], stopping: StoppingSamples
) -> "FittedNetwork":
    """Run the loops of Algorithm 1, and keep the weights of least error on the stopping samples."""
    seed = untrained.task.seed

    def validation_error(network: "FittedNetwork") -> float:
        estimates = stopping.estimates(network, seed)
        if not np.isfinite(estimates).all():
            return np.nan  # which the training loop reports as divergence
        return float(stopping.measure(stopping.true_shares, estimates).mean())

    network = untrained.train(batches_of_epoch, validation_error)
    if is_constant(stopping.true_shares, stopping.estimates(network, seed)):
        warn(
            "DQN collapsed: it gives nearly the same shares for every validation sample. Try "
            "more steps, another learning_rate or gain, or smaller tuplets."
        )
    return network


# Algorithm 2: testing.


class TupletHead(Aggregation):
    """p = the head's mean over the tuplets of random partitions (Qi and others 2020).

    It takes the encoder's features, (n, hidden_size). The head was trained with the encoder, so
    there is nothing left to fit.

    Args:
        partitions: k of Algorithm 2, how many times a sample is shuffled and cut into tuplets.
            The paper gives no value, and the default was set by hand.
    """

    name = "tuplet head"

    partitions: int = setting(5, "Random partitions of a test sample", 1, 1000)

    def fit(self, learned: Learned, seed: int) -> "MeanOverTuplets":
        return MeanOverTuplets(cast("FittedNetwork", learned.representation), self.partitions, seed)


@storable("mean-over-tuplets")
@dataclass(frozen=True)
class MeanOverTuplets:
    """Algorithm 2: cut a sample into random tuplets k times, and average the head's answers.

    A document's features do not depend on its tuplet, so each is encoded once, beforehand.

    Departure: line 7 multiplies the sum over tuplets by m / |T|, which gives shares that add up to
    less than 1 unless m divides |T|. Here the sum is divided by the number of tuplets. No preset
    undoes this.
    """

    network: "FittedNetwork"
    partitions: int  # k
    seed: int

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        """Features (documents, d) -> shares (samples, classes). A weight repeats its row."""
        import jax

        features = jax.device_put(rows)
        if (samples.weights == 1).all():
            return self._estimate(features, samples.indices)
        return np.concatenate(
            [self._estimate(features, sample[None]) for sample in samples.repeated()]
        )

    def _estimate(self, features: Rows, samples: np.ndarray) -> Shares:
        """The shares of samples of one size, given as (samples, n) rows of `features`."""
        size = self.network.architecture.tuplet_size
        # Lines 2 and 3. Every sample is cut at the same positions, so that its estimate does not
        # depend on the other samples.
        rng = generator(self.seed, "partitions")
        positions = partitions(samples.shape[1], size, self.partitions, rng)
        shares_of = self._head(features, len(samples) * positions.size)

        # Lines 4 to 8. Partitions have equally many tuplets, so their mean of means is one mean.
        samples_at_once = max(1, _INDICES_AT_ONCE // positions.size)
        estimates = []
        for first in range(0, len(samples), samples_at_once):
            tuplets = samples[first : first + samples_at_once, positions]  # (samples, tuplets, m)
            shares = shares_of(tuplets.reshape(-1, size)).reshape(*tuplets.shape[:2], -1)
            estimates.append(shares.mean(axis=1, dtype=float))
        return np.concatenate(estimates)

    def _head(self, features: Rows, n_documents: int) -> Callable[[np.ndarray], np.ndarray]:
        """Q of line 6, as a function from tuplets (tuplets, m) to their shares (tuplets, classes).

        Each new shape would be compiled again, so tuplets are padded to calls of a fixed shape: one
        chunk if `n_documents`, the total over all tuplets, is small, and otherwise many.
        """
        import jax

        from qbench.methods.dqn.model import tuplet_shares

        architecture = self.network.architecture
        weights = jax.device_put(self.network.weights)
        size = architecture.tuplet_size
        is_small = 2 * n_documents <= _CHUNKS_PER_CALL * _DOCUMENTS_PER_CHUNK
        chunks = 1 if is_small else _CHUNKS_PER_CALL
        tuplets_per_chunk = max(1, _DOCUMENTS_PER_CHUNK // size)

        def shares_of(tuplets: np.ndarray) -> np.ndarray:
            padding = -len(tuplets) % (chunks * tuplets_per_chunk)
            padded = np.pad(tuplets, ((0, padding), (0, 0)))
            calls = padded.reshape(-1, chunks, tuplets_per_chunk, size)
            shares = [tuplet_shares(architecture, weights, features, call) for call in calls]
            return np.concatenate(shares).reshape(-1, architecture.n_classes)[: len(tuplets)]

        return shares_of


def with_each_pooling(strategy: type[Dqn]) -> list[Method]:
    """One method for each built-in pooling."""
    return [
        Method.of(strategy.pooled(pooling, description), "dqn", TupletHead)
        for pooling, description in POOLING_DESCRIPTIONS.items()
    ]


METHODS = [*with_each_pooling(RandomDqn), *with_each_pooling(ZipfDqn)]
