"""What `qbench.estimate` makes of a table's labels: a model, and if they allow it, an audit."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.api.fit import (
    Classes,
    counting_model,
    fitter_of,
    on_descriptions,
)
from qbench.audit.matching import Audit, Checked
from qbench.audit.own_labels import OwnLabels, check_no_slips
from qbench.audit.selection import (
    Selection,
    could_be_by_class,
    find_selection,
    has_equal_counts,
    partitions_of,
    posteriors_differ,
)
from qbench.base.notices import InputError, listed, muted, warn
from qbench.features.blanks import unreported
from qbench.files.classifier_output import answers_in
from qbench.files.dates import Grouping
from qbench.files.labels import FEWEST_ROWS, in_order, number_labels
from qbench.files.options import Asked
from qbench.files.reading import Read, labelled_table
from qbench.files.tables import Frame, column_key
from qbench.model.fitted import Fitted
from qbench.model.fitting import Recipe
from qbench.sampling.samples import generator

# The labelled rows are compared with at most this many others, which add little noise to theirs.
_ROWS_TO_COMPARE = 2000
_AS_TRAINING_ROWS = (
    "So they only train the model, and nothing checks it. To check it, label random rows."
)


class LabelUse(NamedTuple):
    """What is made of a table's labels."""

    fitted: Fitted
    audit: Audit | None  # None if they are no random sample
    said: str  # to the user
    is_doubtful: bool = False  # whether that is a warning


class Trainer(NamedTuple):
    """Fits models to one partly labelled table."""

    recipe: Recipe
    own: OwnLabels
    title: str
    classes: Classes

    def as_fit_does(self) -> Fitted:
        """Return a model whose intervals come from its own validation."""
        asked = self.own.asked.with_groups()
        if self.classes:
            return self._described(self.own.table, asked)
        read = self._read(self.own.rows, asked)
        fitted = self._fit(read, asked)
        if asked.prediction and read.columns and read.table is not None:
            # An answer that no labelled row has then widens the intervals.
            return replace(fitted, columns=read.columns.fitted_to(read.table, self.title))
        return fitted

    def without_labels(self) -> Fitted:
        """Return the model that the classes' descriptions give, or the classifier's own output."""
        table, asked = self.own.table, self.own.asked
        if self.classes:
            return self._described(table.assign(**{str(asked.label): None}), asked)
        if not asked.brings_classifier:
            raise InputError(
                f"No row has a label under {asked.label!r}. Label some random rows; or give "
                "--prediction-column, --score-columns or --class, for shares that nothing checks."
            )
        spelled = self.own.cells.groupby(self.own.keys).first()
        known = list(spelled[in_order(list(spelled.index))])
        return counting_model(self.recipe, table, self.title, asked, known)

    def cross_fitted(self) -> tuple[Fitted, np.ndarray | None]:
        """Return a model to audit, and the labelled rows' posteriors from fits without them.

        Those are None if the model has seen no label, and zeros if its method has no such fits,
        which leaves the labels to stand alone.
        """
        own = self.own
        if self.classes or (own.asked.brings_classifier and self._is_untrainable()):
            fitted = self.without_labels()
            if fitted.numbered(own.cells)[1].mean() < 0.5:  # or the labels have other names
                return fitted, None
            return self._with_no_posteriors(self.as_fit_does())
        # If too few classes would be left, all go to the fit, whose refusal counts their rows.
        is_trained_on = ~own.is_too_rare | self._is_untrainable()
        read = self._read(own.rows[is_trained_on], own.asked)
        # Folds are runs of neighbours, or whole groups, so that validation meets drift. But these
        # posteriors must be like those of the other rows, whose neighbours the model has seen.
        order = generator(self.recipe.seed, "own labels").permutation(read.documents.shape[0])
        read = read.take(order)
        if not own.asked.separator:
            number_labels(read.labels, own.asked.order)  # which warns of spellings that it merges
        # The fit would warn that its estimates say little, but the audit holds for any model.
        with muted():
            fitted = self._fit(read, own.asked)

        assert read.table is not None
        validation = fitted.model.validation
        posteriors = self.posteriors(fitted, own.rows)
        if posteriors is None or validation is None or len(validation.labels) < len(order):
            return self._with_no_posteriors(fitted)
        posteriors[own.cells.index.get_indexer(read.table.index)] = validation.rows
        return fitted, posteriors

    def posteriors(self, fitted: Fitted, rows: np.ndarray) -> np.ndarray | None:
        assert fitted.columns is not None
        with muted(), unreported():  # reading all rows will say what is odd in them
            documents = fitted.columns.documents(self.own.table.iloc[rows], self.title)
            found = fitted.posteriors(fitted.encode(documents))
        return None if found is None else found.astype(float)

    def _with_no_posteriors(self, fitted: Fitted) -> tuple[Fitted, np.ndarray]:
        # Each of several labels is audited as one of two classes.
        n_classes = 2 if self.own.asked.separator else len(fitted.classes)
        return fitted, np.zeros((len(self.own.rows), n_classes))

    def _is_untrainable(self) -> bool:
        """Scores need labels of all their classes, and any other model those of two."""
        own = self.own
        n_common = own.keys[~own.is_too_rare].nunique()
        return n_common < max(2, len(own.asked.scores))

    def _read(self, rows: np.ndarray, asked: Asked) -> Read:
        table = self.own.table.iloc[rows]
        return labelled_table(table, f"The labelled part of {self.title}", asked, None)

    def _fit(self, read: Read, asked: Asked) -> Fitted:
        return replace(fitter_of(read, asked)(self.recipe, read.documents), columns=read.columns)

    def _described(self, table: pd.DataFrame, asked: Asked) -> Fitted:
        return on_descriptions(self.recipe, [Frame(table, self.title)], asked, self.classes)


