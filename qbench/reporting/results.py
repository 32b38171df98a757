"""Stored rows as two frames, cells and samples, with names for what may be compared."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from qbench import metrics
from qbench.base.notices import InputError, listed, unknown
from qbench.data.catalogue import REAL_SUITE
from qbench.methods.settings import Settings, identifying
from qbench.reporting.names import contenders, variant_names
from qbench.sampling.protocols import OF_SEVERAL_SIZES
from qbench.sampling.samples import is_constant


class Measure(NamedTuple):
    title: str
    digits: int
    missing: str = ""  # how to get it, where a result can lack it
    is_error: bool = True  # less is better, so it can be tested and ranked


_ORDER = "is for ordered classes. Run with --ordered"
_INTERVALS = "needs a run with --intervals"
MEASURES = {
    "mae": Measure("MAE", 4),
    "rmae": Measure("RMAE", 3),
    "kld": Measure("KLD", 4),
    "nmd": Measure("NMD", 4, _ORDER),
    "rae": Measure("RAE", 3),
    "macro_nmd": Measure("macro-NMD", 4, _ORDER),
    "interval_score": Measure("interval score", 4, _INTERVALS),
    "coverage": Measure("coverage", 3, _INTERVALS, is_error=False),
    "width": Measure("width", 4, _INTERVALS, is_error=False),
}
ERRORS = [name for name, measure in MEASURES.items() if measure.is_error]
METRICS = ("mae", "rmae", "kld", "nmd")  # those that are stored, and shown by default
UNIFORM = [f"uniform_{name}" for name in ERRORS]  # the errors of guessing equal shares

# Cells are averaged only if they agree on all of these, and paired only if they agree on PROBLEM.
PROBLEM = [
    *("dataset", "dataset_fingerprint", "row_limit", "folds"),
    *("train_request", "protocol", "repeats", "sample_size"),
    *("protocol_version", "label_noise", "hidden_class"),
]
VARIANT = [
    *("method", "encoder", "preset", "settings", "tuplet_size", "bag_size", "bags", "version"),
    *("uncertainty", "published"),
]
BLOCK = ["protocol", "train_request", "training_shift"]

# What a cell did if it ran before this was a setting, where that is not the default of today.
BEFORE_IT_WAS_A_SETTING: Settings = {"folds_by": "rows"}

_PER_CELL = [
    *("cell_id", "method", "encoder", "params", "preset", "dataset", "dataset_fingerprint"),
    *("data_note", "train_size", "protocol", "seed", "fold", "sample_size", "accuracy"),
    *("bag_size", "tuplet_size", "fit_seconds", "predict_seconds", "device"),
    *("tuned", "origin", "libraries", "commit", "processor"),
]
_OF_INTERVALS = ("interval_score", "coverage", "width")
_RUN_FIELDS = [
    *("row_limit", "folds", "repeats", "bags", "version"),
    *("protocol_version", "hidden_class", "uncertainty"),
]


@dataclass(frozen=True)
class Results:
    """Results in the form that reports read.

    A cell is one method's run on one split with one seed. Cells of one *problem* met the same data
    and samples, and cells of one *variant* ran the same method with the same settings. A cell from
    the package's summary has its suite's name under `published`, and has no samples.
    """

    cells: pd.DataFrame  # indexed by cell number; "" or 0 stands for what does not apply
    samples: pd.DataFrame  # `row` points into the table
    table: pa.Table

    @classmethod
    def of(cls, table: pa.Table) -> "Results":
        """Each cell once, and a uniform guess for every set of test samples."""
        samples = _samples(table)
        firsts = samples.drop_duplicates("cell")
        cells = table.select(_PER_CELL).take(firsts["row"].to_numpy()).to_pandas()
        cells = _described(cells.set_axis(firsts["cell"].to_numpy()))
        samples = _with_macro_nmd(table, cells, samples)
        by_cell = samples.groupby("cell")[[*MEASURES, *UNIFORM]]
        cells = cells.join(by_cell.mean())
        cells = cells.assign(samples=by_cell.size(), constant=_constant(table, samples))
        # The same cell with and without intervals has the same estimates, and counts once.
        cells = cells.sort_values("coverage", kind="stable")
        cells = cells.drop_duplicates([*PROBLEM, *VARIANT, "seed", "fold"]).sort_index()
        cells, samples = _with_uniform(cells, samples[samples["cell"].isin(cells.index)])
        return cls(_numbered(cells), samples, table)

    @classmethod
    def of_means(cls, means: pd.DataFrame) -> "Results":
        """From rows that `means` gave, each with its suite's name under `published`."""
        no_samples = pd.DataFrame(columns=["cell", "row", "sample", "group", *MEASURES, *UNIFORM])
        cells = _described(means.assign(tuned=None).reset_index(drop=True))
        cells = cells.astype(dict.fromkeys(cells.select_dtypes("float32"), float))
        cells = cells.assign(rae=cells["rmae"], uniform_rae=cells["uniform_rmae"])
        cells, samples = _with_uniform(cells, no_samples.astype(float))
        return cls(_numbered(cells), samples, pa.table({}))

    def means(self) -> pd.DataFrame:
        """A row for each cell, with all that a leaderboard needs."""
        wanted = [*_PER_CELL, *MEASURES, *UNIFORM, "samples", "constant"]
        cells = self.cells.loc[self.cells["method"] != "uniform", wanted]
        return cells.drop(columns=["cell_id", "tuned", "rae", "uniform_rae"])

    def beside(self, published: pd.DataFrame) -> "Results":
        """These results, and some cells of those that `of_means` gave."""
        added = published.set_axis(np.arange(len(published)) + self.cells.index.max() + 1)
        # Only the uniform guess can be in both.
        cells = pd.concat([self.cells, added]).drop_duplicates([*PROBLEM, *VARIANT, "seed", "fold"])
        return Results(_numbered(cells), self.samples, self.table)

    def with_samples(self) -> "Results":
        return self.only(self.cells[self.cells.index.isin(self.samples["cell"])])

    def only(self, cells: pd.DataFrame) -> "Results":
        return Results(cells, self.samples[self.samples["cell"].isin(cells.index)], self.table)

    def having(self, column: str, value: int) -> "Results":
        return self.only(self.cells[self.cells[column] == value])

    def blocks(self) -> list["Results"]:
        """Those that share a protocol and a kind of training data. Methods are ranked in each."""
        return [self.only(cells) for _, cells in self.cells.groupby(BLOCK)]

    def choosing(self, wanted: Mapping[str, str]) -> "Results":
        """The methods that match these patterns, each under its new name if it has one."""
        cells = self.cells.assign(place=np.nan)
        names = variant_names(self.cells)
        row_of = cells["variant"].map(contenders(cells)["contender"])
        for place, (pattern, new) in enumerate(wanted.items()):
            full = (cells["variant"].map(names) == pattern) | (row_of == pattern)
            matches = full | cells["method"].map(partial(fnmatchcase, pat=pattern))
            if not matches.any():
                raise unknown("method in these results", pattern, cells["method"].unique())
            if new and row_of[matches].nunique() > 1:
                rows = listed(row_of[matches].unique())
                raise InputError(f"{pattern!r} is several rows, so rename one by its name: {rows}.")
            cells.loc[matches, ["shown_as", "place"]] = new, place
        return self.only(cells[cells["place"].notna()])

    def on_sets(self, patterns: Sequence[str]) -> "Results":
        """The cells on the data sets that match any of these patterns."""
        names = self.cells["dataset"].unique()
        wanted = []
        for pattern in patterns:
            if not (matches := [name for name in names if is_named(name, pattern)]):
                raise unknown("data set in these results", pattern, names)
            wanted += matches
        return self.only(self.cells[self.cells["dataset"].isin(wanted)])

    def errors_by_sample(self, cells: pd.DataFrame, metric: str) -> dict[int, np.ndarray]:
        """For cells of one problem: each variant's errors (samples, seeds), NaN where not run."""
        samples = self.samples.loc[self.samples["cell"].isin(cells.index)]
        rows = samples[["cell", "sample", "group", metric]].join(
            cells[["variant", "seed", "fold"]], on="cell"
        )
        if rows["group"].notna().all() and not rows.duplicated(["variant", "seed", "group"]).any():
            # A whole group is one sample, whichever fold a seed puts it in.
            rows = rows.assign(sample=pd.factorize(rows["group"])[0], fold=0)
        table = rows.pivot(index=["fold", "sample"], columns=["variant", "seed"], values=metric)
        seeds = np.unique(cells["seed"])
        return {
            variant: table.reindex(columns=[(variant, seed) for seed in seeds]).to_numpy(float)
            for variant in np.unique(cells["variant"])
        }

    def shares(self, rows: np.ndarray, column: str) -> np.ndarray:
        return _matrix(self.table[column].take(rows))


