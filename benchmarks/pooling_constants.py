"""Fit and ablate the constants of pooled audits: python -m benchmarks.pooling_constants [FOLDER]

FOLDER is that of `benchmarks.pooled_audits`. The fit tries one constant at a time, from the middle
of its candidates. It lowers the error and the interval score alike, while intervals must cover as
`AIMS` says. Each set is then scored with the constants that the other sets chose.
"""

from collections.abc import Callable, Iterable
from functools import cache

import numpy as np
import pandas as pd

from benchmarks.measuring import record
from benchmarks.pooled_audits import DESIGNS, RealSet, pooled_scores, real_sets
from qbench.audit.pooling import FITTED, Constants
from qbench.sampling.samples import generator

CANDIDATES = {
    "gap_variance": (0.04, 0.08, 0.16),
    "shrinkage": (2.0, 3.0, 4.0),
    # With less, five picks in ten do not open the interval to 0.6 where the pool says a fifth.
    "odd_chance": (0.05, 0.1),
}
# The value that takes each constant's part out of the model. A variance of 1 says nothing of gaps.
ABLATIONS = dict.fromkeys(Constants._fields, 0.0) | {"gap_variance": 1.0}
PICKS = {"10": 6, "few": 12, "unchecked": 4, "odd": 6, "half odd": 10}
# The odd groups are made up, so they count only through their coverage.
ODD = ["odd", "half odd"]
AIMS = pd.Series({"10": 0.95, "few": 0.95, "unchecked": 0.95, "odd": 0.9, "half odd": 0.8})
ROUNDS = 2

# Gives one set's scores under some constants, with a row for each design.
Scorer = Callable[[str, Constants], pd.DataFrame]


def scorer_of(sets: dict[str, RealSet]) -> Scorer:
    """All constants meet the same picks, which are not those of `benchmarks.pooled_audits`."""
    rng = generator(0, "picks for constants")
    designs = [design for design, count in PICKS.items() for _ in range(count)]
    trials = {name: [DESIGNS[design](sets[name], rng) for design in designs] for name in sets}

    @cache
    def scores(name: str, constants: Constants) -> pd.DataFrame:
        rows = [pooled_scores(trial, trial.pooled(constants)) for trial in trials[name]]
        return pd.DataFrame(rows, designs).groupby(level=0).mean()

    return scores


def fit(scores: Scorer, names: list[str]) -> Constants:
    def loss(constants: Constants) -> tuple[float, float]:
        found = pd.concat([scores(name, constants) for name in names])
        shortfall = (AIMS - found["coverage"].groupby(level=0).mean()).clip(lower=0).sum()
        return shortfall, np.log(found.drop(ODD)[["pooled", "score"]]).to_numpy().mean()

    best = Constants(
        **{name: values[(len(values) - 1) // 2] for name, values in CANDIDATES.items()}
    )
    for name in list(CANDIDATES) * ROUNDS:
        best = min((best._replace(**{name: value}) for value in CANDIDATES[name]), key=loss)
    return best


def rows_of(variant: str, scores: Scorer, by_set: dict[str, Constants]) -> Iterable[dict]:
    for name, constants in by_set.items():
        found = scores(name, constants).round(5)
        usual = found.drop(ODD)
        yield {
            "variant": variant,
            "data": name,
            **constants._asdict(),
            "error": np.exp(np.log(usual["pooled"] / usual["model"]).mean()).round(5),
            "score": np.exp(np.log(usual["score"]).mean()).round(5),
            "error_with_10": round(found.at["10", "pooled"] / found.at["10", "model"], 5),
            "coverage": usual["coverage"].mean().round(5),
            "odd_coverage": found.at["odd", "coverage"],
            "half_odd_coverage": found.at["half odd", "coverage"],
        }


def main(sets: dict[str, RealSet]) -> None:
    scores = scorer_of(sets)
    best = fit(scores, list(sets))
    if best != FITTED:
        print(f"qbench/audit/pooling.py should have {best}.")
    left_out = {name: fit(scores, [other for other in sets if other != name]) for name in sets}
    rows = [*rows_of("fitted", scores, dict.fromkeys(sets, best))]
    rows += rows_of("left out", scores, left_out)
    for name, value in ABLATIONS.items():
        rows += rows_of(name, scores, dict.fromkeys(sets, best._replace(**{name: value})))
    record("pooling_constants", rows)


if __name__ == "__main__":
    main(real_sets())
