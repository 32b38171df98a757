"""Tables of errors, accuracy and coverage."""

from scipy.stats import gmean

from benchmarks.figures.common import (
    NETWORK,
    TEXT_SETS,
    cells_of,
    marked,
    measured,
    over_seeds,
    published,
    table,
)
from qbench.methods.registry import METHODS
from qbench.reporting import paper
from qbench.reporting.names import data_notes
from qbench.reporting.table import NOT_RUN, figure

_SPREAD = "± is the standard deviation over seeds; a method without one ran with one seed."


def _errors(method: str, encoder: str | None, suite: str = "figure5") -> list[str]:
    """On each text set. The encoder None stands for that set's network."""
    results = published(suite)
    encoders = [NETWORK[name] if encoder is None else encoder for name in TEXT_SETS]
    return [
        over_seeds(cells_of(results, dataset=name, method=method, encoder=own))
        for name, own in zip(TEXT_SETS, encoders, strict=True)
    ]


def headline() -> str:
    shown = [("uniform", ""), ("cc", "tfidf"), ("pacc", "tfidf"), ("emq-bcts", "tfidf")]
    shown += [("kdey", "tfidf"), ("auto", ""), ("dqn-z-nn", None)]
    rows = [[f"{m} ({e})" if e else m, *_errors(m, e, "auto")] for m, e in shown]
    rows += [
        ["dqn-z-nn, in the paper", *(paper.published("dqn-z-nn", n, "mae") for n in TEXT_SETS)]
    ]
    return table(["MAE", *map(marked, TEXT_SETS)], rows, _SPREAD)


def data_differences() -> str:
    return "".join(f"- {note}\n" for note in data_notes(published("figure5").cells))


def figure5() -> str:
    rows, filled = [], []
    for method in METHODS:
        ours = _errors(method, "lstm" if METHODS[method].encoders else "")
        theirs = [figure(paper.published(method, name, "mae"), digits=3) for name in TEXT_SETS]
        pairs = list(zip(ours, theirs, strict=True))
        filled += [own != NOT_RUN for own, printed in pairs if printed]
        if set(ours) != {NOT_RUN}:
            rows.append([method, *(cell for pair in pairs for cell in pair)])
    header = [cell for name in TEXT_SETS for cell in (marked(name), "paper")]
    count = f"{sum(filled)} of the paper's {len(filled)} cells are filled."
    return table(["MAE, on the LSTM", *header], rows, f"{count} {_SPREAD}")


def transformer_on_agnews() -> str:
    cells = published("transformer").cells.query("encoder != '' and dataset == 'agnews'")
    errors = cells.pivot(index="encoder", columns="method", values="mae")
    rows = [[name, *map(figure, own)] for name, own in errors.iterrows()]
    return table([f"MAE on {cells['train_size'].iloc[0]:,} rows", *errors.columns], rows)


def transformer_on_topics() -> str:
    cells = published("transformer").cells.query("encoder != '' and dataset == 'semeval2016-d'")
    errors = cells.pivot(index="encoder", columns="method", values="mae")
    return table(
        ["MAE on semeval2016-d's topics", *errors.columns], errors.map(figure).itertuples()
    )


def same_posteriors() -> str:
    rows, lines = measured("same_posteriors")[0].set_index("method"), []
    for name, own in rows.groupby("dataset", sort=False):
        best = [f"{own[side].min():.4f} ({own[side].idxmin()})" for side in ("qbench", "quapy")]
        lines.append([marked(name), *best, f"{own['qbench'].min() / own['quapy'].min():.3f}"])
    return table(["MAE", "qbench", "QuaPy", "ratio"], lines)


def auto_versus_quapy() -> str:
    theirs, lines, ratios = measured("quapy_pipeline")[0], [], []
    for (name, size), own in theirs.groupby(["dataset", "train_size"], sort=False):
        cells = published("auto").cells.query("protocol == 'paper' and method == 'auto'")
        ours = cells[(cells["dataset"] == name) & (cells["train_size"] == size)]
        errors = own.drop(columns=["dataset", "train_size"]).set_index("seed")
        assert sorted(ours["seed"]) == sorted(errors.index)
        best = errors[errors.mean().idxmin()]
        ratio = ours["mae"].mean() / best.mean()
        ratios += [ratio] if ours["train_request"].iloc[0] == "" else []
        shown = f"{figure(best.mean(), best.std())} ({best.name})"
        lines.append([marked(name), f"{size:,}", over_seeds(ours), shown, f"{ratio:.2f}"])
    note = (
        f"Over {len(best)} seeds. On all rows, the ratios' geometric mean is {gmean(ratios):.2f}."
    )
    return table(["MAE", "training rows", "auto", "QuaPy", "ratio"], lines, note)


def intervals() -> str:
    uci = published("uci-multiclass").cells.query("method == 'auto'")
    width = (uci["width"] / uci["mae"]).median()
    return (
        f"On the {len(uci)} multi-class UCI sets, `auto`'s intervals cover "
        f"{uci['coverage'].mean():.1%} on average, and {uci['coverage'].min():.0%} at worst. At "
        f"the median they are {width:.1f} times as wide as the MAE.\n"
    )


TABLES = [
    headline,
    data_differences,
    figure5,
    transformer_on_agnews,
    transformer_on_topics,
    same_posteriors,
    auto_versus_quapy,
    intervals,
]
