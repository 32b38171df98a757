"""Credible intervals for one sample's own shares, by BlackJAX's No-U-Turn sampler."""

from collections.abc import Callable

import blackjax
import jax
import jax.numpy as jnp
from blackjax.adaptation.base import get_filter_adapt_info_fn
from jax import Array

# The sampler's lengths are set by hand. A trajectory has at most 2⁷ steps.
_WARM_UP = 300
_DRAWS = 1000
_MOST_DOUBLINGS = 7


# From the model's further parameters: their log prior, and each class's density at each row.
Densities = Callable[[Array], tuple[Array, Array]]


def of_counts(state: tuple[Array, Array, Array], counts: Array) -> tuple[Array, Array]:
    """Bound a sample's shares from its predicted labels, with the confusion matrix uncertain too.

    The shares and each class's rates have flat Dirichlet priors (Ziegler and Czyż 2024).

    Args:
        state: the held-out counts (true classes, predicted classes), the seed and the level.
        counts: how many of the sample's rows have each predicted label, (classes,).

    Returns:
        The lower and upper bounds (2, classes), and the share of the draws that diverged.
    """
    confusion, seed, level = state
    shapes = confusion + 1

    def densities(scores: Array) -> tuple[Array, Array]:
        # Given the held-out rows, a class's rates are Dirichlet: Gamma variables over their sum.
        # Their logs are centred and scaled, which suits both the sampler and single precision.
        logs = scores.reshape(shapes.shape) / jnp.sqrt(shapes)
        rates = jax.nn.softmax(logs + jnp.log(shapes), axis=1)
        return (shapes * (logs - jnp.expm1(logs))).sum(), rates.T

    return _bounds(densities, shapes.size, counts, seed, level)


def of_densities(state: tuple[Array, Array], fixed: Array, weights: Array) -> tuple[Array, Array]:
    """Bound a sample's shares under a flat prior, taking the class densities as known.

    Args:
        state: the seed and the level.
        fixed: each class's density at each row of the sample, (rows, classes).
        weights: how many documents each row stands for, (rows,).

    Returns:
        The lower and upper bounds (2, classes), and the share of the draws that diverged.
    """
    return _bounds(lambda _: (jnp.zeros(()), fixed), 0, weights, *state)


def _bounds(
    densities: Densities, parameters: int, weights: Array, seed: Array, level: Array
) -> tuple[Array, Array]:
    """Sample the posterior, and return the bounds (2, classes) and the share of divergent draws.

    The sampler's position holds the `parameters` numbers that `densities` takes, and then the log
    ratio of each other class's share to the largest class's.
    """
    start = densities(jnp.zeros(parameters))[1]
    n_classes = start.shape[1]
    scales = start.sum(axis=1) + 1e-30
    # Ratios to the largest class are nearly independent, so a diagonal mass matrix serves.
    largest = ((weights / scales) @ start).argmax()

    def model(position: Array) -> tuple[Array, Array, Array]:
        logs = jax.nn.log_softmax(jnp.roll(jnp.append(0, position[parameters:]), largest))
        log_prior, by_class = densities(position[:parameters])
        return log_prior + logs.sum(), by_class, jnp.exp(logs)  # a flat prior, times the Jacobian

    def log_posterior(position: Array) -> Array:
        log_prior, by_class, shares = model(position)
        return log_prior + weights @ jnp.log(by_class @ shares / scales + 1e-30)

    def own_shares(position: Array, key: Array) -> Array:
        """The sample's shares are not the population's: each row's label is uncertain by itself.

        Their sum over the rows is taken as normal.
        """
        _, by_class, shares = model(position)
        chances = by_class * shares / (by_class @ shares + 1e-30)[:, None]
        spread = jnp.sqrt(weights @ (chances * (1 - chances).clip(0)))
        return (weights @ chances + spread * jax.random.normal(key, [n_classes])) / weights.sum()

    warming, drawing, labelling = jax.random.split(jax.random.key(seed), 3)
    adaptation = blackjax.window_adaptation(
        blackjax.nuts,
        log_posterior,
        adaptation_info_fn=get_filter_adapt_info_fn(),
        max_num_doublings=_MOST_DOUBLINGS,
    )
    (warm, tuned), _ = adaptation.run(warming, jnp.zeros(parameters + n_classes - 1), _WARM_UP)
    sampler = blackjax.nuts(log_posterior, **tuned)

    def step(
        state: blackjax.mcmc.hmc.HMCState, number: Array
    ) -> tuple[blackjax.mcmc.hmc.HMCState, tuple[Array, Array]]:
        state, info = sampler.step(jax.random.fold_in(drawing, number), state)
        drawn = own_shares(state.position, jax.random.fold_in(labelling, number))
        return state, (drawn, info.is_divergent)

    _, history = jax.lax.scan(step, warm, jnp.arange(_DRAWS))
    draws, diverged = history
    tails = jnp.stack([1 - level, 1 + level]) / 2
    return jnp.quantile(draws, tails, axis=0).clip(0, 1), diverged.mean()
