"""How often `--changes` finds a change in a rate, real or not: python -m benchmarks.rate_changes

A classifier's scores are simulated, so that every run has fresh rows at a known rate. Each run fits
the default method on 1,000 labelled rows, half of them in each class.
"""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import qbench
from benchmarks.measuring import record
from qbench.base.notices import muted

RUNS, TRAINING_ROWS = 100, 1000
ACCURACIES = {"strong": 0.92, "weak": 0.70}
# For each design: the grouping, each group's rate, and the rows in a group.
DESIGNS = {
    "two arms of 2,000 rows, both at 10%": ("arm", [0.1, 0.1], 2000),
    "90 days of 200 rows, all at 20%": ("date:day", [0.2] * 90, 200),
    "two arms of 2,000 rows, at 10% and 15%": ("arm", [0.1, 0.15], 2000),
}


def scores(labels: np.ndarray, accuracy: float, rng: np.random.Generator) -> np.ndarray:
    """Return the true posteriors of two balanced normal classes that allow this accuracy."""
    distance = 2 * ndtri(accuracy)
    return expit(distance * rng.normal(distance * (labels - 0.5)))


def new_rows(
    rates: list[float], size: int, accuracy: float, rng: np.random.Generator
) -> pd.DataFrame:
    group = np.repeat(np.arange(len(rates)), size)
    labels = rng.random(len(group)) < np.array(rates)[group]
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(group, "D")
    return pd.DataFrame({"p_1": scores(labels, accuracy, rng), "arm": group, "date": dates})


def finds_changes(accuracy: float, seed: int) -> list[bool]:
    """Return whether one run reports any change, for each design."""
    rng = np.random.default_rng(seed)
    labels = np.arange(TRAINING_ROWS) % 2
    train = pd.DataFrame({"p_1": scores(labels, accuracy, rng), "label": labels})
    with muted():
        model = qbench.fit(train, score_columns="p_1")
        tables = [
            qbench.changes(model, new_rows(rates, size, accuracy, rng), by=by)
            for by, rates, size in DESIGNS.values()
        ]
    return [table["changed"].any() for table in tables]


if __name__ == "__main__":
    rows = []
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool:
        for classifier, accuracy in ACCURACIES.items():
            counts = np.sum(list(pool.map(partial(finds_changes, accuracy), range(RUNS))), axis=0)
            rows += [
                {"design": design, "classifier": classifier, "runs": RUNS, "found": int(count)}
                for design, count in zip(DESIGNS, counts, strict=True)
            ]
    record("rate_changes", rows)
