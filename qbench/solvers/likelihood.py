"""Kernel densities, and the mixture weights of greatest penalised likelihood."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from qbench.base.runtime import precise_jit
from qbench.solvers.batching import long_dot

MAX_CYCLES = 1000
_TOLERANCE, _ROUNDING = 5e-7, 2e-5
_STEPS_BEFORE_JITTER = 60

# shares -> (objective to maximise, each class's growth factor)
Ascent = Callable[[Array], tuple[Array, Array]]
# The shares, those before them, the last step's result, four numbers of the cycle, and the steps.
_Carry = tuple[Array, Array, Array, Array, Array]


def ascend(evaluate: Ascent, start: Array) -> tuple[Array, Array]:
    """Iterate p <- normalise(p × growth) to its limit. Returns the shares and convergence."""

    def step(carry: _Carry) -> _Carry:
        # A cycle is two plain steps and one from a leap. They share this body, because compiling
        # three copies of `evaluate` would take longer than solving a thousand samples.
        shares, earlier, twice, (before, longest, stride, _), count = carry
        objective, growth = evaluate(shares)
        growth = growth / (shares @ growth)
        moved, phase = jnp.maximum(shares * growth, 1e-12), count % 3

        velocity, bend = shares - earlier, moved - 2 * shares + earlier
        wanted = jnp.clip(jnp.sqrt(velocity @ velocity / (bend @ bend + 1e-30)), 1, longest)
        # A class thrown to zero could never return, so a leap takes at most nine tenths of it.
        leap = jnp.maximum(earlier + 2 * wanted * velocity + wanted**2 * bend, moved / 10)
        better = objective >= before - 1e-6
        allowed = jnp.where(better, jnp.where(stride < longest, longest, 4 * longest), stride / 2)
        # Many equal rows round alike, and then the steps end by jittering instead of shrinking.
        turns = (velocity @ (moved - shares) < 0) & (jnp.abs(velocity).max() < _ROUNDING)
        jitters = turns & (count > _STEPS_BEFORE_JITTER)
        is_still = jnp.abs(moved - shares) < jnp.where(jitters, _ROUNDING, _TOLERANCE)
        # A tiny share can move little and still be growing; its growth factor tells.
        done = jnp.all(is_still & (growth < 1 + 1e-3))

        following = jnp.where(
            phase == 1, leap / leap.sum(), jnp.where((phase == 0) | better, moved, twice)
        )
        is_due = phase == jnp.array([0, 2, 1, jnp.where(jitters & done, phase, 0)])
        fresh = jnp.stack([objective, jnp.maximum(allowed, 1), wanted, done])
        return following, shares, moved, jnp.where(is_due, fresh, carry[3]), count + 1

    def goes_on(carry: _Carry) -> Array:
        return (carry[4] % 3 > 0) | ((carry[3][3] == 0) & (carry[4] < 3 * MAX_CYCLES))

    last = lax.while_loop(
        goes_on, step, (start, start, start, jnp.array([0.0, 4, 1, 0]), jnp.int32(0))
    )
    return last[0], last[3][3] > 0


@precise_jit
def kernel_densities(
    points: Array, centres: Array, members: Array, bandwidth: float, left_out: Array | None = None
) -> Array:
    """Each class's mean Gaussian kernel at each point, up to a factor for each point.

    `members` (centres, classes) holds each centre's weight in each class. The largest exponent
    is taken off first, so the nearest class never underflows.
    Each point skips its `left_out` centre.
    """
    exponents = (points @ centres.T - (centres * centres).sum(axis=1) / 2) / bandwidth**2
    exponents = _without(left_out, exponents)
    # Subnormal numbers are slow, and e^-60 is as good as nothing.
    kernels = jnp.exp(jnp.maximum(exponents - exponents.max(axis=1, keepdims=True), -60))
    densities = kernels @ members
    return densities / densities.max(axis=1, keepdims=True)


@precise_jit
def mean_kernels(
    points: Array, centres: Array, members: Array, bandwidth: float, left_out: Array | None = None
) -> Array:
    """As `kernel_densities`, with one factor for all points."""
    squares = (points * points).sum(axis=1)[:, None] + (centres * centres).sum(axis=1)
    exponents = (points @ centres.T - squares / 2) / bandwidth**2
    return jnp.exp(jnp.maximum(_without(left_out, exponents), -60)) @ members


def _without(left_out: Array | None, exponents: Array) -> Array:
    if left_out is None:
        return exponents
    return jnp.where(left_out[:, None] == jnp.arange(exponents.shape[1]), -jnp.inf, exponents)


def penalised_weights(
    state: tuple[Array, Array, Array], densities: Array, weights: Array
) -> tuple[Array, Array]:
    """Maximise the mean log likelihood - p·Qp / 2 + k Σ_c log p_c / n, for the state (start, Q, k).

    The gradient's positive terms over its negative ones give a multiplicative update.
    """
    start, penalty, rows = state
    extra, weights = rows / weights.sum(), weights / weights.sum()

    def evaluate(shares: Array) -> tuple[Array, Array]:
        mixed, cost = densities @ shares + 1e-30, shares @ penalty @ shares
        objective = long_dot(weights, jnp.log(mixed)) - cost / 2 + extra * jnp.log(shares).sum()
        # Both sides get |Q|p, which keeps them positive and damps the step.
        damping = jnp.abs(penalty) @ shares
        gain = long_dot(weights / mixed, densities) + extra / shares + cost - penalty @ shares
        return objective, (gain + damping) / (1 + extra * len(shares) + damping)

    return ascend(evaluate, start)
