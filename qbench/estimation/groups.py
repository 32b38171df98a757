"""The steps of `qbench predict`, from encoded rows to each group's estimate and warnings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from qbench.audit.matching import Checked
from qbench.audit.pooling import FEWEST_GROUPS
from qbench.audit.ppi import CheckedSample
from qbench.base.notices import InputError, listed, muted, note, warn
from qbench.estimation.estimate import Estimate, add_up, concatenate, half_width, widen
from qbench.estimation.from_audit import (
    LEVEL_OF_A_DISAGREEMENT,
    GroupParts,
    check_model_agrees,
    checked_counts,
    checked_samples,
    pooled_estimate,
    separate_estimate,
    split_into_parts,
)
from qbench.estimation.from_model import ModelAnswer, ask_model, model_estimate
from qbench.estimation.measures import Measures
from qbench.estimation.reading_noise import reading_noise, reading_notes, with_noise
from qbench.estimation.remarks import (
    audit_warnings,
    drift_note,
    interval_notes,
    model_warnings,
    unfamiliar_shares,
)
from qbench.model.blind_spots import BlindSpot, BlindSpots, confusion_reach
from qbench.model.fitted import Fitted
from qbench.model.flags import GroupWarning, most_severe
from qbench.model.new_data import NewData
from qbench.model.several_labels import APART, SeveralLabels, naming_labels
from qbench.sampling.samples import generator
from qbench.uncertainty.choosing import errors_of
from qbench.uncertainty.contracts import Errors

# Confused classes that hold less of a group widen their own intervals, with no flag. Set by hand.
_LARGE_CONFUSION = 0.05


class Request(NamedTuple):
    """What the user wants to know."""

    measures: Measures
    level: float = 0.95
    may_pool: bool = True  # whether groups may share what their checked rows show
    with_intervals: bool = True
    with_draws: bool = False  # for totals, changes and ranks


class GroupEstimates(NamedTuple):
    """The answer to a request."""

    estimate: Estimate
    table: pd.DataFrame  # a row for each group and class, as `qbench.predict` returns it
    warnings: list[GroupWarning]
    notes: list[str]  # on what the intervals cover
    is_pooled: bool


class _PartEstimates(NamedTuple):
    """An estimate of every part, and what it rests on."""

    estimate: Estimate
    answer: ModelAnswer | None  # None if the model estimated no part
    errors: Errors | None  # None if no interval is the model's own
    is_confused: np.ndarray  # (parts,)


def estimate_groups(
    fitted: Fitted, data: NewData, checked: Checked | None, request: Request
) -> GroupEstimates:
    """Estimate each group's shares, and tell the user of any warning.

    Without checked rows, a group has the model's estimate. With them, it has a prediction-powered
    one: from its own checked rows or, where enough groups have some, from those of all groups.

    Args:
        fitted: with the checked rows' new classes, if they have any (`Fitted.with_classes`).
    """
    if isinstance(fitted, SeveralLabels):
        return _estimate_each_label(fitted, data, checked, request)
    if request.measures.class_values is not None:  # the mean's interval comes from the draws
        request = request._replace(with_draws=True)

    parts = split_into_parts(data, checked)
    samples = checked_samples(data, parts, checked, _posteriors(fitted, data)) if checked else {}
    spots = _blind_spots(fitted, data, parts)
    n_even = sum(sample.focused is None for sample in samples.values())
    is_pooled = request.may_pool and n_even >= FEWEST_GROUPS
    if checked and checked.new_classes and not is_pooled:
        _check_all_parts_are_audited(data, parts, checked)
    estimate_parts = _estimate_pooled if is_pooled else _estimate_separately
    found = estimate_parts(fitted, data, parts, samples, spots, request)
    of_parts = found.estimate
    notes = [fitted.lacking_in_words] if fitted.lacking else []
    if data.stand_ins:
        noise = reading_noise(fitted, data, parts, samples, request.measures, request.level)
        rng = generator(fitted.seed, "reading noise")
        of_parts = with_noise(of_parts, noise, samples, request.measures, rng)
        for sentence in reading_notes(data, noise, of_parts.has_intervals):
            note(sentence)
            notes.append(sentence)
    estimate = add_up(of_parts, parts.group, parts.weights)
    if checked and checked.may_be_chosen_by_class:
        estimate = _holding_the_models_too(estimate, fitted, data, request)

    warnings = model_warnings(fitted, data, parts, spots, found.is_confused, is_pooled)
    if checked:
        warnings += audit_warnings(data, parts, checked, is_pooled)
    warnings = [warning for warning in warnings if warning.groups.any()]
    for warning in warnings:
        if warning.message:
            warn(warning.message)

    columns = {"n": np.bincount(data.group), "warnings": most_severe(warnings, len(data.totals))}
    if checked:
        columns["source"] = _sources(parts, is_pooled)
        columns["checked"] = checked_counts(data, checked.rows)
    if data.weights is not None:
        columns["effective_n"] = data.effective_sizes()
    columns |= _drift_columns(found.answer, parts)
    if any(spot.unfamiliar for spot in spots.values()):
        columns["unfamiliar"] = unfamiliar_shares(parts, spots)
    table = _table(estimate, request.measures, data, columns)
    is_focused = n_even < len(samples)
    notes += interval_notes(parts, found.errors, warnings, request.level, is_pooled, is_focused)
    if found.answer and found.answer.drift and not is_pooled:
        notes.append(drift_note(found.answer.drift, fitted))
    if data.weights is not None:
        notes.append("The weights are survey weights, not counts: intervals use effective n.")
    return GroupEstimates(estimate, table, warnings, notes, is_pooled)


def _check_all_parts_are_audited(data: NewData, parts: GroupParts, checked: Checked) -> None:
    """Refuse to let the model alone estimate rows that may hold a class that it does not know."""
    if not parts.is_audited.all():
        unaudited = np.array(data.names)[parts.groups_having(~parts.is_audited)]
        raise InputError(
            f"The model does not know the class {listed(checked.new_classes)}, and group "
            f"{listed(unaudited)} has rows that no checked row stands for. Label picks from those "
            "rows too, or fit the model again with these labels."
        )


def _holding_the_models_too(
    audited: Estimate, fitted: Fitted, data: NewData, request: Request
) -> Estimate:
    """Widen an audit's intervals to hold the model's, which stand if its rows were not random."""
    with muted():
        by_model = estimate_groups(fitted, data, None, request).estimate
    down = np.nan_to_num(audited.lower - by_model.lower, nan=1).clip(0)
    up = np.nan_to_num(by_model.upper - audited.upper, nan=1).clip(0)
    return widen(audited, down, up, generator(fitted.seed, "chosen by class"))


def _estimate_pooled(
    fitted: Fitted,
    data: NewData,
    parts: GroupParts,
    samples: dict[int, CheckedSample],
    spots: dict[int, BlindSpot],
    request: Request,
) -> _PartEstimates:
    """Correct the model's answer for every part by the checked rows of all parts."""
    rng = generator(fitted.seed, "audit errors")
    answer = ask_model(fitted, data.rows, parts.of_row, data.row_weights)
    drawing = rng if request.with_draws else None
    estimate = pooled_estimate(
        answer, samples, data, parts, request.measures, request.level, drawing
    )
    reach = _reach_of(spots, answer.samples)
    estimate = widen(estimate, reach, reach, rng)
    return _PartEstimates(estimate, answer, None, np.zeros(len(parts.group), bool))


