"""Plots, as a file's bytes. Without pyplot, no window or global state is involved."""

import io
import json
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from qbench.reporting.comparison import errors_by_shift
from qbench.reporting.curves import Curves
from qbench.reporting.leaderboard import Leaderboard
from qbench.reporting.names import problem_names, variant_names
from qbench.reporting.results import MEASURES, Results
from qbench.reporting.statistics import Ranking

# These three were set by hand, for plots that are easy to read.
_MOST_POINTS = 3000  # samples in a scatter plot
_MOST_ROWS = 40  # of the leaderboard
_BINS = 10  # along the axis of a line of means
_SAMPLE_BANDS = "Bands: ± two standard errors over the test samples"
MARKERS = "osD^vPX"
_LINES = ("-", ":", "-.")
_LOOK: Any = {
    "text.parse_math": False,  # a "$" in a name is a dollar sign
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "font.size": 9,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "lines.markersize": 4,
}


def drawing(draw: Callable[..., Figure]) -> Callable[..., bytes]:
    """Make a function that returns a figure return a file's bytes, in the format `kind`."""

    @wraps(draw)
    def drawn(*arguments: object, kind: str = "png") -> bytes:
        with mpl.rc_context(_LOOK), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the default font lacks some scripts
            figure = draw(*arguments)
            figure.savefig(file := io.BytesIO(), format=kind, dpi=120, bbox_inches="tight")
        return file.getvalue()

    return drawn


