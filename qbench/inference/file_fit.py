"""Fit to a user's file, and work out the error to expect."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qbench import metrics
from qbench.documents import Documents
from qbench.files.reading import Asked, read_bagged, read_labelled
from qbench.files.shares import read_shares
from qbench.inference.bag_shares import numbered_bags
from qbench.inference.fitted import Fitted, Recipe
from qbench.methods.intervals import errors_of
from qbench.methods.tasks import OnEpoch
from qbench.notices import InputError, muted, note
from qbench.sampling.draws import generator
from qbench.sampling.samples import of_groups

_FEWEST_BAGS = 5

# The error is measured after the model is saved, so that stopping there loses nothing.
Outcome = tuple[Fitted, Callable[[], str]]


def fit_labelled_file(
    recipe: Recipe, path: Path, asked: Asked, order: Sequence[str], on_epoch: OnEpoch
) -> Outcome:
    if recipe.method.from_bags:
        raise InputError(f"{recipe.method.name} learns from bags. Give --bag-column and --shares.")
    read = read_labelled(path, asked)
    if read.groups is None:
        note(
            "With no groups, qbench assumes that only the shares shift. "
            f"--group-column {shlex.quote(read.possible_grouping or 'COLUMN')} would "
            "validate on real groups, such as months or topics."
        )
    fitted = recipe.fit(read.documents, read.labels, read.groups, order, on_epoch)
    return replace(fitted, columns=read.columns), partial(_expectation, fitted)


def fit_bagged_file(
    recipe: Recipe, path: Path, text: str | None, bag: str, shares_path: Path, on_epoch: OnEpoch
) -> Outcome:
    read = read_bagged(path, text, bag)
    bags = numbered_bags(read.labels, read_shares(shares_path, bag))
    fitted = replace(recipe.fit_bags(read.documents, *bags, on_epoch), columns=read.columns)
    return fitted, partial(_error_on_held_out_bags, recipe, read.documents, *bags)


def _expectation(fitted: Fitted) -> str:
    errors = errors_of(fitted.model, fitted.seed)
    return errors.expectation() if errors else "With no held-out rows, its error is not known."


def _error_on_held_out_bags(
    recipe: Recipe,
    documents: Documents,
    bag_of_row: np.ndarray,
    shares: np.ndarray,
    classes: list[Any],
) -> str:
    if len(shares) < _FEWEST_BAGS:
        return f"With fewer than {_FEWEST_BAGS} bags, none can be held out to measure the error."
    is_held = generator(recipe.seed, "error bags").permutation(len(shares)) % _FEWEST_BAGS == 0
    known, held = (np.flatnonzero(is_held[bag_of_row] == wanted) for wanted in (False, True))
    with muted():
        numbers = np.unique(bag_of_row[known], return_inverse=True)[1]
        trial = recipe.fit_bags(documents[known], numbers, shares[~is_held], classes)
        rows = trial.encode(documents[held])
    estimated = trial.shares(rows, of_groups(np.unique(bag_of_row[held], return_inverse=True)[1]))
    error, guessing = (
        metrics.mae(shares[is_held], own).mean()
        for own in (estimated, shares[~is_held].mean(axis=0))
    )
    return (
        f"Expect a share to be off by about {error:.3f} (MAE on {is_held.sum():,} held-out bags; "
        f"their mean share gives {guessing:.3f}), and by more on data unlike the bags."
    )
