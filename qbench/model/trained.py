"""What a model was trained on: for `qbench inspect`, and to keep those rows out of its audits."""

import platform
from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from importlib.metadata import version

import numpy as np
import pandas as pd
from scipy.special import bdtrc

from qbench.base.documents import Documents, flattened, is_mixed, is_sparse, kind_of, text_of
from qbench.base.storable import storable

BITS = 48


def hashed(values: Iterable[str | bytes]) -> np.ndarray:
    encoded = (v.encode("utf-8", "surrogatepass") if isinstance(v, str) else v for v in values)
    digests = (blake2b(value, digest_size=BITS // 8).digest() for value in encoded)
    return np.fromiter(map(int.from_bytes, digests), np.uint64)


_LIBRARIES = "numpy", "scikit-learn", "jax"
_BY_CHANCE = 0.001
# Among fewer different rows, as of a few categories, every one may well have twins by chance.
_FEWEST_TO_SEE_COPIES = 100


@storable("trained")
@dataclass(frozen=True)
class Trained:
    rows: int
    class_rows: np.ndarray | None  # None for bags
    groups: int  # or bags
    versions: dict[str, str]
    fingerprints: np.ndarray  # of the distinct documents
    coincidence: float  # the share of the rows that have a twin
    files: list[str] = field(default_factory=list)
    picks: np.ndarray | None = None  # the hashes of rows that came from files of picks
    was_screened: bool = False  # whether copies were looked for; False in older files

    @classmethod
    def of(
        cls, documents: Documents, labels: np.ndarray | None, groups: np.ndarray | None
    ) -> "Trained":
        distinct, counts = np.unique(fingerprints(documents), return_counts=True)
        return cls(
            documents.shape[0],
            None if labels is None else np.bincount(labels),
            0 if groups is None else len(pd.unique(groups)),
            {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
            distinct,
            float(counts[counts > 1].sum() / documents.shape[0]),
            was_screened=True,
        )

    @property
    def counted_copies(self) -> bool:
        """Whether an older model was trained on a file in which every row stood several times."""
        distinct = len(self.fingerprints)
        if self.was_screened or self.class_rows is None or distinct < _FEWEST_TO_SEE_COPIES:
            return False
        return self.coincidence == 1 and self.rows % distinct == 0

    def has(self, marks: np.ndarray) -> np.ndarray:
        """Which of these fingerprints it has."""
        return np.isin(marks, self.fingerprints)

    def has_more_than_by_chance(self, marks: np.ndarray) -> bool:
        """Different rows can be alike, as short texts and rows of a few categories often are."""
        known = self.has(marks := np.unique(marks)).sum()
        return bool(bdtrc(known - 1, len(marks), self.coincidence) < _BY_CHANCE)


def fingerprints(documents: Documents) -> np.ndarray:
    """One a row: of its text if it has one, and else of its values."""
    if is_sparse(documents):  # which no table holds, so that its rows are never picked
        return np.zeros(0, np.uint64)
    if kind_of(documents) == "text":
        return hashed(" ".join(text.split()).lstrip("'") for text in text_of(documents))
    if documents.dtype == object:  # image files
        return hashed(file if isinstance(file, bytes) else str(file) for file in documents)
    if not is_mixed(documents):
        return hashed(row.astype(np.float32).tobytes() for row in flattened(documents))
    numbers = np.nan_to_num(documents["numbers"], nan=np.inf)
    return fingerprints(numbers) ^ hashed(map("\t".join, documents["categories"]))
