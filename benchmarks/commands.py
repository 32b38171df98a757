"""Time whole commands, with their peak memory: python -m benchmarks.commands"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import command, in_new_process, interleaved, record

MILLION = 1_000_000


def write_inputs() -> None:
    """500 labelled titles, a million dated ones, and a million made-up results in 10,000 cells."""
    import numpy as np
    import pandas as pd

    from qbench.data.loading import load_dataset
    from qbench.experiment.store import cell_table, write_table

    dataset = load_dataset("agnews")
    labelled = pd.DataFrame({"text": dataset.train.documents, "label": dataset.train.labels})
    labelled.sample(500, random_state=0).to_csv("labelled.csv", index=False)
    days = np.datetime64("2024-01-01") + np.arange(MILLION) % 366
    pd.DataFrame({"date": days, "text": np.resize(dataset.test.documents, MILLION)}).to_csv(
        "new.csv", index=False
    )
    rng = np.random.default_rng(0)
    common = {"params": "{}", "dataset_fingerprint": "", "protocol": "upp", "sample_size": 1000}
    common |= {
        "classes": dataset.classes,
        "train_size": 500,
        "fit_seconds": 1,
        "predict_seconds": 1,
    }
    for number in range(MILLION // 100):
        own = {
            "method": f"m{number % 25}",
            "dataset": f"d{number // 25 % 8}",
            "seed": number // 200,
        }
        by_sample = {name: rng.dirichlet(np.ones(4), 100) for name in ("true", "estimated")}
        by_sample |= {name: rng.random(100) for name in ("mae", "rmae", "kld")}
        cell = cell_table(common | own | {"cell_id": str(number)}, by_sample)
        write_table(cell, Path(f"many/{number}.parquet"))


def python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)


def measure() -> list[dict[str, object]]:
    starts = {
        "qbench --help": partial(python, "-m", "qbench", "--help"),
        'python -c "import jax"': partial(python, "-c", "import jax"),
    }
    rows: list[dict[str, object]] = [
        {"what": what, "seconds": taken, "peak_gb": None}
        for what, taken in interleaved(starts, 9).items()
    ]
    lines = {
        "run dqn-z-nn on digits": "run --method dqn-z-nn --dataset digits",
        "run dqn-z-nn on agnews": "run --method dqn-z-nn --dataset agnews",
        "the same, finished already": "run --method dqn-z-nn --dataset agnews",
        "run readme on imdb": "run --method readme --dataset imdb",
        "report on a million rows": "report many",
        "fit auto on 500 titles": "fit labelled.csv --model auto",
        "predict a million titles by month": "predict auto new.csv --by date:month",
    }
    for what, line in lines.items():
        taken, peak = command(*line.split())
        rows.append({"what": what, "seconds": taken, "peak_gb": peak})
    return rows


if __name__ == "__main__":
    if data := os.environ.get("QBENCH_DATA"):
        os.environ["QBENCH_DATA"] = str(Path(data).resolve())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        in_new_process(write_inputs)
        record("commands", measure())
