"""What the speed benchmarks share: timing, and keeping figures with the hardware they came from."""

import json
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import qbench
from qbench.base.disk import replacing

RESULTS = Path(__file__).resolve().parents[1] / "results"
# A rehearsal names another folder, so that it publishes nothing.
MEASUREMENTS = Path(os.environ.get("QBENCH_MEASUREMENTS", RESULTS / "_measurements"))


def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_turns(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, list[float]]:
    """Each round's seconds. The calls take turns, so a slow spell hits them alike."""
    taken = [{name: seconds(call) for name, call in calls.items()} for _ in range(rounds)]
    return {name: [own[name] for own in taken] for name in calls}


def interleaved(calls: dict[str, Callable[[], Any]], rounds: int) -> dict[str, float]:
    """The median seconds of calls that take turns."""
    return {name: statistics.median(own) for name, own in in_turns(calls, rounds).items()}


@contextmanager
def as_a_new_user() -> Iterator[None]:
    """Work in an empty folder with an empty cache. Bytecode is kept, as `pip install` keeps it."""
    if data := os.environ.get("QBENCH_DATA"):
        os.environ["QBENCH_DATA"] = str(Path(data).resolve())
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["QBENCH_CACHE"] = str(Path(folder, "cache"))
        yield


def command(*arguments: object) -> tuple[float, float]:
    """(seconds, peak memory in GB) of one qbench command."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "qbench", *map(str, arguments)], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"qbench {arguments[0]} failed")
    return time.perf_counter() - start, gigabytes(usage)


def gigabytes(usage: Any) -> float:
    """Peak memory. A child's includes its parent's, so a parent must stay small."""
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def tfidf_posteriors(dataset: Any) -> tuple[Any, Any]:
    """((validation posteriors, their labels), the test set's posteriors) of qbench's classifier."""
    model = (
        qbench.quantifier("pcc", encoder="tfidf", folds_by="rows")
        .fit(*dataset.train[:2])
        ._fitted.model
    )
    return (model.validation.rows, model.validation.labels), model.encode(
        dataset.test.documents
    ).posteriors


def lacking() -> str:
    """Models of CPU that differ in this may share one name."""
    from qbench.base.runtime import multiplies_bfloat16  # JAX would add to a child's memory

    return "" if multiplies_bfloat16() else " without bfloat16"


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{os.cpu_count()} cores of {names[0] if names else platform.processor()}{lacking()}"


def record(name: str, rows: list[dict[str, Any]], *packages: str) -> None:
    """Print the rows, and save them for the docs."""
    versions = {package: version(package) for package in ("jax", *packages)}
    text = json.dumps({"hardware": hardware(), "versions": versions, "rows": rows}, indent=1)
    print(text)
    with replacing(MEASUREMENTS / f"{name}.json") as partial:
        partial.write_text(text + "\n")
