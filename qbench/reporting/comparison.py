"""The comparison tables: errors as in the paper's Figure 5, tests, costs, and errors by shift."""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from qbench.reporting import paper
from qbench.reporting.names import data_notes, duration, family_of, problem_names, variant_names
from qbench.reporting.results import MEASURES, Results
from qbench.reporting.statistics import mean_ranks, ranking
from qbench.reporting.summary import against_guess, guess_table, summarise
from qbench.reporting.table import (
    BEST,
    COLLAPSED,
    NO_BETTER_THAN_GUESSING,
    NOT_RUN,
    TIED,
    Column,
    Table,
    figure,
)
from qbench.sampling.protocols import PROTOCOLS, Protocol

Entry = Callable[[pd.Series], str]  # from a row of the summary

_MOST_ACROSS = 4  # methods in a table by shift; more go down its side


def comparison_tables(results: Results, metrics: Sequence[str], against_paper: bool) -> list[Table]:
    """For each protocol and training size. Tests and ranks are of the first metric."""
    tables = []
    for part in results.blocks():
        block = _Block(part, metrics)
        tables += [block.errors(against_paper), *block.over_guess()]
        tables += [block.details(), *block.tuned()]
    return tables


def paper_tables(results: Results, metrics: Sequence[str]) -> list[Table]:
    """For each error: data sets down and methods across, with the tests as marks."""
    errors = (name for name in metrics if MEASURES[name].is_error)
    having = {name: results.only(results.cells.dropna(subset=name)) for name in errors}
    return [_Block(part, [name]).marked() for name in having for part in having[name].blocks()]


