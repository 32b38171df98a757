"""`auto`'s classifier, which is also `--encoder stack`: several, weighted by out-of-fold logits.

Texts get three linear models on TF-IDF and, where they are available, pretrained embeddings and a
fine-tuned transformer. Numbers get a linear model and, if they add to it, a forest and boosted
trees. Each member is cross-fitted, and one weight for each is then learned from those logits.
Where texts are too many to embed, the embeddings and those weights are learned on a random part.
"""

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
from qbench.methods.encoders import Encoder, PretrainedKernel, Stacked, Transformer
from qbench.methods.method import Method
from qbench.methods.settings import Part, setting
from qbench.methods.tasks import Task, WorkCache
from qbench.methods.validation import FEWEST_ROWS, CrossValidating, Fold, cross_fit
from qbench.solvers.calibration import calibrated, fit_calibration, log_of

_OPERATIONS_A_SECOND = 1e11  # about what two cores of a CPU reach in training
# These are set by hand, as are the members' fixed values of c and alpha.
_VOTE_FLOOR = 0.02  # added to a forest's vote shares, so that no logit is infinite
_FEWEST_ROWS_TO_BOOST = 1000
_MOST_COLUMNS_TO_BOOST = 1000
_FEWEST_ROWS_TO_JUDGE = 600  # in the first fold; with fewer, the forest is always a member
_LEAST_GAIN = 0.005  # the part of the log loss that a forest must remove
# The same for an encoder that read a part of the texts. It leaves only those rows for validation,
# and slows every later estimate.
_LEAST_GAIN_OF_A_PART = 0.03


@storable("fine-tuned")
@dataclass(frozen=True)
class FineTuned:
    """A member that averages the log posteriors of fine-tuned transformers."""

    networks: list[Representation]  # one a fold
    weight: float = 1.0

    def logits(self, documents: Documents) -> np.ndarray:
        return self.weight * np.mean([log_of(net.encode(documents)) for net in self.networks], 0)


