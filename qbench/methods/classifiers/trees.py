"""Random forests and gradient boosting, as plain arrays that outlive scikit-learn's versions."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, cycle, pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from qbench.base.documents import Documents, is_mixed, is_sparse, kind_of
from qbench.base.notices import InputError
from qbench.base.storable import storable
from qbench.base.threads import cores, on_all_cores, one_thread
from qbench.features.vectors import Features, Unscaled
from qbench.methods.contracts import Learner, Rows
from qbench.methods.settings import setting
from qbench.methods.tasks import Task, Training
from qbench.methods.validation import Fold, cross_fit
from qbench.sampling.samples import generator

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.tree import BaseDecisionTree
    from sklearn.tree._tree import Tree


_ROWS_A_BLOCK = 4096  # so that they stay in the processor's cache while every tree reads them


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
        (votes,) = self.leaf_sums(self.features.transform(documents))
        return (votes / len(self.roots)).astype(np.float32)

    def leaf_sums(self, vectors: Documents, totals: int = 1) -> np.ndarray:
        """(totals, rows, values). The trees add to the totals in turn."""
        if self._widest_column >= vectors.shape[1]:
            raise InputError("The trees were grown on more columns than these rows have.")
        vectors = vectors.astype(np.float32, copy=False)
        vectors = sparse.csr_matrix(vectors) if is_sparse(vectors) else vectors
        sums = np.zeros((totals, vectors.shape[0], self.posteriors.shape[1]))
        trees = list(zip(self.roots, self._compiled, strict=True))

        def add(first: int) -> None:
            block = vectors[(rows := np.s_[first : first + _ROWS_A_BLOCK])]
            for total, (root, tree) in zip(cycle(sums[:, rows]), trees):
                total += self.posteriors[root:].take(tree.apply(block), axis=0)

        on_all_cores(add, range(0, vectors.shape[0], _ROWS_A_BLOCK))
        return sums

    @cached_property
    def _widest_column(self) -> int:
        return int(self.columns[self.children[:, 0] >= 0].max(initial=-1))

    @cached_property
    def _compiled(self) -> list["Tree"]:
        """scikit-learn's trees, as it would unpickle them. Its code checks no bounds."""
        from sklearn.tree import DecisionTreeRegressor

        # A stump has a split and a leaf with whatever fields this version wants.
        stump = DecisionTreeRegressor().fit(np.eye(2, self._widest_column + 2), [0, 1])
        (kind, arguments, example), trees = stump.tree_.__reduce__(), []
        for root, end in pairwise([*self.roots, len(self.children)]):
            children, columns = self.children[root:end] - root, self.columns[root:end]
            is_split, size = self.children[root:end, 0] >= 0, len(children)
            leads_on = (np.arange(size)[:, None] < children) & (children < size)
            if not (size and leads_on[is_split].all() and (columns[is_split] >= 0).all()):
                raise InputError("The model's trees are damaged. Fit it again.")
            nodes = example["nodes"][np.where(is_split, 0, 1)]
            nodes["left_child"], nodes["right_child"] = np.where(is_split, children.T, -1)
            nodes["feature"], nodes["threshold"] = columns, self.thresholds[root:end]
            nodes["missing_go_to_left"] = 1
            trees.append(kind(*arguments))
            state = {"nodes": nodes, "values": np.zeros((size, 1, 1))}
            trees[-1].__setstate__(state | {"node_count": size, "max_depth": size})
        return trees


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


class _Grown(NamedTuple):
    kept: list["BaseDecisionTree"]  # for the final forest
    votes: Rows  # on the fold's held rows


class FoldForests:
    """A forest of `count` trees for each fold, grown when it is first needed."""

    def __init__(self, task: Task, folds: list[Fold], count: int) -> None:
        self._task, self._folds, self._count = task, folds, count
        self._features, self._vectors = tree_inputs(task)

    @cached_property
    def first(self) -> _Grown:
        return self._grown(0)

    def cross_fitted(self) -> tuple[Forest, np.ndarray]:
        """Trees of all folds as one forest, and each row's votes from trees that never saw it."""
        each = chain([self.first], map(self._grown, range(1, len(self._folds))))
        trees, votes = cross_fit(self._folds, lambda known, held: next(each))
        return Forest.of(self._features, chain(*trees)), votes

    def _grown(self, number: int) -> _Grown:
        from sklearn.ensemble import RandomForestClassifier

        task, (known, held) = self._task, self._folds[number]
        seed = generator(task.seed, "trees", number).integers(2**31)
        fitted = RandomForestClassifier(self._count, random_state=seed, n_jobs=cores())
        fitted.fit(by_column(self._vectors[known]), task.labels[known])
        kept = fitted.estimators_[: -(-self._count // len(self._folds))]
        return _Grown(kept, Forest.of(Unscaled(), fitted).encode(self._vectors[held]))


_MOST_ROUNDS, _MOST_TREES = 150, 1500


@storable("boosted")
@dataclass(frozen=True)
class Boosted:
    trees: Forest  # round by round, a tree for each score
    start: np.ndarray  # (scores,): one for two classes, and else one a class
    weight: float = 1.0

    @classmethod
    @one_thread("openmp")
    def fit(
        cls, features: Features, vectors: Documents, labels: np.ndarray, seed: int
    ) -> "Boosted":
        from sklearn.ensemble import HistGradientBoostingClassifier

        fitted = HistGradientBoostingClassifier(
            max_iter=min(_MOST_ROUNDS, _MOST_TREES // (labels.max() + 1)),
            max_leaf_nodes=15,
            l2_regularization=1.0,
            max_features=0.5,
            early_stopping=False,
            random_state=seed,
        ).fit(vectors, labels)
        return cls.of(features, fitted)

    @classmethod
    def of(cls, features: Features, fitted: "HistGradientBoostingClassifier") -> "Boosted":
        """scikit-learn has no public export, so this reads its private attributes.

        The declared range of scikit-learn holds only versions that this was tested on.
        """
        trees = [tree.nodes for one_round in fitted._predictors for tree in one_round]
        sizes, nodes = [len(tree) for tree in trees], np.concatenate(trees)
        roots = np.cumsum([0, *sizes[:-1]])
        children = np.stack([nodes["left"], nodes["right"]], 1) + np.repeat(roots, sizes)[:, None]
        forest = Forest(
            features,
            roots,
            np.where(nodes["is_leaf"][:, None], -1, children).astype(np.int32),
            nodes["feature_idx"].astype(np.int32),
            nodes["num_threshold"].copy(),
            nodes["value"][:, None].astype(np.float32),
        )
        return cls(forest, fitted._baseline_prediction.ravel())

    def logits(self, documents: Documents) -> np.ndarray:
        return self.of_vectors(self.trees.features.transform(documents))

    def of_vectors(self, vectors: Documents) -> np.ndarray:
        sums = self.trees.leaf_sums(vectors, len(self.start))[..., 0]
        scores = self.weight * (sums.T + self.start)
        return scores * [-0.5, 0.5] if len(self.start) == 1 else scores


def boosted_logits(
    task: Task, features: Features, vectors: Documents, folds: list[Fold]
) -> np.ndarray:
    """Each held row's logits."""

    def logits(known: np.ndarray, held: np.ndarray) -> tuple[None, np.ndarray]:
        fitted = Boosted.fit(features, vectors[known], task.labels[known], task.seed)
        return None, fitted.of_vectors(vectors[held])

    return cross_fit(folds, logits, side_by_side=True)[1]
