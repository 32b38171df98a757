"""The output of `predict`, as a terminal's table, as CSV or JSON, and as a LeQua submission."""

import numpy as np
import pandas as pd
from rich.text import Text

from qbench.estimation.estimate import Estimate
from qbench.estimation.measures import MEAN, Measures
from qbench.reporting.formats import spreadsheet_safe, terminal
from qbench.reporting.table import Column, Table, figure

DATA_FORMATS = {".csv": "csv", ".json": "json"}
OUTPUT_FORMATS = DATA_FORMATS | {".html": "html", ".htm": "html"}


def shown_measures(
    estimate: Estimate, sizes: np.ndarray, measures: Measures, is_binary: bool
) -> dict[int, str]:
    """Return the names that a reader is shown, by measure: merged classes, then from the largest.

    Of two classes, one says all. That is the rarer, which is usually the one that people count.

    Args:
        sizes: the groups' weights (groups,).
    """
    overall = sizes @ estimate.shares[:, : measures.n_classes]
    classes = np.argsort(-overall.round(6), kind="stable").tolist()
    shown = [*measures.merged, *(classes[1:] if is_binary else classes)]
    return {measure: measures.names[measure] for measure in shown}


def rendered(estimates: pd.DataFrame, kind: str, width: int = 80) -> str | Text:
    if kind == "table":
        about = estimates.attrs
        return terminal([_table(estimates, about["grouped_by"], about["shown_classes"])], width)
    return _lequa_submission(estimates) if kind == "lequa" else as_data(estimates, kind)


def _table(estimates: pd.DataFrame, grouped_by: str, shown_classes: list[str]) -> Table:
    """Return the shares and the warnings. The data formats and the page have the rest."""
    estimates = estimates[estimates["class"].isin(shown_classes)]
    if "mean" in estimates:
        means = estimates.drop_duplicates("group", keep="last").assign(**{"class": MEAN})
        means[["prevalence", "lower", "upper"]] = means[["mean", "mean_lower", "mean_upper"]]
        estimates = pd.concat([estimates, means]).sort_index(kind="stable").reset_index()
    is_first = ~estimates["group"].duplicated()
    bounds = zip(estimates["lower"], estimates["upper"], strict=True)
    counts = {
        name: estimates[name].map("{:,}".format)
        for name in ("n", "effective_n", "checked")
        if name in estimates
    }
    columns = {name.replace("_", " "): n.where(is_first, "") for name, n in counts.items()} | {
        "from": estimates["source"].where(is_first, "") if "source" in estimates else [],
        "class": estimates["class"],
        "share": [figure(share, digits=3) for share in estimates["prevalence"]],
        "interval": ["" if pd.isna(low) else f"{low:.3f} to {high:.3f}" for low, high in bounds],
    }
    columns["warning"] = estimates["warnings"].where(is_first, "")
    filled = [Column("", name, list(texts)) for name, texts in columns.items() if any(texts)]
    return Table("", grouped_by, list(estimates["group"].where(is_first, "")), filled)


def as_data(table: pd.DataFrame, kind: str) -> str:
    is_json = kind == "json"
    return table.to_json(orient="records", indent=1) + "\n" if is_json else spreadsheet_safe(table)


def _lequa_submission(estimates: pd.DataFrame) -> str:
    """Classes are numbered in the model's order, which for LeQua's labels is their own."""
    shares = estimates["prevalence"].to_numpy().reshape(estimates["group"].nunique(), -1)
    return pd.DataFrame(shares).to_csv(index_label="id", float_format="%.8f", lineterminator="\n")
