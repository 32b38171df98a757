"""MC-SQ: multiple classifiers, a single quantifier (Donyavi, Serapião and Batista 2023).

The representation, `Committee`, puts several classifiers' posteriors side by side. The aggregator,
`Median`, runs one method on each classifier's columns and takes the median of their estimates.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.special import softmax

from qbench.base.documents import Documents, is_sparse
from qbench.base.storable import storable
from qbench.features.vectors import Features
from qbench.methods.aggregators.counting import Acc, Pacc
from qbench.methods.aggregators.likelihood import EmqBcts
from qbench.methods.classifiers import linear
from qbench.methods.classifiers.linear import LinearWeights
from qbench.methods.classifiers.trees import (
    Boosted,
    FoldForests,
    Forest,
    GrowsTrees,
    boosted_logits,
)
from qbench.methods.contracts import Aggregation, Aggregator, Learned, Rows, Shares, Validation
from qbench.methods.method import Method
from qbench.methods.settings import setting
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating
from qbench.sampling.samples import Samples

# Wider rows get the members meant for sparse ones, since LDA and boosting grow slow. Set by hand.
_MOST_DENSE_COLUMNS = 1000
# An SVM's margins are about ±1, and as logits they need a wider scale. Set by hand.
_SVM_LOGIT_SCALE = 3


@storable("median")
@dataclass(frozen=True)
class Median:
    """A fitted MC-SQ. `members` has one fitted aggregator for each classifier, in column order."""

    members: list[Aggregator]

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        by_classifier = np.hsplit(rows, len(self.members))
        estimates = [
            member.aggregate(np.ascontiguousarray(posteriors), samples)
            for member, posteriors in zip(self.members, by_classifier, strict=True)
        ]
        medians = np.median(estimates, axis=0) + 1e-12  # every class's median may be 0
        return medians / medians.sum(axis=1, keepdims=True)


class MedianOfClassifiers(Aggregation):
    """MC-SQ (Donyavi, Serapião and Batista 2023): p_c ∝ the median of the classifiers' p_c.

    It takes the classifiers' posteriors side by side: (rows, classifiers × classes).

    Args:
        member: the method that turns each classifier's posteriors into prevalences.
    """

    name = "mc-sq"
    about = "The median over several classifiers"
    calibrates = True

    member: Literal["pacc", "acc", "emq-bcts"] = setting("pacc", "MC-SQ's method")

    def calibrate(self, validation: Validation) -> Median:
        methods = {method.name: method for method in (Pacc, Acc, EmqBcts)}
        method = methods[self.member]()
        n_classifiers = validation.rows.shape[1] // validation.n_classes
        by_classifier = np.hsplit(validation.rows, n_classifiers)
        return Median([method.calibrate(replace(validation, rows=rows)) for rows in by_classifier])


@storable("committee")
@dataclass(frozen=True)
class Committee:
    """MC-SQ's fitted classifiers, whose rows are their posteriors side by side.

    Attributes:
        features: turns documents into vectors.
        weights: the (coefficients, intercepts) of logistic regression, the SVM, and either LDA (on
            dense rows) or multinomial naive Bayes.
        bayes: those of Gaussian naive Bayes, which is linear in the vectors and their squares.
            It is None unless the rows are dense.
        boosted: gradient boosting, which is None likewise.
        trees: the random forest.
    """

    features: Features
    weights: list[tuple[np.ndarray, np.ndarray]]
    bayes: tuple[np.ndarray, np.ndarray] | None
    boosted: Boosted | None
    trees: Forest

    def encode(self, documents: Documents) -> Rows:
        vectors = self.features.transform(documents)
        logits = [LinearWeights(*member).logits(vectors) for member in self.weights]
        if self.bayes and self.boosted:
            logits.append(LinearWeights(*self.bayes).logits(_with_squares(vectors)))
            logits.append(self.boosted.of_vectors(vectors))
        return _side_by_side(logits, self.trees.encode(documents))


class Committees(CrossValidating, linear.Regularised, GrowsTrees):
    """Trains MC-SQ's classifiers, and validates each on the same folds.

    They are logistic regression, a linear SVM, naive Bayes and a random forest. On dense rows,
    linear discriminant analysis (LDA) and gradient boosting join them.
    """

    name = "committee"
    reads = "linear"
    gives_posteriors = False

    def fit(self, task: Task) -> Learned:
        features, vectors = task.vectors()
        folds = self.folds(task)
        labels = task.labels
        is_dense = not is_sparse(vectors) and vectors.shape[1] <= _MOST_DENSE_COLUMNS

        logistic = linear.tuned_logistic(self.c, vectors, labels, folds)
        fitters = [logistic, _svm, _discriminant if is_dense else _multinomial_bayes]
        held_logits = []
        weights = []
        for fitter in fitters:
            _, logits = linear.cross_fitted(labels, vectors, folds, fitter)
            held_logits.append(logits)
            weights.append(_as_pair(fitter(vectors, labels)))

        bayes = None
        boosted = None
        if is_dense:
            with_squares = _with_squares(vectors)
            _, logits = linear.cross_fitted(labels, with_squares, folds, _gaussian_bayes)
            held_logits.append(logits)
            bayes = _as_pair(_gaussian_bayes(with_squares, labels))
            held_logits.append(boosted_logits(task, features, vectors, folds))
            boosted = Boosted.fit(features, vectors, labels, task.seed)

        forest, held_votes = FoldForests(task, folds, self.trees).cross_fitted()
        committee = Committee(features, weights, bayes, boosted, forest)
        return Learned(committee, self.out_of_fold(task, _side_by_side(held_logits, held_votes)))


def _as_pair(weights: LinearWeights) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights as the plain tuple that a model file stores."""
    return weights.coefficients, weights.intercepts


