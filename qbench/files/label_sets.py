"""Several labels a row, written in one cell."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from qbench.base.notices import InputError, listed, warn
from qbench.files.labels import FEWEST_ROWS, in_order, label_key

MAX_LABELS = 60  # a row's labels are the bits of one integer
NO_LABEL = "none"


def labels_in(cell: object, separator: str) -> list[str]:
    """A cell may be a list already, as in JSON or Parquet."""
    cell = cell.split(separator) if isinstance(cell, str) else cell
    parts = cell if isinstance(cell, list | tuple | set | np.ndarray) else [cell]
    return [str(part).strip() for part in parts if label_key(part) not in ("", NO_LABEL)]


def label_names(cells: Iterable[object], separator: str) -> list[str]:
    """Each label's commonest spelling, in order, but for those too rare or common to learn."""
    if not separator:
        raise InputError("--label-separator cannot be empty. Give a mark, such as '|'.")
    spellings: dict[str, Counter[str]] = {}
    for cell in (cells := list(cells)):
        for key, name in {label_key(name): name for name in labels_in(cell, separator)}.items():
            spellings.setdefault(key, Counter())[name] += 1
    names = {spellings[key].most_common(1)[0][0]: key for key in in_order(list(spellings))}
    rarer = {n: min(s := spellings[key].total(), len(cells) - s) for n, key in names.items()}
    kept = [name for name in names if rarer[name] >= FEWEST_ROWS]
    if not 0 < len(kept) <= MAX_LABELS:
        raise InputError(
            f"From 1 to {MAX_LABELS} labels must each be in {FEWEST_ROWS} rows and absent from "
            f"{FEWEST_ROWS}, but {len(kept):,} are. Check --label-column and --label-separator."
        )
    if left_out := [name for name in names if name not in kept]:
        warn(
            f"Labels that under {FEWEST_ROWS} rows have, or lack, are left out: {listed(left_out)}."
        )
    return kept


def marked(cells: Iterable[object], names: Sequence[str], separator: str) -> np.ndarray:
    """1 where a row has a label: (rows, labels)."""
    keys = list(map(label_key, names))
    rows = (set(map(label_key, labels_in(cell, separator))) for cell in cells)
    return np.array([[key in row for key in keys] for row in rows], np.int64)


def two_classes(label: str) -> tuple[str, str]:
    return f"not {label}", label
