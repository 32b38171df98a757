"""A LeQua task's folder, as its archives unpack."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from qbench.base.notices import InputError, note, warn
from qbench.data.dataset import Dataset, GivenSamples
from qbench.files.labels import label_key
from qbench.files.reading import Read
from qbench.files.roles import Asked
from qbench.files.shares import read_prevalences, sample_files
from qbench.files.unlabelled import unlabelled_chunks


def with_samples(dataset: Dataset, folder: Path, train: Read) -> Dataset:
    """Test samples are scored if their shares are there, and development samples then tune."""
    test, development = (
        given_samples(folder, part, train, dataset.classes) for part in ("test", "dev")
    )
    if test and development:
        note(f"{dataset.name}: its test samples are scored; --tune uses its development samples.")
    elif development:
        note(f"{dataset.name}: with no test_prevalences.txt, its development samples are scored.")
    return replace(dataset, given=test or development, development=test and development)


def given_samples(
    folder: Path, part: str, train: Read, classes: tuple[str, ...]
) -> GivenSamples | None:
    if not (prevalences := folder / f"{part}_prevalences.txt").is_file():
        return None
    shares, files = read_prevalences(prevalences), sample_files(folder / f"{part}_samples")
    keys = list(map(label_key, classes))
    if set(keys) == {str(int(column) + 1) for column in shares}:  # stars count from 1
        keys = [str(int(key) - 1) for key in keys]
    if set(shares.columns) != set(keys) or len(shares) != len(files):
        raise InputError(f"{prevalences} does not match the classes or the samples.")
    read = (unlabelled_chunks(f, train.columns, train.documents.shape[1:], Asked()) for f in files)
    samples = [np.concatenate([chunk for chunk, _ in chunks]) for chunks in read]
    samples = [train.columns.filled(sample) if train.columns else sample for sample in samples]
    if len({len(sample) for sample in samples}) > 1:
        warn(f"The {part} samples in {folder} differ in size, so they are not used.")
        return None
    values = shares[keys].to_numpy()
    return GivenSamples(np.concatenate(samples), values / values.sum(axis=1, keepdims=True))
