import subprocess
import sys

SCRIPT = """
import sys, jax, numpy
from qbench.methods.networks import training
from qbench.nets.architecture import Architecture
from qbench.nets.network import Blueprint, assemble, initial_weights

shape, key = Blueprint(Architecture("lstm", (9,), 2)), jax.random.key(0)
tokens = numpy.ones((4, 3), "int32")
jax.eval_shape(lambda: assemble(shape, initial_weights(shape, key)[0]).encoder(tokens, key))
print([name for name in sys.modules if "pallas" in name and "triton" in name])
"""


def test_an_lstm_does_not_import_the_triton_backend_which_newer_jax_lacks():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[]"
