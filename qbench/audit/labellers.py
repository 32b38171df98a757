"""Several people's labels of one row: their majority, and how far they agree.

A labeller fills in a column of a file of picks, or a copy of the file. Each filled cell is a vote.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TypeVar

import pandas as pd

from qbench.base.notices import note, warn
from qbench.files.labels import label_key
from qbench.files.tables import column_key

# What a labeller may write in place of a blank, unless it is a class.
UNSURE = "unsure"
_UNSURE_KEYS = frozenset({UNSURE, "not sure", "don't know", "dont know", "do not know", "skip"})
# The headers of labellers' columns, such as `label_2`, `rater3` or `label anna`.
_LABELLERS_HEADER = re.compile(r"(label|labell?er|rater|coder|annotator)(\d+|[ .:-].+)?")
_REMARKS_HEADER = re.compile(r"\b(notes?|comments?|reasons?|confidence|date|time|name|id)$")

Label = TypeVar("Label", int, str)


def is_labellers_header(name: str) -> bool:
    """Return whether a column that was added to the picks is named like one of labels."""
    key = column_key(name)
    # A bare `rater` says who labelled the row, and `label_note` why.
    is_about_labels = key in ("labeller", "labeler", "rater", "coder", "annotator")
    is_about_labels |= key.endswith(" in the file") or bool(_REMARKS_HEADER.search(key))
    return bool(_LABELLERS_HEADER.fullmatch(key)) and not is_about_labels


def without_unsure(cells: pd.Series, classes: Iterable[object]) -> pd.Series:
    """Empty the cells that say "unsure" or the like, unless that is one of the classes."""
    marks = _UNSURE_KEYS - set(map(label_key, classes))
    is_unsure = cells.map(lambda cell: isinstance(cell, str) and label_key(cell) in marks)
    return cells.mask(is_unsure.astype(bool))


def majority(votes: Mapping[int, list[Label]], place_of: Callable[[int], str]) -> dict[int, Label]:
    """Return each row's commonest label, and tell the user how far the labellers agree.

    Leaving tied rows out would leave out the hard ones, which biases the shares. So their tied
    labels take turns.

    Args:
        votes: the labels of each row that has any.
        place_of: says where a row stands, for messages.
    """
    labels = {}
    tied_rows: list[int] = []
    for row in sorted(votes):
        counts = Counter(votes[row])
        commonest = sorted(label for label in counts if counts[label] == max(counts.values()))
        labels[row] = commonest[len(tied_rows) % len(commonest)]
        if len(commonest) > 1:
            tied_rows.append(row)

    shared = [given for given in votes.values() if len(given) > 1]
    if shared:
        unanimous = sum(len(set(given)) == 1 for given in shared)
        note(
            f"{len(shared):,} rows have several labels, and each takes its majority. The labellers "
            f"all agree on {unanimous:,} of them (Krippendorff's alpha {alpha(shared):.2f})."
        )
    if tied_rows:
        warn(
            f"{len(tied_rows):,} of those rows have no majority, such as {place_of(tied_rows[0])}. "
            "Their tied labels count equally often. To settle them, add a labeller's column."
        )
    return labels


def alpha(votes: Collection[list[Label]]) -> float:
    """Return Krippendorff's alpha for unordered labels: 1 is full agreement, and 0 is chance.

    Args:
        votes: for each row, its two or more labels.
    """

    def disagreeing_pairs(labels: list[Label]) -> float:
        """Count them for each label, as a share of the other labels."""
        agreeing = sum(count**2 for count in Counter(labels).values())
        return (len(labels) ** 2 - agreeing) / (len(labels) - 1)

    observed = sum(map(disagreeing_pairs, votes))
    by_chance = disagreeing_pairs([label for labels in votes for label in labels])
    return 1 - observed / by_chance if by_chance else 1.0
