"""From a name or a path to a data set."""

import fnmatch
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from qbench.base.notices import InputError, note, unknown, warn
from qbench.data import uci
from qbench.data.catalogue import BLIND_SETS, DATASETS, REAL_SUITE
from qbench.data.dataset import Dataset, GivenSamples, Named
from qbench.data.published import load_published
from qbench.files.labels import label_key
from qbench.files.options import Asked
from qbench.files.reading import Read, read_labelled
from qbench.files.shares import read_prevalences, sample_files
from qbench.files.sources import check_training_size, split_file, task_folder
from qbench.files.tables import Frame
from qbench.files.unlabelled import unlabelled_chunks


def load_dataset(name: str, asked: Asked | None = None) -> Dataset:
    """A catalogue name, a folder with train.* and test.*, a LeQua folder, or one source."""
    check_dataset_name(name)
    asked = asked or Asked()
    if name.lower() in DATASETS:
        return load_published(name.lower(), asked)
    if not Path(name).exists():
        return uci.load_uci(name, asked)
    path = task_folder(Path(name))
    check_training_size([path])
    whole = path.resolve()
    train = read_labelled([path], asked)
    title = (
        whole.stem if path.is_file() else (whole.parent if whole.name == "public" else whole).name
    )
    named = partial(Dataset.of, title, order=asked.order, separator=asked.separator)
    if (test_path := split_file(path, "test")) is None:
        return with_samples(named(Named(*train[:3])), path, train)
    test = read_labelled([test_path], asked._replace(needs_groups=False), like=train)
    # A model knows the label of a row that it trained on. Real groups are tested as they came.
    is_screened = not (asked.keep_copies or asked.brings_classifier) and test.groups is None
    dataset = named(Named(*train[:3]), Named(*test[:3]))
    return dataset.without_training_rows_in_test() if is_screened else dataset


def expanded(name: str) -> list[str]:
    """The sets of a collection or a pattern. Any other name stands for itself."""
    suite = {f"real/{member.removeprefix('real/')}": member for member in REAL_SUITE}
    suite |= {member: member for member in BLIND_SETS}
    is_of_a_suite = name.lower().startswith(("real/", "blind/"))
    matches = fnmatch.filter(suite, name.lower()) if is_of_a_suite else []
    return [suite[match] for match in matches] or uci.expanded(name)


def check_dataset_name(name: str) -> None:
    if name.lower() not in DATASETS and name not in uci.NAMES and not Path(name).exists():
        raise unknown(
            "data set", name, [*DATASETS, *uci.NAMES], "It is not a file or folder either."
        )


def dataset_of(frame: Frame, asked: Asked) -> Dataset:
    """A caller's labelled DataFrame, which has no test split."""
    train = Named(*read_labelled([frame], asked)[:3])
    return Dataset.of(frame.name, train, order=asked.order, separator=asked.separator)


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
    """Read the "test" or "dev" samples of a LeQua folder, if their true shares are there."""
    if not (prevalences := folder / f"{part}_prevalences.txt").is_file():
        return None
    shares = read_prevalences(prevalences)
    files = sample_files(folder / f"{part}_samples")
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
