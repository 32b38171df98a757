"""Files that hold a matrix and perhaps its labels: LIBSVM, MATLAB and npz."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.io import loadmat
from scipy.io.matlab import MatReadError

from qbench.base.disk import DAMAGE
from qbench.base.documents import Documents, as_documents, is_sparse
from qbench.base.notices import InputError, listed

_DOCUMENT_NAMES = ("x", "data", "features", "fea", "images", "texts", "text", "arr_0")
_LABEL_NAMES = ("y", "labels", "label", "target", "gnd", "train_label", "arr_1")
_LIBSVM_LINE = re.compile(rb"\s*[+-]?[\d.]+(\s+\w+:[+-]?[\d.]+([eE][+-]?\d+)?)+\s*(#.*)?")
_MOST_FILLED_FOR_SPARSE = 0.1


def is_matrix_file(path: Path) -> bool:
    if path.suffix.lower() in (".mat", ".npz", ".libsvm", ".svm"):
        return True
    with path.open("rb") as file:
        lines = [line for line in file.read(2**20).splitlines() if line.strip()[:1] not in b"#"]
    return any(_LIBSVM_LINE.fullmatch(line) for line in lines[:1])


def read_matrix(path: Path, width: int | None = None) -> tuple[Documents, np.ndarray | None]:
    """(documents, labels if the file has them). LIBSVM rows are padded to `width` features."""
    try:
        if path.suffix.lower() == ".mat":
            documents, labels = _named(path, _flat(loadmat(path, simplify_cells=True)))
        elif path.suffix.lower() == ".npz":
            documents, labels = _npz(path)
        else:
            documents, labels = _libsvm(path, width)
    except InputError:
        raise
    except NotImplementedError:
        raise InputError(
            f"{path} is a MATLAB 7.3 file. Save it again with save(..., '-v7')."
        ) from None
    except (*DAMAGE, ValueError, MatReadError) as error:
        raise InputError(f"Cannot read {path}: {error}") from None
    if labels is not None:
        labels = np.ravel(labels)
        if len(labels) != documents.shape[0]:
            raise InputError(f"{path} has {documents.shape[0]:,} rows but {len(labels):,} labels.")
        if labels.dtype.kind == "f" and (labels == np.round(labels)).all():
            labels = labels.astype(np.int64)
    return _compacted(as_documents(documents)), labels


def _compacted(documents: Documents) -> Documents:
    """Sparse if mostly zero and dense if not, whichever way the file stored it."""
    if documents.ndim != 2:
        return documents
    filled = documents.nnz if is_sparse(documents) else np.count_nonzero(documents)
    if filled < _MOST_FILLED_FOR_SPARSE * documents.shape[0] * documents.shape[1]:
        return sparse.csr_matrix(documents)
    return documents.toarray() if is_sparse(documents) else documents


def _libsvm(path: Path, width: int | None) -> tuple[Any, Any]:
    from sklearn.datasets import load_svmlight_file

    # Never guessed from the file: a training and a test file could be guessed differently.
    matrix, labels = load_svmlight_file(str(path), zero_based=True)
    if matrix[:, 0].nnz:
        raise InputError(
            f"{path} has a feature 0, but LIBSVM numbers features from 1. Add 1 to each."
        )
    matrix = matrix[:, 1:]
    matrix.resize(matrix.shape[0], width or matrix.shape[1])
    return matrix, labels


def _npz(path: Path) -> tuple[Any, Any]:
    with np.load(path, allow_pickle=False) as arrays:
        if "indptr" in arrays or "format" in arrays:
            return sparse.load_npz(path), None
        return _named(path, dict(arrays))


def _flat(variables: dict[str, Any]) -> dict[str, Any]:
    """Variables and the fields of structs, side by side."""
    flat: dict[str, Any] = {}
    for name, value in variables.items():
        if not name.startswith("__"):
            flat = (_flat(value) if isinstance(value, dict) else {name: value}) | flat
    return flat


def _named(path: Path, arrays: dict[str, Any]) -> tuple[Any, Any]:
    by_name = {name.lower(): value for name, value in arrays.items()}
    documents, labels = (
        next((by_name[name] for name in names if name in by_name), None)
        for names in (_DOCUMENT_NAMES, _LABEL_NAMES)
    )
    if documents is None:
        raise InputError(f"{path} holds {listed(arrays)}. Call the features X and the labels y.")
    return documents, labels
