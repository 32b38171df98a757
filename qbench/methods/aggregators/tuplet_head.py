"""DQN's aggregator: the head that was trained with its encoder."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from qbench.base.storable import storable
from qbench.methods.contracts import Aggregation, Learned, Rows, Shares
from qbench.methods.settings import setting
from qbench.sampling.draws import generator
from qbench.sampling.samples import Samples
from qbench.sampling.tuplets import partitions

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
