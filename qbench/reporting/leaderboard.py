"""Which method is best, and by how much: the numbers of the leaderboard.

Errors on different data sets have different scales, so methods are compared by the ratio of their
errors, on the problems that both ran on. Ratios are averaged as logarithms: first over a data
set's problems, and then over the data sets, so that each data set counts once.
"""

import json
from copy import copy
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from qbench.data.catalogue import BLIND_SETS
from qbench.reporting.names import contenders, family_of, problem_names, short_names
from qbench.reporting.results import (
    BEFORE_IT_WAS_A_SETTING,
    MEASURES,
    PROBLEM,
    VARIANT,
    Results,
    over_seeds,
    whole_set,
)
from qbench.reporting.statistics import margin_of_mean, paired_test
from qbench.sampling.protocols import PROTOCOLS, SIX_KINDS

# A smaller error counts as this, or one data set with no error would decide a geometric mean.
# It is the last digit that a table shows; KLD is about the square of the other errors.
_LEAST_ERROR = 1e-4
_LEAST_KLD = 1e-6
FEW_PROBLEMS = 6  # as many as fit a screen, with a column each

Errors = TypeVar("Errors", pd.Series, pd.DataFrame)


class Lead(NamedTuple):
    """One method's error over another's. All is NaN if they ran on no problem in common."""

    ratio: float = np.nan
    lower: float = np.nan  # of the 95% interval; NaN if nothing was repeated
    upper: float = np.nan
    basis: str = ""  # what the interval is over, such as "13 data sets"
    sets: int = 0
    problems: int = 0

    @property
    def is_unclear(self) -> bool:
        return bool(self.lower <= 1 <= self.upper)


