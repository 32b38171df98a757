"""The README's leaderboard: what `qbench report results/standard` prints, as Markdown."""

from benchmarks.figures.common import NotMeasuredError, published, table
from benchmarks.measuring import RESULTS
from qbench.reporting.formats import markdown, terminal
from qbench.reporting.leaderboard import Leaderboard
from qbench.reporting.results import Results
from qbench.reporting.screen import WIDTH, Screen
from qbench.sampling.protocols import SIX_KINDS


def _standard() -> Results:
    if not (RESULTS / "standard").exists():
        raise NotMeasuredError("standard")
    return published("standard")


def _as_markdown(results: Results) -> str:
    screen = Screen(Leaderboard(results, "mae"), ["mae"], against_paper=False)
    return markdown(screen.tables(2 * WIDTH), heading="")  # a page has room for every column


def leaderboard() -> str:
    return _as_markdown(_standard())


def blind_leaderboard() -> str:
    """The blind sets alone, by kind of sample."""
    return _as_markdown(_standard().on_sets(["blind/*"]))


def blind_coverage() -> str:
    cells = _standard().on_sets(["blind/*"]).cells.query("method == 'auto'")
    coverage = cells.pivot_table("coverage", "dataset", "protocol")[list(SIX_KINDS)]
    coverage.loc["mean"] = coverage.mean()
    return table(["auto's coverage", *coverage], coverage.map("{:.0%}".format).itertuples())


def starter() -> str:
    """What `qbench run` ends with."""
    screen = Screen(Leaderboard(published("starter"), "mae"), ["mae", "rmae", "kld"], False)
    return f"```text\n{terminal(screen.tables(WIDTH), WIDTH).plain.strip()}\n```\n"


TABLES = [starter, blind_coverage, leaderboard, blind_leaderboard]
