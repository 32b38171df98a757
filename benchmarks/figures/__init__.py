"""Every measured table and plot of the README and the docs, made from results/."""

import re
from pathlib import Path

from benchmarks.figures import claims, errors, real_shift, speed
from benchmarks.figures.common import published
from benchmarks.measuring import RESULTS
from qbench.report.curves import curves_along
from qbench.report.plots import curve_plot

ROOT = RESULTS.parent
TABLES = {
    table.__name__: table
    for module in (claims, errors, real_shift, speed)
    for table in module.TABLES
}
PLOTS = {"figure6": "train_size", "figure7": "tuplet_size", "bag-size": "bag_size"}
_BLOCK = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def pages() -> dict[Path, str]:
    """Each page, with fresh tables."""
    return {
        path: _BLOCK.sub(lambda m: f"{m[1]}\n{TABLES[m[2]]()}\n{m[3]}", path.read_text("utf-8"))
        for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    }


def plots() -> dict[Path, bytes]:
    return {
        ROOT / f"docs/plots/{suite}.png": curve_plot(curves_along(published(suite), axis, "mae"))
        for suite, axis in PLOTS.items()
    }