def grid(
    count: int, size: tuple[float, float] = (4.2, 3.2), across: int = 3
) -> tuple[Figure, list[Axes]]:
    """A figure of `count` plots, each of `size` inches, in rows of about `across`."""
    across = min(count, 2 if count == 4 and across == 3 else across)
    down = -(-count // across)
    figure = Figure((size[0] * across + 0.8, size[1] * down + 0.5), layout="constrained")
    return figure, [figure.add_subplot(down, across, place + 1) for place in range(count)]


def styles_of(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """One look for each name, the same in every panel. References are grey."""
    distinct = list(dict.fromkeys(names))
    reference = {"color": "0.45", "linestyle": "--"}
    others = [name for name in distinct if name.split(" ")[0] not in ("uniform", "forest")]
    styles = {
        name: {"color": f"C{i % 10}", "marker": MARKERS[i % 7], "linestyle": _LINES[i // 10 % 3]}
        for i, name in enumerate(others)
    }
    return {name: styles.get(name, reference) for name in distinct}


def legend(figure: Figure, handles: Mapping[str, Artist]) -> None:
    across = max(1, int(figure.get_figwidth() * 12 / (max(map(len, handles)) + 6)))
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=across, frameon=False
    )


@drawing
def curve_plot(curves: Curves) -> Figure:
    figure, axes = grid(len(curves.panels))
    styles = styles_of(name for lines in curves.panels.values() for name in lines)
    handles: dict[str, Artist] = {}
    for ax, (title, lines) in zip(axes, curves.panels.items(), strict=True):
        for name, line in lines.items():
            if line["x"].isna().all():
                handles[name] = ax.axhline(line["mean"].iloc[0], **styles[name])
                continue
            (handles[name],) = ax.plot(line["x"], line["mean"], **styles[name])
            low = line["mean"] - line["sd"]
            high = line["mean"] + line["sd"]
            low = low.clip(line["mean"] / 3)
            colour = styles[name]["color"]
            ax.fill_between(line["x"], low, high, color=colour, alpha=0.18, lw=0)
        if curves.axis not in ("train_size", "label_noise"):
            ticks = sorted({x for line in lines.values() for x in line["x"].dropna()})
            ax.set_xscale("log")
            ax.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        if curves.value != "accuracy":
            log_errors(ax)
        ax.minorticks_off()
        ax.set(title=title, xlabel=curves.axis_name, ylabel=curves.value_name)
    if curves.cells["seed"].nunique() > 1:
        figure.suptitle("Bands: ± one standard deviation over seeds", fontsize=8, color="0.35")
    legend(figure, handles)
    return figure


def log_errors(ax: Axes) -> None:
    """The guess is often ten times the rest, which would flatten them on a linear axis."""
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(mpl.ticker.LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
    ax.minorticks_off()


class Panel:
    """One problem's results. Names and looks are of all problems, so that a method keeps them."""

    def __init__(self, results: Results, problem: int, metric: str) -> None:
        self.results = results.having("problem", problem)
        self.metric = metric
        self.title = problem_names(results.cells)[problem]
        self.names = variant_names(results.cells)
        self.styles = styles_of(self.names.values())
        cells = self.results.cells
        self.variants = variant_names(cells[cells["method"] != "uniform"])
        # Of each sample from its cell's training shares, where those were stored.
        distances = [pd.Series(dtype=float)]
        by_cell = self.results.samples.groupby("cell")["row"]
        for cell, rows in by_cell:
            if training := json.loads(cells.loc[cell, "origin"]).get("train_shares"):
                true = results.shares(rows.to_numpy(), "true")
                distances.append(pd.Series(np.abs(true - training).mean(axis=1), rows.index))
        self.distances = pd.concat(distances)

    def shares(self, variant: int) -> tuple[np.ndarray, np.ndarray]:
        """(true, estimated), a row a sample."""
        rows = self.results.having("variant", variant).samples["row"].to_numpy()
        return self.results.shares(rows, "true"), self.results.shares(rows, "estimated")

    def error_lines(self, lines: Mapping[int, pd.DataFrame], along: str) -> Figure:
        """Each variant's `mean` errors against their index, with a band from their `sem`."""
        figure, (ax,) = grid(1, (6.4, 3.8 + len(lines) / 16))
        handles = {}
        for variant, line in lines.items():
            name = self.names[variant]
            handles[name] = _banded(ax, line.where(line["mean"] > 1e-9), self.styles[name])
        log_errors(ax)
        ax.set(title=self.title, xlabel=along, ylabel=MEASURES[self.metric].title)
        figure.suptitle(_SAMPLE_BANDS, fontsize=8, color="0.35")
        legend(figure, handles)
        return figure

    def by_shift(self, measure: str) -> dict[int, pd.DataFrame]:
        """For each variant that has the measure: its `mean` and `sem` at each level of shift."""
        means = errors_by_shift(self.results, measure).dropna(axis=1, how="all")
        errors = errors_by_shift(self.results, measure, "sem")
        return {own: pd.DataFrame({"mean": means[own], "sem": errors[own]}) for own in means}


def _banded(ax: Axes, line: pd.DataFrame, style: dict[str, Any]) -> Artist:
    low = (line["mean"] - 2 * line["sem"]).clip(line["mean"] / 3)  # a log axis has no 0
    high = line["mean"] + 2 * line["sem"]
    ax.fill_between(line.index, low, high, color=style["color"], alpha=0.13, lw=0)
    return ax.plot(line["mean"], **style)[0]


def shown_classes(shares: np.ndarray) -> np.ndarray:
    """The positive class of two, or else every class."""
    return (shares[:, 1:] if shares.shape[1] == 2 else shares).ravel()


@drawing
def shift_plot(panel: Panel) -> Figure:
    lines = panel.by_shift(panel.metric)
    return panel.error_lines(lines, next(iter(lines.values())).index.name)


@drawing
def coverage_plot(panel: Panel) -> Figure:
    lines = panel.by_shift("coverage")
    figure, (ax,) = grid(1, (6.4, 3.8 + len(lines) / 16))
    handles: dict[str, Artist] = {
        "95%, as claimed": ax.axhline(95, color="0.45", linestyle="--", lw=1)
    }
    for variant, line in lines.items():
        name = panel.names[variant]
        handles[name] = _banded(ax, 100 * line, panel.styles[name])
    ax.set(title=panel.title, xlabel=line.index.name, ylabel="coverage, %")
    figure.suptitle(_SAMPLE_BANDS, fontsize=8, color="0.35")
    ax.set_ylim(min(80, ax.get_ylim()[0]), 101)
    legend(figure, handles)
    return figure


@drawing
def diagonal_plot(panel: Panel) -> Figure:
    """Estimated against true share, a plot for each method."""
    count = len(panel.variants)
    figure, axes = grid(count, (2.6, 2.7), across=4 if count < 17 else 6)
    for ax, (variant, name) in zip(axes, panel.variants.items(), strict=True):
        true, estimated = (s[:: 1 + len(s) // _MOST_POINTS] for s in panel.shares(variant))
        top = min(1, 1.05 * max(true.max(), estimated.max()))
        ax.plot([0, top], [0, top], color="0.45", linestyle="--", lw=1)
        ax.scatter(shown_classes(true), shown_classes(estimated), s=8, alpha=0.4, lw=0)
        ax.set(xlabel="true share", ylabel="estimated share", aspect="equal")
        ax.set_title(name, fontsize=9, wrap=True)
    figure.suptitle(panel.title)
    return figure


@drawing
def leaderboard_plot(board: Leaderboard, parts: Mapping[str, pd.Index]) -> Figure:
    """A plot for each part of the problems: each method's error over that part's best."""
    rows = [row for row in board.order if row != board.uniform][:_MOST_ROWS] or board.order
    across = len(parts) if len(parts) <= 4 else 3
    down = -(-len(parts) // across)
    size = (1.6 + max(5, 2.4 * across), down * (0.9 + 0.22 * len(rows)) + 0.3)
    figure = Figure(size, layout="constrained")
    axes = figure.subplots(down, across, sharex=True, sharey=True, squeeze=False).ravel()
    ratios = [1.0]
    for ax, (title, problems) in zip(axes, parts.items(), strict=False):
        best = board.best(problems)
        for place, row in enumerate(rows):
            lead = board.lead(row, best, problems)
            colour = "C1" if row in board.own else "C0"
            ax.hlines(place, lead.lower, lead.upper, color=colour, lw=5, alpha=0.3)
            ax.plot(lead.ratio, place, "D" if row == best else "o", color=colour)
            ratios.append(lead.ratio)
        ax.axvline(1, color="0.45", linestyle="--", lw=1)
        ax.set_title(title, fontsize=9)
        ax.tick_params(labelbottom=True)
    for unused in axes[len(parts) :]:
        unused.remove()
    first = axes[0]
    first.set_yticks(range(len(rows)), [board.labels[row] for row in rows])
    # An interval over few data sets can be vast, so the points set the axis.
    limits = (np.nanmin(ratios) / 1.35, np.nanmax(ratios) * 1.35)
    first.set(xscale="log", xlim=limits, ylim=(len(rows) - 0.5, -0.5))
    ticks = (1, 1.5, 2, 3, 5) if limits[1] < 6 else (1, 2, 5)
    first.xaxis.set_major_locator(mpl.ticker.LogLocator(subs=ticks))
    first.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    first.minorticks_off()
    name = MEASURES[board.metric].title
    figure.supxlabel(f"{name} over that of the best (◆), with its 95% interval", fontsize=9)
    return figure


@drawing
def critical_difference_plot(ranking: Ranking, names: dict[int, str]) -> Figure:
    """A bar joins the methods whose mean ranks are closer than the critical difference."""
    ranks = ranking.ranks.to_numpy()
    count = len(ranking.ranks)
    lasts = np.searchsorted(ranks, ranks + ranking.critical_difference) - 1
    bars = [(i, last) for i, last in enumerate(lasts) if last > max(i, lasts[i - 1] if i else 0)]
    top = 0.6 + 0.35 * len(bars)
    figure, (ax,) = grid(1, (7, 0.5 + 0.26 * (top + count / 2 + 2)))
    for place, (variant, rank) in enumerate(ranking.ranks.items()):
        is_left = place < count / 2
        depth = top + min(place, count - 1 - place)
        end = 0.8 if is_left else count + 0.2
        ax.plot([rank, rank, end], [0, depth, depth], color="0.3", lw=0.9, clip_on=False)
        label = f"{names[variant]}  {rank:.2f} " if is_left else f" {rank:.2f}  {names[variant]}"
        ax.text(end, depth, label, ha="right" if is_left else "left", va="center")
    for level, (first, last) in enumerate(bars):
        ax.plot([ranks[first] - 0.03, ranks[last] + 0.03], [0.4 + 0.35 * level] * 2, "C0", lw=3)
    ax.set(xlim=(1, count), ylim=(top + count / 2, 0), xticks=range(1, count + 1), yticks=[])
    ax.xaxis.tick_top()
    ax.grid(False)
    ax.spines[:].set_visible(False)
    ax.spines["top"].set_visible(True)
    ax.set_title(
        f"Mean rank on {ranking.sets} data sets. Friedman's p = {ranking.p:.2g}; bars join "
        f"methods within the critical difference, {ranking.critical_difference:.2f}",
        fontsize=9,
    )
    return figure


@drawing
def joint_diagonal_plot(panel: Panel) -> Figure:
    """The mean estimate, ± one deviation, by true share."""
    (figure, (ax,)) = grid(1, (5.2, 4.8 + len(panel.names) / 10))
    handles = {}
    for variant in panel.variants:
        line = _binned(*map(shown_classes, panel.shares(variant)))
        name = panel.names[variant]
        (handles[name],) = ax.plot(line["x"], line["mean"], **panel.styles[name])
        band = (line["mean"] + sign * line["sd"] for sign in (-1, 1))
        ax.fill_between(line["x"], *band, color=panel.styles[name]["color"], alpha=0.08, lw=0)
    top = min(1, max(ax.get_xlim()[1], ax.get_ylim()[1]))
    ax.plot([0, top], [0, top], color="0.45", linestyle="--", lw=1, zorder=1)
    ax.set(xlabel="true share", ylabel="estimated share", xlim=(0, top), ylim=(0, top))
    ax.set(aspect="equal", title=panel.title)
    legend(figure, handles)
    return figure


@drawing
def distance_plot(panel: Panel) -> Figure:
    lines = {}
    for variant in panel.variants:
        errors = panel.results.having("variant", variant).samples[panel.metric]
        if len(pairs := pd.concat([panel.distances, errors], axis=1, join="inner")):
            lines[variant] = _binned(*pairs.to_numpy().T).set_index("x")
    return panel.error_lines(lines, "mean distance of the true shares from the training shares")


def _binned(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    bins = pd.DataFrame({"x": x, "y": y}).groupby(pd.cut(x, _BINS, labels=False))
    return bins.agg(x=("x", "mean"), mean=("y", "mean"), sd=("y", "std"), sem=("y", "sem"))
