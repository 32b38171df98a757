"""What is said beside the estimates: warnings about groups, and notes on the intervals."""

import numpy as np

from qbench.audit.matching import Checked
from qbench.base.notices import listed
from qbench.estimation.from_audit import GroupParts, checked_counts
from qbench.methods.contracts import Drift
from qbench.model.blind_spots import EXAMPLES, BlindSpot
from qbench.model.fitted import GUESS, UNCHECKED, Fitted
from qbench.model.flags import Flag, GroupWarning
from qbench.model.new_data import NewData
from qbench.model.profile import most_unfamiliar
from qbench.uncertainty.contracts import Errors

# This decides only what is said, and was set by hand.
_FEW_CHECKED_ROWS = 10


def model_warnings(
    fitted: Fitted,
    data: NewData,
    parts: GroupParts,
    spots: dict[int, BlindSpot],
    is_confused: np.ndarray,
    is_pooled: bool,
) -> list[GroupWarning]:
    """Return the warnings about the groups that have rows for which only the model answers."""
    warnings = []
    for flag, cause in dict.fromkeys((spot.flag, spot.cause) for spot in spots.values()):
        having = [part for part, spot in spots.items() if spot.cause == cause]
        if flag is Flag.UNLIKE_TRAINING:
            cause += f": {_unfamiliar_in_words(data, parts, spots)}"
        warnings.append(_warning(flag, parts.groups_having(np.array(having)), cause, data))
    cause = "holds classes that the model cannot tell apart. To see their sum, give --merge"
    warnings.append(_warning(Flag.CONFUSED_CLASSES, parts.groups_having(is_confused), cause, data))
    by_model = parts.groups_having(~parts.is_audited)
    if fitted.model.is_guess:
        message = f"{GUESS} For real estimates, label rows from `qbench pick` and give --audit."
        warnings.append(GroupWarning(Flag.GUESS, by_model, message))
    if fitted.is_unchecked and not is_pooled:
        warnings.append(GroupWarning(Flag.UNCHECKED, by_model, UNCHECKED))
    if fitted.lacking:
        warnings.append(GroupWarning(Flag.FEWER_COLUMNS, by_model, None))
    return warnings


def unfamiliar_shares(parts: GroupParts, spots: dict[int, BlindSpot]) -> np.ndarray:
    """Return the estimated share of unfamiliar rows in each group, or 0 where none are seen."""
    of_parts = np.zeros(len(parts.group))
    for part, spot in spots.items():
        of_parts[part] = spot.unfamiliar.share if spot.unfamiliar else 0.0
    return np.bincount(parts.group, of_parts * parts.weights)


def _unfamiliar_in_words(data: NewData, parts: GroupParts, spots: dict[int, BlindSpot]) -> str:
    """Give their share, and the numbers of the strangest rows of the part that has the most."""
    shares = unfamiliar_shares(parts, spots)
    extent = "about" if np.count_nonzero(shares) == 1 else "up to"
    worst = most_unfamiliar(spot.unfamiliar for spot in spots.values())
    assert worst is not None
    starts = np.cumsum([0, *(size for _, size in data.files)])
    files = np.searchsorted(starts, worst.rows, side="right") - 1
    rows = worst.rows[files == files[0]][:EXAMPLES] - starts[files[0]] + 1
    return (
        f"{extent} {shares.max():.0%}, such as data rows {', '.join(map(str, sorted(rows)))} of "
        f"{data.files[files[0]][0]}. --labels marks them"
    )


def audit_warnings(
    data: NewData, parts: GroupParts, checked: Checked, is_pooled: bool
) -> list[GroupWarning]:
    """Return the warnings about groups whose audit is partial, unfinished or small."""
    is_partial = parts.groups_having(parts.is_audited) & parts.groups_having(~parts.is_audited)
    is_unaudited = ~parts.is_audited[parts.of_row] & (data.row_weights > 0)
    partial = (
        f"has {(is_unaudited & is_partial[data.group]).sum():,} rows that no labelled pick stands "
        "for, as when rows are added after picking. They get the model's estimate"
    )
    if is_pooled:
        partial += ", with the groups' common correction"
    is_unfinished = checked_counts(data, checked.rows[checked.chances.is_unfinished]) > 0
    warnings = [
        _warning(Flag.PARTLY_AUDITED, is_partial, partial, data),
        GroupWarning(Flag.UNFINISHED_AUDIT, is_unfinished, None),
    ]
    if not is_pooled:
        counts = checked_counts(data, checked.rows)
        has_few = (counts > 0) & (counts < np.minimum(_FEW_CHECKED_ROWS, np.bincount(data.group)))
        few = f"has fewer than {_FEW_CHECKED_ROWS} checked rows"
        warnings.append(_warning(Flag.FEW_CHECKED_ROWS, has_few, few, data))
    return warnings


def _warning(flag: Flag, groups: np.ndarray, cause: str, data: NewData) -> GroupWarning:
    """Return a warning whose message names the groups, and goes on with `cause`."""
    return GroupWarning(flag, groups, f"Group {listed(np.array(data.names)[groups])} {cause}.")


def interval_notes(
    parts: GroupParts,
    errors: Errors | None,
    warnings: list[GroupWarning],
    level: float,
    is_pooled: bool,
    is_focused: bool,
) -> list[str]:
    """Say what the intervals cover, and what they leave out.

    Args:
        errors: the model's errors on held-out data, if any interval comes from those.
    """
    notes = []
    condition = "if the checked labels are right"
    if is_focused:
        condition += " and the model finds most of the class that was picked for"
    if any(warning.flag is Flag.UNFINISHED_AUDIT for warning in warnings):
        condition += " and the missing ones are like them"
    if is_pooled:
        notes.append(
            f"Checked rows are pooled over groups. {level:.0%} intervals hold on average over the "
            f"groups, {condition}; a group that is unlike the rest is covered less often. "
            "--separate gives each group its own guarantee."
        )
        if not parts.is_audited.all():
            notes.append(
                "Rows that no checked row stands for get the model's estimate with the common "
                "correction, which holds if the model errs there as it does elsewhere."
            )
    elif parts.is_audited.any():
        notes.append(f"Audited intervals hold under any drift, {condition}.")
    if errors is not None:
        whose = "For the other rows, " if parts.is_audited.any() else ""
        notes.append(f"{whose}{level:.0%} {errors.caveat}")
    return notes


def drift_note(drift: Drift, fitted: Fitted) -> str:
    """Say how far the new rows have drifted, and how strongly they were corrected."""
    said = (
        f"The rows drift by {np.median(drift.size):.2f} deviations from any mix of the training "
        f"classes, and the correction has a strength of {np.median(drift.strength):.2f} out of 1 "
        "(medians)."
    )
    validation = fitted.model.validation
    if validation and validation.sketch is None:
        said += " Scores alone show only a part of any drift."
    return said
