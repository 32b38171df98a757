"""Error by how far a sample is shifted."""

import pandas as pd

from qbench.report.names import problem_names, variant_names
from qbench.report.results import Results
from qbench.report.table import Column, Table, figure
from qbench.sampling.protocols import PROTOCOLS

_MOST_METHODS_ACROSS = 4


def errors_by_shift(results: Results, metric: str) -> pd.DataFrame:
    """For one problem: levels down, with the axis's name on the index, and variants across."""
    samples, first = results.samples, results.cells.iloc[0]
    if samples["shift"].isna().any():
        name, levels = "largest share", samples["largest"]
    else:
        n_classes = results.shares(samples["row"].to_numpy()[:1], "true").shape[1]
        by_skew = PROTOCOLS[first["protocol"]].shifts_by_skew(n_classes)
        name, levels = "Zipf skew" if by_skew else "positive share", samples["shift"]
    variants = samples["cell"].map(results.cells["variant"])
    means = (
        samples[metric].groupby([(levels + 1e-9).round(1).rename(name), variants]).mean().unstack()
    )
    names = variant_names(results.cells)
    return means[list(names)].rename(columns=names)


def shift_tables(results: Results) -> list[Table]:
    tables = []
    for problem, name in problem_names(results.cells).items():
        errors = errors_by_shift(
            results.only(results.cells[results.cells["problem"] == problem]), "mae"
        )
        columns = [Column("", method, [figure(v) for v in errors[method]]) for method in errors]
        levels = [f"{level:.1f}" for level in errors.index]
        table = Table(
            f"MAE on {name}, by {errors.index.name}", str(errors.index.name), levels, columns
        )
        tables.append(table.transposed("method") if len(columns) > _MOST_METHODS_ACROSS else table)
    return tables
