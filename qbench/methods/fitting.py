"""The one way from a method's parts to a fitted pipeline, for benchmarks and for users."""

from dataclasses import fields, replace
from typing import NamedTuple

from qbench.base.notices import warn
from qbench.data.dataset import GivenSamples
from qbench.methods.encoders import Terms
from qbench.methods.llp.held_bags import held_bags
from qbench.methods.method import Parts
from qbench.methods.pipeline import Pipeline, fit_pipeline
from qbench.methods.tasks import BagTask, Task, Training
from qbench.methods.tuning import Grid, fit_tuned
from qbench.sampling.bags import bag_of_row, shares_of_bags
from qbench.sampling.splits import numbered


class Bagging(NamedTuple):
    size: int
    kind: str

    def hiding_labels(self, task: Task) -> BagTask:
        if self.kind != "groups" and self.size >= len(task.labels):
            warn(
                f"Bags of {self.size} are too large for so few training rows: all are in one bag, "
                "which says nothing about single documents."
            )
        # Always these vectors, so that every method meets the same bags.
        terms = Terms(max_terms=20_000, word_pairs=False)
        vectors = task.vectors(terms)[1] if self.kind == "clustered" else None
        if self.kind == "groups" and task.groups is not None:
            bags = numbered(task.groups)
        else:
            bags = bag_of_row(self.kind, task.labels, self.size, task.seed, vectors)
        common = {field.name: getattr(task, field.name) for field in fields(Training)}
        shares = shares_of_bags(bags, task.labels, task.n_classes)
        return BagTask(**common, bag_of_row=bags, shares=shares)


def fit_method(
    parts: Parts,
    task: Task | BagTask,
    grid: Grid,
    development: GivenSamples | None,
    bagging: Bagging,
    holds_bags_out: bool,
) -> Pipeline:
    """A method that learns from bags gets labelled rows in bags, with the labels hidden."""
    if isinstance(task, Task):
        if not parts.learner.from_bags:
            return fit_tuned(parts, grid, task, development)
        task = bagging.hiding_labels(task)
    model = fit_pipeline(parts, task)
    if model.held_bags is not None or not holds_bags_out:
        return model
    task = replace(task, encoder=parts.encoder)
    task = task.seen_through(model.view) if model.view else task
    return replace(model, held_bags=held_bags(parts.learner, parts.aggregation, task))
