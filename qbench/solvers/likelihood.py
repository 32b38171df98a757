"""Accelerated multiplicative updates on the simplex, penalised likelihood, and kernel densities."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from qbench.base.runtime import precise_jit
from qbench.solvers.batching import long_dot

# The limits of `ascend` are set by hand, for single precision.
MAX_CYCLES = 1000
_TOLERANCE = 5e-7  # it has converged when no share moves by more
_ROUNDING = 2e-5  # the tolerance for steps that only go back and forth
_STEPS_BEFORE_JITTER = 60  # until then, going back and forth is not taken for rounding
# Subnormal numbers are slow, and a kernel of e⁻⁶⁰ is as good as nothing.
_LEAST_EXPONENT = -60

# From the shares (classes,) to the objective to maximise, and each class's growth factor.
Ascent = Callable[[Array], tuple[Array, Array]]


class _AscentState(NamedTuple):
    """What `ascend` carries from one step to the next."""

    shares: Array  # where the next update starts
    earlier: Array  # where the last update started
    updated: Array  # where the last update ended, which is the fallback if a leap fails
    first_objective: Array  # at the start of this cycle
    longest_stride: Array  # the limit on a leap, which grows while leaps succeed
    stride: Array  # of this cycle's leap
    converged: Array
    steps: Array


def ascend(evaluate: Ascent, start: Array) -> tuple[Array, Array]:
    """Iterate the update p <- normalise(p × growth) to its limit, with squared extrapolation.

    A cycle has three phases. Phases 0 and 1 are plain updates, whose path is then extrapolated in
    one leap. Phase 2 updates from the leap, and keeps the result unless the objective has fallen.

    Args:
        evaluate: gives the objective and the growth factors (classes,) at some shares.
        start: the first shares, (classes,), all above 0.

    Returns:
        The shares (classes,), and whether they converged within `MAX_CYCLES`.
    """

    # The phases share this body, because compiling three copies of `evaluate` would take longer
    # than solving a thousand samples.
    def step(state: _AscentState) -> _AscentState:
        shares = state.shares
        phase = state.steps % 3
        objective, growth = evaluate(shares)
        growth = growth / (shares @ growth)
        updated = jnp.maximum(shares * growth, 1e-12)

        # Phase 1 leaps along the first and second differences of the last three points.
        velocity = shares - state.earlier
        bend = updated - 2 * shares + state.earlier
        stride = jnp.sqrt(velocity @ velocity / (bend @ bend + 1e-30))
        stride = jnp.clip(stride, 1, state.longest_stride)
        leap = state.earlier + 2 * stride * velocity + stride**2 * bend
        # A class thrown to zero could never return, so a leap takes at most nine tenths of it.
        leap = jnp.maximum(leap, updated / 10)

        # Phase 2 judges that leap. The limit grows if it held back a good one, and falls after a
        # bad one.
        is_good_leap = objective >= state.first_objective - 1e-6
        was_limited = state.stride >= state.longest_stride
        raised_limit = jnp.where(was_limited, 4 * state.longest_stride, state.longest_stride)
        limit = jnp.maximum(jnp.where(is_good_leap, raised_limit, state.stride / 2), 1)

        # Phase 0 tests for convergence. Many equal rows round alike, and then the steps end by
        # jittering instead of shrinking, which counts in any phase.
        turns_back = (velocity @ (updated - shares) < 0) & (jnp.abs(velocity).max() < _ROUNDING)
        jitters = turns_back & (state.steps > _STEPS_BEFORE_JITTER)
        is_still = jnp.abs(updated - shares) < jnp.where(jitters, _ROUNDING, _TOLERANCE)
        # A tiny share can move little and still be growing; its growth factor tells.
        converged = jnp.all(is_still & (growth < 1 + 1e-3))

        without_leap = jnp.where((phase == 0) | is_good_leap, updated, state.updated)
        return _AscentState(
            shares=jnp.where(phase == 1, leap / leap.sum(), without_leap),
            earlier=shares,
            updated=updated,
            first_objective=jnp.where(phase == 0, objective, state.first_objective),
            longest_stride=jnp.where(phase == 2, limit, state.longest_stride),
            stride=jnp.where(phase == 1, stride, state.stride),
            converged=jnp.where((phase == 0) | (jitters & converged), converged, state.converged),
            steps=state.steps + 1,
        )

    def goes_on(state: _AscentState) -> Array:
        is_within_cycle = state.steps % 3 > 0
        return is_within_cycle | (~state.converged & (state.steps < 3 * MAX_CYCLES))

    first = _AscentState(
        shares=start,
        earlier=start,
        updated=start,
        first_objective=jnp.array(0, start.dtype),
        longest_stride=jnp.array(4, start.dtype),
        stride=jnp.array(1, start.dtype),
        converged=jnp.array(False),
        steps=jnp.int32(0),
    )
    last = lax.while_loop(goes_on, step, first)
    return last.shares, last.converged


@precise_jit
def kernel_densities(
    points: Array, centres: Array, members: Array, bandwidth: float, left_out: Array | None = None
) -> Array:
    """Return each class's Gaussian kernel density at each point, relative to the largest there.

    Args:
        points: where to evaluate, (points, d).
        centres: the kernels' centres, (centres, d).
        members: each centre's weight in each class, (centres, classes).
        bandwidth: the kernel's standard deviation.
        left_out: for each point, the number of a centre to skip, (points,).

    Returns:
        (points, classes). Each row's largest entry is 1, so the nearest class never underflows.
    """
    exponents = (points @ centres.T - (centres * centres).sum(axis=1) / 2) / bandwidth**2
    exponents = _without(left_out, exponents)
    exponents = exponents - exponents.max(axis=1, keepdims=True)
    kernels = jnp.exp(jnp.maximum(exponents, _LEAST_EXPONENT))
    densities = kernels @ members
    return densities / densities.max(axis=1, keepdims=True)


@precise_jit
def mean_kernels(
    points: Array, centres: Array, members: Array, bandwidth: float, left_out: Array | None = None
) -> Array:
    """Return each class's mean of exp(-||point - centre||² / 2 bandwidth²): (points, classes).

    The arguments are those of `kernel_densities`. These values can be compared between points.
    """
    squares = (points * points).sum(axis=1)[:, None] + (centres * centres).sum(axis=1)
    exponents = (points @ centres.T - squares / 2) / bandwidth**2
    return jnp.exp(jnp.maximum(_without(left_out, exponents), _LEAST_EXPONENT)) @ members


def _without(left_out: Array | None, exponents: Array) -> Array:
    """Set each point's exponent for its left-out centre to -∞."""
    if left_out is None:
        return exponents
    return jnp.where(left_out[:, None] == jnp.arange(exponents.shape[1]), -jnp.inf, exponents)


