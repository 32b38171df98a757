"""Time a tuned comparison beside QuaPy's GridSearchQ: python -m benchmarks.tuning

Each side runs from its imports to its table of errors, on all cores and with no compiled code
kept. They have the same grid, splits, and numbers of validation and test samples.
"""

import os
import tempfile
from time import perf_counter

import pandas as pd

from benchmarks.measuring import command, record

DATASETS = ["uci/cmc", "uci/image_seg", "uci/mhr", "uci/phishing", "uci/yeast"]
METHODS = ["pcc", "acc", "pacc", "emq", "kdey", "dmy"]
C, BANDWIDTHS, BINS = [0.001, 0.01, 0.1, 1, 10, 100, 1000], [0.05, 0.1], [4, 8]
SIZE, VALIDATION_SAMPLES, TEST_SAMPLES = 500, 256, 1000


def ours() -> dict:
    grid = {"c": C, "class_weight": ["none", "balanced"], "bandwidth": BANDWIDTHS, "bins": BINS}
    with tempfile.TemporaryDirectory() as folder:
        os.environ["QBENCH_CACHE"] = f"{folder}/cache"
        seconds, _ = command(
            *("run", "--method", ",".join(METHODS), "--dataset", ",".join(DATASETS)),
            *("--encoder", "linear", "--protocol", "upp", "--sample-size", SIZE, "--replace"),
            *(f"--tune={name}={','.join(map(str, values))}" for name, values in grid.items()),
            *("--repeats", TEST_SAMPLES, "--jobs", os.cpu_count(), "--out", f"{folder}/results"),
        )
        error = pd.read_parquet(f"{folder}/results")["mae"].mean()
    return {"library": "qbench", "seconds": seconds, "mae": error}


def theirs() -> dict:
    start = perf_counter()
    import quapy
    from quapy.method import aggregative as methods
    from sklearn.linear_model import LogisticRegression
    from sklearn.preprocessing import StandardScaler

    from qbench.data.loading import load_dataset

    quapy.environ["SAMPLE_SIZE"] = SIZE
    grid = {"classifier__C": C, "classifier__class_weight": [None, "balanced"]}
    grids = dict.fromkeys((methods.PCC, methods.ACC, methods.PACC, methods.EMQ), grid)
    grids |= {methods.KDEyML: grid | {"bandwidth": BANDWIDTHS}, methods.DMy: grid | {"nbins": BINS}}
    errors = []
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
            errors.append(
                quapy.evaluation.evaluate(
                    best, quapy.protocol.UPP(test, repeats=TEST_SAMPLES), "mae"
                )
            )
    return {"library": "QuaPy", "seconds": perf_counter() - start, "mae": sum(errors) / len(errors)}


if __name__ == "__main__":
    record("tuning", [ours(), theirs()], "quapy")
