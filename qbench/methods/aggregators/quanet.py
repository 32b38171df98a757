"""QuaNet: a network that reads a sample's sorted posteriors, and five other methods' estimates."""

import math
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

# All of these are set by hand.
_MOST_ROWS_READ = 100  # the longest sequence that the LSTM reads
_VALIDATION_SAMPLES = 128  # the samples whose error stops training
_SAMPLES_AT_ONCE = 1024  # bounds the memory of the network's inputs


@storable("quanet")
@dataclass(frozen=True)
class SortedRowsNetwork:
    """A fitted QuaNet. It reads each row's posteriors, and then a sketch of its features.

    Attributes:
        helpers: the fitted CC, ACC, PCC, PACC and EMQ, whose estimates the network also reads.
        n_classes: the number of leading columns that are posteriors.
        length: the number of rows that the LSTM reads of each sample.
        centre: what is subtracted from each column, (columns,).
        scale: what each column is then divided by, (columns,).
        weights: the network's weights by name, as `qbench.nets.quanet` lays them out.
    """

    helpers: list[Aggregator]
    n_classes: int
    length: int
    centre: np.ndarray
    scale: np.ndarray
    weights: dict[str, np.ndarray]

    def inputs(self, rows: EncodedRows, samples: Samples) -> np.ndarray:
        """Return each sample's input: (samples, helpers × classes + length × columns).

        The helpers' estimates come first, and then the rows at even quantiles of the score.
        """
        posteriors = rows.posteriors
        estimates = [helper.aggregate(posteriors, samples) for helper in self.helpers]
        if self.n_classes > 2:  # sort by the predicted class, and then by confidence
            scores = posteriors.argmax(axis=1) + posteriors.max(axis=1).astype(float) / 2
        else:
            scores = posteriors[:, 0].astype(float)
        # The levels lie just off the middles, so that rounding in the weights decides no tie.
        levels = (np.arange(self.length) + 0.4999) / self.length
        rows_read = []
        for indices, weights in zip(samples.indices, samples.weights, strict=True):
            order = np.argsort(scores[indices], kind="stable")
            cumulative = np.cumsum(weights[order], dtype=float)
            at_quantiles = np.searchsorted(cumulative, levels * cumulative[-1])
            rows_read.append(indices[order[at_quantiles]])
        sequences = (rows.take(np.array(rows_read)).side_by_side() - self.centre) / self.scale
        return np.hstack([*estimates, sequences.reshape(len(rows_read), -1)], dtype=np.float32)

    def of_inputs(self, inputs: np.ndarray) -> Shares:
        """Run the network on the result of `inputs`, and return (samples, classes)."""
        import jax

        from qbench.nets.quanet import shares
        from qbench.solvers.batching import over_items

        return normalised(over_items(shares, jax.device_put(self.weights), inputs))

    def aggregate_encoded(self, rows: EncodedRows, samples: Samples) -> Shares:
        starts = range(0, len(samples.indices), _SAMPLES_AT_ONCE)
        parts = (samples.part(np.s_[first : first + _SAMPLES_AT_ONCE]) for first in starts)
        return np.concatenate([self.of_inputs(self.inputs(rows, part)) for part in parts])


class Quanet(OnPosteriors):
    """QuaNet, a recurrent network for quantification (Esuli, Moreo and Sebastiani 2018).

    A bidirectional LSTM reads a sample's posteriors and features, sorted by score. Its states and
    the estimates of CC, ACC, PCC, PACC and EMQ feed two dense layers. It learns the prevalences of
    UPP samples of two thirds of the held-out rows, under squared error. The last third stops it.

    Args:
        quanet_steps: the number of training steps, of 16 samples each.
        quanet_sample_size: the rows in a training sample. The LSTM reads at most 100 of any sample.
        quanet_width: the first dense layer's width. The second has half, and the LSTM a sixteenth.
    """

    name = "quanet"
    about = "An LSTM over sorted posteriors, beside five simpler estimates"
    calibrates = False
    reads_sketch = True
    uses_prior = True

    quanet_steps: int = setting(1000, "Training steps of QuaNet", 1)
    quanet_sample_size: int = setting(500, "Rows in QuaNet's training samples", 2, 10_000)
    quanet_width: int = setting(1024, "Of QuaNet's first dense layer", 2, 8192)

    def fit(self, learned: Learned, seed: int) -> SortedRowsNetwork:  # type: ignore[override]
        from qbench.nets.quanet import trained

        held = learned.validation
        assert held is not None
        rng = generator(seed, "quanet")
        network = self._untrained(learned, seed, rng)

        def examples(is_used: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
            """Draw `count` samples of the used rows, and return their inputs and prevalences."""
            # A class of very few rows must serve both for training and for stopping.
            is_of_missing_class = ~np.isin(held.labels, held.labels[is_used])
            pool = np.flatnonzero(is_used | is_of_missing_class)
            drawn, true_shares = shifted_samples(
                held.labels[pool], held.n_classes, count, self.quanet_sample_size, rng
            )
            with muted():
                return network.inputs(held.encoded, Samples.of(pool[drawn])), true_shares

        is_for_stopping = fold_of_row(held.labels, 3, seed, "quanet") == 0
        stopping_inputs, stopping_shares = examples(is_for_stopping, _VALIDATION_SAMPLES)

        def stopping_error(weights: dict[str, np.ndarray]) -> float:
            estimated = replace(network, weights=weights).of_inputs(stopping_inputs)
            return np.square(estimated - stopping_shares).mean()

        training_examples = partial(examples, ~is_for_stopping)
        best = trained(network.weights, training_examples, stopping_error, self.quanet_steps, seed)
        return replace(network, weights=best)

    def _untrained(
        self, learned: Learned, seed: int, rng: np.random.Generator
    ) -> SortedRowsNetwork:
        """Fit the five simpler methods and the scaling of the columns, and draw initial weights."""
        from qbench.nets.quanet import initial_weights

        held = learned.validation
        assert held is not None
        n_classes = held.n_classes
        helpers = [method().fit(learned, seed) for method in (Cc, Acc, Pcc, Pacc, Emq)]

        # The features get a unit length in all, so that many of them do not drown the posteriors,
        # which stay as they are.
        columns = held.encoded.side_by_side()
        n_columns = columns.shape[1]
        centre = columns.mean(axis=0)
        deviation = columns.std(axis=0)
        scale = np.where(deviation > 0, deviation, 1) * np.float32((n_columns - n_classes) ** 0.5)
        centre[:n_classes] = 0
        scale[:n_classes] = 1

        n_estimates = len(helpers) * n_classes
        lstm_width = math.ceil(self.quanet_width / 16)
        weights = initial_weights(
            n_columns, n_estimates, lstm_width, self.quanet_width, n_classes, rng
        )
        length = min(_MOST_ROWS_READ, self.quanet_sample_size)
        return SortedRowsNetwork(helpers, n_classes, length, centre, scale, weights)
