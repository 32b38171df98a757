"""Short, distinct names for methods and problems, and the order they are shown in."""

import json
import re
from collections import Counter
from collections.abc import Mapping
from itertools import product, starmap
from operator import itemgetter
from typing import Any, NamedTuple

import pandas as pd

from qbench.methods.encoders import ENCODERS
from qbench.methods.registry import METHODS

PUBLISHED = "published"
_CHOSEN_BY_THE_USER = [
    *("method", "preset", "changed", "bags", "bag_size", "uncertainty", "published"),
]
_PLACE = {name: place for place, name in enumerate(METHODS)}


def family_of(method: str) -> str:
    return METHODS[method].family if method in METHODS else "plugin"


class Name(NamedTuple):
    method: str
    details: list[str]  # its encoder, preset and changed settings

    def __str__(self) -> str:
        return f"{self.method} ({', '.join(self.details)})" if self.details else self.method


def variant_names(cells: pd.DataFrame, without: str = "", key: str = "variant") -> dict[int, str]:
    """The method, and what sets it apart, in display order. `without` is a swept column."""
    return {number: str(name) for number, name in _names(cells, without, key).items()}


def _names(cells: pd.DataFrame, without: str, key: str) -> dict[int, Name]:
    rows = cells.drop_duplicates(key).to_dict("records")
    details_of = itemgetter(
        "method", "encoder", "preset", "bag_size", "tuplet_size", "changed", "uncertainty"
    )
    rows.sort(
        key=lambda r: (r.get("place", 0), _PLACE.get(r["method"], len(_PLACE)), details_of(r))
    )
    has_own = any(not row["published"] and row["method"] != "uniform" for row in rows)

    def name(row: dict[str, Any], more: dict[str, Any]) -> Name:
        if row["shown_as"] and not more:
            return Name(row["shown_as"], [])
        said = json.loads(row["changed"]) | more | {"bag_size": row["bag_size"] or None}
        details = [row["encoder"], row["preset"], row["bags"] if row["bags"] != "random" else ""]
        details += [row["uncertainty"]]
        if json.loads(row["origin"]).get("own_classifier"):
            details.append("own classifier")
        details += [f"{k}={v}" for k, v in said.items() if v is not None and k != without]
        details.append(PUBLISHED if row["published"] and has_own else "")
        return Name(row["method"], list(filter(None, details)))

    def everything(row: dict[str, Any]) -> dict[str, Any]:
        version = re.sub(r"(\+[0-9a-f]{6})[0-9a-f]+", r"\1", row["version"])  # a digest's start
        return json.loads(row["settings"]) | {"version": version, "tuplet_size": row["tuplet_size"]}

    names = {row[key]: name(row, {}) for row in rows}
    for clash in [text for text, count in Counter(map(str, names.values())).items() if count > 1]:
        alike = [row for row in rows if str(names[row[key]]) == clash]
        if key == "variant" and len(set(map(_release, alike))) == 1 and _never_meet(cells, alike):
            continue  # only the pretrained weights differ, and the data chose those
        for row in alike:  # the defaults or the version changed between these runs
            said = everything(row).items()
            differing = {k: v for k, v in said if any(everything(o).get(k) != v for o in alike)}
            names[row[key]] = name(row, differing)
    return names


def contenders(cells: pd.DataFrame) -> pd.DataFrame:
    """Join the variants that are one method on different data sets.

    Texts and tables give one method other encoders and pretrained weights, and so other variants.
    Those are one contender, unless they meet on a problem.

    Returns:
        By variant, in display order: `leader`, the variant that stands for its contender;
        `contender`, the full name; and `name`, the same in its parts.
    """
    runs = cells.drop_duplicates("variant").set_index("variant", drop=False).sort_index()
    problems = cells.groupby("variant")["problem"].agg(set)
    runs = runs.assign(leader=runs["variant"], problems=problems)
    for _, alike in runs.groupby(_CHOSEN_BY_THE_USER):
        for members in _joined(alike.to_dict("records")):
            variants = [member["variant"] for member in members]
            encoders = sorted({member["encoder"] for member in members} - {""})
            runs.loc[variants, ["leader", "encoder"]] = min(variants), " or ".join(encoders)
    names = pd.Series(_names(runs, "", "leader"), name="name", dtype=object).rename_axis("leader")
    found = names.reset_index().merge(runs[["leader", "variant"]]).set_index("variant")
    return found.assign(contender=found["name"].map(str))


