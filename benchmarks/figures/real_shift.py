"""The tables of the real suite, and the README's picture."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.stats import gmean

from benchmarks.figures.common import GROUPED_SETS, TEXT_SETS, measured, published, table
from qbench.reporting.plots import drawing, grid, legend


def _cells() -> pd.DataFrame:
    cells = published("real-suite").cells.query("method != 'uniform'")
    return cells.assign(sees_groups=~cells["changed"].str.contains("use_groups"))


def real_suite_by_set() -> str:
    errors = _cells().pivot_table("mae", "dataset", ["method", "sees_groups"])
    wanted = {name: (name, True) for name in ("prior", "emq-bcts", "pcc", "emq-tempered", "auto")}
    wanted["auto, groups hidden"] = ("auto", False)
    shown = errors[list(wanted.values())]
    shown.loc["geometric mean"] = gmean(shown)
    return table(["MAE", *wanted], shown.map("{:.3f}".format).itertuples())


def real_suite_intervals() -> str:
    cells, columns = _cells().query("method == 'auto'").set_index("dataset").sort_index(), []
    for sees_groups in (False, True):
        sets = cells[cells["sees_groups"] == sees_groups]
        coverage, widths = sets["coverage"], sets["width"] / sets["mae"]
        columns.append([*map("{:.0%}".format, [*coverage, coverage.mean()])])
        columns.append([*map("{:.1f}".format, [*widths, widths.median()])])
    header = ["coverage, groups hidden", "width / MAE", "coverage, groups given", "width / MAE"]
    names = [*cells.index.unique(), "mean coverage, median width"]
    return table(["auto", *header], zip(names, *columns, strict=True))


def six_kinds() -> str:
    trials = measured("drift_rule")[0]
    lines = []
    for kind, sets in trials.groupby("kind", sort=False):
        ratios = (f"{gmean(sets['mae'] / sets[other]):.2f}" for other in ("mae_pcc", "mae_em"))
        coverage = f"{sets['coverage'].mean():.1%} ({sets['coverage'].min():.0%})"
        means = (f"{gmean(sets[name]):.3f}" for name in ("mae", "width", "interval_score"))
        lines.append([kind, *ratios, coverage, *means])
    groups = trials.query("kind == 'groups'")
    departures = groups["departures_covered"]
    expected = groups["mae_expected"] / groups["mae"]
    header = [
        "MAE over PCC's",
        "over EM's",
        "coverage (worst set)",
        "MAE",
        "width",
        "interval score",
    ]
    return table(
        ["protocol", *header],
        lines,
        f"Under groups, the interval of a group's difference from all groups covers "
        f"{departures.mean():.0%} (worst set {departures.min():.0%}). The error that fit says to "
        f"expect is {expected.min():.1f} to {expected.max():.1f} times the real one, by set.",
    )


def drift_constants() -> str:
    fitted = measured("drift_constants")[0].iloc[0]
    left_out = pd.DataFrame(measured("drift_rule")[0]["constants"].tolist())
    symbols = ["a", "b", "w₁", "w₂", "w₃", "w₄"]
    ranges = [
        " to ".join(map("{:g}".format, sorted({c.min(), c.max()}))) for _, c in left_out.items()
    ]
    lines = [["from all sets", *map("{:g}".format, fitted[:6])], ["with one left out", *ranges]]
    return table(["fitted", *symbols], lines)


def hedges() -> str:
    errors = measured("hedges")[0].set_index(["hedge", "dataset"])["mae"]
    rows = []
    for hedge in errors.index.unique("hedge").drop("none"):
        ratios = errors[hedge] / errors["none"]
        changes = [*ratios[list(GROUPED_SETS)], gmean(ratios[list(TEXT_SETS)])]
        rows.append([hedge, *(f"{ratio - 1:+.0%}" for ratio in changes)])
    return table(["change in MAE from hedge=0", *GROUPED_SETS, "four text sets under paper"], rows)


@drawing
def complaints_plot() -> Figure:
    results, cells = published("real-suite"), _cells().query("method == 'auto'")
    cells = cells[(cells["dataset"] == "airline-tweets") & ~cells["sees_groups"]]
    days = results.table.take(results.only(cells).samples["row"].to_numpy()).to_pandas()
    negative = list(days["classes"][0]).index("negative")
    for column in ("true", "estimated", "lower", "upper"):
        days[column] = days[column].str[negative]
    days[["airline", "day"]] = days["group"].str.extract(r"(.*?)\W*\d{4}-\d\d-(\d\d)")
    airlines = days.sort_values("day").astype({"day": int}).groupby("airline")
    airlines = airlines.filter(lambda rows: len(rows) > 2).groupby("airline")
    figure, axes = grid(airlines.ngroups, (1.35, 1.7), across=airlines.ngroups)
    for ax, (airline, rows) in zip(axes, airlines, strict=True):
        band = ax.fill_between(rows["day"], rows["lower"], rows["upper"], alpha=0.2, linewidth=0)
        (line,) = ax.plot(rows["day"], rows["estimated"])
        (dots,) = ax.plot(rows["day"], rows["true"], "ko", markersize=3)
        ax.set(title=airline, ylim=(0, 1), xticks=days["day"].astype(int).unique())
        ax.yaxis.set_major_formatter(PercentFormatter(1))
        ax.tick_params(labelleft=ax is axes[0])
    axes[0].set_ylabel("negative tweets")
    axes[len(axes) // 2].set_xlabel("day in February 2015")
    legend(figure, {"estimate": line, "95% interval": band, "true share": dots})
    return figure


TABLES = [real_suite_by_set, real_suite_intervals, six_kinds, drift_constants, hedges]
