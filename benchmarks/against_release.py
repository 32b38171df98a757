"""`auto` beside that of an earlier commit: python -m benchmarks.against_release CHECKOUT

The two take turns in new processes, with groups hidden in training. Embed the texts with
both beforehand, as a first run does.
"""

import os
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.measuring import RESULTS, command, in_new_process, record
from benchmarks.mixed_tables import write_adult

Sides = dict[str, Path]


def write_set(name: str, folder: Path) -> None:
    from qbench.data.downloads import local_copy

    for part, withheld in {"train": "group", "test": "label"}.items():
        table = pd.read_parquet(local_copy(f"{name}/{part}.parquet"))
        table.drop(columns=withheld).to_parquet(folder / f"{part}.parquet")


def real_sets() -> list[str]:
    from qbench.data.catalogue import REAL_SUITE

    return list(REAL_SUITE)


def timed(sides: Sides, data: str, train: Path, new: Path, *flags: str) -> list[dict]:
    rows = []
    for side, checkout in sides.items():
        os.environ["PYTHONPATH"], model = str(checkout), f"{side}.qbench"
        fit, _ = command("fit", train, "--model", model)
        predict, peak = command("predict", model, new, *flags, "--output", f"{side}.csv")
        rows.append({"data": data, "side": side, "fit": fit, "predict": predict, "peak_gb": peak})
    return rows


def measure(sides: Sides, folder: Path) -> list[dict]:
    rows = []
    for name in in_new_process(real_sets):
        in_new_process(write_set, name, folder)
        files = folder / "train.parquet", folder / "test.parquet"
        rows += timed(sides, name, *files, "--by", "group")
    for size in (5000, 1_000_000):
        in_new_process(write_adult, folder / f"{size}.csv", size, 1)
    return rows + timed(sides, "a million rows", folder / "5000.csv", folder / "1000000.csv")


if __name__ == "__main__":
    checkouts = {"release": Path(sys.argv[1]).resolve(), "now": RESULTS.parent}
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # or `python -m qbench` would find this checkout first
        record("against_release", measure(checkouts, Path(scratch)))