def _joined(variants: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """Group one method's variants. Like encoders join first: tfidf with linear, bag with mlp."""

    reach: dict[str, set[int]] = {}  # the problems of each encoder
    for variant in variants:
        reach.setdefault(variant["encoder"], set()).update(variant["problems"])

    def may_join(first: dict[str, Any], second: dict[str, Any]) -> bool:
        if first["encoder"] != second["encoder"]:
            return not reach[first["encoder"]] & reach[second["encoder"]]
        return _release(first) == _release(second) and not first["problems"] & second["problems"]

    def feeds(encoder: str) -> tuple[str, ...]:
        return ENCODERS[encoder].feeds if encoder in ENCODERS else ()

    groups = [[variant] for variant in variants]
    for kind_of in (str, feeds, lambda _: "any"):
        merged: list[list[dict[str, Any]]] = []
        for group in groups:
            kind = kind_of(group[0]["encoder"])
            alike = (other for other in merged if kind_of(other[0]["encoder"]) == kind)
            homes = (other for other in alike if all(starmap(may_join, product(group, other))))
            if home := next(homes, None):
                home += group
            else:
                merged.append(group)
        groups = merged
    return groups


def _release(variant: dict[str, Any]) -> tuple[str, str, int]:
    """Its code's version and its settings, whatever pretrained weights it used."""
    return variant["version"].partition("+")[0], variant["settings"], variant["tuplet_size"]


def _never_meet(cells: pd.DataFrame, variants: list[dict[str, Any]]) -> bool:
    theirs = cells[cells["variant"].isin([variant["variant"] for variant in variants])]
    return bool(theirs.groupby("problem")["variant"].nunique().max() == 1)


def short_names(names: Mapping[int, Name]) -> tuple[dict[int, str], dict[str, list[str]]]:
    """Keep only the details in which a method's rows differ.

    Returns:
        The short names; and the details that were left out, each with the methods that have it.
    """

    def telling(name: Name) -> set[str]:
        namesakes = [other for other in names.values() if other.method == name.method]
        return {part for part in name.details if any(part not in n.details for n in namesakes)}

    # A detail that one row shows is shown by all that have it, or they would seem to lack it.
    everywhere = set().union(*map(telling, names.values())) - {PUBLISHED}
    short = {}
    left_out: dict[str, list[str]] = {}
    for number, name in names.items():
        shown = everywhere | telling(name)
        short[number] = str(Name(name.method, [part for part in name.details if part in shown]))
        if said := ", ".join(part for part in name.details if part not in {*shown, PUBLISHED}):
            left_out.setdefault(said, []).append(name.method)
    return short, {said: list(dict.fromkeys(methods)) for said, methods in left_out.items()}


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
        "bags_of": "bags of {}",  # on a leaderboard, where bag sizes are not pitted together
    }

    def name(row: dict[str, Any]) -> str:
        namesakes = [other for other in rows if other["dataset"] == row["dataset"]]
        details = [_mark(row), "quick" if row["row_limit"] else ""]
        if row["hidden_class"]:
            details.append(f"without {row['hidden_class']}")
        for field, text in wording.items():
            value = row.get(field)
            if value and field != without and any(other[field] != value for other in namesakes):
                details.append(text.format(value))
        marked_alike = (o for o in namesakes if _mark(o) == _mark(row))
        if any(o["dataset_fingerprint"] != row["dataset_fingerprint"] for o in marked_alike):
            details.append(f"data {row['dataset_fingerprint']:.6}")
        return f"{row['dataset']} ({', '.join(filter(None, details))})".removesuffix(" ()")

    return {row[key]: name(row) for row in rows}


def _mark(problem: dict[str, Any]) -> str:
    """Such as "subset", for a copy that is not the data set as its makers published it."""
    return problem["data_note"].partition(":")[0]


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
