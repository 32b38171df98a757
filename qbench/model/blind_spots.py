"""New rows of which a model's validation says nothing, and how far they can move a share.

A model's interval comes from its errors on held-out training rows. It does not hold for rows that
are unlike all of those, or that lack values that the training rows had. A sample with such rows is
flagged, and its interval is widened by as much as its share could be off. So are the intervals of
classes that the model cannot tell apart.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import bdtr, bdtrc

from qbench.base.notices import listed
from qbench.files.gaps import FORM_LETTERS, TEXT_GAPS, gap_columns, usual_gap_shares
from qbench.methods.validation import HeldGroups, confused_pairs, confuses_classes
from qbench.model.fitted import Fitted
from qbench.model.flags import Flag
from qbench.model.inspection import telling_columns
from qbench.model.profile import Unfamiliar
from qbench.model.several_labels import SeveralLabels

# A column's influence is the mean change of one row's posterior. A correction for shift magnifies
# it: `python -m benchmarks.blind_spots` measures the coverage that this factor gives.
_MAGNIFICATION = 2
# Unfamiliar rows can move a share by as much as their own, of which the check finds about two
# thirds on AG News training titles. `python -m benchmarks.unfamiliar` measures the coverage.
_REACH_OF_UNFAMILIAR_ROWS = 1.5
EXAMPLES = 3  # of unfamiliar rows, whose numbers stand in a warning
# A widening below this is lost in any interval, and not worth a flag.
_NOTICEABLE = 0.01
_SIGNIFICANCE = 0.001
# A class seldom shrinks to this part of its training share, whereas an unfilled column always does.
_FALL_OF_A_MARKER = 0.03


class BlindSpot(NamedTuple):
    reach: float  # how far a share may be off beyond its interval; 1 means anywhere
    flag: Flag
    cause: str  # completes a sentence about the sample
    unfamiliar: Unfamiliar | None = None  # if those are the cause

    def among(self, rows: np.ndarray) -> "BlindSpot":
        """Return the same, with its rows numbered in a pool in which the sample is `rows`."""
        found = self.unfamiliar
        return self._replace(unfamiliar=found and Unfamiliar(found.share, rows[found.rows]))


@dataclass
class BlindSpots:
    """Judges samples for one model."""

    fitted: Fitted

    def of(
        self, measured: np.ndarray, gaps: sparse.csr_array, weights: np.ndarray
    ) -> BlindSpot | None:
        """Return one sample's most severe blind spot, if it has any.

        Args:
            measured: its n rows, from `Fitted.encode_and_measure`.
            gaps: (n, columns), from `Fitted.gaps`.
            weights: (n,), all above 0.
        """
        if self.fitted.trained and self.fitted.trained.counted_copies:
            cause = (
                "is estimated by a model that was validated on copies of its training rows, so its "
                "interval is 0 to 1. Fit the model again"
            )
            return BlindSpot(1.0, Flag.COPIED_TRAINING, cause)
        n_gap_columns = len(gap_columns(self.fitted.columns))
        if unfilled := self._unfilled_markers(gaps[:, n_gap_columns:]):
            cause = (
                f"has hardly a row in which {listed(unfilled)} is set, though in training that "
                "marked one class. It may not be filled in yet, so the interval is 0 to 1. Fit a "
                "model without it (--ignore), or, if it is filled in, name it in --features"
            )
            return BlindSpot(1.0, Flag.MISSING_VALUES, cause)
        from_gaps = self._of_gaps(gaps[:, :n_gap_columns], weights)
        if from_gaps is None:
            return self._of_unfamiliar_rows(measured, weights, np.arange(len(weights)), 0.0)
        # A row with a gap may look unfamiliar for that reason alone.
        whole = np.flatnonzero(gaps[:, :n_gap_columns].sum(axis=1) == 0)
        if from_gaps.reach == 1 or len(whole) == 0:
            return from_gaps
        return self._of_unfamiliar_rows(measured, weights, whole, from_gaps.reach) or from_gaps

    def _of_unfamiliar_rows(
        self, measured: np.ndarray, weights: np.ndarray, judged: np.ndarray, other_reach: float
    ) -> BlindSpot | None:
        """Look for unfamiliar rows among those at the places `judged`."""
        found = self.fitted.unfamiliar(measured[judged], weights[judged])
        if found is None:
            return None
        share = float(found.share * weights[judged].sum() / weights.sum())
        reach = min(1.0, other_reach + _REACH_OF_UNFAMILIAR_ROWS * share)
        cause = "has a wider interval, since it holds rows unlike the training data"
        return BlindSpot(reach, Flag.UNLIKE_TRAINING, cause, Unfamiliar(share, judged[found.rows]))

    def _unfilled_markers(self, is_set: sparse.csr_array) -> list[str]:
        """Return the markers that are set in far fewer rows than in training: (n, markers)."""
        markers = self.fitted.columns.markers if self.fitted.columns else []
        n_rows = is_set.shape[0]
        return [
            marker.name
            for marker, count in zip(markers, is_set.sum(axis=0), strict=True)
            if count <= _FALL_OF_A_MARKER * marker.share_set * n_rows
            and bdtr(int(count), n_rows, marker.share_set) < _SIGNIFICANCE**2
        ]

    def _of_gaps(self, gaps: sparse.csr_array, weights: np.ndarray) -> BlindSpot | None:
        """A share of rows that the model cannot read can move the estimate by that share."""
        if not gaps.nnz:
            return None
        usual = usual_gap_shares(self.fitted.columns)
        is_beyond_chance = bdtrc(gaps.sum(axis=0) - 1, len(weights), usual) < _SIGNIFICANCE
        excess = (weights @ gaps / weights.sum() - usual).clip(0) * is_beyond_chance
        if excess.sum() < _NOTICEABLE:
            return None
        reaches = excess * self._importance
        if reaches.sum() < _NOTICEABLE:
            return None
        names = np.array(gap_columns(self.fitted.columns), object)
        worst = names[reaches >= reaches.max() / 4]
        reach = min(1.0, float(reaches.sum()))
        if FORM_LETTERS in worst:
            cause = (
                "repeats texts that training counted only once, so its interval is wider. If they "
                "recur in all your data, fit with --keep-copies"
            )
            return BlindSpot(reach, Flag.RECURRING_TEXTS, cause)
        where = "the text" if list(worst) == [TEXT_GAPS] else listed(worst)
        cause = (
            f"has blanks, or values that training lacked, in {where}, so its interval is wider. "
            "Fill them in or respell them, or fit a model without that column"
        )
        return BlindSpot(reach, Flag.MISSING_VALUES, cause)

    @cached_property
    def _importance(self) -> np.ndarray:
        """How far a share can move if a column is lost in all rows: 1 unless it is measured."""
        fitted = self.fitted
        fits = fitted.by_label if isinstance(fitted, SeveralLabels) else [fitted]
        influences = [telling_columns(replace(each, columns=fitted.columns)) for each in fits]
        names = gap_columns(fitted.columns)
        largest = [max(influence.get(name, 1.0) for influence in influences) for name in names]
        return (_MAGNIFICATION * np.array(largest)).clip(max=1)


def confusion_reach(fitted: Fitted, shares: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return how far each measure can fall and rise as shares move among confused classes.

    A bootstrap sees such confusion, and so do held-out groups. The interval of an estimate that is
    tempered for drift does not, since it goes by the classifier's skill over all classes.

    Args:
        shares: (samples, classes).
        columns: each measure's weights on the classes (classes, measures).

    Returns:
        The distances down and up: (2, samples, measures).
    """
    held = fitted.model.validation
    reach = np.zeros((2, len(shares), columns.shape[1]))
    if isinstance(fitted, SeveralLabels) or not (held and fitted.model.tempering):
        return reach
    if HeldGroups.of(held) or not confuses_classes(held):
        return reach
    for own, is_confused in enumerate(confused_pairs(held)):
        moves = columns[is_confused] - columns[own]
        reach[0] -= shares[:, own, None] * moves.min(axis=0)
        reach[1] += shares[:, own, None] * moves.max(axis=0)
    return reach
