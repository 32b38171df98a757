import io
import json
import shutil
import subprocess
from html.parser import HTMLParser
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import qbench
from qbench import metrics
from qbench.reporting.statistics import holm
from tests import internals

AWKWARD = ["a_b", "100%", "<b>bold", "[red]x", "=1+1", r"$\x{#&~^|"]


def store(method, noise, seed=0, dataset="toy", settings=None, slope=1, reach=None, **columns):
    """Write one made-up cell, and return its errors."""
    positive = np.repeat(np.arange(2, 9) / 10, 4)
    rng = np.random.default_rng([seed, *method.encode()])
    off = (0.45 + slope * (positive - 0.45) + rng.normal(0, noise, len(positive))).clip(0, 1)
    true, estimated = (np.stack([1 - own, own], axis=1) for own in (positive, off))
    name = str(len(list(Path().rglob("*.parquet"))))
    constants = {
        "cell_id": name,
        "method": method,
        "params": json.dumps(settings or {}),
        "seed": seed,
    }
    constants |= {
        "dataset": dataset,
        "dataset_fingerprint": "f",
        "protocol": "paper",
        "train_size": 9,
    }
    constants |= {"sample_size": 100, "classes": ["n", "p"], "fit_seconds": 1, "predict_seconds": 1}
    by_sample = {
        "true": true,
        "estimated": estimated,
        "shift": positive,
        "mae": metrics.mae(true, estimated),
    }
    by_sample |= {f.__name__: f(true, estimated, 100) for f in (metrics.rmae, metrics.kld)}
    if reach is not None:
        by_sample |= {
            "lower": estimated - reach,
            "upper": estimated + reach,
            "nmd": by_sample["mae"],
        }
    internals.store_cell(Path(f"results/local/{name}.parquet"), constants | columns, by_sample)
    return by_sample["mae"]


def summary(cli):
    return pd.read_csv(io.StringIO(cli("report --format csv").out))


def test_means_spreads_and_a_holm_family_that_one_seed_does_not_join(cli):
    _, other, _ = (
        np.array([store(method, noise, seed) for seed in range(3)])
        for method, noise in (("pacc", 0.02), ("cc", 0.04), ("pcc", 0.05))
    )
    store("acc", 0.1)
    table = summary(cli).set_index("method")
    assert table.loc["cc", "mae"] == pytest.approx(other.mean())
    assert table.loc["cc", "mae_sd"] == pytest.approx(other.mean(axis=1).std(ddof=1))
    assert table.loc["pacc", "reduction"] == 0 and table.loc["pacc", "is_best"]
    tested = table.dropna(subset="p_t").sort_values("p_t")
    assert set(tested.index) == {"uniform", "cc", "pcc"} and table.loc["acc", "p_one_seed"] < 0.01
    expected = np.maximum.accumulate(tested["p_t"] * [3, 2, 1])
    np.testing.assert_allclose(tested["p_t_holm"], expected)
    page = cli("report --details").out
    assert f"{table.loc['cc', 'p_t_holm']:.3f}" in page and "lucky training" in " ".join(
        page.split()
    )


def test_a_model_that_collapsed_is_marked_and_is_never_the_best(cli):
    errors = store("dqn-z-nn", 1e-4, slope=0), store("cc", 0.5)
    table = summary(cli).set_index("method")
    assert table["collapsed"].to_dict() == {"uniform": False, "cc": False, "dqn-z-nn": True}
    assert errors[0].mean() < errors[1].mean() and not table.loc["dqn-z-nn", "is_best"]
    line = next(line for line in cli("report").out.splitlines() if line.startswith("dqn"))
    assert "‡" in line and "*" not in line


def test_intervals_are_ranked_by_their_score_and_their_coverage_is_plotted(cli, monkeypatch):
    from matplotlib.figure import Figure

    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    store("cc", 0.03)
    assert "--intervals" in cli("report --metric coverage", status=2).err
    errors, _ = store("pacc", 0.03, reach=0.06), store("acc", 0.03, reach=0.001)
    flags = "--metric coverage,width,interval-score,rae,macro-nmd"
    table = qbench.report(metric=flags.split()[1]).set_index("method")
    assert table["is_best"].to_dict() == {"acc": False, "pacc": True}
    expected = [(errors <= 0.06).mean(), 0.12, 0.12 + 40 * (errors - 0.06).clip(0).mean()]
    found = table.loc["pacc", ["coverage", "width", "interval_score", "rae", "macro_nmd"]]
    rmae = qbench.report().set_index("method").loc["pacc", "rmae"]
    assert list(found) == pytest.approx([*expected, rmae, errors.mean()])
    page = cli(f"report {flags} --plots plots --format markdown").out.replace("|", "")
    assert "interval score coverage width RAE macro-NMD" in " ".join(page.split())
    assert Path("plots/coverage-by-shift-toy.png").exists()
    by_shift = 100 * (errors <= 0.06).reshape(7, 4).mean(axis=1)
    np.testing.assert_allclose(figures[-1].axes[0].lines[-1].get_ydata(), by_shift)