def _estimate_separately(
    fitted: Fitted,
    data: NewData,
    parts: GroupParts,
    samples: dict[int, CheckedSample],
    spots: dict[int, BlindSpot],
    request: Request,
) -> _PartEstimates:
    """Estimate each audited part from its own checked rows, and the other parts by the model."""
    rng = generator(fitted.seed, "audit errors")
    drawing = rng if request.with_draws else None
    checked = list(samples.values())
    if parts.is_audited.all():
        audited = separate_estimate(checked, request.measures, request.level, drawing)
        return _PartEstimates(audited, None, None, np.zeros(len(parts.group), bool))

    by_model = _estimate_unaudited(fitted, data, parts, samples, spots, request, rng)
    if not checked:
        return by_model
    audited = separate_estimate(checked, request.measures, request.level, drawing)
    # The unaudited parts stand first here, and go back to their own places.
    both = concatenate([by_model.estimate, audited], axis=0)
    places = np.argsort(np.argsort(parts.is_audited, kind="stable"))
    return by_model._replace(estimate=both.take(places))


def _estimate_unaudited(
    fitted: Fitted,
    data: NewData,
    parts: GroupParts,
    samples: dict[int, CheckedSample],
    spots: dict[int, BlindSpot],
    request: Request,
    rng: np.random.Generator,
) -> _PartEstimates:
    """Return the model's estimate of the unaudited parts alone, widened for what it cannot see."""
    measures = request.measures
    errors = errors_of(fitted.model, fitted.seed) if request.with_intervals else None
    _check_partly_audited_groups(fitted, data, parts, samples, errors, measures)
    weights = data.row_weights * ~parts.is_audited[parts.of_row]
    answer = ask_model(fitted, data.rows, parts.of_row, weights)
    estimate = model_estimate(answer, errors, measures, request.level, request.with_draws)

    confusion = confusion_reach(fitted, answer.shares, measures.weights)
    is_confused = np.zeros(len(parts.group), bool)
    is_confused[answer.samples] = confusion.max(axis=(0, 2)) > _LARGE_CONFUSION
    down, up = confusion + _reach_of(spots, answer.samples)
    return _PartEstimates(widen(estimate, down, up, rng), answer, errors, is_confused)


def _check_partly_audited_groups(
    fitted: Fitted,
    data: NewData,
    parts: GroupParts,
    samples: dict[int, CheckedSample],
    errors: Errors | None,
    measures: Measures,
) -> None:
    """Try the model on the audited part of each group whose other part it is to estimate."""
    is_tried = parts.is_audited & parts.groups_having(~parts.is_audited)[parts.group]
    if not is_tried.any():
        return
    answer = ask_model(fitted, data.rows, parts.of_row, data.row_weights * is_tried[parts.of_row])
    by_model = model_estimate(answer, errors, measures, LEVEL_OF_A_DISAGREEMENT, with_draws=False)
    check_model_agrees(by_model, {part: samples[part] for part in answer.samples}, data, parts)


