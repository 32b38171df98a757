"""The UCI collections, and LeQua's folders as they are shipped."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qbench.data import uci
from tests import internals, toy


def test_a_download_gets_quapys_rows_and_split(monkeypatch):
    from quapy.data import LabelledCollection, datasets

    whole = LabelledCollection(toy.numbers([70, 40])[0], toy.labels_of([70, 40]))
    monkeypatch.setattr(
        datasets,
        "pickled_resource",
        lambda *_: {"X": whole.X, "y": np.where(whole.y, "NUC", "CYT")},
    )
    ours, theirs = (
        internals.dataset("uci/yeast.nuc"),
        whole.split_stratified(0.7, random_state=0)[1],
    )
    assert (ours.test.documents == theirs.X).all() and (ours.test.labels == theirs.y).all()
    named = {name[4:].removesuffix(".nuc") for name in uci.NAMES}
    assert named == {*datasets.UCI_BINARY_DATASETS, *datasets.UCI_MULTICLASS_DATASETS}


def test_a_pattern_takes_the_local_sets_and_replace_fills_any_sample(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("QBENCH_DATA", str(tmp_path / "data"))
    (tmp_path / "data/uci").mkdir(parents=True)
    for name in ("sonar", "wine.1"):
        vectors, labels = toy.numbers([30, 30])
        table = pd.DataFrame({"x": vectors[:, 0], "kind": ["a", "b", "c"] * 20, "label": labels})
        table.to_parquet(tmp_path / f"data/uci/{name}.parquet")
    line = "run --method prior --dataset uci/* --protocol upp --sample-size 100 --repeats 5"
    assert "--replace" in cli(line, status=2).err
    cli(f"{line} --replace")
    results = pd.read_parquet("results/local")
    assert set(results["dataset"]) == {"uci/sonar", "uci/wine.1"}
    assert set(results["sample_size"]) == {100} and set(results["train_size"]) == {42}
    assert internals.dataset("uci/sonar").train.documents.shape == (42, 3)


@pytest.fixture
def ordinal_task(tmp_path):
    def write(folder, number, counts, labelled):
        vectors, _ = toy.numbers(counts, number)
        table = pd.DataFrame(vectors).assign(
            **({"label": toy.labels_of(counts, number) + 1} if labelled else {})
        )
        (public / folder).mkdir(parents=True, exist_ok=True)
        table.to_csv(public / folder / f"{number}.txt", index=False)

    public = tmp_path / "T3/public"
    for number in range(3):
        write("training_samples", number, [20, 20, 20], True)
    for part, counts in (("dev", [[10, 10, 30], [30, 10, 10]]), ("test", [[5, 40, 5]] * 3)):
        for number, own in enumerate(counts):
            write(f"{part}_samples", number, own, False)
        (pd.DataFrame(counts) / 50).to_csv(public / f"{part}_prevalences.txt", index_label="id")


@pytest.mark.parametrize("folder", ["T3", "T3/public"])
def test_the_ordered_task_is_named_tuned_on_dev_and_scored_on_test(cli, ordinal_task, folder):
    outcome = cli(f"run --method pcc --encoder linear --dataset {folder} --tune c=1e-6,10")
    results = pd.read_parquet("results/local")
    assert set(results["dataset"]) == {"T3"} and set(results["train_size"]) == {180}
    assert len(results) == 3 and results["nmd"].max() < 0.06
    assert "test samples are scored" in outcome.err and "chose c=10" in outcome.err
    assert outcome.out.split("Errors")[1].index("NMD") < outcome.out.split("Errors")[1].index("MAE")
    fit = cli(f"fit {folder} --method pcc --encoder linear --tune c=1,10 --model m")
    assert "the shares of '1', '2', '3'." in fit.out


@pytest.mark.parametrize(
    ("header", "row", "objection"),
    [
        ("id,0,1", "{},0.5,0.5", None),
        ("sample,0,1", "{},0.5,0.5", "first line"),
        ("id,1,0", "{},0.5,0.5", "first line"),
        ("id;0;1", "{};0.5;0.5", "first line"),
        ("id,0,1", "{},1.0005,0", "above 1"),
    ],
)
def test_score_says_what_the_official_checker_would_refuse(cli, header, row, objection):
    def said(count):
        Path("own.txt").write_text("\n".join([header, *map(row.format, range(count))]))
        return cli("score own.txt own.txt --sample-size 250").err

    assert (objection in said(1000)) if objection else not said(1000)
    assert "999 rows" in said(999)
