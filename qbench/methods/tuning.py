"""Choose settings by the error of the shares on validation samples (Moreo and Sebastiani 2021)."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from qbench import metrics
from qbench.base.notices import InputError, TrainingError, listed, muted, note, unknown, warn
from qbench.data.dataset import GivenSamples
from qbench.methods.contracts import Learned, Shares, Validation
from qbench.methods.dqn.variants import SampleDqn, first_untrained
from qbench.methods.method import Parts
from qbench.methods.pipeline import Pipeline, calibrate, learn
from qbench.methods.settings import Settings
from qbench.methods.tasks import Task, WorkCache
from qbench.methods.validation import HeldGroups, Validating, folds_of
from qbench.sampling.samples import Samples, generator, shifted_samples
from qbench.sampling.splits import fold_of_group, fold_of_row

Grid = Mapping[str, Sequence[object]]  # the values to try, by setting

MAX_COMBINATIONS = 1000
# These three are set by hand.
_FOLDS = 4
_SAMPLES = 64  # for each fold
_SAMPLE_SIZE = 500
_DECIDE_THE_VALIDATION = ("use_groups", "folds_by")
# Each takes the true shares, the estimates and the samples' sizes.
_MEASURES: dict[str, Callable[[Shares, Shares, np.ndarray], np.ndarray]] = {
    "mae": lambda true, estimated, sizes: metrics.mae(true, estimated),
    "rae": metrics.rae,
    "kld": metrics.kld,
    "nmd": lambda true, estimated, sizes: metrics.nmd(true, estimated),
    "macro-nmd": lambda true, estimated, sizes: metrics.macro_nmd(true, estimated),
}
FOR_ORDERED_CLASSES = ("nmd", "macro-nmd")


class _Trial(NamedTuple):
    """Validation samples, as one combination of settings estimated them."""

    true: Shares
    estimated: Shares
    sizes: np.ndarray


def checked_measure(written: str) -> str:
    """Return the name of the error that `--tune-for` means."""
    name = written.strip().lower().replace("_", "-").replace("rmae", "rae")
    if name not in _MEASURES:
        raise unknown("error to tune for", written, _MEASURES)
    return name


def checked_grid(grid: object, fixed: Mapping[str, object]) -> dict[str, tuple[object, ...]]:
    """Return each tuned setting's distinct values. `fixed` holds the settings of `--set`."""
    if not isinstance(grid, Mapping):
        raise InputError("tune maps each setting to its values, as in {'c': [0.1, 1, 10]}.")
    values = {}
    for name, given in grid.items():
        if isinstance(given, str):
            given = list(filter(None, map(str.strip, given.split(","))))
        values[name] = tuple(dict.fromkeys(np.atleast_1d(np.array(given, object))))
        if not values[name] or name in fixed:
            cause = "is both set and tuned" if values[name] else "has no values to try"
            raise InputError(f"{name} {cause}. Write --tune {name}=A,B,C alone.")
        if name in _DECIDE_THE_VALIDATION:
            raise InputError(
                f"{name} decides what is held out, so tuning would choose the easier test and not "
                f"the better model. Choose it with --set {name}=VALUE."
            )
    count = math.prod(map(len, values.values()))
    if count > MAX_COMBINATIONS:
        raise InputError(
            f"The grid has {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. "
            "Tune fewer values."
        )
    return values


def applying(grid: Grid, parts: Parts) -> dict[str, list]:
    """Return the grid's settings that these parts have, with the values checked and converted."""
    checked = {
        name: list(dict.fromkeys(parts.having({name: value}).settings[name] for value in values))
        for name, values in sorted(grid.items())
        if name in parts.settings
    }
    if checked and parts.learner.from_bags:
        raise InputError("--tune needs labels, which a method that learns from bags never sees.")
    return checked


def best_settings(parts: Parts, grid: Grid, task: Task) -> Settings:
    """Return the combination of the grid's values that has the least validation error.

    The task's cache holds each representation, so combinations that differ only in the
    aggregator's settings share one training.
    """
    candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]
    errors = np.full(len(candidates), np.inf)
    for number, candidate in enumerate(candidates):
        with muted(), suppress(TrainingError):  # as when a learning rate is too large
            errors[number] = _error(parts.having(candidate), task)
    failed = [candidates[number] for number in np.flatnonzero(~np.isfinite(errors))]
    if failed:
        warn(f"Training failed with {listed(failed, 3)}, which tuning therefore left out.")
    best = parts.having(candidates[np.nan_to_num(errors, nan=np.inf).argmin()]).settings
    chosen = {name: best[name] for name in grid}
    in_words = ", ".join(f"{name}={value}" for name, value in chosen.items())
    name = parts.aggregation.name or "the plugin"
    note(f"Tuning {name} chose {in_words}, of {len(candidates):,} combinations.")
    return chosen


