"""The UCI collections, with QuaPy's preprocessing and split."""

from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np

from qbench.data.dataset import Dataset, Named
from qbench.data.downloads import local_copy
from qbench.disk import cache_folder
from qbench.notices import InputError, listed, note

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
NAMES = [name for own in COLLECTIONS.values() for name in own]
_TRAINING_SHARE, _MOST_TRAINING_ROWS = 0.7, 25_000


def expanded(name: str) -> list[str]:
    """A collection or a pattern gives its sets: all, or else those that a local copy has."""
    names = COLLECTIONS.get(name.lower()) or [
        own for own in NAMES if fnmatchcase(own, name.lower())
    ]
    if not names or not name.lower().startswith("uci/") or Path(name).exists():
        return [name]
    local = [own for own in names if local_copy(f"{own}.parquet")]
    if local and len(local) < len(names):
        note(f"QBENCH_DATA lacks {listed(n for n in names if n not in local)}; they are left out.")
    return local or names


def load_uci(name: str, order: tuple[str, ...]) -> Dataset:
    from sklearn.model_selection import train_test_split

    path = local_copy(f"{name}.parquet")
    documents, labels = _read(path) if path else _downloaded(name)
    is_large = int(_TRAINING_SHARE * len(labels)) > _MOST_TRAINING_ROWS
    splits = train_test_split(
        np.arange(len(labels)),
        train_size=_MOST_TRAINING_ROWS if is_large else _TRAINING_SHARE,
        stratify=labels,
        random_state=0,
    )
    train, test = (Named(documents[rows], labels[rows]) for rows in splits)
    return Dataset.of(name, train, test, order=order)


def _read(path: Path) -> tuple[np.ndarray, np.ndarray]:
    import pandas as pd

    try:
        table = pd.read_parquet(path)
        labels = table.pop("label").to_numpy()
    except (OSError, ValueError, KeyError):
        raise InputError(f"{path} is no Parquet file with a column label. Replace it.") from None
    return pd.get_dummies(table, drop_first=True).to_numpy(float), labels


def _downloaded(name: str) -> tuple[np.ndarray, np.ndarray]:
    remedy = f"or save it as {name}.parquet in the folder that QBENCH_DATA names."
    try:
        from quapy.data import datasets
    except ImportError:
        raise InputError(
            f"{name} is downloaded by QuaPy. Install the extra (pip install '.[uci]' in the "
            f"checkout), {remedy}"
        ) from None
    fetch = datasets.fetch_UCIMulticlassLabelledCollection
    if name in COLLECTIONS["uci/binary"]:
        fetch = datasets.fetch_UCIBinaryLabelledCollection
    own = name.removeprefix("uci/").removesuffix(".nuc")
    try:
        found = fetch(own, data_home=str(cache_folder("data") / "uci"), standardize=False)
    except OSError as error:
        raise InputError(f"Cannot download {name} ({error}). Try again, {remedy}") from None
    return np.asarray(found.X, float), np.asarray(found.y)
