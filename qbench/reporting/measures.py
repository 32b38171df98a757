"""What a report can show, and how each is written."""

from collections.abc import Iterable
from typing import NamedTuple

from qbench.base.notices import unknown


class Measure(NamedTuple):
    title: str
    digits: int
    missing: str = ""  # how to get it, where a result can lack it
    is_error: bool = True  # less is better, so it can be tested and ranked


_ORDER, _INTERVALS = "is for ordered classes. Run with --ordered", "needs a run with --intervals"
MEASURES = {
    "mae": Measure("MAE", 4),
    "rmae": Measure("RMAE", 3),
    "kld": Measure("KLD", 4),
    "nmd": Measure("NMD", 4, _ORDER),
    "rae": Measure("RAE", 3),
    "macro_nmd": Measure("macro-NMD", 4, _ORDER),
    "interval_score": Measure("interval score", 4, _INTERVALS),
    "coverage": Measure("coverage", 3, _INTERVALS, is_error=False),
    "width": Measure("width", 4, _INTERVALS, is_error=False),
}
ERRORS = [name for name, measure in MEASURES.items() if measure.is_error]


def measures_named(written: Iterable[str]) -> tuple[str, ...]:
    """With the one that is tested in front: the first error, or else the interval score."""
    names = [name.strip().lower().replace("-", "_") for name in written]
    for name in (name for name in names if name not in MEASURES):
        raise unknown("metric", name, (known.replace("_", "-") for known in MEASURES))
    tested = next((name for name in names if name in ERRORS), "interval_score")
    return tuple(dict.fromkeys([tested, *names]))
