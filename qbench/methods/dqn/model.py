"""DQN's aggregators: the head that was trained with its encoder, and one on held-out rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from qbench import metrics
from qbench.base.storable import storable
from qbench.methods.aggregators.counting import Count
from qbench.methods.contracts import Aggregation, Learned, Rows, Shares
from qbench.methods.dqn.tuplets import partitions
from qbench.methods.settings import setting
from qbench.nets.architecture import Architecture
from qbench.nets.batches import Batches, in_batches
from qbench.sampling.samples import Samples, generator, shifted_samples
from qbench.solvers.shares import normalised

if TYPE_CHECKING:
    from qbench.methods.networks.training import FittedNetwork


_DOCUMENTS_A_CHUNK, _CHUNKS_A_CALL = 1600, 16
_INDICES_AT_ONCE = 4_000_000


@storable("mean-over-tuplets")
@dataclass(frozen=True)
class MeanOverTuplets:
    network: "FittedNetwork"
    partitions: int
    seed: int

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        import jax

        on_device = jax.device_put(rows)
        if (samples.weights == 1).all():
            return self._estimate(on_device, samples.indices)
        return np.concatenate(
            [self._estimate(on_device, sample[None]) for sample in samples.repeated()]
        )

    def _estimate(self, rows: Rows, indices: np.ndarray) -> Shares:
        import jax

        from qbench.nets.network import tuplet_shares

        architecture, weights = self.network.architecture, jax.device_put(self.network.weights)
        size, n_classes = architecture.tuplet_size, architecture.n_classes
        # The same positions serve every sample, so no estimate depends on the other samples.
        rng = generator(self.seed, "partitions")
        positions = partitions(indices.shape[1], size, self.partitions, rng)
        is_small = 2 * len(indices) * positions.size <= _CHUNKS_A_CALL * _DOCUMENTS_A_CHUNK
        call = (1 if is_small else _CHUNKS_A_CALL, max(1, _DOCUMENTS_A_CHUNK // size), size)
        tuplets_a_call, step = call[0] * call[1], max(1, _INDICES_AT_ONCE // positions.size)
        estimates = []
        for first in range(0, len(indices), step):
            tuplets = indices[first : first + step, positions].reshape(-1, size)
            padded = np.pad(tuplets, ((0, -len(tuplets) % tuplets_a_call), (0, 0)))
            calls = [
                tuplet_shares(architecture, weights, rows, c) for c in padded.reshape(-1, *call)
            ]
            shares = np.concatenate(calls).reshape(-1, n_classes)[: len(tuplets)]
            estimates.append(shares.reshape(-1, len(positions), n_classes).mean(1, dtype=float))
        return np.concatenate(estimates)


class TupletHead(Aggregation):
    """p = the head's mean over the tuplets of random partitions (Qi and others 2020).

    It takes the encoder's features, (n, hidden_size).

    Args:
        partitions: how many times a sample is shuffled and cut into tuplets.
    """

    name = "tuplet head"

    partitions: int = setting(5, "Random partitions of a test sample", 1, 1000)

    def fit(self, learned: Learned, seed: int) -> MeanOverTuplets:
        return MeanOverTuplets(cast("FittedNetwork", learned.representation), self.partitions, seed)


# Small tuplets are noisy, and would teach the head to pull its estimates towards equal shares.
_TUPLETS, _TUPLET_SIZE, _TUPLETS_A_BATCH = 8192, 500, 128
_RATE, _GAIN_A_CLASS, _CHECKED_TUPLETS = 0.03, 2, 512


@storable("head-on-means")
@dataclass(frozen=True)
class HeadOnMeans:
    architecture: Architecture
    weights: dict[str, np.ndarray]

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        return self.of_means(_centred_means(rows, samples))

    def of_means(self, means: np.ndarray) -> Shares:
        from qbench.nets.network import tuplet_shares

        padded = np.pad(means, ((0, -len(means) % _CHECKED_TUPLETS), (0, 0)))
        singly = np.arange(len(padded)).reshape(-1, _CHECKED_TUPLETS, 1)
        shares = tuplet_shares(self.architecture, self.weights, padded, singly)
        return normalised(np.concatenate(np.asarray(shares))[: len(means)])


class HeldOutHead(Aggregation):
    """p = head(the mean posterior). On the encoder's own rows it would see too few errors.

    Args:
        head_steps: its training steps, on UPP samples of the held-out rows.
    """

    name = "held-out head"

    head_steps: int = setting(8000, "Training steps of dqn-doc's head", 1)

    def fit(self, learned: Learned, seed: int) -> HeadOnMeans:
        from qbench.nets.training import Objective, Schedule, train

        held = learned.validation
        assert held is not None
        classes, rng = held.n_classes, generator(seed, "head tuplets")
        tuplets, true = shifted_samples(held.labels, classes, _TUPLETS, _TUPLET_SIZE, rng)
        means = _centred_means(held.rows, Samples.of(tuplets))
        architecture = Architecture(
            "none", (classes,), classes, "avg", hidden_size=classes, gain=_GAIN_A_CLASS * classes
        )

        def batches_of_epoch(epoch: int) -> Batches:
            order = generator(seed, "head batches", epoch).permutation(_TUPLETS)
            return in_batches(order[:, None], true[order], _TUPLETS_A_BATCH)

        def error_of(weights: dict[str, np.ndarray]) -> float:
            estimated = HeadOnMeans(architecture, weights).of_means(means[:_CHECKED_TUPLETS])
            return float(metrics.mae(true[:_CHECKED_TUPLETS], estimated).mean())

        epochs = -(-self.head_steps * _TUPLETS_A_BATCH // _TUPLETS)
        schedule = Schedule(Objective("jsd", "adam", 0.0), _RATE, "cosine", epochs, epochs, seed)
        trained = train(architecture, schedule, means, batches_of_epoch, error_of, lambda *_: None)
        return HeadOnMeans(architecture, trained.weights)


def _centred_means(rows: Rows, samples: Samples) -> np.ndarray:
    means = Count(hard=False, confusion=None).aggregate(rows, samples)
    return (means - 1 / rows.shape[1]).astype(np.float32)
