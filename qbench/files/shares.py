"""Tables of class shares: those of bags, and LeQua's prevalence files and sample folders."""

from codecs import BOM_UTF8
from pathlib import Path

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed
from qbench.files.labels import label_key
from qbench.files.listing import entries
from qbench.files.tables import Source, column_key, table_chunks
from qbench.files.values import as_numbers, as_strings, share_of_numbers

_SUM_TOLERANCE = 1e-3


def read_shares(path: Source, key: str, encoding: str | None = None) -> pd.DataFrame:
    """One row for each value of the column `key` (or else of the first), one column a class."""
    table = pd.concat(table_chunks(path, [key], encoding))
    index = next((name for name in table if column_key(name) == column_key(key)), table.columns[0])
    # Remarks and empty columns are no classes. If a real one is lost, the shares will not sum to 1.
    classes = table[[name for name in table if name != index and share_of_numbers(table[name])]]
    if classes.shape[1] < 2:
        raise InputError(f"{path} needs a column {key!r} and one column of shares for each class.")
    names = as_strings(table[index]).str.strip()
    return pd.DataFrame(as_numbers(classes, str(path)), index=names, columns=classes.columns)


def check_shares(shares: pd.DataFrame, what: str) -> None:
    values = shares.to_numpy(dtype=float)
    proper = (values >= 0).all(axis=1) & (np.abs(values.sum(axis=1) - 1) <= _SUM_TOLERANCE + 1e-9)
    if not proper.all():
        row = int(proper.argmin())
        raise InputError(
            f"The shares of {what} {str(shares.index[row])!r} are "
            f"{values[row].round(4).tolist()[:10]}. They must lie between 0 and 1, and sum to 1."
        )
    keys = shares.index.map(label_key)
    if keys.has_duplicates:
        raise InputError(
            f"There are two rows of shares for {what} {listed(keys[keys.duplicated()])}."
        )


def read_prevalences(path: Path) -> pd.DataFrame:
    """A LeQua file: id,0,...,C-1, with ids from 0 and no gaps. Rows are put in the ids' order."""
    shares = read_shares(path, "id")
    if sorted(shares.columns) != sorted(map(str, range(shares.shape[1]))):
        raise InputError(
            f"{path} must have the header id,0,1,..., but has {listed(shares.columns)}."
        )
    check_shares(shares, f"{path.name}, sample")
    shares.index = shares.index.map(label_key)
    ids = [str(number) for number in range(len(shares))]
    if missing := [number for number in ids if number not in shares.index]:
        raise InputError(
            f"{path} must number its samples from 0 without gaps, but lacks {listed(missing)}."
        )
    return shares.loc[ids, sorted(shares.columns, key=int)]


def official_objections(path: Path, shares: pd.DataFrame) -> list[str]:
    """Why LeQua's own checker would refuse a file that qbench can read."""
    header = ",".join(["id", *shares.columns])
    with path.open("rb") as file:
        first = file.readline().removeprefix(BOM_UTF8).rstrip(b"\r\n")
    faults = {
        f"its first line must be {header[:30]}": first != header.encode(),
        "a share is above 1": shares.to_numpy().max() > 1,
        f"it has {len(shares):,} rows, and not 1,000 or 5,000": len(shares) not in (1000, 5000),
    }
    return [fault for fault, is_found in faults.items() if is_found]


def sample_files(folder: Path) -> list[Path]:
    """A LeQua folder's 0.txt, 1.txt, ..., in order."""
    count = sum(path.suffix == ".txt" and path.stem.isdecimal() for path in entries(folder))
    files = [folder / f"{number}.txt" for number in range(max(1, count))]
    if missing := [path.name for path in files if not path.is_file()]:
        raise InputError(
            f"{folder} must hold 0.txt, 1.txt, ... without gaps, but lacks {listed(missing)}."
        )
    return files
