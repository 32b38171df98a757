"""Each group's shares: the model's or, where rows were checked, prediction-powered ones."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from qbench.inference.fitted import UNLIKE, Fitted
from qbench.inference.groups import Encoded
from qbench.inference.picks import Checked
from qbench.inference.prediction_powered import Audited, audited
from qbench.methods.intervals import Errors
from qbench.notices import listed, warn
from qbench.sampling.draws import generator
from qbench.sampling.samples import of_groups

_DRAWS = 500
_FEW_CHECKED = 10


@dataclass
class Estimates:
    fitted: Fitted
    encoded: Encoded
    errors: Errors | None
    level: float
    checked: Checked | None = None

    @cached_property
    def audits(self) -> dict[int, Audited]:
        if self.checked is None:
            return {}
        encoded, (rows, labels, stands_for) = self.encoded, self.checked
        weights = np.ones(len(encoded.group)) if encoded.weights is None else encoded.weights
        blank = np.broadcast_to(0.0, (len(weights), len(self.fitted.classes)))
        scores, found = encoded.rows if self.fitted.model.gives_posteriors else blank, {}
        for group, members in enumerate(encoded.members):
            members = members[weights[members] > 0]
            if (own := (encoded.group[rows] == group) & (weights[rows] > 0)).any():
                mean = np.average(scores[members], axis=0, weights=weights[members])
                counted = stands_for[own] * weights[rows[own]]
                found[group] = audited(labels[own], scores[rows[own]], mean, len(members), counted)
        return found

    @cached_property
    def shares(self) -> np.ndarray:
        shares = self.fitted.shares(
            self.encoded.rows, of_groups(self.encoded.group, self.encoded.weights)
        )
        for group, own in self.audits.items():
            shares[group] = own.shares
        return shares

    @cached_property
    def _from_model(self) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.shares)), list(self.audits))

    @cached_property
    def bounds(self) -> np.ndarray:
        bounds, own = np.full((2, *self.shares.shape), np.nan), self._from_model
        if self.errors and len(own):
            sizes = self.encoded.effective_sizes[own]
            bounds[:, own] = self.errors.intervals(self.shares[own], sizes, self.level)
        for group, audit in self.audits.items():
            bounds[:, group] = audit.bounds(self.level)
        return bounds

    @cached_property
    def margins(self) -> np.ndarray:
        """Joint errors (draws, groups, classes), scaled so that the root mean square of any
        weighted sum of them is half the width of that sum's interval."""
        own, rng = self._from_model, generator(self.fitted.seed, "audit errors")
        drawn = np.full((_DRAWS, 1, 1), np.nan)
        if self.errors and len(own):
            drawn = self.errors.draws(self.shares[own], self.encoded.effective_sizes[own])
            drawn *= self.errors.reach(self.level)
        margins = np.empty((len(drawn), *self.shares.shape))
        margins[:, own] = drawn
        for group, audit in self.audits.items():
            margins[:, group] = audit.draws(len(drawn), self.level, rng) * ndtri(
                (1 + self.level) / 2
            )
        return margins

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
            by_group["source"] = np.where(self._checked_counts > 0, "audit", "model")
            by_group["checked"] = self._checked_counts
        if encoded.weights is not None:
            by_group["effective_n"] = encoded.effective_sizes
        if (values := self.class_values) is not None:
            mean, half = self.shares @ values, half_width(self.margins @ values)
            ends = np.clip([mean - half, mean + half], values.min(), values.max())
            by_group |= {"mean": mean, "mean_lower": ends[0], "mean_upper": ends[1]}
        if encoded.parts.shape[1] > 1:
            by_group |= {f"by {name}": own.to_numpy() for name, own in encoded.parts.items()}
        return pd.DataFrame(
            {
                "group": np.repeat(encoded.names, n_classes),
                "class": np.tile([str(name) for name in self.fitted.classes], len(self.shares)),
                "prevalence": self.shares.ravel(),
                "lower": self.bounds[0].ravel(),
                "upper": self.bounds[1].ravel(),
                **{name: np.repeat(own, n_classes) for name, own in by_group.items()},
            }
        )

    def caveats(self) -> list[str]:
        said = []
        if self.audits:
            said.append("Audited intervals hold under any drift, if the checked labels are right.")
        if self.errors and len(self._from_model):
            whose = "For the other groups, " if self.audits else ""
            said.append(f"{whose}{self.level:.0%} {self.errors.caveat}")
        return said

    @property
    def _checked_counts(self) -> np.ndarray:
        rows = self.checked.rows if self.checked else np.zeros(0, int)
        counts = np.bincount(self.encoded.group[rows], minlength=len(self.shares))
        counts[self._from_model] = 0
        return counts

    def _warnings(self) -> np.ndarray:
        encoded, counts = self.encoded, self._checked_counts
        is_unlike = (counts == 0) & [
            self.fitted.is_unlike(encoded.binned[own]) for own in encoded.members
        ]
        is_few = (counts > 0) & (counts < np.minimum(_FEW_CHECKED, np.bincount(encoded.group)))
        for own, said in (
            (is_unlike, UNLIKE),
            (is_few, f"has fewer than {_FEW_CHECKED} checked rows"),
        ):
            if own.any():
                warn(f"Group {listed(np.array(encoded.names)[own])} {said}.")
        return np.select([is_unlike, is_few], ["unlike the training data", "few checked rows"], "")


def half_width(margins: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(margins).mean(axis=0))
