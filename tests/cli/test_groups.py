import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qbench import metrics
from tests import toy

LINEAR = "--encoder linear --set c=1"


@pytest.fixture(autouse=True)
def files(tmp_path):
    (tmp_path / "sites").mkdir()
    for seed, split in enumerate(["train", "test"]):
        toy.grouped(24, [30, 50, 90], seed).to_csv(tmp_path / f"sites/{split}.csv", index=False)


def results():
    return pd.read_parquet("results/local")


def test_each_group_is_a_sample_and_fit_and_predict_give_the_same_estimates(cli):
    cli("run --method auto --set trees=10 --dataset sites --protocol groups --intervals")
    stored, test = results().set_index("group"), pd.read_csv("sites/test.csv")
    true = pd.crosstab(test["group"], test["label"], normalize="index").loc[stored.index]
    np.testing.assert_allclose(np.stack(stored["true"]), true)
    assert stored["sample_size"].to_dict() == test.groupby("group").size().to_dict()
    assert "emq-tempered" in stored["tuned"].iloc[0] and stored["nmd"].isna().all()
    fit = cli("fit sites/train.csv --model m --group-column group --set trees=10")
    assert "24 held-out groups; guessing" in fit.out and "MAE" not in fit.err
    printed = pd.read_csv(io.StringIO(cli("predict m sites/test.csv --by group --format csv").out))
    for ours, theirs in (("prevalence", "estimated"), ("lower", "lower"), ("upper", "upper")):
        shares = printed.pivot(index="group", columns="class", values=ours).loc[stored.index]
        np.testing.assert_allclose(shares, np.stack(stored[theirs]), atol=1e-5)


def test_the_folds_of_one_file_hold_whole_groups_and_seeds_are_paired_by_group(cli):
    cli(f"run --method pcc,emq {LINEAR} --dataset sites/train.csv --group-column Group --seeds 2")
    assert set(results()["protocol"]) == {"groups"} and results()["fold"].nunique() == 5
    assert (results().groupby(["method", "seed", "group"]).size() == 1).all()
    summary = pd.read_csv(io.StringIO(cli("report --format csv").out)).set_index("method")
    assert summary.loc["emq", "mae"] == pytest.approx(
        results().query("method == 'emq'")["mae"].mean()
    )
    assert len(summary) == 3 and summary.loc["emq", "p_t"] < 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dataset digits --protocol groups", "--group-column"),
        ("--dataset sites --group-column site", "Unknown column 'site'"),
        ("--dataset sites --group-column label --label-column label", "cannot be the group"),
        ("--dataset sites --protocol groups --sample-size 10", "whole"),
        ("--dataset sites/test.csv --protocol groups --folds 30", "24 groups"),
        ("--dataset sites --ordered ants", "lacks 'bees'"),
        ("--dataset sites --ordered ants,bees,Ants", "twice"),
    ],
)
def test_bad_groups_and_orders_are_refused(cli, flags, message):
    assert message in cli(f"run --method prior {flags}", status=2).err


def test_without_groups_fit_says_what_it_assumes_and_names_a_column(cli):
    days = pd.date_range("2024-01-01", periods=300).strftime("%d.%m.%Y")
    toy.table([150, 150]).assign(when=days).to_csv("dated.csv", index=False)
    fit = "fit dated.csv --model m --method pacc --encoder tfidf"
    assert "give --group-column when:month" in cli(fit).err
    assert "10 held-out groups" in cli(f"{fit} --group-column when:month").out


def test_a_column_called_group_may_be_the_labels(cli):
    toy.table([30, 30]).rename(columns={"label": "group"}).to_csv("own.csv", index=False)
    assert "label: 'group'" in cli("fit own.csv --model m --method prior").err


def test_ordered_classes_keep_their_order_and_get_nmd(cli):
    toy.dataset_folder(Path("toy"), classes=3)
    order = "--ordered cats,ants,bees"
    assert "NMD" not in cli("run --method prior --dataset toy").out
    assert "NMD" in cli(f"run --method cc --encoder tfidf --dataset toy {order}").out
    stored = results().query("method == 'cc'")
    assert stored["classes"].iloc[0].tolist() == ["cats", "ants", "bees"]
    np.testing.assert_allclose(
        stored["nmd"], metrics.nmd(*map(np.stack, (stored["true"], stored["estimated"])))
    )
    assert "Tests of NMD" in cli("report --metric nmd --details").out
    cli(f"fit toy/train.csv --model m --method cc --encoder tfidf {order}")
    printed = pd.read_csv(io.StringIO(cli("predict m toy/test.csv --format csv").out))
    assert printed["class"].tolist() == ["cats", "ants", "bees"]


def test_a_folder_of_both_formats_reports_resumes_and_opens_with_pandas(cli):
    shutil.copytree(Path(__file__).parents[1] / "formats/results-1-finished", "results/local")
    assert "1 finished" in cli("run --method prior,uniform --dataset digits --repeats 1").err
    cli("run --method prior --dataset sites --protocol groups")
    assert set(results()["schema_version"]) == {1, 2} and results()["group"].notna().sum() == 24
    shown = cli("report").out
    assert "digits" in shown and "sites" in shown