def _estimate_each_label(
    fitted: SeveralLabels, data: NewData, checked: Checked | None, request: Request
) -> GroupEstimates:
    """Estimate each label as the second of two classes, and put the answers side by side."""
    answers = []
    by_label = zip(fitted.rows_apart(data.rows), fitted.apart(data.measured), strict=True)
    with naming_labels(fitted.classes) as speaking_of:
        for number, ((own_fit, rows), (_, measured)) in enumerate(by_label):
            own_fit = replace(own_fit, columns=fitted.columns, lacking=fitted.lacking)
            own_data = replace(data, rows=rows, measured=measured)
            # A checked row's label is a number with a bit for each label.
            own_checked = checked and checked._replace(labels=checked.labels >> number & 1)
            own_request = request._replace(measures=Measures.of(own_fit, {}))
            with speaking_of(fitted.classes[number]):
                answers.append(estimate_groups(own_fit, own_data, own_checked, own_request))
    tables = [answer.table[1::2] for answer in answers]
    common_notes = [said for said in answers[0].notes if all(said in a.notes for a in answers)]
    return GroupEstimates(
        concatenate([answer.estimate.of_measure(1) for answer in answers], axis=1),
        pd.concat(tables).sort_index(kind="stable", ignore_index=True).fillna({"unfamiliar": 0.0}),
        [warning for answer in answers for warning in answer.warnings],
        [APART, *common_notes],
        answers[0].is_pooled,
    )


def _posteriors(fitted: Fitted, data: NewData) -> np.ndarray:
    """Return the rows' posteriors. Zeros, for a model without any, leave the labels alone."""
    posteriors = fitted.posteriors(data.rows)
    if posteriors is None:
        return np.broadcast_to(0.0, (len(data.group), len(fitted.classes)))
    return posteriors


def _blind_spots(fitted: Fitted, data: NewData, parts: GroupParts) -> dict[int, BlindSpot]:
    """Return the blind spots of the unaudited parts. Checked rows see what the model cannot."""
    judge = BlindSpots(fitted)
    weights = data.weights_as_read
    members = data.members
    spots = {}
    for part in np.flatnonzero(~parts.is_audited).tolist():
        rows = members[parts.group[part]]
        rows = rows[(parts.of_row[rows] == part) & (weights[rows] > 0)]
        spot = judge.of(data.measured[rows], data.gaps[rows], weights[rows])
        if spot is not None:
            spots[part] = spot.among(rows)
    return spots


def _reach_of(spots: dict[int, BlindSpot], parts: np.ndarray) -> np.ndarray:
    """Return how far the shares of these parts may be off beyond their intervals: (parts, 1)."""
    return np.array([[spots[part].reach if part in spots else 0.0] for part in parts])


def _sources(parts: GroupParts, is_pooled: bool) -> np.ndarray:
    """Return the column `source`: what each group's estimate rests on."""
    is_audited = parts.groups_having(parts.is_audited)
    has_other_rows = parts.groups_having(~parts.is_audited)
    without_audit = "pooled" if is_pooled else "model"
    return np.select([~is_audited, ~has_other_rows], [without_audit, "audit"], "both")


def _drift_columns(answer: ModelAnswer | None, parts: GroupParts) -> dict[str, np.ndarray]:
    """Return the columns `drift` and `correction`, from the first part of each group with any."""
    if answer is None or answer.drift is None:
        return {}
    of_parts = pd.DataFrame({"drift": answer.drift.size, "correction": answer.drift.strength})
    of_groups = of_parts.groupby(parts.group[answer.samples]).first()
    of_groups = of_groups.reindex(range(parts.group.max() + 1))
    return {name: column.to_numpy() for name, column in of_groups.items()}


def _table(
    estimate: Estimate, measures: Measures, data: NewData, columns: dict[str, np.ndarray]
) -> pd.DataFrame:
    """Return a row for each group and class. `columns` have one value for each group."""
    columns = dict(columns)
    values = measures.class_values
    if values is not None:
        assert estimate.draws is not None
        mean = estimate.shares[:, -1]
        half = half_width(estimate.draws[..., -1])
        scaled = {"mean": mean, "mean_lower": mean - half, "mean_upper": mean + half}
        for name, value in scaled.items():
            columns[name] = values.min() + np.ptp(values) * value.clip(0, 1)
    if data.group_keys.shape[1] > 1:
        columns |= {f"by {name}": names.to_numpy() for name, names in data.group_keys.items()}
    n_shown = len(measures.names)
    return pd.DataFrame(
        {
            "group": np.repeat(data.names, n_shown),
            "class": np.tile(measures.names, len(data.names)),
            "prevalence": estimate.shares[:, :n_shown].ravel(),
            "lower": estimate.lower[:, :n_shown].ravel(),
            "upper": estimate.upper[:, :n_shown].ravel(),
            **{name: np.repeat(column, n_shown) for name, column in columns.items()},
        }
    )
