"""Shares from the classes' descriptions alone: python -m benchmarks.class_names

Each model learns from training texts without their labels, and meets `upp` samples of the test set.
"""

import numpy as np
import pandas as pd

import qbench
from benchmarks.measuring import record
from qbench.audit.ppi import checked_sample
from qbench.data.loading import load_dataset
from qbench.sampling.samples import generator, shifted_samples

SAMPLES, SIZE, CHECKED, AFRESH = 1000, 1000, 100, 30
DESCRIPTIONS = {
    "agnews": {
        "world": "world news",
        "sports": "sports news",
        "business": "business news",
        "sci": "science and technology news",
    },
    "airline-tweets": {
        "negative": "a complaint about an airline",
        "neutral": "a neutral question to an airline",
        "positive": "praise for an airline",
    },
    "real/fomc-years": {
        "dovish": "easing monetary policy",
        "neutral": "neutral monetary policy",
        "hawkish": "tightening monetary policy",
    },
}


def measure(name: str) -> dict[str, object]:
    dataset, rng = load_dataset(name), generator(0, "class names")
    described = {
        label: next(text for start, text in DESCRIPTIONS[name].items() if start in label.lower())
        for label in dataset.classes
    }
    texts, labels, _ = dataset.test
    drawn, true = shifted_samples(labels, len(described), SAMPLES, SIZE, rng)

    def scores(learned_from: np.ndarray, new: np.ndarray) -> np.ndarray:
        model = qbench.fit(pd.DataFrame({"text": learned_from}), classes=described)
        return model._fitted.encode(new).posteriors.astype(float)

    def counted(posteriors: np.ndarray) -> np.ndarray:
        return np.eye(len(described))[posteriors.argmax(axis=-1)].mean(axis=-2)

    pool, audits = scores(dataset.train.documents, texts), []
    for rows, shares in zip(drawn, true, strict=True):
        at, mean = rng.choice(rows, CHECKED, replace=False), pool[rows].mean(axis=0)
        both, alone = (
            checked_sample(labels[at], k * pool[at], k * mean, SIZE).ppi().bounds(0.95)
            for k in (1, 0)
        )
        covered = (both[0] <= shares + 1e-9) & (shares <= both[1] + 1e-9)
        audits.append([covered.mean(), *(np.ptp(each, axis=0).mean() for each in (both, alone))])
    afresh = [counted(scores(texts[rows], texts[rows])) for rows in drawn[:AFRESH]]
    return {
        "data": name,
        "accuracy": np.mean(pool.argmax(axis=1) == labels),
        "guess": qbench.metrics.mae(true, true * 0 + 1 / len(described)).mean(),
        "mae": qbench.metrics.mae(true, counted(pool[drawn])).mean(),
        "afresh": qbench.metrics.mae(true[:AFRESH], np.array(afresh)).mean(),
        **dict(zip(("coverage", "width", "width_alone"), np.mean(audits, axis=0), strict=True)),
    }


if __name__ == "__main__":
    record("class_names", list(map(measure, DESCRIPTIONS)))
