"""Random forests and gradient boosting, as plain arrays that outlive scikit-learn's versions."""

import math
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

# Rows are scored in blocks that stay in the processor's cache while every tree reads them.
_ROWS_A_BLOCK = 4096
# NumPy walks this many rows through the trees in less time than scikit-learn takes to import.
_MOST_ROWS_TO_WALK = 2000
# Boosting grows one tree for each class in each round, within both limits. They are set by hand.
_MOST_ROUNDS = 150
_MOST_TREES = 1500


@storable("forest")
@dataclass(frozen=True)
class Forest:
    """A fitted forest, stored as the nodes of all its trees end to end.

    Attributes:
        features: turns documents into vectors.
        roots: each tree's first node, (trees,).
        children: each node's left and right child, (nodes, 2). They are negative at a leaf.
        columns: the feature that each node splits on, (nodes,).
        thresholds: (nodes,). A row goes left if its value is at most this.
        posteriors: each node's prediction, (nodes, classes). In boosting it is a score, (nodes, 1).
    """

    features: Features
    roots: np.ndarray
    children: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    posteriors: np.ndarray

    @classmethod
    def of(cls, features: Features, fitted: Iterable["BaseDecisionTree"]) -> "Forest":
        """Export scikit-learn's classification trees, or regression trees of soft labels."""
        trees = [estimator.tree_ for estimator in fitted]
        roots = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])
        pairs = [np.stack([tree.children_left, tree.children_right], axis=1) for tree in trees]
        children = [
            np.where(pair < 0, -1, pair + root) for pair, root in zip(pairs, roots, strict=True)
        ]
        values = np.concatenate([tree.value.reshape(tree.node_count, -1) for tree in trees])
        if values.shape[1] == 1:  # a regression on the positive class's soft label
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
        """Sum the values of the leaves that each row reaches: (totals, rows, values).

        Args:
            vectors: (rows, features), dense or sparse.
            totals: tree t adds to total t mod `totals`. Boosting has one for each class's score.
        """
        if self._widest_column >= vectors.shape[1]:
            raise InputError("The trees were grown on more columns than these rows have.")
        vectors = vectors.astype(np.float32, copy=False)
        if is_sparse(vectors):
            vectors = sparse.csr_matrix(vectors)
        sums = np.zeros((totals, vectors.shape[0], self.posteriors.shape[1]))
        if vectors.shape[0] <= _MOST_ROWS_TO_WALK and not is_sparse(vectors):
            for total, leaves in zip(cycle(sums), self._walked(vectors)):
                total += self.posteriors.take(leaves, axis=0)
            return sums
        trees = list(zip(self.roots, self._compiled, strict=True))

        def add_block(first: int) -> None:
            rows = np.s_[first : first + _ROWS_A_BLOCK]
            block = vectors[rows]
            for total, (root, tree) in zip(cycle(sums[:, rows]), trees):
                leaves = tree.apply(block)
                total += self.posteriors[root:].take(leaves, axis=0)

        on_all_cores(add_block, range(0, vectors.shape[0], _ROWS_A_BLOCK))
        return sums

    def _walked(self, vectors: np.ndarray) -> np.ndarray:
        """Return the leaf that each row reaches in each tree, (trees, rows). A gap goes left."""
        nodes = np.repeat(self.roots, len(vectors))
        walking = np.flatnonzero(self.children[nodes, 0] >= 0)
        while len(walking):
            splits = nodes[walking]
            values = vectors[walking % len(vectors), self.columns[splits]]
            reached = self.children[splits, (values > self.thresholds[splits]).astype(int)]
            nodes[walking] = reached
            walking = walking[self.children[reached, 0] >= 0]
        return nodes.reshape(len(self.roots), len(vectors))

    @cached_property
    def _widest_column(self) -> int:
        """The largest feature number that any split reads. Damaged trees are refused here.

        scikit-learn checks no bounds, and a walk must end. So each split must lead to later nodes
        of its own tree.
        """
        sizes = np.diff([*self.roots, len(self.children)])
        splits = np.flatnonzero(self.children[:, 0] >= 0)
        if self.roots[0] == 0 and (sizes > 0).all():
            ends = np.repeat(self.roots + sizes, sizes)[splits, None]
            leads_on = (splits[:, None] < self.children[splits]) & (self.children[splits] < ends)
            if leads_on.all() and (self.columns[splits] >= 0).all():
                return int(self.columns[splits].max(initial=-1))
        raise InputError("The model's trees are damaged. Fit it again.")

    @cached_property
    def _compiled(self) -> list["Tree"]:
        """The trees as scikit-learn's compiled objects, built the way that it unpickles them."""
        from sklearn.tree import DecisionTreeRegressor

        # A stump's node 0 is a split and its node 1 a leaf, with the fields of this version.
        stump = DecisionTreeRegressor().fit(np.eye(2, self._widest_column + 2), [0, 1])
        tree_class, arguments, stump_state = stump.tree_.__reduce__()
        trees = []
        for root, end in pairwise([*self.roots, len(self.children)]):
            children = self.children[root:end] - root
            columns = self.columns[root:end]
            is_split = self.children[root:end, 0] >= 0
            size = len(children)
            nodes = stump_state["nodes"][np.where(is_split, 0, 1)]
            nodes["left_child"] = np.where(is_split, children[:, 0], -1)
            nodes["right_child"] = np.where(is_split, children[:, 1], -1)
            nodes["feature"] = columns
            nodes["threshold"] = self.thresholds[root:end]
            nodes["missing_go_to_left"] = 1
            unused_values = np.zeros((size, 1, 1))
            tree = tree_class(*arguments)
            tree.__setstate__(
                {"nodes": nodes, "values": unused_values, "node_count": size, "max_depth": size}
            )
            trees.append(tree)
        return trees


