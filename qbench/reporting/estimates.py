"""The output of `predict`, as a terminal's table, as CSV or JSON, and as a LeQua submission."""

import pandas as pd
from rich.text import Text

from qbench.reporting.formats import spreadsheet_safe, terminal
from qbench.reporting.table import Column, Table, figure

DATA_FORMATS = {".csv": "csv", ".json": "json"}
OUTPUT_FORMATS = DATA_FORMATS | {".html": "html", ".htm": "html"}


def rendered(estimates: pd.DataFrame, kind: str, width: int = 80) -> str | Text:
    if kind == "table":
        return terminal([_table(estimates, **estimates.attrs)], width)
    return _lequa_submission(estimates) if kind == "lequa" else as_data(estimates, kind)


def _table(estimates: pd.DataFrame, grouped_by: str, notes: list[str]) -> Table:
    if "mean" in estimates:
        means = estimates.drop_duplicates("group", keep="last").assign(**{"class": "(mean)"})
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
    # Last, so that a narrow terminal cuts these off, and not the shares from their classes.
    columns |= {
        name: estimates[name].where(is_first).map(lambda value: figure(value, digits=2))
        for name in ("drift", "correction")
        if name in estimates
    }
    filled = [Column("", name, list(texts)) for name, texts in columns.items() if any(texts)]
    return Table("", grouped_by, list(estimates["group"].where(is_first, "")), filled, notes)


def as_data(table: pd.DataFrame, kind: str) -> str:
    is_json = kind == "json"
    return table.to_json(orient="records", indent=1) + "\n" if is_json else spreadsheet_safe(table)


def _lequa_submission(estimates: pd.DataFrame) -> str:
    """Classes are numbered in the model's order, which for LeQua's labels is their own."""
    shares = estimates["prevalence"].to_numpy().reshape(estimates["group"].nunique(), -1)
    return pd.DataFrame(shares).to_csv(index_label="id", float_format="%.8f", lineterminator="\n")
