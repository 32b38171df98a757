"""Matrix products in bfloat16 with float32 sums, twice as fast where the chip has it.

On a CPU, XLA widens a bfloat16 array to float32 before it slices, joins or transposes it. So the
numbers travel packed, as their 16 bits, and are bfloat16 in the product alone.
"""

import math
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

_ROWS_A_TILE = 32


def packed(values: Array) -> Array:
    return lax.bitcast_convert_type(values.astype(jnp.bfloat16), jnp.uint16)


def unpacked(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.bfloat16).astype(jnp.float32)


def packed_product(left: Array, right: Array) -> Array:
    halves = (lax.bitcast_convert_type(bits, jnp.bfloat16) for bits in (left, right))
    return jnp.matmul(*halves, preferred_element_type=jnp.float32)


def transposed(matrix: Array) -> Array:
    """A copy, since a CPU multiplies a transposed left factor at half the speed.

    It goes by tiles of rows, as a whole column would not stay in the processor's cache.
    """
    row_major = partial(with_layout_constraint, layouts=Layout((0, 1, 2)))
    tiles = matrix.reshape(-1, math.gcd(len(matrix), _ROWS_A_TILE), matrix.shape[1])
    return row_major(row_major(tiles.swapaxes(1, 2)).swapaxes(0, 1)).reshape(matrix.shape[::-1])


@jax.custom_vjp
def half_product(rows: Array, kernel: Array) -> Array:
    """rows @ kernel, and its gradients, with each factor rounded to bfloat16."""
    return _forward(rows, kernel)[0]


def _forward(rows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    factors = packed(rows), packed(kernel)
    return packed_product(*factors), factors


def _backward(factors: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    (rows, kernel), slope = factors, packed(slope)
    if rows.shape[1] <= slope.shape[1]:  # copy the narrower of the two
        of_kernel = packed_product(transposed(rows), slope)
    else:
        of_kernel = transposed(packed_product(transposed(slope), rows))
    return packed_product(slope, transposed(kernel)), of_kernel


half_product.defvjp(_forward, _backward)
