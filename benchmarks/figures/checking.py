"""Audits and changes."""

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from benchmarks.figures.common import measured, table

_DESIGNS = {
    "5": "5 labels a group",
    "10": "10 labels a group",
    "20": "20 labels a group",
    "total": "--total, 10 a group on average",
    "few": "10 in each of only four groups",
    "unchecked": "the groups with none, if half have 10",
    "small": "groups of 3 to 15 rows",
    "odd": "the odd group, with 10",
    "half odd": "the half-odd group, with 10",
}


def _pooled() -> pd.DataFrame:
    found = measured("pooled_audits")[0]
    return found.assign(
        over_model=found["pooled"] / found["model"],
        over_separate=found["pooled"] / found["separate"],
        narrowing=found["width"] / found["separate_width"],
    )


def _geometric(ratios: pd.Series) -> str:
    return "" if ratios.isna().all() else f"{np.exp(np.log(ratios).mean()):.2f}"


def _coverage(by_set: pd.Series) -> str:
    return "" if by_set.isna().all() else f"{by_set.mean():.1%} ({by_set.min():.1%})"


def _paired(ratios: pd.Series) -> str:
    """Return the geometric mean over sets, with Student's 95% interval."""
    logs = np.log(ratios)
    half_width = stdtrit(len(logs) - 1, 0.975) * logs.sem()
    mean, lower, upper = np.exp(logs.mean() + np.array([0, -1, 1]) * half_width)
    return f"{mean:.3f} ({lower:.3f} to {upper:.3f})"


def pooled_audits() -> str:
    lines = [
        [
            _DESIGNS[design],
            f"{_geometric(sets['over_model'])} ({sets['over_model'].max():.2f})",
            _geometric(sets["over_separate"]),
            _coverage(sets["coverage"]),
            _coverage(sets["separate_coverage"]),
            _geometric(sets["narrowing"]),
        ]
        for design, sets in _pooled().groupby("design", sort=False)
    ]
    header = ["design", "error over the model's (worst set)", "error over --separate"]
    header += ["coverage (worst set)", "coverage of --separate", "width over --separate"]
    return table(header, lines)


def pooling_constants() -> str:
    variants = dict(list(measured("pooling_constants")[0].set_index("data").groupby("variant")))
    fitted = variants["fitted"]
    names = {
        "fitted": "fitted on all sets",
        "left out": "fitted on the other sets",
        "gap_variance": "gaps of any size, in place of a variance of about {:g}",
        "shrinkage": "no lean towards the model, in place of a power of {:g}",
        "pattern_share": "no pattern, in place of a share of {:g}",
        "odd_chance": "no odd groups, in place of a chance of {:g}",
    }
    lines = []
    for variant, name in names.items():
        sets = variants[variant]
        ratios = [sets[key] / fitted[key] for key in ("error", "score")]
        lines.append(
            [
                name.format(fitted[variant].iloc[0]) if variant in fitted else name,
                *("1" if variant == "fitted" else _paired(each) for each in ratios),
                f"{ratios[0].max():.2f}",
                _geometric(sets["error_with_10"]),
                *(f"{sets[f'{whose}coverage'].mean():.0%}" for whose in ("", "odd_", "half_odd_")),
            ]
        )
    header = ["constants", "error", "interval score", "error, worst set"]
    header += ["error over the model's, with 10", "coverage", "odd", "half-odd"]
    return table(header, lines)


def picks_by_doubt() -> str:
    rules = dict(list(measured("picks_by_doubt")[0].set_index("data").groupby("rule")))
    even = rules.pop("even")
    keys = {
        "pooled": "pooled error",
        "score": "pooled interval score",
        "separate": "error of --separate",
        "separate_width": "width of --separate",
    }
    lines = [[rule, *(_paired(rules[rule][key] / even[key]) for key in keys)] for rule in rules]
    return table(["chances follow the", *keys.values()], lines)


def forecasts() -> str:
    sets = measured("forecasts")[0]
    ratios = sets["real"] / sets["forecast"]
    return (
        f"The real width is {_geometric(ratios)} times the forecast, and from {ratios.min():.2f} "
        f"to {ratios.max():.2f} times by set.\n"
    )


def rare_classes() -> str:
    lines = [
        [f"{r.missed:.0%}", r.picks, r.tool, f"{r.mae:.4f}", f"{r.width:.4f}", f"{r.coverage:.0%}"]
        for r in measured("rare_classes")[0].itertuples()
    ]
    return table(["the scores miss", "picks", "estimated by", "MAE", "width", "coverage"], lines)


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


def _with_margin(row: pd.Series, name: str, form: str) -> str:
    """Return a mean over draws, with half the width of its 95% interval."""
    return f"{row[name]:{form}} ± {1.96 * row[f'{name}_se']:{form}}"


def _error_width_coverage(row: pd.Series) -> list[str]:
    forms = {"mae": ".4f", "width": ".3f", "coverage": ".1%"}
    return [_with_margin(row, name, form) for name, form in forms.items()]


def own_labels_sites() -> str:
    found = measured("own_labels_sites")[0]
    lines = [[row["tool"], *_error_width_coverage(row)] for _, row in found.iterrows()]
    return table(["tool", "MAE", "width", "coverage"], lines, f"{found['draws'][0]} draws.")


def own_labels_arms() -> str:
    lines = [
        [row["arms"], row["tool"], row["draws"], *_error_width_coverage(row), f"{row['found']:.0%}"]
        for _, row in measured("own_labels_arms")[0].iterrows()
    ]
    return table(["arms", "tool", "draws", "MAE", "width", "coverage", "difference found"], lines)


def own_labels_uneven() -> str:
    found = measured("own_labels_uneven")[0]
    lines = [
        [
            row["design"],
            f"{row['noticed']:.0%}",
            f"{row['refused']:.0%}",
            f"{row['mae']:.3f}",
            f"{row['width']:.2f}",
            f"{row['coverage']:.0%}",
            f"{row['coverage_as_random']:.0%}",
        ]
        for _, row in found.iterrows()
    ]
    header = ["labels drawn", "seen to be uneven", "refused", "MAE", "width", "coverage"]
    return table([*header, "coverage of ppi_py"], lines, f"{found['draws'][0]} draws each.")


TABLES = [
    own_labels_sites,
    own_labels_arms,
    own_labels_uneven,
    copies,
    blind_spots,
    pooled_audits,
    pooled_derived,
    pooling_constants,
    picks_by_doubt,
    forecasts,
    rare_classes,
    audits,
    uneven_audits,
    changes,
]
