import subprocess
import sys

import pandas as pd

import qbench
from tests import toy

PREDICTING = """
import sys, numpy, qbench

qbench.load("texts.qbench").predict(["the0 the1", "the2"])
qbench.predict("table.qbench", "new.csv")
for method in ("emq", "pacc", "kdey", "dmy"):  # all that auto may choose
    model = qbench.from_posteriors(method, numpy.eye(2).repeat(9, 0), [0] * 9 + [1] * 9)
    model.predict(numpy.eye(2))
print(sorted({"jax", "sklearn"} & set(sys.modules)))
"""
COMPILING = """
import jax
from qbench.base.runtime import precise_jit

precise_jit(abs)(1.0)
print(jax.config.jax_compilation_cache_dir)
"""


def printed_by(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_predicting_on_a_small_file_imports_neither_jax_nor_scikit_learn(tmp_path):
    model = qbench.quantifier("emq-drift", encoder="tfidf").fit(*toy.texts([40, 40]))
    model.save(tmp_path / "texts.qbench")
    numbers, labels = toy.numbers([100, 100], gap=1)
    table = pd.DataFrame(numbers).add_prefix("x").assign(shop=["north", "south"] * 100)
    qbench.quantifier().fit(table, labels).save(tmp_path / "table.qbench")
    table.to_csv(tmp_path / "new.csv", index=False)
    assert printed_by(PREDICTING, tmp_path) == "[]"


def test_compiled_code_is_kept(tmp_path):
    assert printed_by(COMPILING, tmp_path).endswith("compiled")
