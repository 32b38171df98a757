"""The tables of docs/real-shift.md."""

import pandas as pd
from scipy.stats import gmean

from benchmarks.figures.common import (
    GROUPED_SETS,
    TEXT_SETS,
    cells_of,
    measured,
    over_seeds,
    published,
    table,
)
from qbench.methods.registry import METHODS
from qbench.reporting.table import NOT_RUN

# Each set's customary measure. The earth mover's distance over five classes is 4 × NMD.
_MEASURES = {
    "semeval2016-d": ("KLD", "kld", 1),
    "semeval2016-e": ("4 × NMD", "nmd", 4),
    "airline-tweets": ("MAE", "mae", 1),
}
_HEADER = ["error on real groups", *(f"{name}, {own[0]}" for name, own in _MEASURES.items())]
_HIDDEN = '{"use_groups": false}'
_FINE_TUNED = '{"transformer": "yes", "validation_folds": 3}'


def _cells(name: str, method: str, encoder: str = "", changed: str = "{}") -> pd.DataFrame:
    wanted = {"dataset": name, "method": method, "encoder": encoder, "changed": changed}
    return cells_of(published("real-shift"), protocol="groups", **wanted)


def _row(title: str, *variant: str) -> list[str]:
    errors = (
        over_seeds(_cells(name, *variant), metric, digits=3, scale=scale)
        for name, (_, metric, scale) in _MEASURES.items()
    )
    return [title, *(error.replace(NOT_RUN, "") for error in errors)]


def real_shift_headline() -> str:
    rows = [_row("the training shares", "prior")]
    rows += [
        _row(f"{method} (tfidf)", method, "tfidf") for method in ("cc", "pacc", "emq-bcts", "kdey")
    ]
    return table(_HEADER, [*rows, _row("auto", "auto")])


def real_shift() -> str:
    rows = [
        _row("prior", "prior"),
        _row("auto", "auto"),
        _row("auto, with the transformer on three folds", "auto", "", _FINE_TUNED),
        _row("auto, with groups hidden", "auto", "", _HIDDEN),
    ]
    encoders = ("transformer", "pretrained", "tfidf", "bag")
    rows += [_row(f"{m} ({e})", m, e) for e in encoders for m in METHODS]
    return table(
        _HEADER,
        [row for row in rows if any(row[1:])],
        "± is the standard deviation over three seeds; bag and transformer ran with one.",
    )


def real_shift_intervals() -> str:
    rows = [
        [
            name,
            *(
                over_seeds(_cells(name, "auto", "", changed), value, **style)
                for changed in ("{}", _HIDDEN)
                for value, style in (
                    ("coverage", {"digits": 1, "scale": 100}),
                    ("width", {"digits": 3}),
                )
            ),
        ]
        for name in GROUPED_SETS
    ]
    return table(
        ["auto's 95% intervals", "coverage, %", "width", "coverage with groups hidden, %", "width"],
        rows,
    )


def hedges() -> str:
    errors = measured("hedges")[0].set_index(["hedge", "dataset"])["mae"]
    rows = []
    for hedge in errors.index.unique("hedge").drop("none"):
        ratios = errors[hedge] / errors["none"]
        changes = [*ratios[list(GROUPED_SETS)], gmean(ratios[list(TEXT_SETS)])]
        rows.append([hedge, *(f"{own - 1:+.0%}" for own in changes)])
    return table(["change in MAE from hedge=0", *GROUPED_SETS, "four text sets under paper"], rows)


TABLES = [real_shift_headline, real_shift, real_shift_intervals, hedges]
