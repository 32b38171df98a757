"""Fit to a user's file, and work out the error to expect."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qbench import metrics
from qbench.documents import Documents
from qbench.files.reading import read_bagged, read_labelled
from qbench.files.shares import read_shares
from qbench.inference.bag_shares import numbered_bags
from qbench.inference.fitted import Fitted, Recipe
from qbench.methods.bootstrap import ErrorModel
from qbench.methods.tasks import OnEpoch
from qbench.notices import InputError, muted
from qbench.sampling.draws import generator
from qbench.sampling.samples import of_groups

_SAMPLE_SIZE = 1000
_FEWEST_BAGS = 5

# The error is measured after the model is saved, so that stopping there loses nothing.
Outcome = tuple[Fitted, Callable[[], str]]


def fit_labelled_file(
    recipe: Recipe, path: Path, text: str | None, label: str | None, on_epoch: OnEpoch
) -> Outcome:
    if recipe.method.from_bags:
        raise InputError(f"{recipe.method.name} learns from bags. Give --bag-column and --shares.")
    read = read_labelled(path, text, label)
    fitted = replace(recipe.fit(read.documents, read.labels, on_epoch), columns=read.columns)
    return fitted, partial(_error_on_shifted_samples, fitted)


def fit_bagged_file(
    recipe: Recipe, path: Path, text: str | None, bag: str, shares_path: Path, on_epoch: OnEpoch
) -> Outcome:
    read = read_bagged(path, text, bag)
    bags = numbered_bags(read.labels, read_shares(shares_path, bag))
    fitted = replace(recipe.fit_bags(read.documents, *bags, on_epoch), columns=read.columns)
    return fitted, partial(_error_on_held_out_bags, recipe, read.documents, *bags)


def _error_on_shifted_samples(fitted: Fitted) -> str:
    errors, n_classes = ErrorModel.of(fitted.model, fitted.seed), len(fitted.classes)
    if errors is None:
        return "The method holds out no labelled rows, so its error is not known."
    # The mean of |p - 1/C| when p is a share of a uniform draw from the simplex.
    guessing = 2 * (1 - 1 / n_classes) ** n_classes / n_classes
    return (
        f"Expect a share to be off by about {errors.expected_mae(_SAMPLE_SIZE):.3f} (MAE on "
        f"held-out shifted samples of {_SAMPLE_SIZE:,}; guessing gives {guessing:.3f})."
    )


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
