"""Run suites and pack their results for the repository: python -m benchmarks.publish SUITE...

Cells are computed in results/_work, where suites share them and a stopped run resumes. A file a
cell would be mostly Parquet footers, so results/SUITE gets one file for each data set and seed.
"""

import argparse
import json
from collections import defaultdict
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measuring import RESULTS
from benchmarks.summary import write_summary
from qbench.api.progress import GridWatcher, bars
from qbench.experiment.cells import Cell
from qbench.experiment.executors import Executor
from qbench.experiment.plan import make_plan
from qbench.experiment.runner import Runner, pending_jobs
from qbench.experiment.spec import SUITES, specs_of
from qbench.experiment.store import read_results, result_files, write_table
from qbench.sampling.protocols import OF_SEVERAL_SIZES

WORK = RESULTS / "_work"


def place(row: dict[str, Any]) -> str:
    """Where a cell stands in a suite, and on which data, whichever version of its method ran."""
    params = json.loads(row["params"])
    run = params["run"] | {"version": None}
    run["changed"] = {name: params[name] for name in run["changed"] if name != "folds_by"}
    run["folds_by"] = params.get("folds_by", "rows")  # before it was a setting, rows were shuffled
    named = ("method", "encoder", "preset", "dataset", "protocol", "seed", "fold", "bag_size")
    named += ("dataset_fingerprint",)
    size = 0 if row["protocol"] in OF_SEVERAL_SIZES else row["sample_size"]
    return json.dumps([run, size, *(row[name] for name in named)], sort_keys=True)


def place_of(cell: Cell) -> str:
    split = cell.split
    more = {"params": cell.params, "dataset": split.dataset.name, "seed": split.seed}
    return place(
        vars(cell) | more | {"fold": split.fold, "dataset_fingerprint": split.dataset.fingerprint}
    )


def published_cells(name: str) -> dict[str, pa.Table]:
    table = read_results(result_files(RESULTS / name) if (RESULTS / name).exists() else [])
    cells = (table.filter(pc.field("cell_id") == own) for own in table["cell_id"].unique())
    return {place(cell.slice(0, 1).to_pylist()[0]): cell for cell in cells}


def publish(name: str, keep: bool) -> None:
    plan = make_plan(specs_of({}, SUITES / f"{name}.toml"))
    kept = published_cells(name)
    if not keep:
        current = {cell.id for cell in plan.cells}
        kept = {at: cell for at, cell in kept.items() if cell["cell_id"][0].as_py() in current}
    missing = [cell for cell in plan.cells if place_of(cell) not in kept]
    if jobs := pending_jobs(replace(plan, cells=missing), WORK, None, force=False):
        with bars() as shown:
            watcher = GridWatcher(shown, sum(len(job.cells) for job in jobs))
            for failure in Runner(WORK, Executor(), watcher, force=False).run(jobs):
                raise SystemExit(f"{failure.cell.title}: {failure.cause}")
    files = defaultdict(list)
    for cell in plan.cells:
        whole = cell.split.dataset.name.partition(": ")[0]  # of a set with several labels a row
        packed = RESULTS / name / f"{whole}-{cell.split.seed}.parquet"
        is_new = cell.path(WORK).exists()
        files[packed].append(read_results([cell.path(WORK)]) if is_new else kept[place_of(cell)])
    for packed, tables in files.items():
        write_table(pa.concat_tables(tables), packed)
    for outdated in set((RESULTS / name).rglob("*.parquet")) - set(files):
        outdated.unlink()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", help="default: all")
    parser.add_argument(
        "--keep", action="store_true", help="run only cells that no version has published"
    )
    arguments = parser.parse_args()
    for wanted in arguments.suites or sorted(path.stem for path in SUITES.glob("*.toml")):
        publish(wanted, arguments.keep)
    write_summary()
