"""`auto`'s representation: several classifiers, weighted by their out-of-fold logits."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

from qbench.base.documents import Documents, is_mixed, is_sparse, kind_of, text_of
from qbench.base.notices import InputError, muted, note
from qbench.base.storable import storable
from qbench.features import pretrained
from qbench.features.blanks import unreported
from qbench.features.subwords import Published, identity_of
from qbench.features.tables import TextAlone, WithoutText
from qbench.methods.auto.selection import Selection
from qbench.methods.classifiers import linear
from qbench.methods.classifiers.given import Calibrating
from qbench.methods.classifiers.linear import Linear, LinearWeights
from qbench.methods.classifiers.network import NetworkClassifier
from qbench.methods.classifiers.pretrained import MayEmbed
from qbench.methods.classifiers.trees import (
    Boosted,
    FoldForests,
    Forest,
    GrowsTrees,
    boosted_logits,
    tree_inputs,
)
from qbench.methods.contracts import Learned, Representation, Rows
from qbench.methods.encoders import Encoder, PretrainedKernel, Terms, Transformer
from qbench.methods.method import Method
from qbench.methods.settings import Part, setting
from qbench.methods.tasks import Task
from qbench.methods.validation import CrossValidating, Fold, cross_fit
from qbench.solvers.calibration import calibrated, fit_calibration, log_of

_OPERATIONS_A_SECOND = 1e11  # about what two cores of a CPU reach in training


@storable("fine-tuned")
@dataclass(frozen=True)
class FineTuned:
    networks: list[Representation]  # one a fold
    weight: float = 1.0

    def logits(self, documents: Documents) -> np.ndarray:
        return self.weight * np.mean([log_of(net.encode(documents)) for net in self.networks], 0)


class MayFineTune(Part):
    transformer: Literal["on-accelerator", "yes", "no"] = setting(
        "on-accelerator", "Whether auto fine-tunes one"
    )
    base_model: str = Transformer.same_setting("base_model")
    subwords: int = Transformer.same_setting("subwords")

    def fine_tunes(self, documents: Documents) -> bool:
        if kind_of(documents) != "text" or self.transformer != "on-accelerator":
            return kind_of(documents) == "text" and self.transformer == "yes"

        from qbench.base.runtime import platform

        if platform() == "cpu" or not pretrained.installed():
            return False
        try:
            identity_of(self.base_model)
        except InputError as error:
            raise InputError(
                f"{error} To fit without a fine-tuned transformer, add --set transformer=no."
            ) from None
        return True

    def fine_tuned(self, task: Task, folds: list[Fold]) -> tuple[FineTuned, np.ndarray]:
        """The folds' networks, and each row's logits from the one that did not train on it."""
        encoder = Transformer(base_model=self.base_model, subwords=self.subwords)
        learner = NetworkClassifier.picking(NetworkClassifier.tuned_defaults(encoder.name))
        operations = self._operations(task.documents) * learner.epochs * (len(folds) - 1)
        minutes = operations / _OPERATIONS_A_SECOND / 60
        note(
            f"auto fine-tunes {self.base_model} on {len(folds)} folds: about {minutes:,.0f} min on "
            "two CPU cores. --set transformer=no leaves it out."
        )
        task = replace(task, encoder=encoder, checkpoint=None)

        def trained(known: np.ndarray, held: np.ndarray) -> tuple[Representation, np.ndarray]:
            network, validation, *_ = learner.fit_on(task, known, held)
            assert validation is not None
            return network, log_of(validation.rows)

        with muted():
            networks, logits = cross_fit(folds, trained)
        return FineTuned(networks), logits

    def _operations(self, texts: Documents) -> float:
        """Of one epoch: six for each token and weight."""
        model, some = Published(self.base_model), texts[:: 1 + len(texts) // 1000]
        with muted():
            kept = model.subwords(self.subwords).transform(some) > 0
        tokens = kept.sum() * len(texts) / len(some)
        width, inner = model.sizes.hidden_size, model.sizes.intermediate_size
        return 6.0 * tokens * model.sizes.num_hidden_layers * (4 * width + 2 * inner) * width


_VOTE_FLOOR = 0.02
_FEWEST_ROWS_TO_BOOST, _MOST_COLUMNS_TO_BOOST = 1000, 1000
_FEWEST_ROWS_TO_JUDGE, _LEAST_GAIN = 600, 0.005  # of a forest, as a part of the log loss


@storable("votes")
@dataclass(frozen=True)
class Votes:
    """A forest's vote shares as logits."""

    forest: Forest
    weight: float

    def logits(self, documents: Documents) -> np.ndarray:
        return self.weight * np.log(self.forest.encode(documents) + _VOTE_FLOOR)


