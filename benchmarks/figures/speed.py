"""The tables of docs/speed.md."""

import numpy as np
import pandas as pd
from scipy.stats import gmean, ttest_1samp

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
            f"{r.qbench_ms:,.1f}",
            f"{r.torch_ms:,.1f}" if r.torch_form else "",
            r.torch_form,
            f"{r.torch_ms / r.qbench_ms:.2f}" if r.torch_form else "",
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


def gpu_run() -> str:
    rows, where = measured("gpu_run")
    lines = [
        [f"{r.dataset}, {r.kernel}", r.device, f"{r.seconds:.1f}", f"{r.mae:.4f}"]
        for r in rows.itertuples()
    ]
    return table(["dqn-z-nn on", "device", "seconds of the command", "MAE"], lines, where)


def transformer_step() -> str:
    rows, where = measured("transformer_step")
    lines = [[r.side, f"{r.ms:,.0f}", f"{r.ms / rows['ms'][0]:.2f}"] for r in rows.itertuples()]
    return table(["a training step", "ms", "over qbench's"], lines, where)


def _with_range(values: np.ndarray) -> str:
    """Give the median and the extremes, to two significant digits."""
    middle, least, most = (
        f"{float(f'{value:.2g}'):,g}" for value in np.quantile(values, [0.5, 0, 1])
    )
    return f"{middle} ({least} to {most})"


def waits() -> str:
    rows, where = measured("waits")
    lines = [
        [r.what, _with_range(r.seconds), len(r.seconds), f"{r.peak_gb:.2f}"]
        for r in rows.itertuples()
    ]
    return table(["command", "seconds", "runs", "peak GB"], lines, where)


def aggregation() -> str:
    rows, where = measured("aggregation")
    lines = [
        [
            *(r.method, f"{np.median(r.quapy_ms):,.3f}", f"{r.quapy_samples:,}"),
            f"{np.median(r.qbench_ms):.3f}",
            *(_with_range(np.divide(r.quapy_ms, ms)) for ms in (r.qbench_ms, r.stacked_ms)),
            f"{r.largest_difference:.4f}",
        ]
        for r in rows.itertuples()
    ]
    header = ["method", "QuaPy, ms", "samples timed", "qbench, ms", "times as fast"]
    header += ["the same, with no shared rows", "largest difference in a share"]
    return table(header, lines, *filter(None, rows["remark"]), where)


def encoder_choice() -> str:
    """The default's MAE on each set, and the other encoders' over it."""
    rows, _ = measured("encoder_choice")
    rows["mae"] = rows["mae"].map(np.mean)
    by_set = rows.pivot_table(["mae", "log_loss"], "dataset", "encoder", sort=False)
    default, *others = rows["encoder"].unique()
    ratios, losses = (
        by_set[measure][others].div(by_set[measure][default], axis=0)
        for measure in ("mae", "log_loss")
    )
    lines = [
        [name, f"{by_set['mae'][default][name]:.4f}", *(f"{ratio:.2f}" for ratio in own)]
        for name, own in ratios.iterrows()
    ]
    lower, upper = np.exp(ttest_1samp(np.log(ratios.to_numpy()), 0).confidence_interval())
    intervals = [f"{low:.2f} to {high:.2f}" for low, high in zip(lower, upper, strict=True)]
    lines += [
        ["geometric mean", "", *(f"{ratio:.2f}" for ratio in gmean(ratios))],
        ["95% over sets", "", *intervals],
        ["the classifier's log loss, likewise", "", *(f"{loss:.2f}" for loss in gmean(losses))],
    ]
    return table(["auto's MAE", default, *(f"{name}, over that" for name in others)], lines)


def english_cost() -> str:
    rows, where = measured("english_cost")
    totals = rows["fit_seconds"] + rows["predict_seconds"]
    lines = [
        [r.encoder, f"{r.fit_seconds:.1f}", f"{r.predict_seconds:.1f}", f"{total / totals[0]:.1f}"]
        for r, total in zip(rows.itertuples(), totals, strict=True)
    ]
    return table(["encoder", "fit, s", "predict, s", "both, over the default's"], lines, where)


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
    rows, where = measured("sweep_beside_run")
    lines = [
        [
            r.what,
            f"{r.seconds / 60:.1f}",
            f"{r.seconds / rows['seconds'][0]:.1f}",
            f"{r.peak_gb:.1f}",
        ]
        for r in rows.itertuples()
    ]
    return table(["command", "minutes", "over the first", "peak GB"], lines, where)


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
    gpu_run,
    waits,
    encoder_choice,
    english_cost,
    transformer_step,
    aggregation,
    scaling,
    commands,
    sweep,
    llp_cost,
]
