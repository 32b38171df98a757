"""How often intervals hold when a group lacks a column: python -m benchmarks.blind_spots

`auto` is fitted to a real table. In groups of test rows with shifted shares, the column on which it
rests most is then blanked in half of the rows, or in all.
"""

import numpy as np
import pandas as pd

import qbench
from benchmarks.copies import as_table
from benchmarks.measuring import record
from qbench.base.notices import muted
from qbench.data.loading import load_dataset
from qbench.sampling.samples import generator, shifted_samples

DATASETS = (
    *("uci/waveform-v1", "uci/academic-success", "uci/ctg.1"),
    *("uci/wdbc", "uci/mammographic", "uci/abalone"),
)
GROUPS, GROUP_SIZE, MOST_TRAINING_ROWS = 20, 300, 1000


def measure(name: str) -> list[dict[str, object]]:
    dataset = load_dataset(name)
    rng = generator(0, "blind spots")
    model = qbench.fit(as_table(dataset.train).head(MOST_TRAINING_ROWS))
    column = next(iter(qbench.inspect(model)["influence"]))
    indices, true = shifted_samples(
        dataset.test.labels, len(dataset.classes), GROUPS, GROUP_SIZE, rng
    )
    whole = as_table(dataset.test).iloc[indices.ravel()].drop(columns="label")
    whole["group"] = np.repeat(range(GROUPS), GROUP_SIZE)
    rows = []
    for blanked in (0, 0.5, 1):
        new = whole.assign(**{column: whole[column].mask(rng.random(len(whole)) < blanked)})
        # A column that is empty in the whole call is refused, so one more group has it filled.
        new = pd.concat([new, whole.head(GROUP_SIZE).assign(group=GROUPS)])
        found = qbench.predict(model, new, by="group").head(true.size)
        is_covered = (found["lower"] <= true.ravel()) & (true.ravel() <= found["upper"])
        rows.append(
            {
                "data": name,
                "blanked": blanked,
                "mae": np.abs(found["prevalence"] - true.ravel()).mean(),
                "coverage": is_covered.mean(),
                "width": (found["upper"] - found["lower"]).mean(),
                "flagged": (found["warnings"] != "").mean(),
            }
        )
    return rows


if __name__ == "__main__":
    with muted():
        record("blind_spots", [row for name in DATASETS for row in measure(name)])
