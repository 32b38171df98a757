import re
from pathlib import Path

from benchmarks import figures

ROOT = Path(__file__).parents[1]


def test_every_generated_table_is_current():
    stale = [path.name for path, text in figures.pages().items() if text != path.read_text("utf-8")]
    assert not stale, "Run: nox -s docs"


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
