"""The pieces of `predict`'s web page. They scale with the window, and need no script.

Text is escaped unless it is `Html`, which only this module makes.
"""

import html
from collections.abc import Iterable, Sequence

import numpy as np

from qbench.reporting.table import printable

_STYLE = """
:root { color-scheme: light dark; --ink: #1f2933; --dim: #56626e; --rule: #d9dee3;
  --paper: #fff; --line: #1765ad; --band: #1765ad38 }
@media screen and (prefers-color-scheme: dark) { :root { --ink: #e4e8ec; --dim: #a5afb9;
  --rule: #39424b; --paper: #161b20; --line: #74b6f2; --band: #74b6f244 } }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere;
  print-color-adjust: exact }
h1 { font-size: 1.6rem; line-height: 1.2 }
h2 { font-size: 1.2rem; margin: 2.4rem 0 .4rem }
p, ul { margin: .4rem 0; max-width: 46rem }
ul { padding-left: 1.2rem }
.dim, small, thead { color: var(--dim); font-size: .85rem }
summary { cursor: pointer; font-weight: 600; padding: .35rem 0 }
.rows { max-height: 34rem; overflow: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .25rem .5rem; border-bottom: 1px solid var(--rule); text-align: right }
td { white-space: nowrap }
th { font-weight: normal; text-align: left; min-width: 4.5rem }
thead tr { position: sticky; top: 0; z-index: 1; background: var(--paper) }
td:has(.bar) { width: 36%; min-width: 3rem }
.bar { position: relative; height: .9rem; border-inline: 1px solid var(--rule) }
.bar i, .bar b { position: absolute; top: 0; height: 100% }
.bar i { background: var(--band) }
.bar b { background: var(--line); width: 3px; margin-left: -1.5px }
.panels { display: grid; gap: 1.2rem 2rem; margin: .8rem 0;
  grid-template-columns: repeat(auto-fit, minmax(min(100%, 16rem), 1fr)) }
figure { margin: 0; display: grid; grid-template: auto 9rem auto / 2.8rem minmax(0, 1fr) }
figcaption { grid-column: 2; font-weight: 600; margin-bottom: .3rem }
.y, .x { display: flex; justify-content: space-between; color: var(--dim); font-size: .75rem;
  white-space: nowrap }
.y { grid-column: 1; flex-direction: column; text-align: right; margin: -.55rem .4rem -.55rem 0 }
.x { grid-column: 2; margin-top: .2rem }
svg { width: 100%; height: 100%; overflow: visible }
path { fill: none; vector-effect: non-scaling-stroke; stroke-linejoin: round }
.grid { stroke: var(--rule) }
.band { fill: var(--band) }
.lone { stroke: var(--band); stroke-width: 10 }
.line, .dots { stroke: var(--line); stroke-width: 2; stroke-linecap: round }
.dots { stroke-width: 6 }
@media (max-width: 34rem) { th, td { padding: .25rem } td small { display: block }
  table { font-size: .88rem } table:has(.bar) td:last-child { display: none } }
@media print { .rows { max-height: none } figure, tr { break-inside: avoid } }
"""
_MOST_DOTS = 36


class Html(str):
    pass


def tag(name: str, *content: str, **attributes: str) -> Html:
    """`kind` is the attribute `class`."""
    inner = "".join(c if isinstance(c, Html) else html.escape(printable(c)) for c in content)
    named = (("class" if key == "kind" else key, value) for key, value in attributes.items())
    given = "".join(f' {key}="{html.escape(value)}"' for key, value in named)
    return Html(f"<{name}{given}>{inner}</{name}>" + "\n" * (name in ("tr", "p", "figure")))


def name(text: str) -> Html:
    """A user's own words, whose direction of writing must not reach their neighbours."""
    return tag("bdi", text)


def document(title: str, *body: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{tag('title', title)}\n<style>{_STYLE}</style>\n{tag('body', *body)}</html>\n"
    )


def folded(title: str, *content: str, is_open: bool = False) -> Html:
    opened = {"open": ""} if is_open else {}
    return tag("details", tag("summary", name(title)), *content, **opened)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], names: int = 1) -> Html:
    """The first `names` columns hold names, and the others figures."""

    def line(cells: Sequence[str]) -> Html:
        first = (tag("th", name(cell)) for cell in cells[:names])
        return tag("tr", *first, *(tag("td", cell) for cell in cells[names:]))

    whole = tag("table", tag("thead", line(header)), tag("tbody", *map(line, rows)))
    return tag("div", whole, kind="rows")


def with_range(value: str, ends: str) -> Html:
    return tag("span", value, " ", tag("small", f"({ends})" if ends else ""))


def bar(share: float, lower: float, upper: float, top: float) -> Html:
    band = tag("i", style=f"left:{lower / top:.1%};width:{(upper - lower) / top:.1%}")
    mark = tag("b", style=f"left:{share / top:.1%}")
    return tag("div", "" if np.isnan(lower) else band, mark, kind="bar")


def axis_top(values: np.ndarray) -> float:
    return next(
        top for top in (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1) if np.nanmax(values) <= top + 1e-9
    )


def chart(
    title: str, periods: Sequence[str], places: np.ndarray, values: np.ndarray, top: float
) -> Html:
    """Shares, lower and upper bounds, `values` (3, points), at these `places` among the periods."""
    x, (share, lower, upper) = 100 * places / max(len(periods) - 1, 1), 100 - 100 * values / top

    def path(kind: str, xs: np.ndarray, ys: np.ndarray, step: str = "L") -> Html:
        points = step.join(f"{a:.1f} {b:.1f}" for a, b in zip(xs, ys, strict=True))
        return Html("") if np.isnan(ys).any() else tag("path", kind=kind, d=f"M{points}h0")

    paths = [tag("path", kind="grid", d="M0 0H100M0 50H100M0 100H100")]
    # A period with no rows breaks the line.
    for run in np.split(np.arange(len(x)), np.flatnonzero(np.diff(places) > 1) + 1):
        around = np.r_[x[run], x[run][::-1]], np.r_[lower[run], upper[run][::-1]]
        paths += [
            path("band" if run[1:].size else "lone", *around),
            path("line", x[run], share[run]),
        ]
    paths += [path("dots", x, share, "h0M")] * (len(x) <= _MOST_DOTS)
    about = f"From {values[0, 0]:.0%} to {values[0, -1]:.0%}"
    fitting = {"viewBox": "0 0 100 100", "preserveAspectRatio": "none", "aria-label": about}
    middle = [periods[len(periods) // 2]] * (len(periods) % 2 and len(periods) > 1)
    return tag(
        "figure",
        tag("figcaption", name(title)),
        tag("div", *(tag("span", f"{part * top:.0%}") for part in (1, 0.5, 0)), kind="y"),
        tag("svg", *paths, role="img", **fitting),
        tag("div", *(tag("span", p) for p in (periods[0], *middle, periods[-1])), kind="x"),
    )