class Leaderboard:
    """The errors of each method, a *row*, on each problem, and comparisons on any of them.

    Attributes:
        problems: by problem, in display order: its first cell, with `name`, `set` and `kind`.
        main, blind: the problems that decide the order, and those that are reported apart.
        uncontested: those that are left out, since only one method ran on them.
        labels: by row, the method and the details in which its rows differ.
        left_out: the other details, each with the methods that have it.
        uniform: the row of the uniform guess, if there is one.
        own: the rows that the user ran, if published ones stand beside them.
    """

    def __init__(self, results: Results, metric: str) -> None:
        self.results = results
        self.metric = metric
        cells = _bag_sizes_as_problems(_without_moved_defaults(results.cells))
        joined = contenders(cells)
        self.cells = cells.join(joined["leader"].rename("row"), on="variant")
        names = dict(zip(joined["leader"], joined["name"], strict=True))
        self.labels, self.left_out = short_names(names)
        self.rows = self.cells.drop_duplicates("row").set_index("row").loc[list(names)]
        is_uniform = self.rows["method"] == "uniform"
        self.uniform = next(iter(self.rows.index[is_uniform]), None)
        is_published = self.rows["published"] != ""
        self.own = list(self.rows.index[~is_published & ~is_uniform & is_published.any()])

        # A problem that one method had to itself ranks nothing, so it gives way if room is short.
        methods = self.cells[self.cells["method"] != "uniform"].groupby("problem")["row"].nunique()
        is_crowded = len(methods) > FEW_PROBLEMS and methods.max() > 1
        self.uncontested = methods.index[(methods == 1) & is_crowded]
        self.problems = _described_problems(cells[~cells["problem"].isin(self.uncontested)])
        is_blind = self.problems["dataset"].isin(BLIND_SETS)
        is_apart = is_blind & ~is_blind.all()
        self.main = self.problems.index[~is_apart]
        self.blind = self.problems.index[is_apart]

        self._means = over_seeds(
            self.cells.reset_index(), ["row", "problem"], [*MEASURES, "accuracy"]
        )
        self._logs = self._logarithms(self.values(metric))
        trained = self.cells.assign(learns=self.cells["method"].map(family_of) != "guess")
        by_problem = trained.groupby(["row", "problem"])[["constant", "learns"]].all().all(axis=1)
        self.collapsed = by_problem.unstack(fill_value=False)  # rows down, problems across

    def by(self, metric: str) -> "Leaderboard":
        """The same rows, compared by another measure, on the problems that have it."""
        other = copy(self)
        other.metric = metric
        other._logs = other._logarithms(self.values(metric))
        measured = self.problems.index[other._logs.notna().any()]
        other.main = self.main.intersection(measured, sort=False)
        other.blind = self.blind.intersection(measured, sort=False)
        if other.main.empty:
            other.main, other.blind = other.blind, other.main
        return other

    def values(self, column: str) -> pd.DataFrame:
        """A measure's mean, or with `_sd` its deviation over seeds: rows down, problems across."""
        table = self._means[column].unstack()
        return table.reindex(index=self.rows.index, columns=self.problems.index)

    def overall(self) -> dict[str, pd.Index]:
        """The main problems and any blind ones, each under a description."""
        parts = {self.sets_in_words(self.main): self.main}
        if len(self.blind):
            parts[f"{self.sets_in_words(self.blind)}, blind"] = self.blind
        return parts

    def kinds(self) -> dict[str, pd.Index]:
        """The main problems, by their kind of shift."""
        return dict(self.problems.loc[self.main].groupby("kind", sort=False).groups)

    def sets_in_words(self, problems: pd.Index) -> str:
        sets = self.problems.loc[problems, "set"].unique()
        return sets[0] if len(sets) == 1 else f"{len(sets)} data sets"

    @cached_property
    def order(self) -> list[int]:
        """The rows by their error over the best's, unless the user has given an order."""
        if "place" in self.rows:
            return list(self.rows.index)
        best = self.best(self.main)
        keys = {
            "ratio": self.ratios(best, self.main).round(12),
            "is_other": self.rows.index != best,
            # For those that never met the best: the error over the least on the same problem.
            "elsewhere": self._mean_over_sets(self._logs - self._logs.min()),
        }
        return list(pd.DataFrame(keys).sort_values(list(keys)).index)

    def best(self, problems: pd.Index) -> int:
        """The row of least error, among those that ran on the most problems where two met.

        The uniform guess, and a model that collapsed to a constant, are best only if alone.
        """
        logs = self._logs[problems].dropna(how="all")
        for unfit in ([self.uniform], self.flat_rows(problems)):
            if len(kept := logs.drop(index=unfit, errors="ignore")):
                logs = kept
        if (is_contested := logs.count() > 1).any():
            logs = logs.loc[:, is_contested]
        # A guess is cheap to run everywhere, which should not make it the measure of the others.
        counts = logs.count(axis=1)
        is_guess = self.rows.loc[logs.index, "method"].map(family_of) == "guess"
        widest = logs[counts >= (counts.max() if is_guess.all() else counts[~is_guess].max())]
        shared = widest.dropna(axis=1)
        if shared.empty:  # they ran on different problems, so the first one's decide
            shared = widest.loc[:, widest.iloc[0].notna()].dropna()
        return int(self._mean_over_sets(shared).idxmin())

    def flat_rows(self, problems: pd.Index) -> pd.Index:
        """Those whose estimates stayed the same on each of these problems that they ran on."""
        ran = self._logs[problems].notna()
        has_moved = ran & ~self.collapsed.loc[ran.index, problems]
        return ran.index[ran.any(axis=1) & ~has_moved.any(axis=1)]

    def mean_error(self, row: int, problems: pd.Index) -> float:
        """The geometric mean, over those of the problems that it ran on."""
        return float(np.exp(self._mean_over_sets(self._logs.loc[[row], problems]).iloc[0]))

    def ratios(self, other: int, problems: pd.Index) -> pd.Series:
        """Each row's error over the other's, on those of the problems that both ran on."""
        return np.exp(self._mean_over_sets(self._logs[problems] - self._logs.loc[other, problems]))

    def ratios_by_set(self, other: int, problems: pd.Index) -> pd.DataFrame:
        """The same for each data set: rows down, and sets across."""
        return np.exp(self._by_set(self._logs[problems] - self._logs.loc[other, problems]))

    def lead(self, row: int, other: int, problems: pd.Index) -> Lead:
        """The row's error over the other's, with Student's interval over the data sets.

        If the problems are all of one data set, the interval is over its seeds and samples.
        """
        differences = (self._logs.loc[row, problems] - self._logs.loc[other, problems]).dropna()
        if differences.empty:
            return Lead()
        by_set = differences.groupby(self.problems["set"]).mean()
        if row == other:
            margin, basis = np.nan, ""
        elif self.problems.loc[problems, "set"].nunique() > 1:
            margin, basis = margin_of_mean(by_set), f"{len(by_set)} data sets"
        else:
            margin, basis = self._margin_in_one_set(row, other, differences.index)
        ratio, lower, upper = np.exp(by_set.mean() + np.array([0, -margin, margin]))
        return Lead(ratio, lower, upper, basis, len(by_set), len(differences))

    def _margin_in_one_set(self, row: int, other: int, problems: pd.Index) -> tuple[float, str]:
        cells = self.cells[self.cells["row"].isin([row, other])]
        cells = cells[cells["problem"].isin(problems)]
        if len(problems) == 1:
            errors = self.results.errors_by_sample(cells.assign(variant=cells["row"]), self.metric)
            test = paired_test(errors[row], errors[other])
            if test.paired_by == "seeds":
                return test.margin, f"{test.pairs} seeds and their samples"
            if test.paired_by == "samples":
                return test.margin, "the samples of one seed, without the luck of training"
        means = cells.groupby(["row", "seed", "problem"])[self.metric].mean()
        logs = self._logarithms(means)
        by_seed = (logs[row] - logs[other]).unstack().dropna().mean(axis=1)
        return margin_of_mean(by_seed), f"{len(by_seed)} seeds"

    def _logarithms(self, errors: Errors) -> Errors:
        return np.log(errors.clip(lower=_LEAST_KLD if self.metric == "kld" else _LEAST_ERROR))

    def _by_set(self, logs: pd.DataFrame) -> pd.DataFrame:
        """The mean over each data set's problems: rows down, and sets across."""
        numbers, sets = pd.factorize(self.problems.loc[logs.columns, "set"])
        is_member = np.eye(len(sets))[numbers]
        values = logs.to_numpy(float)
        with np.errstate(invalid="ignore"):  # a set that a row did not run on gives NaN
            means = (np.nan_to_num(values) @ is_member) / (~np.isnan(values) @ is_member)
        return pd.DataFrame(means, logs.index, sets)

    def _mean_over_sets(self, logs: pd.DataFrame) -> pd.Series:
        return self._by_set(logs).mean(axis=1)


