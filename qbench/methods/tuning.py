"""Choose settings by the error of the shares on validation samples (Moreo and Sebastiani 2021)."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product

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

Grid = Mapping[str, Sequence[object]]

MAX_COMBINATIONS = 1000
_FOLDS, _SAMPLES, _SAMPLE_SIZE = 4, 64, 500  # the samples are drawn for each fold
_DECIDE_THE_VALIDATION = ("use_groups", "folds_by")
_MEASURES: dict[str, Callable[[Shares, Shares, np.ndarray], np.ndarray]] = {
    "mae": lambda true, estimated, sizes: metrics.mae(true, estimated),
    "rae": metrics.rae,
    "kld": metrics.kld,
    "nmd": lambda true, estimated, sizes: metrics.nmd(true, estimated),
    "macro-nmd": lambda true, estimated, sizes: metrics.macro_nmd(true, estimated),
}
FOR_ORDERED_CLASSES = ("nmd", "macro-nmd")
Trial = tuple[Shares, Shares, np.ndarray]  # true and estimated shares, and the samples' sizes


def checked_measure(written: str) -> str:
    name = written.strip().lower().replace("_", "-").replace("rmae", "rae")
    if name not in _MEASURES:
        raise unknown("error to tune for", written, _MEASURES)
    return name


def checked_grid(grid: object, fixed: Mapping[str, object]) -> dict[str, tuple[object, ...]]:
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
    if (count := math.prod(map(len, values.values()))) > MAX_COMBINATIONS:
        raise InputError(
            f"The grid has {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. "
            "Tune fewer values."
        )
    return values


def applying(grid: Grid, parts: Parts) -> dict[str, list]:
    """The settings that these parts have, with their values checked."""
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
    given = task.development
    usual = "nmd" if task.ordered else "mae" if given is None else "rae"  # the last is LeQua's
    trials = _on_folds(parts, task) if given is None else [_on_development(parts, task, given)]
    true, estimated, sizes = map(np.concatenate, zip(*trials, strict=True))
    return float(_MEASURES[task.tune_for or usual](true, estimated, sizes).mean())


def _on_development(parts: Parts, task: Task, given: GivenSamples) -> Trial:
    learned = learn(parts, task)
    model = calibrate(learned, parts.aggregation, parts.learner.gives_posteriors, task.seed)
    encoding = "development", parts.encoder, parts.learner, parts.aggregation.reads_sketch
    rows = task.cache.once(encoding, lambda: model.encode(given.documents))
    count = len(given.shares)
    scored = np.arange(first_untrained(count) if isinstance(parts.learner, SampleDqn) else 0, count)
    samples = Samples.of(np.arange(len(given.documents)).reshape(-1, given.size)[scored])
    return given.shares[scored], model.aggregate(rows, samples), np.full(len(scored), given.size)


def _on_folds(parts: Parts, task: Task) -> list[Trial]:
    learned = learn(parts, task)
    # A plugin's quantifier hands back no validation rows, so it is fitted again for each fold.
    held = learned.validation or replace(
        Validation.of(np.empty((len(task.labels), 0), np.float32), task.labels),
        groups=Validating().groups(task),
        ordered=task.ordered,
    )
    if (groups := HeldGroups.of(held)) and held.groups is not None:
        fold = fold_of_group(held.groups, _FOLDS, task.seed, "tuning")
    else:
        count = min(_FOLDS, np.bincount(held.labels).min())
        fold = fold_of_row(held.labels, count, task.seed, "tuning")
    trials = []
    for k, (others, tried) in enumerate(folds_of(fold)):
        # A class that only this fold has must still be calibrated.
        known = np.union1d(others, np.flatnonzero(~np.isin(held.labels, held.labels[others])))
        trial = held.part(tried)
        if learned.validation is None:
            rest = learn(parts, _part(task, known, k))
            model = calibrate(rest, parts.aggregation, False, task.seed)
            trial = replace(trial, rows=model.encode(task.documents[tried]).posteriors)
        else:
            rest = Learned(learned.representation, held.part(known))
            model = calibrate(rest, parts.aggregation, False, task.seed)
        trials += _tried(model, trial, bool(groups), task.seed, k)
    return trials


def _part(task: Task, rows: np.ndarray, fold: int) -> Task:
    return replace(
        task,
        documents=task.documents[rows],
        labels=task.labels[rows],
        groups=None if task.groups is None else task.groups[rows],
        cache=task.cache.once(("tuning fold", fold), WorkCache),
    )


def _tried(model: Pipeline, trial: Validation, by_group: bool, seed: int, fold: int) -> list[Trial]:
    if by_group:
        groups = HeldGroups.of(trial, fewest=1)
        if groups is None:
            return []
        return [(groups.shares, model.predict(trial.encoded, groups.batches).shares, groups.sizes)]
    rng = generator(seed, "tuning samples", fold)
    indices, true = shifted_samples(trial.labels, trial.n_classes, _SAMPLES, _SAMPLE_SIZE, rng)
    return [
        (true, model.aggregate(trial.encoded, Samples.of(indices)), np.full(_SAMPLES, _SAMPLE_SIZE))
    ]