def use_labels(trainer: Trainer, by: Sequence[Grouping], chosen_by: list[str]) -> LabelUse:
    """Let the labels audit the model if they look like a random sample, within strata or not."""
    own = trainer.own
    asked = own.asked
    if not len(own.rows):
        return LabelUse(trainer.without_labels(), None, "No row has a label.")
    if not trainer.classes:
        check_no_slips(own, trainer.title)
    guides = list(dict.fromkeys([*chosen_by, *own.guides]))
    partitions = partitions_of(own.table, guides, own.rows, by, asked.day_first)
    selection = find_selection(own.rows, len(own.table), partitions, chosen_by)
    chances = selection.chances()
    uneven = _unevenness(selection)

    def as_training_rows(cause: str) -> LabelUse:
        return LabelUse(
            trainer.as_fit_does(), None, f"{cause}. {_AS_TRAINING_ROWS}", is_doubtful=True
        )

    outputs = [*asked.scores, *filter(None, [asked.prediction])]
    if _keys(selection.columns) & _keys(outputs):
        if not chances.had_chance.all():
            return as_training_rows(f"{uneven}, and {_unreached(selection)} are like none of them")
        if has_equal_counts(own.keys.to_numpy()) and not chosen_by:
            return as_training_rows(f"{uneven}, and every class has the same number of them")

    fitted, posteriors = trainer.cross_fitted()
    if not asked.brings_classifier and _look_unlike_the_rest(
        trainer, fitted, posteriors, selection
    ):
        return as_training_rows(
            f"The {len(own.rows):,} labelled rows differ from the rest in a way that no column "
            "explains"
        )
    numbers, new_classes = _numbered(own, fitted)
    may_be_by_class = not chosen_by and _may_be_by_class(own, fitted, selection)
    if may_be_by_class and new_classes:  # of which the model could say nothing
        return as_training_rows(f"{uneven}, and may have been chosen by their class")

    said = _audit_in_words(own, selection, may_be_by_class)
    is_doubtful = may_be_by_class or not chances.had_chance.all()
    checked = Checked(own.rows, numbers, chances, new_classes, posteriors, may_be_by_class)
    return LabelUse(fitted, Audit(checked, pd.Series(numbers, own.rows)), said, is_doubtful)


def _audit_in_words(own: OwnLabels, selection: Selection, may_be_by_class: bool) -> str:
    if len(own.rows) == len(own.table):
        return f"Every row has a label under {own.asked.label!r}, so the shares are counted."
    if not selection.columns:
        said = f"The {len(own.rows):,} labelled rows look like a random sample, and count as one."
        if np.ptp(own.rows) < len(own.table) / 2:
            said += " They stand together in the file, so that holds only if its order is random."
        return said
    said = f"{_unevenness(selection)}, and are weighted for that."
    if not selection.chances().had_chance.all():
        said += f" {_unreached(selection)} are like none of them, and get the model's estimate."
    if may_be_by_class:
        said += (
            " The labelled rows may have been chosen by their class, so the intervals are wider. "
            "If they were drawn by columns alone, name those with --chosen-by."
        )
    return said


def _unevenness(selection: Selection) -> str:
    columns = listed(selection.columns)
    return f"The {len(selection.rows):,} labelled rows are spread unevenly over {columns}"


def _unreached(selection: Selection) -> str:
    return f"{np.count_nonzero(~selection.chances().had_chance):,} rows"


def _numbered(own: OwnLabels, fitted: Fitted) -> tuple[np.ndarray, tuple[str, ...]]:
    """Return the labels' numbers, and the names of the classes that the model does not know."""
    is_unknown = fitted.numbered(own.cells)[0] < 0
    if own.asked.separator and is_unknown.any():
        unread = listed(own.cells[is_unknown].astype(str).unique(), 3)
        raise InputError(f"The labels {unread} are not understood. Write {fitted.answers}.")
    spelled = own.cells[is_unknown].groupby(own.keys[is_unknown]).first()
    new_classes = tuple(key if key.isdecimal() else str(name) for key, name in spelled.items())
    if new_classes:
        warn(f"The model does not know {listed(new_classes)}, so the labels alone give that share.")
    numbers, _ = fitted.with_classes(new_classes).numbered(own.cells)
    return numbers, new_classes


def _may_be_by_class(own: OwnLabels, fitted: Fitted, selection: Selection) -> bool:
    """A choice by class shows in the columns that the model reads, as a choice by those does."""
    assert fitted.columns is not None
    if not _keys(selection.sure_columns) & _keys(fitted.columns.names):
        return False
    if own.asked.brings_classifier and has_equal_counts(answers_in(own.table, own.asked)[own.rows]):
        return False
    return could_be_by_class(selection, own.keys.to_numpy())


def _look_unlike_the_rest(
    trainer: Trainer, fitted: Fitted, posteriors: np.ndarray | None, selection: Selection
) -> bool:
    """Compare what the model sees in the labelled rows, and in those that they would stand for."""
    chances = selection.chances()
    others = np.setdiff1d(np.flatnonzero(chances.had_chance), selection.rows)
    if posteriors is None:
        posteriors = trainer.posteriors(fitted, selection.rows)
    if posteriors is None or not posteriors.any() or len(others) < FEWEST_ROWS:
        return False
    others = generator(fitted.seed, "rows to compare").permutation(others)[:_ROWS_TO_COMPARE]
    of_others = trainer.posteriors(fitted, others)
    assert of_others is not None
    return posteriors_differ(posteriors, chances.stands_for - 1, of_others)


def _keys(names: Sequence[str]) -> set[str]:
    return set(map(column_key, names))
