"""The plot of `qbench predict`."""

import pandas as pd
from matplotlib.figure import Figure

from qbench.base.notices import InputError
from qbench.reporting.plots import MARKERS, drawing, grid, legend

_MOST_PANELS = 36  # set by hand, for a plot that is easy to read


@drawing
def shares_plot(estimates: pd.DataFrame, group_keys: pd.DataFrame, period: int | None) -> Figure:
    """The output of `predict`: lines with bands over periods, or points with bars for groups.

    `group_keys` has each group's names. One runs along the axis, and the others make panels.
    """
    along = group_keys.iloc[:, period or 0]
    ordered = sorted(set(along), key=lambda name: (name.startswith("("), name))
    places = pd.Index(ordered if period else along.unique())
    titles = pd.Series(
        [" / ".join(names) for names in group_keys.drop(columns=along.name).to_numpy()]
    )
    if titles.nunique() > _MOST_PANELS:
        raise InputError(
            f"A plot has up to {_MOST_PANELS} panels, but --by makes {titles.nunique():,}."
        )
    figure, axes = grid(titles.nunique(), (7.5, 3.8) if titles.nunique() == 1 else (4.2, 3.0))
    classes = list(estimates.groupby("class", sort=False))
    handles = {}
    top = 1.05 * estimates[["prevalence", "upper"]].max(axis=None)
    for ax, title in zip(axes, titles.unique(), strict=False):
        for number, (name, of_class) in enumerate(classes):
            rows = of_class[(titles == title).to_numpy()]
            colour = f"C{number % 10}"
            x = places.get_indexer(along[titles == title]).astype(float)
            if period is not None and len(x) > 1:
                ax.fill_between(x, rows["lower"], rows["upper"], color=colour, alpha=0.2, lw=0)
            else:
                x += 0.5 * ((number + 0.5) / len(classes) - 0.5)
                ax.vlines(x, rows["lower"], rows["upper"], color=colour, alpha=0.4, lw=5)
            shape = MARKERS[number % 7] + ("" if period is None else "-")
            (handles[str(name)],) = ax.plot(x, rows["prevalence"], shape, color=colour)
        step = 1 + len(places) // (25 if titles.nunique() == 1 else 13)
        ax.set_xticks(range(0, len(places), step), places[::step], rotation=40, ha="right")
        ax.set(xlabel=along.name, ylabel="share", title=title)
        ax.set(ylim=(0, top), xlim=(-0.5, len(places) - 0.5))
    legend(figure, handles)
    return figure
