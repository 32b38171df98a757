"""Run suites and pack their results for the repository: python -m benchmarks.publish SUITE...

Cells are computed in results/_work, where suites share them and a stopped run resumes. A file a
cell would be mostly Parquet footers, so results/SUITE gets one file for each data set and seed.
"""

import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from benchmarks.measuring import RESULTS
from qbench.experiment.plan import make_plan
from qbench.experiment.spec import specs_of
from qbench.store.files import read_results, write_table

SUITES, WORK = Path(__file__).parent / "suites", RESULTS / "_work"


def publish(name: str) -> None:
    suite = SUITES / f"{name}.toml"
    run = [sys.executable, "-m", "qbench", "run", "--config", str(suite), "--out", str(WORK)]
    subprocess.run(run, check=True)
    files = defaultdict(list)
    for cell in make_plan(specs_of({}, suite)).cells:
        files[f"{cell.split.dataset.name}-{cell.split.seed}.parquet"].append(cell.path(WORK))
    shutil.rmtree(RESULTS / name, ignore_errors=True)
    for file, cells in files.items():
        write_table(read_results(cells), RESULTS / name / file)


if __name__ == "__main__":
    for wanted in sys.argv[1:] or sorted(path.stem for path in SUITES.glob("*.toml")):
        publish(wanted)
