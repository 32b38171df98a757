"""How often groups are flagged for unfamiliar rows: python -m benchmarks.unfamiliar

A model is fitted with one class hidden, or none. Its new groups have uniform shares of the known
classes, and 30% of their rows are of the hidden one. The real suite's test groups have no new
class, so every flag there is a false one.
"""

import numpy as np
import pandas as pd

import qbench
from benchmarks.measuring import record
from qbench.base.notices import muted
from qbench.data.catalogue import REAL_SUITE
from qbench.data.dataset import Dataset, Labelled
from qbench.data.loading import load_dataset
from qbench.model.blind_spots import BlindSpots
from qbench.model.fitted import Fitted
from qbench.model.fitting import Recipe
from qbench.model.flags import Flag
from qbench.sampling.samples import generator, shifted_samples

TRAINING_ROWS, GROUPS, GROUP_SIZE, HIDDEN_SHARE = 3000, 40, 300, 0.3
# On 20news's long texts `auto`'s word counts are slow to fit, and the check needs only the encoder.
METHODS = {"agnews": {}, "20news": {"method": "emq", "encoder": "pretrained", "c": 10}}
TEST_ROWS = {"agnews": 7600, "20news": 2000}
HIDDEN_CLASSES = {"agnews": range(4), "20news": range(2, 20, 5)}


def some_of(rows: Labelled, count: int) -> Labelled:
    return rows.take(generator(0, "unfamiliar rows").permutation(len(rows.labels))[:count])


def with_hidden_class(name: str, hidden: int | None) -> list[dict[str, object]]:
    """Measure groups without the hidden class and, if there is one, groups with it."""
    dataset = load_dataset(name)
    train = some_of(dataset.train, TRAINING_ROWS)
    test = some_of(dataset.test, TEST_ROWS[name])
    train = train.take(np.flatnonzero(train.labels != hidden))
    model = qbench.quantifier(**METHODS[name]).fit(train.documents, train.labels)
    rng = generator(0, f"groups without {hidden}")
    known = np.flatnonzero(test.labels != hidden)
    known_labels = np.searchsorted(model.classes_, test.labels[known])

    results = []
    for share in [0.0] if hidden is None else [0.0, HIDDEN_SHARE]:
        n_hidden = round(share * GROUP_SIZE)
        places, _ = shifted_samples(
            known_labels, len(model.classes_), GROUPS, GROUP_SIZE - n_hidden, rng
        )
        strangers = rng.choice(np.flatnonzero(test.labels == hidden), (GROUPS, n_hidden))
        rows = np.hstack([known[places], strangers])
        groups = np.repeat(range(GROUPS), GROUP_SIZE)
        new = pd.DataFrame({"text": test.documents[rows.ravel()], "group": groups})
        found = qbench.predict(model, new, by="group")
        true = (test.labels[rows][..., None] == model.classes_).mean(axis=1).ravel()
        is_flagged = found["warnings"] == Flag.UNLIKE_TRAINING
        is_covered = (found["lower"] <= true) & (true <= found["upper"])
        results.append(
            {
                "data": name,
                "hidden": "" if hidden is None else dataset.classes[hidden],
                "share": share,
                "flagged": is_flagged.mean(),
                "estimated": found["unfamiliar"][is_flagged].mean() if is_flagged.any() else None,
                "coverage": is_covered.mean(),
                "flagged_coverage": is_covered[is_flagged].mean() if is_flagged.any() else None,
            }
        )
    return results


def fitted_without_groups(dataset: Dataset) -> Fitted:
    recipe = Recipe.of("auto", None, 0, None, {})
    names = pd.Categorical.from_codes(dataset.train.labels, dataset.classes, dataset.ordered)
    return recipe.fit(*recipe.labelled_task(dataset.train.documents, names))


def on_real_groups(name: str) -> dict[str, object]:
    dataset = load_dataset(name)
    fitted = fitted_without_groups(dataset)
    documents, _, groups = dataset.test
    _, measured = fitted.encode_and_measure(documents, None)
    gaps = fitted.gaps(documents)
    judge = BlindSpots(fitted)
    members = pd.Series(groups).groupby(groups).indices.values()
    spots = [judge.of(measured[rows], gaps[rows], np.ones(len(rows))) for rows in members]
    flagged = sum(bool(spot and spot.unfamiliar) for spot in spots)
    return {"data": name, "groups": len(spots), "flagged": flagged}


if __name__ == "__main__":
    with muted():
        cases = [(name, each) for name, own in HIDDEN_CLASSES.items() for each in (None, *own)]
        record("unfamiliar", [row for case in cases for row in with_hidden_class(*case)])
        record("unfamiliar_real", list(map(on_real_groups, REAL_SUITE)))
