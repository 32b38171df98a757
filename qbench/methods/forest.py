"""Random forests as plain arrays, which outlive scikit-learn's versions; and the supervised one."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier

from qbench.documents import Documents, kind_of
from qbench.features.numbers import Unscaled
from qbench.methods.aggregators import Validation
from qbench.methods.classified import Classified
from qbench.methods.classifiers import Classifier
from qbench.methods.linear import folds_of, vectors_of
from qbench.methods.task import Task, Training
from qbench.sampling.draws import generator
from qbench.storable import storable

_ROWS_AT_ONCE = 1000


@storable("forest")
@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end."""

    features: Any
    roots: np.ndarray
    children: np.ndarray  # (nodes, 2); negative at a leaf
    columns: np.ndarray
    thresholds: np.ndarray
    posteriors: np.ndarray  # (nodes, classes)

    @classmethod
    def of(cls, features: Any, fitted: Iterable[Any]) -> "Forest":
        """From classification trees, or regression trees fitted to soft labels."""
        trees = [estimator.tree_ for estimator in fitted]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        pairs = [np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees]
        children = [
            np.where(pair < 0, -1, pair + root) for pair, root in zip(pairs, roots, strict=True)
        ]
        values = np.concatenate([tree.value.reshape(tree.node_count, -1) for tree in trees])
        if values.shape[1] == 1:
            values = np.hstack([1 - values, values])
        return cls(
            features,
            roots,
            np.concatenate(children).astype(np.int32),
            np.concatenate([tree.feature for tree in trees]).astype(np.int32),
            np.concatenate([tree.threshold for tree in trees]),
            values.astype(np.float32),
        )

    def transform(self, documents: Documents) -> np.ndarray:
        vectors = self.features.transform(documents)
        starts = range(0, vectors.shape[0], _ROWS_AT_ONCE)
        return np.concatenate([self._descend(vectors[i : i + _ROWS_AT_ONCE]) for i in starts])

    def _descend(self, vectors: Documents) -> np.ndarray:
        count = vectors.shape[0]
        nodes, row = np.tile(self.roots, count), np.repeat(np.arange(count), len(self.roots))
        moving = np.flatnonzero(self.children[nodes, 0] >= 0)
        while len(moving):
            at = nodes[moving]
            values = np.asarray(vectors[row[moving], self.columns[at]]).ravel()
            nodes[moving] = self.children[at, (values > self.thresholds[at]).astype(np.int8)]
            moving = moving[self.children[nodes[moving], 0] >= 0]
        return self.posteriors[nodes].reshape(count, len(self.roots), -1).mean(axis=1)


def tree_inputs(task: Training) -> tuple[Any, Documents]:
    """TF-IDF of texts; numbers as they are, and sparse if they came so."""
    if kind_of(task.documents) == "text":
        return vectors_of(task)
    return Unscaled(), Unscaled().transform(task.documents)


def by_column(vectors: Documents) -> Documents:
    """The layout that trees are grown on, made once instead of once a fit."""
    return vectors.tocsc() if sparse.issparse(vectors) else vectors


def supervised(task: Task) -> Classifier:
    """A forest trained on labels, with its out-of-bag posteriors for validation."""
    features, vectors = tree_inputs(task)
    fitted = RandomForestClassifier(task.settings["trees"], oob_score=True, random_state=task.seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
        fitted.fit(by_column(vectors), task.labels)
    votes = fitted.oob_decision_function_ + 1e-9  # a row in every tree's sample gets no vote
    posteriors = (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)
    return Classifier(
        Forest.of(features, fitted), Validation.unweighted(posteriors, task.labels), ""
    )


def cross_fitted(task: Task) -> tuple[Forest, np.ndarray]:
    """The trees of all folds as one forest, and each row's votes from those that did not see it."""
    features, vectors = tree_inputs(task)
    folds, trees = folds_of(task), []
    posteriors = np.zeros((len(task.labels), task.n_classes))
    for number, (fit_rows, held) in enumerate(folds):
        seed = generator(task.seed, "trees", number).integers(2**31)
        fitted = RandomForestClassifier(task.settings["trees"], random_state=seed, n_jobs=-1)
        fitted.fit(by_column(vectors[fit_rows]), task.labels[fit_rows])
        posteriors[held] = Forest.of(Unscaled(), fitted).transform(vectors[held])
        trees += fitted.estimators_[: -(-task.settings["trees"] // len(folds))]
    return Forest.of(features, trees), posteriors


def fit(task: Task) -> Classified:
    return Classified.of(supervised(task), ["cc"], task.settings)
