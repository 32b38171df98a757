"""Matrix products in bfloat16 with float32 sums, twice as fast where the chip has it.

On a CPU, XLA widens a bfloat16 array to float32 before it slices, joins or transposes it. So the
numbers travel packed, as their 16 bits, and are bfloat16 in the product alone.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from qbench.base.runtime import multiplies_bfloat16


def packed(values: Array) -> Array:
    return lax.bitcast_convert_type(values.astype(jnp.bfloat16), jnp.uint16)


def unpacked(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.bfloat16).astype(jnp.float32)


def packed_product(left: Array, right: Array) -> Array:
    if not multiplies_bfloat16():  # the same products, faster than XLA emulates them
        return unpacked(left) @ unpacked(right)
    halves = (lax.bitcast_convert_type(bits, jnp.bfloat16) for bits in (left, right))
    return jnp.matmul(*halves, preferred_element_type=jnp.float32)


def transposed(matrix: Array) -> Array:
    return _row_major(matrix.T)


def _row_major(matrix: Array) -> Array:
    """Keeps XLA from folding a transpose into a product: on a CPU, that is slow or unsupported."""
    return with_layout_constraint(matrix, Layout((0, 1)))


@jax.custom_vjp
def half_product(rows: Array, kernel: Array) -> Array:
    """rows @ kernel, and its gradients, with each factor rounded to bfloat16."""
    return _product_forward(rows, kernel)[0]


def _product_forward(rows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    factors = packed(rows), packed(kernel)
    return packed_product(*factors), factors


def _product_backward(factors: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    (rows, kernel), slope = factors, packed(slope)
    if rows.shape[1] <= slope.shape[1]:  # copy the narrower of the two
        of_kernel = packed_product(transposed(rows), slope)
    else:
        of_kernel = _row_major(packed_product(transposed(slope), rows)).T
    return packed_product(slope, transposed(kernel)), of_kernel


half_product.defvjp(_product_forward, _product_backward)
