"""Changes and trends."""

import numpy as np

from benchmarks.figures.common import measured, table
from qbench.audit.ppi import wilson_interval


def _share_of_runs(share: float, runs: int) -> str:
    lower, upper = wilson_interval(np.array(share), np.array(runs), 0.95)
    return f"{share:.0%} ({lower:.0%} to {upper:.0%})"


def changes_in_rates() -> str:
    rows = measured("rate_changes")[0].sort_values("classifier", kind="stable")
    lines = [
        [r.design, r.classifier, _share_of_runs(r.found / r.runs, r.runs), f"{r.coverage:.1%}"]
        for r in rows.itertuples()
    ]
    return table(["design", "classifier", "runs with a change", "intervals cover"], lines)


def trends() -> str:
    lines = [
        [
            *(r.shape, r.classifier, f"{r.error:.3f}", f"{r.coverage:.1%}", f"{r.width:.3f}"),
            _share_of_runs(r.false, r.runs),
        ]
        for r in measured("trends")[0].itertuples()
    ]
    header = ["rate", "classifier", "error", "band covers", "width"]
    return table([*header, "runs with a false change point"], lines)


def trend_step() -> str:
    lines = [
        [
            *(r.classifier, _share_of_runs(r.found, r.runs), f"{r.daily_error:.3f}"),
            f"{r.total_gap:.4f} ({r.largest_gap:.4f})",
        ]
        for r in measured("trends")[0].dropna(subset="total_gap").itertuples()
    ]
    header = ["classifier", "step found within 14 days", "error of the days' own estimates"]
    return table([*header, "gap between the totals (largest)"], lines)


TABLES = [changes_in_rates, trends, trend_step]
