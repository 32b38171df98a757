"""A method and a user's choices for it, fitted to labelled rows, class descriptions or bags."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from qbench.base.arrow import as_pandas
from qbench.base.documents import Documents, is_mixed
from qbench.base.notices import InputError, listed, listening, muted, note, tell, warn
from qbench.base.threads import one_thread
from qbench.data.dataset import GivenSamples
from qbench.features.blanks import unreported
from qbench.files.labels import FEWEST_ROWS, check_class_sizes, label_key, number_labels, order_of
from qbench.files.shares import check_shares
from qbench.methods import fitting, registry
from qbench.methods.aggregators.counting import Cc, Count, Pcc
from qbench.methods.classifiers.given import Answers, GivenPosteriors
from qbench.methods.classifiers.linear import Linear
from qbench.methods.classifiers.pretrained import MayEmbed, described_rows, from_descriptions
from qbench.methods.contracts import Learned, Validation
from qbench.methods.method import GIVEN, Method
from qbench.methods.pipeline import Pipeline, calibrate
from qbench.methods.plugins.loading import load_plugins
from qbench.methods.tasks import BagTask, OnEpoch, Task, Training, WorkCache
from qbench.methods.tuning import Grid, applying, checked_grid
from qbench.model.fitted import GUESS, Fitted, as_profiled, parts_within, takes_scores
from qbench.model.profile import Profile, Yardstick
from qbench.model.trained import Trained
from qbench.nets.sentences import SentenceEncoder

_MOST_ROWS_TO_LABEL = 10_000  # for the profile of a model that learned without labels


@dataclass(frozen=True)
class Recipe:
    """A method and the user's choices for it, checked as far as they can be without data."""

    method: Method
    encoder: str | None
    seed: int
    preset: str | None
    chosen: Mapping[str, object]
    tune: Grid = field(default_factory=dict)
    development: GivenSamples | None = None
    on_epoch: OnEpoch = Training.on_epoch

    @classmethod
    def of(
        cls,
        name: str,
        encoder: str | None,
        seed: int,
        preset: str | None,
        chosen: Mapping[str, object],
        tune: Grid | None = None,
    ) -> "Recipe":
        load_plugins()
        method = registry.method_named(name)
        registry.check_choices([encoder], preset)
        possible = [encoder] if encoder in method.encoders else method.encoders or [None]
        accepted = (name for each in possible for name in method.parts(each, chosen).settings)
        grid = checked_grid({} if tune is None else tune, chosen)
        registry.check_setting_names([*chosen, *grid], accepted)
        if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**31 - 2:
            raise InputError(f"The seed must be a whole number from 0 to 2 billion, not {seed!r}.")
        if encoder not in (None, method.features.name) and not method.encoders:
            note(f"{method.name} makes its own features, so the encoder {encoder} is not used.")
        return cls(method, encoder, int(seed), preset, chosen, grid)

    def fit(self, task: Task | BagTask, classes: list[Any], holds_bags_out: bool = False) -> Fitted:
        """Choose the encoder, fit the method, and record what a model file must know of its data.

        Args:
            task: from `labelled_task`, `task` or `bag_task`.
            classes: the class of each class number.
            holds_bags_out: whether a method that learns from bags is to give intervals.
        """
        self.method.check_classes(len(classes))
        documents = task.documents
        encoder = self.method.encoder_for(documents, self.encoder, self.preset)
        parts = self.method.parts(encoder, self.chosen, self.preset)
        registry.check_setting_names([*self.chosen, *self.tune], parts.settings)
        model = fitting.fit(parts, task, applying(self.tune, parts), holds_bags_out=holds_bags_out)
        if model.is_guess and self.method.family != "guess":
            warn(GUESS)

        if isinstance(task, Task):
            labels = task.labels
            groups = None if self.method.from_bags else task.groups
            trained = Trained.of(documents, labels, task.groups)
        else:
            labels = np.zeros_like(task.bag_of_row)
            groups = None
            trained = Trained.of(documents, None, task.bag_of_row)
        return Fitted(
            method=self.method.name,
            encoder=encoder,
            settings=parts.settings | model.tuned,
            seed=self.seed,
            classes=classes,
            document_shape=tuple(documents.shape[1:]),
            model=model,
            profile=None if takes_scores(model) else _profile(model, task, labels, groups),
            trained=trained,
            white=_white_in(documents),
        )

    def labelled_task(
        self,
        documents: Documents,
        names: Any,
        groups: np.ndarray | None = None,
        order: Sequence[str] = (),
    ) -> tuple[Task, list[Any]]:
        """Number a user's labels, and leave out rows with none. Return the task and its classes."""
        order = order_of(names, order)
        classes, labels, kept = number_labels(names, order)
        if groups is not None:
            _check_lengths(documents, groups, "groups")
        _check_lengths(documents, kept, "labels")
        check_class_sizes(labels, classes)
        groups = None if groups is None else groups[kept]
        return self.task(documents[np.flatnonzero(kept)], labels, groups, bool(order)), classes

    def task(
        self, documents: Documents, labels: np.ndarray, groups: np.ndarray | None, ordered: bool
    ) -> Task:
        """Return the task for labels that are class numbers, of which each must have a row."""
        return Task(
            groups=groups,
            ordered=ordered,
            documents=documents,
            labels=labels,
            n_classes=int(labels.max()) + 1,
            seed=self.seed,
            on_epoch=self.on_epoch,
            development=self.development,
        )

    def bag_task(self, documents: Documents, bag_of_row: np.ndarray, shares: np.ndarray) -> BagTask:
        """Return the task for bags as `numbered_bags` gives them."""
        if not self.method.from_bags:
            raise InputError(f"{self.method.name} needs labels. To learn from bags, use llp-auto.")
        _check_lengths(documents, bag_of_row, "bag ids")
        if len(bag_of_row) < 2:
            raise InputError("Learning from bags needs two or more documents.")
        return BagTask(
            documents=documents,
            bag_of_row=bag_of_row,
            shares=shares,
            n_classes=shares.shape[1],
            seed=self.seed,
            on_epoch=self.on_epoch,
        )


