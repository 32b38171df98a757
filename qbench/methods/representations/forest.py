"""Random forests as plain arrays, which outlive scikit-learn's versions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from qbench.base.documents import Documents, is_mixed, is_sparse, kind_of
from qbench.base.storable import storable
from qbench.base.threads import cores
from qbench.features.numbers import Unscaled
from qbench.features.vectors import Features
from qbench.methods.contracts import Learner, Rows
from qbench.methods.settings import setting
from qbench.methods.tasks import Task, Training
from qbench.methods.validation import Fold, cross_fit
from qbench.sampling.draws import generator

if TYPE_CHECKING:
    from sklearn.tree import BaseDecisionTree

_ROWS_AT_ONCE = 1000


@storable("forest")
@dataclass(frozen=True)
class Forest:
    """The nodes of all trees, end to end."""

    features: Features
    roots: np.ndarray
    children: np.ndarray  # (nodes, 2); negative at a leaf
    columns: np.ndarray
    thresholds: np.ndarray
    posteriors: np.ndarray  # (nodes, classes)

    @classmethod
    def of(cls, features: Features, fitted: Iterable["BaseDecisionTree"]) -> "Forest":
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

    def encode(self, documents: Documents) -> Rows:
        vectors = self.features.transform(documents)
        return np.concatenate([leaves.mean(axis=1) for leaves in self.leaf_values(vectors)])

    def leaf_values(self, vectors: Documents) -> Iterator[np.ndarray]:
        """(rows, trees, values), for some rows at a time."""
        for first in range(0, vectors.shape[0], _ROWS_AT_ONCE):
            yield self._descend(vectors[first : first + _ROWS_AT_ONCE])

    def _descend(self, vectors: Documents) -> np.ndarray:
        count, children = vectors.shape[0], self.children.ravel()
        nodes, row = np.tile(self.roots, count), np.repeat(np.arange(count), len(self.roots))
        moving = np.flatnonzero(children[2 * nodes] >= 0)
        while len(moving):
            at = nodes[moving]
            values = np.asarray(vectors[row[moving], self.columns[at]]).ravel()
            nodes[moving] = at = children[2 * at + (values > self.thresholds[at])]
            moving = moving[children[2 * at] >= 0]
        return self.posteriors[nodes].reshape(count, len(self.roots), -1)


def tree_inputs(task: Training) -> tuple[Features, Documents]:
    """TF-IDF of texts; numbers as they are, and sparse if they came so."""
    if kind_of(task.documents) == "text" or is_mixed(task.documents):
        return task.vectors()
    return Unscaled(), Unscaled().transform(task.documents)


def by_column(vectors: Documents) -> Documents:
    """The layout that trees are grown on, made once instead of once a fit."""
    return vectors.tocsc() if is_sparse(vectors) else vectors


class GrowsTrees(Learner):
    trees: int = setting(100, "Trees in the final forest", 1)


def cross_fitted(task: Task, folds: list[Fold], count: int) -> tuple[Forest, np.ndarray]:
    """Trees of all folds as one forest, and each row's votes from trees that did not see it."""
    from sklearn.ensemble import RandomForestClassifier

    features, vectors = tree_inputs(task)
    seeds = (generator(task.seed, "trees", number).integers(2**31) for number in range(len(folds)))

    def grown(known: np.ndarray, held: np.ndarray) -> tuple[list["BaseDecisionTree"], Rows]:
        fitted = RandomForestClassifier(count, random_state=next(seeds), n_jobs=cores())
        fitted.fit(by_column(vectors[known]), task.labels[known])
        kept = fitted.estimators_[: -(-count // len(folds))]
        return kept, Forest.of(Unscaled(), fitted).encode(vectors[held])

    trees, posteriors = cross_fit(folds, grown)
    return Forest.of(features, chain(*trees)), posteriors
