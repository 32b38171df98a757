"""Pooled audits on the real suite: python -m benchmarks.pooled_audits [FOLDER]

Each set's model is `auto`, fitted with the groups hidden. FOLDER keeps them as NAME.qbench.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.measuring import record
from qbench.audit.picking import label_variances, neyman_allocation
from qbench.audit.pooling import FEWEST_GROUPS, PooledEstimate, fay_herriot, group_features
from qbench.audit.ppi import CheckedSample, checked_sample
from qbench.data.catalogue import DATASETS, REAL_SUITE
from qbench.data.loading import load_dataset
from qbench.estimation.comparing import Comparer
from qbench.estimation.estimate import Estimate, half_width
from qbench.estimation.measures import Measures
from qbench.model.fitted import read_fitted
from qbench.model.fitting import Recipe
from qbench.model.model_file import write_model
from qbench.sampling.samples import generator, of_groups

PICKS, COUNTS, USUAL, RARE = 30, (5, 10, 20), 10, 0.05


class Groups(NamedTuple):
    scores: list[np.ndarray]
    labels: list[np.ndarray]
    by_model: np.ndarray
    is_in_time: bool

    @property
    def sizes(self) -> np.ndarray:
        return np.array(list(map(len, self.labels)))

    @property
    def true(self) -> np.ndarray:
        counts = [np.bincount(each, minlength=len(self.by_model.T)) for each in self.labels]
        return counts / self.sizes[:, None]

    def some(self, kept: np.ndarray) -> "Groups":
        scores, labels = ([each[group] for group in kept] for each in self[:2])
        return Groups(scores, labels, self.by_model[kept], self.is_in_time)

    def audited(
        self, counts: np.ndarray | int, rng: np.random.Generator
    ) -> tuple[PooledEstimate, dict[int, CheckedSample]]:
        means, tallies = np.array([scores.mean(axis=0) for scores in self.scores]), {}
        for group, count in enumerate(np.minimum(counts, sizes := self.sizes)):
            if len(at := rng.choice(sizes[group], count, replace=False)):
                checked = self.labels[group][at], self.scores[group][at]
                tallies[group] = checked_sample(*checked, means[group], sizes[group])
        names = pd.DataFrame({"group": range(len(sizes))})
        patterns, classes = (
            group_features(names, 0 if self.is_in_time else None),
            np.eye(len(means.T)),
        )
        return fay_herriot(tallies, self.by_model, means, sizes, patterns, classes), tallies


def groups_of(name: str, folder: Path | None) -> Groups:
    dataset, path = load_dataset(name), folder and folder / f"{name.removeprefix('real/')}.qbench"
    if path and path.exists():
        fitted = read_fitted(path)
    else:
        names = pd.Categorical.from_codes(dataset.train.labels, dataset.classes, dataset.ordered)
        recipe = Recipe.of("auto", None, 0, None, {})
        fitted = recipe.fit(*recipe.labelled_task(dataset.train.documents, names))
        if path:
            write_model(fitted, path)
    rows, group = fitted.encode(dataset.test.documents), pd.factorize(dataset.test.groups, True)[0]
    batches, members = list(of_groups(group)), pd.Series(group).groupby(group).indices.values()
    by_model = fitted.predict(rows, batches).shares
    scores = rows.posteriors.astype(float)
    labels = pd.Index(map(str, fitted.classes)).get_indexer(dataset.classes)[dataset.test.labels]
    is_in_time = bool((draw := DATASETS[name].draw) and draw.is_in_time)
    return Groups([scores[m] for m in members], [labels[m] for m in members], by_model, is_in_time)


def covers(bounds: np.ndarray, true: np.ndarray) -> np.ndarray:
    return (bounds[0] <= true + 1e-6) & (true <= bounds[1] + 1e-6)


def scored(
    groups: Groups,
    found: PooledEstimate,
    tallies: dict[int, CheckedSample],
    among: np.ndarray | slice,
) -> dict[str, float]:
    """A group with no labels has the model's estimate under --separate."""
    true, bounds = groups.true, found.bounds(0.95)
    alone, alone_bounds = groups.by_model.copy(), np.full_like(bounds, np.nan)
    for group, tally in tallies.items():
        alone[group], alone_bounds[:, group] = (audit := tally.ppi()).shares, audit.bounds(0.95)
    by_group = {
        "model": np.abs(groups.by_model - true),
        "pooled": np.abs(found.shares - true),
        "separate": np.abs(alone - true),
        "coverage": covers(bounds, true),
        "width": np.ptp(bounds, axis=0),
        "separate_width": np.ptp(alone_bounds, axis=0),
    }
    return {name: values[among].mean() for name, values in by_group.items()}


