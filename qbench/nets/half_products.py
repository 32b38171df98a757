"""A dense layer's product in bfloat16 with float32 sums, twice as fast where the chip has it."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint


@jax.custom_vjp
def half_product(rows: Array, kernel: Array) -> Array:
    return _product(rows, kernel)


def _forward(rows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return _product(rows, kernel), (rows, kernel)


def _backward(given: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    rows, kernel = given
    if rows.shape[1] <= slope.shape[1]:  # copy the narrower of the two
        of_kernel = _product(_transposed(rows), slope)
    else:
        of_kernel = _row_major(_product(_transposed(slope), rows)).T
    return _product(slope, _transposed(kernel)), of_kernel


def _product(left: Array, right: Array) -> Array:
    halves = left.astype(jnp.bfloat16), right.astype(jnp.bfloat16)
    return jnp.dot(*halves, preferred_element_type=jnp.float32)


def _transposed(matrix: Array) -> Array:
    return _row_major(matrix.astype(jnp.bfloat16).T)


def _row_major(matrix: Array) -> Array:
    """Keeps XLA from folding a transpose into a product: on a CPU, that is slow or unsupported."""
    return with_layout_constraint(matrix, Layout((0, 1)))


half_product.defvjp(_forward, _backward)
