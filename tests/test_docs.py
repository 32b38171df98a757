import re
from pathlib import Path

import pytest

from benchmarks import figures, reference
from benchmarks.figures.common import published

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("generator", [figures, reference], ids=["tables", "reference"])
def test_what_is_generated_is_current(generator):
    pages = generator.pages()
    stale = [path.name for path, text in pages.items() if text != path.read_text("utf-8")]
    assert not stale, "Run: nox -s docs"


def test_the_readme_shows_every_method_of_the_standard_suite():
    readme = (ROOT / "README.md").read_text("utf-8")
    shown = readme.partition("<!-- figures: leaderboard -->")[2].partition("<!-- end -->")[0]
    for method in set(published("standard").cells["method"]) - {"uniform"}:
        assert re.search(rf"\b{method}\b", shown), method


def test_links_lead_to_files_and_headings():
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md")]:
        for target, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
        ):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.M)
                anchors = [heading.lower().replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, target, anchor)


def test_the_site_and_the_index_lead_to_every_page():
    pages = {path.name for path in ROOT.glob("docs/*.md")} - {"index.md"}
    for listing in ("mkdocs.yml", "docs/index.md"):
        assert pages <= set(re.findall(r"[\w-]+\.md", (ROOT / listing).read_text("utf-8")))


def test_every_flag_in_the_manual_exists():
    """A page may also name the flags of the tools that develop, measure and run qbench."""
    of_other_tools = {"--keep", "--rehearse", "--host", "--nthreads", "--memory-limit"}
    flag = re.compile(r"(?<![\w-])--[a-z][a-z-]*")
    known = set(flag.findall(reference.commands())) | of_other_tools
    for page in ROOT.glob("docs/*.md"):
        assert set(flag.findall(page.read_text("utf-8"))) <= known, page.name