class MayFineTune(Part):
    """The settings and the training of the stack's transformer."""

    transformer: Literal["on-accelerator", "yes", "no"] = setting(
        "on-accelerator", "Whether auto fine-tunes one"
    )
    base_model: str = Transformer.same_setting("base_model")
    subwords: int = Transformer.same_setting("subwords")

    def fine_tunes(self, documents: Documents) -> bool:
        """Whether the stack gets a transformer. A model that cannot be fetched is refused."""
        if kind_of(documents) != "text":
            return False
        if self.transformer != "on-accelerator":
            return self.transformer == "yes"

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
        """Return the folds' networks, and each row's logits from the one that did not see it."""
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
            learned = learner.fit_on(task, known, held)
            assert learned.validation is not None
            return learned.representation, log_of(learned.validation.rows)

        with muted():
            networks, logits = cross_fit(folds, trained)
        return FineTuned(networks), logits

    def _operations(self, texts: Documents) -> float:
        """Estimate the arithmetic operations of one epoch, at six for each token and weight."""
        model = Published(self.base_model)
        some = texts[:: 1 + len(texts) // 1000]
        with muted():
            kept = model.subwords(self.subwords).transform(some) > 0
        tokens = kept.sum() * len(texts) / len(some)
        width = model.sizes.hidden_size
        inner = model.sizes.intermediate_size
        return 6.0 * tokens * model.sizes.num_hidden_layers * (4 * width + 2 * inner) * width


@storable("votes")
@dataclass(frozen=True)
class Votes:
    """A member whose logits are the logarithms of a forest's vote shares."""

    forest: Forest
    weight: float

    def logits(self, documents: Documents) -> np.ndarray:
        return self.weight * np.log(self.forest.encode(documents) + _VOTE_FLOOR)


Member = Linear | Votes | Boosted | FineTuned


@storable("stack")
@dataclass(frozen=True)
class Stack:
    """The fitted stack. Its posteriors are the softmax of the members' summed logits."""

    parts: list[Member]  # already weighted
    bias: np.ndarray
    beside_table: list[Member] = field(default_factory=list)  # these read the text of mixed rows

    def encode(self, documents: Documents) -> Rows:
        logits = sum(part.logits(documents) for part in self.parts) + self.bias
        with unreported():
            logits += sum(part.logits(text_of(documents)) for part in self.beside_table)
        return softmax(logits, axis=1).astype(np.float32)


class _FittedMember(NamedTuple):
    """A member that has no weight yet."""

    name: str
    part: Member
    logits: np.ndarray  # out of fold (rows, classes)


class Stacking(CrossValidating, linear.Regularised, GrowsTrees, MayEmbed, MayFineTune):
    """softmax(Σ_k weight_k logits_k + bias), fitted by out-of-fold log loss (Wolpert 1992).

    Args:
        c: the inverse regularisation of the members on numbers and on embeddings; 0 chooses it.
        trees: of the forest on numbers.
        pretrained: whether a member reads a frozen sentence encoder, `model`.
        transformer: whether a member is a fine-tuned `base_model`.
    """

    name = "stack"
    version = 4
    reads = "stack"
    embeds_a_part = True

    def fit(self, task: Task) -> Learned:
        is_text = kind_of(task.documents) == "text"
        beside_table = []
        if is_text and is_mixed(task.documents):
            with unreported():
                beside_table = self._text_members(task.seen_through(TextAlone()))
            main = self._number_members(task.seen_through(WithoutText()))
        else:
            main = self._text_members(task) if is_text else self._number_members(task)

        with muted():  # what there is to say of the encoder has been said
            embeds = is_text and self.embeds(task.documents)
        if embeds:
            texts = task.seen_through(TextAlone()) if beside_table else task
            with unreported():
                part, further = self._members_on_a_part(texts, main + beside_table)
            if further:  # only that part has every member's logits
                task = _part_of(task, part)
                main = [each._replace(logits=each.logits[part]) for each in main]
                beside_table = [each._replace(logits=each.logits[part]) for each in beside_table]
                (beside_table or main).extend(further)

        members = main + beside_table
        logits = np.stack([member.logits for member in members], axis=1)  # (rows, members, classes)
        weights, bias = fit_calibration(logits, task.labels, np.ones(len(logits)))
        stack = Stack(
            _weighted(main, weights[: len(main)]),
            bias,
            _weighted(beside_table, weights[len(main) :]),
        )
        validation = self.out_of_fold(task, calibrated(logits, weights, bias))

        # Members' logits differ in scale, so a weight alone does not say how much one counts.
        influence = weights * logits.std(axis=2).mean(axis=0)
        fractions = influence / (influence.sum() or 1)
        mix = [f"{each.name} ({part:.0%})" for each, part in zip(members, fractions, strict=True)]
        return Learned(stack, validation, f"auto stacked {', '.join(mix)}.")

    def hold_out(self, task: Task) -> Fold:
        """Return the other rows, and those that validate a stack whose encoder read only a part."""
        part = self.affordable_part(task.documents, task.seed)
        assert part is not None
        return np.delete(np.arange(len(task.labels)), part), part

    def outside_version(self, documents: Documents) -> str:
        tuned = identity_of(self.base_model) if self.fine_tunes(documents) else ""
        return MayEmbed.outside_version(self, documents) + tuned

    def _text_members(self, task: Task) -> list[_FittedMember]:
        """Cross-fit every member that can read these texts."""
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
        if embeds and self.affordable_part(task.documents, task.seed) is None:
            encoders["pretrained"] = self.frozen
            members += self._pretrained_members(task)
        if task.described:
            part = Linear(*task.described)
            members.append(
                _FittedMember("the classes' descriptions", part, part.logits(task.documents))
            )
        if fine_tunes:
            members.append(_FittedMember("transformer", *self.fine_tuned(task, self.folds(task))))
        return members + self._ordinal_members(task, encoders)

    def _pretrained_members(self, task: Task) -> list[_FittedMember]:
        members = [self._member("pretrained", task, self.frozen)]
        if self.groups(task) is not None:  # where its gain was found worth its time
            kernel = PretrainedKernel.picking(self.model_dump())
            fitter = partial(linear.logistic, c=3)
            members.append(self._member("pretrained with a kernel", task, kernel, fitter))
        return members

    def _members_on_a_part(
        self, task: Task, rivals: list[_FittedMember]
    ) -> tuple[np.ndarray, list[_FittedMember]]:
        """Cross-fit the pretrained members on a part of texts that are too many to embed.

        Returns:
            The rows of that part, and the members. There are none if all texts were affordable, or
            if they add too little to the rivals, which learned from all rows.
        """
        part = self.affordable_part(task.documents, task.seed)
        if part is None:
            return np.arange(len(task.labels)), []
        left_out = "auto leaves out the pretrained encoder"
        remedy = "--set pretrained=yes gives it all the texts."
        on_part = _part_of(task, part)
        if not self._can_validate(on_part):
            note(f"{left_out}: {len(part):,} affordable texts are too few to judge it. {remedy}")
            return part, []
        note(f"auto tries the pretrained encoder on {len(part):,} of {len(task.labels):,} texts.")
        members = self._pretrained_members(on_part)
        members += self._ordinal_members(on_part, {"pretrained": self.frozen})
        others = [rival.logits[part] for rival in rivals]
        own = [member.logits for member in members]
        if _adds_to(others, own, on_part.labels, _LEAST_GAIN_OF_A_PART):
            return part, members
        note(f"{left_out}, which adds little to the words of so many texts. {remedy}")
        return part, []

    def _can_validate(self, part: Task) -> bool:
        """Whether a part has enough rows of each class and, for the most part, of each group."""
        if np.bincount(part.labels, minlength=part.n_classes).min() < FEWEST_ROWS:
            return False
        groups = self.groups(part)
        return groups is None or np.median(np.bincount(groups)[groups]) >= FEWEST_ROWS

    def _ordinal_members(self, task: Task, encoders: dict[str, Encoder]) -> list[_FittedMember]:
        """Return a regression of the rank on each encoder, if the classes have an order."""
        if not task.ordered or task.n_classes <= 2:
            return []
        return [
            self._member(f"ordinal {name}", task, encoder, _ordinal)
            for name, encoder in encoders.items()
        ]

    def _number_members(self, task: Task) -> list[_FittedMember]:
        """Cross-fit a linear model, and those trees that earn a place on the first fold."""
        folds = self.folds(task)
        _, held = folds[0]
        plain = self._member("linear", task, task.encoder)
        forests = FoldForests(task, folds, self.trees)
        forest_logits = np.log(forests.first.votes + _VOTE_FLOOR)
        others = self._boosted_members(task, [plain.logits[held], forest_logits])
        others += self._ordinal_members(task, {"linear": task.encoder})
        rivals = [member.logits[held] for member in (plain, *others)]
        can_judge = len(held) >= _FEWEST_ROWS_TO_JUDGE
        if can_judge and not _adds_to(rivals, [forest_logits], task.labels[held], _LEAST_GAIN):
            return [plain, *others]
        trees, votes = forests.cross_fitted()
        return [
            plain,
            _FittedMember("forest", Votes(trees, 1), np.log(votes + _VOTE_FLOOR)),
            *others,
        ]

    def _boosted_members(self, task: Task, rivals: list[np.ndarray]) -> list[_FittedMember]:
        """Return boosted trees, if their log loss on the first fold beats each rival's logits."""
        features, vectors = tree_inputs(task)
        labels = task.labels
        rows, width = vectors.shape
        if is_sparse(vectors) or rows < _FEWEST_ROWS_TO_BOOST or width > _MOST_COLUMNS_TO_BOOST:
            return []
        first_fold, *other_folds = self.folds(task)
        known, held = first_fold
        trial = boosted_logits(task, features, vectors, [first_fold])
        rival_loss = min(linear.log_loss(rival, labels[held]) for rival in rivals)
        if linear.log_loss(trial, labels[held]) >= rival_loss:
            return []
        logits = np.empty((rows, task.n_classes))
        logits[held] = trial
        logits[known] = boosted_logits(task, features, vectors, other_folds)
        final = Boosted.fit(features, vectors, labels, task.seed)
        return [_FittedMember("gradient boosting", final, logits)]

    def _member(
        self, name: str, task: Task, encoder: Encoder, fitter: linear.Fitter | None = None
    ) -> _FittedMember:
        """Cross-fit a linear member, by default a tuned logistic regression.

        Its weights are the mean of the folds'. A refit on all rows would have larger logits than
        those on which the stack was weighted.
        """
        features, vectors = task.vectors(encoder)
        folds = self.folds(task)
        fitter = fitter or linear.tuned_logistic(self.c, vectors, task.labels, folds)
        weights, logits = linear.cross_fitted(task.labels, vectors, folds, fitter)
        coefficients, intercepts = (np.mean(part, axis=0) for part in zip(*weights, strict=True))
        return _FittedMember(name, Linear(features, coefficients, intercepts), logits)


def _part_of(task: Task, rows: np.ndarray) -> Task:
    return replace(
        task,
        documents=task.documents[rows],
        labels=task.labels[rows],
        groups=None if task.groups is None else task.groups[rows],
        cache=WorkCache(),
    )


def _adds_to(
    rivals: list[np.ndarray], logits: list[np.ndarray], labels: np.ndarray, gain: float
) -> bool:
    """Whether further members' logits remove the part `gain` of a stack's log loss."""

    def stacked_loss(members: list[np.ndarray]) -> float:
        stacked = np.stack(members, axis=1, dtype=float)
        weights, bias = fit_calibration(stacked, labels, np.ones(len(labels)))
        return linear.log_loss(stacked.swapaxes(1, 2) @ weights + bias, labels)

    return stacked_loss(rivals + logits) < (1 - gain) * stacked_loss(rivals)


def _contrast_weighted(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    """Logistic regression on terms scaled by how much their rates differ between classes.

    For two classes this is the log-count ratio of Wang and Manning's NBSVM.
    """
    counts = np.stack([vectors[labels == c].getnnz(axis=0) for c in range(labels.max() + 1)]) + 1.0
    contrast = np.ptp(np.log(counts / counts.sum(axis=1, keepdims=True)), axis=0).astype(np.float32)
    fitted = linear.logistic(vectors @ sparse.diags(contrast), labels, c=10)
    return fitted._replace(coefficients=fitted.coefficients * contrast[:, None])


def _ordinal(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    """Fit a ridge regression of the rank, which gives one direction that all classes teach.

    A class's logit is its centred rank times that regression's prediction.
    """
    from sklearn.linear_model import Ridge

    fitted = Ridge().fit(vectors, labels)
    ranks = np.arange(labels.max() + 1) - labels.max() / 2
    coefficients = np.outer(fitted.coef_, ranks).astype(np.float32)
    return LinearWeights(coefficients, (fitted.intercept_ * ranks).astype(np.float32))


def _naive_bayes(vectors: Documents, labels: np.ndarray) -> LinearWeights:
    """Fit complement naive Bayes, whose scores are linear in the terms."""
    from sklearn.naive_bayes import ComplementNB

    scores = ComplementNB(alpha=0.1).fit(vectors, labels).feature_log_prob_
    centred = (scores - scores.mean(axis=0)).T.astype(np.float32)
    return LinearWeights(np.ascontiguousarray(centred), np.zeros(len(scores), dtype=np.float32))


def _weighted(members: list[_FittedMember], weights: np.ndarray) -> list[Member]:
    """Fold each weight into its member.

    Linear members on the same features are summed into one, so documents are transformed once.
    """
    parts: dict[int, Member] = {}
    for member, weight in zip(members, weights.tolist(), strict=True):
        part = member.part
        if not isinstance(part, Linear):
            parts[id(part)] = replace(part, weight=weight)
            continue
        coefficients = weight * part.coefficients
        intercepts = weight * part.intercepts
        other = parts.get(id(part.features))
        if isinstance(other, Linear):
            coefficients = coefficients + other.coefficients
            intercepts = intercepts + other.intercepts
        parts[id(part.features)] = Linear(part.features, coefficients, intercepts)
    return list(parts.values())


_ABOUT = "Stacks and selects by validation"
METHODS = [Method("auto", "auto", _ABOUT, (Stacking,), Selection, Stacked, on_given=Calibrating)]
