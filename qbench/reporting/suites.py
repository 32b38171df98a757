"""The suite that runs stored results again."""

import json

from qbench.reporting.results import Results


def suite_of(results: Results) -> str:
    """One [[run]] for each method on each problem, and each unbroken range of its seeds."""
    cells = results.cells[results.cells["method"] != "uniform"]
    lines = [f"# Run with {versions}" for versions in cells["libraries"].dropna().unique()]
    for _, alike in cells.groupby(["problem", "variant"]):
        row, seeds = alike.iloc[0], set(alike["seed"].tolist())
        settings = json.loads(row["params"])
        run = settings.pop("run", {})
        keys = {
            "dataset": row["dataset"],
            **json.loads(row["origin"]).get("flags", {}),
            **{name: row[name] for name in ("method", "preset", "protocol")},
            "encoder": row["encoder"] if row["encoder"] != "given" else None,
            **{name: int(row[name]) for name in ("sample_size", "bag_size")},
            **{name: run.get(name) for name in ("train_size", "folds", "repeats", "bags", "tune")},
            **{name: run.get(name) for name in ("label_noise", "uncertainty", "tune_for")},
            "hide_class": run.get("hidden_class"),
            "intervals": bool(alike["coverage"].notna().any()),
            "set": {name: settings[name] for name in run.get("changed", ())},
        }
        keys = {name: value for name, value in keys.items() if value or name == "day_first"}
        for first in sorted(seed for seed in seeds if seed - 1 not in seeds):
            count = next(n for n in range(1, len(seeds) + 1) if first + n not in seeds)
            pairs = (keys | {"seed": first, "seeds": count}).items()
            lines += ["", "[[run]]", *(f"{name} = {_toml(value)}" for name, value in pairs)]
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(" = ".join(map(_toml, pair)) for pair in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps("None" if value is None else value, ensure_ascii=False)