def derived(groups: Groups, found: PooledEstimate, rng: np.random.Generator) -> dict[str, float]:
    """The coverage of what is read from the same estimates."""
    true, bounds, margins = groups.true, found.bounds(0.95), found.draws(0.95, rng)
    whole, steps = groups.sizes[None] / groups.sizes.sum(), np.diff(np.eye(len(true)), axis=0)
    estimate = Estimate(found.shares, *bounds, margins)
    classes = range(true.shape[1])
    census = Comparer(Measures([*map(str, classes)], np.eye(len(classes)), None), 0.95, True)
    ranges = [census.rank_ranges(estimate, groups.sizes, each) for each in classes]
    best, worst = np.transpose(ranges, (1, 2, 0))
    above, below = ((sign * (true[:, None] - true) > 0).sum(axis=0) for sign in (1, -1))
    sums = {
        name: np.mean(np.abs(weights @ (found.shares - true)) <= half_width(weights @ margins))
        for name, weights in (("total", whole), ("changes", steps))
    }
    rare = covers(bounds, true)[:, (whole @ true)[0] < RARE]
    ranks = (best <= len(true) - below) & (1 + above <= worst)
    return sums | {"ranks": ranks.mean(), "rare": rare.mean() if rare.size else np.nan}


def trial(groups: Groups, rng: np.random.Generator) -> Iterator[tuple[str, dict[str, float]]]:
    count, everyone = len(groups.labels), slice(None)
    for labels in COUNTS:
        found, tallies = groups.audited(labels, rng)
        more = derived(groups, found, rng) if labels == USUAL else {}
        yield str(labels), scored(groups, found, tallies, everyone) | more
    sizes = groups.sizes
    strata = np.split(np.arange(sizes.sum()), np.cumsum(sizes)[:-1])
    variances = label_variances(np.concatenate(groups.scores), strata)
    budget = neyman_allocation(np.minimum(sizes, USUAL).sum(), variances, sizes, 0 * sizes)
    yield "total", scored(groups, *groups.audited(budget, rng), everyone)
    few = groups.some(np.sort(rng.choice(count, FEWEST_GROUPS, replace=False)))
    yield "few", scored(few, *few.audited(USUAL, rng), everyone)
    is_left = rng.permutation(count) < count // 2
    yield "unchecked", scored(groups, *groups.audited(USUAL * ~is_left, rng), is_left)
    # In one group every row has the next class, and the model does not know.
    labels, odd = list(groups.labels), rng.integers(count, size=1)
    labels[odd[0]] = (labels[odd[0]] + 1) % len(groups.by_model.T)
    strange = groups._replace(labels=labels)
    yield "stranger", scored(strange, *strange.audited(USUAL, rng), odd)


def measured_on(name: str, groups: Groups) -> list[dict]:
    trials = [
        {"design": design, **scores}
        for number in range(PICKS)
        for design, scores in trial(groups, generator(0, "pooled picks", number))
    ]
    means = pd.DataFrame(trials).groupby("design", sort=False).mean().round(5).reset_index()
    about = {"data": name.removeprefix("real/"), "groups": len(groups.labels)}
    about["classes"] = len(groups.by_model.T)
    return [about | row.dropna().to_dict() for _, row in means.iterrows()]


if __name__ == "__main__":
    kept = Path(sys.argv[1]) if sys.argv[1:] else None
    record("pooled_audits", [r for n in REAL_SUITE for r in measured_on(n, groups_of(n, kept))])
