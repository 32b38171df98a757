"""Mixed rows as vectors: fitted by scikit-learn's transformers, and kept as plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents, is_sparse, kind_of, text_of
from qbench.base.storable import storable
from qbench.features.blanks import unreported
from qbench.features.vectors import Features, Scaled

_MOST_CATEGORIES, _FEWEST_ROWS_A_CATEGORY = 100, 2
_LARGEST_BESIDE_TEXT = 5


@storable("table")
@dataclass(frozen=True)
class TableVectors:
    """Standard scores, a mark for each gap, and one-hot categories. Any text is left out."""

    medians: np.ndarray
    scaled: Scaled | None
    with_gaps: np.ndarray  # the columns that had some
    categories: list[list[str]]  # a rare or unseen one is all zeros

    @classmethod
    def fit(cls, documents: Documents) -> "TableVectors":
        from sklearn.impute import SimpleImputer
        from sklearn.preprocessing import OneHotEncoder

        numbers, medians, scaled, kept = documents["numbers"], np.zeros(0), None, []
        if numbers.size:
            imputer = SimpleImputer(strategy="median", keep_empty_features=True).fit(numbers)
            medians, scaled = imputer.statistics_, Scaled.fit(imputer.transform(numbers))
        if documents["categories"].size:
            encoder = OneHotEncoder(
                min_frequency=_FEWEST_ROWS_A_CATEGORY, max_categories=_MOST_CATEGORIES
            ).fit(documents["categories"])
            pairs = zip(encoder.categories_, encoder.infrequent_categories_, strict=True)
            kept = [sorted(set(seen) - set(() if rare is None else rare)) for seen, rare in pairs]
        return cls(medians, scaled, np.flatnonzero(np.isnan(numbers).any(axis=0)), kept)

    def transform(self, documents: Documents) -> np.ndarray:
        import pandas as pd

        numbers = documents["numbers"]
        is_gap = np.isnan(numbers)
        blocks = [is_gap[:, self.with_gaps]]
        if self.scaled is not None:
            blocks.insert(0, self.scaled.transform(np.where(is_gap, self.medians, numbers)))
        start, sizes = sum(block.shape[1] for block in blocks), list(map(len, self.categories))
        # If no category repeats, one column of zeros is left.
        vectors = np.zeros((len(numbers), max(1, start + sum(sizes))), np.float32)
        vectors[:, :start] = np.hstack(blocks)
        for known, values in zip(self.categories, documents["categories"].T, strict=True):
            places = pd.Index(known, object).get_indexer(pd.Index(values, object))
            rows = np.flatnonzero(places >= 0)
            vectors[rows, start + places[rows]] = 1
            start += len(known)
        return vectors


@storable("text-and-table")
@dataclass(frozen=True)
class TextAndTable:
    text: Features
    table: TableVectors

    def transform(self, documents: Documents) -> Documents:
        with unreported():
            return self.joined(self.text.transform(text_of(documents)), documents)

    def joined(self, of_text: Documents, documents: Documents) -> Documents:
        # A text's vector has unit length, and one penalty serves both parts.
        table = self.table.transform(documents).clip(-_LARGEST_BESIDE_TEXT, _LARGEST_BESIDE_TEXT)
        table /= np.float32(np.sqrt(len(self.table.medians) + len(self.table.categories)))
        if is_sparse(of_text):
            return sparse.hstack([of_text, sparse.csr_matrix(table)], format="csr")
        return np.hstack([of_text, table])


@storable("text-alone")
@dataclass(frozen=True)
class TextAlone:
    def transform(self, documents: Documents) -> Documents:
        return text_of(documents)


class WithoutText:
    def transform(self, documents: Documents) -> Documents:
        return documents[["numbers", "categories"]]


def fit_mixed(
    documents: Documents, fit_text: Callable[[Documents], tuple[Features, Documents]]
) -> tuple[Features, Documents]:
    table = TableVectors.fit(documents)
    if kind_of(documents) != "text":
        return table, table.transform(documents)
    with unreported():
        text, vectors = fit_text(text_of(documents))
    return (both := TextAndTable(text, table)), both.joined(vectors, documents)
