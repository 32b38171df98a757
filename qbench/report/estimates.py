"""The output of `predict` and `score`, as tables and as LeQua submissions."""

import pandas as pd

from qbench.report.table import Column, Table, figure


def estimates_table(estimates: pd.DataFrame, group_name: str, notes: list[str]) -> Table:
    is_first = ~estimates["group"].duplicated()
    bounds = zip(estimates["lower"], estimates["upper"], strict=True)
    columns = [
        Column(
            "",
            "n",
            [f"{n:,}" if first else "" for n, first in zip(estimates["n"], is_first, strict=True)],
        ),
        Column("", "class", list(estimates["class"])),
        Column("", "share", [figure(share, digits=3) for share in estimates["prevalence"]]),
        Column(
            "",
            "interval",
            ["" if pd.isna(low) else f"{low:.3f} to {high:.3f}" for low, high in bounds],
        ),
    ]
    names = list(estimates["group"].where(is_first, ""))
    return Table(
        "", group_name, names, [column for column in columns if any(column.entries)], notes
    )


def lequa_submission(estimates: pd.DataFrame) -> str:
    """Classes are numbered in the model's order, which for LeQua's labels is their own."""
    shares = estimates["prevalence"].to_numpy().reshape(estimates["group"].nunique(), -1)
    return pd.DataFrame(shares).to_csv(index_label="id", float_format="%.8f", lineterminator="\n")
