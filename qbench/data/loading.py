"""From a name or a path to a data set."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from qbench.data.catalogue import DATASETS
from qbench.data.dataset import Dataset, GivenSamples, Named
from qbench.data.published import load_published
from qbench.files.labels import label_key
from qbench.files.reading import Read, read_labelled
from qbench.files.roles import Asked
from qbench.files.shares import read_prevalences, sample_files
from qbench.files.sources import split_file
from qbench.files.unlabelled import unlabelled_chunks
from qbench.notices import InputError, unknown, warn


def check_dataset_name(name: str) -> None:
    if name.lower() not in DATASETS and not Path(name).exists():
        raise unknown("data set", name, DATASETS, "It is not a file or folder either.")


def load_dataset(name: str, asked: Asked | None = None) -> Dataset:
    """A catalogue name, a folder with train.* and test.*, a LeQua folder, or one source."""
    check_dataset_name(name)
    order = (asked := asked or Asked()).order
    if name.lower() in DATASETS:
        return load_published(name.lower(), asked)
    path = Path(name)
    title, test_path = (
        path.resolve().stem if path.is_file() else path.resolve().name,
        split_file(path, "test"),
    )
    train = read_labelled([path], asked)
    if test_path is None:
        dataset = Dataset.of(title, _named(train), order=order)
        return replace(dataset, given=_given_samples(path, train, dataset.classes))
    test = read_labelled([test_path], asked._replace(needs_groups=False), like=train)
    return Dataset.of(title, _named(train), _named(test), order=order)


def _named(read: Read) -> Named:
    return Named(read.documents, read.labels, read.groups)


def _given_samples(folder: Path, train: Read, classes: tuple[str, ...]) -> GivenSamples | None:
    """A LeQua folder's test samples if their prevalences are there, else its dev samples."""
    parts = [part for part in ("test", "dev") if (folder / f"{part}_prevalences.txt").is_file()]
    if not parts:
        return None
    shares, files = (
        read_prevalences(folder / f"{parts[0]}_prevalences.txt"),
        sample_files(folder / f"{parts[0]}_samples"),
    )
    keys = list(map(label_key, classes))
    if set(shares.columns) != set(keys) or len(shares) != len(files):
        raise InputError(
            f"In {folder}, {parts[0]}_prevalences.txt does not match the classes or the samples."
        )
    shape = train.documents.shape[1:]
    samples = [
        np.concatenate(
            [chunk for chunk, _ in unlabelled_chunks(file, train.columns, shape, Asked())]
        )
        for file in files
    ]
    if len({len(sample) for sample in samples}) > 1:
        warn(f"The samples in {folder} differ in size, so only its training data is used.")
        return None
    values = shares[keys].to_numpy()
    return GivenSamples(np.concatenate(samples), values / values.sum(axis=1, keepdims=True))