def _without_moved_defaults(cells: pd.DataFrame) -> pd.DataFrame:
    """Forget a setting that all cells share, but that was a default only when some of them ran."""
    methods = cells[cells["method"].map(family_of) != "guess"]
    forms = methods[["params", "changed"]].drop_duplicates().map(json.loads).to_numpy()
    moved = set()
    for name in {name for _, changed in forms for name in changed}:
        having = [(BEFORE_IT_WAS_A_SETTING | params, changed) for params, changed in forms]
        uses = {(params[name], name in changed) for params, changed in having if name in params}
        if len(uses) == 2 and len({value for value, _ in uses}) == 1:
            moved.add(name)

    def forgetting(text: str) -> str:
        return json.dumps({k: v for k, v in json.loads(text).items() if k not in moved})

    if not moved:
        return cells
    cells = cells.assign(**{name: cells[name].map(forgetting) for name in ("changed", "settings")})
    return cells.assign(variant=cells.groupby(VARIANT).ngroup())


def _bag_sizes_as_problems(cells: pd.DataFrame) -> pd.DataFrame:
    """Smaller bags tell more, so methods meet at each bag size. One with no bags is in each."""
    sizes = cells.loc[cells["bag_size"] > 0, ["problem", "bag_size"]].drop_duplicates()
    if sizes["bag_size"].nunique() < 2:
        return cells.assign(bags_of=0)
    sizes = sizes.set_index("problem")["bag_size"].rename("bags_of")
    cells = cells.join(sizes, on="problem").fillna({"bags_of": 0}).astype({"bags_of": int})
    cells = cells[(cells["bag_size"] == 0) | (cells["bag_size"] == cells["bags_of"])]
    cells = cells.assign(bag_size=0)
    problems = cells.groupby([*PROBLEM, "bags_of"]).ngroup().to_numpy()
    return cells.assign(problem=problems, variant=cells.groupby(VARIANT).ngroup().to_numpy())


def _described_problems(cells: pd.DataFrame) -> pd.DataFrame:
    """Each problem's first cell, with its name, its data set and its kind of shift."""
    problems = cells.drop_duplicates("problem").set_index("problem", drop=False).rename_axis(None)
    places = {
        name: place for place, name in enumerate(dict.fromkeys(["paper", *SIX_KINDS, *PROTOCOLS]))
    }
    problems = problems.assign(
        name=pd.Series(problem_names(cells)),
        set=problems["dataset"].map(whole_set),
        place=problems["protocol"].map(places),
        training=pd.to_numeric(problems["train_request"], errors="coerce"),
    )
    conditions = ["place", "protocol", "training", "training_shift", "bags_of"]
    problems = problems.sort_values([*conditions, "sample_size", "dataset"])
    # A sample size is a kind of its own only where one data set was run with several.
    alike = problems.groupby([*conditions, "dataset"], dropna=False)["sample_size"]
    sizes = problems["sample_size"].where(alike.transform("nunique") > 1, 0)
    parts = pd.DataFrame(
        {
            "protocol": problems["protocol"],
            "training": [f"train {size}" if size else "" for size in problems["train_request"]],
            "shift": problems["training_shift"].str.removeprefix("label "),
            "bags": [f"bags of {size}" if size else "" for size in problems["bags_of"]],
            "size": [f"n={size}" if size else "" for size in sizes],
        }
    )
    differing = parts.loc[:, parts.nunique() > 1].to_numpy()
    said = [", ".join(filter(None, texts)) for texts in differing]
    return problems.assign(kind=[text or "default" for text in said])
