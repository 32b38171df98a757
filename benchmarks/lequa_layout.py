"""dqn-s-* on 20news in the layout of LeQua's T2: python -m benchmarks.lequa_layout

LeQua's own archives are not used. As there, documents are vectors, and the labelled rows, the
development samples and the test samples come from three disjoint pools.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import qbench
from benchmarks.measuring import record
from qbench.data.loading import load_dataset
from qbench.sampling.samples import shifted_samples

FEATURES, SIZE, SAMPLES = 64, 250, {"dev": 100, "test": 50}
SUITE = """
[[run]]
method = "pacc,emq-bcts"
encoder = "linear"
tune = { c = [0.01, 0.1, 1] }

[[run]]
method = "dqn-u-nn,dqn-s-nn"

[[run]]
method = "dqn-s-nn"
set = { tuplet_loss = "rae" }
"""


def write_task(folder: Path) -> None:
    data, rng = load_dataset("20news"), np.random.default_rng(0)
    words = TfidfVectorizer(sublinear_tf=True, min_df=5, max_features=20_000)
    vectors = make_pipeline(words, TruncatedSVD(FEATURES, n_iter=2, random_state=0))
    train = pd.DataFrame(vectors.fit_transform(data.train.documents))
    train.insert(0, "label", data.train.labels)
    train.to_csv(folder / "training_data.txt", index=False, float_format="%.4f")
    later, labels = pd.DataFrame(vectors.transform(data.test.documents)), data.test.labels
    halves = train_test_split(
        np.arange(len(labels)), test_size=0.5, stratify=labels, random_state=0
    )
    for (part, count), pool in zip(SAMPLES.items(), halves, strict=True):
        drawn, shares = shifted_samples(labels[pool], len(data.classes), count, SIZE, rng)
        pd.DataFrame(shares).to_csv(folder / f"{part}_prevalences.txt", index_label="id")
        (folder / f"{part}_samples").mkdir()
        for number, rows in enumerate(pool[drawn]):
            later.iloc[rows].round(4).to_csv(folder / f"{part}_samples/{number}.txt", index=False)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        write_task(folder := Path(scratch))
        (suite := folder / "suite.toml").write_text(SUITE)
        table = qbench.report(qbench.run(dataset=folder, config=suite, out=None), metric="rae")
    record("lequa_layout", table[["variant", "rae", "mae"]].to_dict("records"))
