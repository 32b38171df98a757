"""Multiplicative fixed points on the simplex, accelerated by SQUAREM (Varadhan and Roland)."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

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
