"""The one way from a method's parts to a fitted pipeline, for benchmarks and for users."""

from dataclasses import fields, replace
from typing import NamedTuple

from qbench.base.notices import warn
from qbench.methods.encoders import PLAIN_WORDS
from qbench.methods.llp.held_bags import held_bags
from qbench.methods.method import Parts
from qbench.methods.pipeline import Pipeline, calibrate, learn
from qbench.methods.settings import Settings
from qbench.methods.tasks import BagTask, Task, Training
from qbench.methods.tuning import Grid, best_settings
from qbench.sampling.bags import bag_of_row, shares_of_bags
from qbench.sampling.splits import numbered


class Bagging(NamedTuple):
    """How labelled rows are put into bags, for a method that learns from label proportions."""

    size: int = 16
    kind: str = "random"  # "groups", or a kind that `bag_of_row` knows


def fit(
    parts: Parts,
    task: Task | BagTask,
    grid: Grid | None = None,
    bagging: Bagging | None = None,
    holds_bags_out: bool = False,
) -> Pipeline:
    """Tune the settings, train the representation, and calibrate the aggregator on it.

    Args:
        parts: the method, with its encoder and settings.
        task: the training data.
        grid: the values to try for each setting that is tuned.
        bagging: how to hide a labelled task's labels from a method that learns from bags.
        holds_bags_out: whether such a method also measures its errors on held-out bags, which
            takes further fits and which its intervals need.
    """
    if isinstance(task, Task) and parts.learner.from_bags:
        task = _in_bags(task, bagging or Bagging())

    tuned: Settings = {}
    if grid and isinstance(task, Task):
        task = replace(task, checkpoint=None)  # one file cannot serve several networks
        tuned = best_settings(parts, grid, task)
        parts = parts.having(tuned)

    learned = learn(parts, task)
    model = calibrate(learned, parts.aggregation, parts.learner.gives_posteriors, task.seed)

    if isinstance(task, BagTask) and holds_bags_out and model.held_bags is None:
        task = replace(task, encoder=parts.encoder)
        if model.view:
            task = task.seen_through(model.view)
        model = replace(model, held_bags=held_bags(parts.learner, parts.aggregation, task))
    return replace(model, tuned=tuned)


def _in_bags(task: Task, bagging: Bagging) -> BagTask:
    """Put the rows into bags, and keep only each bag's shares of the labels."""
    if bagging.kind != "groups" and bagging.size >= len(task.labels):
        warn(
            f"Bags of {bagging.size} are too large for so few training rows: all are in one bag, "
            "which says nothing about single documents."
        )
    if bagging.kind == "groups" and task.groups is not None:
        bags = numbered(task.groups)
    else:
        vectors = task.vectors(PLAIN_WORDS)[1] if bagging.kind == "clustered" else None
        bags = bag_of_row(bagging.kind, task.labels, bagging.size, task.seed, vectors)
    common = {field.name: getattr(task, field.name) for field in fields(Training)}
    shares = shares_of_bags(bags, task.labels, task.n_classes)
    return BagTask(**common, bag_of_row=bags, shares=shares)