def _error(parts: Parts, task: Task) -> float:
    """Return the mean error of these parts, on the development samples if there are any."""
    if task.development is None:
        trials = _on_folds(parts, task)
        measure = "mae"
    else:
        trials = [_on_development(parts, task, task.development)]
        measure = "rae"  # as in LeQua, whose tasks have such samples
    if task.ordered:
        measure = "nmd"
    true, estimated, sizes = map(np.concatenate, zip(*trials, strict=True))
    return float(_MEASURES[task.tune_for or measure](true, estimated, sizes).mean())


def _on_development(parts: Parts, task: Task, given: GivenSamples) -> _Trial:
    """Fit on the whole task, and estimate the development samples that were not trained on."""
    learned = learn(parts, task)
    model = calibrate(learned, parts.aggregation, parts.learner.gives_posteriors, task.seed)
    encoding = ("development", parts.encoder, parts.learner, parts.aggregation.reads_sketch)
    rows = task.cache.once(encoding, lambda: model.encode(given.documents))
    count = len(given.shares)
    first = first_untrained(count) if isinstance(parts.learner, SampleDqn) else 0
    indices = np.arange(len(given.documents)).reshape(count, given.size)[first:]
    estimated = model.aggregate(rows, Samples.of(indices))
    return _Trial(given.shares[first:], estimated, np.full(len(indices), given.size))


def _on_folds(parts: Parts, task: Task) -> list[_Trial]:
    """Cross-validate the aggregator within the validation rows.

    It is calibrated on all folds but one, and estimates that fold's real groups or, without groups,
    samples of its rows with shifted shares. The representation is trained once.
    """
    learned = learn(parts, task)
    held = learned.validation
    if held is None:  # a plugin's quantifier has no validation rows, and is refitted for each fold
        no_rows = np.empty((len(task.labels), 0), np.float32)
        held = Validation.of(no_rows, task.labels)
        held = replace(held, groups=Validating().groups(task), ordered=task.ordered)
    by_group = HeldGroups.of(held) is not None
    if by_group and held.groups is not None:
        fold_numbers = fold_of_group(held.groups, _FOLDS, task.seed, "tuning")
    else:
        count = min(_FOLDS, np.bincount(held.labels).min())
        fold_numbers = fold_of_row(held.labels, count, task.seed, "tuning")

    trials = []
    for fold, (known, tested) in enumerate(folds_of(fold_numbers)):
        # A class that only this fold has must still be calibrated.
        known = np.union1d(known, np.flatnonzero(~np.isin(held.labels, held.labels[known])))
        test = held.part(tested)
        if learned.validation is None:
            rest = learn(parts, _subtask(task, known, fold))
            model = calibrate(rest, parts.aggregation, False, task.seed)
            test = replace(test, rows=model.encode(task.documents[tested]).posteriors)
        else:
            rest = Learned(learned.representation, held.part(known))
            model = calibrate(rest, parts.aggregation, False, task.seed)
        if not by_group:
            trials.append(_on_shifted_samples(model, test, task.seed, fold))
        elif groups := HeldGroups.of(test, fewest=1):
            estimated = model.predict(test.encoded, groups.batches).shares
            trials.append(_Trial(groups.shares, estimated, groups.sizes))
    return trials


def _subtask(task: Task, rows: np.ndarray, fold: int) -> Task:
    """Return the task on some of its rows, with a cache that belongs to this fold."""
    return replace(
        task,
        documents=task.documents[rows],
        labels=task.labels[rows],
        groups=None if task.groups is None else task.groups[rows],
        cache=task.cache.once(("tuning fold", fold), WorkCache),
    )


def _on_shifted_samples(model: Pipeline, test: Validation, seed: int, fold: int) -> _Trial:
    rng = generator(seed, "tuning samples", fold)
    indices, true = shifted_samples(test.labels, test.n_classes, _SAMPLES, _SAMPLE_SIZE, rng)
    estimated = model.aggregate(test.encoded, Samples.of(indices))
    return _Trial(true, estimated, np.full(_SAMPLES, _SAMPLE_SIZE))
