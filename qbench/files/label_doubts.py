"""Rows that may be unlabelled or not, where a cell alone cannot tell.

-1 is a class of sentiment, and also scikit-learn's mark for "no label". A blank among several
labels a row may mean "none of them" or "not yet labelled". Such cells are taken at face value,
unless the rows themselves speak against it. Then the user is asked.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from qbench.base.documents import Documents, kind_of
from qbench.base.notices import InputError
from qbench.base.threads import one_thread
from qbench.files.label_cells import label_key
from qbench.files.label_sets import NO_LABEL, label_sets

_MAYBE_MARKS = (
    *("-1", "-9", "-99", "-100", "-999", "99", "999", "na", "none"),
    *("unknown", "skip", "tbd", "todo", "to do", "pending", "unsure"),
)
_FEWEST_ROWS = 20  # with fewer, an AUC's standard error is over 0.06
_MOST_ROWS, _MOST_LABELS = 3000, 5  # keep the check to about a second
_CHANCE_OF_A_RUN = 1e-6
# Labels must seem this common in the empty rows, relative to the others. Labellers miss a few too.
_HIDDEN_PART = 0.25


def check_doubtful_classes(
    documents: Documents, labels: pd.Series, named: Sequence[object] = ()
) -> None:
    """Refuse a class that is named like a mark for "no label" and whose rows look unlabelled.

    Args:
        labels: one a row, or missing.
        named: the classes that the user has named, which are never in doubt.
    """
    codes, spellings = pd.factorize(labels, use_na_sentinel=False)
    keys = np.array([label_key(spelling) for spelling in spellings], object)[codes]
    rows = np.flatnonzero(keys != "")
    keys = keys[rows]
    classes = pd.Series(keys).value_counts().index
    for mark in classes.intersection(_MAYBE_MARKS).difference([*map(label_key, named)]):
        has_class = keys[:, None] == classes.drop(mark).to_numpy(object)[:_MOST_LABELS]
        if _look_unlabelled(documents[rows], keys == mark, has_class):
            written = str(labels.iloc[rows[np.argmax(keys == mark)]])
            raise InputError(
                f"The {np.sum(keys == mark):,} rows labelled {written!r} look like a mixture of "
                f"the other classes, so {written!r} may mean that they have no label. If so, empty "
                "those cells. If it is a class, give it another name."
            )


def check_empty_label_sets(documents: Documents, cells: pd.Series, separator: str) -> None:
    """Refuse rows without any label that look as if nobody had labelled them.

    Args:
        cells: of the rows that count as labelled.
    """
    sets = [set(map(label_key, labels)) for labels in label_sets(cells, separator)]
    # R writes NA for a blank cell.
    is_empty = np.array([labels <= {"na"} for labels in sets])
    names = pd.Series([key for labels in sets for key in sorted(labels)]).value_counts().index
    if is_empty.all() or not is_empty.any():
        return
    commonest = names.drop(["na", NO_LABEL], errors="ignore")[:_MOST_LABELS]
    has_label = np.array([[name in labels for name in commonest] for labels in sets])
    if _stand_together(is_empty):
        reason = "many of them stand together"
    elif _hide_labels(documents, is_empty, has_label):
        reason = "many of them look like the rows that have labels"
    else:
        return
    raise InputError(
        f"{is_empty.sum():,} of {len(sets):,} rows have no label, and {reason}, so they may not "
        f"have been labelled yet. Write {NO_LABEL!r} in those that have none of the labels, and "
        "the rest are left out. If there is no such row, delete them all."
    )


def _stand_together(is_empty: np.ndarray) -> bool:
    """Whether the longest run of empty cells is too long for chance, as where labelling stopped."""
    filled = np.flatnonzero(np.r_[True, ~is_empty, True])
    run = np.diff(filled).max() - 1
    others = len(is_empty) - run
    share_elsewhere = (is_empty.sum() - run + 1) / (others + 1)
    return run >= _FEWEST_ROWS and others * share_elsewhere**run < _CHANCE_OF_A_RUN


def _hide_labels(documents: Documents, is_empty: np.ndarray, has_label: np.ndarray) -> bool:
    """Whether many empty rows score as high for a label as the rows that have it.

    Half of a label's rows score above their median. So twice the share of empty rows that do, less
    that of the filled rows without the label, is the share of empty rows that have it.

    Args:
        is_empty: (rows,)
        has_label: (rows, labels)
    """
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import cross_val_predict

    rows = np.random.default_rng(0).permutation(len(is_empty))[:_MOST_ROWS]
    is_empty = is_empty[rows]
    if kind_of(documents) == "images" or is_empty.sum() < _FEWEST_ROWS:
        return False
    features = _features(documents[rows])
    hidden = variance = written = 0.0
    for marks in has_label[rows].T:
        lacks = ~marks & ~is_empty
        if min(marks.sum(), lacks.sum()) < _FEWEST_ROWS:
            continue
        with one_thread("blas"):
            scores = cross_val_predict(
                RidgeClassifier(), features, marks, method="decision_function"
            )
        is_high = scores > np.median(scores[marks])
        hidden += 2 * (is_high[is_empty].mean() - is_high[lacks].mean())
        variance += 4 * is_high[~marks].var() * (1 / is_empty.sum() + 1 / lacks.sum())
        written += marks[~is_empty].mean()
    return hidden > max(3 * np.sqrt(variance), _HIDDEN_PART * written)


def _look_unlabelled(documents: Documents, in_doubt: np.ndarray, has_label: np.ndarray) -> bool:
    """Whether a linear model tells the labels apart, but not the rows in doubt from the others.

    Args:
        in_doubt: (rows,)
        has_label: (rows, labels)
    """
    if kind_of(documents) == "images" or in_doubt.sum() < _FEWEST_ROWS:
        return False
    rows = np.random.default_rng(0).permutation(len(in_doubt))[:_MOST_ROWS]
    features = _features(documents[rows])
    in_doubt = in_doubt[rows]
    if (doubt := _separation(features, in_doubt)) is None:
        return False
    found = [_separation(features[~in_doubt], marks[~in_doubt]) for marks in has_label[rows].T]
    of_labels = [separation[0] for separation in found if separation]
    gain, error = doubt
    is_like_chance = gain < 3 * error
    return bool(of_labels) and is_like_chance and max(gain, 0) + 2 * error < np.mean(of_labels) / 2


def _separation(features: sparse.csr_matrix, marks: np.ndarray) -> tuple[float, float] | None:
    """How far the held-out AUC exceeds 0.5, and its standard error by chance (Mann and Whitney)."""
    from sklearn.linear_model import RidgeClassifier
    from sklearn.model_selection import cross_val_score

    sizes = np.bincount(marks, minlength=2)
    if sizes.min() < _FEWEST_ROWS:
        return None
    with one_thread("blas"):
        auc = cross_val_score(RidgeClassifier(), features, marks, scoring="roc_auc").mean()
    return auc - 0.5, np.sqrt((sizes.sum() + 1) / (12 * sizes.prod()))


def _features(documents: Documents) -> sparse.csr_matrix:
    """Words, categories, and numbers by their quantiles, so that a class may lie between two."""
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.preprocessing import OneHotEncoder

    parts = [documents[name] for name in documents.dtype.names or ()]  # of a mixed table
    blocks = []
    for part in parts or [documents]:
        if part.ndim == 1:
            blocks.append(HashingVectorizer(n_features=2**14).transform(part))
        elif part.size:
            if part.dtype.kind != "O":
                part = np.ceil(5 * pd.DataFrame(part).rank(pct=True).fillna(0).to_numpy())
            blocks.append(OneHotEncoder().fit_transform(part) / np.sqrt(part.shape[1]))
    return sparse.hstack(blocks, "csr")
