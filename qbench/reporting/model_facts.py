"""The output of `inspect`, for a terminal."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
from rich.text import Text

from qbench.base.notices import listed
from qbench.model.inspection import Facts
from qbench.reporting.formats import terminal
from qbench.reporting.table import Table, figure, printable

_MOST_COLUMNS = 12
_PRECISION_AND_RECALL = (
    "precision: of the held-out rows that the model gives this class, the share that have it. "
    "recall: of those that have it, the share that the model finds."
)


def described(facts: Facts, width: int) -> Text:
    def section(title: str, *lines: str) -> Text:
        wrapping = textwrap.TextWrapper(width, "  ", "    ", break_on_hyphens=False)
        body = "".join(f"{wrapping.fill(printable(line))}\n" for line in lines if line)
        return Text.assemble((title, "bold"), f"\n{body}\n") if body else Text()

    held = facts["held_out"]
    roles = pd.Series(facts["columns"], dtype=object)
    encoder = f" on {facts['encoder']}" if facts["encoder"] else ""
    influence = list(facts["influence"].items())[:_MOST_COLUMNS]
    parts = [
        section("Trained on", _training(facts)),
        section(
            "Columns",
            *(f"{role}: {listed(of.index, 12)}" for role, of in roles.groupby(roles, sort=False)),
        ),
        terminal([_classes(facts)], width) + "\n",
        section(
            "How well it does on held-out data",
            ""
            if held["accuracy"] is None
            else f"{held['accuracy']:.1%} of {held['rows']:,} rows get the right label.",
            held["expected"],
        ),
        section(
            "Words that point to a class",
            *(f"{name}: {', '.join(words)}" for name, words in facts["words"].items() if words),
        ),
        section(
            "Columns that matter most (how much of a row's probability moves with each)",
            *(f"{name}: {moved:.1%}" for name, moved in influence),
        ),
        section("Method", f"{facts['method']}{encoder}, seed {facts['seed']}.", facts["chosen"]),
        section("Settings", _pairs(facts["settings"], "=")),
        section("Versions", _pairs(facts["versions"], " ")),
    ]
    whole = Text().join(parts)
    whole.rstrip()
    return whole + "\n"


def _training(facts: Facts) -> str:
    if not (training := facts["training"]):
        return "Not recorded in this model."
    in_bags = all(each["rows"] is None for each in facts["classes"].values())
    said = f"{training['rows']:,} rows"
    if training["groups"]:
        said += f" in {training['groups']:,} {'bags' if in_bags else 'groups'}"
    if training["files"]:
        said += f", from {listed(training['files'])}"
    return said + (f". {training['picks']:,} of them are picks." if training["picks"] else ".")


def _classes(facts: Facts) -> Table:
    values = pd.DataFrame.from_dict(facts["classes"], "index", float).dropna(axis=1, how="all")
    texts = values.apply(
        lambda of: of.map(lambda v: figure(v, digits=0 if of.name == "rows" else 3))
    )
    title = "Classes, in their order" if facts["ordered"] else "Classes"
    table = Table.of(title, texts.rename_axis("class"))
    return replace(table, notes=[_PRECISION_AND_RECALL]) if "recall" in values else table


def _pairs(values: Mapping[str, object], between: str) -> str:
    return ", ".join(f"{name}{between}{value}" for name, value in values.items())
