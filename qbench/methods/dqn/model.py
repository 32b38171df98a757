"""DQN's network and loss: from a tuplet's documents to its class shares (Sections 4.3 to 4.5).

Section 4.3, the encoder. One network turns each document of a tuplet into d features, f_1 to f_m.
The paper allows any network that suits the data, and for text uses word embeddings of 150 and an
LSTM of 128 (Section 5.3). That is `--encoder lstm`. The classifiers use the same encoders, so they
are in `nets/encoders.py`.

Departure: by default the LSTM uses tanh, a document's features are the mean of its states, and
training hides a fifth of the words. `--preset paper` restores ReLU, takes the last state, and hides
no words.

This file has the rest, in the order of the computation: the poolings (Section 4.4), the head
(Section 4.5) and the loss (Equation 5). The attribute names of its modules are the names of stored
weights, such as "head/hidden/kernel", and the order in which they are made decides their initial
values.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import Array
from jax.scipy.special import xlogy

from qbench.base.runtime import precise_jit
from qbench.nets.architecture import Architecture
from qbench.nets.losses import Loss
from qbench.nets.network import Blueprint, Weights, assemble

_DENSE_UNITS = 256  # Section 5.3
_TINY_SHARE = 1e-30  # stands for 0 under a logarithm

# Section 4.4: tuplet feature learning. A pooling turns the features of one tuplet's documents,
# (m, d), into the tuplet's vector f.


def concatenate(features: Array) -> Array:
    """CAT, or CON in the paper's results: (m, d) -> (m d,). It alone depends on their order."""
    return features.ravel()


def mean_pool(features: Array) -> Array:
    """AVG, each feature's mean over the documents: (m, d) -> (d,)."""
    return features.mean(axis=0)


