"""What a hedge gains with groups hidden, and costs under prior shift: python -m benchmarks.hedges

Only training data is used. Tweets: auto learns from the first three fifths of the groups without
their names, and estimates the rest. Other texts: it learns from four of five folds of runs, and
meets the `paper` protocol on the fifth.
"""

from dataclasses import replace

import numpy as np

import qbench
from benchmarks.figures.common import GROUPED_SETS, TEXT_SETS
from benchmarks.measuring import record
from qbench.data.loading import load_dataset
from qbench.methods.auto.selection import shrinkage
from qbench.sampling.protocols import PROTOCOLS
from qbench.sampling.splits import fold_of_run, numbered

ROWS_A_CLASS = (1, 2, 5, 10, 20)


def measure(name: str) -> list[dict[str, object]]:
    dataset = load_dataset(name)
    whole = dataset.train
    if whole.groups is None:
        protocol, is_held = PROTOCOLS["paper"], fold_of_run(whole.labels, 5, 0) == 0
    else:
        numbers = numbered(whole.groups)
        protocol, is_held = PROTOCOLS["groups"], numbers > 0.6 * numbers.max()
        is_held &= np.bincount(numbers)[numbers] >= 10
    known, held = whole.take(np.flatnonzero(~is_held)), whole.take(np.flatnonzero(is_held))
    size = protocol.sample_size(dataset, [held.labels], None, None)
    plain = qbench.quantifier(hedge=0).fit(*known[:2])._fitted.model
    models = {"none": plain}
    models |= {
        f"hedge={k}": replace(plain, shrinkage=shrinkage(plain.validation, k)) for k in ROWS_A_CLASS
    }
    encoded, rows = plain.encode(held.documents), []
    for hedge, model in models.items():
        drawn = protocol.draw(dataset, held, 0, size, 30 if size else None)
        estimated = model.predict(encoded, drawn.batches).shares
        rows.append(
            {
                "dataset": name,
                "hedge": hedge,
                "mae": qbench.metrics.mae(drawn.shares, estimated).mean(),
            }
        )
    return rows


if __name__ == "__main__":
    record("hedges", [row for name in GROUPED_SETS + TEXT_SETS for row in measure(name)])
