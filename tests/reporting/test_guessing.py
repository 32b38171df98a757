from pathlib import Path

import numpy as np
import pytest

import qbench
from tests import internals

HIDDEN = '{"use_groups": false, "run": {"changed": ["use_groups"]}}'
FIGURES = ["sets", "mean_over_guess", "worst_set", "worst_over_guess", "guess_wins"]


def store(method, errors, params="{}", protocol="groups", **columns):
    """A cell of two groups for each data set, with this mean error."""
    true = np.array([[0.5, 0.5], [0.6, 0.4]])
    for dataset, error in errors.items():
        name, each = str(len(list(Path().rglob("*.parquet")))), error * np.array([0.5, 1.5])
        constants = {"cell_id": name, "method": method, "params": params, "protocol": protocol}
        constants |= {"dataset": dataset, "dataset_fingerprint": "f", "classes": ["n", "p"]}
        constants |= {"seed": 0, "train_size": 9, "sample_size": 50, "fit_seconds": 1}
        samples = {"true": true, "estimated": true + np.outer(each, [-1, 1])}
        samples |= {"group": np.array(["x", "y"]), "mae": each, "rmae": each, "kld": each}
        internals.store_cell(Path(f"results/local/{name}.parquet"), constants | columns, samples)


def contenders():
    return qbench.report().dropna(subset="over_guess").groupby("contender").first()


def test_a_case_computed_by_hand(cli):
    store("prior", {"a": 0.1, "b": 0.2, "c": 0.04})
    store("auto", {"a": 0.05, "b": 0.05, "c": 0.04})  # 1/2, 1/4 and 1
    store("auto", {"a": 0.2, "b": 0.025, "c": 0.16}, HIDDEN)  # 2, 1/8 and 4
    store("pcc", {"b": 0.3, "d": 0.1})  # 3/2, and a set with no guess
    found = contenders()[[*FIGURES, "rank_over_sets"]].T.to_dict("list")
    assert found == {
        "auto": pytest.approx([3, 0.5, "c", 1, 0, (1 + 2 + 1.5) / 3]),
        "auto (use_groups=False)": pytest.approx([3, 1, "c", 4, 2, (3 + 1 + 3) / 3]),
        "pcc": pytest.approx([1, 1.5, "b", 1.5, 1, np.nan], nan_ok=True),
        "prior": pytest.approx([3, 1, "a", 1, 0, (2 + 3 + 1.5) / 3]),
    }
    ratios = qbench.report().set_index(["dataset", "variant"])["over_guess"]
    assert ratios["b", "auto"] == pytest.approx(1 / 4)
    page = " ".join(cli("report --details").out.split())
    assert "auto (use_groups=False) 3 1.00 4.00 c 2 2.3 auto 3 0.50 1.00 c 0 1.5" in page


def test_a_method_is_one_row_over_texts_and_tables_unless_its_variants_meet(cli):
    store("prior", {"text": 0.1, "table": 0.1})
    for version, dataset, error in [("3+weights", "text", 0.01), ("3", "table", 0.04)]:
        store("auto", {dataset: error}, f'{{"run": {{"version": "{version}"}}}}')
    for method in ("emq", "pcc"):
        store(method, {"text": 0.02}, encoder="tfidf")
        store(method, {"table": 0.08}, encoder="linear")
    store("pcc", {"text": 0.05}, encoder="bag")
    for version, dataset in [("1", "text"), ("2", "table")]:
        store("cc", {dataset: 0.1}, f'{{"run": {{"version": "{version}"}}}}')
    expected = {"prior": 1, "auto": 0.2, "emq (linear or tfidf)": 0.4}
    expected |= {"pcc (bag)": 0.5, "pcc (linear or tfidf)": 0.4}
    expected |= {"cc (version=1)": 1, "cc (version=2)": 1}
    assert contenders()["mean_over_guess"].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("guesses", "protocol"),
    [({}, "groups"), ({"a": 0.1, "b": 0}, "groups"), ({"a": 0.1, "b": 0.1}, "upp")],
)
def test_it_needs_real_groups_and_two_sets_on_which_the_guess_errs(cli, guesses, protocol):
    store("prior", guesses, protocol=protocol)
    store("auto", {"a": 0.05, "b": 0.05}, protocol=protocol)
    assert (
        "over the guess" not in cli("report --details").out and "over_guess" not in qbench.report()
    )


def test_a_report_has_one_set_of_mean_ranks(cli):
    store("prior", {"text": 0.2, "table": 0.2})  # behind the uniform guess, which has no rank
    store("auto", {"text": 0.01, "table": 0.04})
    store("emq", {"text": 0.02}, encoder="tfidf")
    store("emq", {"table": 0.03}, encoder="linear")
    table = qbench.report().set_index("method")
    expected = {"prior": 3, "auto": 1.5, "emq": 1.5, "uniform": np.nan}
    for column in ("mean_rank", "rank_over_sets"):
        assert table[column].to_dict() == pytest.approx(expected, nan_ok=True)
    lines = cli("report --metric mae --details --format markdown").out.splitlines()
    assert [line.split()[-2] for line in lines if line.startswith("| prior")][1:3] == ["3.0"] * 2
    stacked = cli("report --details --format latex-table").out.splitlines()
    ranks = [cell for line in stacked if line.startswith("mean rank") for cell in line.split()]
    assert [cell for cell in ranks if "." in cell] == ["3.0", "1.5", "1.5", "1.5"]
