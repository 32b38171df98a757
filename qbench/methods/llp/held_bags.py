"""Each bag's estimate from a fit that did not see it; and the method that chooses by that."""

from dataclasses import replace
from functools import partial

import numpy as np

from qbench.base.notices import muted
from qbench.methods.aggregators.counting import BagCounting
from qbench.methods.classifiers.pretrained import MayEmbed
from qbench.methods.contracts import Aggregation, HeldBags, Learned, Learner, Shares
from qbench.methods.encoders import Pretrained, Terms
from qbench.methods.llp.common import Bags, bag_folds
from qbench.methods.llp.counts import LinearCounts
from qbench.methods.llp.forest import AnnealedForest, WarmForest
from qbench.methods.method import Method
from qbench.methods.tasks import BagTask, WorkCache
from qbench.methods.validation import cross_fit, folds_of
from qbench.sampling.samples import gathered, of_groups

FEWEST_BAGS = 5
_MOST_ROWS_FOR_THE_FOREST = 10_000


def held_bags(learner: Learner, aggregation: Aggregation, task: BagTask) -> HeldBags | None:
    if len(task.shares) < FEWEST_BAGS:
        return None
    bags, numbers = Bags(task.documents, task.bag_of_row, task.shares), np.arange(len(task.shares))

    def estimated(known_bags: np.ndarray, other_bags: np.ndarray) -> tuple[None, Shares]:
        known, held = (bags.only(np.isin(numbers, some)) for some in (known_bags, other_bags))
        rest = replace(
            task,
            documents=known.vectors,
            bag_of_row=known.bag_of_row,
            shares=known.shares,
            cache=task.cache.once(("without bags", other_bags[0]), WorkCache),
            checkpoint=None,
        )
        with muted():
            learned = learner.fit_bags(rest)
            rows = learned.representation.encode(held.vectors)
        estimate = partial(aggregation.fit(learned, task.seed).aggregate, rows)
        return None, gathered(estimate, of_groups(held.bag_of_row))

    folds = folds_of(bag_folds(len(numbers), task.seed))
    return HeldBags(task.shares, cross_fit(folds, estimated)[1], task.sizes)


class BestOnBags(MayEmbed, Learner):
    """The counts' likelihood on the better features; or a forest, if that wins clearly.

    Candidates are compared by their MAE on held-out bags. A forest must gain a standard error.

    Args:
        pretrained: whether a frozen sentence encoder, `model`, is among the features.
        trees, rounds, round_trees: `AnnealedForest`'s.
    """

    name, about, from_bags = "llp-auto", "llp-count or a forest, as held-out bags choose", True

    trees: int = AnnealedForest.same_setting("trees")
    rounds: int = AnnealedForest.same_setting("rounds")
    round_trees: int = AnnealedForest.same_setting("round_trees")

    def fit_bags(self, task: BagTask) -> Learned:
        candidates: list[tuple[Learner, BagTask]] = [(LinearCounts(), task)]
        if self.embeds(task.documents):
            candidates.append((LinearCounts(), replace(task, encoder=self.frozen)))
        if len(task.bag_of_row) <= _MOST_ROWS_FOR_THE_FOREST:
            given = self.model_dump() | {"warm_start": "llp-count"}
            candidates += [(forest.picking(given), task) for forest in (WarmForest, AnnealedForest)]
        best, held = candidates[0], None
        for learner, its_task in candidates:
            if (rival := held_bags(learner, BagCounting(), its_task)) is None:
                break
            gain = (held or rival).errors - rival.errors
            doubt = gain.std() / np.sqrt(len(gain)) if isinstance(learner, AnnealedForest) else 0
            if held is None or gain.mean() > doubt:
                best, held = (learner, its_task), rival
        learner, its_task = best
        said = (
            f"It uses {learner.name}{' on pretrained' * isinstance(its_task.encoder, Pretrained)}."
        )
        return learner.fit_bags(its_task)._replace(explanation=said, held_bags=held)


METHODS = [Method.of(BestOnBags, "llp", BagCounting, Terms)]
