"""JAX's settings, which users set for their own code by variables such as JAX_ENABLE_X64."""

import jax
import numpy as np
import pytest

import qbench
from tests import toy

pytestmark = pytest.mark.filterwarnings("ignore::qbench.QbenchWarning")
SMALL = {"embedding_size": 4, "hidden_size": 4, "epochs": 1, "tuplet_size": 4}


def test_types_and_broadcasting_change_no_network():
    def estimated():
        model = qbench.quantifier("dqn-z-med", "lstm", **SMALL).fit(*toy.texts([20, 20]))
        return model.predict(toy.texts([5, 15], 1)[0])

    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
    ):
        found = estimated()
        assert jax.numpy.zeros(1).dtype == np.float64  # the user's own code keeps its setting
    np.testing.assert_array_equal(found, estimated())


def test_the_default_device_may_be_a_name():
    with jax.default_device("cpu"):
        results = qbench.run("prior", toy.table([30, 30]), repeats=1, folds=2, out=None)
    assert set(results["device"]) == {"cpu"}
