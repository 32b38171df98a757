import re
from pathlib import Path

import pytest

from benchmarks import figures
from benchmarks.figures.common import cells_of, measured, published

ROOT = Path(__file__).parents[1]


def test_every_generated_table_is_current():
    stale = [path.name for path, text in figures.pages().items() if text != path.read_text("utf-8")]
    assert not stale, "Run: nox -s docs"


@pytest.mark.parametrize(
    ("column", "dataset", "metric", "scale"),
    [
        (2, "semeval2016-d", "kld", 1),
        (3, "semeval2016-e", "nmd", 4),
        (4, "airline-tweets", "mae", 1),
    ],
)
def test_the_headline_shows_the_strongest_baseline_at_its_best(column, dataset, metric, scale):
    cells = cells_of(published("real-shift"), protocol="groups", dataset=dataset)
    tried = measured("baseline_choice")[0].query("dataset == @dataset")
    errors = {}
    for best in tried.sort_values(metric, kind="stable").drop_duplicates("method").itertuples():
        is_variant = (cells["method"] == best.method) & (cells["encoder"] == best.inputs)
        if best.inputs == "stack":
            is_variant = cells["method"] == f"{best.method}-stack"
        is_variant &= cells["changed"].str.contains("use_groups") == (best.folds == "rows")
        errors[best.method] = scale * cells.loc[is_variant, metric].mean()
    others = {"auto", "emq-tempered", "prior", "uniform"}
    assert set(cells["method"].str.removesuffix("-stack")) - others == set(errors)
    headline = (ROOT / "README.md").read_text("utf-8").partition("real_shift_headline")[2]
    rows = (line.split("|") for line in headline.partition("<!-- end")[0].splitlines())
    shown = {row[1].strip(): row[column].strip() for row in rows if len(row) > column}
    assert min(errors, key=errors.get) in shown
    for method in shown.keys() & errors.keys():
        assert shown[method].startswith(f"{errors[method]:.3f}")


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
