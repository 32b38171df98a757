"""Errors on real groups over those of guessing the training shares, across data sets."""

import numpy as np
import pandas as pd

from qbench.reporting.names import variant_names
from qbench.reporting.results import VARIANT
from qbench.reporting.table import Table, figure

_DECIDED_BY_THE_DATA = ("encoder", "settings", "version")  # but not the settings in "changed"


def against_guess(cells: pd.DataFrame, summary: pd.DataFrame, metric: str) -> pd.DataFrame | None:
    """For one block, by problem and variant: the ratio, and its contender's figures over sets."""
    rows = summary[(summary["protocol"] == "groups") & (summary["method"] != "uniform")]
    guess = rows[metric].where(rows["method"] == "prior").groupby("problem").transform("mean")
    rows = rows.assign(over_guess=rows[metric] / guess)[guess > 0]
    if rows["dataset"].nunique() < 2:
        return None
    compared = cells[cells["problem"].isin(rows.index.unique("problem"))]
    rows = rows.join(_contenders(compared), on="variant")
    keys = [rows["contender"], rows["dataset"]]
    with np.errstate(divide="ignore"):  # no error at all gives a mean of 0
        by_set = np.log(rows["over_guess"]).groupby(keys, observed=True).mean().unstack()
    figures = {
        "sets": by_set.count(axis=1).astype("Int64"),
        "mean_over_guess": np.exp(by_set.mean(axis=1)),
        "worst_set": by_set.idxmax(axis=1),
        "worst_over_guess": np.exp(by_set.max(axis=1)),
        "guess_wins": (by_set > 1e-12).sum(axis=1).astype("Int64"),
        "rank_over_sets": by_set.dropna().round(12).rank().mean(axis=1),
    }
    return rows[["over_guess", "contender"]].join(pd.DataFrame(figures), on="contender")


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
    return Table.of(f"{metric.upper()} over the guess's, {condition}", pd.DataFrame(texts), note)


def _contenders(cells: pd.DataFrame) -> pd.Series:
    """Each variant's name across sets, in display order.

    Texts and tables give one method other encoders and pretrained weights, and so other variants.
    Those are one contender, unless they meet on a problem.
    """
    runs = cells.drop_duplicates(["variant", "problem"])
    runs = runs.assign(contender=runs["variant"], release=runs["version"].str.partition("+")[0])
    chosen = [key for key in (*VARIANT, "changed") if key not in _DECIDED_BY_THE_DATA]
    for _, alike in runs.groupby([*chosen, "encoder", "settings", "release"]):
        if alike["problem"].is_unique:
            runs.loc[alike.index, "contender"] = alike["contender"].min()
    for _, alike in runs.groupby(chosen):
        encoders = alike.drop_duplicates("contender")["encoder"]
        if alike["problem"].is_unique and encoders.is_unique:
            joined = alike["contender"].min(), " or ".join(sorted(filter(None, encoders)))
            runs.loc[alike.index, ["contender", "encoder"]] = joined
    names = variant_names(runs, key="contender")
    in_order = pd.CategoricalDtype(list(dict.fromkeys(names.values())), ordered=True)
    return runs.groupby("variant")["contender"].first().map(names).astype(in_order)