def whole_set(dataset: str) -> str:
    """The data set that this one is a label of, if rows have several labels, or else itself."""
    return dataset.partition(": ")[0]


def is_named(dataset: str, pattern: str) -> bool:
    """Whether `--dataset PATTERN` means this set."""
    spellings = [dataset, whole_set(dataset)]
    if dataset in REAL_SUITE:
        spellings.append(f"real/{dataset.removeprefix('real/')}")
    return any(name == pattern or fnmatchcase(name.lower(), pattern.lower()) for name in spellings)


def _numbered(cells: pd.DataFrame) -> pd.DataFrame:
    problems = cells.groupby(PROBLEM).ngroup()
    return cells.assign(problem=problems, variant=cells.groupby(VARIANT).ngroup())


def measures_named(written: Iterable[str]) -> tuple[str, ...]:
    """With the one that is tested in front: the first error, or else the interval score."""
    names = [name.strip().lower().replace("-", "_") for name in written]
    for name in (name for name in names if name not in MEASURES):
        raise unknown("metric", name, (known.replace("_", "-") for known in MEASURES))
    if spellings := [name for name in names if name in ("rae", "rmae")]:  # of one measure
        names = [spellings[0] if name in spellings else name for name in names]
    tested = next((name for name in names if name in ERRORS), "interval_score")
    return tuple(dict.fromkeys([tested, *names]))


