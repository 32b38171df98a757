"""Training losses. Each takes the head's logits, the groups' class shares (groups, classes), and
which places of each group hold a document (groups, m)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import xlogy


def jensen_shannon(logits: Array, shares: Array, present: Array) -> Array:
    """Summed over tuplets: (KL(P||M) + KL(P̂||M)) / 2, with M = (P + P̂) / 2."""
    log_estimated = jax.nn.log_softmax(logits)
    log_middle = jnp.logaddexp(jnp.log(jnp.maximum(shares, 1e-30)), log_estimated) - jnp.log(2)
    true_side = xlogy(shares, shares) - shares * log_middle
    return (true_side + jnp.exp(log_estimated) * (log_estimated - log_middle)).sum() / 2


def relative_error(logits: Array, shares: Array, present: Array) -> Array:
    """RAE, summed over tuplets, with LeQua's smoothing for their size."""
    errors = jnp.abs(jax.nn.softmax(logits) - shares) / (shares + 1 / (2 * present.shape[1]))
    return errors.mean(axis=1).sum()


def match_distance(logits: Array, shares: Array, present: Array) -> Array:
    """NMD, summed over tuplets."""
    return jnp.abs(jnp.cumsum(jax.nn.softmax(logits) - shares, axis=1)[:, :-1]).mean(axis=1).sum()


def with_documents(logits: Array, labels: Array, present: Array) -> Array:
    """The documents' mean cross-entropy, plus the mean JSD of the tuplets' mean posteriors.

    In the shares' place it takes one-hot labels (groups, m, classes).
    """
    logs = jax.nn.log_softmax(logits)
    tuplets = jensen_shannon(jax.nn.logsumexp(logs, axis=1), labels.mean(axis=1), present)
    return tuplets / len(labels) - (labels * logs).sum(axis=-1).mean()


def cross_entropy(logits: Array, shares: Array, present: Array) -> Array:
    """Between each group's shares and its mean posterior; a labelled document is a group of one."""
    log_sums = jax.nn.logsumexp(jax.nn.log_softmax(logits), axis=1, where=present[..., None])
    return -(shares * (log_sums - jnp.log(present.sum(axis=1))[:, None])).sum(axis=1).mean()


def hybrid(logits: Array, shares: Array, present: Array) -> Array:
    """Cross-entropy plus the class mean of |FPR - FNR|, both rates computed from probabilities."""
    posteriors, others = jax.nn.softmax(logits[:, 0]), 1 - shares
    false_positive = (posteriors * others).sum(axis=0) / jnp.maximum(others.sum(axis=0), 1)
    false_negative = ((1 - posteriors) * shares).sum(axis=0) / jnp.maximum(shares.sum(axis=0), 1)
    return cross_entropy(logits, shares, present) + jnp.abs(false_positive - false_negative).mean()


def count_likelihood(logits: Array, shares: Array, present: Array) -> Array:
    """Of each group's class counts, under a normal approximation."""
    posteriors = jax.nn.softmax(logits) * present[..., None]
    variance = (posteriors * (1 - posteriors)).sum(axis=1) + 0.25
    miss = posteriors.sum(axis=1) - shares * present.sum(axis=1, keepdims=True)
    return (miss**2 / variance + jnp.log(variance)).sum(axis=1).mean() / 4


LOSSES = {
    "count": count_likelihood,
    "jsd": jensen_shannon,
    "rae": relative_error,
    "nmd": match_distance,
    "with documents": with_documents,
    "cross-entropy": cross_entropy,
    "hybrid": hybrid,
}
