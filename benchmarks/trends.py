"""How well `--trend` follows a known rate over a year of small days: python -m benchmarks.trends

The scores and the fits are those of `rate_changes`.
"""

from itertools import product

import numpy as np
import pandas as pd

import qbench
from benchmarks.measuring import record
from benchmarks.rate_changes import ACCURACIES, fitted, new_rows
from qbench.base.notices import muted
from qbench.model.quantifier import Quantifier

FITS = {"strong": 15, "weak": 5}
RUNS_A_FIT = 2
DAYS = 365
ROWS_A_DAY = 20
NEAR = 14  # days between a change point and the step that it finds
STEP = "a step from 15% to 25%"
# Each gives the daily rates, from the day on which a step would be.
SHAPES = {
    STEP: lambda day: np.where(np.arange(DAYS) < day, 0.15, 0.25),
    "flat at 20%": lambda _: np.full(DAYS, 0.2),
    "a slow rise from 15% to 25%": lambda _: np.linspace(0.15, 0.25, DAYS),
}


def one_run(model: Quantifier, shape: str, accuracy: float, rng: np.random.Generator) -> dict:
    step_day = rng.integers(DAYS // 4, 3 * DAYS // 4)
    rates = SHAPES[shape](step_day)
    new = new_rows(list(rates), ROWS_A_DAY, accuracy, rng)
    trend = qbench.trend(model, new, by="date:day").query("`class` == '1'")
    points = np.flatnonzero(trend["change_point"])
    is_near = (np.abs(points - step_day) <= NEAR) & (shape == STEP)
    found = {
        "error": np.abs(trend["rate"] - rates).mean(),
        "coverage": ((trend["lower"] <= rates) & (rates <= trend["upper"])).mean(),
        "width": (trend["upper"] - trend["lower"]).mean(),
        "found": is_near.any(),
        "false": (~is_near).any(),
    }
    if shape == STEP:
        days = qbench.predict(model, new, by="date:day").query("`class` == '1'")["prevalence"]
        whole = qbench.predict(model, new).query("`class` == '1'")["prevalence"].item()
        found |= {"daily_error": np.abs(days - rates).mean(), "total_gap": abs(days.mean() - whole)}
    return found


if __name__ == "__main__":
    runs = []
    for classifier, seed in [(name, seed) for name in FITS for seed in range(FITS[name])]:
        accuracy = ACCURACIES[classifier]
        rng = np.random.default_rng(seed)
        with muted():
            model = fitted(accuracy, rng)
            for shape, _ in product(SHAPES, range(RUNS_A_FIT)):
                found = one_run(model, shape, accuracy, rng)
                runs.append({"shape": shape, "classifier": classifier} | found)
    by_case = pd.DataFrame(runs).groupby(["shape", "classifier"], sort=False)
    summary = by_case.mean().assign(runs=by_case.size(), largest_gap=by_case["total_gap"].max())
    rows = [row.dropna().to_dict() for _, row in summary.reset_index().iterrows()]
    record("trends", rows)
