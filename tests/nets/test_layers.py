import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.spatial.distance import jensenshannon
from scipy.special import softmax

from qbench.methods.dqn.model import (
    POOLINGS,
    PoolingHead,
    jensen_shannon,
    median_pool,
    with_documents,
)
from qbench.nets.architecture import Architecture
from qbench.nets.layers import embedding_sum
from qbench.nets.losses import cross_entropy, hybrid

RNG = np.random.default_rng(0)
FEATURES = RNG.normal(size=(2, 10, 8)).astype(np.float32)


@pytest.mark.parametrize("pooling", POOLINGS)
def test_every_pooling_but_con_ignores_order(pooling):
    shape = Architecture("mlp", (8,), 3, pooling, tuplet_size=10, hidden_size=8)
    head = PoolingHead(shape, nnx.Rngs(0))
    plain, reordered = head(FEATURES, False), head(FEATURES[:, ::-1], False)
    assert np.allclose(plain, reordered, atol=1e-5) == (pooling != "con")
    assert not np.allclose(plain[0], plain[1], atol=1e-5)


@pytest.mark.parametrize("rows", [9, 10])
def test_the_median_and_its_gradient_match_a_sort(rows):
    ours, theirs = (
        jax.jit(jax.value_and_grad(lambda x, pool=pool: pool(x) @ jnp.arange(8.0)))(
            FEATURES[0, :rows]
        )
        for pool in (median_pool, lambda x: jnp.median(x, axis=0))
    )
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5)


@pytest.mark.parametrize("rows", [2, None])
def test_the_bag_sum_and_its_gradient_match_a_plain_sum(rows):
    texts = [[2, 3, 3], [1, 4], [], [5, 6, 7, 2, 8], [9]]  # the longest ends within a pass
    tokens = jnp.array([text + [0] * (5 - len(text)) for text in texts])
    forms = [
        lambda table: embedding_sum(rows, table, tokens),
        lambda table: (table[tokens] * (tokens > 1)[..., None]).sum(axis=1),
    ]
    ours, theirs = (
        jax.value_and_grad(lambda t, f=f: jnp.sin(f(t)).sum())(jnp.array(FEATURES[0]))
        for f in forms
    )
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_loss_is_the_summed_jensen_shannon_divergence():
    logits, shares = FEATURES[0, :2, :3], np.array([[0.2, 0.3, 0.5], [1, 0, 0]])
    expected = np.square(jensenshannon(shares, softmax(logits, axis=1), axis=1)).sum()
    assert jensen_shannon(logits, shares, None) == pytest.approx(expected, rel=1e-4)


def test_the_loss_with_documents_adds_their_cross_entropy_to_the_tuplets_divergence():
    posteriors = np.array([[[0.9, 0.1], [0.5, 0.5]], [[0.2, 0.8], [0.4, 0.6]]])
    labels = np.eye(2)[[[0, 0], [1, 0]]]
    tuplets = jensenshannon([[0.7, 0.3], [0.3, 0.7]], [[1, 0], [0.5, 0.5]], axis=1) ** 2
    expected = tuplets.mean() - np.log([0.9, 0.5, 0.8, 0.4]).mean()
    assert with_documents(np.log(posteriors) + 3, labels, None) == pytest.approx(expected, rel=1e-4)


def test_the_hybrid_loss_adds_the_gap_between_error_rates():
    arguments = (
        jnp.log(jnp.array([[[0.9, 0.1]], [[0.4, 0.6]]])),
        jnp.eye(2),
        jnp.ones((2, 1), bool),
    )
    assert cross_entropy(*arguments) == pytest.approx(-np.log([0.9, 0.6]).mean(), rel=1e-5)
    assert hybrid(*arguments) - cross_entropy(*arguments) == pytest.approx(0.3, rel=1e-5)
