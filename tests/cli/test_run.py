from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

from qbench.experiment.store import SCHEMA
from qbench.methods.classifiers import linear
from qbench.methods.registry import METHODS
from tests import toy

TOY = "--dataset toy --encoder tfidf --set c=10"


@pytest.fixture(autouse=True)
def data(tmp_path):
    toy.dataset_folder(tmp_path / "toy")
    toy.dataset_folder(tmp_path / "three", classes=3)


def results():
    return pd.read_parquet("results/local")


def test_a_run_stores_the_fixed_columns_and_a_rerun_trains_nothing(cli, monkeypatch):
    fits, logistic = [], linear.logistic
    monkeypatch.setattr(linear, "logistic", lambda *a, **k: fits.append(1) or logistic(*a, **k))
    first = cli(f"run --method cc,pacc --method emq,kdey {TOY}")
    assert len(fits) == 6  # five folds and the final fit, for all four methods
    assert "by positive share" in first.out and "uniform" in first.out and "on cpu" in first.err
    assert pq.read_table("results/local").schema == SCHEMA and len(results()) == 4 * 90
    assert results().groupby("sample")["true"].agg(lambda own: len(set(map(tuple, own)))).max() == 1
    again = cli(f"run --method cc,pacc,emq,kdey {TOY}")
    assert len(fits) == 6 and again.out == first.out and "4 finished" in again.err
    cli(f"run --method cc {TOY} --force")
    assert len(fits) == 12


def test_changed_data_or_settings_make_a_new_cell(cli):
    cli(f"run --method cc {TOY}")
    assert "1 to run" in cli(f"run --method cc {TOY} --set word_pairs=no --dry-run").out
    toy.table([100, 100], seed=5).to_csv("toy/train.csv", index=False)
    assert "1 to run" in cli(f"run --method cc {TOY} --dry-run").out
    assert results()["cell_id"].nunique() == 1


def test_a_suite_with_families_and_flags_that_override_it(cli):
    Path("suite.toml").write_text(
        'dataset = "toy"\nseeds = 3\n[[run]]\nmethod = "dqn-z-*"\n[[run]]\nmethod = ["cc", "pcc"]\n'
    )
    plan = cli("run --config suite.toml --seeds 2 --dry-run").out
    assert "18 cells" in plan and "16 trainings" in plan and not Path("results").exists()


@pytest.mark.parametrize(
    ("method", "lines"),
    [
        ("PACC", ["toy, tfidf, paper: pacc"]),
        ("*cc,prior", ["toy, tfidf, paper: cc, pacc", "three, paper: prior"]),
        ("readme", ["toy, paper: readme", "three, paper: readme"]),
    ],
)
def test_a_method_chooses_among_a_suites_cells_or_else_joins_every_run(cli, method, lines):
    Path("suite.toml").write_text(
        '[[run]]\nmethod = "cc,pacc,emq"\ndataset = "toy"\nencoder = "tfidf"\nset.c = 1\n'
        '[[run]]\nmethod = "prior"\ndataset = "three"\n'
    )
    plan = cli("run --config suite.toml --dry-run --method", method).out
    assert sorted(map(str.strip, plan.splitlines()[1:])) == sorted(lines)


def test_a_cell_that_does_not_fit_is_skipped_with_the_reason(cli):
    assert "hdy is for two classes" in cli("run --method hdy,prior --dataset three").err
    assert set(results()["method"]) == {"prior"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--method pac --dataset toy", "Nearest: 'pacc'"),
        ("--method cc --dataset agnew", "Nearest: 'agnews'"),
        ("--method cc --dataset toy --set epoch=3", "Nearest: 'epochs'"),
        ("--method cc --dataset toy --set epochs=many", "whole number"),
        ("--method cc --dataset toy --set bandwidth=1", "does not apply"),
        ("--method cc --dataset toy --text-column txt", "Nearest: 'text'"),
        ("--method cc --dataset toy --encoder cnn", "does not fit"),
        ("--method hdy --dataset three", "two classes"),
        ("--method cc --dataset toy --sample-size 500", "that works is 111"),
        ("--method cc --dataset digits --protocol app", "--protocol upp"),
        ("--method cc --dataset toy --train-size 4", "'ants' has 2"),
        ("--method cc --dataset toy --train-size 1.5", "share up to 1.0"),
        ("--dataset toy", "Name a method"),
        ("--method cc --dataset toy --device tpu", "JAX finds no TPU"),
        ("--method cc --dataset toy --seed 1 --seed=2", "--seed is given twice"),
        ("--method cc --dataset toy --set max_epochs=1 --set max-epochs=2", "set twice"),
    ],
)
def test_bad_input_is_refused_before_any_training(cli, flags, message):
    assert message in cli(f"run {flags}", status=2).err and not Path("results").exists()


