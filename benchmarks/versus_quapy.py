"""QuaPy's errors on qbench's own test samples: python -m benchmarks.versus_quapy

`same_posteriors` gives both libraries one classifier's posteriors. `quapy_pipeline` lets QuaPy
make its own, for the comparison with the `auto` suite.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import qbench
from benchmarks import quapy_peer
from benchmarks.measuring import record, tfidf_posteriors
from qbench.experiment.cells import Cell
from qbench.experiment.plan import make_plan
from qbench.experiment.spec import Spec
from qbench.sampling.protocols import PROTOCOLS

DATASETS = "imdb,yelp,agnews,20news"
SEEDS = 3


def cells(**grid: Any) -> list[Cell]:
    return make_plan([Spec.of({"method": "prior", **grid})]).cells


def error(cell: Cell, estimate: Callable[[np.ndarray], np.ndarray], pool: np.ndarray) -> float:
    dataset, protocol = cell.split.dataset, PROTOCOLS[cell.protocol]
    drawn = protocol.draw(dataset, dataset.test, cell.split.seed, cell.sample_size, None)
    estimated = [estimate(pool[rows]) for _, samples in drawn.batches for rows in samples.indices]
    return float(qbench.metrics.mae(drawn.shares, estimated).mean())


def same_posteriors(cell: Cell) -> list[dict[str, Any]]:
    validation, pool = tfidf_posteriors(cell.split.dataset)
    return [
        {
            "dataset": cell.split.dataset.name,
            "method": name,
            "qbench": error(cell, qbench.from_posteriors(name, *validation).predict, pool),
            "quapy": error(
                cell, quapy_peer.aggregator(name, *validation, remember=True), pool.astype(float)
            ),
        }
        for name in quapy_peer.METHODS
    ]


def quapy_pipeline(same_training: list[Cell]) -> list[dict[str, Any]]:
    split = same_training[0].split
    dataset, train = split.dataset, split.dataset.train.take(split.rows()[0])
    held, pool = quapy_peer.tfidf_posteriors(
        *train[:2], dataset.test.documents, dataset.name == "imdb"
    )
    methods = {
        name: quapy_peer.aggregator(name, held, train.labels, remember=True)
        for name in quapy_peer.METHODS
    }
    return [
        {
            "dataset": dataset.name,
            "train_size": len(train.labels),
            "seed": cell.split.seed,
            **{name: error(cell, estimate, pool) for name, estimate in methods.items()},
        }
        for cell in same_training
    ]


if __name__ == "__main__":
    trainings = [cells(dataset=name, seeds=SEEDS) for name in DATASETS.split(",")]
    record(
        "same_posteriors", [row for own in trainings for row in same_posteriors(own[0])], "quapy"
    )
    trainings += [[cell] for cell in cells(dataset="agnews", seeds=SEEDS, train_size=500)]
    record("quapy_pipeline", [row for own in trainings for row in quapy_pipeline(own)], "quapy")
