"""The published results that the package carries, and which of them stand beside a user's.

`suites/summary.parquet` has the mean errors of every published cell, and none of its samples.
`python -m benchmarks.summary` writes it.
"""

from collections.abc import Sequence

import pandas as pd
import pyarrow.parquet as pq

from qbench.base.notices import warn
from qbench.experiment.spec import SUITES
from qbench.reporting.names import family_of
from qbench.reporting.results import PROBLEM, Results, is_named
from qbench.reporting.summary import BASELINE_FAMILIES

SUMMARY = SUITES / "summary.parquet"
# Where several suites would serve alike, the first of these is taken.
_PREFERRED = ("standard", "real-suite", "auto", "uci-multiclass", "uci-binary", "starter")
# Another copy of a data set is shown too, though as a problem of its own.
_SAME_TASK = [key for key in PROBLEM if key != "dataset_fingerprint"]


def suites_with_results() -> list[str]:
    """Their names, with the headline suite first."""
    names = set(pq.read_table(SUMMARY, columns=["published"])["published"].to_pylist())
    return [*(name for name in _PREFERRED if name in names), *sorted(names - set(_PREFERRED))]


def published_alone(suite: str | None, patterns: Sequence[str] = ()) -> Results:
    """A suite's results on these data sets. By default, those of the first suite that has any."""
    means = pd.read_parquet(SUMMARY)
    if suite is None:
        sets = means[["published", "dataset"]].drop_duplicates().to_numpy()
        having = {name for name, own in sets if any(is_named(own, p) for p in patterns)}
        suite = next(name for name in suites_with_results() if name in having or not having)
    results = Results.of_means(means[means["published"] == suite])
    return results.on_sets(patterns) if patterns else results


def beside_published(own: Results, suite: str | None) -> Results:
    """Add the published results on the same data sets and samples, from any suite or this one."""
    added = _published_for(own.cells, [suite] if suite else suites_with_results())
    if added.empty:
        warn(
            "No published result has these data sets, protocols and sizes. To run a method as "
            "they were run, give `qbench run` a --config from `qbench list suites`."
        )
    return own.beside(added) if len(added) else own


def with_missing_baselines(own: Results) -> Results:
    """Add the published results on each problem where the user ran no baseline."""
    has_baseline = _is_baseline(own.cells).groupby(own.cells["problem"]).transform("any")
    methods = pd.read_parquet(SUMMARY, columns=["published", "method"]).drop_duplicates()
    with_baselines = set(methods.loc[_is_baseline(methods), "published"])
    suites = [name for name in suites_with_results() if name in with_baselines]
    added = _published_for(own.cells[~has_baseline], suites)
    return own.beside(added) if len(added) else own


def _is_baseline(cells: pd.DataFrame) -> pd.Series:
    return cells["method"].map(family_of).isin(BASELINE_FAMILIES)


def _published_for(cells: pd.DataFrame, suites: list[str]) -> pd.DataFrame:
    """For each of the cells' problems, the cells of the suite that is most like these runs."""
    means = pd.read_parquet(SUMMARY)
    means = means[means["dataset"].isin(cells["dataset"])]
    own = cells[cells["method"] != "uniform"]
    wanted = set(_keys(own, _SAME_TASK))
    wanted_forms = set(_keys(own, [*_SAME_TASK, "changed"]))
    offers = [
        Results.of_means(rows).cells
        for name in suites
        if len(rows := means[means["published"] == name])
    ]

    def likeness(offer: pd.DataFrame) -> tuple[int, int]:
        methods = offer[offer["method"] != "uniform"]
        forms = wanted_forms.intersection(_keys(methods, [*_SAME_TASK, "changed"]))
        return len(wanted.intersection(_keys(methods, _SAME_TASK))), len(forms)

    taken = []
    for offer in sorted(offers, key=likeness, reverse=True):  # which keeps the order of ties
        tasks = _keys(offer, _SAME_TASK)
        if len(matching := offer[[task in wanted for task in tasks]]):
            taken.append(matching)
        wanted -= set(tasks)
    return pd.concat(taken) if taken else cells[:0]


def _keys(cells: pd.DataFrame, columns: list[str]) -> list[tuple[object, ...]]:
    return list(cells[columns].itertuples(index=False, name=None))
