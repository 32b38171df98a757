import jax
import jax.numpy as jnp
import numpy as np
import pytest

from qbench.nets import layers
from qbench.nets.layers import half_product, packed, packed_product


@pytest.fixture(autouse=True, params=[True, False], ids=["bfloat16 chip", "other chip"])
def has_bfloat16(request, monkeypatch):
    monkeypatch.setattr(layers, "multiplies_bfloat16", lambda: request.param)
    return request.param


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


def test_every_chip_rounds_the_factors_to_eight_bits_and_not_the_sum():
    rows, kernel = np.float32([[257, 1]]), np.float32([[2], [1]])
    assert jax.jit(lambda *factors: half_product(*factors))(rows, kernel) == 256 * 2 + 1


def test_only_a_chip_with_the_instructions_is_given_a_bfloat16_product(has_bfloat16):
    bits = packed(jnp.ones((2, 2)))
    product = jax.make_jaxpr(lambda own: packed_product(own, own))(bits).eqns[-1]
    assert product.invars[0].aval.dtype == (jnp.bfloat16 if has_bfloat16 else jnp.float32)
