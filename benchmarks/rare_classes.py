"""A class of 0.5%, with even picks and with `pick --focus`: python -m benchmarks.rare_classes

The rows are CIFAR-10's test images, with the scores of Northcutt, Athalye and Mueller (2021). A
fifth of them fit `auto`. In the rest, each class in turn is thinned out. It needs `glide-py`.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from glide.estimators import ASIMeanEstimator, PPIMeanEstimator
from ppi_py import ppi_mean_ci, ppi_mean_pointestimate
from scipy.optimize import brentq

import qbench
from benchmarks.measuring import record
from qbench.audit.focus import at_share, design_weights, first_to_come, rates_of
from qbench.audit.ppi import checked_sample
from qbench.data.downloads import local_copy
from qbench.methods.contracts import EncodedRows
from qbench.model.fitted import Fitted
from qbench.sampling.samples import generator, of_groups

SHARE = 0.005
LABELS = 400
TRAINING_ROWS = 2000
TABLES = 5  # for each class
PICKS = 6  # from each table
# The part of the class's rows that get the scores of some row of another class.
MISSED = (0.0, 0.2, 0.5)


def estimates(
    posteriors: np.ndarray,
    labels: np.ndarray,
    rare: int,
    chances_of_rare: np.ndarray,
    has_focus: bool,
    rng: np.random.Generator,
) -> Iterator[tuple[str, float, float, float]]:
    """Pick once, and yield each tool's name, estimate and bounds from those same labels."""
    n_rows = len(labels)
    rates = rates_of(chances_of_rare) if has_focus else np.ones(n_rows)
    rows = first_to_come(rng.random(n_rows), rates, LABELS)
    weights = design_weights(rates[rows], np.ones(LABELS, bool), n_rows)
    mean = posteriors.mean(axis=0)
    focus = rare if has_focus else None
    ours = checked_sample(labels[rows], posteriors[rows], mean, n_rows, weights, focus=focus).ppi()
    yield "qbench", ours.shares[rare], *ours.bounds(0.95)[:, rare]

    is_member = 1.0 * (labels[rows] == rare)
    given = is_member, chances_of_rare[rows], chances_of_rare
    bounds = np.ravel(ppi_mean_ci(*given, alpha=0.05, w=weights))
    yield "ppi_py", ppi_mean_pointestimate(*given, w=weights).item(), *bounds

    if not is_member.any():  # glide-py refuses such labels
        yield "glide-py", 0.0, 0.0, 0.0
        return
    known = np.full(n_rows, np.nan)
    known[rows] = is_member
    if has_focus:
        time = brentq(lambda each: -np.expm1(-each * rates).sum() - LABELS, 0, 1)
        theirs = ASIMeanEstimator().estimate(known, chances_of_rare, -np.expm1(-time * rates))
    else:
        theirs = PPIMeanEstimator().estimate(known, chances_of_rare)
    interval = theirs.confidence_interval
    yield "glide-py", theirs.mean, interval.lower_bound, interval.upper_bound


def trials(
    fitted: Fitted, pool: EncodedRows, labels: np.ndarray, rare: int, missed: float, table: int
) -> Iterator[dict]:
    rng = generator(0, "rare class", rare, table)
    others = np.flatnonzero(labels != rare)
    count = round(SHARE / (1 - SHARE) * len(others))
    kept = np.append(rng.choice(np.flatnonzero(labels == rare), count, replace=False), others)
    scored = kept.copy()
    scored[: round(missed * count)] = rng.choice(others, round(missed * count))
    rows = pool.take(scored)
    share = fitted.predict(rows, list(of_groups(np.zeros(len(kept), int)))).shares[0, rare]
    posteriors = rows.posteriors.astype(float)
    chances = at_share(posteriors[:, rare], max(share, 1 / len(kept)))
    true = count / len(kept)
    for picks in ("even", "--focus") * PICKS:
        found = estimates(posteriors, labels[kept], rare, chances, picks == "--focus", rng)
        for tool, estimate, *bounds in found:
            lower, upper = np.clip(bounds, 0, 1)
            yield {
                "missed": missed,
                "picks": picks,
                "tool": tool,
                "mae": abs(max(estimate, 0) - true),
                "width": upper - lower,
                "coverage": lower - 1e-9 <= true <= upper + 1e-9,
            }


def main() -> None:
    table = pd.read_parquet(local_copy("scores/cifar10-posteriors.parquet"))
    table = table.sample(frac=1, random_state=0)
    scores = [name for name in table if name != "label"]
    fitted = qbench.fit(table[:TRAINING_ROWS], score_columns=scores)._fitted
    pool = fitted.encode(table[TRAINING_ROWS:][scores].to_numpy(np.float32))
    labels = table["label"].to_numpy()[TRAINING_ROWS:]
    found = pd.DataFrame(
        row
        for missed in MISSED
        for rare in range(len(scores))
        for number in range(TABLES)
        for row in trials(fitted, pool, labels, rare, missed, number)
    )
    means = found.groupby(["missed", "picks", "tool"], sort=False).mean().round(6).reset_index()
    record("rare_classes", means.to_dict("records"), "ppi-python", "glide-py")


if __name__ == "__main__":
    main()