Member = Linear | Votes | Boosted | FineTuned


@storable("stack")
@dataclass(frozen=True)
class Stack:
    parts: list[Member]  # already weighted
    bias: np.ndarray
    beside_table: list[Member] = field(default_factory=list)  # these read the text of mixed rows

    def encode(self, documents: Documents) -> Rows:
        logits = sum(part.logits(documents) for part in self.parts) + self.bias
        with unreported():
            logits += sum(part.logits(text_of(documents)) for part in self.beside_table)
        return softmax(logits, axis=1).astype(np.float32)


class _Candidate(NamedTuple):
    name: str
    part: Member
    logits: np.ndarray  # out of fold


class Stacking(CrossValidating, linear.Regularised, GrowsTrees, MayEmbed, MayFineTune):
    """softmax(Σ_k weight_k logits_k + bias), fitted by out-of-fold log loss (Wolpert 1992).

    Args:
        c: the inverse regularisation of the members on numbers and on embeddings; 0 chooses it.
        trees: of the forest on numbers.
        pretrained: whether a member reads a frozen sentence encoder, `model`.
        transformer: whether a member is a fine-tuned `base_model`.
    """

    name, version = "stack", 3

    def fit(self, task: Task) -> Learned:
        is_text, beside = kind_of(task.documents) == "text", []
        if is_text and is_mixed(task.documents):
            with unreported():
                beside = self._text_members(task.seen_through(TextAlone()))
            main = self._number_members(task.seen_through(WithoutText()))
        else:
            main = self._text_members(task) if is_text else self._number_members(task)
        members = main + beside
        logits = np.stack([member.logits for member in members], axis=1)
        weights, bias = fit_calibration(logits, task.labels, np.ones(len(logits)))
        influence = weights * logits.std(axis=2).mean(axis=0)
        mix = zip(members, influence / (influence.sum() or 1), strict=True)
        weighted = list(zip(members, weights.tolist(), strict=True))
        stack = Stack(_weighted(weighted[: len(main)]), bias, _weighted(weighted[len(main) :]))
        said = f"auto stacked {', '.join(f'{member.name} ({share:.0%})' for member, share in mix)}."
        return Learned(stack, self.out_of_fold(task, calibrated(logits, weights, bias)), said)

    def outside_version(self, documents: Documents) -> str:
        tuned = identity_of(self.base_model) if self.fine_tunes(documents) else ""
        return MayEmbed.outside_version(self, documents) + tuned

    def _text_members(self, task: Task) -> list[_Candidate]:
        # These refuse a model that cannot be fetched, so they come before any training.
        embeds = self.embeds(task.documents)
        fine_tunes = self.fine_tunes(task.documents)
        fitters: dict[str, linear.Fitter] = {
            "tfidf": partial(linear.logistic, c=10),
            "tfidf weighted by class contrast": _contrast_weighted,
            "naive Bayes": _naive_bayes,
        }
        members = [self._member(name, task, task.encoder, fit) for name, fit in fitters.items()]
        encoders = {"tfidf": task.encoder}
        if embeds:
            encoders["pretrained"] = self.frozen
            members.append(self._member("pretrained", task, encoders["pretrained"]))
            if self.groups(task) is not None:  # where its gain was found worth its time
                kernel = PretrainedKernel.picking(self.model_dump())
                fitter = partial(linear.logistic, c=3)
                members.append(self._member("pretrained with a kernel", task, kernel, fitter))
        if task.described:
            part = Linear(*task.described)
            members.append(
                _Candidate("the classes' descriptions", part, part.logits(task.documents))
            )
        if fine_tunes:
            members.append(_Candidate("transformer", *self.fine_tuned(task, self.folds(task))))
        return members + self._ordinal_members(task, encoders)

    def _ordinal_members(self, task: Task, encoders: dict[str, Encoder]) -> list[_Candidate]:
        wanted = encoders.items() if task.ordered and task.n_classes > 2 else ()
        return [
            self._member(f"ordinal {name}", task, encoder, _ordinal) for name, encoder in wanted
        ]

    def _number_members(self, task: Task) -> list[_Candidate]:
        """The trees race on the first fold, and only those that earn a place get the others."""
        folds, plain = self.folds(task), self._member("linear", task, task.encoder)
        forests, held = FoldForests(task, folds, self.trees), folds[0][1]
        votes = np.log(forests.first.votes + _VOTE_FLOOR)
        others = self._boosted_members(task, [plain.logits[held], votes])
        others += self._ordinal_members(task, {"linear": task.encoder})
        rivals = [member.logits[held] for member in (plain, *others)]
        if len(held) >= _FEWEST_ROWS_TO_JUDGE and not _adds_to(rivals, votes, task.labels[held]):
            return [plain, *others]
        trees, votes = forests.cross_fitted()
        return [plain, _Candidate("forest", Votes(trees, 1), np.log(votes + _VOTE_FLOOR)), *others]

    def _boosted_members(self, task: Task, rivals: list[np.ndarray]) -> list[_Candidate]:
        """One, if on the first fold it has a lower log loss than each of the rivals' logits."""
        (features, vectors), labels = tree_inputs(task), task.labels
        rows, width = vectors.shape
        if is_sparse(vectors) or rows < _FEWEST_ROWS_TO_BOOST or width > _MOST_COLUMNS_TO_BOOST:
            return []
        first, *others = self.folds(task)
        trial, held = boosted_logits(task, features, vectors, [first]), first[1]
        rival_loss = min(linear.log_loss(rival, labels[held]) for rival in rivals)
        if linear.log_loss(trial, labels[held]) >= rival_loss:
            return []
        logits = np.empty((rows, task.n_classes))
        logits[held] = trial
        logits[first[0]] = boosted_logits(task, features, vectors, others)
        final = Boosted.fit(features, vectors, labels, task.seed)
        return [_Candidate("gradient boosting", final, logits)]

    def _member(
        self, name: str, task: Task, encoder: Encoder, fitter: linear.Fitter | None = None
    ) -> _Candidate:
        """The mean of the folds' weights: a refit on all rows would have larger logits."""
        (features, vectors), folds = task.vectors(encoder), self.folds(task)
        fitter = fitter or linear.tuned_logistic(self.c, vectors, task.labels, folds)
        weights, logits = linear.cross_fitted(task.labels, vectors, folds, fitter)
        coefficients, intercepts = (np.mean(part, axis=0) for part in zip(*weights, strict=True))
        return _Candidate(name, Linear(features, coefficients, intercepts), logits)