def test_holm():
    adjusted = holm(np.array([0.04, np.nan, 0.01, 0.03]))
    np.testing.assert_allclose(adjusted, [0.06, np.nan, 0.03, 0.06])


@pytest.mark.parametrize(
    "difference",
    [
        {"settings": {"c": 1}},
        {"protocol": "upp"},
        {"dataset_fingerprint": "g"},
        {"sample_size": 50},
        {"encoder": "bag"},
    ],
)
def test_unlike_runs_are_never_averaged(cli, difference):
    errors = [store("pacc", 0.01).mean(), store("pacc", 0.1, seed=1, **difference).mean()]
    rows = summary(cli).query("method == 'pacc'")
    assert sorted(rows["mae"]) == pytest.approx(errors) and (rows["seeds"] == 1).all()


def test_the_tables_fit_80_columns_and_show_the_guess_the_note_and_the_paper(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    for dataset in ("imdb", "yelp", "agnews", "20news"):
        for seed in (0, 1):
            store("dqn-z-nn", 0.01, seed, dataset, encoder="lstm", data_note="subset: fewer rows")
            store("cc", 0.9, seed, dataset, encoder="lstm", data_note="subset: fewer rows")
    page = cli("report --against paper --details").out
    assert max(map(len, page.splitlines())) <= 80
    assert "†" in next(line for line in page.splitlines() if line.startswith("cc"))
    assert all(
        part in page for part in ("uniform", "agnews (subset)", "0.033", "mean rank", "test pool")
    )


@pytest.fixture
def awkward(cli):
    for name in AWKWARD:
        store(name, 0.02, dataset="<i>50%_[bold]")
    return cli


def test_names_stay_text_in_the_terminal_markdown_and_csv(awkward):
    shown = awkward("report").out
    assert all(name in shown for name in AWKWARD)
    page = awkward("report --format markdown").out
    assert "<b>" not in page and r"\[red\]x" in page
    assert "'=1+1" in set(summary(awkward)["method"])
    assert {row["method"] for row in json.loads(awkward("report --format json").out)} > set(AWKWARD)


def test_names_stay_text_in_a_self_contained_page(awkward):
    texts, sources, parser = [], [], HTMLParser()
    parser.handle_data = texts.append
    parser.handle_starttag = lambda tag, pairs: sources.extend(
        v for k, v in pairs if k in ("src", "href")
    )
    parser.feed(awkward("report --format html").out)
    assert set(AWKWARD) < set(texts)
    assert len(sources) == 4 and all(source.startswith("data:image/png") for source in sources)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_compiles_and_fits_its_page(awkward):
    for seed, dataset in product(range(2), "abcdef"):
        store("a method with a long name (and settings)", 0.02, seed, dataset)
    awkward("report --output table.tex")
    awkward("report --format latex-table --metric rae,mae,kld --output part.tex")
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        r"\begin{table}\input{part}\end{table}\end{document}"
    )
    for name in ("table", "paper"):
        log = subprocess.check_output(["pdflatex", "-halt-on-error", name])
        assert b"Output written" in log and b"Overfull" not in log


def test_the_detailed_table_to_input_is_cut_to_the_width_of_an_article(cli):
    for number in range(9):
        store(f"m{number}", 0.02)
    lines = cli("report --format latex-table --details").out.splitlines()
    assert [line.count("&") for line in lines if "& m" in line] == [5, 5]


def test_a_long_latex_table_is_cut_to_fit_pages(cli):
    names = [f"m{number:03}" for number in range(80)]
    for name in names:
        store(name, 0.02)
    tabulars = cli("report --format latex").out.split(r"\begin{tabular}")[1:]
    assert max(tabular.count(r"\\") for tabular in tabulars) < 60
    assert all(name in tabulars[0] + tabulars[1] for name in names)


def test_plots_are_saved_but_never_among_the_results(cli):
    for size in (2, 4, 8):
        store("dqn-z-nn", 0.1 / size, tuplet_size=size)
    cli("report --plots plots")
    assert "mae-by-tuplet-size.png" in {path.name for path in Path("plots").iterdir()}
    assert "_plots" in cli("report --plots results/local/plots", status=2).err


def test_plots_show_every_method_and_each_keeps_its_look(cli, monkeypatch):
    from matplotlib.figure import Figure

    methods = [f"m{number:02}" for number in range(12)]
    for dataset, own in (("all", methods), ("some", methods[5:])):
        for method in own:
            store(method, 0.02, dataset=dataset)
    figures = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: figures.append(figure))
    cli("report --plots plots")
    del figures[0]  # the leaderboard
    assert [len(figure.axes) for figure in figures] == [1, 12, 1, 1, 7, 1, 1]
    whole, part = (
        {
            text.get_text(): (line.get_color(), line.get_marker(), line.get_linestyle())
            for text, line in zip(legend.get_texts(), legend.get_lines(), strict=True)
        }
        for legend in (figures[3].legends[0], figures[6].legends[0])
    )
    assert len(figures[3].axes[0].collections) == 13  # a band for each line
    assert len(set(whole.values())) == 13 and part.items() < whole.items()