def _profile(
    model: Pipeline, task: Training, labels: np.ndarray, groups: np.ndarray | None
) -> Profile:
    """Describe the training rows for the check of unfamiliar ones.

    Args:
        labels: class numbers. All are 0 if the rows have none, and the model's answers then serve.
        groups: the rows' real groups, if they have any.
    """
    validation = model.validation
    posteriors = None
    if validation is None and model.gives_posteriors:
        some = np.arange(0, len(labels), 1 + len(labels) // _MOST_ROWS_TO_LABEL)
        with muted(), unreported():
            rows = model.encode(task.documents[some]).posteriors
        labels = np.unique(rows.argmax(axis=1), return_inverse=True)[1]
        validation = Validation.of(rows, labels)
        task = replace(task, documents=task.documents[some], cache=WorkCache())
    elif validation and model.gives_posteriors and len(validation.labels) == len(labels):
        posteriors = validation.rows
    if validation is None or validation.groups is None:
        groups = None

    def fit_yardstick() -> Yardstick:
        encoder = next(parts_within(model.representation, SentenceEncoder), None)
        documents = as_profiled(task.documents, model)
        return Yardstick.fit(documents, labels, groups, encoder, task.seed)

    yardstick = task.cache.label_free.once(Yardstick, fit_yardstick)
    return Profile.fit(yardstick, labels, validation, posteriors)


def _white_in(documents: Documents) -> float:
    """Return the value of white in arrays of images, to which image files must be scaled."""
    brightest = documents.max() if documents.ndim > 2 else 255
    return 1.0 if brightest <= 1 else 255.0 if brightest <= 255 else 65535.0


def _check_lengths(documents: Documents, values: np.ndarray, what: str) -> None:
    if documents.shape[0] != len(values):
        raise InputError(f"There are {documents.shape[0]:,} documents but {len(values):,} {what}.")


def fit_unchecked(recipe: Recipe, documents: Documents, classes: list[Any]) -> Fitted:
    """Return a model that counts the answers of a user's classifier, for want of labels.

    Args:
        documents: that classifier's scores or answers.
    """
    explanation = "It counts the answers of your classifier."
    if is_mixed(documents):
        # A known answer is certain, so the mean posterior counts it, and spreads the blank ones.
        answers = Answers.at_face_value(documents, list(map(label_key, classes)))
        model = Pipeline(answers, True, None, [Pcc()], [Count(False, None)], explanation)
    else:
        model = Pipeline(GivenPosteriors(), True, None, [Cc()], [Count(True, None)], explanation)
    return Fitted(
        method=recipe.method.name,
        encoder=GIVEN,
        settings=recipe.method.parts(GIVEN, recipe.chosen, recipe.preset).settings,
        seed=recipe.seed,
        classes=classes,
        document_shape=tuple(documents.shape[1:]),
        model=model,
        profile=None,
    )


# With fewer, a correction adds more noise than it takes bias from good descriptions.
_ROWS_A_CLASS_TO_CORRECT = 40


def fit_described(
    recipe: Recipe,
    texts: np.ndarray,
    described: Mapping[object, str],
    labels: np.ndarray,
    groups: np.ndarray | None,
    ordered: bool,
) -> Fitted:
    """`labels` are class numbers, or -1. As they grow, they guide the descriptions' classifier,
    then check it, and at last train `auto`, with that classifier as a member of the stack."""
    parts, classes = recipe.method.parts(None, recipe.chosen, recipe.preset), list(described)
    assert isinstance(parts.learner, MayEmbed)
    kept, descriptions = np.flatnonzero(labels >= 0), list(described.values())
    can_check = np.bincount(labels[kept], minlength=len(classes)).min() >= FEWEST_ROWS
    if not can_check and (recipe.tune or ordered):
        raise InputError(f"--tune and --ordered need {FEWEST_ROWS} labelled rows of each class.")
    if not can_check and len(kept):
        warn(f"Some class has under {FEWEST_ROWS} labelled rows, too few to check the model by.")
    guides = np.full_like(labels, -1) if can_check else labels
    with one_thread("blas"):
        found = from_descriptions(parts.learner.frozen, descriptions, texts, guides, recipe.seed)
    classifier, held = Linear(*found), None
    if can_check:
        held = replace(Validation.of(classifier.encode(texts[kept]), labels[kept]), ordered=ordered)
        task = recipe.task(
            texts[kept], held.labels, None if groups is None else groups[kept], ordered
        )
        heard: list[tuple[str, str]] = []
        with listening(lambda *said: heard.append(said)):
            stacked = recipe.fit(replace(task, described=found), classes)
        if recipe.tune or _is_better(stacked.model.validation, held):
            for said in heard:
                tell(*said)
            return replace(stacked, descriptions=descriptions)
        note(f"The {len(kept):,} labels give the intervals, and are too few to improve the model.")
    explanation = "It counts the answers of a classifier made from the classes' descriptions."
    model = calibrate(Learned(classifier, held, explanation), Cc(), True, recipe.seed)
    embedded = texts[np.sort(described_rows(texts, guides, recipe.seed))]
    unlabelled = Training(documents=embedded, n_classes=len(classes), seed=recipe.seed)
    profile = _profile(
        replace(model, validation=None), unlabelled, np.zeros(len(embedded), int), None
    )
    fields = recipe.method.name, None, parts.settings, recipe.seed, classes, (), model, profile
    trained = Trained.of(texts[kept], labels[kept], None) if len(kept) else None
    if trained:
        trained = replace(trained, class_rows=np.bincount(labels[kept], minlength=len(classes)))
    return Fitted(*fields, trained=trained, descriptions=descriptions)


def _is_better(stacked: Validation | None, described: Validation) -> bool:
    """With few labels, only if it is right more often by two standard errors (McNemar's test)."""
    assert stacked is not None
    ours, theirs = (v.rows.argmax(axis=1) == v.labels for v in (stacked, described))
    is_enough = len(ours) >= _ROWS_A_CLASS_TO_CORRECT * stacked.n_classes
    return is_enough or ours.sum() - theirs.sum() > 2 * np.sqrt((ours != theirs).sum())


def numbered_bags(bag_ids: Any, shares: Any) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    """(each row's bag number, each bag's shares, the classes)."""
    ids = np.asarray(list(as_pandas(bag_ids)), dtype=object)
    codes, names = pd.factorize(ids, use_na_sentinel=False)
    keys = list(map(label_key, names))
    table = _rescaled(_as_table(_indexed(shares, keys)))
    check_shares(table, "bag")
    if "" in keys:
        raise InputError(f"Row {np.argmax(codes == keys.index(''))} (counting from 0) has no bag.")
    place = table.index.map(label_key).get_indexer(keys)
    if (place < 0).any():
        raise InputError(
            f"There are no shares for bag {listed(names[place < 0])}. Add them, or drop those rows."
        )
    used, bag_of_row = np.unique(place[codes], return_inverse=True)
    if len(used) < len(table):
        warn(f"Bags with shares but no documents are ignored: {listed(table.index.delete(used))}.")
    values = table.to_numpy(dtype=float)[used]
    if not values.any(axis=0).all():
        raise InputError(
            f"Class {listed(table.columns[~values.any(axis=0)])} is in no bag. Drop it."
        )
    if np.ptp(values, axis=0).max() < 1e-9:
        raise InputError(
            "All bags have the same shares, so nothing tells the classes apart. Add bags with "
            "other shares."
        )
    return bag_of_row, values / values.sum(axis=1, keepdims=True), list(table.columns)


def _indexed(shares: Any, bags: list[str]) -> Any:
    """A polars or Arrow table has no index, so one of its columns may name the bags."""
    table = as_pandas(shares)
    if table is shares or not isinstance(table, pd.DataFrame):
        return table
    for name, column in table.items():
        is_text = not pd.api.types.is_numeric_dtype(column)
        if is_text or (column.dtype.kind in "iu" and set(bags) <= set(map(label_key, column))):
            return table.set_index(name)
    return table


def _rescaled(table: pd.DataFrame) -> pd.DataFrame:
    """Shares may be percentages, and rounded to two digits."""
    sums = table.sum(axis=1, skipna=False)
    slack = min(0.005 * table.shape[1], 0.05) + 1e-9
    whole = 100 if sums.median() > 50 else 1
    return table.div(sums.where((sums / whole - 1).abs() <= slack, whole), axis=0)


def _as_table(shares: Any) -> pd.DataFrame:
    """One row a bag. A single column is the share of the second of two classes."""
    try:
        if isinstance(shares, Mapping):
            table = pd.DataFrame(list(shares.values()), index=list(shares))
            if all(isinstance(row, Mapping) for row in shares.values()):
                table = table.fillna(0)
        else:
            table = pd.DataFrame(shares)
        table = table.astype(float)
    except (TypeError, ValueError):
        raise InputError(
            "Shares must be numbers: a mapping, table or array with one row a bag."
        ) from None
    if table.empty:
        raise InputError("No shares were given.")
    if table.shape[1] == 1:
        return pd.DataFrame({0: 1 - table.iloc[:, 0], 1: table.iloc[:, 0]})
    return table
