"""The leaderboard as tables, with the columns and rows that fit one screen."""

import textwrap
from bisect import bisect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from qbench.reporting import paper
from qbench.reporting.formats import terminal
from qbench.reporting.leaderboard import FEW_PROBLEMS, Lead, Leaderboard
from qbench.reporting.names import data_notes
from qbench.reporting.results import MEASURES
from qbench.reporting.table import (
    BEST,
    COLLAPSED,
    NO_BETTER_THAN_GUESSING,
    OWN,
    Column,
    Table,
    figure,
    width_of,
)
from qbench.reporting.verdict import ratio_text, shortened, verdict

WIDTH = 100
HEIGHT = 60
_LONGEST_NOTE = 3 * WIDTH - 30  # three lines, less what wrapping wastes
_WIDEST_INTERVAL = 1000  # its upper bound over its lower, beyond which the figures say nothing
_RATIO = "× best"
_FOOTER = "footer"

# By row: a method's number, the name of a method in the paper, or `_FOOTER`.
Entries = dict[int | str, str]
Columns = list[tuple[str, Entries]]  # each with its name


class Screen:
    """One table for each measure or, if there is only one problem, one for all."""

    def __init__(self, board: Leaderboard, metrics: Sequence[str], against_paper: bool) -> None:
        self.board = board
        self.metrics = [name for name in metrics if board.cells[name].notna().any()]
        # The paper's figures stand beside the user's own DQN whenever published results do.
        rows = board.order if against_paper else board.own
        methods = dict.fromkeys(board.rows.loc[rows, "method"])
        self.in_the_paper = [method for method in methods if method in paper.METHODS]

    def fitted(self, width: int) -> list[Table]:
        """The tables, less the last methods if there are too many. The user's own stay."""
        board = self.board
        whole = self.tables(width)
        ranked = list(dict.fromkeys([board.best(board.main), *board.own, *board.order]))

        def with_methods(count: int) -> list[Table]:
            hidden = [board.order.index(row) for row in ranked[count:]]
            *first, last = (_without_rows(table, hidden) for table in whole)
            hint = "--details prints every table, and --dataset narrows this one."
            hint = f"{len(hidden)} more rows do not fit. {hint}" if hidden else hint
            return [*first, replace(last, notes=[*last.notes, hint])]

        def lines(count: int) -> int:
            return terminal(with_methods(count), width).plain.count("\n")

        if lines(len(ranked)) <= HEIGHT:
            return with_methods(len(ranked))
        return with_methods(max(1, bisect(range(1, len(ranked)), HEIGHT, key=lines)))

    def tables(self, width: int, marks_own: bool = True) -> list[Table]:
        """Every method, under the most telling columns that fit the width."""
        board = self.board
        names: Entries = {
            row: OWN * (marks_own and row in board.own) + shortened(board.labels[row])
            for row in board.order
        }
        names |= {method: f"{method}, in the paper" for method in self.in_the_paper}
        tables: list[Table] = []
        for metric in self.metrics[:1] if len(board.problems) == 1 else self.metrics:
            title = MEASURES[metric].title
            corner = title if len(board.problems) > 1 else "method"
            rows = names | {_FOOTER: f"{title} of the best"}
            for columns, explanation in self._layouts(metric):
                table = _table(self._title(metric), corner, rows, columns, len(board.order))
                table = replace(table, notes=[explanation] if not tables else [])
                if table.name_width + width_of(table.columns) <= width:
                    break
            tables.append(table)
        notes = [
            " ".join([*tables[0].notes, *self._legend(tables)]).strip(),
            *self._notes(tables, marks_own),
        ]
        notes = [textwrap.shorten(note, _LONGEST_NOTE, placeholder=" …") for note in notes]
        tables = [replace(table, notes=[]) for table in tables]
        return [*tables[:-1], replace(tables[-1], notes=notes, conclusion=self._verdict)]

    @cached_property
    def _verdict(self) -> list[str]:
        return verdict(self.board)

    def _title(self, metric: str) -> str:
        board = self.board
        protocols = board.problems["protocol"].unique()
        under = f"protocol {protocols[0]}" if len(protocols) == 1 else f"{len(protocols)} protocols"
        fewest, most = board.cells.groupby(["row", "problem"])["seed"].nunique().agg(["min", "max"])
        seeds = f"{fewest} to {most}" if fewest < most else str(most)
        parts = [board.sets_in_words(board.main), under, f"{seeds} seed{'s' * (most > 1)}"]
        if len(board.problems) == 1:
            parts[0] = board.problems["name"].iloc[0]
        for column, wording in _CONDITIONS.items():
            if board.problems[column].nunique() == 1 and (value := board.problems[column].iloc[0]):
                parts.append(wording.format(value))
        what = "Errors" if len(board.problems) == 1 else MEASURES[metric].title
        return f"{what} on {shortened(parts[0])}: {', '.join(parts[1:])}"

    def _layouts(self, metric: str) -> Iterator[tuple[Columns, str]]:
        """Choices of columns, from the most telling to the narrowest, each with its note."""
        board = self.board
        ranked = board
        if metric != board.metric and MEASURES[metric].is_error:
            ranked = board.by(metric)
        lead = _lead_columns(ranked) if MEASURES[metric].is_error else []
        extras = self._extra_columns(ranked) if lead else []
        explanation = f"{_RATIO}: the {MEASURES[metric].title} over the best method's"
        explanation += ", as a geometric mean." if len(board.main) > 1 else "."
        if len(board.main) <= FEW_PROBLEMS:
            for has_spread in (True, False):
                yield self._problem_columns(metric, has_spread) + lead + extras, explanation
            yield self._problem_columns(metric, has_spread=False) + lead, explanation
        if not lead:
            kinds = board.kinds() if len(board.kinds()) > 1 else {}
            yield _mean_columns(board, metric, kinds | {"all": board.main}), ""
            yield _mean_columns(board, metric, {"all": board.main}), ""
            return
        extras = [*_set_counts(ranked), *extras]
        (_, overall), *_ = lead
        overall[_FOOTER] = _footer(ranked, ranked.main)
        if len(kinds := ranked.kinds()) > 1:
            by_kind = [(kind, _ratio_entries(ranked, problems)) for kind, problems in kinds.items()]
            said = (
                "A figure is the error over the column's best, as a geometric mean over the sets."
            )
            for count in range(len(extras), -1, -1):
                yield [*by_kind, ("all", overall), *lead[1:], *extras[:count]], said
            yield [*by_kind, ("all", overall)], said
        extras += _spread_over_sets(ranked)
        for count in range(len(extras), -1, -1):
            yield lead + extras[:count], explanation

    def _problem_columns(self, metric: str, has_spread: bool) -> Columns:
        board = self.board
        problems = board.problems.loc[board.main].sort_values("dataset", kind="stable")
        if len(board.problems) == 1:
            return [
                (MEASURES[name].title, self._errors(name, board.main[0], has_spread))
                for name in self.metrics
            ]
        is_one_set = problems["dataset"].nunique() == 1 and problems["kind"].is_unique
        names = problems["kind" if is_one_set and len(problems) > 1 else "name"]
        return [
            (name, self._errors(metric, problem, has_spread)) for problem, name in names.items()
        ]

    def _errors(self, metric: str, problem: int, has_spread: bool) -> Entries:
        """The means on one problem, with their marks, and any figures of the paper."""
        board = self.board
        measure = MEASURES[metric]
        means = board.values(metric)[problem].dropna()
        spreads = board.values(f"{metric}_sd")[problem]
        has_collapsed = board.collapsed[problem]
        least = means[~has_collapsed[means.index]].min()
        guess = means.get(board.uniform, float("inf"))
        entries: Entries = {}
        for row, mean in means.items():
            entries[row] = figure(mean, spreads[row] if has_spread else None, measure.digits)
            if measure.is_error:
                is_poor = row != board.uniform and mean >= guess - 1e-12
                entries[row] += _marks(is_poor, has_collapsed[row], mean == least)
        task = board.problems.loc[problem]
        if task["protocol"] in ("paper", "zipf-fixed") and not task["train_request"]:
            for method in self.in_the_paper:
                entries[method] = figure(paper.published(method, task["dataset"], metric), digits=3)
        return entries

    def _extra_columns(self, ranked: Leaderboard) -> Columns:
        columns: Columns = []
        if len(ranked.blind):
            columns.append(("blind sets", _ratio_entries(ranked, ranked.blind)))
        if "coverage" not in self.metrics:
            coverage = ranked.values("coverage")[ranked.main].mean(axis=1).dropna()
            columns.append(("coverage", coverage.map("{:.3f}".format).to_dict()))
        if ranked.results.cells["bag_size"].any() and len(ranked.problems) == 1:
            accuracy = ranked.values("accuracy").mean(axis=1).dropna()
            columns.append(("acc. %", (100 * accuracy).map("{:.1f}".format).to_dict()))
        return columns

    def _legend(self, tables: list[Table]) -> list[str]:
        shown = "".join(text for table in tables for c in table.columns for text in c.entries)
        meanings = {
            BEST: "best",
            NO_BETTER_THAN_GUESSING: "no better than the uniform guess",
            COLLAPSED: "collapsed to a constant",
            "±": "standard deviation over seeds",
        }
        marks = "; ".join(
            f"{mark} {meaning}" for mark, meaning in meanings.items() if mark in shown
        )
        ran = self.board.values(self.board.metric).notna()
        is_uneven = not ran.to_numpy().all()
        fewer = "A method that ran on less is compared where it ran." if is_uneven else ""
        return list(filter(None, [f"{marks}." if marks else "", fewer]))

    def _notes(self, tables: list[Table], marks_own: bool) -> list[str]:
        board = self.board
        notes = []
        if len(board.uncontested):
            count = len(board.uncontested)
            notes.append(f"Left out: {count} more tests, on each of which only one method ran.")
        if board.left_out:
            uses = (f"{said}: {', '.join(methods)}" for said, methods in board.left_out.items())
            notes.append(f"Encoders and settings. {'; '.join(uses)}.")
        if suites := ", ".join(sorted(set(board.rows["published"]) - {""})):
            own = f"{OWN}yours. " if marks_own and board.own else ""
            notes.append(f"{own}{'The rest' if own else 'Results'} as published: suite {suites}.")
        copies = board.cells.groupby("dataset")["dataset_fingerprint"].nunique()
        if board.own and (differing := ", ".join(copies.index[copies > 1])):
            notes.append(
                f"Your copy of {differing} differs from that of the published results, so the two "
                "are not ranked together."
            )
        if any(name.endswith(", in the paper") for table in tables for name in table.rows):
            notes.append("in the paper: its Figure 5, with an LSTM and the whole data set.")
        folds = board.cells.groupby(["row", "problem", "seed"])["folds"].agg(["size", "first"])
        if (folds["size"] < pd.to_numeric(folds["first"], errors="coerce")).any():
            notes.append("Some means lack folds that have not finished.")
        said = data_notes(board.cells[board.cells["row"].isin(board.own or board.order)])
        of_published = (note for note in data_notes(board.cells) if note not in said)
        said += [f"In the published results, {note}" for note in of_published]
        return [*notes, " ".join(said)] if said else notes


