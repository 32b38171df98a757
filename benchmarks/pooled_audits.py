"""Pooled audits on the real suite: python -m benchmarks.pooled_audits [FOLDER]

Each set's model is `auto`, fitted with the groups hidden. FOLDER keeps them as NAME.qbench.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import record
from qbench.audit.picking import label_variances, neyman_allocation
from qbench.audit.pooling import (
    FEWEST_GROUPS,
    FITTED,
    Constants,
    PooledEstimate,
    fay_herriot,
    group_features,
)
from qbench.audit.ppi import CheckedSample, checked_sample
from qbench.data.catalogue import DATASETS, REAL_SUITE
from qbench.data.loading import load_dataset
from qbench.estimation.comparing import Comparer
from qbench.estimation.estimate import Estimate, combine, half_width
from qbench.estimation.measures import Measures
from qbench.methods.contracts import EncodedRows
from qbench.model.fitted import Fitted, read_fitted
from qbench.model.fitting import Recipe
from qbench.model.model_file import write_model
from qbench.sampling.samples import generator, of_groups

PICKS = 30
USUAL = 10  # labels a group
RARE = 0.05
SMALL_SIZES = (3, 15)
SMALL_DRAWS = 3
LEVEL = 0.95


class Groups(NamedTuple):
    """Groups of test rows: each one's posteriors and labels, and the model's estimates."""

    scores: list[np.ndarray]
    labels: list[np.ndarray]
    by_model: np.ndarray
    is_in_time: bool

    @property
    def sizes(self) -> np.ndarray:
        return np.array(list(map(len, self.labels)))

    @property
    def n_classes(self) -> int:
        return self.by_model.shape[1]

    @property
    def true(self) -> np.ndarray:
        counts = [np.bincount(each, minlength=self.n_classes) for each in self.labels]
        return counts / self.sizes[:, None]


class RealSet(NamedTuple):
    whole: Groups
    small: list[Groups]  # each has a few random rows of every group


class Trial(NamedTuple):
    """One audit of some groups."""

    groups: Groups
    samples: dict[int, CheckedSample]
    scored: np.ndarray | slice  # the groups that count

    def pooled(self, constants: Constants = FITTED) -> PooledEstimate:
        groups = self.groups
        names = pd.DataFrame({"group": range(len(groups.labels))})
        patterns = group_features(names, 0 if groups.is_in_time else None)
        classes = np.eye(groups.n_classes)
        return fay_herriot(
            self.samples, groups.by_model, groups.sizes, patterns, classes, constants
        )


def real_set(name: str, folder: Path | None) -> RealSet:
    dataset = load_dataset(name)
    path = folder and folder / f"{name.removeprefix('real/')}.qbench"
    if path and path.exists():
        fitted = read_fitted(path)
    else:
        names = pd.Categorical.from_codes(dataset.train.labels, dataset.classes, dataset.ordered)
        recipe = Recipe.of("auto", None, 0, None, {})
        fitted = recipe.fit(*recipe.labelled_task(dataset.train.documents, names))
        if path:
            write_model(fitted, path)
    labels = pd.Index(map(str, fitted.classes)).get_indexer(dataset.classes)[dataset.test.labels]
    return grouped(name, fitted, fitted.encode(dataset.test.documents), labels, dataset.test.groups)


def grouped(
    name: str, fitted: Fitted, rows: EncodedRows, labels: np.ndarray, group: np.ndarray
) -> RealSet:
    draw = DATASETS[name].draw

    def groups_of(members: list[np.ndarray]) -> Groups:
        group_of_row = np.repeat(np.arange(len(members)), list(map(len, members)))
        batches = list(of_groups(group_of_row))
        return Groups(
            scores=[rows.posteriors[own].astype(float) for own in members],
            labels=[labels[own] for own in members],
            by_model=fitted.predict(rows.take(np.concatenate(members)), batches).shares,
            is_in_time=bool(draw and draw.is_in_time),
        )

    codes = pd.factorize(group, sort=True)[0]
    members = list(pd.Series(codes).groupby(codes).indices.values())
    rng = generator(0, "small groups")
    cuts = [
        [rng.permutation(own)[: rng.integers(*SMALL_SIZES, endpoint=True)] for own in members]
        for _ in range(SMALL_DRAWS)
    ]
    return RealSet(groups_of(members), list(map(groups_of, cuts)))


def real_sets() -> dict[str, RealSet]:
    """Return the suite, with the models from the folder that the command line names."""
    folder = Path(sys.argv[1]) if sys.argv[1:] else None
    return {name.removeprefix("real/"): real_set(name, folder) for name in REAL_SUITE}


def audited(
    groups: Groups,
    counts: np.ndarray | int,
    rng: np.random.Generator,
    scored: np.ndarray | slice = np.s_[:],
) -> Trial:
    """Check so many random rows of each group."""
    samples = {}
    for group, count in enumerate(np.minimum(counts, groups.sizes)):
        scores = groups.scores[group]
        rows = rng.choice(len(scores), count, replace=False)
        if count:
            labels = groups.labels[group][rows]
            samples[group] = checked_sample(labels, scores[rows], scores.mean(axis=0), len(scores))
    return Trial(groups, samples, scored)


def by_total(data: RealSet, rng: np.random.Generator) -> Trial:
    sizes = data.whole.sizes
    strata = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
    variances = label_variances(np.concatenate(data.whole.scores), strata)
    counts = neyman_allocation(np.minimum(sizes, USUAL).sum(), variances, sizes, 0 * sizes)
    return audited(data.whole, counts, rng)


def few_groups(data: RealSet, rng: np.random.Generator) -> Trial:
    groups = data.whole
    kept = np.sort(rng.choice(len(groups.labels), FEWEST_GROUPS, replace=False))
    few = groups._replace(
        scores=[groups.scores[group] for group in kept],
        labels=[groups.labels[group] for group in kept],
        by_model=groups.by_model[kept],
    )
    return audited(few, USUAL, rng)


def half_unchecked(data: RealSet, rng: np.random.Generator) -> Trial:
    count = len(data.whole.labels)
    is_left = rng.permutation(count) < count // 2
    return audited(data.whole, USUAL * ~is_left, rng, is_left)


def with_odd_group(
    groups: Groups, relabel: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> Trial:
    """Change the labels of one group, while the model does not know."""
    labels = list(groups.labels)
    odd = rng.integers(len(labels), size=1)
    labels[odd[0]] = relabel(labels[odd[0]])
    return audited(groups._replace(labels=labels), USUAL, rng, odd)


def odd_group(data: RealSet, rng: np.random.Generator) -> Trial:
    """Give every row of one group the next class."""
    return with_odd_group(data.whole, lambda labels: (labels + 1) % data.whole.n_classes, rng)


def half_odd_group(data: RealSet, rng: np.random.Generator) -> Trial:
    """Give half the rows of one group its rarest class."""

    def relabel(labels: np.ndarray) -> np.ndarray:
        rarest = np.bincount(labels, minlength=data.whole.n_classes).argmin()
        return np.where(rng.random(len(labels)) < 0.5, rarest, labels)

    return with_odd_group(data.whole, relabel, rng)


def small_groups(data: RealSet, rng: np.random.Generator) -> Trial:
    """Check from one row of each small group to all but one."""
    groups = data.small[rng.integers(SMALL_DRAWS)]
    return audited(groups, rng.integers(1, groups.sizes), rng)


DESIGNS: dict[str, Callable[[RealSet, np.random.Generator], Trial]] = {
    "5": lambda data, rng: audited(data.whole, 5, rng),
    "10": lambda data, rng: audited(data.whole, USUAL, rng),
    "20": lambda data, rng: audited(data.whole, 20, rng),
    "total": by_total,
    "few": few_groups,
    "unchecked": half_unchecked,
    "small": small_groups,
    "odd": odd_group,
    "half odd": half_odd_group,
}


def covers(bounds: np.ndarray, true: np.ndarray) -> np.ndarray:
    return (bounds[0] <= true + 1e-6) & (true <= bounds[1] + 1e-6)


def interval_score(bounds: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return the width, plus a charge for any miss (Gneiting and Raftery 2007)."""
    miss = np.abs(true - true.clip(*bounds))
    return np.ptp(bounds, axis=0) + 2 / (1 - LEVEL) * miss


