"""The sentences that a leaderboard ends with."""

from itertools import accumulate

import numpy as np
import pandas as pd

from qbench.reporting.leaderboard import Lead, Leaderboard
from qbench.reporting.results import MEASURES

_LONGEST_LIST = 120  # of methods, in characters
_MOST_OWN = 2  # of the user's methods that get a sentence
_LONGEST_NAME = 60
_WIDEST_INTERVAL = 10  # upper over lower bound; set by hand, as a wider one tells no size
_ENOUGH_SETS = 6  # with fewer, even winning on every set is not significant by the sign test


def ratio_text(ratio: float) -> str:
    if np.isnan(ratio):
        return ""
    if ratio < 0.005:
        return "<0.01"
    digits = 2 if ratio < 9.995 else 1 if ratio < 99.95 else 0
    return f"{ratio:.{digits}f}" if ratio < 9999 else ">9999"


def shortened(name: str) -> str:
    """Without its middle, if it is long: names that are alike tend to differ at the end."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}…{name[-half:]}"


def verdict(board: Leaderboard) -> list[str]:
    """Which method is best, by how much, and which others cannot be told apart from it."""
    writer = _Writer(board)
    return [*writer.on_own_methods(), *writer.on_blind_sets(), writer.on_the_best()]


class _Writer:
    def __init__(self, board: Leaderboard) -> None:
        self.board = board
        self.measure = MEASURES[board.metric].title
        self.names = {row: shortened(label) for row, label in board.labels.items()}
        self.best = board.best(board.main)
        self.leads = self._ranked(self.best, board.main)

    def _ranked(self, best: int, problems: pd.Index) -> dict[int, Lead]:
        """The other methods that can be compared with the best, from the least error."""
        others = (row for row in self.board.order if row not in (best, self.board.uniform))
        leads = {row: self.board.lead(row, best, problems) for row in others}
        compared = (row for row, lead in leads.items() if lead.problems)
        return {row: leads[row] for row in sorted(compared, key=lambda row: leads[row].ratio)}

    def on_the_best(self) -> str:
        board = self.board
        best = self.names[self.best]
        if not self.leads:
            return self._on_a_lone_method()
        ahead = [row for row, lead in self.leads.items() if lead.ratio < 1 - 1e-9]
        behind = [row for row in self.leads if row not in ahead]
        among = ", of the methods that ran most widely" if ahead else ""
        if ahead and set(ahead) <= set(board.flat_rows(board.main)):
            among = ", of the methods that did not collapse"
            ahead = []
        where = ""
        if len(board.blind):  # the sentence on those comes first
            sets = board.problems.loc[board.main, "set"].nunique()
            where = "On the other set, " if sets == 1 else f"On the other {sets} sets, "
        sentences = [f"{where}{best} has the least {self.measure}{among}."]
        for row in behind[:1]:
            sentences.append(f"The next, {self.names[row]}, has {_times(self.leads[row])}.")
        for row in ahead[:1]:
            sentences.append(f"Where it ran, {self.names[row]} has {_times(self.leads[row])}.")
        if board.uniform is not None and board.lead(board.uniform, self.best, board.main).ratio < 1:
            sentences.append("The uniform guess has less.")
        if unclear := [row for row, lead in self.leads.items() if lead.is_unclear]:
            sets = max(self.leads[row].sets for row in unclear)
            because = "Over so few data sets, " if 1 < sets < _ENOUGH_SETS else ""
            sentences.append(f"{because}{self._listed(unclear)} cannot be told apart from {best}.")
        elif all(lead.lower > 1 for lead in self.leads.values()):
            sentences.append(f"Each of the others can be told apart from {best}.")
        if apart := len(set(board.order) - {*self.leads, *board.own, self.best, board.uniform}):
            sentences.append(f"{apart} more ran only on other data, and cannot be ranked.")
        return " ".join(sentences)

    def _on_a_lone_method(self) -> str:
        board = self.board
        sentence = f"No other method ran on the same data as {self.names[self.best]}."
        if board.uniform in (None, self.best):
            return sentence
        guess = board.lead(board.uniform, self.best, board.main)
        return f"{sentence} The uniform guess has {_times(guess, f'its {self.measure}')}."

    def on_own_methods(self) -> list[str]:
        """Where the user's methods stand among published ones."""
        board = self.board
        best = self.names[self.best]
        ratios = [1, *(lead.ratio for lead in self.leads.values())]
        sentences = []
        for row in [row for row in board.order if row in board.own][:_MOST_OWN]:
            if lead := self.leads.get(row):
                place = 1 + sum(ratio < lead.ratio for ratio in ratios)
                sentences.append(
                    f"Your {self.names[row]} is in place {place} of {len(ratios)}, with "
                    f"{_times(lead, f'the {self.measure} of {best}')}."
                )
            elif row != self.best:
                sentences.append(f"Your {self.names[row]} ran on other data than {best}.")
        return [" ".join(sentences)] if sentences else []

    def on_blind_sets(self) -> list[str]:
        board = self.board
        if not len(board.blind):
            return []
        best = board.best(board.blind)
        leads = self._ranked(best, board.blind)
        sentence = (
            f"On the blind sets, which had no part in any design, {self.names[best]} has the least "
            f"{self.measure}"
        )
        for row in [self.best] if self.best in leads else list(leads)[:1]:
            sentence += f", and {self.names[row]} has {_times(leads[row])}"
        return [f"{sentence}."]

    def _listed(self, rows: list[int]) -> str:
        names = [self.names[row] for row in rows]
        ends = accumulate(len(name) + 2 for name in names)
        count = max(1, sum(end <= _LONGEST_LIST for end in ends))
        if count < len(names):
            names[count:] = [f"{len(names) - count} more"]
        return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _times(lead: Lead, what: str = "as much") -> str:
    """Such as "1.05 times as much (95% interval over 13 data sets: 0.95 to 1.16)"."""
    return f"{ratio_text(lead.ratio)} times {what} ({_doubt(lead)})"


def _doubt(lead: Lead) -> str:
    """Give the interval, or only as much of it as tells the reader something."""
    repeated = "data set" if "data set" in lead.basis else "seed"
    if np.isnan(lead.lower):
        return f"no interval: that needs a second {repeated}"
    lower = ratio_text(lead.lower)
    upper = ratio_text(lead.upper)
    if lead.upper <= _WIDEST_INTERVAL * lead.lower:
        return f"95% interval over {lead.basis}: {lower} to {upper}"
    if lead.is_unclear:
        return f"there are too few {repeated}s for a useful interval"
    bound = f"at least {lower}" if lead.lower > 1 else f"at most {upper}"
    return f"95% interval over {lead.basis}: {bound}"
