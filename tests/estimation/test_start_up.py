import subprocess
import sys

import qbench
from tests import toy

SCRIPT = """
import sys, numpy, qbench

model = qbench.load(sys.argv[1])
model.predict(["the0 the1", "the2"])
print(sorted({"jax", "sklearn"} & set(sys.modules)))
qbench.from_posteriors("pacc", numpy.eye(2).repeat(9, 0), [0] * 9 + [1] * 9).predict(numpy.eye(2))
print(sys.modules["jax"].config.jax_compilation_cache_dir)
"""


def test_slow_libraries_load_only_where_needed_and_compiled_code_is_kept(tmp_path):
    model = qbench.quantifier("emq-drift", encoder="tfidf").fit(*toy.texts([40, 40]))
    model.save(path := tmp_path / "model.qbench")
    done = subprocess.run([sys.executable, "-c", SCRIPT, path], capture_output=True, text=True)
    loaded, folder = done.stdout.splitlines()
    assert loaded == "[]" and folder.endswith("compiled")
