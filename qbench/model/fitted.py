"""A method fitted to a user's data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from qbench.base.documents import Documents, are_image_files, is_mixed, kind_of
from qbench.base.notices import InputError, listed, muted, warn
from qbench.base.storable import storable
from qbench.features.pixels import Pixels
from qbench.features.sharing import sharing
from qbench.files.columns import Columns
from qbench.files.gaps import (
    check_decisive_columns_vary,
    check_not_another_text,
    check_not_renamed,
    gaps_in,
)
from qbench.files.labels import label_key, one_label_a_row
from qbench.files.values import BLANKS
from qbench.methods.classifiers.given import Answers, CalibratedPosteriors, GivenPosteriors
from qbench.methods.contracts import EncodedRows, Prediction, Rows, Shares
from qbench.methods.pipeline import Pipeline
from qbench.methods.settings import Settings
from qbench.model.model_file import read_model
from qbench.model.profile import Profile, Unfamiliar, most_unfamiliar, of_unlabelled_classes
from qbench.model.trained import Trained
from qbench.nets.pictures import ImageEncoder
from qbench.sampling.samples import Batch, Samples, gathered
from qbench.uncertainty.choosing import errors_of
from qbench.uncertainty.drift import allowing_for

T = TypeVar("T")

UNCHECKED = (
    "These shares count the model's own answers, and no label has checked them. For "
    "intervals, label rows from `qbench pick` and give --audit."
)
GUESS = "On held-out data this model was no better than guessing, so its shares are a guess."


@storable("fitted")
@dataclass(frozen=True)
class Fitted:
    """All that a model file holds."""

    method: str
    encoder: str | None
    settings: Settings
    seed: int
    classes: list[Any]
    document_shape: tuple[int, ...]  # empty for text and image files
    model: Pipeline
    profile: Profile | None  # None for a user's own posteriors
    columns: Columns | None = None  # where the documents stood, if they came from a table
    on_fewer_columns: list["Fitted"] = field(default_factory=list)
    trained: Trained | None = None  # None for a user's own posteriors, and in older files
    descriptions: list[str] = field(default_factory=list)  # of the classes, if they were given
    lacking: list[str] = field(default_factory=list)  # the columns for want of which it serves
    white: float = 255.0  # the value of white in the training images, if they were arrays

    @property
    def is_unchecked(self) -> bool:
        is_given = takes_scores(self.model) or isinstance(self.model.representation, Answers)
        return (bool(self.descriptions) or is_given) and self.model.validation is None

    def with_classes(self, new_classes: Sequence[str]) -> "Fitted":
        """Return the model with further classes, to which it gives no row and no share."""
        return replace(self, classes=[*self.classes, *new_classes]) if new_classes else self

    def padded(self, by_class: np.ndarray) -> np.ndarray:
        """Give the classes that `with_classes` added a column of zeros: (n, classes)."""
        n_added = len(self.classes) - by_class.shape[1]
        return np.pad(by_class, ((0, 0), (0, n_added))) if n_added else by_class

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == 2

    @property
    def answers(self) -> str:
        """What a person may write as a row's label."""
        return listed(self.classes, 20)

    def numbered(self, answers: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """Each answer's number, or -1; and whether it is neither blank nor understood."""
        answers = one_label_a_row(answers, self.classes).astype(object)
        keys, classes = answers.map(label_key), list(map(label_key, self.classes))
        labels = pd.Index(classes).get_indexer(keys.where(keys.isin(classes), keys.str.lstrip("'")))
        return labels, (labels < 0) & ~keys.isin(BLANKS).to_numpy()

    def posteriors(self, rows: EncodedRows) -> Rows | None:
        return self.padded(rows.posteriors) if self.model.gives_posteriors else None

    @property
    def class_array(self) -> np.ndarray:
        """NumPy would turn numbers that stand beside texts into texts."""
        are_alike = len({isinstance(name, str) for name in self.classes}) == 1
        return np.array(self.classes, None if are_alike else object)

    def serving(
        self, table: pd.DataFrame | None, text: str | None = None, spoken_for: Sequence[str] = ()
    ) -> "Fitted":
        """Return itself, or its fit to fewer columns where the new documents lack some.

        Args:
            table: the first rows of the new data; None for documents that stand in no table.
            text: what the table calls the text, if the user has said so.
            spoken_for: columns of the table that have another role, such as the groups'.
        """
        if self.columns is None:
            return self
        header = pd.DataFrame(columns=self.columns.texts) if table is None else table
        columns = self.columns.with_text(text)
        if not (missing := columns.missing_from(header)) or text in missing:
            return self
        if columns.names == columns.texts[:1]:  # any one column of texts serves such a model
            check_not_another_text(columns, header)
        elif not columns.image:
            check_not_renamed(columns, header, spoken_for)
        for other in self.on_fewer_columns:
            if other.columns and not other.columns.with_text(text).missing_from(header):
                other = replace(other, lacking=missing)
                warn(other.lacking_in_words)
                return other
        return self

    @property
    def lacking_in_words(self) -> str:
        assert self.columns is not None
        return (
            f"The new data lacks {listed(self.lacking)}, so the estimates come from a weaker fit, "
            f"to {listed(self.columns.names)} alone."
        )

    def gaps(self, documents: Documents) -> sparse.csr_array:
        """Mark the cells of new documents that the model cannot read: (rows, columns)."""
        check_decisive_columns_vary(documents, self.columns)
        return gaps_in(documents, self.columns)

    def encode(self, documents: Documents) -> EncodedRows:
        return self.model.encode(self.as_input(documents))

    def as_input(self, documents: Documents) -> Documents:
        """Return new documents in the form of the training's, or refuse them."""
        if self.columns and self.columns.is_mixed and not is_mixed(documents):
            raise InputError(
                f"The model needs a table with the columns {listed(self.columns.names)}."
            )
        return self._as_in_training(documents)

    @property
    def reads_images(self) -> bool:
        return isinstance(self.model.view, ImageEncoder | Pixels) or len(self.document_shape) > 1

    def _as_in_training(self, documents: Documents) -> Documents:
        if self.reads_images and kind_of(documents) == "images" and self.model.view:
            return documents
        if self.reads_images and are_image_files(documents):
            return Pixels(self.document_shape).transform(documents) * (self.white / 255)
        wanted = _described(self.document_shape, self.reads_images)
        if wanted != (given := _described(documents.shape[1:], are_image_files(documents))):
            raise InputError(f"The model was fitted on {wanted}, but was given {given}.")
        return self.columns.filled(documents) if self.columns else documents

    def predict(
        self, rows: EncodedRows, batches: Sequence[Batch], totals: np.ndarray | None = None
    ) -> Prediction:
        """Estimate the real groups of one call together: their shares, and their drift.

        Args:
            totals: each group's total survey weight, if the rows have weights (groups,).
        """
        if totals is None:
            totals = gathered(lambda samples: samples.totals, batches)
        prediction = self.model.predict(rows, batches, totals)
        if not np.isfinite(prediction.shares).all():
            raise InputError("The model overflows on these documents. Check their units.")
        return prediction

    def shares(self, rows: EncodedRows, sample: Samples) -> Shares:
        """Return the shares of one sample: (classes,)."""
        return self.predict(rows, [(np.arange(1), sample)]).shares[0]

    def interval(self, rows: EncodedRows, sample: Samples, level: float) -> np.ndarray:
        """Return one sample's shares, lower bounds and upper bounds: (3, classes)."""
        shares, drift = self.predict(rows, [(np.arange(1), sample)])
        errors = errors_of(self.model, self.seed)
        if errors is None:
            raise InputError(f"{self.method} has no held-out rows or bags, so no intervals.")
        sizes = sample.sizes.round().astype(int)
        lower, upper = allowing_for(drift, errors).intervals(shares, sizes, level)
        return np.vstack([shares, lower, upper])

    @property
    def is_guess(self) -> bool:
        return self.model.is_guess

    def encode_and_measure(
        self, documents: Documents, table: pd.DataFrame | None
    ) -> tuple[EncodedRows, np.ndarray]:
        """Return the encoded rows, and what `unfamiliar` reads of each: (rows, measures).

        Args:
            documents: the new rows.
            table: the same rows as they were given, if they stand in a table.
        """
        with sharing():  # so that a text is embedded once
            rows = self.encode(documents)
            measured = self._measure(documents, rows)
        if self.columns and self.columns.scores_unlabelled_classes:
            leads = np.full(len(measured), -1.0)
            if table is not None:
                leads = self.columns.leads_of_unlabelled_classes(table, "The new data")
            measured = np.column_stack([measured, leads])
        return rows, measured.astype(np.float32)

    def _measure(self, documents: Documents, rows: EncodedRows) -> np.ndarray:
        if self._profile is None:
            return np.empty((len(rows.posteriors), 0))
        if takes_scores(self.model):
            return self._profile.measure(rows.posteriors, rows.posteriors)
        profiled = as_profiled(self._as_in_training(documents), self.model)
        return self._profile.measure(profiled, rows.posteriors)

    def unfamiliar(self, measured: np.ndarray, weights: np.ndarray) -> Unfamiliar | None:
        """Return those of one sample's rows that are like no training class, if it shows any."""
        found = [self._profile.unfamiliar(measured, weights) if self._profile else None]
        if self.columns and self.columns.scores_unlabelled_classes and self.model.validation:
            usual = self.columns.unlabelled_lead_share
            n_rows = len(self.model.validation.labels)
            found.append(of_unlabelled_classes(measured[:, -1], weights, usual, n_rows))
        return most_unfamiliar(found)

    @cached_property
    def _profile(self) -> Profile | None:
        """A model keeps all of a user's scores for validation, so their profile is not stored."""
        if takes_scores(self.model) and self.model.validation:
            return Profile.of_scores(self.model.validation)
        return self.profile

    def labels(self, rows: EncodedRows) -> np.ndarray:
        if (numbers := self.model.label(rows)) is None:
            raise InputError(f"{self.method} estimates shares without labelling documents.")
        return self.class_array[numbers]


def _described(shape: tuple[int, ...], are_images: bool) -> str:
    return f"rows of shape {shape}" if shape else "images" if are_images else "text"


def takes_scores(model: Pipeline) -> bool:
    """Whether its documents are the posteriors of a user's own classifier."""
    return isinstance(model.representation, GivenPosteriors | CalibratedPosteriors)


def parts_within(part: object, kind: type[T] | tuple[type[T], ...]) -> Iterator[T]:
    """Yield a model's parts of this kind."""
    if isinstance(part, kind):
        yield part
    elif isinstance(part, Fitted):  # the profile's scaling is of the columns as they were given
        yield from parts_within([part.profile, part.model], kind)
    elif isinstance(part, list) and part and isinstance(part[0], str):
        return  # a vocabulary, which is long
    elif is_dataclass(part) or isinstance(part, list):
        inner = part if isinstance(part, list) else [getattr(part, f.name) for f in fields(part)]
        yield from (found for each in inner for found in parts_within(each, kind))


def as_profiled(documents: Documents, model: Pipeline) -> Documents:
    """Images are compared by what the model sees of them."""
    if model.view is None or kind_of(documents) != "images":
        return documents
    with muted():
        return model.view.transform(documents)


def read_fitted(path: Path) -> Fitted:
    fitted = read_model(path)
    if not isinstance(fitted, Fitted):
        raise InputError(f"{path} is not a qbench model.")
    return fitted
