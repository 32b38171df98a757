"""Run suites and pack their results for the repository: python -m benchmarks.publish SUITE...

Cells are computed in results/_work, where suites share them and a stopped run resumes. A file a
cell would be mostly Parquet footers, so results/SUITE gets one file for each data set and seed.
"""

import argparse
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pyarrow.compute as pc

from benchmarks.measuring import RESULTS
from qbench.experiment.plan import make_plan
from qbench.experiment.spec import specs_of
from qbench.store.files import cell_path, read_results, result_files, write_table

SUITES, WORK = Path(__file__).parent / "suites", RESULTS / "_work"


def unpack_published() -> None:
    table = read_results(result_files(RESULTS))
    for cell in table.group_by(["method", "dataset", "cell_id"]).aggregate([]).to_pylist():
        rows = table.filter(pc.field("cell_id") == cell["cell_id"])
        # A cell that several suites share is published once in each.
        samples = pc.count_distinct(rows["sample"]).as_py()
        write_table(rows.slice(0, samples), cell_path(WORK, **cell))


def publish(name: str) -> None:
    suite = SUITES / f"{name}.toml"
    run = [sys.executable, "-m", "qbench", "run", "--config", str(suite), "--out", str(WORK)]
    subprocess.run(run, check=True)
    files = defaultdict(list)
    for cell in make_plan(specs_of({}, suite)).cells:
        packed = RESULTS / name / f"{cell.split.dataset.name}-{cell.split.seed}.parquet"
        files[packed].append(cell.path(WORK))
    for packed, cells in files.items():
        write_table(read_results(cells), packed)
    for outdated in set((RESULTS / name).iterdir()) - set(files):
        outdated.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="default: all")
    parser.add_argument("--keep", action="store_true", help="run only cells not yet published")
    arguments = parser.parse_args()
    if arguments.keep:
        unpack_published()
    for wanted in arguments.suites or sorted(path.stem for path in SUITES.glob("*.toml")):
        publish(wanted)
