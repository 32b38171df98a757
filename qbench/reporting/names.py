"""Short, distinct names for methods and problems, and the order they are shown in."""

import json
import re
from collections import Counter
from operator import itemgetter
from typing import Any

import pandas as pd

from qbench.methods.registry import METHODS

_PLACE = {name: place for place, name in enumerate(METHODS)}


def family_of(method: str) -> str:
    return METHODS[method].family if method in METHODS else "plugin"


def variant_names(cells: pd.DataFrame, without: str = "", key: str = "variant") -> dict[int, str]:
    """The method, and what sets it apart, in display order. `without` is a swept column."""
    rows = cells.drop_duplicates(key).to_dict("records")
    details_of = itemgetter(
        "method", "encoder", "preset", "bag_size", "tuplet_size", "changed", "uncertainty"
    )
    rows.sort(
        key=lambda r: (r.get("place", 0), _PLACE.get(r["method"], len(_PLACE)), details_of(r))
    )

    def name(row: dict[str, Any], more: dict[str, Any]) -> str:
        if row["shown_as"] and not more:
            return row["shown_as"]
        said = json.loads(row["changed"]) | more | {"bag_size": row["bag_size"] or None}
        details = [row["encoder"], row["preset"], row["bags"] if row["bags"] != "random" else ""]
        details += [row["uncertainty"]]
        if json.loads(row["origin"]).get("own_classifier"):
            details.append("own classifier")
        details += [f"{k}={v}" for k, v in said.items() if v is not None and k != without]
        return f"{row['method']} ({', '.join(filter(None, details))})".removesuffix(" ()")

    def everything(row: dict[str, Any]) -> dict[str, Any]:
        version = re.sub(r"(\+[0-9a-f]{6})[0-9a-f]+", r"\1", row["version"])  # a digest's start
        return json.loads(row["settings"]) | {"version": version, "tuplet_size": row["tuplet_size"]}

    names = {row[key]: name(row, {}) for row in rows}
    for clash in [text for text, count in Counter(names.values()).items() if count > 1]:
        alike = [row for row in rows if names[row[key]] == clash]
        for row in alike:  # the defaults or the version changed between these runs
            said = everything(row).items()
            differing = {k: v for k, v in said if any(everything(o).get(k) != v for o in alike)}
            names[row[key]] = name(row, differing)
    return names


def problem_names(cells: pd.DataFrame, without: str = "", key: str = "problem") -> dict[int, str]:
    """The data set, and what sets it apart from others of its name here."""
    rows = (
        cells.drop_duplicates(key)
        .sort_values(["dataset", "sample_size", "label_noise", "hidden_class"])
        .to_dict("records")
    )
    wording = {
        "protocol": "{}",
        "train_request": "train {}",
        "sample_size": "n={}",
        "repeats": "{} repeats",
        "folds": "{} folds",
        "label_noise": "noise {:g}",
        "protocol_version": "draws {:.6}",
        "dataset_fingerprint": "data {:.6}",
    }

    def name(row: dict[str, Any]) -> str:
        namesakes = [other for other in rows if other["dataset"] == row["dataset"]]
        details = [row["data_note"].partition(":")[0], "quick" if row["row_limit"] else ""]
        if row["hidden_class"]:
            details.append(f"without {row['hidden_class']}")
        for field, text in wording.items():
            if row[field] and field != without and any(o[field] != row[field] for o in namesakes):
                details.append(text.format(row[field]))
        return f"{row['dataset']} ({', '.join(filter(None, details))})".removesuffix(" ()")

    return {row[key]: name(row) for row in rows}


def data_notes(cells: pd.DataFrame) -> list[str]:
    marked = cells.loc[cells["data_note"] != "", ["dataset", "data_note"]].drop_duplicates()
    notes = [f"{dataset} is a {note}." for dataset, note in sorted(marked.to_numpy().tolist())]
    if (cells["preset"] == "quick").any():
        notes.append("quick: fewer rows and less training than the defaults.")
    return notes


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
