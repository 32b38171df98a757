"""Checked rows and changes: python -m benchmarks.audits

`audits`: coverage and width over repeated picks. `changes`: how often --census finds one.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import qbench
from benchmarks.measuring import record
from qbench.audit.ppi import checked_sample
from qbench.base.documents import mixed
from qbench.data.downloads import local_copy
from qbench.data.loading import load_dataset
from qbench.estimation.estimate import half_width
from qbench.estimation.from_model import ask_model, model_estimate
from qbench.estimation.measures import Measures
from qbench.methods.contracts import EncodedRows
from qbench.methods.method import GIVEN
from qbench.methods.registry import METHODS
from qbench.model.fitted import Fitted
from qbench.model.fitting import Recipe
from qbench.sampling.samples import generator
from qbench.uncertainty.choosing import errors_of

PICKS, COUNTS = 200, (20, 50, 200)
SIZE, PAIRS = 500, 400
Group = tuple[np.ndarray, np.ndarray]  # posteriors or encoded rows, and labels


def fitted_on(name: str) -> tuple[Fitted, EncodedRows, np.ndarray, np.ndarray | None]:
    """`auto`, and the test set's encoded rows, labels and groups."""
    train, test = (dataset := load_dataset(name)).train, dataset.test
    fitted = qbench.quantifier().fit(train.documents, train.labels, groups=train.groups)._fitted
    return fitted, fitted.encode(test.documents), test.labels, test.groups


def split(rows: EncodedRows, labels: np.ndarray, groups: np.ndarray) -> list[Group]:
    return [(rows.take(groups == own), labels[groups == own]) for own in np.unique(groups)]


def scored(fitted: Fitted, groups: list[Group]) -> list[Group]:
    return [(rows.posteriors, labels) for rows, labels in groups]


def drawn(labels: np.ndarray, share: float, size: int, rng: np.random.Generator) -> np.ndarray:
    counts = size - round(share * size), round(share * size)
    pools = (np.flatnonzero(labels == label) for label in (0, 1))
    return np.concatenate(
        [rng.choice(pool, n, False) for pool, n in zip(pools, counts, strict=True)]
    )


def on_yelp(fitted: Fitted) -> list[Group]:
    """Four groups of 1,000 reviews, from a tenth to four fifths positive."""
    test, rng = load_dataset("yelp").test, generator(0, "yelp groups")
    groups = [drawn(test.labels, share, 1000, rng) for share in (0.1, 0.3, 0.5, 0.8)]
    return [(fitted.encode(test.documents[own]), test.labels[own]) for own in groups]


def gpt4_sites() -> Iterator[Group]:
    """Each site, under a fit to the other five."""
    table = pd.read_parquet(local_copy("scores/phmrc-predictions.parquet"))
    answers = mixed(np.empty((len(table), 0)), [table["gpt4"].to_numpy(object)], None)
    labels, sites = pd.factorize(table["label"], sort=True)[0], table["group"].to_numpy(object)
    for site in np.unique(sites):
        known = sites != site
        recipe = Recipe(METHODS["auto"], GIVEN, 0, None, {})
        fitted = recipe.fit(*recipe.labelled_task(answers[known], labels[known], sites[known]))
        yield fitted.encode(answers[~known]).posteriors, labels[~known]


def audits(name: str, groups: list[Group]) -> Iterator[dict]:
    rng = generator(0, "picks")
    for count in COUNTS:
        trials = []
        for rows, labels in (own for own in groups if len(own[1]) > count):
            true, mean = np.bincount(labels, minlength=rows.shape[1]) / len(labels), rows.mean(0)
            for _ in range(PICKS):
                own = rng.choice(len(labels), count, replace=False)
                both, alone = (
                    checked_sample(labels[own], k * rows[own], k * mean, len(labels)).ppi()
                    for k in (1, 0)
                )
                lower, upper = both.bounds(0.95)
                covered = (lower <= true + 1e-9) & (true <= upper + 1e-9)
                # Without the model, 1/m - 1/N must fall as far as the variance has.
                gain = np.mean(alone.effective_labels) / np.exp(
                    np.log(both.effective_labels).mean()
                )
                needed = 1 / (gain * (1 / count - 1 / len(labels)) + 1 / len(labels))
                widths = (upper - lower).mean(), np.ptp(alone.bounds(0.95), axis=0).mean()
                trials.append((covered.mean(), *widths, needed))
        means = zip(
            ("coverage", "width", "width_alone", "labels_alone"), np.mean(trials, 0), strict=True
        )
        yield {"data": name, "labels": count, "groups": len(trials) // PICKS, **dict(means)}


def verdicts(fitted: Fitted, groups: list[Group], pairs: np.ndarray) -> dict[str, float]:
    """How often a class is said to differ within a pair, by --census and by two intervals."""
    sizes = [len(labels) for _, labels in groups]
    group = np.repeat(np.arange(len(sizes)), sizes)
    rows = EncodedRows(
        np.concatenate([own.posteriors for own, _ in groups]),
        np.concatenate([own.sketch for own, _ in groups]),
    )
    answer = ask_model(fitted, rows, group, np.ones(len(group)))
    errors = errors_of(fitted.model, fitted.seed)
    found = model_estimate(answer, errors, Measures.of(fitted, {}), 0.95, with_draws=True)
    a, b, c = pairs.T
    half = half_width(found.draws[:, a, c] - found.draws[:, b, c])
    lower, upper = found.lower, found.upper
    return {
        "pairs": len(pairs),
        "changes": float(np.mean(np.abs(found.shares[a, c] - found.shares[b, c]) > half)),
        "no_overlap": float(np.mean((lower[a, c] > upper[b, c]) | (lower[b, c] > upper[a, c]))),
    }


def simulated_changes(fitted: Fitted, rows: EncodedRows, labels: np.ndarray) -> Iterator[dict]:
    rng = generator(0, "pairs")
    pairs = np.column_stack([np.arange(2 * PAIRS).reshape(-1, 2), np.ones(PAIRS, int)])
    for gap in (0, 0.04, 0.08):
        shares = np.add.outer(rng.uniform(0.1, 0.8, PAIRS), [0, gap]).ravel()
        picked = [drawn(labels, share, SIZE, rng) for share in shares]
        own = verdicts(fitted, [(rows.take(each), labels[each]) for each in picked], pairs)
        yield {"data": "imdb, simulated", "gap": f"{gap:g}", **own}


def real_changes(name: str, fitted: Fitted, groups: list[Group]) -> Iterator[dict]:
    true = np.array(
        [np.bincount(own, minlength=len(fitted.classes)) / len(own) for _, own in groups]
    )
    a, b = np.triu_indices(len(true), 1)
    gaps = np.abs(true[a] - true[b])
    for low, high in ((0, 0.01), (0.1, 0.2), (0.2, 1)):
        pair, label = np.nonzero((low <= gaps) & (gaps < high))
        own = verdicts(fitted, groups, np.column_stack([a[pair], b[pair], label]))
        yield {"data": name, "gap": f"{low:g} to {high:g}", **own}


if __name__ == "__main__":
    imdb, *pool, _ = fitted_on("imdb")
    checked = list(audits("imdb to yelp", scored(imdb, on_yelp(imdb))))
    checked += audits("GPT-4 labels", list(gpt4_sites()))
    changed = list(simulated_changes(imdb, *pool))
    for real in ("airline-tweets", "semeval2016-d"):
        model, *test_set = fitted_on(real)
        checked += audits(real, scored(model, split(*test_set)))
        changed += real_changes(real, model, split(*test_set))
    record("audits", checked)
    record("changes", changed)
