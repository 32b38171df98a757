"""Small, made-up data for the tests."""

import numpy as np
import pandas as pd

from qbench.methods.registry import METHODS

NAMES = np.array(["ants", "bees", "cats", "dogs"])
# Networks small enough to train in a second.
TINY = {"embedding_size": 16, "hidden_size": 16, "steps": 300, "learning_rate": 0.01}
TINY_DQN = TINY | {"tuplet_size": 4, "batch_size": 64, "embedding_boost": 3}


def labels_of(counts, seed=0):
    return np.random.default_rng(seed).permutation(np.repeat(np.arange(len(counts)), counts))


def texts(counts, seed=0, clarity=0.6):
    """(texts, labels): each word is one of its class's own with probability `clarity`."""
    rng, labels = np.random.default_rng(seed), labels_of(counts, seed)

    def word(label):
        stem = (
            NAMES[label] if rng.random() < clarity else rng.choice(["the", *NAMES[: len(counts)]])
        )
        return f"{stem}{rng.integers(4)}"

    made = [" ".join(word(label) for _ in range(rng.integers(5, 9))) for label in labels]
    return made, NAMES[labels]


def numbers(counts, seed=0, gap=3.0):
    labels = labels_of(counts, seed)
    noise = np.random.default_rng(seed).normal(size=(len(labels), 5))
    return noise + gap * np.eye(5)[labels], NAMES[labels]


def posteriors(counts, seed=0, gap=2.0):
    scores, labels = numbers(counts, seed, gap)
    odds = np.exp(gap * scores[:, : len(counts)])
    return odds / odds.sum(axis=1, keepdims=True), np.searchsorted(NAMES, labels)


def table(counts, seed=0, **more):
    return pd.DataFrame(dict(zip(["text", "label"], texts(counts, seed, **more), strict=True)))


def dataset_folder(folder, classes=2, rows=100):
    folder.mkdir(parents=True)
    for seed, split in enumerate(["train", "test"]):
        table([rows] * classes, seed, clarity=0.4).to_csv(folder / f"{split}.csv", index=False)
    return folder


def quick_settings(name):
    """Arguments of `qbench.quantifier` that make any method fast on these texts."""
    if name == "dqn-doc":
        return {"encoder": "bag", **TINY_DQN, "head_steps": 500}
    if name.startswith("dqn"):
        # Four documents at z = 1 never show a share above a half.
        return {"encoder": "bag", **TINY_DQN} | ({"max_skew": 4} if "-z-" in name else {})
    if name == "mc-sq":
        return {"c": 10, "trees": 10}
    if METHODS[name].family == "classifier":
        small = {
            "quanet": {"quanet_steps": 150, "quanet_sample_size": 8, "quanet_width": 64},
            "kdey-hd": {"kdey_points": 500},
        }
        return {"encoder": "tfidf", "c": 10} | small.get(name, {})
    return {
        "auto": {"pretrained": "no"},
        "llp-auto": {"pretrained": "no", "trees": 10, "round_trees": 5, "rounds": 2},
        "readme": {"subsets": 20, "subset_size": 4},
        "llp-rf": {"trees": 20, "round_trees": 10, "rounds": 5},
        "llp-rf-warm": {"trees": 20, "round_trees": 10, "rounds": 5},
        "psvm": {"restarts": 3},
        "forest": {"trees": 20},
    }.get(name, {})


def grouped(groups, size=60, seed=0, drift=0.6):
    """A table whose groups differ in their shares, and whose features also drift by group."""
    rng = np.random.default_rng(seed)
    sizes = np.resize(size, groups)
    group = np.repeat(np.arange(groups), sizes)
    labels = (rng.random(len(group)) < rng.beta(3, 3, groups)[group]).astype(int)
    signal = 1.5 * labels + rng.normal(size=len(group)) + rng.normal(0, drift, groups)[group]
    names = np.char.add(f"site {seed}-", group.astype(str))
    columns = {"x": signal, "noise": rng.normal(size=len(group))}
    return pd.DataFrame(columns | {"label": NAMES[labels], "group": names}).round(4)


def mixed(counts, seed=0):
    """A text, a number with gaps, a category and a boolean, each a weak sign of the class."""
    rng, rows = np.random.default_rng(seed), table(counts, seed, clarity=0.15)
    label = np.searchsorted(NAMES, rows["label"])
    noisy = label + rng.normal(size=(3, len(label))) * 0.7
    return rows.assign(
        size=np.where(rng.random(len(label)) < 0.1, np.nan, noisy[0].round(3)),
        colour=np.array(["red", "green", None])[np.digitize(noisy[1], [0.3, 0.8])],
        member=noisy[2] > 0.5,
    )
