"""One row for each method on each problem: the numbers behind every table."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd

from qbench.reporting import paper
from qbench.reporting.names import contenders, family_of, problem_names, variant_names
from qbench.reporting.results import BLOCK, MEASURES, METRICS, UNIFORM, Results, over_seeds
from qbench.reporting.statistics import Paired, holm, mean_ranks, paired_test
from qbench.reporting.table import Table, figure

BASELINE_FAMILIES = ("classifier", "direct")
_DESCRIPTION = [
    *("method", "encoder", "preset", "dataset", "data_note", "protocol", "sample_size"),
    *("train_request", "train_size", "bag_size", "tuplet_size", "folds", "params"),
    *("label_noise", "hidden_class", "uncertainty", "published"),
]


def summarise(results: Results, metric: str) -> pd.DataFrame:
    """Indexed by (problem, variant). Tests, ranks and reductions are of `metric`."""
    cells = results.cells
    keys = ["problem", "variant"]
    values = [*METRICS, *UNIFORM, "accuracy", "coverage", "width", "seconds"]
    values += [name for name in MEASURES if name not in values]
    summary = cells.groupby(keys)[_DESCRIPTION].first().join(over_seeds(cells, keys, values))
    summary["cells"] = cells.groupby(keys).size()
    summary["beats_uniform"] = summary[metric] < summary[f"uniform_{metric}"] - 1e-12
    families = summary["method"].map(family_of)
    summary["is_baseline"] = families.isin(BASELINE_FAMILIES)
    best_baseline = _least(summary[metric].where(summary["is_baseline"]))
    summary["reduction"] = 1 - summary[metric] / best_baseline.where(best_baseline > 0)
    summary["collapsed"] = cells.groupby(keys)["constant"].all() & (families != "guess")
    summary["is_best"] = summary[metric] == _least(summary[metric].mask(summary["collapsed"]))
    by_block = (
        block[keys].join(contenders(block)[["leader", "contender"]], on="variant")
        for _, block in cells.groupby(BLOCK)
    )
    summary = summary.join(pd.concat(by_block).drop_duplicates().set_index(keys))
    return summary.join(_tests(results, summary, metric))


def _least(errors: pd.Series) -> pd.Series:
    return errors.groupby("problem").transform("min")


def exported(results: Results, metrics: Sequence[str], against_paper: bool) -> pd.DataFrame:
    """The summary with names in place of numbers, for CSV and JSON. The first metric is tested."""
    metric = metrics[0]
    summary = summarise(results, metric)
    problems = problem_names(results.cells)
    variants = variant_names(results.cells)
    blocks = [
        (part.cells, summary.loc[part.cells["problem"].unique()]) for part in results.blocks()
    ]
    ranks = [block["leader"].map(mean_ranks(block, metric)) for _, block in blocks]
    by_block = (against_guess(cells, block, metric) for cells, block in blocks)
    if found := [rows.drop(columns="contender") for rows in by_block if rows is not None]:
        summary = summary.join(pd.concat(found))
    shown = [key for key in product(problems, variants) if key in summary.index]
    flat = summary.assign(mean_rank=pd.concat(ranks), tested_metric=metric).loc[shown].reset_index()
    flat = flat.assign(problem=flat["problem"].map(problems), variant=flat["variant"].map(variants))
    flat["params"] = flat["params"].where(flat["method"] != "uniform")
    for name in METRICS if against_paper else ():
        pairs = zip(flat["method"], flat["dataset"], strict=True)
        flat[f"paper_{name}"] = [paper.published(*pair, name) for pair in pairs]
    unused = [f"{name}_sd" for name in (*UNIFORM, "coverage", "width", "seconds")]
    unused += UNIFORM[len(METRICS) :]
    # One measure has two names. It keeps only the one that was asked for, if either was.
    unused += ["rae", "rae_sd"] if {"rae", "rmae"} & set(metrics) else []
    unused += ["leader", "is_baseline", "train_request", "margin"]
    flat = flat.drop(columns=unused).replace({"": None})
    if "rae" in metrics:
        flat = flat.rename(columns=lambda name: name.replace("rmae", "rae"))
    return flat.replace({"bag_size": 0, "tuplet_size": 0, "sample_size": 0}, None)


def against_guess(cells: pd.DataFrame, summary: pd.DataFrame, metric: str) -> pd.DataFrame | None:
    """For one block, by problem and variant: the ratio, and its contender's figures over sets."""
    rows = summary[(summary["protocol"] == "groups") & (summary["method"] != "uniform")]
    guess = rows[metric].where(rows["method"] == "prior").groupby("problem").transform("mean")
    rows = rows.assign(over_guess=rows[metric] / guess)[guess > 0]
    if rows["dataset"].nunique() < 2:
        return None
    rows["contender"] = pd.Categorical(rows["contender"], contenders(cells)["contender"].unique())
    keys = [rows["contender"], rows["dataset"]]
    with np.errstate(divide="ignore"):  # no error at all gives a mean of 0
        by_set = np.log(rows["over_guess"]).groupby(keys, observed=True).mean().unstack()
    figures = {
        "sets": by_set.count(axis=1).astype("Int64"),
        "mean_over_guess": np.exp(by_set.mean(axis=1)),
        "worst_set": by_set.idxmax(axis=1),
        "worst_over_guess": np.exp(by_set.max(axis=1)),
        "guess_wins": (by_set > 1e-12).sum(axis=1).astype("Int64"),
    }
    found = rows[["over_guess", "contender"]].join(pd.DataFrame(figures), on="contender")
    return found.assign(rank_over_sets=rows["leader"].map(mean_ranks(summary, metric)))


def guess_table(figures: pd.DataFrame, metric: str, condition: str) -> Table:
    rows = figures.groupby("contender", observed=True).first().rename_axis("method")
    texts = {
        "sets": rows["sets"].astype(str),
        "mean": rows["mean_over_guess"].map("{:.2f}".format),
        "worst": rows["worst_over_guess"].map("{:.2f}".format),
        "worst set": rows["worst_set"],
        "guess wins": rows["guess_wins"].astype(str),
        "rank": rows["rank_over_sets"].map(lambda rank: figure(rank, digits=1)),
    }
    note = (
        "The guess is prior, the training shares. mean: geometric, over the data sets. guess wins: "
        "the sets with a ratio above 1. rank: the mean, among the methods that ran on every set."
    )
    return Table.of(
        f"{MEASURES[metric].title} over the guess's, {condition}", pd.DataFrame(texts), note
    )


def _tests(results: Results, summary: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Each variant against the best on its problem, Holm-corrected within the problem."""
    frames = []
    for problem, cells in results.cells.groupby("problem"):
        errors = results.errors_by_sample(cells, metric)
        best = summary.loc[problem, "is_best"].idxmax()
        others = [variant for variant in errors if variant != best]
        tests = pd.DataFrame(
            [paired_test(errors[variant], errors[best]) for variant in others],
            index=pd.MultiIndex.from_product([[problem], others], names=["problem", "variant"]),
            columns=Paired._fields,
        )
        for name in ("p_t", "p_wilcoxon"):
            tests[f"{name}_holm"] = holm(tests[name].to_numpy(dtype=np.float64))
        frames.append(tests)
    return pd.concat(frames)
