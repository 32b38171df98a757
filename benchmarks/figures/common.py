"""Reading results/, and writing Markdown tables."""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pandas as pd

from benchmarks.measuring import MEASUREMENTS, RESULTS
from qbench.experiment.store import read_results, result_files
from qbench.reporting.formats import markdown
from qbench.reporting.results import Results
from qbench.reporting.table import NOT_RUN, Column, Table, figure

TEXT_SETS = ("imdb", "yelp", "agnews", "20news")
GROUPED_SETS = ("semeval2016-d", "semeval2016-e", "airline-tweets")
# The neural encoder on which each set has three seeds and every pooling.
NETWORK = {"imdb": "bag", "yelp": "bag", "agnews": "lstm", "20news": "bag"}


@cache
def published(*suites: str) -> Results:
    results = Results.of(
        read_results(file for name in suites for file in result_files(RESULTS / name))
    )
    # A suite gives all its methods the same folds, so they set no row apart.
    changed = (json.loads(own).items() for own in results.cells["changed"])
    results.cells["changed"] = [
        json.dumps({k: v for k, v in own if k != "folds_by"}) for own in changed
    ]
    return results


def cells_of(results: Results, **wanted: Any) -> pd.DataFrame:
    """Under the paper's protocol and on all training rows, unless `wanted` says otherwise."""
    cells = results.cells
    for column, value in ({"protocol": "paper", "train_request": ""} | wanted).items():
        cells = cells[cells[column] == value]
    return cells


def over_seeds(cells: pd.DataFrame, value: str = "mae", **style: Any) -> str:
    means = cells.groupby("seed")[value].mean()
    spread = means.std() if means.std() > 1e-12 else None  # a guess does not vary
    return figure(means.mean(), spread, **style) or NOT_RUN


@cache
def marked(dataset: str) -> str:
    """The name, and how the local copy differs from the published set."""
    note = cells_of(published("figure5"), dataset=dataset)["data_note"].iloc[0]
    return f"{dataset} ({note.partition(':')[0]})" if note else dataset


class NotMeasuredError(Exception):
    pass


def measured(name: str) -> tuple[pd.DataFrame, str]:
    """A benchmark's rows, and a sentence on where they were measured."""
    if not (path := MEASUREMENTS / f"{name}.json").exists():
        raise NotMeasuredError(name)
    kept = json.loads(path.read_text())
    versions = ", ".join(f"{package} {number}" for package, number in kept["versions"].items())
    return pd.DataFrame(kept["rows"]), f"Measured on {kept['hardware']}, with {versions}."


def table(header: Sequence[str], rows: Iterable[Sequence[Any]], *notes: str) -> str:
    names, *columns = ([str(cell) for cell in column] for column in zip(*rows, strict=True))
    parts = [Column("", name, cells) for name, cells in zip(header[1:], columns, strict=True)]
    return markdown([Table("", header[0], names, parts, list(notes))], heading="")
