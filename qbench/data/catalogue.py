"""The data sets known by name. `catalogue.toml` describes them, and `published.py` reads them."""

import tomllib
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from qbench.data.downloads import Source


@dataclass(frozen=True)
class Draw:
    """Which groups of a set with no published split are kept. Half of them train."""

    is_in_time: bool = False  # then the earlier half trains, and otherwise a random one
    fewest_rows: int = 30  # a smaller group is dropped
    most_rows: int | None = None  # of a group
    most_groups: int | None = None


@dataclass(frozen=True)
class Entry:
    """One table of `catalogue.toml`.

    Attributes:
        summary: its line in `qbench list datasets`.
        kind: "text", "table" (columns of several kinds), "numbers" (a matrix), "images" or
            "generated".
        reader: the name of the function that reads its files. With a `draw` it is a key of
            `real.READERS`, and otherwise of `published.TEXT_READERS` or `published.TABLE_READERS`.
        sources: its files. Without a `draw`, those of the test split come last.
        rows: the sizes of the published training and test splits, or of the whole if it has none.
        order: its classes in their order, if they have one.
        draw: how a set of real groups with no published split is split.
        separator: what stands between the labels of a row that has several.
        part_of: the table of the catalogue that the draw is made from, in the place of `sources`.
        dropped: the columns of that table that are left out, since they tell the group.
        is_blind: whether the set had no part in the design of any method or default. Reports show
            such sets apart.
    """

    summary: str
    kind: str
    reader: str = ""
    sources: tuple[Source, ...] = ()
    rows: tuple[int, ...] = ()
    order: tuple[str, ...] = ()
    draw: Draw | None = None
    separator: str | None = None
    part_of: str = ""
    dropped: tuple[str, ...] = ()
    is_blind: bool = False


def _entry(keys: dict[str, Any]) -> Entry:
    converted: dict[str, Any] = {
        "sources": tuple(Source(**source) for source in keys.get("sources", ())),
        "rows": tuple(keys.get("rows", ())),
        "order": tuple(keys.get("order", ())),
        "dropped": tuple(keys.get("dropped", ())),
        "draw": Draw(**keys["draw"]) if "draw" in keys else None,
    }
    return Entry(**keys | converted)


def _read_catalogue() -> dict[str, Entry]:
    text = files("qbench.data").joinpath("catalogue.toml").read_text("utf-8")
    return {name: _entry(keys) for name, keys in tomllib.loads(text).items()}


DATASETS = _read_catalogue()
# What `--dataset 'real/*'` runs: the sets whose groups are drawn, and the tweets.
REAL_SUITE = [
    *(name for name, entry in DATASETS.items() if entry.draw and not entry.is_blind),
    *("semeval2016-d", "semeval2016-e", "airline-tweets"),
]
BLIND_SETS = [name for name, entry in DATASETS.items() if entry.is_blind]
