"""The report's one screen: its figures, its sentences and its size."""

import json
import re
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import qbench
from qbench.data.catalogue import BLIND_SETS, REAL_SUITE
from qbench.experiment.published import SUMMARY, published_alone, suites_with_results
from qbench.reporting.document import Report
from qbench.reporting.leaderboard import Leaderboard
from qbench.reporting.results import Results
from qbench.reporting.statistics import margin_of_mean, paired_test
from qbench.sampling.protocols import SIX_KINDS
from tests.reporting.test_guessing import store


def said(cli, flags=""):
    return " ".join(cli(f"report {flags}").out.split())


def made_up(errors):
    """Results from {(method, data set, protocol): MAE}, with three seeds."""
    like = pd.read_parquet(SUMMARY).query("published == 'starter' and method == 'cc'").iloc[0]
    rows = [
        {**like, "method": m, "dataset": d, "protocol": p, "seed": seed, "mae": e, "uniform_mae": 1}
        for ((m, d, p), e), seed in product(errors.items(), range(3))
    ]
    return Results.of_means(pd.DataFrame(rows))


def screen(results, width=100):
    return Report(results, results, ("mae",)).rendered("table", width).plain


def test_the_lead_is_students_interval_of_the_log_ratios_over_data_sets(cli):
    best = {"a": 0.01, "b": 0.02, "c": 0.04}
    ratios = np.array([1.5, 2, 4])
    store("pacc", best)
    store("cc", dict(zip(best, ratios * [*best.values()], strict=True)))
    store("pcc", {name: 1.1 * error for name, error in best.items()})
    low, high = np.exp(stats.ttest_1samp(np.log(ratios), 0).confidence_interval())
    page = said(cli)
    assert f"cc 0.0150 0.0400 0.1600† {stats.gmean(ratios):.2f} {low:.2f}–{high:.2f}" in page
    assert page.index("pacc 0.01") < page.index(" pcc 0.01") < page.index(" cc 0.01")
    assert page.endswith(
        "pacc has the least MAE. The next, pcc, has 1.10 times as much (95% interval over 3 data "
        "sets: 1.10 to 1.10). Over so few data sets, cc cannot be told apart from pacc."
    )


def test_the_intervals_cover_the_true_ratio():
    rng = np.random.default_rng(0)
    over_sets = [pd.Series(rng.normal(0.1, 0.3, 5)) for _ in range(1000)]
    covered = [abs(logs.mean() - 0.1) < margin_of_mean(logs) for logs in over_sets]
    assert 0.93 < np.mean(covered) < 0.97
    covered = []
    for _ in range(400):  # one data set: 50 samples, 3 seeds, and a true ratio of 1
        errors = rng.exponential(size=(2, 50, 1)) * rng.lognormal(0, 0.1, (2, 1, 3))
        errors *= rng.lognormal(0, 0.3, errors.shape)
        covered.append(
            abs(np.log(errors[0].mean() / errors[1].mean())) < paired_test(*errors).margin
        )
    assert 0.92 < np.mean(covered) < 0.99


def test_a_method_that_ran_on_fewer_sets_is_placed_by_its_ratio_there(cli):
    store("pacc", {"easy": 0.01, "hard": 0.08})
    store("cc", {"easy": 0.03, "hard": 0.24})
    store("on-easy", {"easy": 0.02})  # the least mean error, if sets were not matched
    store("on-hard", {"hard": 0.04})
    page = said(cli)
    assert re.search(
        r"on-hard 0.0400\* 0.50 pacc .* 1.00\* (uniform .*)?on-easy 0.0200 2.00 .*cc ", page
    )
    assert "pacc has the least MAE, of the methods that ran most widely." in page
    assert "Where it ran, on-hard has 0.50 times as much (no interval" in page
    assert "on-hard" not in said(cli, "--dataset easy")
    assert "Nearest: 'easy'" in cli("report --dataset eas", status=2).err


def test_a_label_names_only_what_differs(cli):
    for dataset, encoder, version in [("text", "tfidf", "3+abcdef"), ("table", "linear", "3")]:
        run = {"version": version, "changed": []}
        store("emq", {dataset: 0.01}, json.dumps({"run": run}), encoder=encoder)
        store("cc", {dataset: 0.02}, json.dumps({"run": run}), encoder=encoder)
        changed = json.dumps({"c": 9, "run": run | {"changed": ["c"]}})
        store("cc", {dataset: 0.03}, changed, encoder=encoder)
    rows = cli("report --format markdown").out.splitlines()[4:8]
    assert [row.split(" | ")[0] for row in rows] == ["| emq", "| cc", "| cc (c=9)", "| uniform"]
    assert "linear or tfidf: cc, emq" in said(cli)
    assert "SLD 0.0100" in said(cli, "--method emq=SLD")


def test_many_sets_give_a_column_to_each_kind_of_shift_and_the_blind_ones_stand_apart():
    errors = {}
    for dataset, (place, kind) in product([*REAL_SUITE, *BLIND_SETS], enumerate(SIX_KINDS)):
        is_blind = dataset in BLIND_SETS
        errors["auto", dataset, kind] = 0.1
        errors["emq-bcts", dataset, kind] = 0.01 if is_blind else 0.1 * 2 ** (place or -1)
    page = screen(made_up(errors))
    words = " ".join(page.split())
    assert "groups- groups- upp- upp- upp- 95% blind MAE groups alone joined held-out" in words
    assert "emq-bcts 1.00* 2.00 4.00 8.00 16.0† 32.0† 5.04 5.04–5.04 1.00*" in words
    assert "design, emq-bcts has the least MAE, and auto has 10.0 times as much" in words
    assert "other 13 sets, auto has the least MAE. The next, emq-bcts, has 5.04" in words
    board = Leaderboard(made_up(errors).on_sets(["blind/*"]), "mae")
    assert board.labels[board.best(board.main)] == "emq-bcts" and board.blind.empty


@pytest.mark.parametrize("width", [60, 100])
def test_long_names_and_many_methods_still_fit(width):
    methods = [f"{'a long name ' * 9}{number}" for number in range(70)]
    sets = [f"{'x' * 90}{number}" for number in range(2)]
    errors = {(m, d, "upp"): 0.01 + i / 1000 for (i, m), d in product(enumerate(methods), sets)}
    lines = screen(made_up(errors), width).splitlines()
    assert len(lines) <= 60 and max(map(len, lines)) <= width
    assert "more rows do not fit" in " ".join(lines) and "name 0 has the least" in " ".join(lines)


@pytest.mark.parametrize("suite", suites_with_results())
def test_every_published_suite_fits_one_screen(suite):
    lines = screen(published_alone(suite)).splitlines()
    assert len(lines) <= 60 and max(map(len, lines)) <= 100


def test_a_measure_has_the_name_that_was_typed_in_every_format(cli):
    store("pacc", {"a": 0.01, "b": 0.02})
    store("cc", {"a": 0.03, "b": 0.05})
    for kind, (typed, other) in product(
        ["table", "latex-table", "csv"], [("rae", "rmae"), ("rmae", "rae")]
    ):
        page = cli(f"report --metric {typed},kld --format {kind}").out.lower()
        assert typed in page and "kld" in page and other not in page
    assert "rmae" not in qbench.report(metric="rae")
    cli("report --metric rae,mae,kld --format latex-table --output table.tex")
    table = Path("table.tex").read_text()
    assert table.count(r"\begin{tabular}") == 1 and table.count("\npacc &") == 3
