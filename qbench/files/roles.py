"""The one step that gives each column of a table its role."""

import re
from typing import NamedTuple

import pandas as pd

from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.columns import Columns, find
from qbench.files.dates import looks_like_dates
from qbench.files.groups import Grouping
from qbench.files.labels import MAX_CLASSES, label_key, number_labels, order_of
from qbench.files.scores import in_class_order
from qbench.files.tables import LABEL_NAMES, TEXT_NAMES, column_key
from qbench.files.values import as_strings, is_blank, share_of_numbers

NUMBER, CATEGORY, TEXT = "feature (number)", "feature (category)", "text"
_ROWS_TO_JUDGE_BY, _FEWEST_ROWS_TO_JUDGE = 2000, 20


class Asked(NamedTuple):
    """What the user said about a file. The rest is found."""

    text: str | None = None
    label: str | None = None
    grouping: Grouping | None = None
    needs_groups: bool = False  # or else a table without that column has no groups
    features: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    encoding: str | None = None
    day_first: bool | None = None
    order: tuple[str, ...] = ()  # of the classes
    scores: tuple[str, ...] = ()
    prediction: str | None = None

    @property
    def brings_classifier(self) -> bool:
        if sum(map(bool, (self.scores, self.prediction, self.features or self.text))) > 1:
            raise InputError(
                "Give only one of --score-columns, --prediction-column, and columns to learn from."
            )
        return bool(self.scores or self.prediction)

    @property
    def names(self) -> list[str]:
        group = self.grouping.column if self.grouping else None
        single = self.text, self.label, self.prediction, group
        return list(filter(None, [*single, *self.features, *self.ignore, *self.scores]))


def label_column(table: pd.DataFrame, asked: Asked) -> str:
    if asked.label is not None:
        return find(table, asked.label, "--label-column")
    spoken_for = set(map(column_key, asked._replace(grouping=None).names))
    others = [name for name in table if column_key(name) not in spoken_for]
    candidates = _called(others, LABEL_NAMES) or [n for n in others if _has_few_values(table[n])]
    chosen = _only(candidates, table, "label", "--label-column")
    values = set(map(label_key, as_strings(table[chosen].head(_ROWS_TO_JUDGE_BY))))
    if label_key(chosen) in values and column_key(chosen) not in LABEL_NAMES:
        raise InputError("The first row looks like data. Add a header row that names the columns.")
    return chosen


def assign_roles(table: pd.DataFrame, asked: Asked, taken: dict[str, str]) -> Columns:
    """`taken` has the roles of the label, group or bag columns."""
    text = asked.text and find(table, asked.text, "--text-column")
    wanted = [find(table, name, "--features") for name in asked.features]
    given = dict(taken)
    for role, names in {
        TEXT: [text] if text else [],
        "feature": [name for name in wanted if name != text],
        "unused": [find(table, name, "--ignore") for name in asked.ignore],
    }.items():
        for name in names:
            if given.setdefault(name, role) != role:
                raise InputError(f"Column {name!r} cannot be both {given[name]} and {role}.")
    roles = {
        name: given.get(name) or ("unused" if wanted else _found(name, table[name]))
        for name in table
    }
    roles |= {name: _by_values(name, table[name]) for name in roles if roles[name] == "feature"}
    dates = [name for name in wanted if roles[name] == "date"]
    roles |= dict.fromkeys(dates, NUMBER)

    def having(role: str) -> list[str]:
        return [name for name in roles if roles[name] == role]

    if not text and (prose := having(TEXT)):
        text = prose[0] if wanted else _the_text(prose, table)
    if not wanted:
        roles |= {name: "unused" for name in having(TEXT) if name != text}
    more = [name for name in having(TEXT) if name != text]
    columns = Columns(
        text, having(NUMBER), having(CATEGORY), more, dates, asked.day_first, roles=roles
    )
    if not columns.names:
        raise InputError(
            f"No column looks like a text or a feature: {listed(table.columns)}. Name them with "
            "--text-column or --features."
        )
    return columns


def classifier_roles(
    table: pd.DataFrame, asked: Asked, taken: dict[str, str], labels: pd.Series
) -> Columns:
    """Of a table that holds another classifier's output."""
    role = "score" if asked.scores else "prediction"
    flag = "--score-columns" if asked.scores else "--prediction-column"
    names = [find(table, name, flag) for name in asked.scores or [str(asked.prediction)]]
    if clash := [name for name in names if name in taken or names.count(name) > 1]:
        raise InputError(f"Column {clash[0]!r} has another role already. Correct {flag}.")
    roles = dict.fromkeys(table, "unused") | taken | dict.fromkeys(names, role)
    if not asked.scores:
        return Columns(None, [], names, roles=roles)
    with muted():
        classes = number_labels(labels, order_of(labels, asked.order))[0]
    by_class = in_class_order(names, classes)
    return Columns(None, list(filter(None, by_class)), roles=roles, scores=by_class)


