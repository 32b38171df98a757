"""Cross-validation over bags, and `llp-auto`, which chooses its method by that.

The same held-out errors give the label-proportion methods their intervals.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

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

# Both are set by hand.
FEWEST_BAGS = 5  # fewer give too few errors to choose by, or to make intervals from
_MOST_ROWS_FOR_THE_FOREST = 10_000  # on more, cross-validating the forests is too slow


def held_bags(learner: Learner, aggregation: Aggregation, task: BagTask) -> HeldBags | None:
    """Estimate each bag's shares by a fit on the other two of three folds of bags.

    Returns:
        The known and the estimated shares, both (bags, classes), or None if the bags are too few.
    """
    n_bags = len(task.shares)
    if n_bags < FEWEST_BAGS:
        return None
    bags = Bags(task.documents, task.bag_of_row, task.shares)

    def fit_fold(known_numbers: np.ndarray, held_numbers: np.ndarray) -> tuple[None, Shares]:
        known = bags.only(np.isin(np.arange(n_bags), known_numbers))
        held = bags.only(np.isin(np.arange(n_bags), held_numbers))
        fold_task = replace(
            task,
            documents=known.vectors,
            bag_of_row=known.bag_of_row,
            shares=known.shares,
            # Each fold has a cache of its own, which the learners that are compared on it share.
            cache=task.cache.once(("without bags", held_numbers[0]), WorkCache),
            checkpoint=None,
        )
        with muted():
            learned = learner.fit_bags(fold_task)
            rows = learned.representation.encode(held.vectors)
        aggregator = aggregation.fit(learned, task.seed)
        return None, gathered(partial(aggregator.aggregate, rows), of_groups(held.bag_of_row))

    _, estimated = cross_fit(folds_of(bag_folds(n_bags, task.seed)), fit_fold)
    return HeldBags(task.shares, estimated, task.sizes)


class _Candidate(NamedTuple):
    """A learner that `llp-auto` may choose, and the task that gives it its features."""

    learner: Learner
    task: BagTask


class BestOnBags(MayEmbed, Learner):
    """`llp-auto` takes `llp-count` on the better features, or a forest if that wins clearly.

    Candidates are compared by their MAE on held-out bags. A forest must gain a standard error.

    Args:
        pretrained: whether a frozen sentence encoder, `model`, is among the features.
        trees, rounds, round_trees: `AnnealedForest`'s.
    """

    name = "llp-auto"
    about = "llp-count or a forest, as held-out bags choose"
    from_bags = True

    trees: int = AnnealedForest.same_setting("trees")
    rounds: int = AnnealedForest.same_setting("rounds")
    round_trees: int = AnnealedForest.same_setting("round_trees")

    def fit_bags(self, task: BagTask) -> Learned:
        best, *rivals = self._candidates(task)
        best_held = held_bags(best.learner, BagCounting(), best.task)
        for rival in rivals:
            rival_held = held_bags(rival.learner, BagCounting(), rival.task)
            if best_held is None or rival_held is None:  # too few bags to compare on
                break
            gains = best_held.errors - rival_held.errors
            standard_error = gains.std() / np.sqrt(len(gains))
            needed_gain = standard_error if isinstance(rival.learner, AnnealedForest) else 0
            if gains.mean() > needed_gain:
                best = rival
                best_held = rival_held

        features = " on pretrained" if isinstance(best.task.encoder, Pretrained) else ""
        explanation = f"It uses {best.learner.name}{features}."
        learned = best.learner.fit_bags(best.task)
        return learned._replace(explanation=explanation, held_bags=best_held)

    def _candidates(self, task: BagTask) -> list[_Candidate]:
        """List what is worth trying on this task, with the default first."""
        candidates = [_Candidate(LinearCounts(), task)]
        if self.embeds(task.documents):
            candidates.append(_Candidate(LinearCounts(), replace(task, encoder=self.frozen)))
        if len(task.bag_of_row) <= _MOST_ROWS_FOR_THE_FOREST:
            settings = self.model_dump() | {"warm_start": "llp-count"}
            candidates.append(_Candidate(WarmForest.picking(settings), task))
            candidates.append(_Candidate(AnnealedForest.picking(settings), task))
        return candidates


METHODS = [Method.of(BestOnBags, "llp", BagCounting, Terms)]
