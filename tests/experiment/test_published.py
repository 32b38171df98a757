"""The suites and results that the package carries, and a user's results beside them."""

import json
import tomllib
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import qbench
from benchmarks.measuring import RESULTS
from benchmarks.summary import digest_of_results
from qbench.experiment import spec
from qbench.experiment.published import SUMMARY, suites_with_results
from qbench.experiment.store import as_results, write_table


def keep(rows):
    write_table(as_results(rows), Path("results/local/cell.parquet"))


def published_cell(suite, dataset, method):
    rows = pd.read_parquet(RESULTS / suite / f"{dataset}-0.parquet").query("method == @method")
    return rows[rows["cell_id"] == rows["cell_id"].iloc[0]]


def test_the_summary_is_current_and_small():
    stored = pq.read_schema(SUMMARY).metadata[b"digest"]
    assert stored == digest_of_results(), "Run: python -m benchmarks.summary"
    assert SUMMARY.stat().st_size < 1_000_000


def test_the_summary_gives_the_errors_of_the_whole_results(cli):
    columns = ["method", "seeds", "mae", "mae_sd", "rmae", "kld", "uniform_mae"]
    whole = qbench.report(RESULTS / "starter")[columns]
    pd.testing.assert_frame_equal(qbench.report(against="starter")[columns], whole, rtol=1e-4)


def test_with_no_results_the_headline_suite_is_shown(cli):
    assert "--against published" in cli("report", status=2).err
    assert f"suite {suites_with_results()[0]}." in cli("report --against published").out
    assert "suite auto." in cli("report --against published --dataset imdb").out
    assert "Nearest: 'published'" in cli("report --against publish", status=2).err
    assert "Tests of MAE" in cli("report --against starter --details").out


def test_a_lone_dqn_is_shown_beside_the_published_baselines_and_the_paper(cli):
    cell = published_cell("auto", "agnews", "dqn-z-nn")
    keep(cell)
    page = " ".join(cli("report").out.split())
    assert f"> dqn-z-nn {cell['mae'].mean():.4f}" in page and "kdey 0.0" in page
    assert "dqn-z-nn, in the paper 0.033" in page and "agnews is a subset" in page
    assert "Your dqn-z-nn is in place" in page
    assert "kdey" not in cli("report --against none").out + cli("report --format csv").out
    assert "kdey" in cli("report --against published --details").out

    keep(cell.assign(dataset_fingerprint="the whole set", data_note=None))
    page = " ".join(cli("report").out.split())
    assert "Your copy of agnews differs" in page and "Your dqn-z-nn ran on other data" in page
    assert "In the published results, agnews is a subset" in page and "kdey 0.0" in page


def test_a_sweep_of_dqn_gets_baselines_and_not_the_published_sweep(cli):
    keep(published_cell("figure7", "agnews", "dqn-z-nn"))
    assert "pacc" in cli("report").out


def test_other_samples_are_not_set_beside_the_published_ones(cli):
    keep(published_cell("starter", "blobs", "kdey").assign(sample_size=77))
    outcome = cli("report --against published")
    assert "No published result" in outcome.err and "pacc" not in outcome.out


def test_run_with_no_arguments_is_the_starter_suite_on_which_counting_is_biased(cli):
    assert "dqn-z-nn ×3" in cli("run --dry-run").out
    assert "starter" in cli("list suites").out
    assert "Nearest: 'starter'" in cli("run --config startr", status=2).err
    cli("run --config starter --method cc,pacc --seeds 1")
    rows = pd.read_parquet("results/local")
    errors = rows.groupby("method")["mae"].mean()
    assert errors["cc"] > 3 * errors["pacc"]
    assert set(rows["dataset_fingerprint"]) == set(
        published_cell("starter", "blobs", "cc")["dataset_fingerprint"]
    )
    assert rows["processor"].notna().all()
    if (RESULTS.parent / ".git").exists():
        assert rows["commit"].str.fullmatch(r"[0-9a-f]{40}(\+edited)?").all()


@pytest.mark.parametrize(
    ("method", "lines"),
    [
        ("rlls", ["blobs, linear, paper: rlls", "blobs, linear, upp: rlls"]),
        ("dqn-u-avg", ["blobs, mlp, paper: dqn-u-avg"]),
    ],
)
def test_a_new_method_joins_only_the_runs_of_its_kind(cli, tmp_path, monkeypatch, method, lines):
    monkeypatch.setattr(spec, "SUITES", tmp_path)
    Path("small.toml").write_text(
        'dataset = "blobs,real/nsmc-films"\n[[run]]\nmethod = "auto"\n'
        '[[run]]\nmethod = "cc"\nencoder = "linear"\n'
        '[[run]]\nmethod = "pacc"\nencoder = "linear"\nprotocol = "upp"\n'
        '[[run]]\nmethod = "pacc,dqn-z-nn"\nencoder = "mlp"\n'
    )
    outcome = cli(f"run --config small --method {method} --dry-run")
    assert [line.strip() for line in outcome.out.splitlines()[1:]] == lines
    assert "need a local copy: real/nsmc-films" in outcome.err


def test_the_suite_of_an_older_cell_has_its_settings_and_not_the_defaults_of_today(cli):
    cell = published_cell("starter", "blobs", "pacc")
    params = json.loads(cell["params"].iloc[0]) | {"validation_folds": 3, "retired": 1}
    del params["folds_by"]  # before it was a setting, rows were shuffled
    params["run"]["version"] = "0"
    keep(cell.assign(params=json.dumps(params)))
    outcome = cli("report --format suite")
    settings = tomllib.loads(outcome.out)["run"][0]["set"]
    assert (settings["folds_by"], settings["validation_folds"]) == ("rows", 3)
    assert "retired" not in settings and "The code of 'pacc' has changed" in outcome.err

    params["run"]["changed"] = ["retired"]
    keep(cell.assign(params=json.dumps(params)))
    assert "no longer a setting" in cli("report --format suite", status=2).err
