"""The one step that gives each column of a table its role."""

import re

import pandas as pd

from qbench.base.notices import InputError, listed, muted, warn
from qbench.files.columns import Columns, find
from qbench.files.dates import looks_like_dates
from qbench.files.images import holds_images
from qbench.files.labels import MAX_CLASSES, label_key, number_labels, order_of
from qbench.files.options import Asked
from qbench.files.scores import in_class_order
from qbench.files.tables import LABEL_NAMES, TEXT_NAMES, column_key
from qbench.files.values import (
    MISSING,
    as_strings,
    is_blank,
    share_of_numbers,
    without_unit,
)

NUMBER = "feature (number)"
CATEGORY = "feature (category)"
TEXT = "text"
# These three were set by hand.
_ROWS_TO_JUDGE_BY = 2000
_FEWEST_ROWS_TO_JUDGE = 20
_MOST_STEPS_OF_A_SCALE = 20


def label_column(table: pd.DataFrame, asked: Asked) -> str:
    """The column that was asked for, or else the only one that looks like labels."""
    if asked.label is not None:
        return find(table, asked.label, "--label-column")
    spoken_for = set(map(column_key, asked._replace(grouping=None).names))
    others = [name for name in table if column_key(name) not in spoken_for]
    candidates = called(others, LABEL_NAMES) or [n for n in others if has_few_values(table[n])]
    chosen = _only(candidates, table, "label", "--label-column")
    values = set(map(label_key, as_strings(table[chosen].head(_ROWS_TO_JUDGE_BY))))
    if label_key(chosen) in values and column_key(chosen) not in LABEL_NAMES:
        raise InputError("The first row looks like data. Add a header row that names the columns.")
    return chosen


def assign_roles(table: pd.DataFrame, asked: Asked, taken: dict[str, str]) -> Columns:
    """Give each column the role that was asked for, or else the one that its content suggests.

    Args:
        table: the training rows.
        asked: the user's column options.
        taken: the roles that are settled already, by column: label, group or bag.
    """
    if image := image_column(table.drop(columns=list(taken)), asked):
        roles = dict.fromkeys(table, "unused") | taken | {image: "image"}
        return Columns(None, [], roles=roles, image=image)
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
        name: given.get(name) or ("unused" if wanted else role_by_content(name, table[name]))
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
    numbers = having(NUMBER)
    units = {name: min(found) for name in numbers if (found := _units(table[name]))}
    columns = Columns(
        text, numbers, having(CATEGORY), more, dates, asked.day_first, roles=roles, units=units
    )
    if not columns.names:
        raise InputError(
            f"No column looks like a text or a feature: {listed(table.columns)}. Name them with "
            "--text-column or --features."
        )
    return columns


def image_column(table: pd.DataFrame, asked: Asked) -> str | None:
    """Unasked, images yield to a text, and paths to any other feature too."""
    if asked.image and (asked.text or asked.features):
        raise InputError("A model reads images alone. Give --image-column without other columns.")
    if asked.image or asked.text or asked.features:
        return asked.image and find(table, asked.image, "--image-column")
    names = [name for name in table if column_key(name) not in map(column_key, asked.ignore)]
    if not (images := [name for name in names if holds_images(table[name])]):
        return None
    with muted():
        rivals = {role_by_content(name, table[name]) for name in names if name not in images}
    inline = [name for name in images if not isinstance(table[name].dropna().iloc[0], str)]
    if rivals & ({TEXT} if inline else {TEXT, NUMBER, CATEGORY}):
        return None
    return _only(inline or images, table, "image", "--image-column")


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
    features = list(dict.fromkeys([*filter(None, by_class), *names]))
    return Columns(None, features, roles=roles, scores=by_class)


def id_column(table: pd.DataFrame, used: list[str]) -> str | None:
    """The first column outside `used` that looks like the rows' ids, if there is one."""
    keys = set(map(column_key, used))
    spare = [name for name in table if column_key(name) not in keys]
    spare.sort(key=lambda name: column_key(name).startswith("unnamed"))
    with muted():
        return next((name for name in spare if role_by_content(name, table[name]) == "id"), None)


