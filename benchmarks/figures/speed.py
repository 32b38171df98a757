"""The tables of docs/speed.md."""

import pandas as pd

from benchmarks.figures.common import measured, table
from benchmarks.measuring import MEASUREMENTS


def _steps(platform: str) -> str:
    if not (MEASUREMENTS / f"training_step_{platform}.json").exists():
        return f"On a {platform.upper()}: not measured.\n"
    rows, where = measured(f"training_step_{platform}")
    header = ["800 documents", "qbench, ms", "PyTorch, ms", "its best form", "times as fast"]
    lines = [
        [
            f"{r.dataset}, {r.what} ({r.kernel})",
            *(f"{r.qbench_ms:,.1f}", f"{r.torch_ms:,.1f}", r.torch_form),
            f"{r.torch_ms / r.qbench_ms:.2f}",
            f"{r.compile_seconds:.1f}",
            "" if pd.isna(r.share_of_limit) else f"{r.share_of_limit:.0%}",
        ]
        for r in rows.itertuples()
    ]
    return table([*header, "compiling, s", "share of peak arithmetic"], lines, where)


def cpu_step() -> str:
    return _steps("cpu")


def gpu_step() -> str:
    return _steps("gpu")


def transformer_step() -> str:
    rows, where = measured("transformer_step")
    lines = [[r.side, f"{r.ms:,.0f}", f"{r.ms / rows['ms'][0]:.2f}"] for r in rows.itertuples()]
    return table(["a training step", "ms", "over qbench's"], lines, where)


def aggregation() -> str:
    rows, where = measured("aggregation")
    header = ["method", "QuaPy, ms", "samples timed", "qbench, ms", "times as fast"]
    lines = [
        [
            *(r.method, f"{r.quapy_ms:,.1f}", r.quapy_samples, f"{r.qbench_ms:.3f}"),
            *(
                f"{r.quapy_ms / ms:,.1f}"
                for ms in (r.qbench_ms, r.with_compilation_ms, r.stacked_ms)
            ),
            f"{r.largest_difference:.4f}",
        ]
        for r in rows.itertuples()
    ]
    header += [
        "the same, with compiling",
        "the same, with no shared rows",
        "largest difference in a share",
    ]
    return table(header, lines, *filter(None, rows["remark"]), where)


def scaling() -> str:
    rows, where = measured("scaling")
    growth = rows["epoch_seconds"] / rows.groupby("dataset")["epoch_seconds"].transform("first")
    lines = [
        [
            *(f"{r.dataset}, {r.encoder}", f"{r.rows:,}", f"{r.epoch_seconds:.1f}", f"{own:.1f}"),
            f"{r.peak_gb:.2f}",
            f"{r.ten_times_samples_seconds / r.samples_seconds:.1f}",
        ]
        for r, own in zip(rows.itertuples(), growth, strict=True)
    ]
    more = f"time of {10 * rows['samples'][0]:,} samples over {rows['samples'][0]}"
    return table(["dqn-z-nn on", "rows", "epoch, s", "growth", "peak GB", more], lines, where)


def commands() -> str:
    rows, where = measured("commands")
    lines = [
        [
            r.what,
            f"{r.seconds:.{2 if r.seconds < 1 else 1}f}",
            "" if pd.isna(r.peak_gb) else f"{r.peak_gb:.2f}",
        ]
        for r in rows.itertuples()
    ]
    return table(["command", "seconds", "peak GB"], lines, where)


def sweep() -> str:
    rows, where = measured("sweep")
    minutes, peak = rows["seconds"][0] / 60, rows["peak_gb"][0]
    return f"It takes {minutes:.1f} minutes and {peak:.1f} GB. {where}\n"


def llp_cost() -> str:
    rows, where = measured("llp_cost")
    seconds = rows.set_index("rows").rename(columns=lambda name: name[:-8].replace("_", "-"))
    lines = [
        [name, f"{few:.1f}", f"{many:.1f}", f"{many / few:.1f}"]
        for name, (few, many) in seconds.items()
    ]
    return table(["seconds a fit", *(f"{n:,} rows" for n in seconds.index), "growth"], lines, where)


TABLES = [
    cpu_step,
    gpu_step,
    transformer_step,
    aggregation,
    scaling,
    commands,
    sweep,
    llp_cost,
]
