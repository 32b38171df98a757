"""Bootstrap regression trees, fitted to soft labels."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qbench.base.documents import Documents
from qbench.methods.representations.forest import by_column

if TYPE_CHECKING:
    from sklearn.tree import DecisionTreeRegressor


class SoftTrees(NamedTuple):
    trees: list["DecisionTreeRegressor"]
    drawn_rows: list[np.ndarray]

    @classmethod
    def grown(
        cls,
        vectors: Documents,
        targets: np.ndarray,
        count: int,
        leaf_size: int,
        most_rows: int,
        seed: int,
    ) -> "SoftTrees":
        from sklearn import config_context
        from sklearn.ensemble import RandomForestRegressor
        from sklearn.tree import DecisionTreeRegressor

        # Fully grown trees would only memorise the soft labels.
        shape = {"max_features": "sqrt", "min_samples_leaf": leaf_size}
        with config_context(assume_finite=True, skip_parameter_validation=True):
            if len(targets) <= most_rows:
                forest = RandomForestRegressor(count, random_state=seed, **shape)
                forest.fit(by_column(vectors), targets)
                return cls(forest.estimators_, forest.estimators_samples_)
            # The forest's own `max_samples` would still scan the rows that a tree did not draw.
            random, grown = np.random.RandomState(seed), cls([], [])
            for _ in range(count):
                draws = random.randint(len(targets), size=most_rows)
                rows, times = np.unique(draws, return_counts=True)
                tree = DecisionTreeRegressor(random_state=random, **shape)
                grown.trees.append(tree.fit(by_column(vectors[rows]), targets[rows], times))
                grown.drawn_rows.append(rows)
            return grown

    def training_predictions(self, vectors: Documents, out_of_bag: bool) -> np.ndarray:
        """(rows, classes): the mean over the trees, or over those that did not draw the row."""
        count = vectors.shape[0]
        predicted = [tree.predict(vectors, check_input=False) for tree in self.trees]
        votes = np.reshape(predicted, (len(self.trees), count, -1))
        counted = np.ones((len(votes), count, 1))
        if out_of_bag:
            for tree, rows in enumerate(self.drawn_rows):
                counted[tree, rows] = 1e-9  # not 0, for the rare row that every tree has seen
        means = (votes * counted).sum(axis=0) / counted.sum(axis=0)
        return np.hstack([1 - means, means]) if means.shape[1] == 1 else means