# What a title says of all the problems.
_CONDITIONS = {
    "sample_size": "samples of {:,}",
    "train_request": "train size {}",
    "training_shift": "{}",
}


def _lead_columns(board: Leaderboard) -> Columns:
    best = board.best(board.main)
    leads = {row: board.lead(row, best, board.main) for row in board.order}
    intervals: Entries = {
        row: _interval_text(lead) for row, lead in leads.items() if pd.notna(lead.lower)
    }
    ratios = _ratio_entries(board, board.main)
    del ratios[_FOOTER]
    return [(_RATIO, ratios), ("95% interval", intervals)]


def _interval_text(lead: Lead) -> str:
    if lead.upper > _WIDEST_INTERVAL * lead.lower:
        return "very wide"
    return f"{ratio_text(lead.lower)}–{ratio_text(lead.upper)}"


def _ratio_entries(board: Leaderboard, problems: pd.Index) -> Entries:
    """Each row's error over that of the best on these problems, and the best's own error."""
    best = board.best(problems)
    flat = board.flat_rows(problems)
    is_poor = pd.Series(False, board.rows.index)
    if board.uniform is not None:
        is_poor = board.ratios(board.uniform, problems).drop(board.uniform) >= 1 - 1e-12
    entries: Entries = {
        row: ratio_text(ratio) + _marks(is_poor.get(row, False), row in flat, row == best)
        for row, ratio in board.ratios(best, problems).dropna().items()
    }
    return entries | {_FOOTER: _footer(board, problems)}


