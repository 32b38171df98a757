"""What one cell of a label column holds, as people type it and labelling tools export it."""

import ast
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.notices import InputError
from qbench.files.values import MISSING, SHEET_ERRORS

# Marks which say that nobody has labelled the row.
NOT_LABELLED = frozenset(
    {"?", "??", "???", "unlabeled", "unlabelled", "not labeled", "not labelled", *SHEET_ERRORS}
)
# 'NA' may be North America, 'None' an answer and 'NAT' a protocol, so those are labels.
NO_LABEL_MARKS = NOT_LABELLED | (frozenset(MISSING) - {"na", "none", "nat"})

# Where Label Studio, Prodigy and Argilla keep the answer within an object.
_ANSWER_FIELDS = ("choices", "accept", "labels", "label", "value", "result", "rating")
_LISTS = list | tuple | set | frozenset | np.ndarray

_WHOLE_NUMBER = re.compile(r"[+-]?\d+([.,](?!000$)0+)?")  # but 1,000 may be a thousand
_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_QUOTED}|[-\d.]+)\)")
# NumPy prints no commas, and Python would read ['a' 'b'] as ['ab'].
_PRINTED_ITEM = rf"{_QUOTED}|-?\d+\.?\d*(?![\d.])"
_PRINTED_ARRAY = re.compile(rf"\[(?:\s*(?:{_PRINTED_ITEM}))+\s*\]")
_PAIR_OF_NUMBERS = re.compile(r"[\[(]\s*[-+\d.e]+\s*,\s*[-+\d.e]+\s*[\])]")
_BARE_LIST = re.compile(r"\[([^\[\]]*)\]|\{([^{}]*)\}")  # as Spark and PostgreSQL write lists


def label_key(label: Any) -> str:
    """What two spellings of a label share. Empty for a missing label; 'NA' is not missing."""
    if not isinstance(label, str) and pd.isna(label):
        return ""
    text = unicodedata.normalize("NFC", str(label)).strip().casefold()
    whole = _WHOLE_NUMBER.fullmatch(text)
    if whole and (whole[1] or text[0] == "+"):  # 1.0 and +1 are 1, but 01 may be a code of its own
        return str(int(text[: whole.start(1)] if whole[1] else text))
    return text


def is_whole_number(text: str) -> bool:
    return bool(_WHOLE_NUMBER.fullmatch(text.strip()))


def labels_in(cell: object, separator: str | None = None) -> list[Any]:
    """The different labels in a cell, with any marks for "no label" still among them.

    Args:
        cell: a label, a list of labels, a labelling tool's object, or any of those as text.
        separator: what stands between labels in plain text, if a row may have several.

    Returns:
        An empty list for an empty list, and `[""]` for a blank cell.
    """
    content = _parsed(cell, separator) if isinstance(cell, str) else cell
    by_key: dict[str, Any] = {}
    for label in _unpacked(content, cell):
        by_key.setdefault(label_key(label), label)
    if list(by_key) == [""]:
        return [""]
    return [label for key, label in by_key.items() if key]


def no_label_marks(keys: Collection[str], classes: Iterable[object] = ()) -> frozenset[str]:
    """The marks that mean "no label" in a column that holds these keys.

    A mark is a class if it is one of the known `classes`, or if its like stand beside it.
    """
    known = set(map(label_key, classes)) - {""}
    if "+" in keys:
        known |= {"-", "--", "–", "—"}
    if "!" in keys or "," in keys:
        known |= {".", "?", "-"}
    return NO_LABEL_MARKS - known


def _parsed(text: str, separator: str | None) -> object:
    """The list or object that the text spells. Any other text is a label, or several."""
    spelled = text.strip()
    if spelled.startswith(('c("', "c('")):  # R's list
        spelled = spelled[1:]
    is_range = separator is None and _PAIR_OF_NUMBERS.fullmatch(spelled)  # a class such as [0, 5]
    if spelled.startswith(("[", "{", "(")) and not is_range:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
            if isinstance(content := _literal(spelled), _LISTS | dict):
                return content
        if re.match(r"""[\[{]+\s*['"]""", spelled):
            raise _unreadable(text)
    if separator is None:
        return text
    if bare := _BARE_LIST.fullmatch(spelled):
        return re.split(f",|{re.escape(separator)}", bare[1] or bare[2] or "")
    if label_key(text) in NO_LABEL_MARKS:  # whole, since the separator may be the / of n/a
        return text
    return text.split(separator)


def _literal(text: str) -> object:
    with suppress(ValueError):
        return json.loads(text)
    text = _NUMPY_SCALAR.sub(r"\1", text)
    if _PRINTED_ARRAY.fullmatch(text):
        return [ast.literal_eval(item) for item in re.findall(_PRINTED_ITEM, text)]
    return ast.literal_eval(text)


def _unpacked(content: object, cell: object) -> list[Any]:
    if isinstance(content, Mapping):
        return _answer_in(content, cell)
    if not isinstance(content, _LISTS):
        return [content]
    items = content.tolist() if isinstance(content, np.ndarray) else list(content)
    if not any(isinstance(item, _LISTS | Mapping) for item in items):
        return items
    # A list of lists or of objects holds one answer for each labeller.
    answers = [answer for item in items if (answer := _unpacked(item, cell))]
    if len({frozenset(map(label_key, answer)) for answer in answers}) > 1:
        raise InputError(
            f"The label {str(cell)[:80]!r} holds answers that differ. Keep one answer a row."
        )
    return answers[0] if answers else []


def _answer_in(record: Mapping[Any, object], cell: object) -> list[Any]:
    if record.get("was_cancelled") or record.get("status") in ("discarded", "draft"):
        return [""]
    if "start" in record and "end" in record:  # it labels some words, and not the row
        raise _unreadable(cell)
    for name in _ANSWER_FIELDS:
        if name in record:
            return _unpacked(record[name], cell)
    if all(isinstance(tick, int | float) and tick in (0, 1) for tick in record.values()):
        return [name for name, tick in record.items() if tick]
    raise _unreadable(cell)


def _unreadable(cell: object) -> InputError:
    return InputError(
        f"No label of the row can be read from {str(cell)[:80]!r}. Write the label alone in its "
        "cell, or several as a|b with --label-separator '|'."
    )
