"""What a paper needs: ranks over data sets, a table to input, figures, and the suite."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from qbench.reporting.statistics import friedman
from tests import toy

PLUGIN = (
    "import qbench\nfrom sklearn.naive_bayes import GaussianNB\nqbench.register('nb', GaussianNB())"
)


def test_friedman_and_the_critical_difference_match_their_closed_forms():
    # Three methods in one order on 14 sets: χ² = 28 on 2 degrees, and Nemenyi's q is 2.343.
    found = friedman(pd.DataFrame(np.tile([[0.3], [0.1], [0.2]], 14)))
    assert found.ranks.to_dict() == {1: 1, 2: 2, 0: 3} and found.p == pytest.approx(np.exp(-14))
    assert found.critical_difference == pytest.approx(2.343 * np.sqrt(2 / 14), abs=1e-3)


@pytest.fixture
def ran(cli, own_registry):
    for seed, name in enumerate(["one", "two"]):
        vectors, labels = toy.numbers([120, 60], seed, 1.5)
        pd.DataFrame(vectors).assign(kind=labels).to_csv(f"{name}.csv", index=False)
    Path("own.py").write_text(PLUGIN)
    cli(
        "run --method prior,pacc,acc,nb --encoder linear --dataset one.csv,two.csv --plugin own.py "
        "--label-column kind --ignore 4 --folds 2 --seeds 4 --tune c=1,10 --set validation_folds=2"
    )


def test_one_report_gives_the_table_the_figures_and_the_suite(cli, ran, monkeypatch):
    # Rendering is slow, and one plot shows that it works.
    saving, kinds = Figure.savefig, []

    def save_first(figure, file, format, **options):
        kinds.append(format)
        return len(kinds) > 1 or saving(figure, file, format=format, **options)

    monkeypatch.setattr(Figure, "savefig", save_first)
    chosen = (
        "--method pacc=P_ACC&,acc=ACC,prior,nb --format latex-table --details "
        "--plots p --plot-format svg"
    )
    comment, *table = cli(f"report {chosen}").out.splitlines()
    assert comment.startswith("%") and "4 methods on 2 data sets" in comment
    assert table[2].startswith(r"data set & P\_ACC\& & ACC & prior")
    assert any(r"& \shortstack[r]{nb (linear,\\own\\classifier," in line for line in table)
    cells = table[4].split(" & ")
    row = "".join(line for line in table if line.startswith("one &"))  # over the stacked parts
    assert r"\textbf" in row and r"\S" in table[4] and r"\S" not in cells[3]
    assert set(kinds) == {"svg"} and "<svg" in Path("p/leaderboard.svg").read_text()
    drawn = {path.stem for path in Path("p").glob("*.svg")}
    assert {
        "critical-difference-paper",
        "all-methods-against-true-share-one",
        "mae-by-distance-from-training-two",
    } <= drawn
    assert "Unknown method" in cli("report --method kdey", status=2).err
    cli("report --output again.toml")
    assert "64 cells, 64 finished" in cli("run --config again.toml --dry-run").out