def _matrix(lists: pa.ChunkedArray) -> np.ndarray:
    return pc.list_flatten(lists).to_numpy().reshape(len(lists), -1)


def _samples(table: pa.Table) -> pd.DataFrame:
    samples = table.select(["sample", "shift", "group", *METRICS]).to_pandas()
    samples["cell"] = table["cell_id"].combine_chunks().dictionary_encode().indices.to_numpy()
    samples["row"] = np.arange(len(samples))
    samples[[*_OF_INTERVALS, *UNIFORM, "macro_nmd", "largest"]] = np.nan
    widths = pc.list_value_length(table["true"]).to_numpy()
    sizes = table["sample_size"].to_numpy()
    has_bounds = pc.is_valid(table["lower"]).to_numpy()
    for width in np.unique(widths):
        rows = np.flatnonzero(widths == width)
        true = _matrix(table["true"].take(rows))
        guess = np.full(width, 1 / width)
        errors = [metrics.mae(true, guess), metrics.rmae(true, guess, sizes[rows])]
        errors += metrics.kld(true, guess, sizes[rows]), metrics.nmd(true, guess)
        samples.loc[rows, [f"uniform_{name}" for name in METRICS]] = np.stack(errors, axis=1)
        samples.loc[rows, "largest"] = true.max(axis=1)
        if len(rows := rows[has_bounds[rows]]):
            true, lower, upper = (_matrix(table[c].take(rows)) for c in ("true", "lower", "upper"))
            covered = (lower <= true + 1e-12) & (true <= upper + 1e-12)
            samples.loc[rows, "coverage"] = covered.mean(axis=1)
            samples.loc[rows, "width"] = (upper - lower).mean(axis=1)
            samples.loc[rows, "interval_score"] = metrics.interval_score(true, lower, upper)
            samples.loc[rows, "uniform_interval_score"] = 1  # of the interval from 0 to 1
    samples["rae"], samples["uniform_rae"] = samples["rmae"], samples["uniform_rmae"]
    samples["uniform_nmd"] = samples["uniform_nmd"].where(samples["nmd"].notna())
    return samples.drop_duplicates(["cell", "sample"])


