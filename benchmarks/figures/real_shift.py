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
from qbench.reporting.guessing import against_guess
from qbench.reporting.summary import summarise
from qbench.reporting.table import NOT_RUN

# Each set's customary measure. The earth mover's distance over five classes is 4 × NMD.
_MEASURES = {
    "semeval2016-d": ("KLD", "kld", 1),
    "semeval2016-e": ("4 × NMD", "nmd", 4),
    "airline-tweets": ("MAE", "mae", 1),
}
_HEADER = [
    "error on real groups",
    *(f"{name}, {measure[0]}" for name, measure in _MEASURES.items()),
]
_HIDDEN = '{"use_groups": false}'
_FINE_TUNED = '{"transformer": "yes", "validation_folds": 3}'


def _cells(name: str, method: str, encoder: str = "", changed: str = "{}") -> pd.DataFrame:
    wanted = {"dataset": name, "method": method, "encoder": encoder, "changed": changed}
    return cells_of(published("real-shift"), protocol="groups", **wanted)


def _row(title: str, *variant: str) -> list[str]:
    return [title, *(_error(name, _cells(name, *variant)) for name in _MEASURES)]


def _choices(name: str) -> pd.DataFrame:
    """By baseline: the inputs and folds with the least error on held-out training groups."""
    tried = measured("baseline_choice")[0]
    tried = tried[tried["dataset"] == name]
    return tried.loc[tried.groupby("method", sort=False)[_MEASURES[name][1]].idxmin()].set_index(
        "method"
    )


def _chosen_cells(name: str) -> dict[str, pd.DataFrame]:
    """Each baseline's test results with that choice."""
    cells = {}
    for method, inputs, folds in _choices(name)[["inputs", "folds"]].itertuples():
        variant = (f"{method}-stack", "") if inputs == "stack" else (method, inputs)
        cells[method] = _cells(name, *variant, _HIDDEN if folds == "rows" else "{}")
    return cells


def _error(name: str, cells: pd.DataFrame) -> str:
    _, metric, scale = _MEASURES[name]
    return over_seeds(cells, metric, digits=3, scale=scale).replace(NOT_RUN, "")


def real_shift_headline() -> str:
    """The best-known baselines, and any other that is the strongest on a set."""
    chosen = {name: _chosen_cells(name) for name in _MEASURES}
    strongest = [
        min(cells, key=lambda method: cells[method][_MEASURES[name][1]].mean())
        for name, cells in chosen.items()
    ]
    rows = [
        [method, *(_error(name, cells[method]) for name, cells in chosen.items())]
        for method in dict.fromkeys(["cc", "pacc", "emq-bcts", "kdey", "pcc", *strongest])
    ]
    return table(_HEADER, [_row("the training shares", "prior"), *rows, _row("auto", "auto")])


def baselines_at_their_best() -> str:
    columns = {}
    for name in _MEASURES:
        cells = _chosen_cells(name)
        columns[name] = {
            method: f"{_error(name, cells[method])} ({inputs}, {folds})"
            for method, inputs, folds in _choices(name)[["inputs", "folds"]].itertuples()
        }
    return table(_HEADER, pd.DataFrame(columns).fillna("").itertuples())


def real_shift() -> str:
    rows = [
        _row("prior", "prior"),
        _row("auto", "auto"),
        _row("auto, with the transformer on three folds", "auto", "", _FINE_TUNED),
        _row("auto, with groups hidden", "auto", "", _HIDDEN),
        _row("pcc (stack)", "pcc-stack"),
        _row("pcc (stack), with groups hidden", "pcc-stack", "", _HIDDEN),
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
        rows.append([hedge, *(f"{ratio - 1:+.0%}" for ratio in changes)])
    return table(["change in MAE from hedge=0", *GROUPED_SETS, "four text sets under paper"], rows)


def real_suite() -> str:
    results = published("real-suite")
    rows = against_guess(results.cells, summarise(results, "mae"), "mae")
    assert rows is not None
    changed = results.cells.groupby("variant")[["method", "changed"]].first()
    lines = [
        [
            r.method + ", groups given" * (r.changed == "{}" and r.method != "prior"),
            *(f"{r.mean_over_guess:.2f}", f"{r.worst_over_guess:.2f}"),
            *(r.worst_set if r.method != "prior" else "", r.guess_wins, f"{r.rank_over_sets:.1f}"),
        ]
        for r in rows.join(changed, on="variant")
        .drop_duplicates("contender")
        .sort_values("mean_over_guess")
        .itertuples()
    ]
    header = ["MAE over the guess's", "mean", "worst", "worst set", "guess wins", "mean rank"]
    return table(header, lines)


def real_suite_by_set() -> str:
    cells = published("real-suite").cells
    hidden = cells[(cells["changed"] == _HIDDEN) | (cells["method"] == "prior")]
    methods = ["prior", "pcc", "emq-bcts", "emq-drift"]
    errors = hidden.pivot_table("mae", "dataset", "method")[methods]
    lines = [
        [
            r.dataset,
            *errors.loc[r.dataset].map("{:.3f}".format),
            *(f"{r.coverage:.0%}", f"{r.width / r.mae:.1f}"),
        ]
        for r in hidden.query("method == 'emq-drift'").sort_values("dataset").itertuples()
    ]
    return table(["MAE, groups hidden", *methods, "its intervals cover", "width / MAE"], lines)


TABLES = [
    real_suite,
    real_suite_by_set,
    real_shift_headline,
    baselines_at_their_best,
    real_shift,
    real_shift_intervals,
    hedges,
]