def penalised_weights(
    state: tuple[Array, Array, Array], densities: Array, weights: Array
) -> tuple[Array, Array]:
    """Maximise the mean log likelihood - p·Qp / 2 + k Σ_c log p_c / n over the shares p.

    The gradient's positive terms over its negative ones give a multiplicative update.

    Args:
        state: the first shares (classes,), the penalty Q (classes, classes), and the pseudo-count
            k that a Dirichlet prior adds to each class.
        densities: each class's density at each row, (rows, classes). A row's scale does not matter.
        weights: (rows,), which sum to n.

    Returns:
        The shares (classes,), and whether they converged.
    """
    start, penalty, pseudo_count = state
    prior_weight = pseudo_count / weights.sum()
    weights = weights / weights.sum()

    def evaluate(shares: Array) -> tuple[Array, Array]:
        mixture = densities @ shares + 1e-30
        cost = shares @ penalty @ shares
        log_likelihood = long_dot(weights, jnp.log(mixture))
        objective = log_likelihood - cost / 2 + prior_weight * jnp.log(shares).sum()
        em_growth = long_dot(weights / mixture, densities)
        gain = em_growth + prior_weight / shares + cost - penalty @ shares
        # Both sides get |Q|p, which keeps them positive and damps the step.
        damping = jnp.abs(penalty) @ shares
        return objective, (gain + damping) / (1 + prior_weight * len(shares) + damping)

    return ascend(evaluate, start)
