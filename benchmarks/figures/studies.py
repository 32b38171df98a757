"""Kinds of shift, intervals under test, training on real samples, and the binary UCI sets."""

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy.stats import gmean

from benchmarks.figures.common import measured, published, table
from qbench.reporting.plots import drawing, grid

# By protocol and shift in training.
_KINDS = {
    ("upp", ""): "shares",
    ("upp", "label noise 0.2"): "shares, and 20% wrong labels",
    ("upp", "a class hidden"): "shares, and a hidden class",
    ("upp-groups", ""): "shares inside real groups",
    ("groups", ""): "whole real groups",
}


def _with_kinds(suite: str) -> pd.DataFrame:
    cells = published(suite).cells.query("method != 'uniform'")
    keys = zip(cells["protocol"], cells["training_shift"], strict=True)
    return cells.assign(kind=pd.Categorical([_KINDS[key] for key in keys], _KINDS.values()))


def errors_by_kind() -> pd.DataFrame:
    """MAE over that of guessing the training shares, as a geometric mean over the sets."""
    errors = _with_kinds("shifts").pivot_table("mae", "method", ["kind", "dataset"], observed=True)
    ratios = (
        (errors / errors.loc["prior"]).drop("prior").T.groupby("kind", observed=True).agg(gmean).T
    )
    return ratios.loc[(ratios / ratios.min()).max(axis=1).sort_values().index]


@drawing
def shifts_plot() -> Figure:
    ratios, (figure, (ax,)) = errors_by_kind(), grid(1, (7, 3.9))
    behind = ratios / ratios.min()
    image = ax.imshow(behind, cmap="Oranges", norm=LogNorm(1, behind.max(axis=None)), aspect="auto")
    for (row, column), ratio in np.ndenumerate(ratios):
        lag = behind.iloc[row, column]
        style = {
            "weight": "bold" if lag == 1 else "normal",
            "color": "w" if image.norm(lag) > 0.6 else "k",
        }
        ax.text(column, row, f"{ratio:.2f}", ha="center", va="center", **style)
    names = [name.replace(", and ", " and\n").replace(" real", "\nreal") for name in ratios]
    ax.set_xticks(range(len(names)), names)
    ax.set_yticks(range(len(ratios)), ratios.index)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.set_xlabel(
        "MAE over that of guessing the training shares (geometric mean of three sets).\n"
        "Bold is a column's best, and darker is further behind it."
    )
    return figure


def coverage() -> str:
    cells = _with_kinds("coverage")
    cells["row"] = cells["uncertainty"].replace("", "its own") + ", " + cells["method"]
    means = cells.groupby(["row", "kind"], observed=True)[
        ["coverage", "width", "interval_score"]
    ].mean()
    texts = means.apply(
        lambda r: f"{r.coverage:.0%}, {r.width:.2f}, {r.interval_score:.2f}", axis=1
    )
    shown = texts.unstack(fill_value="")
    note = (
        "Each entry is the mean of two sets, with 1,200 training rows, 100 samples of 100 and one "
        "seed: academic-success and waveform-v1, and for real groups airline-tweets and "
        "fomc-years. Only conformal sees the training groups."
    )
    return table(["coverage, width, interval score", *shown], shown.itertuples(), note)


def real_samples() -> str:
    errors = published("real-samples").cells.pivot_table("mae", "dataset", "method")
    others = published("real-suite").cells.query("method in ('prior', 'pcc') and changed == '{}'")
    errors = errors.join(others.pivot_table("mae", "dataset", "method"))
    shown = errors[["prior", "pcc", "dqn-u-nn", "dqn-s-nn"]].rename(columns={"pcc": "pcc (stack)"})
    shown.loc["geometric mean"] = gmean(shown)
    return table(["MAE on real groups", *shown], shown.map("{:.4f}".format).itertuples())


def lequa_layout() -> str:
    rows = measured("lequa_layout")[0].itertuples()
    return table(
        ["method", "RAE", "MAE"], ([r.variant, f"{r.rae:.3f}", f"{r.mae:.4f}"] for r in rows)
    )


def quapy_extras() -> str:
    lines = [
        [f"{r.method} on {r.dataset}", *map("{:.4f}".format, (r.qbench, r.quapy, r.apart))]
        for r in measured("quapy_extras")[0].itertuples()
    ]
    return table(["MAE", "qbench", "QuaPy", "between their estimates"], lines)


def uci_binary() -> str:
    cells = published("uci-binary").cells.query("method != 'uniform'")
    cells = cells.assign(encoder=cells["encoder"].replace("", "stack"))  # auto names none
    means = cells.pivot_table("mae", "encoder", "method").sort_values("stack", axis=1)
    means = means.rename({"linear": "tuned logistic regression", "stack": "auto's classifier"})
    shown = means.map("{:.4f}".format, na_action="ignore").fillna("")
    return table([f"mean MAE on {cells['dataset'].nunique()} sets", *shown], shown.itertuples())


TABLES = [coverage, real_samples, lequa_layout, quapy_extras, uci_binary]