def median_pool(features: Array) -> Array:
    """MED, each feature's median over the documents: (m, d) -> (d,).

    The two middle values are found without gradients, which spares the backward pass a sort. The
    gradient then flows to the documents that hold those values, in equal parts where they tie.
    """
    size = len(features)
    fixed = jax.lax.stop_gradient(features)
    lower = features.mean(axis=0, where=fixed == _value_of_rank(fixed, (size - 1) // 2))
    upper = features.mean(axis=0, where=fixed == _value_of_rank(fixed, size // 2))
    return (lower + upper) / 2


def max_pool(features: Array) -> Array:
    """MAX, each feature's maximum over the documents: (m, d) -> (d,)."""
    return features.max(axis=0)


class DocumentLayer(nnx.Module):
    """A pooling's learned part, applied to each document alone: (..., d) -> (..., width)."""

    width: int

    def __call__(self, features: Array, training: bool) -> Array:
        raise NotImplementedError


class DenseLayer(DocumentLayer):
    """NN: a dense layer on each document, whose outputs are then averaged.

    The paper asks for a dense layer of 256 that ignores the documents' order, and says no more. The
    ReLU and the mean are our reading.
    """

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.width = _DENSE_UNITS
        self.dense = nnx.Linear(width, self.width, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        return nnx.relu(self.dense(features))


class Bins(DocumentLayer):
    """Learned histogram bins, after HistNetQ (Pérez-Mon and others). Not in the DQN paper.

    Each feature x has its own bins, with centres μ and half-widths w. With the depth
    u = w - |sigmoid(x) - μ|, a document adds 1.01^u to each bin where u > 0. That is nearly a count
    of 1, but has a gradient. The mean over a tuplet is then a histogram of each feature.
    """

    BINS = 32

    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.width = self.BINS * width
        # The bins start evenly spread over (0, 1), and overlap slightly so that they leave no gaps.
        ones = jnp.ones((self.BINS, width))
        self.centres = nnx.Param(ones * (jnp.arange(self.BINS)[:, None] + 0.5) / self.BINS)
        self.half_widths = nnx.Param(ones * (0.5 / self.BINS + 0.001))

    def __call__(self, features: Array, training: bool) -> Array:
        squashed = nnx.sigmoid(features)[..., None, :]
        depth = self.half_widths[...] - jnp.abs(squashed - self.centres[...])
        members = jnp.where(depth > 0, jnp.exp(jnp.log(1.01) * depth), 0)
        return members.reshape(*features.shape[:-1], self.width)


class Gaussians(DocumentLayer):
    """Densities of learned Gaussians, after GMNet (Pérez-Mon and others). Not in the DQN paper.

    A document is projected to a point in each of `spaces` unit cubes. Its outputs are the densities
    of each cube's diagonal Gaussians at that point, batch-normalised. The initial deviation and the
    constants of the normalisation were set by hand.
    """

    DIMENSIONS = 5
    GAUSSIANS = 100

    def __init__(self, width: int, rngs: nnx.Rngs, spaces: int = 4) -> None:
        shape = (spaces, self.DIMENSIONS, self.GAUSSIANS)
        self.spaces = spaces
        self.width = spaces * self.GAUSSIANS
        self.project = nnx.Linear(width, spaces * self.DIMENSIONS, rngs=rngs)
        self.means = nnx.Param(jax.random.uniform(rngs.params(), shape))
        self.log_deviations = nnx.Param(jnp.full(shape, jnp.log(0.3)))
        self.normalise = nnx.BatchNorm(self.width, momentum=0.9, epsilon=1e-2, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        points = nnx.sigmoid(self.project(features)).reshape(-1, self.spaces, self.DIMENSIONS)
        means = self.means[...]
        log_deviations = self.log_deviations[...]
        precisions = jnp.exp(-2 * log_deviations)
        # The square (x - μ)² is expanded, so that all the distances are one matrix product.
        powers = jnp.concatenate([points**2, points], axis=-1)
        factors = jnp.concatenate([-precisions / 2, precisions * means], axis=1)
        constants = precisions * means**2 / 2 + log_deviations + jnp.log(2 * jnp.pi) / 2
        log_densities = jnp.einsum("mbd,bdg->mbg", powers, factors) - constants.sum(axis=1)
        densities = jnp.exp(log_densities).reshape(*features.shape[:-1], self.width)
        return self.normalise(densities, use_running_average=not training)


class Pooling(NamedTuple):
    """A function that pools one tuplet, and a learned layer that each document passes first."""

    pool: Callable[[Array], Array]
    layer: Callable[..., DocumentLayer] | None = None


POOLINGS = {
    "con": Pooling(concatenate),
    "avg": Pooling(mean_pool),
    "med": Pooling(median_pool),
    "max": Pooling(max_pool),
    "nn": Pooling(mean_pool, DenseLayer),
    "hist": Pooling(mean_pool, Bins),
    "gauss": Pooling(mean_pool, Gaussians),
}


# Section 4.5: class distribution learning.


class PoolingHead(nnx.Module):
    """Everything after the encoder: features (tuplets, m, d) -> logits (tuplets, classes).

        f = pool(f_1, ..., f_m)                             Section 4.4
        P̂ = softmax(output(sigmoid(hidden(gain f)) - ½))    Section 4.5

    `hidden` is the fully connected layer, with 256 units (Section 5.3). The softmax is left to the
    loss in training, and to `tuplet_shares` in testing.

    Departure: the paper has no gain. With many classes the shares differ little between tuplets,
    and so does f. A network that has to amplify those differences by itself first sits on a
    plateau, so f is multiplied by half the number of classes, or by at most 5 after the MLP
    encoder. `--preset paper` sets the gain to 1.

    Departure: the sigmoid is centred. That is the same function with another bias in `output`, and
    it trains more easily. No preset undoes this.
    """

    def __init__(self, architecture: Architecture, rngs: nnx.Rngs) -> None:
        width = architecture.hidden_size
        settings = dict(architecture.pooling_settings)
        if architecture.pooling_module:  # from `qbench.register_pooling`
            pooling = Pooling(architecture.pooling_module(width, rngs, **settings))
        else:
            pooling = POOLINGS[str(architecture.pooling)]
        self.pool = pooling.pool
        self.layer = pooling.layer(width, rngs, **settings) if pooling.layer else None

        one_tuplet = jnp.zeros(
            (architecture.tuplet_size, self.layer.width if self.layer else width)
        )
        pooled = jax.eval_shape(lambda tuplet: self.pool(tuplet), one_tuplet)
        self.gain = architecture.gain or architecture.n_classes / 2
        self.hidden = nnx.Linear(pooled.size, architecture.head_size, rngs=rngs)
        self.output = nnx.Linear(architecture.head_size, architecture.n_classes, rngs=rngs)

    def __call__(self, features: Array, training: bool) -> Array:
        if self.layer:
            features = self.layer(features, training)
        pooled = jax.vmap(lambda tuplet: self.pool(tuplet))(features)
        hidden = nnx.sigmoid(self.hidden(self.gain * pooled)) - 0.5
        return self.output(hidden)


@partial(precise_jit, static=(0,))
def tuplet_shares(
    architecture: Architecture, weights: Weights, features: Array, tuplets: Array
) -> Array:
    """P̂ of each tuplet, which is Q(t) in Algorithm 2, from documents that are already encoded.

    Args:
        architecture: the network's sizes.
        weights: its trained weights.
        features: (documents, d), from the encoder.
        tuplets: (chunks, tuplets, m) rows of `features`. One chunk is in memory at a time.

    Returns:
        (chunks, tuplets, classes) shares.
    """
    head = assemble(Blueprint(architecture, PoolingHead), weights).head
    return jax.lax.map(lambda chunk: nnx.softmax(head(features[chunk], False)), tuplets)


# The loss: Equation 5, and the first term of Equation 7.


def jensen_shannon(logits: Array, shares: Array, present: Array) -> Array:
    """The Jensen-Shannon divergence, summed over the tuplets of a mini-batch.

        JSD(P || P̂) = KL(P || M) / 2 + KL(P̂ || M) / 2,  with M = (P + P̂) / 2

    Logarithms are natural, so a tuplet adds at most ln 2. The paper gives the range as 0 to 1,
    which is the same divergence in bits.

    Args:
        logits: (tuplets, classes), whose softmax is P̂.
        shares: (tuplets, classes), the true shares P.
        present: (tuplets, m). Every loss is given this mask of padding, but a tuplet has none.
    """
    log_estimated = jax.nn.log_softmax(logits)
    log_true = jnp.log(jnp.maximum(shares, _TINY_SHARE))
    log_middle = jnp.logaddexp(log_true, log_estimated) - jnp.log(2)
    true_to_middle = xlogy(shares, shares) - shares * log_middle
    estimated_to_middle = jnp.exp(log_estimated) * (log_estimated - log_middle)
    return (true_to_middle + estimated_to_middle).sum() / 2


# The losses of the methods in `variants.py`, which are not in the paper.


def relative_error(logits: Array, shares: Array, present: Array) -> Array:
    """The relative absolute error (RAE), summed over tuplets, with LeQua's smoothing of 1 / 2m."""
    smoothing = 1 / (2 * present.shape[1])
    errors = jnp.abs(jax.nn.softmax(logits) - shares) / (shares + smoothing)
    return errors.mean(axis=1).sum()


def match_distance(logits: Array, shares: Array, present: Array) -> Array:
    """The normalised match distance (NMD), for ordered classes, summed over tuplets."""
    cumulative_errors = jnp.cumsum(jax.nn.softmax(logits) - shares, axis=1)[:, :-1]
    return jnp.abs(cumulative_errors).mean(axis=1).sum()


def with_documents(logits: Array, labels: Array, present: Array) -> Array:
    """The documents' mean cross-entropy, plus the mean JSD of the tuplets' mean posteriors.

    Args:
        logits: (tuplets, m, classes), of each document.
        labels: (tuplets, m, classes), one-hot.
        present: as for `jensen_shannon`.
    """
    log_posteriors = jax.nn.log_softmax(logits)
    log_sums = jax.nn.logsumexp(log_posteriors, axis=1)  # their softmax is the mean posterior
    divergence = jensen_shannon(log_sums, labels.mean(axis=1), present) / len(labels)
    return divergence - (labels * log_posteriors).sum(axis=-1).mean()


TUPLET_LOSSES: dict[str, Loss] = {
    "jsd": jensen_shannon,
    "rae": relative_error,
    "nmd": match_distance,
}


def _value_of_rank(values: Array, rank: int) -> Array:
    """Each column's value of the given rank, counted from 0: (m, d) -> (d,).

    XLA sorts slowly on a CPU, so this is a bisection, which finds the value's 32 bits one by one.
    """
    top_bit = jnp.uint32(1 << 31)
    bits = jax.lax.bitcast_convert_type(values, jnp.uint32)
    keys = jnp.where(bits >> 31 == 1, ~bits, bits | top_bit)  # integers, in the floats' order

    def settle_bit(position: Array, found: Array) -> Array:
        trial = found | (top_bit >> position.astype(jnp.uint32))
        count_below = jnp.ones(len(keys)) @ (keys < trial).astype(jnp.float32)
        return jnp.where(count_below <= rank, trial, found)

    found = jax.lax.fori_loop(0, 32, settle_bit, jnp.zeros_like(keys[0]))
    return values.max(axis=0, where=keys == found, initial=-jnp.inf)