class _Block:
    """The tables of results that share a protocol and a kind of training data."""

    def __init__(self, results: Results, metrics: Sequence[str]) -> None:
        self.cells = results.cells
        self.metrics = metrics
        self.tested = MEASURES[metrics[0]].title
        self.summary = summarise(results, metrics[0])
        self.problems = problem_names(self.cells)
        self.variants = variant_names(self.cells)
        self.rows = {problem: self.summary.loc[problem] for problem in self.problems}
        leaders = self.summary.groupby("variant")["leader"].first()
        self.ranks = leaders.map(mean_ranks(self.summary, metrics[0])).dropna()
        first = self.cells.iloc[0]
        size = f", train size {first['train_request']}" if first["train_request"] else ""
        shift = f", {first['training_shift']}" if first["training_shift"] else ""
        self.condition = f"protocol {first['protocol']}{size}{shift}"

    def errors(self, against_paper: bool) -> Table:
        """Methods down, and each problem's errors across."""
        columns = []
        for problem, rows in self.rows.items():
            for metric in (name for name in self.metrics if rows[name].notna().any()):
                error = partial(_error, rows, metric)
                reduction = _reduction(rows, metric)
                columns.append(self._column(problem, MEASURES[metric].title, error, reduction))
                if against_paper and rows["dataset"].iloc[0] in paper.DATASETS:
                    columns.append(self._column(problem, "paper", partial(_published, metric), ""))
            if rows["accuracy"].notna().any() and rows["bag_size"].any():
                columns.append(self._column(problem, "acc. %", _accuracy, ""))
        if self.cells["dataset"].nunique() > 1 and len(self.ranks) > 1:
            entries = [figure(self.ranks.get(variant), digits=1) for variant in self.variants]
            columns.append(Column("", "mean rank", [*entries, ""]))
        names = [*self.variants.values(), "DQN's error reduction"]
        notes = self._error_notes(any(column.entries[-1] for column in columns), against_paper)
        return Table(f"Errors, {self.condition}", "method", names, columns, notes)

    def over_guess(self) -> list[Table]:
        figures = against_guess(self.cells, self.summary, self.metrics[0])
        return [] if figures is None else [guess_table(figures, self.metrics[0], self.condition)]

    def details(self) -> Table:
        """Methods down, and each problem's tests, times and intervals across."""
        entry_of: dict[str, Entry] = {
            "seeds": lambda row: str(row.seeds),
            "reduction": lambda row: "" if pd.isna(row.reduction) else f"{row.reduction:+.0%}",
            "p": _p_value,
            "time": lambda row: "" if pd.isna(row.seconds) else duration(row.seconds),
            "coverage": lambda row: "" if pd.isna(row.coverage) else f"{row.coverage:.1%}",
            "width": lambda row: figure(row.width),
            "interval score": lambda row: figure(row.interval_score),
        }
        columns = [
            self._column(p, name, entry) for p in self.problems for name, entry in entry_of.items()
        ]
        filled = [column for column in columns if set(column.entries) - {"", NOT_RUN}]
        title = f"Tests of {self.tested} and time, {self.condition}"
        return Table(title, "method", list(self.variants.values()), filled, self._test_notes())

    def tuned(self) -> list[Table]:
        """The commonest choice over seeds and folds."""
        choices = (json.loads(tuned).get("tune", {}).values() for tuned in self.cells["tuned"])
        cells = self.cells.assign(chosen=[" ".join(map(str, values)) for values in choices])
        usual = cells.groupby(["variant", "problem"])["chosen"].agg(lambda texts: texts.mode()[0])
        texts = usual.unstack(fill_value="").loc[list(self.variants), list(self.problems)]
        texts = texts[(texts != "").any(axis=1)].rename(index=self.variants, columns=self.problems)
        title = f"Tuned values, {self.condition}"
        note = "The commonest choice over seeds and folds."
        return [Table.of(title, texts.rename_axis("method"), note)] if len(texts) else []

    def marked(self) -> Table:
        """Problems down and methods across, with the best and those tied with it marked."""
        metric = self.metrics[0]
        found = ranking(self.summary, self.metrics[0])

        def entry(row: pd.Series) -> str:
            # One seed can show that a difference is noise, but not that it is real.
            is_tied = row.p_t_holm >= 0.05 or row.p_one_seed >= 0.05
            return _figure(row, metric) + (BEST if row.is_best else TIED if is_tied else "")

        columns = []
        for variant, name in self.variants.items():
            entries = [self._entry(problem, variant, entry, NOT_RUN) for problem in self.problems]
            errors = self.summary[metric].xs(variant, level="variant")
            mean = (
                figure(errors.mean(), digits=MEASURES[metric].digits)
                if NOT_RUN not in entries
                else ""
            )
            rank = figure(self.ranks.get(variant), digits=1) if found else ""
            columns.append(Column("", name, [*entries, mean, rank]))
        notes = [f"{BEST} best; {TIED} not told apart from the best at 5%.", *self._friedman_note()]
        if (self.summary["seeds"] == 1).any():
            notes.append("With one seed, the test counts the noise of the samples alone.")
        rows = [*self.problems.values(), "mean", "mean rank"]
        return Table(
            f"{MEASURES[metric].title}, {self.condition}", "data set", rows, columns, notes
        )

    def _friedman_note(self) -> list[str]:
        if (found := ranking(self.summary, self.metrics[0])) is None:
            return []
        return [
            f"Friedman's test of {len(found.ranks)} methods on {found.sets} data sets: p = "
            f"{found.p:.2g}; the critical difference of ranks is {found.critical_difference:.2f}."
        ]

    def _column(self, problem: int, name: str, entry: Entry, *below: str) -> Column:
        absent = NOT_RUN if name in (self.tested, "seeds") else ""
        entries = [self._entry(problem, variant, entry, absent) for variant in self.variants]
        return Column(self.problems[problem], name, [*entries, *below])

    def _entry(self, problem: int, variant: int, entry: Entry, absent: str) -> str:
        rows = self.rows[problem]
        return entry(rows.loc[variant]) if variant in rows.index else absent

    def _error_notes(self, has_reduction: bool, against_paper: bool) -> list[str]:
        summary = self.summary
        sizes = self.summary.groupby("problem")["sample_size"].first()
        marks = f"{BEST} best; {NO_BETTER_THAN_GUESSING} no better than the uniform guess"
        marks += f"; {COLLAPSED} collapsed to a constant" if summary["collapsed"].any() else ""
        marks += "; ± standard deviation over seeds." if summary["seeds"].max() > 1 else "."
        if not sizes.any():
            marks += " Each real group is one sample."
        elif sizes.nunique() == 1:
            marks += f" Samples of {sizes.iloc[0]:,}."
        else:
            each = (f"{name} {sizes[problem]:,}" for problem, name in self.problems.items())
            marks += f" Sample sizes: {', '.join(each)}."
        notes = [marks]
        if has_reduction:
            notes.append("DQN's error reduction is that of the best DQN against the best baseline.")
        if against_paper:
            notes.append(
                "paper: its Figure 5, with an LSTM, its own protocol and the published data."
            )
        expected = pd.to_numeric(summary["folds"], errors="coerce") * summary["seeds"]
        if (summary["cells"] < expected).any():
            notes.append("Some means lack folds that have not finished.")
        return notes + self._friedman_note() + data_notes(self.cells)

    def _test_notes(self) -> list[str]:
        notes = [
            "reduction: of the error, against the best baseline. p: of the ratio to the best "
            "method's error, with the noise of both seeds and samples, Holm-corrected within a "
            "data set. It holds for this test pool only."
        ]
        if self.summary["p_one_seed"].notna().any():
            notes.append(
                "With 1 seed no test can tell a better method from a lucky training; > marks a "
                "difference that the samples' noise alone explains. Add --seeds 3."
            )
        if self.summary["coverage"].notna().any():
            notes.append(
                "coverage and width: of the 95% intervals, over samples and classes. The interval "
                "score is the width plus 40 times any miss."
            )
        return notes


