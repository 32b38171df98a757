"""Gradient boosting (Friedman 2001), fitted by scikit-learn and kept as plain arrays."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from qbench.base.documents import Documents
from qbench.base.storable import storable
from qbench.base.threads import one_thread
from qbench.features.vectors import Features
from qbench.methods.representations.forest import Forest
from qbench.methods.tasks import Task
from qbench.methods.validation import Fold, cross_fit

if TYPE_CHECKING:
    from sklearn.ensemble import HistGradientBoostingClassifier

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


def cross_fitted(
    task: Task, features: Features, vectors: Documents, folds: list[Fold]
) -> np.ndarray:
    """Each held row's logits."""

    def logits(known: np.ndarray, held: np.ndarray) -> tuple[None, np.ndarray]:
        fitted = Boosted.fit(features, vectors[known], task.labels[known], task.seed)
        return None, fitted.of_vectors(vectors[held])

    return cross_fit(folds, logits, side_by_side=True)[1]
