"""MC-SQ: one method on each of several classifiers, and the median of their estimates."""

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


@storable("median")
@dataclass(frozen=True)
class Median:
    members: list[Aggregator]

    def aggregate(self, rows: Rows, samples: Samples) -> Shares:
        blocks = zip(self.members, np.hsplit(rows, len(self.members)), strict=True)
        estimates = [
            member.aggregate(np.ascontiguousarray(block), samples) for member, block in blocks
        ]
        medians = np.median(estimates, axis=0) + 1e-12
        return medians / medians.sum(axis=1, keepdims=True)


class MedianOfClassifiers(Aggregation):
    """p_c ∝ the median over classifiers of their p_c (Donyavi, Serapião and Batista 2023).

    It takes the classifiers' posteriors side by side: (n, classifiers × classes).

    Args:
        member: the method that turns each classifier's posteriors into prevalences.
    """

    name, about, calibrates = "mc-sq", "The median over several classifiers", True

    member: Literal["pacc", "acc", "emq-bcts"] = setting("pacc", "MC-SQ's method")

    def calibrate(self, validation: Validation) -> Median:
        method = {each.name: each for each in (Pacc, Acc, EmqBcts)}[self.member]()
        blocks = np.hsplit(validation.rows, validation.rows.shape[1] // validation.n_classes)
        return Median([method.calibrate(replace(validation, rows=block)) for block in blocks])


_MOST_DENSE_COLUMNS = 1000


@storable("committee")
@dataclass(frozen=True)
class Committee:
    features: Features
    weights: list[tuple[np.ndarray, np.ndarray]]  # of the linear members
    bayes: tuple[np.ndarray, np.ndarray] | None  # linear in the vectors and their squares
    boosted: Boosted | None
    trees: Forest

    def encode(self, documents: Documents) -> Rows:
        vectors = self.features.transform(documents)
        logits = [LinearWeights(*member).logits(vectors) for member in self.weights]
        if self.bayes and self.boosted:
            logits += [LinearWeights(*self.bayes).logits(_with_squares(vectors))]
            logits += [self.boosted.of_vectors(vectors)]
        return _side_by_side(logits, self.trees.encode(documents))


class Committees(CrossValidating, linear.Regularised, GrowsTrees):
    """Logistic regression, a linear SVM, naive Bayes and a forest; on dense rows also linear
    discriminant analysis and gradient boosting."""

    name, reads, gives_posteriors = "committee", "linear", False

    def fit(self, task: Task) -> Learned:
        (features, vectors), folds, labels = task.vectors(), self.folds(task), task.labels
        is_dense = not is_sparse(vectors) and vectors.shape[1] <= _MOST_DENSE_COLUMNS
        bayes_or_lda = _discriminant if is_dense else _counting_bayes
        fitters = [linear.tuned_logistic(self.c, vectors, labels, folds), _svm, bayes_or_lda]
        logits = [linear.cross_fitted(labels, vectors, folds, fitter)[1] for fitter in fitters]
        bayes = boosted = None
        if is_dense:
            squared = _with_squares(vectors)
            logits.append(linear.cross_fitted(labels, squared, folds, _gaussian_bayes)[1])
            logits.append(boosted_logits(task, features, vectors, folds))
            bayes = _gaussian_bayes(squared, labels)[:]
            boosted = Boosted.fit(features, vectors, labels, task.seed)
        trees, votes = FoldForests(task, folds, self.trees).cross_fitted()
        weights = [fitter(vectors, labels)[:] for fitter in fitters]
        final = Committee(features, weights, bayes, boosted, trees)
        return Learned(final, self.out_of_fold(task, _side_by_side(logits, votes)))


def _side_by_side(logits: list[np.ndarray], votes: np.ndarray) -> Rows:
    return np.hstack([*(softmax(member, axis=1) for member in logits), votes], dtype=np.float32)


def _with_squares(vectors: np.ndarray) -> np.ndarray:
    return np.hstack([vectors, np.square(vectors, dtype=float)])


def _svm(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    from sklearn.svm import LinearSVC

    fitted = LinearSVC(dual=False, tol=1e-3).fit(vectors, labels)
    # Margins are about ±1, and as logits they need a wider scale.
    return LinearWeights.of_scores(3 * fitted.coef_, 3 * fitted.intercept_)


def _discriminant(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    fitted = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1e-3).fit(vectors, labels)
    return LinearWeights.of_scores(fitted.coef_, fitted.intercept_)


def _counting_bayes(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    from sklearn.naive_bayes import MultinomialNB

    counts = vectors.maximum(0) if is_sparse(vectors) else vectors.clip(0)
    fitted = MultinomialNB(alpha=0.1).fit(counts, labels)
    centred = fitted.feature_log_prob_ - fitted.feature_log_prob_.mean(axis=0)
    return LinearWeights(centred.T, fitted.class_log_prior_)


def _gaussian_bayes(with_squares: np.ndarray, labels: np.ndarray) -> LinearWeights:
    from sklearn.naive_bayes import GaussianNB

    fitted = GaussianNB(var_smoothing=1e-3).fit(np.hsplit(with_squares, 2)[0], labels)
    mean, variance = fitted.theta_, fitted.var_ + 1e-9
    constant = np.log(fitted.class_prior_) - (mean**2 / variance + np.log(variance)).sum(axis=1) / 2
    return LinearWeights(np.hstack([mean / variance, -0.5 / variance]).T, constant)


_ABOUT = MedianOfClassifiers.about
METHODS = [Method("mc-sq", "classifier", _ABOUT, (Committees,), MedianOfClassifiers)]
