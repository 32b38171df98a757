"""Each group's shares: the model's or, where rows were checked, prediction-powered ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.audit.matching import Checked
from qbench.audit.pooling import FEWEST_GROUPS, fay_herriot, group_features
from qbench.audit.ppi import CheckedSample, checked_sample
from qbench.base.notices import InputError, listed, warn
from qbench.estimation.evidence import ByModel, Evidence, Separate, Widened, half_width
from qbench.estimation.measures import Measures
from qbench.methods.contracts import Drift, Validation
from qbench.model.blind_spots import (
    CONFUSED,
    MISSING_VALUES,
    NONE,
    RECURRING,
    REPEATED,
    UNLIKE,
    BlindSpot,
    BlindSpots,
    confusion_reach,
)
from qbench.model.fitted import GUESS, UNCHECKED, Fitted
from qbench.model.new_data import NewData
from qbench.model.several_labels import APART, SeveralLabels, naming_labels
from qbench.sampling.samples import effective_sizes, generator, of_groups
from qbench.uncertainty.choosing import errors_of
from qbench.uncertainty.contracts import Errors
from qbench.uncertainty.drift import allowing_for

_FEW_CHECKED = 10
_LARGE_CONFUSION = 0.05  # rare classes that are confused widen only their own intervals
_LARGE_DRIFT = 0.15  # a middling classifier's share is then in doubt by about ±0.2


class _Source(NamedTuple):
    """Estimates of some pieces. Group g has two: 2g is the rows that checked ones stand for, and
    2g + 1 the rest."""

    pieces: np.ndarray
    evidence: Evidence
    drift: Drift | None = None


@dataclass
class Estimates:
    fitted: Fitted
    encoded: NewData
    level: float
    checked: Checked | None = None
    separate: bool = False
    merges: Mapping[str, Sequence[str]] = field(default_factory=dict)
    with_intervals: bool = True

    @cached_property
    def errors(self) -> Errors | None:
        is_wanted = self.with_intervals and self.needs_errors
        return errors_of(self.fitted.model, self.fitted.seed) if is_wanted else None

    @cached_property
    def measures(self) -> Measures:
        return Measures.of(self.fitted, self.merges)

    @property
    def is_pooled(self) -> bool:
        return not self.separate and len(self._tallies) >= FEWEST_GROUPS

    @property
    def needs_errors(self) -> bool:
        """Whether any interval is the model's own."""
        return not self.is_pooled and bool(self._parts[:, 1].any())

    @cached_property
    def shares(self) -> np.ndarray:
        """(groups, measures)."""
        return self._joined([source.evidence.shares for source in self._sources]).sum(axis=-2)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where a group has two pieces, their distances to a bound add in squares (MOVER)."""
        each = [evidence.bounds(self.level) - evidence.shares for evidence in self._widened]
        lower, upper = np.linalg.norm(self._joined(each), axis=-2)
        return np.stack([self.shares - lower, self.shares + upper]).clip(0, 1)

    @cached_property
    def margins(self) -> np.ndarray:
        """Joint errors (draws, groups, measures), scaled so that the root mean square of any
        weighted sum over groups is half the width of that sum's interval."""
        rng = generator(self.fitted.seed, "audit errors")
        each = [evidence.draws(self.level, rng) for evidence in self._widened]
        return self._joined([drawn[: min(map(len, each))] for drawn in each]).sum(axis=-2)

    @property
    def _widened(self) -> list[Evidence]:
        """Checked rows see what the model cannot, so only the pieces without any are widened."""
        reach = np.array([[0, spot.reach] for spot in self._blind_spots]).ravel()
        return [
            Widened(source.evidence, reach[source.pieces, None] + self._confusion_reach(source))
            for source in self._sources
        ]

    def _confusion_reach(self, source: _Source) -> np.ndarray:
        if not isinstance(source.evidence, ByModel):
            return np.zeros((2, *source.evidence.shares.shape))
        return confusion_reach(self.fitted, source.evidence.of_classes, self.measures.columns)

    @cached_property
    def _blind_spots(self) -> list[BlindSpot]:
        """Of each group's rows that no checked row stands for."""
        encoded, judge = self.encoded, BlindSpots(self.fitted)
        weights = encoded.row_weights * ~self._is_audited
        unaudited = (rows[weights[rows] > 0] for rows in encoded.members)
        return [
            judge.of(encoded.binned[rows], encoded.gaps[rows], weights[rows]) if len(rows) else NONE
            for rows in unaudited
        ]

    def _joined(self, by_source: list[np.ndarray]) -> np.ndarray:
        """From (..., pieces, measures) to (..., groups, 2, measures), each times its part."""
        *front, _, width = by_source[0].shape
        joined = np.zeros((*front, self._parts.size, width))
        for (pieces, *_), values in zip(self._sources, by_source, strict=True):
            joined[..., pieces, :] = self._parts.reshape(-1, 1)[pieces] * values
        return joined.reshape(*front, -1, 2, width)

    @cached_property
    def _sources(self) -> list[_Source]:
        if self.is_pooled:
            return [self._pooled()]
        is_partial = self._parts.min(axis=1) > 0
        if is_partial.any():
            self._check_model_agrees(
                self._by_model(self._is_audited & is_partial[self.encoded.group])
            )
        sources = [self._by_model(~self._is_audited)] if self.needs_errors else []
        if self._tallies:
            alone = Separate(list(self._tallies.values()), self.measures)
            sources.append(_Source(np.array(list(self._tallies)), alone))
        return sources

    def _by_model(self, rows: np.ndarray | bool) -> _Source:
        weights, encoded = self.encoded.row_weights * rows, self.encoded.rows
        pieces = np.flatnonzero(np.bincount(self._piece, weights))
        batches = list(of_groups(self._piece, weights))
        shares, drift = self.fitted.predict(encoded, batches)
        errors = self.errors and allowing_for(drift, self.errors)
        sizes = effective_sizes(self._piece, weights)[pieces]
        return _Source(pieces, ByModel(shares, sizes, errors, self.measures), drift)

    def _pooled(self) -> _Source:
        encoded, (pieces, by_model, drift) = self.encoded, self._by_model(True)
        shares = by_model.shares[:, : len(self.fitted.classes)]
        means = self._mean_scores[pieces] if self.fitted.model.gives_posteriors else shares
        found = fay_herriot(
            dict(
                zip(np.searchsorted(pieces, [*self._tallies]), self._tallies.values(), strict=True)
            ),
            shares,
            means,
            effective_sizes(self._piece, encoded.row_weights)[pieces],
            group_features(encoded.parts.iloc[pieces // 2], encoded.period),
            self.measures.columns,
        )
        return _Source(pieces, found, drift)

    def _check_model_agrees(self, audited_rows: _Source) -> None:
        """The model may not fill in for a group in which the audit shows it to be wrong."""
        pieces, by_model, _ = audited_rows
        ends = by_model.bounds(0.99) if self.errors else np.stack([by_model.shares] * 2)
        for piece, lower, upper in zip(pieces, *ends[..., : len(self.fitted.classes)], strict=True):
            least, most = self._tallies[piece].ppi().bounds(0.99)
            if ((upper < least) | (most < lower)).any():
                raise InputError(
                    f"No labelled pick stands for {self._parts[piece // 2, 1]:.0%} of group "
                    f"{self.encoded.names[piece // 2]!r}, as when rows are added after picking, "
                    "and the checked rows show that the model is wrong there. Label picks from "
                    "those rows too, or give them a group of their own with --by."
                )

    @cached_property
    def _tallies(self) -> dict[int, CheckedSample]:
        """By piece."""
        if self.checked is None:
            return {}
        encoded, (rows, labels, chances) = self.encoded, self.checked
        weights, found = encoded.row_weights * self._is_audited, {}
        for group, members in enumerate(encoded.members):
            if len(members := members[weights[members] > 0]):
                picks = (encoded.group[rows] == group) & (weights[rows] > 0)
                unit = weights[members].mean()
                found[2 * group] = checked_sample(
                    labels[picks],
                    self._scores[rows[picks]],
                    self._mean_scores[2 * group],
                    len(members),
                    chances.stands_for[picks],
                    weights[rows[picks]] / unit,
                    np.square(weights[members] / unit).mean(),
                )
        return found

    @property
    def _scores(self) -> np.ndarray:
        if (scores := self.fitted.posteriors(self.encoded.rows)) is not None:
            return scores
        return np.broadcast_to(0.0, (len(self.encoded.group), len(self.fitted.classes)))

    @cached_property
    def _mean_scores(self) -> np.ndarray:
        weights = self.encoded.row_weights
        sums = np.transpose([np.bincount(self._piece, weights * f) for f in self._scores.T])
        return sums / np.bincount(self._piece, weights).clip(1e-300)[:, None]

    @cached_property
    def _piece(self) -> np.ndarray:
        return 2 * self.encoded.group + ~self._is_audited

    @cached_property
    def _parts(self) -> np.ndarray:
        """Of each group's weight: (groups, 2)."""
        totals = self.encoded.totals
        sums = np.bincount(self._piece, self.encoded.row_weights, 2 * len(totals))
        return sums.reshape(-1, 2) / totals[:, None]

    @cached_property
    def _checked_counts(self) -> np.ndarray:
        return self._count_checked(True)

    @property
    def _is_unfinished(self) -> np.ndarray:
        picks = self.checked.chances.is_unfinished if self.checked else False
        return self._count_checked(picks) > 0

    def _count_checked(self, which: np.ndarray | bool) -> np.ndarray:
        rows = self.checked.rows if self.checked else np.zeros(0, int)
        counted = rows[(self.encoded.row_weights[rows] > 0) & which]
        return np.bincount(self.encoded.group[counted], minlength=len(self.encoded.totals))

    @cached_property
    def _is_audited(self) -> np.ndarray:
        had_chance = self.checked.chances.had_chance if self.checked else False
        return (self._checked_counts > 0)[self.encoded.group] & had_chance

    def table(self) -> pd.DataFrame:
        """One row for each group and class."""
        encoded, (names, _, values) = self.encoded, self.measures
        by_group = {"n": np.bincount(encoded.group), "warnings": self._warnings()}
        if self.checked:
            by_group["source"] = np.select(
                list((self._parts == 0).T),
                ["pooled" if self.is_pooled else "model", "audit"],
                "both",
            )
            by_group["checked"] = self._checked_counts
        if encoded.weights is not None:
            by_group["effective_n"] = effective_sizes(encoded.group, encoded.weights)
        if drift := (first := self._sources[0]).drift:
            seen = pd.DataFrame({"drift": drift.size, "correction": drift.strength})
            seen = seen.groupby(first.pieces // 2).first()
            by_group |= dict(seen.reindex(range(len(self.shares))).items())
        if values is not None:
            mean, half = self.shares[:, -1], half_width(self.margins[..., -1])
            ends = values.min() + np.ptp(values) * np.clip([mean, mean - half, mean + half], 0, 1)
            by_group |= dict(zip(["mean", "mean_lower", "mean_upper"], ends, strict=True))
        if encoded.parts.shape[1] > 1:
            by_group |= {f"by {name}": part.to_numpy() for name, part in encoded.parts.items()}
        count = len(names)
        return pd.DataFrame(
            {
                "group": np.repeat(encoded.names, count),
                "class": np.tile(names, len(self.shares)),
                "prevalence": self.shares[:, :count].ravel(),
                "lower": self.bounds[0, :, :count].ravel(),
                "upper": self.bounds[1, :, :count].ravel(),
                **{name: np.repeat(np.asarray(each), count) for name, each in by_group.items()},
            }
        )

    def caveats(self) -> list[str]:
        said = [self.fitted.lacking_in_words] if self.fitted.lacking else []
        also = " and the missing ones are like them" if self._is_unfinished.any() else ""
        if self.is_pooled:
            said.append(
                f"Checked rows are pooled over groups. {self.level:.0%} intervals hold on average "
                f"over the groups, if the checked labels are right{also}; a group that is unlike "
                "the rest is covered less often. --separate gives each group its own guarantee."
            )
            if self._parts[:, 1].any():
                said.append(
                    "Rows that no checked row stands for get the model's estimate with the common "
                    "correction, which holds if the model errs there as it does elsewhere."
                )
        elif self._tallies:
            said.append(
                f"Audited intervals hold under any drift, if the checked labels are right{also}."
            )
        if isinstance(first := self._sources[0].evidence, ByModel) and first.errors:
            whose = "For the other rows, " if self._tallies else ""
            said.append(f"{whose}{self.level:.0%} {first.errors.caveat}")
        if (drift := self._sources[0].drift) and not self.is_pooled:
            said.append(_in_words(drift, self.fitted.model.validation))
        if self.encoded.weights is not None:
            said.append("The weights are survey weights, not counts: intervals use effective n.")
        return said

    def _warnings(self) -> np.ndarray:
        """Each group's gravest."""
        encoded, counts = self.encoded, self._checked_counts
        unaudited = ~self._is_audited & (encoded.row_weights > 0)
        spots = np.array([spot.flag for spot in self._blind_spots])
        causes = np.array([spot.cause for spot in self._blind_spots])
        is_partial = self._parts.min(axis=1) > 0
        enough = 0 if self.is_pooled else np.minimum(_FEW_CHECKED, np.bincount(encoded.group))
        is_few = (counts > 0) & (counts < enough)
        for which, said in (
            *((causes == cause, cause) for cause in dict.fromkeys(causes) if cause),
            (
                is_partial,
                f"has {(unaudited & is_partial[encoded.group]).sum():,} rows that no labelled pick "
                "stands for, as when rows are added after picking. They get the model's estimate",
            ),
            (is_few, f"has fewer than {_FEW_CHECKED} checked rows"),
        ):
            if which.any():
                warn(f"Group {listed(np.array(encoded.names)[which])} {said}.")
        is_guess = (self._parts[:, 1] > 0) & self.fitted.model.is_guess
        if is_guess.any():
            warn(f"{GUESS} For real estimates, label rows from `qbench pick` and give --audit.")
        is_unchecked = (self._parts[:, 1] > 0) & self.fitted.is_unchecked & (not self.is_pooled)
        if is_unchecked.any():
            warn(UNCHECKED)
        is_confused = np.zeros(len(counts), bool)
        for source in self._sources:
            reach = self._confusion_reach(source).max(axis=(0, 2))
            is_confused[source.pieces[reach > _LARGE_CONFUSION] // 2] = True
        flags = {
            "a guess": is_guess,
            "unchecked": is_unchecked,
            **{flag: spots == flag for flag in (REPEATED, UNLIKE, MISSING_VALUES, RECURRING)},
            CONFUSED: is_confused,
            "fewer columns": (self._parts[:, 1] > 0) & bool(self.fitted.lacking),
            "partly audited": is_partial,
            "unfinished audit": self._is_unfinished,
            "few checked rows": is_few,
        }
        return np.select(list(flags.values()), list(flags), "")


def _in_words(drift: Drift, held: Validation | None) -> str:
    said = (
        f"The rows drift by {np.median(drift.size):.2f} deviations from any mix of the training "
        f"classes, and {np.median(drift.strength):.0%} of a full correction was made (medians)."
    )
    if held and held.sketch is None:
        said += " Scores alone show only a part of any drift."
    if np.median(drift.size) > _LARGE_DRIFT:
        said += " That is much: label rows from `qbench pick`, and give --audit."
    return said


class LabelEstimates(Estimates):
    fitted: SeveralLabels

    @cached_property
    def _by_label(self) -> list[Estimates]:
        encoded, found = self.encoded, []
        parts = zip(
            self.fitted.rows_apart(encoded.rows), self.fitted.apart(encoded.binned), strict=True
        )
        for bit, ((fitted, rows), (_, binned)) in enumerate(parts):
            checked = self.checked and self.checked._replace(labels=self.checked.labels >> bit & 1)
            seen, asked = replace(encoded, rows=rows, binned=binned), (self.level, checked)
            fitted = replace(fitted, columns=self.fitted.columns, lacking=self.fitted.lacking)
            found.append(Estimates(fitted, seen, *asked, self.separate, {}, self.with_intervals))
        return found

    @property
    def is_pooled(self) -> bool:
        return self._by_label[0].is_pooled

    @cached_property
    def shares(self) -> np.ndarray:
        return np.stack([each.shares[..., 1] for each in self._by_label], axis=-1)

    @cached_property
    def bounds(self) -> np.ndarray:
        return np.stack([each.bounds[..., 1] for each in self._by_label], axis=-1)

    @cached_property
    def margins(self) -> np.ndarray:
        drawn = [each.margins[..., 1] for each in self._by_label]
        return np.stack([each[: min(map(len, drawn))] for each in drawn], axis=-1)

    def table(self) -> pd.DataFrame:
        tables = []
        with naming_labels(self.fitted.classes) as speaking_of:
            for name, each in zip(self.fitted.classes, self._by_label, strict=True):
                with speaking_of(name):
                    tables.append(each.table()[1::2])
        return pd.concat(tables).sort_index(kind="stable", ignore_index=True)

    def caveats(self) -> list[str]:
        """Those of every label; the table has each one's drift."""
        first, *others = (each.caveats() for each in self._by_label)
        return [APART, *(said for said in first if all(said in other for other in others))]