def _with_macro_nmd(table: pa.Table, cells: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """Its bins take the samples of all folds together."""
    runs = cells.groupby([*PROBLEM, *VARIANT, "seed"]).ngroup()
    ordered = samples[samples["nmd"].notna()]
    for _, rows in ordered.groupby(ordered["cell"].map(runs))["row"]:
        true, estimated = (_matrix(table[c].take(rows.to_numpy())) for c in ("true", "estimated"))
        guess = np.full(true.shape[1], 1 / true.shape[1])
        errors = [metrics.macro_nmd(true, shares) for shares in (estimated, guess)]
        samples.loc[rows.index, ["macro_nmd", "uniform_macro_nmd"]] = np.stack(errors, axis=1)
    return samples


def _constant(table: pa.Table, samples: pd.DataFrame) -> pd.Series:
    """By cell: whether its estimates stay the same while the true shares move."""
    lists = [table[name].combine_chunks() for name in ("true", "estimated")]
    flat = [each.flatten().to_numpy() for each in lists]
    starts = lists[0].offsets.to_numpy()

    def judged(rows: np.ndarray) -> bool:
        places = starts[rows, None] + np.arange(starts[rows[0] + 1] - starts[rows[0]]) - starts[0]
        return is_constant(flat[0][places], flat[1][places])

    return samples.groupby("cell")["row"].agg(lambda rows: judged(rows.to_numpy())).astype(bool)


def _described(cells: pd.DataFrame) -> pd.DataFrame:
    """Spread `params` over columns."""

    def parts(params: str) -> dict[str, object]:
        settings = json.loads(params)
        run = settings.pop("run", {})
        changed = {name: settings[name] for name in sorted(run.get("changed", ()))}
        settings = identifying(settings, changed) if run else settings
        settings.pop("tuplet_size", None)  # it has a column
        if grid := run.get("tune"):
            settings = settings | grid
            changed = changed | {"tuned": "+".join(grid)}
        if measure := run.get("tune_for"):
            settings = settings | {"tune_for": measure}
            changed = changed | {"for": measure}
        settings |= {"development": run["development"][:6]} if "development" in run else {}
        noise = run.get("label_noise", 0.0)
        shifts = [f"label noise {noise:g}"] if noise else []
        if "hidden_class" in run:
            shifts.append("a class hidden")
        return {
            **{name: str(run.get(name) or "") for name in _RUN_FIELDS},
            "train_request": str(run.get("train_size") or ""),
            "label_noise": noise,
            "training_shift": ", ".join(shifts),
            "size_asked": run.get("sample_size", 0),
            "settings": json.dumps(settings, sort_keys=True),
            "changed": json.dumps(changed),
        }

    known = {params: parts(params) for params in cells["params"].unique()}
    cells = cells.join(pd.DataFrame.from_dict(known, orient="index"), on="params")
    for name in ("encoder", "preset", "data_note", "shown_as", "published"):
        cells[name] = cells[name].astype(object).fillna("") if name in cells else ""
    for name in ("tuned", "origin"):
        cells[name] = cells[name].astype(object).fillna("{}")
    for name in ("fold", "bag_size", "tuplet_size"):
        cells[name] = cells[name].fillna(0).astype(int)
    cells["sample_size"] = cells["sample_size"].mask(cells["protocol"].isin(OF_SEVERAL_SIZES), 0)
    cells["sample_size"] = cells["sample_size"].mask(cells["size_asked"] > 0, cells["size_asked"])
    return cells.assign(seconds=cells["fit_seconds"] + cells["predict_seconds"])


def _with_uniform(cells: pd.DataFrame, samples: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The guess is computed from the stored true shares, whether or not it was run."""
    donors = cells.drop_duplicates([*PROBLEM, "seed", "fold"])
    offset = cells.index.max() + 1
    blank = dict.fromkeys(_OF_INTERVALS, np.nan)

    def guessed(frame: pd.DataFrame) -> pd.DataFrame:
        return frame.assign(**{name: frame[f"uniform_{name}"] for name in ERRORS} | blank)

    guesses = guessed(donors).set_axis(donors.index + offset)
    guesses[["settings", "changed", "tuned", "origin"]] = "{}"
    guesses[["encoder", "preset", "bags", "version", "uncertainty", "published"]] = ""
    guesses["method"] = "uniform"
    guesses[["tuplet_size", "bag_size", "accuracy", "seconds"]] = 0, 0, np.nan, np.nan
    scored = guessed(samples[samples["cell"].isin(donors.index)])
    scored["cell"] += offset
    others = cells[cells["method"] != "uniform"]
    kept = samples[samples["cell"].isin(others.index)]
    return pd.concat([guesses, others]), pd.concat([scored, kept])


def over_seeds(cells: pd.DataFrame, keys: Sequence[str], values: Sequence[str]) -> pd.DataFrame:
    """Means over the samples of all folds, then the mean and deviation (`*_sd`) over seeds."""
    weights = cells["samples"] / cells.groupby([*keys, "seed"])["samples"].transform("mean")
    weighted = cells[list(values)].mul(weights, axis=0)
    by_seed = weighted.groupby([cells[key] for key in (*keys, "seed")]).mean().groupby(list(keys))
    return by_seed.mean().join(by_seed.std().add_suffix("_sd")).assign(seeds=by_seed.size())