def _figure(row: pd.Series, metric: str) -> str:
    return figure(row[metric], row[f"{metric}_sd"], MEASURES[metric].digits)


def _error(rivals: pd.DataFrame, metric: str, row: pd.Series) -> str:
    if not MEASURES[metric].is_error:
        return _figure(row, metric)
    is_poor = row.method != "uniform" and row[metric] >= row[f"uniform_{metric}"] - 1e-12
    is_best = row[metric] == rivals.loc[~rivals["collapsed"], metric].min()
    mark = COLLAPSED if row.collapsed else BEST if is_best else ""
    return _figure(row, metric) + (NO_BETTER_THAN_GUESSING if is_poor else "") + mark


def _published(metric: str, row: pd.Series) -> str:
    return figure(paper.published(row.method, row.dataset, metric), digits=3)


def _accuracy(row: pd.Series) -> str:
    return figure(row.accuracy, row.accuracy_sd, digits=1, scale=100)


def _reduction(rows: pd.DataFrame, metric: str) -> str:
    dqn = rows.loc[rows["method"].map(family_of) == "dqn", metric].min()
    baseline = rows.loc[rows["is_baseline"], metric].min()
    return (
        f"{1 - dqn / baseline:+.0%}"
        if MEASURES[metric].is_error and baseline > 0 and pd.notna(dqn)
        else ""
    )


def _p_value(row: pd.Series) -> str:
    if pd.isna(row.pairs):
        return "best"
    if pd.notna(row.p_one_seed):
        bound = math.floor(100 * row.p_one_seed) / 100
        return f">{bound:.2f}" if row.p_one_seed > 0.05 else "1 seed"
    return "<0.001" if row.p_t_holm < 0.001 else figure(row.p_t_holm, digits=3)


def errors_by_shift(results: Results, metric: str, statistic: str = "mean") -> pd.DataFrame:
    """For one problem: levels down, with the axis's name on the index, and variants across.

    `statistic` is "mean", or "sem" for its standard error over the samples.
    """
    samples = results.samples
    first = results.cells.iloc[0]
    if first["hidden_class"]:
        name = "hidden share"
        levels = samples["shift"]
    elif samples["shift"].isna().any():
        name = "largest share"
        levels = samples["largest"]
    else:
        n_classes = results.shares(samples["row"].to_numpy()[:1], "true").shape[1]
        by_skew = PROTOCOLS.get(first["protocol"], Protocol()).shifts_by_skew(n_classes)
        name = "Zipf skew" if by_skew else "positive share"
        levels = samples["shift"]
    variants = samples["cell"].map(results.cells["variant"])
    rounded = (levels + 1e-9).round(1).rename(name)
    means = samples[metric].groupby([rounded, variants]).agg(statistic).unstack()
    return means[list(variant_names(results.cells))]


def shift_tables(results: Results) -> list[Table]:
    tables = []
    for problem, name in problem_names(results.cells).items():
        part = results.having("problem", problem)
        errors = errors_by_shift(part, "mae").rename(columns=variant_names(part.cells)).map(figure)
        title = f"MAE on {name}, by {errors.index.name}"
        errors = errors.rename(index="{:.1f}".format).rename_axis(columns="method")
        tables.append(Table.of(title, errors.T if errors.shape[1] > _MOST_ACROSS else errors))
    return tables
