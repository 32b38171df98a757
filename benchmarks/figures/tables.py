"""The figures on tabular data: mixed tables, and the UCI collection."""

import pandas as pd
from scipy.stats import gmean

from benchmarks.figures.common import cells_of, measured, published, table
from qbench.reporting.results import over_seeds

# MAE of EMQ, and of the best of five forms of it: González, Pérez-Mon and del Coz (LQ 2025), as
# saved in their notebook (GitHub pglez82/emq-stabilization, commit 8d3594999595).
_WITH_COPIES = [
    *("dry-bean", "image_seg", "letter", "mhr"),
    *("molecular", "page_block", "wine-quality", "yeast"),
]
_PUBLISHED = {
    "abalone": (0.0707, 0.0509),
    "academic-success": (0.0307, 0.0307),
    "chess": (0.0356, 0.0290),
    "cmc": (0.0946, 0.0897),
    "connect-4": (0.0365, 0.0333),
    "digits": (0.0027, 0.0027),
    "dry-bean": (0.0043, 0.0041),
    "hand_digits": (0.0029, 0.0028),
    "hcv": (0.2078, 0.1683),
    "image_seg": (0.0050, 0.0050),
    "letter": (0.0054, 0.0051),
    "mhr": (0.0594, 0.0538),
    "molecular": (0.0085, 0.0079),
    "nursery": (0.0058, 0.0058),
    "obesity": (0.0062, 0.0061),
    "page_block": (0.0244, 0.0206),
    "phishing": (0.0290, 0.0234),
    "satellite": (0.0095, 0.0092),
    "shuttle": (0.0625, 0.0470),
    "waveform-v1": (0.0097, 0.0097),
    "wine-quality": (0.0764, 0.0608),
    "yeast": (0.0439, 0.0425),
}


def _errors(cells: pd.DataFrame) -> pd.DataFrame:
    return over_seeds(cells, ["dataset", "method"], ["mae"])["mae"].unstack()


def adult() -> str:
    others = measured("mixed_errors")[0].set_index("method")["mae"]
    best = others.filter(like="QuaPy").idxmin()
    ours = cells_of(published("tables"), protocol="upp", method="auto")["mae"].item()
    rows = {"auto on all columns": ours, others.index[0]: others.iloc[0]}
    rows[f"{best}, the best of its eight, on one-hot columns"] = others[best]
    return table(["adult under upp, one seed", "MAE"], ((k, f"{v:.4f}") for k, v in rows.items()))


def uci() -> str:
    cells = published("uci-multiclass").cells
    names = cells["method"].mask(cells["encoder"] == "stack", cells["method"] + " (stack)")
    errors = _errors(cells.assign(method=names)).rename(lambda name: name[4:])
    theirs = pd.DataFrame(_PUBLISHED, index=["published EMQ", "best published"]).T
    ours = ["uniform", "pacc", "emq", "emq-map", "kdey", "emq (stack)", "kdey (stack)", "auto"]
    shown = errors[ours].join(theirs)
    ratios = (shown["emq"] / shown["published EMQ"]).drop(_WITH_COPIES)
    worst = (shown["auto"] / shown["uniform"]).max()
    shown = shown.rename({name: f"{name} †" for name in _WITH_COPIES})
    note = (
        "† We leave out copies of rows, and the published figures keep them, so those do not "
        "compare. As a geometric mean over the other sets, "
        f"emq has {gmean(ratios):.2f} times the published error, or "
        f"{gmean(ratios.drop('shuttle')):.2f} without shuttle, where our copy has nine features "
        f"and QuaPy's seven. auto has at most {worst:.2f} times the error of the uniform guess."
    )
    shown.loc["mean"] = shown.mean()
    return table(["MAE", *shown], shown.map("{:.4f}".format).itertuples(), note)


def tuning() -> str:
    rows, where = measured("tuning")
    ours, theirs = rows.itertuples()
    ratio = f"{theirs.seconds / ours.seconds:.1f} times as fast"
    said = f"qbench is {'more than ' * (theirs.searches < ours.searches)}{ratio}."
    lines = [[r.library, f"{r.seconds:.0f}", r.searches, f"{r.mae:.4f}"] for r in (ours, theirs)]
    header = ["library", "seconds", "searches finished", "mean MAE of those that both finished"]
    return table(header, lines, said, where)


TABLES = [adult, uci, tuning]
