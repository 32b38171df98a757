"""Time the README's first command alone and beside other work: python -m benchmarks.busy"""

import os
import re
import subprocess
import sys
import tempfile

from benchmarks.measuring import RESULTS, command, interleaved, record
from qbench.base.threads import cores

ROUNDS = 2


def first_command() -> None:
    """As a new user meets it: with no results and no compiled code."""
    readme = (RESULTS.parent / "README.md").read_text("utf-8")
    line = re.findall(r"^qbench (run .*)", readme, re.M)[0]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QBENCH_CACHE"] = f"{folder}/cache"
        command(*line.split(), "--out", f"{folder}/results")


def beside_busy_processes() -> None:
    others = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(cores())]
    try:
        first_command()
    finally:
        for process in others:
            process.kill()
            process.wait()


if __name__ == "__main__":
    calls = {"alone_seconds": first_command, "beside_seconds": beside_busy_processes}
    taken = interleaved(calls, ROUNDS)
    ratio = taken["beside_seconds"] / taken["alone_seconds"]
    record("busy", [{"others": cores(), **taken, "ratio": ratio}], "scikit-learn")
