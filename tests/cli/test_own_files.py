import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qbench import metrics
from qbench.files import tables
from tests import toy

PACC = "--model m --method pacc --encoder tfidf"


@pytest.fixture(autouse=True)
def files(tmp_path):
    toy.table([150, 150]).to_csv(tmp_path / "labelled.csv", index=False)
    months = [
        toy.table(counts, seed).assign(date=f"2024-0{seed}-15", shop="=shop")
        for seed, counts in [(1, [160, 40]), (2, [50, 150])]
    ]
    pd.concat(months).drop(columns="label").to_csv(tmp_path / "new.csv", index=False)


def predicted(cli, flags=""):
    return pd.read_csv(io.StringIO(cli(f"predict m new.csv --format csv {flags}").out))


def test_two_commands_give_shares_by_month(cli):
    fit = cli("fit labelled.csv --model m --set pretrained=no")
    assert "Expect a share to be off by" in fit.out and "text: 'text'" in fit.err
    shares = predicted(cli, "--by date:month --plot shares.png")
    columns = "group class prevalence lower upper n warnings drift correction notes"
    assert " ".join(shares) == columns
    assert shares["group"].tolist() == ["2024-01"] * 2 + ["2024-02"] * 2
    true = [0.8, 0.2, 0.25, 0.75]
    assert ((shares["lower"] <= true) & (shares["upper"] >= true)).all()
    assert (shares["upper"] - shares["lower"]).max() == pytest.approx(0.102, abs=0.005)
    assert Path("shares.png").exists()


def test_chunks_do_not_change_the_answer_and_group_names_stay_text(cli, monkeypatch):
    cli(f"fit labelled.csv {PACC}")
    whole = predicted(cli, "--by shop")
    monkeypatch.setattr(tables, "_ROWS_A_CHUNK", 37)
    pd.testing.assert_frame_equal(predicted(cli, "--by shop"), whole)
    assert set(whole["group"]) == {"'=shop"}


def test_empty_texts_are_counted_once_even_when_they_fill_a_chunk(cli, monkeypatch):
    cli(f"fit labelled.csv {PACC}")
    monkeypatch.setattr(tables, "_ROWS_A_CHUNK", 10)
    pd.DataFrame({"id": range(45), "text": [""] * 25 + ["ants0"] * 20}).to_csv("gaps.csv")
    said = cli("predict m gaps.csv").err
    assert said.count("texts are empty") == 1 and "25 of 45" in said


def test_no_input_is_written_over(cli):
    before = Path("new.csv").read_bytes()
    assert "not a qbench model" in cli("fit labelled.csv --model new.csv", status=2).err
    cli(f"fit labelled.csv {PACC}")
    assert "one of the inputs" in cli("predict m new.csv --output new.csv", status=2).err
    assert Path("new.csv").read_bytes() == before


def test_bags_in_and_labels_out(cli):
    table = toy.table([150, 150]).assign(ward=np.arange(300) // 5)
    table.drop(columns="label").to_csv("bags.csv", index=False)
    pd.crosstab(table["ward"], table["label"], normalize="index").to_csv("shares.csv")
    fit = "fit bags.csv --model m --bag-column ward --shares shares.csv --set pretrained=no"
    assert "on 60 held-out groups" in cli(f"{fit} --set trees=10 --set rounds=2").out
    cli("predict m bags.csv --labels labels.csv")
    assert (pd.read_csv("labels.csv")["label"] == table["label"]).mean() > 0.9


@pytest.fixture
def lequa(tmp_path):
    (tmp_path / "task/dev_samples").mkdir(parents=True)
    train = toy.table([150, 150])[["label", "text"]]
    train.assign(label=1 * (train["label"] == "bees")).to_csv(
        tmp_path / "task/training_data.txt", index=False
    )
    counts = np.array([[100 - 9 * i, 9 * i] for i in range(12)])
    for number, own in enumerate(counts):
        toy.table(own, number)[["text"]].to_csv(
            tmp_path / f"task/dev_samples/{number}.txt", index=False
        )
    pd.DataFrame(counts / 100).to_csv(tmp_path / "task/dev_prevalences.txt", index_label="id")
    return counts / 100


def test_a_lequa_submission_is_written_checked_and_scored(cli, lequa):
    cli(f"fit task {PACC}")
    cli("predict m task/dev_samples --format lequa --output mine.txt")
    mine = pd.read_csv("mine.txt", index_col="id")
    np.testing.assert_allclose(mine, lequa, atol=0.05)
    score = "score task/dev_prevalences.txt mine.txt --sample-size 100"
    assert f"RMAE  {metrics.rmae(lequa, mine, 100).mean():.6f}" in cli(score).out
    for broken, message in [
        (mine.drop(3), "lacks '3'"),
        (mine * 1.01, "sum to 1"),
        (mine[:5], "5 samples"),
    ]:
        broken.to_csv("mine.txt")
        assert message in cli(score, status=2).err


def test_a_lequa_folder_is_a_data_set(cli, lequa):
    cli("run --method pacc --encoder tfidf --dataset task")
    np.testing.assert_allclose(
        np.stack(pd.read_parquet("results/local")["estimated"]), lequa, atol=0.05
    )
