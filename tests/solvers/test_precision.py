"""A GPU or TPU rounds the factors of a float32 product unless the program asks it not to."""

from pathlib import Path

import jax
import numpy as np
import pytest

import qbench
from qbench.methods.dqn.model import PoolingHead, jensen_shannon, tuplet_shares
from qbench.nets.architecture import Architecture
from qbench.nets.batches import in_batches
from qbench.nets.network import Blueprint
from qbench.nets.step import Objective, initial_state, train_steps
from qbench.solvers import batching

ROWS = np.full((4, 3), 1 / 3, np.float32)
HEAD = Architecture("none", (3,), 3, "nn", hidden_size=3)
NETWORK = Blueprint(HEAD, PoolingHead)
STATE = jax.eval_shape(lambda: initial_state(NETWORK, 0))


def are_products_precise(compiled, *arguments):
    lines = compiled.__wrapped__.lower(*arguments).as_text().splitlines()
    return {"[HIGHEST, HIGHEST]" in line for line in lines if "dot_general" in line}


@pytest.mark.parametrize(
    "call",
    [
        (batching._mapped, jax.numpy.dot, True, ROWS, (ROWS,)),
        (tuplet_shares, HEAD, STATE.parameters, ROWS, np.zeros((1, 2, 1), np.int32)),
    ],
    ids=lambda call: call[0].__name__,
)
def test_estimates_ask_for_full_precision(call):
    assert are_products_precise(*call) == {True}


def test_training_keeps_the_fast_products():
    batches = in_batches(np.arange(4)[:, None], ROWS, 4)
    arguments = (
        NETWORK,
        Objective(jensen_shannon, "sgd", 0),
        STATE,
        ROWS,
        batches,
        np.ones(1),
        jax.random.key(0),
    )
    assert are_products_precise(train_steps, *arguments) == {False}


def test_no_solver_or_aggregator_compiles_at_the_default_precision():
    package = Path(qbench.__file__).parent
    paths = [*package.glob("solvers/*.py"), *package.glob("methods/aggregators/*.py")]
    plain = [path.name for path in paths if "jax.jit" in path.read_text(encoding="utf-8")]
    assert paths and not plain
