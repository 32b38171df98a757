"""Which rows to pick, and how true `pick`'s forecast is: python -m benchmarks.picks [FOLDER]

FOLDER is that of `benchmarks.pooled_audits`. `picks_by_doubt` sets even picks against picks whose
chances follow the model's doubt. `forecasts` sets the forecast width against the real one.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.measuring import record
from benchmarks.pooled_audits import (
    LEVEL,
    USUAL,
    Groups,
    RealSet,
    Trial,
    audited,
    pooled_scores,
    real_sets,
    separate_scores,
)
from qbench.audit.focus import design_weights, first_to_come
from qbench.audit.forecast import PlannedGroup, forecast, typical_half_width
from qbench.audit.pooling import group_features
from qbench.audit.ppi import checked_sample
from qbench.sampling.samples import generator

PICKS = 20
# A row's rate is its doubt, 1 - Σ posterior², to a power; and a part is spread evenly.
RULES = {"even": (0, 1.0), "root of doubt": (0.5, 0.2), "square of doubt": (2, 0.05)}


def by_doubt(groups: Groups, power: float, even: float, rng: np.random.Generator) -> Trial:
    samples = {}
    for group, (scores, labels) in enumerate(zip(groups.scores, groups.labels, strict=True)):
        doubt = (1 - np.square(scores).sum(axis=1)).clip(1e-6) ** power
        rates = (1 - even) * doubt / doubt.mean() + even
        rows = first_to_come(rng.random(len(rates)), rates, USUAL)
        weights = design_weights(rates[rows], np.ones(len(rows), bool), len(rates))
        mean = scores.mean(axis=0)
        samples[group] = checked_sample(labels[rows], scores[rows], mean, len(rates), weights)
    return Trial(groups, samples, np.s_[:])


def picks_by_doubt(name: str, data: RealSet) -> Iterator[dict]:
    for rule, (power, even) in RULES.items():
        rng = generator(0, "picks by doubt")
        trials = []
        for _ in range(PICKS):
            trial = by_doubt(data.whole, power, even, rng)
            trials.append(pooled_scores(trial, trial.pooled()) | separate_scores(trial))
        yield {"data": name, "rule": rule, **pd.DataFrame(trials).mean().round(5)}


def forecasts(name: str, data: RealSet) -> dict:
    groups = data.whole
    rng = generator(0, "forecasts")
    planned = []
    for scores, by_model in zip(groups.scores, groups.by_model, strict=True):
        rows = rng.permutation(len(scores))[:USUAL]
        weights = np.full(len(rows), len(scores) / len(rows))
        planned.append(PlannedGroup(scores, by_model, rows, weights))
    names = pd.DataFrame({"group": range(len(planned))})
    patterns = group_features(names, 0 if groups.is_in_time else None)
    usual = forecast(planned, patterns, None, rng)
    trials = (audited(groups, USUAL, rng) for _ in range(PICKS))
    real = np.array([typical_half_width(trial.pooled().bounds(LEVEL)) for trial in trials])
    return {"data": name, "forecast": round(usual, 5), "real": round(np.median(real), 5)}


def main(sets: dict[str, RealSet]) -> None:
    record("picks_by_doubt", [row for each in sets.items() for row in picks_by_doubt(*each)])
    record("forecasts", [forecasts(*each) for each in sets.items()])


if __name__ == "__main__":
    main(real_sets())
