"""From a name or a path to a data set."""

import fnmatch
from functools import partial
from pathlib import Path

from qbench.base.notices import unknown
from qbench.data import uci
from qbench.data.catalogue import DATASETS, REAL_SUITE
from qbench.data.dataset import Dataset, Named
from qbench.data.lequa import with_samples
from qbench.data.published import load_published
from qbench.files.reading import read_labelled
from qbench.files.roles import Asked
from qbench.files.sources import check_training_size, split_file, task_folder
from qbench.files.tables import Frame


def expanded(name: str) -> list[str]:
    """The sets of a collection or a pattern. Any other name stands for itself."""
    suite = {f"real/{member.removeprefix('real/')}": member for member in REAL_SUITE}
    matches = fnmatch.filter(suite, name.lower()) if name.lower().startswith("real/") else []
    return [suite[match] for match in matches] or uci.expanded(name)


def check_dataset_name(name: str) -> None:
    if name.lower() not in DATASETS and name not in uci.NAMES and not Path(name).exists():
        raise unknown(
            "data set", name, [*DATASETS, *uci.NAMES], "It is not a file or folder either."
        )


def dataset_of(frame: Frame, asked: Asked) -> Dataset:
    train = Named(*read_labelled([frame], asked)[:3])
    return Dataset.of(frame.name, train, order=asked.order, separator=asked.separator)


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
