"""The suite that runs stored results again."""

import json

from qbench.report.results import Results


def suite_of(results: Results) -> str:
    """One [[run]] for each method on each problem, and each unbroken range of its seeds."""
    cells = results.cells[results.cells["method"] != "uniform"]
    lines = [f"# Run with {own}" for own in cells["libraries"].dropna().unique()]
    for _, own in cells.groupby(["problem", "variant"]):
        row, seeds = own.iloc[0], set(own["seed"].tolist())
        settings = json.loads(row["params"])
        run = settings.pop("run", {})
        keys = {
            "dataset": row["dataset"],
            **json.loads(row["origin"]).get("flags", {}),
            **{name: row[name] for name in ("method", "preset", "protocol")},
            "encoder": row["encoder"] if row["encoder"] != "given" else None,
            **{name: int(row[name]) for name in ("sample_size", "bag_size")},
            **{name: run.get(name) for name in ("train_size", "folds", "repeats", "bags", "tune")},
            "intervals": bool(own["coverage"].notna().any()),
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
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(own)}" for key, own in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps("None" if value is None else value, ensure_ascii=False)
