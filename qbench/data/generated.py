"""A data set that is generated, so that a first run needs no download."""

import numpy as np

from qbench.data.catalogue import Entry
from qbench.data.dataset import Dataset, Named

# Set by hand, so that the best classifier is wrong on about a quarter of the rows. Counting its
# labels is then biased towards the training shares, which are unequal.
_CLASSES = ("a", "b", "c")
_FEATURES = 8
_OFFSET = 1.5  # of a class's mean along its own axis, in standard deviations
_TRAINING_ROWS = (3000, 1800, 1200)
_TEST_ROWS = (2000, 2000, 2000)


def blobs(name: str, entry: Entry) -> Dataset:
    """Three overlapping normal classes. Only their shares differ between training and test."""
    # NumPy keeps RandomState's numbers the same in every release, unlike Generator's.
    random = np.random.RandomState(0)

    def rows(counts: tuple[int, ...]) -> Named:
        labels = random.permutation(np.repeat(np.arange(len(counts)), counts))
        means = _OFFSET * np.eye(len(counts), _FEATURES)
        points = means[labels] + random.standard_normal((len(labels), _FEATURES))
        # Rounding hides the last bits, which may differ between processors.
        return Named(points.round(3).astype(np.float32), np.array(_CLASSES)[labels])

    return Dataset.of(name, rows(_TRAINING_ROWS), rows(_TEST_ROWS), order=entry.order)
