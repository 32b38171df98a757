"""DQN on real samples of known shares, as HistNetQ and GMNet are trained."""

from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np

from qbench import metrics
from qbench.base.documents import is_mixed
from qbench.base.notices import InputError
from qbench.methods.contracts import Learned, Shares
from qbench.methods.dqn.model import TupletHead
from qbench.methods.dqn.training import POOLINGS, Checks, Dqn
from qbench.methods.dqn.tuplets import real_tuplets, training_tuplets
from qbench.methods.method import Method
from qbench.methods.settings import setting
from qbench.methods.tasks import Task, WorkCache
from qbench.methods.validation import FEWEST_GROUPS, FEWEST_ROWS
from qbench.nets.batches import Batches, in_batches
from qbench.sampling.samples import generator, of_groups

_TRAINING_PART = 0.7


def first_untrained(samples: int) -> int:
    """The development samples from this one on only stop training, and tune."""
    return int(_TRAINING_PART * samples)


class SampleDqn(Dqn):
    """`Dqn` on tuplets from real samples, mixed with uniform ones (Pérez-Mon and others 2025).

    The real samples are a LeQua folder's development samples, or else the training groups. Some
    are held out, and stop the training.

    Args:
        real_share: the tuplets that come from real samples: half from one, and half from two.
        tuplet_loss: the Jensen-Shannon divergence, RAE or NMD. The last two also stop training.
        head_size: of the head's hidden layer.
    """

    strategy, about, measure = "s", "real and uniform-prevalence", "val. error"

    real_share: float = setting(0.5, "Share of dqn-s-*'s tuplets that are from real samples", 0, 1)
    tuplet_loss: Literal["jsd", "rae", "nmd"] = setting("jsd", "The loss of dqn-s-*")
    head_size: int = setting(256, "Hidden units in the head of dqn-s-*", 1, 16_384)

    def check_data(self, groups: np.ndarray | None, development: int, ordered: bool) -> None:
        has_groups = self.use_groups and groups is not None and len(set(groups)) >= FEWEST_GROUPS
        if development < 2 and not has_groups:
            raise InputError(
                f"dqn-s-* needs real samples to train on: {FEWEST_GROUPS} or more training groups "
                "(--group-column), or a LeQua folder with both development and test samples."
            )
        if self.tuplet_loss == "nmd" and not ordered:
            raise InputError("tuplet_loss=nmd is for classes that are --ordered.")

    def fit(self, task: Task) -> Learned:
        from qbench.methods.networks.training import Untrained

        given = task.development
        self.check_data(task.groups, len(given.shares) if given else 0, task.ordered)
        fit_rows, held = self.hold_out(task)
        # A tuplet's shares are its rows' mean target: a label, or the shares of the row's sample.
        targets, seen = np.eye(task.n_classes, dtype=np.float32)[task.labels], task
        if given and len(given.shares) > 1:
            if is_mixed(given.documents) != is_mixed(task.documents):
                raise InputError(f"{self.name} cannot read these samples' mixed columns.")
            rows = len(targets) + np.arange(len(given.documents)).reshape(-1, given.size)
            real, stopping = map(list, np.split(rows, [first_untrained(len(rows))]))
            targets = np.vstack([targets, given.shares.repeat(given.size, 0)], dtype=np.float32)
            documents = np.concatenate([task.documents, given.documents])
            seen = replace(task, documents=documents, cache=WorkCache())
        else:
            real, stopping = (_by_group(task, rows) for rows in (fit_rows, held))
        untrained = Untrained.of(self, seen, np.union1d(fit_rows, np.concatenate(real)))
        sizes = np.array(list(map(len, stopping)))
        checks = Checks(
            untrained.inputs[np.concatenate(stopping)],
            list(of_groups(np.repeat(np.arange(len(sizes)), sizes))),
            np.array([targets[rows].mean(axis=0, dtype=float) for rows in stopping]),
            partial(self._errors, sizes),
        )
        batches = partial(self.mixed_batches, task, fit_rows, real, targets)
        fitted = checks.best_of(untrained, self.tuplet_loss, batches)
        validation = self.held_out(task, fitted.of_inputs(untrained.inputs[held]), held)
        said = fitted.kept(self.tuplet_loss.upper().replace("JSD", "MAE"))
        if seen is not task:
            said += " It learned from the development samples, so score it on others."
        return Learned(fitted, validation, said)

    def mixed_batches(
        self,
        task: Task,
        fit_rows: np.ndarray,
        real: list[np.ndarray],
        targets: np.ndarray,
        epoch: int,
    ) -> Batches:
        size, rng = self.tuplet_size, generator(task.seed, "tuplets", epoch)
        tuplets = fit_rows[training_tuplets(task.labels[fit_rows], task.n_classes, "u", size, rng)]
        is_real = rng.random(len(tuplets)) < self.real_share
        tuplets[is_real] = real_tuplets(real, is_real.sum(), size, rng)
        return in_batches(tuplets, targets[tuplets].mean(axis=1), round(self.batch_size / size))

    def _errors(self, sizes: np.ndarray, true: Shares, estimated: Shares) -> np.ndarray:
        if self.tuplet_loss == "rae":
            return metrics.rae(true, estimated, sizes)
        return (metrics.nmd if self.tuplet_loss == "nmd" else metrics.mae)(true, estimated)


class GaussianSampleDqn(SampleDqn):
    """`SampleDqn` with learned Gaussians, after GMNet (Pérez-Mon and others 2026).

    Args:
        spaces: how many spaces of five dimensions hold 100 Gaussians each.
    """

    spaces: int = setting(4, "Spaces of 100 Gaussians in dqn-s-gauss", 1, 64)

    def head(self) -> dict[str, object]:
        return super().head() | {"pooling_settings": (("spaces", self.spaces),)}


def _by_group(task: Task, rows: np.ndarray) -> list[np.ndarray]:
    """Groups too small to have shares worth the name are left out."""
    assert task.groups is not None
    numbers = np.unique(task.groups[rows], return_inverse=True)[1]
    groups = np.split(rows[np.argsort(numbers, kind="stable")], np.cumsum(np.bincount(numbers)))
    if not (large := [group for group in groups if len(group) >= FEWEST_ROWS]):
        raise InputError(f"dqn-s-* needs more training groups of {FEWEST_ROWS} or more rows.")
    return large


_POOLED = [
    (GaussianSampleDqn if pooling == "gauss" else SampleDqn).pooled(pooling, how)
    for pooling, how in POOLINGS.items()
]
METHODS = [Method.of(learner, "dqn", TupletHead) for learner in _POOLED]
