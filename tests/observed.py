"""What qbench made of an input, as seen through its public calls alone.

A plugin that records its arguments shows the documents that a method is given, and costs no
training. A test that calls `trained_on` or `embeddings_of` needs the fixture `own_registry`.
"""

import warnings
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

import qbench


class Training(NamedTuple):
    """A model, with the documents and the class numbers that its method was fitted on."""

    model: object
    documents: np.ndarray
    labels: np.ndarray
    classified: list  # the chunks of documents that the method has been given since

    @property
    def classes(self):
        return tuple(map(str, self.model.classes_))

    @property
    def roles(self):
        return qbench.inspect(self.model)["columns"]

    @property
    def features(self):
        return [name for name, role in self.roles.items() if role.startswith("feature")]

    def documents_in(self, files, **flags):
        """The documents that `qbench.predict` gives the method for these new rows."""
        self.classified.clear()
        qbench.predict(self.model, files, **flags)
        return np.concatenate(self.classified)


def trained_on(files, raw=True, **flags):
    """Call `qbench.fit` with a method that records what it is given, and guesses equal shares.

    Of a table that mixes texts, categories or gaps with numbers, a raw plugin gets only a part.
    """
    fits = []
    classified = []

    class Recorder:
        def fit(self, documents, labels):
            fits.append((documents, labels))
            self.n_classes = labels.max() + 1

        def classify(self, documents):
            classified.append(documents)
            return np.full((len(documents), self.n_classes), 1 / self.n_classes)

        def aggregate(self, posteriors):
            return posteriors.mean(axis=0)

        def predict(self, documents):
            return self.aggregate(self.classify(documents))

    qbench.register("recorder", Recorder(), raw=raw)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Few training rows")  # no estimate is asked of them
        model = qbench.fit(files, method="recorder", **flags)
    return Training(model, *fits[0], classified)


def with_labels(labels):
    """A table of one number and these labels, each on the three rows that a class needs."""
    labels = list(labels) * 3
    return pd.DataFrame({"x": np.sin(np.arange(len(labels))), "label": labels})


def embeddings_of(texts, encoder_folder):
    """The vectors that a method is given for these texts by a pretrained encoder."""
    rows = pd.DataFrame({"text": list(texts) * 6, "label": np.repeat(["a", "b"], 3 * len(texts))})
    flags = {"encoder": "pretrained", "set": {"model": str(encoder_folder)}, "keep_copies": True}
    return trained_on(rows, raw=False, text_column="text", **flags).documents[: len(texts)]


@cache
def _model_of_one_number():
    """It holds out no rows, so that `predict` spends no time on intervals."""
    bags = {"few": {"a": 0.25, "b": 0.75}, "many": {"a": 0.75, "b": 0.25}}
    rows = pd.DataFrame({"x": np.sin(np.arange(8))})
    return qbench.quantifier("meanmap").fit_bags(rows, ["few", "many"] * 4, bags)


def groups_of(cells, period=None, **flags):
    """The rows of `predict --by` for a column of these cells: each group's size, in their order."""
    new = pd.DataFrame({"x": np.sin(np.arange(len(cells))), "cell": cells})
    by = f"cell:{period}" if period else "cell"
    found = qbench.predict(_model_of_one_number(), new, by=by, **flags)
    return dict(zip(found["group"], found["n"], strict=True))


def periods_of(dates, period, day_first=None):
    """The period that `predict --by` puts each date in. Later dates get more rows, to tell them."""
    sizes = range(1, len(dates) + 1)
    groups = groups_of(np.repeat(dates, sizes), period, day_first=day_first)
    assert sorted(groups.values()) == list(sizes), groups
    return sorted(groups, key=groups.get)