def _side_by_side(logits: list[np.ndarray], votes: np.ndarray) -> Rows:
    """Join the members' posteriors, with the forest's last: (rows, classifiers × classes)."""
    posteriors = [softmax(member, axis=1) for member in logits]
    return np.hstack([*posteriors, votes], dtype=np.float32)


def _with_squares(vectors: np.ndarray) -> np.ndarray:
    return np.hstack([vectors, np.square(vectors, dtype=float)])


def _svm(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    from sklearn.svm import LinearSVC

    fitted = LinearSVC(dual=False, tol=1e-3).fit(vectors, labels)
    coefficients = _SVM_LOGIT_SCALE * fitted.coef_
    return LinearWeights.of_scores(coefficients, _SVM_LOGIT_SCALE * fitted.intercept_)


def _discriminant(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    fitted = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-3).fit(vectors, labels)
    return LinearWeights.of_scores(fitted.coef_, fitted.intercept_)


def _multinomial_bayes(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    """Fit multinomial naive Bayes, taking negative values as counts of 0."""
    from sklearn.naive_bayes import MultinomialNB

    counts = vectors.maximum(0) if is_sparse(vectors) else vectors.clip(0)
    fitted = MultinomialNB(alpha=0.1).fit(counts, labels)
    centred = fitted.feature_log_prob_ - fitted.feature_log_prob_.mean(axis=0)
    return LinearWeights(centred.T, fitted.class_log_prior_)


def _gaussian_bayes(with_squares: np.ndarray, labels: np.ndarray) -> LinearWeights:
    """Fit Gaussian naive Bayes, and write its log density as a linear function of [x, x²]."""
    from sklearn.naive_bayes import GaussianNB

    vectors, _ = np.hsplit(with_squares, 2)
    fitted = GaussianNB(var_smoothing=1e-3).fit(vectors, labels)
    mean = fitted.theta_
    variance = fitted.var_ + 1e-9
    normaliser = (mean**2 / variance + np.log(variance)).sum(axis=1) / 2
    coefficients = np.hstack([mean / variance, -0.5 / variance]).T
    return LinearWeights(coefficients, np.log(fitted.class_prior_) - normaliser)


METHODS = [
    Method("mc-sq", "classifier", MedianOfClassifiers.about, (Committees,), MedianOfClassifiers)
]
