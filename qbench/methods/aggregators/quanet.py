"""QuaNet: a network that reads a sample's sorted posteriors, and five other methods' estimates."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from qbench.base.notices import muted
from qbench.base.storable import storable
from qbench.methods.aggregators.counting import Acc, Cc, Pacc, Pcc
from qbench.methods.aggregators.likelihood import Emq
from qbench.methods.contracts import Aggregator, EncodedRows, Learned, OnPosteriors, Shares
from qbench.methods.settings import setting
from qbench.sampling.samples import Samples, generator, shifted_samples
from qbench.sampling.splits import fold_of_row
from qbench.solvers.shares import normalised

_MOST_ROWS_READ, _VALIDATION_SAMPLES, _SAMPLES_AT_ONCE = 100, 128, 1024


@storable("quanet")
@dataclass(frozen=True)
class SortedRowsNetwork:
    helpers: list[Aggregator]
    n_classes: int
    length: int  # the rows that the LSTM reads
    centre: np.ndarray
    scale: np.ndarray
    weights: dict[str, np.ndarray]

    def inputs(self, rows: EncodedRows, samples: Samples) -> np.ndarray:
        """The helpers' estimates, then the rows at evenly spaced quantiles of the sorted sample."""
        posteriors = rows.posteriors
        estimates = [helper.aggregate(posteriors, samples) for helper in self.helpers]
        scores = posteriors[:, 0].astype(float)
        if self.n_classes > 2:
            scores = posteriors.argmax(axis=1) + posteriors.max(axis=1).astype(float) / 2
        # Just off the middles, so that rounding in the weights decides no tie.
        levels, read = (np.arange(self.length) + 0.4999) / self.length, []
        for indices, weights in zip(*samples, strict=True):
            order = np.argsort(scores[indices], kind="stable")
            ends = np.cumsum(weights[order], dtype=float)
            read.append(indices[order[np.searchsorted(ends, levels * ends[-1])]])
        sequences = (rows.take(np.array(read)).side_by_side() - self.centre) / self.scale
        return np.hstack([*estimates, sequences.reshape(len(read), -1)], dtype=np.float32)

    def of_inputs(self, inputs: np.ndarray) -> Shares:
        import jax

        from qbench.nets.quanet import shares
        from qbench.solvers.batching import over_items

        return normalised(over_items(shares, jax.device_put(self.weights), inputs))

    def aggregate_encoded(self, rows: EncodedRows, samples: Samples) -> Shares:
        starts = range(0, len(samples.indices), _SAMPLES_AT_ONCE)
        parts = (samples.part(np.s_[first : first + _SAMPLES_AT_ONCE]) for first in starts)
        return np.concatenate([self.of_inputs(self.inputs(rows, part)) for part in parts])


class Quanet(OnPosteriors):
    """A bidirectional LSTM reads a sample's posteriors and features, sorted by score. Its states
    and the estimates of CC, ACC, PCC, PACC and EMQ feed two dense layers, which learn the
    prevalences of held-out UPP samples under squared error (Esuli, Moreo and Sebastiani 2018).

    Args:
        quanet_steps: training steps, of 16 samples each.
        quanet_sample_size: the rows in a training sample. The LSTM reads at most 100 of any sample.
        quanet_width: of the first dense layer; the second has half, and the LSTM a sixteenth.
    """

    name, about = "quanet", "An LSTM over sorted posteriors, beside five simpler estimates"
    calibrates, reads_sketch, uses_prior = False, True, True

    quanet_steps: int = setting(1000, "Training steps of QuaNet", 1)
    quanet_sample_size: int = setting(500, "Rows in QuaNet's training samples", 2, 10_000)
    quanet_width: int = setting(1024, "Of QuaNet's first dense layer", 2, 8192)

    def fit(self, learned: Learned, seed: int) -> SortedRowsNetwork:  # type: ignore[override]
        from qbench.nets.quanet import initial_weights, trained

        held = learned.validation
        assert held is not None
        columns, classes = held.encoded.side_by_side(), held.n_classes
        helpers = [kind().fit(learned, seed) for kind in (Cc, Acc, Pcc, Pacc, Emq)]
        centre, scale = columns.mean(axis=0), columns.std(axis=0)
        # Features get a unit length in all, so that many of them do not drown the posteriors.
        scale = np.where(scale > 0, scale, 1) * np.float32((columns.shape[1] - classes) ** 0.5)
        centre[:classes], scale[:classes], rng = 0, 1, generator(seed, "quanet")
        state = -(-self.quanet_width // 16)
        sizes = columns.shape[1], len(helpers) * classes, state, self.quanet_width, classes
        length = min(_MOST_ROWS_READ, self.quanet_sample_size)
        network = SortedRowsNetwork(
            helpers, classes, length, centre, scale, initial_weights(*sizes, rng)
        )

        def examples(is_used: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
            # A class of very few rows must be on both sides.
            rows = np.flatnonzero(is_used | ~np.isin(held.labels, held.labels[is_used]))
            drawn, true = shifted_samples(
                held.labels[rows], classes, count, self.quanet_sample_size, rng
            )
            with muted():
                return network.inputs(held.encoded, Samples.of(rows[drawn])), true

        stops = fold_of_row(held.labels, 3, seed, "quanet") == 0
        inputs, true = examples(stops, _VALIDATION_SAMPLES)

        def error_of(weights: dict[str, np.ndarray]) -> float:
            return np.square(replace(network, weights=weights).of_inputs(inputs) - true).mean()

        best = trained(
            network.weights, partial(examples, ~stops), error_of, self.quanet_steps, seed
        )
        return replace(network, weights=best)