def id_column(table: pd.DataFrame, used: list[str]) -> str | None:
    keys = set(map(column_key, used))
    spare = [name for name in table if column_key(name) not in keys]
    spare.sort(key=lambda name: column_key(name).startswith("unnamed"))
    with muted():
        return next((name for name in spare if _found(name, table[name]) == "id"), None)


def _found(name: str, column: pd.Series) -> str:
    # A stray column of labels or groups must not become a feature.
    if column_key(name) in ("label", "group") or column.isna().all():
        return "unused"
    if _is_identifier(name, column):
        return "id"
    if (role := _by_values(name, column)) != CATEGORY:
        return role
    filled = as_strings(column[~is_blank(column)])
    has_unit = filled.head(200).str.match(r"[+-]?\d[\d.,]*\s?[^\W\d_]{1,3}$|[$€£]\s?\d")
    if has_unit.sum() > len(has_unit) / 2:
        warn(f"Column {name!r} has units, so its values are not read as numbers. Remove them.")
    if filled.nunique() > max(len(filled) / 2, _FEWEST_ROWS_TO_JUDGE):
        return "id"
    return CATEGORY if len(filled) else "unused"


def _by_values(name: str, column: pd.Series) -> str:
    if column.dtype.kind == "m":  # a duration, which would pass for prose
        return NUMBER
    if pd.api.types.is_float_dtype(column) and not column.max() > 1e7:  # or it may be 20240131
        return NUMBER
    some = _sample(column.dropna())
    some = some[~is_blank(some)]
    if looks_like_dates(some.head(20)):
        return "date"
    if share_of_numbers(some.head(200)) > 0.5:
        return NUMBER
    return TEXT if column_key(name) in TEXT_NAMES or _is_prose(some) else CATEGORY


def _sample(column: pd.Series) -> pd.Series:
    return column.iloc[:: max(1, len(column) // _ROWS_TO_JUDGE_BY)]


def _the_text(candidates: list[str], table: pd.DataFrame) -> str:
    named = _called(candidates, TEXT_NAMES)
    if named and column_key(named[0]) == "text":
        return named[0]
    prose = [name for name in candidates if _is_prose(_sample(table[name]))]
    return _only(list(dict.fromkeys(named + prose)) or candidates, table, "text", "--text-column")


def _called(columns: list[str], names: tuple[str, ...]) -> list[str]:
    """The column with the first of the names, else all that have one of them."""
    first = [column for column in columns if column_key(column) == names[0]]
    return first or [column for column in columns if column_key(column) in names]


def _only(candidates: list[str], table: pd.DataFrame, role: str, flag: str) -> str:
    if len(candidates) == 1:
        return candidates[0]
    problem = "More than one column could be" if candidates else "No column looks like"
    raise InputError(
        f"{problem} the {role}: {listed(candidates or table.columns)}. Name it with {flag}."
    )


def _is_identifier(name: str, column: pd.Series) -> bool:
    """By its name, or by whole numbers that never repeat and either count rows or are so named."""
    key = column_key(re.sub("(?<=[a-z])(?=I[Dd]$)", " ", name))
    if re.fullmatch(r"(?s)id|index|row|#|.* id|(unnamed|index level).*", key):
        return True
    if sum(str(v).isdecimal() for v in column.head(_FEWEST_ROWS_TO_JUDGE)) < _FEWEST_ROWS_TO_JUDGE:
        return False
    numbers = pd.to_numeric(column, errors="coerce")
    is_named = key.rstrip(".").rpartition(" ")[2] in ("no", "nr", "number", "record", "key")
    return numbers.is_unique and (is_named or numbers.max() - numbers.min() < 2 * len(numbers))


def _has_few_values(column: pd.Series) -> bool:
    values = as_strings(column).nunique()
    is_few = 2 <= values <= min(MAX_CLASSES, len(column) / 3)
    return is_few and not looks_like_dates(column.head(200))


def _is_prose(column: pd.Series) -> bool:
    values = as_strings(column)
    has_words = values.str.contains(r"\S\s+\S|[^\x00-\x7f]").mean() > 0.5
    return has_words and values.nunique() > len(values) / 5
