"""Audits and changes."""

import numpy as np
import pandas as pd

from benchmarks.figures.common import measured, table
from qbench.audit.ppi import wilson_interval

_DESIGNS = {
    "5": "5 labels a group",
    "10": "10 labels a group",
    "20": "20 labels a group",
    "total": "--total, 10 a group on average",
    "few": "10 in each of only four groups",
    "unchecked": "the groups with none, if half have 10",
    "stranger": "one group unlike the rest, with 10",
}


def _pooled() -> pd.DataFrame:
    found = measured("pooled_audits")[0]
    return found.assign(
        over_model=found["pooled"] / found["model"],
        over_separate=found["pooled"] / found["separate"],
        narrowing=found["width"] / found["separate_width"],
    )


def pooled_audits() -> str:
    def geometric(ratios: pd.Series) -> str:
        return "" if ratios.isna().all() else f"{np.exp(np.log(ratios).mean()):.2f}"

    lines = [
        [
            _DESIGNS[design],
            f"{geometric(sets['over_model'])} ({sets['over_model'].max():.2f})",
            geometric(sets["over_separate"]),
            f"{sets['coverage'].mean():.1%} ({sets['coverage'].min():.1%})",
            geometric(sets["narrowing"]),
        ]
        for design, sets in _pooled().groupby("design", sort=False)
    ]
    header = ["design", "error over the model's (worst set)", "error over --separate"]
    return table([*header, "coverage (worst set)", "width over --separate"], lines)


def pooled_by_set() -> str:
    lines = [
        [
            *(r.data, r.groups, r.classes),
            *(f"{value:.3f}" for value in (r.model, r.separate, r.pooled)),
            *(f"{r.coverage:.1%}", f"{r.width:.3f}", f"{r.separate_width:.3f}"),
        ]
        for r in _pooled().query("design == '10'").itertuples()
    ]
    header = ["data", "groups", "classes", "model's error", "--separate", "pooled"]
    return table([*header, "coverage", "width", "width of --separate"], lines)


def pooled_derived() -> str:
    sets = _pooled().query("design == '10'")
    names = {
        "rare": "a class under 5% of all rows",
        "total": "the share of all groups together",
        "changes": "the change from one group to the next, with --census",
        "ranks": "a group's rank, with --census",
    }
    lines = [
        [name, sets[key].count(), f"{sets[key].mean():.1%}", f"{sets[key].min():.1%}"]
        for key, name in names.items()
    ]
    return table(["interval of", "sets", "coverage", "worst set"], lines)


def audits() -> str:
    lines = [
        [
            *(r.data, r.labels, f"{r.coverage:.1%}", f"{r.width:.3f}", f"{r.width_alone:.3f}"),
            f"{r.labels_alone - r.labels:.0f}",
        ]
        for r in measured("audits")[0].itertuples()
    ]
    header = ["data", "labels a group", "coverage", "width", "width from labels alone"]
    return table([*header, "labels saved"], lines)


def uneven_audits() -> str:
    lines = [
        [r.data, r.design, f"{r.coverage:.1%}", f"{r.width:.3f}"]
        for r in measured("uneven_audits")[0].itertuples()
    ]
    return table(["data", "design", "coverage", "width"], lines)


def rate_changes() -> str:
    rows = measured("rate_changes")[0]
    shares = rows["found"] / rows["runs"]
    bounds = wilson_interval(shares.to_numpy(), rows["runs"].to_numpy(), 0.95)
    rows["cell"] = list(map("{:.0%} ({:.0%} to {:.0%})".format, shares, *bounds))
    lines = [[design, *own["cell"]] for design, own in rows.groupby("design", sort=False)]
    return table(["runs with a change", *rows["classifier"].unique()], lines)


def changes() -> str:
    lines = [
        [r.data, r.gap, f"{r.pairs:,}", f"{r.changes:.1%}", f"{r.no_overlap:.1%}"]
        for r in measured("changes")[0].itertuples()
    ]
    return table(
        ["data", "true difference", "pairs", "--census reports it", "intervals do not overlap"],
        lines,
    )


def copies() -> str:
    designs = {
        "once": "every row once",
        "doubled": "every row twice",
        "uneven": "each row one to four times",
        "doubled, kept": "every row twice, with --keep-copies",
    }
    lines = [
        [
            f"{r.data}, {designs[r.design]}",
            f"{r.rows_used:.0f}",
            f"{r.mae:.3f}",
            f"{r.coverage:.0%}",
        ]
        for r in measured("copies")[0].itertuples()
    ]
    return table(["training rows", "rows used", "MAE", "coverage"], lines)


def blind_spots() -> str:
    lines = [
        [
            f"{blanked:.0%}",
            f"{sets['mae'].mean():.3f}",
            f"{sets['flagged'].mean():.0%}",
            f"{sets['coverage'].mean():.0%} ({sets['coverage'].min():.0%})",
            f"{sets['width'].mean():.2f}",
        ]
        for blanked, sets in measured("blind_spots")[0].groupby("blanked")
    ]
    return table(["rows blanked", "MAE", "groups flagged", "coverage (worst set)", "width"], lines)


TABLES = [
    copies,
    blind_spots,
    pooled_audits,
    pooled_by_set,
    pooled_derived,
    audits,
    uneven_audits,
    rate_changes,
    changes,
]
