"""The ceiling for learning from bags: a forest that sees the labels."""

import warnings

import numpy as np

from qbench.methods.aggregators.counting import Cc
from qbench.methods.contracts import Learned, Validation
from qbench.methods.encoders import Terms
from qbench.methods.method import Method
from qbench.methods.representations import forest
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating


class SupervisedForest(forest.GrowsTrees):
    """CC of a random forest trained on labels (Breiman 2001), validated out of bag.

    Args:
        trees: how many it has.
    """

    name, about = "forest", "A forest trained on labels"

    def fit(self, task: Task) -> Learned:
        from sklearn.ensemble import RandomForestClassifier

        features, vectors = forest.tree_inputs(task)
        fitted = RandomForestClassifier(self.trees, oob_score=True, random_state=task.seed)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
            fitted.fit(forest.by_column(vectors), task.labels)
        votes = fitted.oob_decision_function_ + 1e-9  # a row in every tree's sample gets no vote
        posteriors = (votes / votes.sum(axis=1, keepdims=True)).astype(np.float32)
        validation = Validation.of(posteriors, task.labels)
        if task.groups is not None:  # a row that is out of bag has its group in the bag
            folding = CrossValidating()
            posteriors = forest.FoldForests(task, folding.folds(task), self.trees).cross_fitted()[1]
            validation = folding.out_of_fold(task, posteriors)
        return Learned(forest.Forest.of(features, fitted), validation)


METHODS = [Method.of(SupervisedForest, "ceiling", Cc, Terms)]
