"""Time a tuned comparison beside QuaPy's GridSearchQ: python -m benchmarks.tuning

Each side runs from its imports to its table of errors, on all cores and with no compiled code
kept. They have the same grid, splits, and numbers of validation and test samples. QuaPy is
stopped at `PATIENCE` times qbench's time, so the ratio may be a lower bound.
"""

import os
import signal
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean
from time import perf_counter

import pandas as pd

from benchmarks.measuring import command, record

DATASETS = ["uci/cmc", "uci/image_seg", "uci/mhr", "uci/phishing", "uci/yeast"]
METHODS = ["pcc", "acc", "pacc", "emq", "kdey", "dmy"]
C, BANDWIDTHS, BINS = [0.001, 0.01, 0.1, 1, 10, 100, 1000], [0.05, 0.1], [4, 8]
SIZE, VALIDATION_SAMPLES, TEST_SAMPLES = 500, 256, 1000
PATIENCE = 11


def ours() -> tuple[float, list[float]]:
    grid = {"c": C, "class_weight": ["none", "balanced"], "bandwidth": BANDWIDTHS, "bins": BINS}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QBENCH_CACHE"] = f"{folder}/cache"
        seconds, _ = command(
            *("run", "--method", ",".join(METHODS), "--dataset", ",".join(DATASETS)),
            *("--encoder", "linear", "--protocol", "upp", "--sample-size", SIZE, "--replace"),
            *(f"--tune={name}={','.join(map(str, values))}" for name, values in grid.items()),
            *("--repeats", TEST_SAMPLES, "--jobs", os.cpu_count(), "--out", f"{folder}/results"),
        )
        errors = pd.read_parquet(f"{folder}/results").groupby(["dataset", "method"])["mae"].mean()
    return seconds, [errors[dataset, method] for dataset in DATASETS for method in METHODS]


def their_errors() -> Iterator[float]:
    import quapy
    from quapy.method import aggregative as methods
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    from qbench.data.loading import load_dataset

    quapy.environ["SAMPLE_SIZE"] = SIZE
    grid = {"classifier__C": C, "classifier__class_weight": [None, "balanced"]}
    grids = dict.fromkeys((methods.PCC, methods.ACC, methods.PACC, methods.EMQ), grid)
    grids |= {methods.KDEyML: grid | {"bandwidth": BANDWIDTHS}, methods.DMy: grid | {"nbins": BINS}}
    for dataset in map(load_dataset, DATASETS):
        scaler = StandardScaler().fit(dataset.train.documents)
        train, test = (
            quapy.data.LabelledCollection(scaler.transform(own.documents), own.labels)
            for own in (dataset.train, dataset.test)
        )
        known, held = train.split_stratified(0.6, random_state=0)
        for method, own in grids.items():
            samples = quapy.protocol.UPP(held, repeats=VALIDATION_SAMPLES)
            search = quapy.model_selection.GridSearchQ(
                method(LogisticRegression(max_iter=3000)), own, samples, n_jobs=-1
            )
            best = search.fit(*known.Xy).best_model()
            tests = quapy.protocol.UPP(test, repeats=TEST_SAMPLES)
            yield quapy.evaluation.evaluate(best, tests, "mae")


def theirs(limit: float) -> tuple[float, list[float]]:
    start, errors = perf_counter(), []
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.alarm(round(limit))
    with suppress(KeyboardInterrupt):
        for error in their_errors():
            errors.append(error)
    signal.alarm(0)
    return perf_counter() - start, errors


if __name__ == "__main__":
    sides = {"qbench": (own := ours()), "QuaPy": theirs(PATIENCE * own[0])}
    shared = len(sides["QuaPy"][1])
    rows = [
        {"library": name, "seconds": took, "searches": len(errors), "mae": fmean(errors[:shared])}
        for name, (took, errors) in sides.items()
    ]
    record("tuning", rows, "quapy")
