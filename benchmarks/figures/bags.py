"""Learning from label proportions."""

import pandas as pd

from benchmarks.figures.common import cells_of, published, table
from qbench.methods.registry import METHODS
from qbench.reporting.results import over_seeds
from qbench.reporting.table import figure


def bag_accuracy() -> str:
    cells = published("bag-size").cells.query("method != 'uniform'")
    means = 100 * cells.groupby(["dataset", "method", "bag_size"])["accuracy"].mean()
    methods = [name for name in METHODS if METHODS[name].from_bags and name in set(cells["method"])]

    def cell(name: str, method: str) -> str:
        own = [means.get((name, method, size)) for size in (4, 16, 64)]
        return " / ".join(f"{value:.1f}" for value in own if pd.notna(value))

    lines = [
        [name, f"{means[name, 'forest', 0]:.1f}", *(cell(name, method) for method in methods)]
        for name in cells["dataset"].unique()
    ]
    return table(["bags of 4 / 16 / 64", "forest", *methods], lines)


def large_bags() -> str:
    cells = cells_of(published("real-bags")).query("method != 'uniform'")
    names = cells["method"].replace(
        {"pcc": "logistic regression, on labels", "forest": "forest, on labels"}
    )
    names = names.where(cells["changed"] == "{}", names + ", started from llp-count")
    means = cells.groupby([names, "dataset", "bag_size"])["accuracy"].mean()
    columns = [(name, size) for name in ("pcmac", "imdb") for size in (16, 64)]

    def entry(method: str, name: str, size: int) -> str:
        return figure(means.get((method, name, size), means.get((method, name, 0))), None, 1, 100)

    lines = [[method, *(entry(method, *own) for own in columns)] for method in sorted(set(names))]
    return table(["accuracy, %", *(f"{name}, bags of {size}" for name, size in columns)], lines)


def real_bags() -> str:
    cells = cells_of(published("real-bags"), protocol="groups").query("method != 'uniform'")
    means = over_seeds(cells, ["dataset", "method"], ["mae", "kld", "coverage", "width"])
    lines = [
        [
            "{1} on {0}".format(*r.Index),
            f"{r.mae:.3f}",
            f"{r.kld:.3f}",
            f"{r.coverage:.1%}",
            f"{r.width:.2f}",
        ]
        for r in means.itertuples()
    ]
    return table(["new groups", "MAE", "KLD", "coverage of 95% intervals", "width"], lines)


TABLES = [bag_accuracy, large_bags, real_bags]