def pooled_scores(trial: Trial, found: PooledEstimate) -> dict[str, float]:
    true = trial.groups.true
    bounds = found.bounds(LEVEL)
    by_group = {
        "model": np.abs(trial.groups.by_model - true),
        "pooled": np.abs(found.shares - true),
        "coverage": covers(bounds, true),
        "width": np.ptp(bounds, axis=0),
        "score": interval_score(bounds, true),
    }
    return {name: values[trial.scored].mean() for name, values in by_group.items()}


def separate_scores(trial: Trial) -> dict[str, float]:
    """Score --separate, under which a group with no labels has the model's estimate."""
    true = trial.groups.true
    shares = trial.groups.by_model.copy()
    bounds = np.full((2, *true.shape), np.nan)
    for group, sample in trial.samples.items():
        alone = sample.ppi()
        shares[group] = alone.shares
        bounds[:, group] = alone.bounds(LEVEL)
    by_group = {
        "separate": np.abs(shares - true),
        "separate_coverage": np.where(np.isnan(bounds[0]), np.nan, covers(bounds, true)),
        "separate_width": np.ptp(bounds, axis=0),
    }
    return {name: values[trial.scored].mean() for name, values in by_group.items()}


def derived(groups: Groups, found: PooledEstimate, rng: np.random.Generator) -> dict[str, float]:
    """Return the coverage of what is read from the same estimates."""
    true = groups.true
    bounds = found.bounds(LEVEL)
    draws = found.draws(LEVEL, rng)
    estimate = Estimate(found.shares, *bounds, draws)
    whole = groups.sizes[None] / groups.sizes.sum()
    total = combine(estimate, whole)
    steps = np.diff(np.eye(len(true)), axis=0)

    classes = range(groups.n_classes)
    census = Comparer(Measures([*map(str, classes)], np.eye(len(classes)), None), LEVEL, True)
    ranges = [census.rank_ranges(estimate, groups.sizes, each) for each in classes]
    best, worst = np.transpose(ranges, (1, 2, 0))
    above = (true[:, None] > true).sum(axis=0)
    below = (true[:, None] < true).sum(axis=0)
    rare = covers(bounds, true)[:, (whole @ true)[0] < RARE]
    return {
        "total": covers(np.stack([total.lower, total.upper]), whole @ true).mean(),
        "changes": np.mean(np.abs(steps @ (found.shares - true)) <= half_width(steps @ draws)),
        "ranks": np.mean((best <= len(true) - below) & (1 + above <= worst)),
        "rare": rare.mean() if rare.size else np.nan,
    }


def measured_on(name: str, data: RealSet) -> list[dict]:
    trials = []
    for number in range(PICKS):
        rng = generator(0, "pooled picks", number)
        for design, draw in DESIGNS.items():
            trial = draw(data, rng)
            found = trial.pooled()
            scores = pooled_scores(trial, found) | separate_scores(trial)
            if design == str(USUAL):
                scores |= derived(trial.groups, found, rng)
            trials.append({"design": design, **scores})
    means = pd.DataFrame(trials).groupby("design", sort=False).mean().round(5).reset_index()
    about = {"data": name, "groups": len(data.whole.labels), "classes": data.whole.n_classes}
    return [about | row.dropna().to_dict() for _, row in means.iterrows()]


def main(sets: dict[str, RealSet]) -> None:
    record("pooled_audits", [row for each in sets.items() for row in measured_on(*each)])


if __name__ == "__main__":
    main(real_sets())
