import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qbench.nets.half_products import half_product


@pytest.mark.parametrize("inward, outward", [(8, 8), (8, 24), (192, 48)])
def test_it_and_its_gradients_are_exact_on_small_whole_numbers(inward, outward):
    rng = np.random.default_rng(0)
    shapes = (80, inward), (inward, outward), (80, outward)
    rows, kernel, slope = (rng.integers(-9, 9, shape).astype(np.float32) for shape in shapes)

    @jax.jit
    def both_ways(rows, kernel, slope):
        product, backward = jax.vjp(half_product, rows, kernel)
        return product, *backward(jnp.asarray(slope))

    expected = rows @ kernel, slope @ kernel.T, rows.T @ slope
    for ours, exact in zip(both_ways(rows, kernel, slope), expected, strict=True):
        np.testing.assert_array_equal(ours, exact)
