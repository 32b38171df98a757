"""The evidence on each claim of the DQN paper: ratios of MAE on the same test samples."""

import json
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import gmean

from benchmarks.figures.common import (
    NETWORK,
    TEXT_SETS,
    cells_of,
    marked,
    over_seeds,
    published,
    table,
)
from qbench.reporting.results import Results

_BASELINES = ("cc", "pcc", "acc", "pacc", "ha", "readme")
_POOLINGS = ("con", "avg", "med", "max", "nn")
_RATIO = ["ratio", "95% over samples", "range over seeds"]


def _ratio(results: Results, above: pd.DataFrame, below: pd.DataFrame) -> list[str]:
    """Over the seeds that both have, with a paired bootstrap of the test samples."""

    def errors(cells: pd.DataFrame) -> pd.Series:
        samples = results.only(cells).samples.join(cells["seed"], on="cell")
        return samples.set_index(["seed", "sample"])["mae"].sort_index()

    pairs = pd.concat([errors(above), errors(below)], axis=1, keys=[0, 1]).dropna()
    drawn = np.random.default_rng(0).integers(len(pairs), size=(2000, len(pairs)))
    low, high = np.quantile(np.divide(*pairs.to_numpy()[drawn].mean(axis=1).T), [0.025, 0.975])
    means = pairs.groupby("seed").mean()
    by_seed = means[0] / means[1]
    spread = (
        f"{by_seed.min():.2f} to {by_seed.max():.2f} ({len(means)})"
        if len(means) > 1
        else "one seed"
    )
    return [f"{pairs[0].mean() / pairs[1].mean():.2f}", f"{low:.2f} to {high:.2f}", spread]


def _best(cells: pd.DataFrame) -> pd.DataFrame:
    return cells[cells["variant"] == cells.groupby("variant")["mae"].mean().idxmin()]


def _on(dataset: str, encoder: str, *methods: str) -> pd.DataFrame:
    cells = cells_of(published("figure5"), dataset=dataset)
    return cells[cells["method"].isin(methods) & cells["encoder"].isin([encoder, ""])]


def _networks() -> list[tuple[str, str]]:
    """Each set on the paper's encoder, and then the long texts on bag."""
    return [(name, "lstm") for name in TEXT_SETS] + [
        pair for pair in NETWORK.items() if pair[1] != "lstm"
    ]


def against_baselines() -> str:
    results, lines = published("figure5"), []
    rivals = [(name, own, _on(name, own, *_BASELINES)) for name, own in _networks()]
    rivals += [
        (name, "lstm", cells_of(results, dataset=name, encoder="tfidf")) for name in TEXT_SETS
    ]
    for name, encoder, cells in rivals:
        best = _best(cells)
        method = f"{best['method'].iloc[0]} ({best['encoder'].iloc[0]})".removesuffix(" ()")
        ratio = _ratio(results, _on(name, encoder, "dqn-z-nn"), best)
        lines.append([f"{marked(name)}, {encoder}", method, *ratio])
    return table(["dqn-z-nn on", "over", *_RATIO], lines)


def with_documents() -> str:
    lines, ratios = [], []
    for name in TEXT_SETS:
        dqn, pacc = (_on(name, "bag", method) for method in ("dqn-doc", "pacc"))
        lines.append([marked(name), *_ratio(published("figure5"), dqn, pacc)])
        ratios.append(dqn["mae"].mean() / pacc["mae"].mean())
    note = f"The ratios' geometric mean is {gmean(ratios):.2f}."
    return table(["dqn-doc over pacc, on bag", *_RATIO], lines, note)


def zipf_against_random() -> str:
    lines = []
    for name, encoder in _networks():
        zipf, random = ({p: _on(name, encoder, f"dqn-{s}-{p}") for p in _POOLINGS} for s in "zr")
        wins = [zipf[p]["mae"].mean() < random[p]["mae"].mean() for p in _POOLINGS]
        ratio = _ratio(published("figure5"), zipf["nn"], random["nn"])
        lines.append([f"{marked(name)}, {encoder}", *ratio, f"{sum(wins)} of {len(wins)}"])
    return table(["dqn-z-nn over dqn-r-nn", *_RATIO, "poolings where Zipf wins"], lines)


