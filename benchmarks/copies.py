"""How often intervals hold when training rows are repeated: python -m benchmarks.copies

Each draw takes 300 training rows of a real set, repeats them in one of several ways, and runs
`auto` on samples of the set's test rows whose shares are uniform on the simplex.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import qbench
from benchmarks.measuring import record
from qbench.base.notices import muted
from qbench.data.dataset import Labelled
from qbench.data.loading import load_dataset

# Each set with `auto`'s setting `pretrained`.
DATASETS = (("uci/waveform-v1", "if-affordable"), ("agnews", "if-affordable"), ("agnews", "no"))
DRAWS, TRAINING_ROWS, SAMPLES, SAMPLE_SIZE = 12, 300, 50, 300
DESIGNS = ("once", "doubled", "uneven", "doubled, kept")


def as_table(rows: Labelled) -> pd.DataFrame:
    table = pd.DataFrame(rows.documents)
    names = ["text"] if rows.documents.ndim == 1 else [f"x{place}" for place in table]
    return table.set_axis(names, axis=1).assign(label=rows.labels)


def repeated(rows: pd.DataFrame, design: str, rng: np.random.Generator) -> pd.DataFrame:
    """Shuffle copies in among the rows. Each has an id of its own, and a text is in capitals."""
    extra = rng.integers(4, size=len(rows)) if design == "uneven" else int(design != "once")
    copies = rows.loc[rows.index.repeat(extra)]
    if "text" in rows:
        copies = copies.assign(text=copies["text"].str.upper())
    shuffled = pd.concat([rows, copies]).sample(frac=1, random_state=rng)
    return shuffled.assign(id=range(len(shuffled)))


def measure(name: str, pretrained: str, design: str) -> dict[str, object]:
    dataset = load_dataset(name)
    results = []
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        drawn = as_table(dataset.train).sample(TRAINING_ROWS, random_state=rng)
        with TemporaryDirectory() as folder, muted():
            repeated(drawn, design, rng).to_parquet(Path(folder, "train.parquet"))
            as_table(dataset.test).to_parquet(Path(folder, "test.parquet"))
            found = qbench.run(
                "auto",
                folder,
                out=None,
                seed=seed,
                protocol="upp",
                repeats=SAMPLES,
                sample_size=SAMPLE_SIZE,
                intervals=True,
                keep_copies=design.endswith("kept"),
                set={"pretrained": pretrained},
            )
        results.append(found)
    found = pd.concat(results)
    true, lower, upper = (np.stack(found[column]) for column in ("true", "lower", "upper"))
    return {
        "data": name + " without the pretrained encoder" * (pretrained == "no"),
        "design": design,
        "rows_used": found["train_size"].mean(),
        "mae": found["mae"].mean(),
        "coverage": np.mean((lower - 1e-9 <= true) & (true <= upper + 1e-9)),
    }


if __name__ == "__main__":
    record("copies", [measure(*dataset, design) for dataset in DATASETS for design in DESIGNS])
