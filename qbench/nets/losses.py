"""The form of a training loss, and the losses of networks that classify each document.

Those here take the same three arguments:

    logits:  (groups, m, classes), of each document
    shares:  (groups, classes), the true shares; one-hot where a group is one labelled document
    present: (groups, m), false where a short group is padded
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

# (the head's logits, the batch's targets, present) -> a scalar. Compiled code is looked up by the
# function's identity, so a loss should be defined once, at the top level of a module.
Loss = Callable[[Array, Array, Array], Array]


def cross_entropy(logits: Array, shares: Array, present: Array) -> Array:
    """The cross-entropy between a group's shares and its mean posterior, averaged over groups."""
    log_sums = jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=1, where=present[..., None])
    log_means = log_sums - jnp.log(present.sum(axis=1))[:, None]
    return -(shares * log_means).sum(axis=1).mean()


def hybrid(logits: Array, shares: Array, present: Array) -> Array:
    """Cross-entropy plus the class mean of |FPR - FNR|, for groups of one document.

    Both rates are computed from posteriors and not from predicted labels, so they have gradients.
    """
    posteriors = jax.nn.softmax(logits[:, 0])
    negatives = 1 - shares
    false_positive = (posteriors * negatives).sum(axis=0) / jnp.maximum(negatives.sum(axis=0), 1)
    false_negative = ((1 - posteriors) * shares).sum(axis=0) / jnp.maximum(shares.sum(axis=0), 1)
    return cross_entropy(logits, shares, present) + jnp.abs(false_positive - false_negative).mean()


def count_likelihood(logits: Array, shares: Array, present: Array) -> Array:
    """The negative log-likelihood of each group's class counts, under a normal approximation.

    The 0.25 keeps a variance away from zero. The normal's factor ½ is halved again, since two
    classes say the same thing twice.
    """
    posteriors = jax.nn.softmax(logits) * present[..., None]
    variance = (posteriors * (1 - posteriors)).sum(axis=1) + 0.25
    residual = posteriors.sum(axis=1) - shares * present.sum(axis=1, keepdims=True)
    return (residual**2 / variance + jnp.log(variance)).sum(axis=1).mean() / 4


LOSSES: dict[str, Loss] = {
    "cross-entropy": cross_entropy,
    "hybrid": hybrid,
    "count": count_likelihood,
}
