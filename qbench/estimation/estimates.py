"""Each group's shares: the model's or, where rows were checked, prediction-powered ones."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.base.notices import InputError, listed, warn
from qbench.estimation.checked import Checked
from qbench.estimation.fitted import GUESS, UNLIKE, Fitted
from qbench.estimation.groups import Encoded
from qbench.estimation.prediction_powered import Audited, audited
from qbench.methods.contracts import Drift, Validation
from qbench.sampling.draws import generator
from qbench.sampling.samples import effective_sizes, of_groups
from qbench.uncertainty.contracts import Errors
from qbench.uncertainty.drift import allowing_for

_DRAWS = 500
_FEW_CHECKED = 10
_LARGE_DRIFT = 0.15  # a middling classifier's share is then in doubt by about ±0.2


class _ByModel(NamedTuple):
    """The model's estimate of some rows of each group."""

    groups: np.ndarray  # those that have any
    part: np.ndarray  # of every group's weight: (all groups, 1)
    shares: np.ndarray
    sizes: np.ndarray
    errors: Errors | None = None
    drift: Drift | None = None


@dataclass
class Estimates:
    fitted: Fitted
    encoded: Encoded
    errors: Errors | None
    level: float
    checked: Checked | None = None

    @cached_property
    def audits(self) -> dict[int, Audited]:
        """Of those rows of each group that its checked ones stand for."""
        if self.checked is None:
            return {}
        encoded, (rows, labels, chances) = self.encoded, self.checked
        weights, found = encoded.row_weights * self._is_audited, {}
        blank = np.broadcast_to(0.0, (len(weights), len(self.fitted.classes)))
        model = self.fitted.model
        scores = model.without_sketch(encoded.rows) if model.gives_posteriors else blank
        for group, members in enumerate(encoded.members):
            if len(members := members[weights[members] > 0]):
                picks = (encoded.group[rows] == group) & (weights[rows] > 0)
                unit = weights[members].mean()
                found[group] = audited(
                    labels[picks],
                    scores[rows[picks]],
                    np.average(scores[members], axis=0, weights=weights[members]),
                    len(members),
                    chances.stands_for[picks],
                    weights[rows[picks]] / unit,
                    np.square(weights[members] / unit).mean(),
                )
        return found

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

    @cached_property
    def _by_model(self) -> _ByModel:
        rest = self._model_on(~self._is_audited)
        if (is_partial := (self._checked_counts > 0) & (rest.part[:, 0] > 0)).any():
            self._check_model_agrees(
                self._model_on(self._is_audited & is_partial[self.encoded.group])
            )
        return rest

    def _model_on(self, rows: np.ndarray) -> _ByModel:
        group, weights = self.encoded.group, self.encoded.row_weights * rows
        part = np.bincount(group, weights) / self.encoded.totals
        if not len(groups := np.flatnonzero(part)):
            return _ByModel(groups, part[:, None], np.zeros((0, len(self.fitted.classes))), groups)
        encoded, batches = self.encoded.rows, list(of_groups(group, weights))
        fitted = replace(self.fitted, model=self.fitted.model.pooled(encoded, batches))
        shares, drift = fitted.shares(encoded, batches), fitted.model.drift(encoded, batches)
        errors = self.errors and allowing_for(drift, self.errors)
        sizes = effective_sizes(group, weights)[groups]
        return _ByModel(groups, part[:, None], shares, sizes, errors, drift)

    def _check_model_agrees(self, audited_rows: _ByModel) -> None:
        """The model may not fill in for a group in which the audit shows it to be wrong."""
        groups, part, shares, sizes, errors, _ = audited_rows
        ends = errors.intervals(shares, sizes, 0.99) if errors else (shares, shares)
        for group, lower, upper in zip(groups, *ends, strict=True):
            least, most = self.audits[group].bounds(0.99)
            if ((upper < least) | (most < lower)).any():
                raise InputError(
                    f"No labelled pick stands for {1 - part[group, 0]:.0%} of group "
                    f"{self.encoded.names[group]!r}, as when rows are added after picking, and "
                    "the checked rows show that the model is wrong there. Label picks from those "
                    "rows too, or give them a group of their own with --by."
                )

    def _joined(self, by_model: np.ndarray, by_audit: Iterable[np.ndarray]) -> np.ndarray:
        """Both sources' (..., groups, classes), stacked, each times its part of its group."""
        groups, part = self._by_model[:2]
        both = np.zeros((2, *by_model.shape[:-2], len(part), by_model.shape[-1]))
        both[0][..., groups, :] = part[groups] * by_model
        for group, values in zip(self.audits, by_audit, strict=True):
            both[1][..., group, :] = (1 - part[group]) * values
        return both

    @cached_property
    def shares(self) -> np.ndarray:
        by_audit = (audit.shares for audit in self.audits.values())
        return self._joined(self._by_model.shares, by_audit).sum(axis=0)

    @cached_property
    def bounds(self) -> np.ndarray:
        """Where a group has both sources, their distances to a bound add in squares (MOVER)."""
        shares, sizes, errors = self._by_model[2:5]
        ends = np.full((2, *shares.shape), np.nan)
        if errors:
            ends = errors.intervals(shares, sizes, self.level)
        by_audit = (audit.bounds(self.level) - audit.shares for audit in self.audits.values())
        lower, upper = np.hypot(*self._joined(ends - shares, by_audit))
        return np.stack([self.shares - lower, self.shares + upper]).clip(0, 1)

    @cached_property
    def margins(self) -> np.ndarray:
        """Joint errors (draws, groups, classes), scaled so that the root mean square of any
        weighted sum of them is half the width of that sum's interval."""
        shares, sizes, errors = self._by_model[2:5]
        drawn = np.full((_DRAWS, *shares.shape), np.nan)
        if errors:
            drawn = errors.draws(shares, sizes) * errors.reach(self.level)
        rng = generator(self.fitted.seed, "audit errors")
        by_audit = (audit.margins(len(drawn), self.level, rng) for audit in self.audits.values())
        return self._joined(drawn, by_audit).sum(axis=0)

    @property
    def class_values(self) -> np.ndarray | None:
        """Of ordered classes: their names if those are numbers, and else 1, 2, ..."""
        if not (held := self.fitted.model.validation) or not held.ordered:
            return None
        named = pd.to_numeric(pd.Series(self.fitted.classes), errors="coerce").to_numpy(float)
        return named if np.isfinite(named).all() else np.arange(1.0, len(named) + 1)

    def table(self) -> pd.DataFrame:
        """One row for each group and class."""
        encoded, n_classes = self.encoded, len(self.fitted.classes)
        by_group = {"n": np.bincount(encoded.group), "warnings": self._warnings()}
        if self.checked:
            part = self._by_model.part[:, 0]
            by_group["source"] = np.select([part == 0, part < 1], ["audit", "both"], "model")
            by_group["checked"] = self._checked_counts
        if encoded.weights is not None:
            by_group["effective_n"] = effective_sizes(encoded.group, encoded.weights)
        if drift := self._by_model.drift:
            seen = pd.DataFrame(
                {"drift": drift.size, "correction": drift.strength}, self._by_model.groups
            )
            by_group |= dict(seen.reindex(range(len(self.shares))).items())
        if (values := self.class_values) is not None:
            mean, half = self.shares @ values, half_width(self.margins @ values)
            ends = np.clip([mean - half, mean + half], values.min(), values.max())
            by_group |= {"mean": mean, "mean_lower": ends[0], "mean_upper": ends[1]}
        if encoded.parts.shape[1] > 1:
            by_group |= {f"by {name}": part.to_numpy() for name, part in encoded.parts.items()}
        return pd.DataFrame(
            {
                "group": np.repeat(encoded.names, n_classes),
                "class": np.tile([str(name) for name in self.fitted.classes], len(self.shares)),
                "prevalence": self.shares.ravel(),
                "lower": self.bounds[0].ravel(),
                "upper": self.bounds[1].ravel(),
                **{name: np.repeat(np.asarray(each), n_classes) for name, each in by_group.items()},
            }
        )

    def caveats(self) -> list[str]:
        said = []
        if self.audits:
            also = " and the missing ones are like them" if self._is_unfinished.any() else ""
            said.append(
                f"Audited intervals hold under any drift, if the checked labels are right{also}."
            )
        if errors := self._by_model.errors:
            whose = "For the other rows, " if self.audits else ""
            said.append(f"{whose}{self.level:.0%} {errors.caveat}")
        if drift := self._by_model.drift:
            said.append(_in_words(drift, self.fitted.model.validation))
        if self.encoded.weights is not None:
            said.append("The weights are survey weights, not counts: intervals use effective n.")
        return said

    def _warnings(self) -> np.ndarray:
        """Each group's gravest."""
        encoded, counts = self.encoded, self._checked_counts
        unaudited = ~self._is_audited & (encoded.row_weights > 0)
        sets = (rows[unaudited[rows]] for rows in encoded.members)
        is_unlike = np.array(
            [len(at) > 0 and self.fitted.is_unlike(encoded.binned[at]) for at in sets]
        )
        is_partial = (counts > 0) & (self._by_model.part[:, 0] > 0)
        is_few = (counts > 0) & (counts < np.minimum(_FEW_CHECKED, np.bincount(encoded.group)))
        for which, said in (
            (is_unlike, UNLIKE),
            (
                is_partial,
                f"has {(unaudited & is_partial[encoded.group]).sum():,} rows that no labelled pick "
                "stands for, as when rows are added after picking. They get the model's estimate",
            ),
            (is_few, f"has fewer than {_FEW_CHECKED} checked rows"),
        ):
            if which.any():
                warn(f"Group {listed(np.array(encoded.names)[which])} {said}.")
        is_guess = (self._by_model.part[:, 0] > 0) & self.fitted.model.is_guess
        if is_guess.any():
            warn(f"{GUESS} For real estimates, label rows from `qbench pick` and give --audit.")
        flags = {
            "a guess": is_guess,
            "unlike the training data": is_unlike,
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
    if held and not held.sketch_width:
        said += " Scores alone show only a part of any drift."
    if np.median(drift.size) > _LARGE_DRIFT:
        said += " That is much: label rows from `qbench pick`, and give --audit."
    return said


def half_width(margins: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(margins).mean(axis=0))
