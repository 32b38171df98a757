"""Which English sentence encoder serves `auto` best: python -m benchmarks.encoder_choice

Only the training groups of the real suite's English sets are read. They are dealt into folds, and
each fold's groups are estimated together by a model that was fitted on the others. Classes are
taken as unordered. `benchmarks.encoder_cost english` times the same encoders.
"""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import record
from benchmarks.onnx_forms import candidates
from qbench import metrics
from qbench.base.notices import muted
from qbench.data.loading import load_dataset
from qbench.methods.validation import FEWEST_ROWS, folds_of
from qbench.model.fitting import Recipe
from qbench.sampling.bags import shares_of_bags
from qbench.sampling.samples import of_groups
from qbench.sampling.splits import numbered

ENGLISH_SETS = (
    *("real/nyt-halfyears", "real/fomc-years", "real/mrda-speakers"),
    *("semeval2016-d", "semeval2016-e", "airline-tweets"),
)
ROWS = 2500  # of a set, at most
ROWS_A_GROUP = 150
FOLDS = 3


def some_groups(groups: np.ndarray) -> np.ndarray:
    """Return the rows of random groups, `ROWS_A_GROUP` of each at most, and `ROWS` in all."""
    rng = np.random.default_rng(0)
    parts = [np.flatnonzero(groups == group) for group in rng.permutation(np.unique(groups))]
    parts = [rng.permutation(part)[:ROWS_A_GROUP] for part in parts if len(part) >= FEWEST_ROWS]
    count = np.searchsorted(np.cumsum([len(part) for part in parts]), ROWS, side="right")
    return np.sort(np.concatenate(parts[:count]))


def errors(name: str, model: str) -> dict[str, object]:
    """Return each held-out group's MAE under `auto`, and the log loss of its classifier."""
    train = load_dataset(name).train
    rows = some_groups(numbered(train.groups))
    texts = train.documents[rows]
    groups = numbered(train.groups[rows])
    labels = train.labels[rows]
    recipe = Recipe.of("auto", None, 0, None, {"model": model})
    group_errors = []
    losses = []
    for known, held in folds_of(groups % FOLDS):
        fitted = recipe.fit(*recipe.labelled_task(texts[known], labels[known], groups[known]))
        held_labels = np.searchsorted(fitted.class_array, labels[held])
        held_groups = numbered(groups[held])
        encoded = fitted.encode(texts[held])
        estimated = fitted.model.predict(encoded, list(of_groups(held_groups)), together=True)
        true = shares_of_bags(held_groups, held_labels, len(fitted.classes))
        group_errors += metrics.mae(true, estimated.shares).round(5).tolist()
        losses += list(-np.log(encoded.posteriors[np.arange(len(held)), held_labels]))
    return {"mae": group_errors, "log_loss": round(float(np.mean(losses)), 5)}


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, muted():
        rows = [
            {"encoder": encoder, "dataset": name, **errors(name, model)}
            for encoder, model in candidates(Path(scratch)).items()
            for name in ENGLISH_SETS
        ]
    record("encoder_choice", rows, "onnxruntime")


if __name__ == "__main__":
    main()
