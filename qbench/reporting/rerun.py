"""`--format suite`: the TOML suite that runs some results again."""

import json

import pandas as pd

from qbench.base.notices import InputError, listed, warn
from qbench.methods.registry import METHODS
from qbench.methods.settings import Settings
from qbench.reporting.results import BEFORE_IT_WAS_A_SETTING, Results
from qbench.reporting.table import printable


def suite_of(results: Results) -> str:
    """One [[run]] for each method on each problem, and each unbroken range of its seeds.

    A run names every setting, so that it does not depend on the defaults of any release.
    """
    cells = results.cells[results.cells["method"] != "uniform"]
    lines = []
    for column, words in (("libraries", "with"), ("commit", "at commit"), ("processor", "on")):
        lines += [printable(f"# Run {words} {own}") for own in cells[column].dropna().unique()]
    revised = set()
    for _, alike in cells.groupby(["problem", "variant"]):
        cell = alike.iloc[0]
        settings, is_revised = _settings_today(cell)
        keys = _keys(cell) | {"set": settings}
        keys |= {"intervals": True} if alike["coverage"].notna().any() else {}
        comment = "  # its code has changed since, so its errors may differ" if is_revised else ""
        revised |= {cell["method"]} if is_revised else set()
        seeds = set(alike["seed"].tolist())
        for first in sorted(seed for seed in seeds if seed - 1 not in seeds):
            count = next(n for n in range(1, len(seeds) + 1) if first + n not in seeds)
            pairs = (keys | {"seed": first, "seeds": count}).items()
            lines += ["", f"[[run]]{comment}", *(f"{key} = {_toml(value)}" for key, value in pairs)]
    if revised:
        warn(
            f"The code of {listed(sorted(revised))} has changed since these results. The suite "
            "has the same settings, but its errors may differ."
        )
    return "\n".join(lines) + "\n"


def _keys(cell: pd.Series) -> dict[str, object]:
    """The suite's keys that name the cell's data, method and samples."""
    run = json.loads(cell["params"]).get("run", {})
    flags = json.loads(cell["origin"]).get("flags", {})  # only those that were given
    keys = {
        "dataset": cell["dataset"],
        **flags,
        **{name: cell[name] for name in ("method", "preset", "protocol")},
        "encoder": cell["encoder"] if cell["encoder"] != "given" else None,
        **{name: int(cell[name]) for name in ("sample_size", "bag_size")},
        **{name: run.get(name) for name in ("train_size", "folds", "repeats", "bags", "tune")},
        **{name: run.get(name) for name in ("label_noise", "uncertainty", "tune_for")},
        "hide_class": run.get("hidden_class"),
    }
    return {name: value for name, value in keys.items() if value or name in flags}


def _settings_today(cell: pd.Series) -> tuple[Settings, bool]:
    """The settings that give the cell's experiment today, and whether its code has changed."""
    stored = json.loads(cell["params"])
    run = stored.pop("run", {})
    stored = {name: value for name, value in stored.items() if name not in run.get("tune", ())}
    if cell["method"] not in METHODS:  # a plugin, whose file a report does not run
        is_on_the_classifier = "validation_folds" in stored
        return (BEFORE_IT_WAS_A_SETTING if is_on_the_classifier else {}) | stored, False
    parts = METHODS[cell["method"]].parts(cell["encoder"] or None, {}, cell["preset"] or None)
    if gone := [name for name in run.get("changed", ()) if name not in parts.settings]:
        raise InputError(
            f"These results of {cell['method']} changed {listed(gone)}, which is no longer a "
            "setting, so no suite can run them again. Choose other methods with --method."
        )
    migrated = BEFORE_IT_WAS_A_SETTING | stored
    settings = {name: value for name, value in migrated.items() if name in parts.settings}
    # As in `Parts.version`: each part starts at 1, and so does the whole.
    version = parts.encoder.version + parts.learner.version + parts.aggregation.version - 2
    return settings, cell["version"].partition("+")[0] != str(version)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(" = ".join(map(_toml, pair)) for pair in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps("None" if value is None else value, ensure_ascii=False)
