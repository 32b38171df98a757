"""Error by how far a sample is shifted."""

import pandas as pd

from qbench.reporting.names import problem_names, variant_names
from qbench.reporting.results import Results
from qbench.reporting.table import Table, figure
from qbench.sampling.protocols import PROTOCOLS, Protocol

_MOST_ACROSS = 4  # more methods go down


def errors_by_shift(results: Results, metric: str) -> pd.DataFrame:
    """For one problem: levels down, with the axis's name on the index, and variants across."""
    samples, first = results.samples, results.cells.iloc[0]
    if first["hidden_class"]:
        name, levels = "hidden share", samples["shift"]
    elif samples["shift"].isna().any():
        name, levels = "largest share", samples["largest"]
    else:
        n_classes = results.shares(samples["row"].to_numpy()[:1], "true").shape[1]
        by_skew = PROTOCOLS.get(first["protocol"], Protocol()).shifts_by_skew(n_classes)
        name, levels = "Zipf skew" if by_skew else "positive share", samples["shift"]
    variants = samples["cell"].map(results.cells["variant"])
    rounded = (levels + 1e-9).round(1).rename(name)
    means = samples[metric].groupby([rounded, variants]).mean().unstack()
    return means[list(variant_names(results.cells))]


def shift_tables(results: Results) -> list[Table]:
    tables = []
    for problem, name in problem_names(results.cells).items():
        part = results.having("problem", problem)
        errors = errors_by_shift(part, "mae").rename(columns=variant_names(part.cells)).map(figure)
        title = f"MAE on {name}, by {errors.index.name}"
        errors = errors.rename(index="{:.1f}".format).rename_axis(columns="method")
        tables.append(Table.of(title, errors.T if errors.shape[1] > _MOST_ACROSS else errors))
    return tables
