"""Fit any method to labelled rows. Methods that learn from bags get bags, and no labels."""

from dataclasses import fields, replace
from typing import NamedTuple

from qbench.methods.linear import vectors_of
from qbench.methods.registry import Method
from qbench.methods.task import BagTask, Model, Task, Training
from qbench.notices import warn
from qbench.runtime import keep_compiled_code
from qbench.sampling.bags import bag_of_row, shares_of_bags


class Bagging(NamedTuple):
    size: int
    kind: str


def fit_labelled(method: Method, task: Task, bagging: Bagging | None) -> Model:
    keep_compiled_code()
    return method.fit(task if bagging is None else _in_bags(task, bagging))


def _in_bags(task: Task, bagging: Bagging) -> BagTask:
    if bagging.size >= len(task.labels):
        warn(
            f"Bags of {bagging.size} are too large for so few training rows: all are in one bag, "
            "which says nothing about single documents."
        )
    common = {field.name: getattr(task, field.name) for field in fields(Training)}
    vectors = None
    if bagging.kind == "clustered":
        # Always the default vectors, so that every method meets the same bags.
        terms = {"max_terms": 20_000, "word_pairs": False}
        vectors = vectors_of(replace(task, encoder=None, settings=terms))[1]
    bags = bag_of_row(bagging.kind, task.labels, bagging.size, task.seed, vectors)
    return BagTask(
        **common, bag_of_row=bags, shares=shares_of_bags(bags, task.labels, task.n_classes)
    )
