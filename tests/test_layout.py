import ast
import subprocess
import sys
from pathlib import Path

import pytest

import qbench

LAYERS = [
    *("cli", "api", "experiment", "reporting", "store", "estimation", "uncertainty", "methods"),
    *("nets", "solvers", "features", "sampling", "data", "files", "base"),
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    above = LAYERS[: LAYERS.index(layer)]
    for path in (Path(qbench.__file__).parent / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("qbench."):
                assert node.module.split(".")[1] not in above, path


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
