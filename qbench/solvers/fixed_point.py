"""Multiplicative fixed points on the simplex, accelerated by SQUAREM (Varadhan and Roland)."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

MAX_CYCLES = 1000
_TOLERANCE = 5e-7

# shares -> (objective to maximise, each class's growth factor)
Ascent = Callable[[Array], tuple[Array, Array]]


def ascend(evaluate: Ascent, start: Array) -> tuple[Array, Array]:
    """Iterate p <- normalise(p × growth) to its limit. Returns the shares and convergence."""

    def advance(shares: Array) -> tuple[Array, Array, Array]:
        objective, growth = evaluate(shares)
        growth = growth / (shares @ growth)
        return jnp.maximum(shares * growth, 1e-12), objective, growth

    def cycle(carry: Any) -> Any:
        shares, longest, _, count = carry
        once, objective, growth = advance(shares)
        twice = advance(once)[0]
        velocity, bend = once - shares, twice - 2 * once + shares
        stride = jnp.clip(jnp.sqrt(velocity @ velocity / (bend @ bend + 1e-30)), 1, longest)
        # A class thrown to zero could never return, so a leap takes at most nine tenths of it.
        leap = jnp.maximum(shares + 2 * stride * velocity + stride**2 * bend, twice / 10)
        landed, reached, _ = advance(leap / leap.sum())
        better = reached >= objective - 1e-6
        longest = jnp.where(better, jnp.where(stride < longest, longest, 4 * longest), stride / 2)
        # A tiny share can move little and still be growing; its growth factor tells.
        done = (jnp.abs(velocity).max() < _TOLERANCE) & (growth.max() < 1 + 1e-3)
        return jnp.where(better, landed, twice), jnp.maximum(longest, 1), done, count + 1

    begin: Any = (start, jnp.float32(4), False, 0)
    shares, _, done, _ = lax.while_loop(lambda c: ~c[2] & (c[3] < MAX_CYCLES), cycle, begin)
    return shares, done
