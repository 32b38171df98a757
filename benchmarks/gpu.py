"""The measurements of `nox -s gpu`: python -m benchmarks.gpu [--rehearse]

It times both LSTM kernels beside cuDNN, and trains dqn-z-nn on agnews with each. A rehearsal does
so on any device, with a tiny network on made-up texts, the scan kernel alone and no PyTorch.
"""

import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import training_step
from benchmarks.figures import speed
from benchmarks.measuring import command, record
from qbench.methods.settings import Settings

TINY: Settings = {
    **{"embedding_size": 16, "hidden_size": 16},
    **{"tuplet_size": 4, "batch_size": 16, "epochs": 1},
}


def whole_run(dataset: str, settings: Settings) -> dict[str, object]:
    """Run dqn-z-nn as a user does, and return the command's time and error."""
    flags = [f"--set={name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryDirectory() as out:
        taken, _ = command("run", "--method=dqn-z-nn", "--dataset", dataset, "--out", out, *flags)
        results = pd.read_parquet(out)
    return {
        "dataset": results["dataset"][0],
        "kernel": settings["kernel"],
        "device": results["device"][0],
        "seconds": taken,
        "mae": float(results["mae"].mean()),
    }


def measure() -> None:
    if not training_step.ON_GPU or not find_spec("torch"):
        raise SystemExit(
            "This needs a GPU that JAX can use (pip install '.[cuda]'), and PyTorch. To try the "
            "steps without them, run: nox -s gpu -- --rehearse"
        )
    runs = [whole_run("agnews", {"kernel": kernel}) for kernel in training_step.kernels()]
    record("gpu_run", runs)
    record("training_step_gpu", training_step.on_real_batches(), "torch")


def rehearse() -> None:
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "made-up")
        folder.mkdir()
        for split in ("train", "test"):
            labels = rng.integers(2, size=200)
            words = rng.integers(20, size=(len(labels), 6)) + 10 * labels[:, None]
            texts = [" ".join(f"word{number}" for number in row) for row in words]
            rows = pd.DataFrame({"text": texts, "label": labels})
            rows.to_csv(folder / f"{split}.csv", index=False)
        record("gpu_run", [whole_run(str(folder), TINY | {"kernel": "scan"})])
        untrained, batches = training_step.prepared(str(folder), 1, TINY)
    steps = training_step.measure(folder.name, untrained, batches, ["scan"], has_peer=False)
    record("training_step_gpu", steps)


if __name__ == "__main__":
    if "--rehearse" in sys.argv:
        rehearse()
    else:
        measure()
    print(speed.gpu_run(), speed.gpu_step(), sep="\n")