def tree_inputs(task: Training) -> tuple[Features, Documents]:
    """Return the features for trees and the training vectors. Numbers need no scaling for them."""
    if kind_of(task.documents) == "text" or is_mixed(task.documents):
        return task.vectors()
    return Unscaled(), Unscaled().transform(task.documents)


def by_column(vectors: Documents) -> Documents:
    """Convert sparse vectors to the column layout that scikit-learn grows trees on."""
    return vectors.tocsc() if is_sparse(vectors) else vectors


class GrowsTrees(Learner):
    """Declares the setting `trees` for every learner that grows a forest."""

    trees: int = setting(100, "Trees in the final forest", 1)


class _Grown(NamedTuple):
    """What is kept of one fold's forest."""

    kept: list["BaseDecisionTree"]  # for the final forest
    votes: Rows  # on the fold's held rows


class FoldForests:
    """A forest of `count` trees for each fold, grown when it is first needed."""

    def __init__(self, task: Task, folds: list[Fold], count: int) -> None:
        self._task = task
        self._folds = folds
        self._count = count
        self._features, self._vectors = tree_inputs(task)

    @cached_property
    def first(self) -> _Grown:
        """The first fold's forest, by which `auto` can judge whether the rest are worth growing."""
        return self._grown(0)

    def cross_fitted(self) -> tuple[Forest, np.ndarray]:
        """Return the final forest, and each row's out-of-fold votes (rows, classes).

        The final forest takes an equal part of each fold's trees, so it needs no further fit.
        """
        grown = chain([self.first], map(self._grown, range(1, len(self._folds))))
        trees_by_fold, votes = cross_fit(self._folds, lambda known, held: next(grown))
        return Forest.of(self._features, chain.from_iterable(trees_by_fold)), votes

    def _grown(self, number: int) -> _Grown:
        from sklearn.ensemble import RandomForestClassifier

        task = self._task
        (known, held) = self._folds[number]
        seed = generator(task.seed, "trees", number).integers(2**31)
        fitted = RandomForestClassifier(self._count, random_state=seed, n_jobs=cores())
        fitted.fit(by_column(self._vectors[known]), task.labels[known])
        kept = fitted.estimators_[: math.ceil(self._count / len(self._folds))]
        return _Grown(kept, Forest.of(Unscaled(), fitted).encode(self._vectors[held]))


@storable("boosted")
@dataclass(frozen=True)
class Boosted:
    """Fitted gradient boosting, whose scores are weight × (start + the sum of the trees' leaves).

    Attributes:
        trees: round by round, one tree for each score.
        start: the initial scores. Two classes have one, the log odds, and more have one each.
        weight: a factor on the scores, which a stack of classifiers sets.
    """

    trees: Forest
    start: np.ndarray
    weight: float = 1.0

    @classmethod
    @one_thread("openmp")
    def fit(
        cls, features: Features, vectors: Documents, labels: np.ndarray, seed: int
    ) -> "Boosted":
        """Train on dense `vectors` (rows, features), which `features` made from the documents."""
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
        """Export a fitted model. scikit-learn has no public way, so this reads private attributes.

        The declared range of scikit-learn holds only versions that this was tested on.
        """
        trees = [tree.nodes for one_round in fitted._predictors for tree in one_round]
        sizes = [len(tree) for tree in trees]
        nodes = np.concatenate(trees)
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
        """Return the logits (rows, classes) of vectors (rows, features)."""
        sums = self.trees.leaf_sums(vectors, len(self.start))[..., 0]
        scores = self.weight * (sums.T + self.start)
        return scores * [-0.5, 0.5] if len(self.start) == 1 else scores


def boosted_logits(
    task: Task, features: Features, vectors: Documents, folds: list[Fold]
) -> np.ndarray:
    """Return the out-of-fold logits of gradient boosting: (held-out rows, classes)."""

    def fit_fold(known: np.ndarray, held: np.ndarray) -> tuple[None, np.ndarray]:
        fitted = Boosted.fit(features, vectors[known], task.labels[known], task.seed)
        return None, fitted.of_vectors(vectors[held])

    _, held_logits = cross_fit(folds, fit_fold, side_by_side=True)
    return held_logits
