import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import qbench

LAYERS = [
    *("cli", "api", "experiment", "reporting", "estimation", "audit", "model"),
    *("uncertainty", "methods"),
    *("nets", "solvers", "features", "sampling", "data", "files", "base"),
]


ROOT = Path(qbench.__file__).parent
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in ROOT.rglob("*.py")
}


def imported_by(module):
    """Wherever it stands: at the top, in a function, or for type checking."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom) and node.module in MODULES:
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)


def test_imports_point_down():
    def depth(module):
        order = ["__main__", *LAYERS[:-1], "metrics", "base", ""]
        return order.index([*module.split("."), ""][1])

    upward = [(a, b) for a in MODULES for b in imported_by(a) if depth(b) < depth(a)]
    assert not upward


def test_imports_make_no_circle():
    order = TopologicalSorter({name: set(imported_by(name)) - {name} for name in MODULES})
    assert len(list(order.static_order())) == len(MODULES)


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["list"], ["report", str(Path(__file__).parent / "formats/results-1")]],
)
def test_light_commands_do_not_import_jax(arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "qbench", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported and not imported & {"jax", "sklearn"}
    assert arguments != ["--help"] or not imported & {"numpy", "pandas"}
