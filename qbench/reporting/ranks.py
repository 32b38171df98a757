"""Mean ranks over data sets. Every table, test and plot of a report takes them from here."""

import pandas as pd

from qbench.reporting.names import variant_names
from qbench.reporting.results import VARIANT
from qbench.reporting.statistics import Ranking, friedman

_DECIDED_BY_THE_DATA = ("encoder", "settings", "version")  # but not the settings in "changed"


def contenders(cells: pd.DataFrame) -> pd.DataFrame:
    """By variant, in display order: its name across sets, and the variant that stands for it.

    Texts and tables give one method other encoders and pretrained weights, and so other variants.
    Those are one contender, unless they meet on a problem.
    """
    runs = cells.drop_duplicates(["variant", "problem"])
    runs = runs.assign(leader=runs["variant"], release=runs["version"].str.partition("+")[0])
    chosen = [key for key in (*VARIANT, "changed") if key not in _DECIDED_BY_THE_DATA]
    for _, alike in runs.groupby([*chosen, "encoder", "settings", "release"]):
        if alike["problem"].is_unique:
            runs.loc[alike.index, "leader"] = alike["leader"].min()
    for _, alike in runs.groupby(chosen):
        encoders = alike.drop_duplicates("leader")["encoder"]
        if alike["problem"].is_unique and encoders.is_unique:
            joined = alike["leader"].min(), " or ".join(sorted(filter(None, encoders)))
            runs.loc[alike.index, ["leader", "encoder"]] = joined
    names = pd.Series(variant_names(runs, key="leader"), name="contender").rename_axis("leader")
    return (
        names.reset_index()
        .merge(runs[["leader", "variant"]].drop_duplicates())
        .set_index("variant")
    )


def mean_ranks(summary: pd.DataFrame, metric: str) -> pd.Series:
    """By leader."""
    return _errors_by_set(summary, metric).rank().mean(axis=1)


def ranking(summary: pd.DataFrame, metric: str) -> Ranking | None:
    return friedman(_errors_by_set(summary, metric))


def _errors_by_set(summary: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Of the contenders that ran on every problem where two met. The uniform guess is none."""
    rows = summary[summary["method"] != "uniform"].reset_index()
    rows = rows[rows.duplicated("problem", keep=False)]
    errors = rows.pivot(index="leader", columns="problem", values=metric).dropna()
    return errors.T.groupby(rows.groupby("problem")["dataset"].first()).mean().T.round(12)
