import gc
import os
from importlib.metadata import version
from typing import NamedTuple

import pytest
from hypothesis import settings

from qbench.cli import main

# Toy models take far longer to compile than to run.
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"
if version("jaxlib").startswith("0.10."):  # XLA aborts on a flag that it does not know
    os.environ.setdefault("XLA_FLAGS", "--xla_cpu_use_fusion_emitters=false")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers already fill the cores
os.environ["HF_HUB_OFFLINE"] = "1"
gc.set_threshold(100_000)  # tracing makes many objects

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


def pytest_collection_modifyitems(items):
    """Long tests first, so that no worker is left with one while the others idle."""
    items.sort(key=lambda item: item.path.name not in ("test_golden.py", "test_docs.py"))


@pytest.fixture(scope="session", autouse=True)
def isolated(tmp_path_factory):
    """No test sees the user's data or cache. Parallel workers share their compiled code."""
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QBENCH_CACHE", str(cache))
        for name in ("QBENCH_DATA", "COLUMNS", "FORCE_COLOR"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def optimised():
    """For tests that compute for longer than they compile."""
    import jax

    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        outcome = Outcome(stop.value.code, *capsys.readouterr())
        assert outcome.status == status, outcome.err
        return outcome

    return run


@pytest.fixture
def own_registry():
    """What a test registers is gone after it."""
    from qbench.methods.registry import METHODS
    from qbench.sampling.protocols import PROTOCOLS

    before = [(table, dict(table)) for table in (METHODS, PROTOCOLS)]
    yield
    for table, entries in before:
        table.clear()
        table.update(entries)