def role_by_content(name: str, column: pd.Series) -> str:
    # A stray column of labels or groups must not become a feature.
    if column_key(name) in ("label", "group") or column.isna().all():
        return "unused"
    role = _by_values(name, column)
    if _is_identifier(name, column, role):
        return "id"
    if role != CATEGORY:
        return role
    filled = as_strings(column[~is_blank(column)])
    if len(units := _units(column)) > 1:
        warn(f"Column {name!r} mixes the units {listed(units, 3)}, so it is not read as numbers.")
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
    if looks_like_dates(_sample(some, _FEWEST_ROWS_TO_JUDGE)):
        return "date"
    values = as_strings(some).drop_duplicates()
    if _are_choices(values):
        return CATEGORY
    if share_of_numbers(some.head(200)) > 0.5:
        is_scale = len(values) <= min(_MOST_STEPS_OF_A_SCALE, len(some) / 5)
        return CATEGORY if is_scale and share_of_numbers(values) < 1 else NUMBER  # 1, 2, 3+
    if column_key(name) not in TEXT_NAMES and (units := _units(column)):
        return CATEGORY if units[1:] else NUMBER
    return TEXT if column_key(name) in TEXT_NAMES or is_prose(some) else CATEGORY


def _units(column: pd.Series) -> list[str]:
    """Those in a column that is mostly written with one."""
    some = as_strings(_sample(column.dropna(), 200)) if column.dtype.kind == "O" else []
    units = [without_unit(cell)[1] for cell in some if cell.strip().casefold() not in MISSING]
    return sorted(set(units) - {""}) if 2 * units.count("") < len(units) else []


def _are_choices(values: pd.Series) -> bool:
    """Are they the codes of ticked answers, like 1,3? Decimals would not always rise."""
    if not values.str.fullmatch(r"([12]\d|[1-9])(, ?([12]\d|[1-9]))*").all():
        return False
    lists = [list(map(int, value.split(","))) for value in values if "," in value]
    is_varied = all(len({codes[place] for codes in lists}) > 1 for place in (0, 1))
    return any(codes[2:] for codes in lists) or (is_varied and all(a < b for a, b in lists))


def _sample(column: pd.Series, rows: int = _ROWS_TO_JUDGE_BY) -> pd.Series:
    return column.iloc[:: max(1, len(column) // rows)]


def _the_text(candidates: list[str], table: pd.DataFrame) -> str:
    named = called(candidates, TEXT_NAMES)
    if named and column_key(named[0]) == "text":
        return named[0]
    prose = [name for name in candidates if is_prose(_sample(table[name]))]
    return _only(list(dict.fromkeys(named + prose)) or candidates, table, "text", "--text-column")


def called(columns: list[str], names: tuple[str, ...]) -> list[str]:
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


def _is_identifier(name: str, column: pd.Series, role: str) -> bool:
    """By its name, or by whole numbers that never repeat, and are so named or count upwards."""
    key = column_key(re.sub("(?<=[a-z])(?=I[Dd]$)", " ", name))
    if re.fullmatch(r"(?s)id|index|row|#|.* id|(unnamed|index level).*", key):
        return True
    if sum(str(v).isdecimal() for v in column.head(_FEWEST_ROWS_TO_JUDGE)) < _FEWEST_ROWS_TO_JUDGE:
        return False
    numbers = pd.to_numeric(column, errors="coerce")
    is_named = key.rstrip(".").rpartition(" ")[2] in ("no", "nr", "number", "record", "key")
    # So many measurements, so close together, would be expected to tie five times.
    is_dense = numbers.max() - numbers.min() < len(numbers) ** 2 / 10
    is_serial = numbers.is_monotonic_increasing and numbers.max() < 2 * numbers.min()
    return numbers.is_unique and (is_named or is_dense or (is_serial and role != "date"))


def has_few_values(column: pd.Series) -> bool:
    values = as_strings(column).nunique()
    is_few = 2 <= values <= min(MAX_CLASSES, len(column) / 3)
    return is_few and not looks_like_dates(column.head(200))


def is_prose(column: pd.Series) -> bool:
    values = as_strings(column)
    has_words = values.str.contains(r"\S\s+\S|[^\x00-\x7f]").mean() > 0.5
    return has_words and values.nunique() > len(values) / 5
