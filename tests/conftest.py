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
os.environ["HF_HUB_CACHE"] = os.path.join(os.devnull, "hub")  # noqa: PTH118  # no downloaded model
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


@pytest.fixture(scope="session", autouse=True)
def default_encoders_left_out():
    """Tests have no hub, so `auto` runs as with pretrained=no unless an encoder is named.

    This does not reach other processes, which need `--set pretrained=no`.
    """
    from qbench.base.documents import kind_of
    from qbench.features import hub
    from qbench.methods.classifiers.pretrained import MayEmbed

    embeds = MayEmbed.embeds

    def embeds_unless_default(self, documents):
        model = self.model_for(documents) if kind_of(documents) == "text" else self.image_model
        is_default = model in (hub.DEFAULT_MODEL, hub.MULTILINGUAL_MODEL, hub.DEFAULT_IMAGE_MODEL)
        return not (is_default and self.pretrained == "if-affordable") and embeds(self, documents)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(MayEmbed, "embeds", embeds_unless_default)
        yield lambda own_patch: own_patch.setattr(MayEmbed, "embeds", embeds)


@pytest.fixture
def default_encoders(default_encoders_left_out, monkeypatch):
    """`auto` asks the hub for its encoders, as it does for a user."""
    default_encoders_left_out(monkeypatch)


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
    from qbench.methods.encoders import ENCODERS
    from qbench.methods.registry import METHODS
    from qbench.sampling.protocols import PROTOCOLS

    before = [(table, dict(table)) for table in (METHODS, PROTOCOLS, ENCODERS)]
    yield
    for table, entries in before:
        table.clear()
        table.update(entries)