def poolings() -> str:
    lines = []
    for name, encoder in _networks():
        cells = {pooling: _on(name, encoder, f"dqn-z-{pooling}") for pooling in _POOLINGS}
        order = sorted(cells, key=lambda pooling: cells[pooling]["mae"].mean())
        for own in ("nn", "max"):
            ratio = _ratio(published("figure5"), cells[own], cells["avg"])
            ranked = ", ".join(order) if own == "nn" else ""
            lines.append([f"{marked(name)}, {encoder}", ranked, f"{own} over avg", *ratio])
    return table(["dqn-z on", "best to worst", "compared", *_RATIO], lines)


def fewer_labels() -> str:
    results, lines = published("figure6"), []
    for name in ("imdb", "agnews"):
        dqn = cells_of(results, dataset=name, method="dqn-z-nn", train_request="0.6")
        whole = cells_of(results, dataset=name)
        best = _best(whole[whole["method"].isin(_BASELINES) & (whole["encoder"] != "tfidf")])
        lines.append([marked(name), best["method"].iloc[0], *_ratio(results, dqn, best)])
    return table(["dqn-z-nn with 60%", "over, with 100%", *_RATIO], lines)


def tuplet_sizes() -> str:
    results, lines = published("figure7"), []
    for name in ("imdb", "agnews"):
        cells = cells_of(results, dataset=name, method="dqn-z-nn")
        classes = cells["tuplet_size"].min()
        for larger, smaller in ((32, 1), (32, 8), (128, 32)):
            pair = (cells[cells["tuplet_size"] == k * classes] for k in (larger, smaller))
            lines.append([marked(name), f"{larger} over {smaller}", *_ratio(results, *pair)])
    return table(["dqn-z-nn on", "tuplet size / classes", *_RATIO], lines)


def _dqn(**wanted: Any) -> pd.DataFrame:
    plain = {"method": "dqn-z-nn", "dataset": "agnews", "encoder": "bag", "preset": ""}
    return cells_of(published("departures"), **plain | {"changed": "{}"} | wanted)


def departures() -> str:
    results, lines = published("departures"), []
    cells = cells_of(results, method="dqn-z-nn")
    for (name, encoder, changed), own in cells.groupby(["dataset", "encoder", "changed"]):
        said = ", ".join(f"{key}={value}" for key, value in json.loads(changed).items())
        ratio = _ratio(results, own, _dqn(dataset=name, encoder=encoder)) if said else [""] * 3
        lines.append([said or "defaults", f"{marked(name)}, {encoder}", over_seeds(own), *ratio])
    lines.sort(key=lambda line: (line[1], line[0] != "defaults"))
    return table(["dqn-z-nn with", "on", "MAE", "over the defaults", *_RATIO[1:]], lines)


def zipf_ranks() -> str:
    trainings = {
        "trained on shuffled ranks (bag)": {},
        "trained on fixed ranks (bag)": {"changed": json.dumps({"ranks": "fixed"})},
        "--preset paper (lstm)": {"preset": "paper", "encoder": "lstm"},
        "the uniform guess": {"method": "uniform", "encoder": ""},
    }
    lines = [
        [name, *(over_seeds(_dqn(protocol=tested, **own)) for tested in ("paper", "zipf-fixed"))]
        for name, own in trainings.items()
    ]
    header = [f"MAE on {marked('agnews')}", "tested on shuffled ranks", "tested on fixed ranks"]
    return table(header, lines)


TABLES = [
    against_baselines,
    with_documents,
    zipf_against_random,
    poolings,
    fewer_labels,
    tuplet_sizes,
    departures,
    zipf_ranks,
]
