"""The UCI collections, with QuaPy's preprocessing and split."""

import fnmatch
from pathlib import Path

import numpy as np

from qbench.base.disk import cache_folder, replacing
from qbench.base.notices import InputError, listed, note
from qbench.data.dataset import Dataset
from qbench.data.downloads import Source, fetch, local_copy, read_with
from qbench.files.options import Asked
from qbench.files.screening import original_rows

_MULTICLASS = """
    abalone academic-success chess cmc connect-4 digits dry-bean hand_digits hcv image_seg isolet
    letter mhr molecular nursery obesity page_block phishing poker_hand satellite shuttle
    waveform-v1 wine-quality yeast
"""
_BINARY = """
    balance.1 balance.3 breast-cancer cmc.1 cmc.2 cmc.3 ctg.1 ctg.2 ctg.3 german haberman
    ionosphere iris.1 iris.2 iris.3 mammographic pageblocks.5 semeion sonar spambase spectf
    tictactoe transfusion wdbc wine-q-red wine-q-white wine.1 wine.2 wine.3 yeast.nuc
"""
COLLECTIONS = {
    f"uci/{kind}": [f"uci/{name}" for name in names.split()]
    for kind, names in (("multiclass", _MULTICLASS), ("binary", _BINARY))
}
NAMES = [name for names in COLLECTIONS.values() for name in names]
# As in QuaPy.
_TRAINING_SHARE = 0.7
_MOST_TRAINING_ROWS = 25_000
_FEWEST_ROWS_A_CLASS = 100
_WITH_TEXT_COLUMNS = {  # and their numbers in the repository
    **{"uci/abalone": 1, "uci/chess": 23, "uci/connect-4": 26},
    **{"uci/molecular": 69, "uci/nursery": 76, "uci/obesity": 544},
}
_GERMAN = Source(
    "https://archive.ics.uci.edu/ml/machine-learning-databases/statlog/german/german.data-numeric",
    "uci/german.data-numeric",
    None,
)


def expanded(name: str) -> list[str]:
    """A collection or a pattern gives its sets: all, or else those that a local copy has."""
    names = COLLECTIONS.get(name.lower()) or fnmatch.filter(NAMES, name.lower())
    if not names or not name.lower().startswith("uci/") or Path(name).exists():
        return [name]
    local = [match for match in names if local_copy(f"{match}.parquet")]
    if local and len(local) < len(names):
        note(f"QBENCH_DATA lacks {listed(n for n in names if n not in local)}; they are left out.")
    return local or names


def load_uci(name: str, asked: Asked) -> Dataset:
    path = local_copy(f"{name}.parquet")
    documents, labels = read_with(_table, path) if path else _downloaded(name)
    kept = original_rows(documents, labels, asked)  # before the split, or copies would cross it
    documents = documents[kept]
    labels = labels[kept]
    is_large = int(_TRAINING_SHARE * len(labels)) > _MOST_TRAINING_ROWS
    train = _MOST_TRAINING_ROWS if is_large else _TRAINING_SHARE
    return Dataset.stratified(name, documents, labels, train, asked.order)


def _table(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    table = pd.read_parquet(path)
    labels = table.pop("label").to_numpy()
    return pd.get_dummies(table, drop_first=True).to_numpy(float), labels


def _downloaded(name: str) -> tuple[np.ndarray, np.ndarray]:
    """By QuaPy, except where 0.2.3 fails: on text columns, and on `german` with pandas 3."""
    remedy = f"or save it as {name}.parquet in the folder that QBENCH_DATA names."
    if name == "uci/german":
        return read_with(_german, fetch(_GERMAN))
    try:
        return _with_text_columns(name) if name in _WITH_TEXT_COLUMNS else _from_quapy(name)
    except ImportError:
        raise InputError(
            f"{name} needs an extra to download. Install it (pip install '.[uci]' in the "
            f"checkout), {remedy}"
        ) from None
    except Exception as error:  # neither library's errors share a narrower class
        raise InputError(f"Cannot download {name} ({error}). Try again, {remedy}") from None


def _from_quapy(name: str) -> tuple[np.ndarray, np.ndarray]:
    from quapy.data import datasets

    collect = datasets.fetch_UCIMulticlassLabelledCollection
    if name in COLLECTIONS["uci/binary"]:
        collect = datasets.fetch_UCIBinaryLabelledCollection
    short_name = name.removeprefix("uci/").removesuffix(".nuc")
    found = collect(short_name, data_home=str(cache_folder("data") / "uci"), standardize=False)
    return np.asarray(found.X, float), np.asarray(found.y)


def _with_text_columns(name: str) -> tuple[np.ndarray, np.ndarray]:
    from ucimlrepo import fetch_ucirepo

    if not (path := cache_folder("data") / f"{name}.parquet").exists():
        note(f"Downloading {name} from the UCI repository")
        found = fetch_ucirepo(id=_WITH_TEXT_COLUMNS[name]).data
        labels = found.targets.iloc[:, 0]
        is_common = labels.map(labels.value_counts()) >= _FEWEST_ROWS_A_CLASS
        with replacing(path) as partial:
            found.features.assign(label=labels)[is_common].to_parquet(partial, index=False)
    return read_with(_table, path)


def _german(path: Path) -> tuple[np.ndarray, np.ndarray]:
    rows = np.loadtxt(path).reshape(1000, 25)  # the only check, as no checksum is published
    return rows[:, :-1], (rows[:, -1] == 1).astype(int)
