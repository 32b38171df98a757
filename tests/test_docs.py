import re
from pathlib import Path

import pandas as pd

import qbench
from benchmarks import figures
from benchmarks.figures.common import published

ROOT = Path(__file__).parents[1]


def test_every_generated_table_is_current():
    stale = [path.name for path, text in figures.pages().items() if text != path.read_text("utf-8")]
    assert not stale, "Run: nox -s docs"


def test_the_readme_shows_every_method_of_the_standard_suite():
    readme = (ROOT / "README.md").read_text("utf-8")
    shown = readme.partition("<!-- figures: leaderboard -->")[2].partition("<!-- end -->")[0]
    for method in set(published("standard").cells["method"]) - {"uniform"}:
        assert re.search(rf"\b{method}\b", shown), method


def follow(page, cli):
    for kind, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S):
        if kind == "sh":
            for line in code.splitlines():
                cli(line.removeprefix("qbench ").replace("--seeds 3", "--seeds 1"))
        elif code.startswith("# "):
            Path(code.split()[1]).write_text(code)
        else:
            exec(code, {})


def test_the_analysts_tutorial_finds_the_monthly_shares(cli):
    follow("docs/first-estimate.md", cli)
    answers, found = pd.read_csv("answers.csv"), pd.read_csv("shares.csv")[1::2]
    true = (answers["label"] == "malignant").groupby(answers["date"].str[:7]).mean().to_numpy()
    assert set(found["source"]) == {"audit"} and abs(found["prevalence"] - true).max() < 0.07
    assert "2024-06" in Path("shares.html").read_text("utf-8")


def test_the_researchers_tutorial_puts_a_plugin_on_a_leaderboard(cli, own_registry):
    follow("docs/first-comparison.md", cli)
    assert len(Path("halfway.py").read_text().splitlines()) <= 25
    assert set(pd.read_parquet("results/local")["method"]) == {"halfway"}
    errors = qbench.report(against="published").set_index("method")["mae"]
    assert errors["pacc"] < errors["halfway"] < errors["pcc"]  # since it is half way between them
    table = Path("table.tex").read_text()
    assert table.count(r"\begin{tabular}") == 1 and "halfway" in table and "kdey" in table
    assert "Your halfway is in place" in Path("leaderboard.html").read_text("utf-8")


def test_links_lead_to_files_and_headings():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_python_examples_run(tmp_path, monkeypatch, optimised):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(
        "".join(
            re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.S)
        ),
        names,
    )
    by_month = names["later"].groupby(names["later"]["date"].dt.month)["target"].mean()
    assert abs(names["shares"]["prevalence"][1::2] - by_month.to_numpy()).max() < 0.08
    assert {"SLD"} < set(names["table"]["variant"].str.split().str[0])
    assert names["pooled"].shape == (50, 10) and abs(names["one"] - names["true"]).max() < 0.05
