"""Time a small comparison alone and beside other work: python -m benchmarks.busy"""

import os
import subprocess
import sys
import tempfile

from benchmarks.measuring import command, interleaved, record
from qbench.base.threads import cores

COMMAND, ROUNDS = "run --method cc,pacc,auto,dqn-z-nn --dataset digits", 2


def first_command() -> None:
    """As a new user meets it: with no results and no compiled code."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QBENCH_CACHE"] = f"{folder}/cache"
        command(*COMMAND.split(), "--out", f"{folder}/results")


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
