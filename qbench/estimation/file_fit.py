"""Fit to a user's file, and work out the error to expect."""

import shlex
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from qbench.base.documents import Documents
from qbench.base.notices import InputError, muted, note
from qbench.data.lequa import given_samples
from qbench.estimation.bag_shares import numbered_bags
from qbench.estimation.fitted import Fitted, Recipe
from qbench.files.giveaways import warn_of_share_copies
from qbench.files.labels import number_labels, order_of
from qbench.files.reading import Read, read_bagged, read_labelled
from qbench.files.roles import Asked
from qbench.files.shares import read_shares
from qbench.files.sources import task_folder
from qbench.methods.method import GIVEN
from qbench.methods.tasks import OnEpoch
from qbench.uncertainty.choosing import errors_of

# The error is measured after the model is saved, so that stopping there loses nothing.
Outcome = tuple[Fitted, Callable[[], str]]


def fit_labelled_file(
    recipe: Recipe, paths: list[Path], asked: Asked, on_epoch: OnEpoch
) -> Outcome:
    if recipe.method.from_bags:
        raise InputError(f"{recipe.method.name} learns from bags. Give --bag-column and --shares.")
    if asked.brings_classifier:
        recipe = replace(recipe, encoder=GIVEN)
    read = read_labelled(paths, asked)
    if recipe.tune and (folder := task_folder(paths[0])).is_dir():
        with muted():
            classes = number_labels(read.labels, order_of(read.labels, asked.order))[0]
        recipe = replace(recipe, development=given_samples(folder, "dev", read, tuple(classes)))
    if read.groups is None:
        note(
            "With no groups, qbench assumes that only the shares shift. "
            f"--group-column {shlex.quote(read.possible_grouping() or 'COLUMN')} would "
            "validate on real groups, such as months or topics."
        )
    fitted = _on_columns(
        recipe, read, lambda how, own: how.fit(own, read.labels, read.groups, asked.order, on_epoch)
    )
    return fitted, partial(_expectation, fitted)


def fit_bagged_file(
    recipe: Recipe, paths: list[Path], asked: Asked, bag: str, shares: Path, on_epoch: OnEpoch
) -> Outcome:
    read = read_bagged(paths, asked, bag)
    bags = numbered_bags(read.labels, read_shares(shares, bag, asked.encoding))
    assert read.columns is not None
    warn_of_share_copies(read.columns, read.documents, *bags[:2])
    fitted = _on_columns(recipe, read, lambda how, own: how.fit_bags(own, *bags, on_epoch))
    return fitted, partial(_expectation, fitted)


def _on_columns(recipe: Recipe, read: Read, fit: Callable[[Recipe, Documents], Fitted]) -> Fitted:
    """Labelled files often have columns that new ones lack, so the plain parts are fitted too."""
    whole, fewer = fit(recipe, read.documents), []
    for part in read.columns.plain_parts() if read.columns else ():
        if part.text and whole.model.view:  # it reads only the text as it is
            fewer.append(replace(whole, model=replace(whole.model, view=None), columns=part))
            continue
        encoder = "linear" if whole.encoder == "tfidf" and not part.text else whole.encoder
        with muted(), suppress(InputError):  # as where the encoder cannot read that part
            own = fit(
                replace(recipe, encoder=encoder, development=None), part.documents(read.table, "")
            )
            fewer.append(replace(own, columns=part))
    return replace(whole, columns=read.columns, on_fewer_columns=fewer)


def _expectation(fitted: Fitted) -> str:
    errors = errors_of(fitted.model, fitted.seed)
    return errors.expectation() if errors else "With nothing held out, its error is not known."