def _footer(board: Leaderboard, problems: pd.Index) -> str:
    error = board.mean_error(board.best(problems), problems)
    return figure(error, digits=MEASURES[board.metric].digits)


def _marks(is_poor: bool, has_collapsed: bool, is_best: bool) -> str:
    last = COLLAPSED if has_collapsed else BEST if is_best else ""
    return (NO_BETTER_THAN_GUESSING if is_poor else "") + last


def _set_counts(board: Leaderboard) -> Columns:
    """How many data sets each row ran on, if some ran on fewer."""
    ran = board.values(board.metric)[board.main].notna()
    counts = ran.T.groupby(board.problems["set"]).any().sum()
    return [("sets", counts.astype(str).to_dict())] if counts.nunique() > 1 else []


def _spread_over_sets(board: Leaderboard) -> Columns:
    """Where a row does better than the best, and where it does worst beside it."""
    best = board.best(board.main)
    ratios = board.ratios_by_set(best, board.main).drop(best).dropna(how="all")
    if ratios.shape[1] < 2 or ratios.empty:
        return []
    return [
        ("sets where it beats the best", (ratios < 1).sum(axis=1).astype(str).to_dict()),
        ("at worst", ratios.max(axis=1).map(ratio_text).to_dict()),
    ]


def _mean_columns(board: Leaderboard, metric: str, parts: Mapping[str, pd.Index]) -> Columns:
    """For a measure that is no error, such as coverage: its plain mean over each part."""
    values = board.values(metric)
    text = f"{{:.{MEASURES[metric].digits}f}}".format
    return [
        (name, values[problems].mean(axis=1).dropna().map(text).to_dict())
        for name, problems in parts.items()
    ]


def _table(title: str, corner: str, rows: Entries, columns: Columns, methods: int) -> Table:
    """Without its empty columns. Of the rows, the first `methods` stay even if they are empty."""
    filled = [(name, entries) for name, entries in columns if any(entries.values())]
    keys = [
        key
        for place, key in enumerate(rows)
        if place < methods or any(entries.get(key) for _, entries in filled)
    ]
    parts = [
        Column("", name, [entries.get(key, "") for key in keys], folds=len(name) > len(_RATIO))
        for name, entries in filled
    ]
    return Table(title, corner, [rows[key] for key in keys], parts)


def _without_rows(table: Table, places: list[int]) -> Table:
    def kept(texts: list[str]) -> list[str]:
        return [text for place, text in enumerate(texts) if place not in places]

    columns = [replace(column, entries=kept(column.entries)) for column in table.columns]
    return replace(table, rows=kept(table.rows), columns=columns)
