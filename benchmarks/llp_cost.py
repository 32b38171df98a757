"""Time llp-rf beside a supervised forest, and on more rows: python -m benchmarks.llp_cost"""

from typing import Any

import numpy as np
from sklearn.ensemble import RandomForestClassifier

import qbench
from benchmarks.measuring import interleaved, record
from qbench.data.loading import load_dataset
from qbench.sampling.bags import bag_of_row, shares_of_bags


def measure(vectors: Any, labels: np.ndarray) -> dict[str, Any]:
    bags = bag_of_row("random", labels, 16, 0)
    shares = shares_of_bags(bags, labels, 2)
    calls = {
        "llp_rf_seconds": lambda: qbench.quantifier("llp-rf").fit_bags(
            vectors, bags, shares, intervals=False
        ),
        "llp_auto_seconds": lambda: qbench.quantifier("llp-auto").fit_bags(vectors, bags, shares),
        "llp_count_seconds": lambda: qbench.quantifier("llp-count").fit_bags(
            vectors, bags, shares, intervals=False
        ),
        "forest_seconds": lambda: RandomForestClassifier(100).fit(vectors, labels),
    }
    return {"rows": len(labels), **interleaved(calls, 1)}


if __name__ == "__main__":
    train = load_dataset("basehock").train
    rows = np.arange(len(train.labels))
    record(
        "llp_cost", [measure(*train.take(np.tile(rows, n))[:2]) for n in (1, 10)], "scikit-learn"
    )
