from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from qbench.nets import encoders, lstm
from qbench.nets.architecture import Architecture
from qbench.nets.hoisted import hoisted_lstm, scan_loop

EMBEDDING, HIDDEN, WIDTH = 6, 16, 9
ACTIVATIONS = {"tanh": jnp.tanh, "relu": jax.nn.relu}


@pytest.fixture(autouse=True)
def full_float32_products():
    with jax.default_matmul_precision("highest"):
        yield


@pytest.fixture(scope="module")
def case():
    return random_case(21, WIDTH, EMBEDDING, HIDDEN)


def random_case(documents, width, embedding, hidden):
    rng = np.random.default_rng(0)
    lengths = np.append([0, 1, width], rng.integers(1, width + 1, documents - 3))
    present = np.arange(width) < lengths[:, None]
    shapes = [(30, embedding), (embedding + hidden, 4 * hidden), (4 * hidden,)]
    spread = 1.2 / np.sqrt(hidden)
    weights = lstm.Weights(*(jnp.float32(rng.normal(0, spread, shape)) for shape in shapes))
    sequences = lstm.Sequences(
        jnp.int32(rng.integers(1, 30, present.shape) * present),
        jnp.int32(lengths),
        jnp.float32(rng.random(present.shape) * present),
        jnp.float32((rng.random((documents, embedding + hidden)) > 0.2) / 0.8),
    )
    return weights, sequences, jnp.float32(rng.normal(size=(documents, hidden)))


def flax_lstm(activation, weights, sequences):
    """The same network from Flax's own cell, differentiated by JAX."""
    cell = nnx.OptimizedLSTMCell(
        EMBEDDING, HIDDEN, activation_fn=ACTIVATIONS[activation], rngs=nnx.Rngs(0)
    )
    cell.dense_i.kernel[...], cell.dense_h.kernel[...] = jnp.split(weights.kernel, [EMBEDDING])
    cell.dense_h.bias[...] = weights.bias
    input_mask, state_mask = jnp.split(sequences.mask, [EMBEDDING], axis=1)
    memory = state = total = jnp.zeros((len(sequences.tokens), HIDDEN))
    for time in range(WIDTH):
        inputs = weights.table[sequences.tokens[:, time]] * input_mask
        (memory, state), _ = cell((memory, state * state_mask), inputs)
        total += sequences.emphasis[:, time, None] * state
    return total


def output_and_gradients(function, weights, sequences, direction):
    @jax.jit
    def both(weights):
        output, backward = jax.vjp(lambda w: function(w, sequences), weights)
        return output, *backward(direction)[0]

    return both(weights)


@pytest.mark.parametrize(("activation", "lanes"), [("tanh", 4), ("tanh", None), ("relu", 8)])
def test_without_rounding_output_and_gradients_match_flax(case, activation, lanes, monkeypatch):
    monkeypatch.setattr(lstm, "packed", jnp.asarray)
    monkeypatch.setattr(lstm, "unpacked", jnp.asarray)
    monkeypatch.setattr(lstm, "packed_product", jnp.matmul)
    ours = output_and_gradients(lambda *a: lstm.lstm(activation, lanes, *a), *case)
    theirs = output_and_gradients(lambda *a: flax_lstm(activation, *a), *case)
    for found, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(found, expected, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("lanes", [4, None])
def test_encoding_matches_flax_and_ignores_padding(case, lanes):
    weights, sequences, _ = case
    plain = sequences._replace(mask=jnp.ones_like(sequences.mask))
    padded = plain._replace(
        tokens=jnp.pad(plain.tokens, ((0, 0), (0, 7))),
        emphasis=jnp.pad(plain.emphasis, ((0, 0), (0, 7))),
    )
    encoded = lstm.encode("tanh", lanes, lstm.projected(weights), padded)
    np.testing.assert_allclose(encoded, flax_lstm("tanh", weights, plain), atol=1e-5)


def assert_near_float32(function, activation, case):
    rounded = output_and_gradients(function, *case)
    exact = output_and_gradients(partial(flax_lstm, activation), *case)
    # Rounding can flip a ReLU that is near zero, which changes a gradient outright.
    tolerance = 0.01 if activation == "tanh" else 0.07
    for found, expected in zip(rounded, exact, strict=True):
        assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_scan_along_lanes_is_right_to_bfloat16_accuracy(case, activation):
    assert_near_float32(partial(lstm.lstm, activation, 4), activation, case)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_hoisted_scan_is_right_to_bfloat16_accuracy(case, activation):
    assert_near_float32(partial(hoisted_lstm, activation, scan_loop), activation, case)


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_only_training_multiplies_in_bfloat16(platform, monkeypatch):
    monkeypatch.setattr(encoders, "platform", lambda: platform)

    def features(key):
        encoder = encoders.LstmEncoder(Architecture("lstm", (9,), 2), nnx.Rngs(0))
        return encoder(jnp.ones((4, 3), int), key)

    training, encoding = (str(jax.make_jaxpr(features)(key)) for key in (jax.random.key(0), None))
    assert "bf16" in training and "bf16" not in encoding


def test_relu_does_not_overflow_on_padding():
    weights, sequences, _ = random_case(4, 2, 1, 1)
    weights = weights._replace(kernel=jnp.full((2, 4), 100.0), bias=jnp.ones(4))
    padded = sequences._replace(
        tokens=jnp.pad(sequences.tokens, ((0, 0), (0, 30))),
        emphasis=jnp.pad(sequences.emphasis, ((0, 0), (0, 30))),
    )
    summary = jax.jit(partial(hoisted_lstm, "relu", scan_loop, weights))
    np.testing.assert_allclose(summary(padded), summary(sequences), rtol=1e-5)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_the_fused_kernel_is_right_to_bfloat16_accuracy(case, activation):
    from qbench.nets.fused import fused_lstm

    assert_near_float32(partial(fused_lstm, activation, True), activation, case)


def test_the_fused_kernel_lowers_for_a_gpu(case):
    from qbench.nets.fused import fused_lstm

    weights, sequences, _ = case
    gradient = jax.jit(jax.grad(lambda w: fused_lstm("tanh", False, w, sequences).sum()))
    try:
        text = gradient.trace(weights).lower(lowering_platforms=("cuda",)).as_text()
    except RuntimeError as error:
        if "No supported GPU" not in str(error):
            raise
        pytest.skip("this version of JAX lowers Triton kernels only where there is a GPU")
    assert "lstm_forward" in text and "lstm_backward" in text
