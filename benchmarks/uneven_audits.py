"""Coverage of audits with survey weights and uneven picks: python -m benchmarks.uneven_audits"""

from collections.abc import Iterator

import numpy as np

from benchmarks.audits import PICKS, Group, fitted_on, gpt4_sites, scored, split
from benchmarks.measuring import record
from qbench.audit.ppi import checked_sample
from qbench.sampling.samples import generator


def uneven_audits(name: str, groups: list[Group]) -> Iterator[dict]:
    rng = generator(0, "uneven picks")
    for design, counts, sigma in (
        ("uneven weights", (50, 50), 1.5),
        ("uneven picks", (10, 100), 0),
        ("both", (10, 100), 1.5),
    ):
        trials = []
        for rows, labels in (group for group in groups if len(group[1]) >= 200):
            halves = np.array_split(np.argsort(rows.max(axis=1)), 2)
            stands_for = np.repeat(np.divide(list(map(len, halves)), counts), counts)
            for _ in range(PICKS):
                weights = rng.lognormal(0, sigma, len(labels))
                weights /= weights.mean()
                at = np.concatenate(list(map(rng.choice, halves, counts, (False, False))))
                mean, squares = weights @ rows / len(rows), np.square(weights).mean()
                lower, upper = (
                    checked_sample(
                        labels[at], rows[at], mean, len(rows), stands_for, weights[at], squares
                    )
                    .ppi()
                    .bounds(0.95)
                )
                true = np.bincount(labels, weights, rows.shape[1]) / len(rows)
                covered = (lower <= true + 1e-9) & (true <= upper + 1e-9)
                trials.append((covered.mean(), (upper - lower).mean()))
        coverage, width = np.mean(trials, axis=0)
        yield {"data": name, "design": design, "coverage": coverage, "width": width}


if __name__ == "__main__":
    named = {"GPT-4 labels": list(gpt4_sites())}
    for name in ("airline-tweets", "semeval2016-d"):
        model, *test_set = fitted_on(name)
        named[name] = scored(model, split(*test_set))
    record("uneven_audits", [row for each in named.items() for row in uneven_audits(*each)])