def _adds_to(rivals: list[np.ndarray], logits: np.ndarray, labels: np.ndarray) -> bool:
    def stacked_loss(members: list[np.ndarray]) -> float:
        stacked = np.stack(members, axis=1, dtype=float)
        weights, bias = fit_calibration(stacked, labels, np.ones(len(labels)))
        return linear.log_loss(stacked.swapaxes(1, 2) @ weights + bias, labels)

    return stacked_loss([*rivals, logits]) < (1 - _LEAST_GAIN) * stacked_loss(rivals)


def _contrast_weighted(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    """Logistic regression on terms scaled by how much their rates differ between classes.

    For two classes this is the log-count ratio of Wang and Manning's NBSVM.
    """
    counts = np.stack([vectors[labels == c].getnnz(axis=0) for c in range(labels.max() + 1)]) + 1.0
    contrast = np.ptp(np.log(counts / counts.sum(axis=1, keepdims=True)), axis=0).astype(np.float32)
    fitted = linear.logistic(vectors @ sparse.diags(contrast), labels, c=10)
    return fitted._replace(coefficients=fitted.coefficients * contrast[:, None])


def _ordinal(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    """Logits of rank × a ridge regression of the rank: one direction that all classes teach."""
    from sklearn.linear_model import Ridge

    fitted, ranks = Ridge().fit(vectors, labels), np.arange(labels.max() + 1) - labels.max() / 2
    coefficients = np.outer(fitted.coef_, ranks).astype(np.float32)
    return LinearWeights(coefficients, (fitted.intercept_ * ranks).astype(np.float32))


def _naive_bayes(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    from sklearn.naive_bayes import ComplementNB

    scores = ComplementNB(alpha=0.1).fit(vectors, labels).feature_log_prob_
    centred = (scores - scores.mean(axis=0)).T.astype(np.float32)
    return LinearWeights(np.ascontiguousarray(centred), np.zeros(len(scores), dtype=np.float32))


def _weighted(members: list[tuple[_Candidate, float]]) -> list[Member]:
    """Linear members on the same features add up to one, so documents are transformed once."""
    parts: dict[int, Member] = {}
    for (_, part, _), weight in members:
        if not isinstance(part, Linear):
            parts[id(part)] = replace(part, weight=weight)
            continue
        coefficients, intercepts = weight * part.coefficients, weight * part.intercepts
        if isinstance(other := parts.get(id(part.features)), Linear):
            coefficients = coefficients + other.coefficients
            intercepts = intercepts + other.intercepts
        parts[id(part.features)] = Linear(part.features, coefficients, intercepts)
    return list(parts.values())


_ABOUT = "Stacks and selects by validation"
METHODS = [Method("auto", "auto", _ABOUT, (Stacking,), Selection, Terms, on_given=Calibrating)]
