"""`auto`: stack several classifiers, then average the aggregators that do best on shifted samples.

Every choice is made on out-of-fold predictions of the training data.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax
from sklearn.naive_bayes import ComplementNB

from qbench import metrics
from qbench.documents import Documents, kind_of
from qbench.features import pretrained
from qbench.methods import forest, linear
from qbench.methods.aggregators import Validation
from qbench.methods.classified import Classified, calibrate
from qbench.methods.classifiers import Classifier
from qbench.methods.task import Task
from qbench.notices import muted
from qbench.sampling.draws import generator, shifted_samples
from qbench.sampling.splits import fold_of_row
from qbench.solvers.calibration import fit_calibration
from qbench.storable import storable

_AGGREGATORS = ("emq", "pacc", "kdey", "dmy")
_MOST_ROWS_FOR_KDEY = 5000  # its cost grows with the square of the validation rows
_AS_GOOD = 1.1  # errors this close to the least differ by noise, and averaging reduces noise
_TRIAL_SAMPLES, _TRIAL_SIZE, _TRIAL_FOLDS = 64, 1000, 4
_VOTE_FLOOR = 0.02


@storable("votes")
@dataclass(frozen=True)
class Votes:
    """A forest's vote shares as logits."""

    forest: forest.Forest
    weight: float

    def logits(self, documents: Documents) -> np.ndarray:
        return self.weight * np.log(self.forest.transform(documents) + _VOTE_FLOOR)


@storable("stack")
@dataclass(frozen=True)
class Stack:
    parts: list[Any]  # each gives logits, already weighted
    bias: np.ndarray

    def transform(self, documents: Documents) -> np.ndarray:
        logits = sum(part.logits(documents) for part in self.parts) + self.bias
        return softmax(logits, axis=1).astype(np.float32)


class _Member(NamedTuple):
    name: str
    part: Any  # Linear or Votes
    logits: np.ndarray  # out of fold


def fit(task: Task) -> Classified:
    members = _text_members(task) if kind_of(task.documents) == "text" else _number_members(task)
    logits = np.stack([member.logits for member in members], axis=1)
    weights, bias = fit_calibration(logits, task.labels, np.ones(len(logits)))
    posteriors = softmax(np.einsum("nkc,k->nc", logits, weights) + bias, axis=1)
    validation = Validation.unweighted(posteriors.astype(np.float32), task.labels)
    errors = _trial_errors(task, validation)
    chosen = [name for name, error in errors.items() if error <= _AS_GOOD * min(errors.values())]
    influence = weights * logits.std(axis=2).mean(axis=0)
    mix = zip(members, influence / (influence.sum() or 1), strict=True)
    account = (
        f"auto stacked {', '.join(f'{member.name} ({share:.0%})' for member, share in mix)}, and "
        f"chose {' + '.join(chosen)} by out-of-fold MAE "
        f"({', '.join(f'{name} {error:.4f}' for name, error in errors.items())})."
    )
    stack = Stack(_weighted(members, weights), bias)
    return Classified.of(Classifier(stack, validation, account), chosen, task.settings)


def _text_members(task: Task) -> list[_Member]:
    words = replace(task, encoder="tfidf")
    members = [
        _member("tfidf", words, partial(linear.logistic, c=10)),
        _member("tfidf weighted by class contrast", words, _contrast_weighted),
        _member("naive Bayes", words, _naive_bayes),
    ]
    if pretrained.is_used(task.documents, task.settings):
        members.append(_tuned_logistic("pretrained", task))
    return members


def _number_members(task: Task) -> list[_Member]:
    trees, posteriors = forest.cross_fitted(task)
    votes = _Member("forest", Votes(trees, 1), np.log(posteriors + _VOTE_FLOOR))
    return [_tuned_logistic("linear", task), votes]


def _tuned_logistic(encoder: str, task: Task) -> _Member:
    task = replace(task, encoder=encoder)
    c = linear.chosen_c(task, linear.vectors_of(task)[1])
    return _member(encoder, task, partial(linear.logistic, c=c))


def _member(name: str, task: Task, learn: linear.Learner) -> _Member:
    """The mean of the folds' planes: a refit on all rows would have larger logits than theirs."""
    features, vectors = linear.vectors_of(task)
    planes, logits = linear.cross_fitted(task, vectors, learn)
    coefficients, intercepts = (np.mean(part, axis=0) for part in zip(*planes, strict=True))
    return _Member(name, linear.Linear(features, coefficients, intercepts), logits)


def _contrast_weighted(vectors: Documents, labels: np.ndarray) -> linear.LinearWeights:
    """Logistic regression on terms scaled by how much their rates differ between classes.

    For two classes this is the log-count ratio of Wang and Manning's NBSVM.
    """
    counts = np.stack([vectors[labels == c].getnnz(axis=0) for c in range(labels.max() + 1)]) + 1.0
    contrast = np.ptp(np.log(counts / counts.sum(axis=1, keepdims=True)), axis=0).astype(np.float32)
    plane = linear.logistic(vectors @ sparse.diags(contrast), labels, c=10)
    return plane._replace(coefficients=plane.coefficients * contrast[:, None])


def _naive_bayes(vectors: Documents, labels: np.ndarray) -> linear.LinearWeights:
    scores = ComplementNB(alpha=0.1).fit(vectors, labels).feature_log_prob_
    centred = (scores - scores.mean(axis=0)).T.astype(np.float32)
    return linear.LinearWeights(
        np.ascontiguousarray(centred), np.zeros(len(scores), dtype=np.float32)
    )


def _weighted(members: list[_Member], weights: np.ndarray) -> list[Any]:
    """Linear members on the same features add up to one, so documents are transformed once."""
    parts: dict[int, Any] = {}
    for (_, part, _), weight in zip(members, weights.tolist(), strict=True):
        if isinstance(part, Votes):
            parts[id(part)] = replace(part, weight=weight)
            continue
        coefficients, intercepts = weight * part.coefficients, weight * part.intercepts
        if other := parts.get(id(part.features)):
            coefficients, intercepts = (
                coefficients + other.coefficients,
                intercepts + other.intercepts,
            )
        parts[id(part.features)] = linear.Linear(part.features, coefficients, intercepts)
    return list(parts.values())


def _trial_errors(task: Task, validation: Validation) -> dict[str, float]:
    """Each aggregator's MAE on shifted samples of rows that it was not calibrated on."""
    labels, posteriors = validation.labels, validation.posteriors
    names = [n for n in _AGGREGATORS if n != "kdey" or len(labels) <= _MOST_ROWS_FOR_KDEY]
    folds = min(_TRIAL_FOLDS, np.bincount(labels).min())
    fold, errors = fold_of_row(labels, folds, task.seed, "trials"), dict.fromkeys(names, 0.0)
    for k in range(folds):
        known, rng = fold != k, generator(task.seed, "trial samples", k)
        samples, true = shifted_samples(
            labels[~known], task.n_classes, _TRIAL_SAMPLES, _TRIAL_SIZE, rng
        )
        rest = Validation.unweighted(posteriors[known], labels[known])
        for name in names:
            with muted():
                # The stack's calibration has seen the trial's rows, so EMQ gets one that has not.
                own = "emq-bcts" if name == "emq" else name
                estimated = calibrate(own, rest, task.settings).aggregate(
                    posteriors[~known], samples
                )
            errors[name] += float(metrics.mae(true, estimated).mean()) / folds
    return errors
