"""One row for each method on each problem: the numbers behind every table."""

import numpy as np
import pandas as pd

from qbench.report import paper
from qbench.report.names import family_of, problem_names, variant_names
from qbench.report.results import METRICS, Results, over_seeds
from qbench.report.statistics import Paired, Ranking, friedman, holm, paired_test

_BASELINE_FAMILIES = ("classifier", "direct")
_DESCRIPTION = [
    *("method", "encoder", "preset", "dataset", "data_note", "protocol", "sample_size"),
    *("train_request", "train_size", "bag_size", "tuplet_size", "folds", "params"),
]


def summarise(results: Results, metric: str) -> pd.DataFrame:
    """Indexed by (problem, variant). Tests, ranks and reductions are of `metric`."""
    cells, keys = results.cells, ["problem", "variant"]
    uniform = [f"uniform_{name}" for name in METRICS]
    values = [*METRICS, *uniform, "accuracy", "coverage", "width", "seconds"]
    summary = cells.groupby(keys)[_DESCRIPTION].first().join(over_seeds(cells, keys, values))
    summary["cells"] = cells.groupby(keys).size()
    summary["beats_uniform"] = summary[metric] < summary[f"uniform_{metric}"] - 1e-12
    summary["is_baseline"] = summary["method"].map(family_of).isin(_BASELINE_FAMILIES)
    best_baseline = (
        summary[metric].where(summary["is_baseline"]).groupby("problem").transform("min")
    )
    summary["reduction"] = 1 - summary[metric] / best_baseline.where(best_baseline > 0)
    is_guess = summary["method"].map(family_of) == "guess"
    summary["collapsed"] = cells.groupby(keys)["constant"].all() & ~is_guess
    summary["is_best"] = summary[metric] == least(summary, metric)
    return summary.join(_tests(results, summary, metric))


def least(summary: pd.DataFrame, metric: str) -> pd.Series:
    """The best error on each row's problem. A model that collapsed does not compete."""
    return summary[metric].mask(summary["collapsed"]).groupby("problem").transform("min")


def mean_ranks(summary: pd.DataFrame, metric: str) -> pd.Series:
    """By variant, among the variants that ran on every problem."""
    return summary[metric].unstack("problem").dropna().rank().mean(axis=1)


def ranking(summary: pd.DataFrame, metric: str) -> Ranking | None:
    """Of the methods that ran on every problem. A data set counts once."""
    own = summary[summary["method"] != "uniform"]
    errors = own[metric].unstack("problem").dropna()
    return friedman(errors.T.groupby(own.groupby("problem")["dataset"].first()).mean().T)


def exported(results: Results, metric: str, against_paper: bool) -> pd.DataFrame:
    """The summary with names in place of numbers, for CSV and JSON."""
    summary = summarise(results, metric)
    problems, variants = problem_names(results.cells), variant_names(results.cells)
    ranks = [
        mean_ranks(block, metric).reindex(block.index, level="variant")
        for _, block in summary.groupby(["protocol", "train_request"])
    ]
    flat = summary.assign(mean_rank=pd.concat(ranks), tested_metric=metric).reset_index()
    flat = flat.sort_values(
        ["problem", "variant"],
        key=lambda own: own.map(
            {n: i for i, n in enumerate(problems if own.name == "problem" else variants)}
        ),
    )
    flat = flat.assign(problem=flat["problem"].map(problems), variant=flat["variant"].map(variants))
    flat["params"] = flat["params"].where(flat["method"] != "uniform")
    if against_paper:
        for name in METRICS:
            pairs = zip(flat["method"], flat["dataset"], strict=True)
            flat[f"paper_{name}"] = [
                paper.published(method, dataset, name) for method, dataset in pairs
            ]
    unused = flat.filter(
        regex="^(uniform_.*|coverage|width|seconds)_sd$|^is_baseline$|^train_request$"
    ).columns
    return (
        flat.drop(columns=unused)
        .replace({"": None})
        .replace({"bag_size": 0, "tuplet_size": 0, "sample_size": 0}, None)
    )


def _tests(results: Results, summary: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Each variant against the best on its problem, Holm-corrected within the problem."""
    samples = results.samples[["cell", "sample", "group", metric]].join(
        results.cells[["problem", "variant", "seed", "fold"]], on="cell"
    )
    is_group = samples["group"].notna()  # the same sample, whichever fold a seed puts it in
    samples["sample"] = samples["sample"].mask(is_group, pd.factorize(samples["group"])[0])
    samples["fold"] = samples["fold"].mask(is_group, 0)
    frames = []
    for problem, own in samples.groupby("problem"):
        errors = own.set_index(["seed", "fold", "sample", "variant"])[metric].unstack("variant")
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
