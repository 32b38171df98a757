"""Time and memory at ten times the rows and the samples: python -m benchmarks.scaling

Each run has a new process, so that the peak memory is its own.
"""

import resource
import tempfile
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.measuring import gigabytes, in_new_process, record

RUNS = [("yelp", "bag", 56_000), ("agnews", "lstm", 56_000)]
SAMPLES = 200


def write_repeated(name: str, rows: int, folder: Path) -> None:
    import numpy as np
    import pandas as pd

    from qbench.data.loading import load_dataset

    dataset = load_dataset(name)
    train = dataset.train.take(
        np.resize(np.random.default_rng(0).permutation(len(dataset.train.labels)), rows)
    )
    for split, (texts, labels, _) in {"train": train, "test": dataset.test}.items():
        pd.DataFrame({"text": texts, "label": labels}).to_parquet(folder / f"{split}.parquet")


def run(folder: Path, encoder: str) -> dict[str, float]:
    from qbench.experiment.cells import Epoch, Finished
    from qbench.experiment.plan import make_plan
    from qbench.experiment.runner import pending_jobs
    from qbench.experiment.spec import Spec
    from qbench.experiment.work import run_job

    grid = {"method": "dqn-z-nn", "dataset": str(folder), "encoder": encoder, "set": {"epochs": 2}}
    # The first epoch and the first cell include compiling, and are not used.
    specs = [Spec.of(grid | {"protocol": "upp", "repeats": n}) for n in (1, SAMPLES, 10 * SAMPLES)]
    times: list[tuple[type, float]] = []
    (job,) = pending_jobs(make_plan(specs), folder / "out", None, False)
    run_job(job, lambda event: times.append((type(event), perf_counter())))
    epochs, cells = ([at for kind, at in times if kind is wanted] for wanted in (Epoch, Finished))
    return {
        "epoch_seconds": epochs[1] - epochs[0],
        "samples": SAMPLES,
        "samples_seconds": cells[1] - cells[0],
        "ten_times_samples_seconds": cells[2] - cells[1],
        "peak_gb": gigabytes(resource.getrusage(resource.RUSAGE_SELF)),
    }


def measure(name: str, encoder: str, rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_repeated, name, rows, Path(folder))
        return {"dataset": name, "encoder": encoder, "rows": rows} | in_new_process(
            run, Path(folder), encoder
        )


if __name__ == "__main__":
    record(
        "scaling",
        [measure(name, encoder, n * rows) for name, encoder, rows in RUNS for n in (1, 10)],
    )
