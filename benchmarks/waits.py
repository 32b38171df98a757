"""Time `fit` and `predict` on files of everyday sizes: python -m benchmarks.waits

Every run is a new process with an empty cache, so each text is embedded afresh.
"""

import os
import shutil

from benchmarks.measuring import as_a_new_user, command, in_new_process, record

# What is timed: its command line, and how often it is run.
WAITS = {
    "fit on a table of 3,000 rows": ("fit table.csv --model table", 3),
    "predict on 200 of its new rows": ("predict table new-table.csv", 9),
    "fit on 500 titles": ("fit titles.csv --model titles", 3),
    "predict on 5,000 new titles": ("predict titles new-titles.csv", 3),
    "predict on 300 new film reviews": ("predict titles new-reviews.csv", 3),
}


def write_inputs() -> None:
    import pandas as pd

    from qbench.data.downloads import local_copy
    from qbench.data.loading import load_dataset

    table = pd.read_parquet(local_copy("adult/train.parquet")).sample(3200, random_state=0)
    table[:3000].to_csv("table.csv", index=False)
    table[3000:].drop(columns="label").to_csv("new-table.csv", index=False)
    titles = load_dataset("agnews")
    labelled = pd.DataFrame({"text": titles.train.documents, "label": titles.train.labels})
    labelled.sample(500, random_state=0).to_csv("titles.csv", index=False)
    for name, texts, count in (
        ("titles", titles.test.documents, 5000),
        ("reviews", load_dataset("imdb").test.documents, 300),
    ):
        new = pd.DataFrame({"text": texts}).drop_duplicates().sample(count, random_state=0)
        new.to_csv(f"new-{name}.csv", index=False)


def measure(what: str, line: str, runs: int) -> dict[str, object]:
    taken = []
    for _ in range(runs):
        shutil.rmtree(os.environ["QBENCH_CACHE"], ignore_errors=True)
        taken.append(command(*line.split()))
    seconds, peaks = zip(*taken, strict=True)
    return {"what": what, "seconds": seconds, "peak_gb": max(peaks)}


if __name__ == "__main__":
    with as_a_new_user():
        in_new_process(write_inputs)
        rows = [measure(what, line, runs) for what, (line, runs) in WAITS.items()]
    record("waits", rows, "onnxruntime")
