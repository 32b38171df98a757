"""The figures that set all methods side by side."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from qbench.reporting.plots import Panel, drawing, grid, legend, shown_classes
from qbench.reporting.statistics import Ranking

_BINS = 10


@drawing
def critical_difference_plot(ranking: Ranking, names: dict[int, str]) -> Figure:
    """A bar joins the methods whose mean ranks are closer than the critical difference."""
    ranks, count = ranking.ranks.to_numpy(), len(ranking.ranks)
    lasts = np.searchsorted(ranks, ranks + ranking.critical_difference) - 1
    bars = [(i, last) for i, last in enumerate(lasts) if last > max(i, lasts[i - 1] if i else 0)]
    top = 0.6 + 0.35 * len(bars)
    figure, (ax,) = grid(1, (7, 0.5 + 0.26 * (top + count / 2 + 2)))
    for place, (variant, rank) in enumerate(ranking.ranks.items()):
        is_left = place < count / 2
        depth, end = top + min(place, count - 1 - place), 0.8 if is_left else count + 0.2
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
    (figure, (ax,)), handles = grid(1, (5.2, 4.8 + len(panel.names) / 10)), {}
    for variant in panel.variants:
        line, name = _binned(*map(shown_classes, panel.shares(variant))), panel.names[variant]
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
            lines[variant] = _binned(*pairs.to_numpy().T).set_index("x")["mean"]
    return panel.error_lines(lines, "mean distance of the true shares from the training shares")


def _binned(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    bins = pd.DataFrame({"x": x, "y": y}).groupby(pd.cut(x, _BINS, labels=False))
    return bins.agg(x=("x", "mean"), mean=("y", "mean"), sd=("y", "std"))
