"""The one place where tests of behaviour reach inside qbench, so that a redesign changes one file.

Each of these shows something that no public call shows, or shows only at a much higher cost.
Prefer `tests/observed.py`. Tests of solvers, formulas and layers import what they test themselves.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.data.catalogue import DATASETS
from qbench.data.loading import load_dataset
from qbench.experiment.store import cell_table, write_table
from qbench.features import hub, pretrained
from qbench.files.options import Asked
from qbench.files.reading import read_labelled
from qbench.files.tables import table_chunks
from qbench.methods.registry import METHODS
from qbench.sampling.samples import Samples, of_groups


def cells_in(path, encoding=None):
    """A table's cells as they are read, before any column has a role. Rows count from 1."""
    return pd.concat(table_chunks(path, (), encoding))


def mixed_documents_in(path):
    """A labelled table's documents, with the fields `numbers`, `categories` and `text`."""
    return read_labelled([path], Asked()).documents


def dataset(name_or_path, **columns):
    """A data set as `run` reads it, with `train` and `test`, however few rows they have."""
    return load_dataset(str(name_or_path), Asked.of(columns))


def catalogue_entry(name):
    return DATASETS[name]


def change_catalogue_entry(monkeypatch, name, **fields):
    monkeypatch.setitem(DATASETS, name, replace(DATASETS[name], **fields))
    return DATASETS[name]


def store_cell(path, constants, by_sample):
    """Write a made-up cell of results, from its columns as docs/data.md names them."""
    write_table(cell_table(constants, by_sample), path)


class MethodFacts(NamedTuple):
    family: str
    is_binary_only: bool
    from_bags: bool


def methods():
    """What `qbench list methods` says of each method, for use while tests are collected."""
    return {
        name: MethodFacts(method.family, method.is_binary_only, method.from_bags)
        for name, method in METHODS.items()
    }


class HeldOut(NamedTuple):
    posteriors: np.ndarray  # or a network's features
    labels: np.ndarray
    groups: np.ndarray | None


def held_out(quantifier):
    """The rows that a fitted quantifier validated on."""
    validation = quantifier._fitted.model.validation
    return HeldOut(validation.rows, validation.labels, validation.groups)


def posteriors_of(quantifier, documents):
    """What a fitted quantifier aggregates: a classifier's posteriors, or a network's features."""
    return quantifier._fitted.model.encode(documents).posteriors


def shares_of_samples(quantifier, pool, indices):
    """Estimate samples that are rows of one pool, as `run` does: (samples, classes)."""
    model = quantifier._fitted.model
    return model.aggregate(model.encode(pool), Samples.of(indices))


def shares_of_groups(quantifier, documents, group, together=False):
    """Estimate numbered groups in one pass, with no intervals: (groups, classes).

    With `together`, the groups inform each other's drift, as in `qbench.predict`.
    """
    model = quantifier._fitted.model
    return model.predict(
        model.encode(documents), list(of_groups(group)), np.bincount(group) if together else None
    ).shares


def forget_encoders():
    """Forget the pretrained encoders that were found and opened, as a new process would."""
    from qbench.nets import pictures, sentences  # these import JAX, which is slow

    for remembering in (
        hub._resolved,
        hub.prefix_of,
        pretrained.reading_of,
        sentences._load,
        pictures._described,
        pictures._weights,
    ):
        remembering.cache_clear()


def strength_of(quantifier):
    """The strength of the correction that emq-tempered chose, from 0 to 1."""
    return quantifier._fitted.model.aggregations[0].strength