def test_divergence_fails_the_cell_and_stores_nothing(cli):
    wild = "--set optimizer=sgd --set learning_rate=1e30 --set epochs=30 --set hidden_size=4"
    outcome = cli(f"run --method pacc,prior --dataset toy --encoder bag {wild}", status=1)
    assert "diverged" in outcome.err and set(results()["method"]) == {"prior"}


def test_intervals_are_stored_and_reported(cli):
    assert "coverage" in cli(f"run --method pacc {TOY} --intervals").out
    row = results().iloc[0]
    assert (row["lower"] <= row["estimated"]).all() and (row["estimated"] <= row["upper"]).all()


def test_one_file_runs_in_folds_with_bags(cli):
    outcome = cli(
        "run --method meanmap --dataset toy/train.csv --bag-size 4 --folds 2 --bags skewed"
    )
    stored = results()
    assert "acc. %" in outcome.out and stored["accuracy"].min() > 0.75
    assert set(stored["fold"]) == {0, 1} and set(stored["bag_size"]) == {4}


@pytest.mark.parametrize(
    ("axis", "flags"),
    [
        ("train-size", f"--method pacc {TOY} --values 20,50,100"),
        ("sample-size", f"--method pacc {TOY} --values 20,50,100"),
        ("bag-size", "--method meanmap --dataset toy --values 20,50,100"),
        (
            "tuplet-size",
            "--method dqn-z-avg --dataset toy --preset quick --set epochs=1 --values 20,50,100",
        ),
    ],
)
def test_a_sweep_ends_with_a_table_and_a_plot(cli, axis, flags):
    outcome = cli(f"sweep {axis} {flags}")
    assert ["method", "20", "50", "100"] in [line.split() for line in outcome.out.splitlines()]
    assert set(results()[axis.replace("-", "_")]) == {20, 50, 100}
    assert next(Path("results/local/_plots").iterdir()).read_bytes().startswith(b"\x89PNG")


def test_the_tuplet_sweep_is_the_papers_figure_7(cli):
    outcome = cli("sweep tuplet-size --dataset toy --dry-run")
    assert "dqn-r-nn ×4, dqn-z-nn ×4" in outcome.out and "--encoder lstm" in outcome.err


@pytest.mark.parametrize(
    ("topic", "name"),
    [
        ("methods", "kdey-cs"),
        ("datasets", "20news"),
        ("encoders", "tfidf"),
        ("protocols", "upp"),
        ("settings", "epochs"),
    ],
)
def test_list(cli, topic, name):
    assert name in cli(f"list {topic}").out


def test_a_changed_test_split_makes_a_new_cell(cli):
    cli("run --method prior --dataset toy")
    toy.table([100, 100], seed=5).to_csv("toy/test.csv", index=False)
    assert "1 to run" in cli("run --method prior --dataset toy --dry-run").out


def test_the_heads_partitions_do_not_train_dqn_again(cli):
    Path("suite.toml").write_text("[[run]]\nset.partitions = 1\n[[run]]\nset.partitions = 2\n")
    plan = cli("run --config suite.toml --method dqn-z-nn --dataset toy --dry-run").out
    assert "2 to run in 1 training" in plan


def test_a_new_setting_at_its_default_leaves_finished_cells_finished(cli, own_registry):
    class Later(METHODS["pacc"].aggregation):
        ridge: float = 0.0

    cli(f"run --method pacc {TOY}")
    METHODS["pacc"] = replace(METHODS["pacc"], aggregation=Later)
    assert "0 to run" in cli(f"run --method pacc {TOY} --dry-run").out
    assert "1 to run" in cli(f"run --method pacc {TOY} --set ridge=1 --dry-run").out
    cli(f"run --method pacc {TOY} --seed 1")
    assert cli("report --format csv").out.count("\n") == 3  # the header, the guess and one pacc


@pytest.mark.parametrize(
    ("flags", "encoder"), [("", "bag"), ("--encoder lstm", "lstm"), ("--set summary=last", "lstm")]
)
def test_the_tuplet_sweep_avoids_the_lstm_on_a_cpu_unless_asked(cli, tmp_path, flags, encoder):
    toy.dataset_folder(tmp_path / "texts")
    outcome = cli(f"sweep tuplet-size --dataset texts,digits --device cpu --dry-run {flags}")
    assert f"texts, {encoder}," in outcome.out
    assert ("--encoder lstm is the paper's" in outcome.err) == (encoder == "bag")
