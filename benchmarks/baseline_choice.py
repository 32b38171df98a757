"""Each baseline's best inputs and folds on real groups: python -m benchmarks.baseline_choice

Only training data is used. Its groups are dealt into folds; each candidate learns from all folds
but one, and estimates each group of that one.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from benchmarks.figures.common import GROUPED_SETS
from benchmarks.measuring import record
from qbench import metrics
from qbench.data.dataset import Dataset
from qbench.data.loading import load_dataset
from qbench.methods.held_groups import FEWEST_ROWS
from qbench.methods.method import Method, Parts
from qbench.methods.pipeline import fit_pipeline
from qbench.methods.registry import METHODS
from qbench.methods.tasks import Task
from qbench.sampling.protocols import PROTOCOLS
from qbench.sampling.splits import fold_of_group, numbered

ON_ANY_CLASSIFIER = ("cc", "pcc", "acc", "pacc", "emq", "emq-bcts", "kdey", "hdy", "dmy")
FOLDS = {"groups": {}, "rows": {"use_groups": False, "folds_by": "rows"}}
OUTER_FOLDS = 5


def on_stack(baseline: str) -> Method:
    return replace(
        METHODS["auto"],
        name=f"{baseline}-stack",
        family="plugin",
        about=f"{baseline} on auto's stack",
        aggregation=METHODS[baseline].aggregation,
    )


class Candidate(NamedTuple):
    method: str
    inputs: str
    folds: str

    def parts(self) -> Parts:
        if self.inputs == "stack":
            return on_stack(self.method).parts(None, FOLDS[self.folds])
        return METHODS[self.method].parts(self.inputs, FOLDS[self.folds])


def candidates() -> Iterator[Candidate]:
    """`ha` and DQN train their own models, so they cannot take the stack."""
    for grid in (
        product(ON_ANY_CLASSIFIER, ("tfidf", "pretrained", "stack"), FOLDS),
        product(["ha"], ("tfidf", "pretrained"), FOLDS),
        product(["dqn-z-nn"], ("bag", "pretrained"), ["groups"]),
    ):
        yield from map(Candidate._make, grid)


def held_out_errors(dataset: Dataset, tried: Sequence[Candidate]) -> list[dict[str, object]]:
    """Each candidate's mean errors over the training groups that are large enough to score."""
    train, n_classes, errors = dataset.train, len(dataset.classes), defaultdict(list)
    fold, group = fold_of_group(train.groups, OUTER_FOLDS, 0, "folds"), numbered(train.groups)
    is_scored = np.bincount(group)[group] >= FEWEST_ROWS
    for number in range(OUTER_FOLDS):
        known = train.take(np.flatnonzero(fold != number))
        held = train.take(np.flatnonzero((fold == number) & is_scored))
        task = Task(**known._asdict(), n_classes=n_classes, ordered=dataset.ordered, seed=0)
        encoded = {}
        for candidate in tried:
            if n_classes > 2 and METHODS[candidate.method].is_binary_only:
                continue
            model = fit_pipeline(parts := candidate.parts(), task)
            if (training := (parts.encoder, parts.learner)) not in encoded:
                encoded[training] = model.encode(held.documents)
            drawn = PROTOCOLS["groups"].draw(dataset, held, 0, 0, None)
            estimated = model.aggregate_all(encoded[training], drawn.batches)
            errors[candidate] += zip(
                metrics.mae(drawn.shares, estimated),
                metrics.kld(drawn.shares, estimated, drawn.sizes),
                metrics.nmd(drawn.shares, estimated),
                strict=True,
            )
    return [
        {"dataset": dataset.name, **candidate._asdict()}
        | dict(zip(("mae", "kld", "nmd"), np.mean(by_group, axis=0).round(6), strict=True))
        for candidate, by_group in errors.items()
    ]


if __name__ == "__main__":
    datasets, tried = map(load_dataset, GROUPED_SETS), list(candidates())
    record("baseline_choice", [row for each in datasets for row in held_out_errors(each, tried)])
