"""The tables of docs/large-files.md."""

import pandas as pd

from benchmarks.figures.common import measured, table


def large_files_errors() -> str:
    rows, _ = measured("large_files_errors")
    lines = [
        [
            row.dataset.removeprefix("real/"),
            "yes" if row.cheap_members else "no",
            f"{row.read:,.0f} of {row.rows:,}",
            f"{row.rms:.4f}",
            f"{row.largest:.4f}",
            f"{row.covered:.0%}",
            f"{row.widening:.2f}",
            f"{row.same_warning:.0%}",
        ]
        for row in rows.sort_values("cheap_members", ascending=False, kind="stable").itertuples()
    ]
    header = ["set", "cheap members", "rows read", "RMS gap", "largest gap", "covered", "width"]
    said = f"Each line has {rows['draws'][0]} draws of the rows, and all classes."
    return table([*header, "same warning"], lines, said)


def large_files_times() -> str:
    rows, where = measured("large_files_times")
    lines = [
        [
            f"{row.rows:,} {row.kind}",
            f"{row.read:,}",
            f"{row.seconds / 60:.1f}",
            f"{row.every_row_seconds / 60:.0f}",
            f"{row.every_row_seconds / row.seconds:.1f}",
            f"{row.peak_gb:.2f}",
            f"±{row.noise:.3f}",
        ]
        for row in rows.itertuples()
    ]
    header = ["new data", "rows read", "minutes", "with --every-row", "ratio", "peak GB", "noise"]
    gap = pd.Series(rows["gap_on_the_part"]).max()
    said = f"On the part of the texts that was also read in full, the largest gap was {gap:.4f}."
    return table(header, lines, f"{said} {where}")


TABLES = [large_files_errors, large_files_times]
