"""Errors on real groups over those of guessing the training shares, across data sets."""

import numpy as np
import pandas as pd

from qbench.reporting.measures import MEASURES
from qbench.reporting.ranks import contenders, mean_ranks
from qbench.reporting.table import Table, figure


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
