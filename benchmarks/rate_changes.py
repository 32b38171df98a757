"""How often `--changes` finds a change in a rate, real or not: python -m benchmarks.rate_changes

A classifier's scores are simulated, so that every run has fresh rows at a known rate. The default
method is fitted on 1,000 labelled rows, half of them in each class, and each fit serves a few runs.
"""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import qbench
from benchmarks.measuring import record
from qbench.base.notices import muted
from qbench.model.quantifier import Quantifier

FITS = 20
RUNS_A_FIT = 5
RUNS_OF_A_LONG_SERIES = 2  # which takes six times as long as another design
TRAINING_ROWS = 1000
ACCURACIES = {"strong": 0.92, "weak": 0.70}
# For each design: the grouping, each group's rate, and the rows in a group.
DESIGNS = {
    "two arms of 2,000 rows, both at 10%": ("arm", [0.1, 0.1], 2000),
    "90 days of 200 rows, all at 20%": ("date:day", [0.2] * 90, 200),
    "two arms of 2,000 rows, at 10% and 15%": ("arm", [0.1, 0.15], 2000),
    "8 days of 500 rows, at 10% and 30% by turns": ("date:day", [0.1, 0.3] * 4, 500),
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


def fitted(accuracy: float, rng: np.random.Generator) -> Quantifier:
    labels = np.arange(TRAINING_ROWS) % 2
    train = pd.DataFrame({"p_1": scores(labels, accuracy, rng), "label": labels})
    return qbench.fit(train, score_columns="p_1")


def one_run(model: Quantifier, design: str, accuracy: float, rng: np.random.Generator) -> dict:
    """Return whether any change is reported, and how many of the intervals hold the true change."""
    by, rates, size = DESIGNS[design]
    table = qbench.changes(model, new_rows(rates, size, accuracy, rng), by=by)
    # Two arms have one change, which the table gives from both sides.
    changes = table[table["class"] == "1"].tail(len(rates) - 1)
    true = np.diff(rates)
    is_covered = (changes["lower"] <= true) & (true <= changes["upper"])
    return {"found": changes["changed"].any(), "coverage": is_covered.mean()}


if __name__ == "__main__":
    runs = []
    for (classifier, accuracy), seed in product(ACCURACIES.items(), range(FITS)):
        rng = np.random.default_rng(seed)
        with muted():
            model = fitted(accuracy, rng)
            for design, (_, rates, _) in DESIGNS.items():
                for _ in range(RUNS_OF_A_LONG_SERIES if len(rates) > 10 else RUNS_A_FIT):
                    found = one_run(model, design, accuracy, rng)
                    runs.append({"design": design, "classifier": classifier} | found)
    by_case = pd.DataFrame(runs).groupby(["design", "classifier"], sort=False, as_index=False)
    summary = by_case.agg(
        runs=("found", "size"), found=("found", "sum"), coverage=("coverage", "mean")
    )
    record("rate_changes", summary.to_dict("records"))
