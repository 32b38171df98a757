"""Fit the drift rule's constants on the real suite: python -m benchmarks.drift_rule [FOLDER]

`auto` is fitted without groups, and meets the six kinds of sample. The strength's two constants
are those of the least error. The intervals' four are those of the least interval score, among all
that cover `_LEAST_COVERAGE` in every kind. Each set is scored with the constants that the other
twelve chose. FOLDER keeps the fitted models, for another run.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.measuring import record
from qbench import metrics
from qbench.base.notices import muted
from qbench.data.catalogue import REAL_SUITE
from qbench.data.dataset import Labelled
from qbench.data.loading import load_dataset
from qbench.experiment.cells import Split
from qbench.methods.auto.drift import Assessment, Constants, Rule
from qbench.methods.auto.gauge import Evidence, Gauge
from qbench.methods.contracts import EncodedRows, Shares
from qbench.methods.fitting import fit
from qbench.methods.pipeline import Pipeline
from qbench.methods.registry import method_named
from qbench.methods.tasks import Task
from qbench.model.model_file import read_model, write_model
from qbench.sampling.protocols import PROTOCOLS, SIX_KINDS, Drawn
from qbench.sampling.samples import Samples, gathered
from qbench.uncertainty.delta import DeltaErrors
from qbench.uncertainty.drift import WithDrift

_STRENGTHS = list(product((1, 2, 4), (15, 30, 45, 65)))
_WEIGHTS = list(
    product((0.2, 0.3, 0.45), (0.05, 0.1, 0.2), (0.025, 0.05, 0.1, 0.2), (0.1, 0.25, 0.5))
)
_USUAL_DRIFTS = (0.0025, 0.005, 0.01, 0.02, 0.04)
# By kind: what the intervals claim on real groups, and less under simulated shift, whose samples
# all share the error of one small pool of rows.
_LEAST_COVERAGE = np.array([0.95, 0.95, 0.95, 0.91, 0.91, 0.91])
_SAMPLES_IN_GROUPS = 150
_SIZE_IN_A_GROUP = 50


@dataclass(frozen=True)
class RememberingGauge(Gauge):
    """Measures a batch once, however many constants are tried on it."""

    known: dict[tuple, Evidence] = field(default_factory=dict)

    def measure(self, rows: EncodedRows, samples: Samples) -> Evidence:
        key = samples.indices.tobytes(), samples.indices.shape
        if key not in self.known:
            self.known[key] = super().measure(rows, samples)
        return self.known[key]


def remembering(model: Pipeline, rows: EncodedRows) -> Callable[[Samples], Shares]:
    """Return the model's own answer, which is computed once for each sample."""
    known = {}

    def untempered(samples: Samples) -> Shares:
        keys = [indices.tobytes() for indices in samples.indices]
        if new := [place for place, key in enumerate(keys) if key not in known]:
            answers = model.untempered.aggregate(rows, samples.part(np.array(new)))
            known.update(zip((keys[place] for place in new), answers, strict=True))
        return np.array([known[key] for key in keys])

    return untempered


class Trial(NamedTuple):
    """One set under one kind of sample."""

    rule: Rule
    noise: DeltaErrors
    drawn: Drawn
    is_one_call: bool

    def assessed(self, strength: tuple[float, float]) -> Assessment:
        rule = self.rule._replace(constants=Constants(*strength))
        return rule.assess(self.drawn.batches, self.drawn.sizes if self.is_one_call else None)

    def error(self, shares: Shares) -> float:
        return float(metrics.mae(self.drawn.shares, shares).mean())

    def error_of_em(self, strength: float) -> float:
        ratios = self.rule.tempering.gauge.ratios
        posteriors = self.rule.rows.posteriors
        return self.error(
            gathered(lambda each: ratios.aggregate(posteriors, each, strength), self.drawn.batches)
        )

    def scored(self, assessment: Assessment, constants: Constants) -> tuple[float, float, float]:
        """Return the interval score, the coverage and the width."""
        errors = WithDrift(self.noise, self.rule.tempering.drift_of(assessment, constants))
        lower, upper = errors.intervals(assessment.shares, self.drawn.sizes, 0.95)
        true = self.drawn.shares
        covered = (lower <= true + 1e-9) & (true <= upper + 1e-9)
        score = metrics.interval_score(true, lower, upper).mean()
        return score, covered.mean(), (upper - lower).mean()

    def coverage_of_departures(self, assessment: Assessment, constants: Constants) -> float:
        """How often the joint errors hold a group's difference from all groups, as changes need."""
        errors = WithDrift(self.noise, self.rule.tempering.drift_of(assessment, constants))
        weights = self.drawn.sizes / self.drawn.sizes.sum()
        departures = np.eye(len(weights)) - weights
        draws = departures @ errors.draws(assessment.shares, self.drawn.sizes)
        half_widths = errors.critical_value(0.95) * np.sqrt(np.square(draws).mean(axis=0))
        missed_by = departures @ (assessment.shares - self.drawn.shares)
        return float((np.abs(missed_by) <= half_widths).mean())


def fitted(name: str, holds_rows_out: bool, folder: Path | None) -> tuple[Pipeline, Labelled]:
    """Return `auto`, fitted without groups, and the rows to test it on."""
    dataset = load_dataset(name)
    known, held = Split(dataset, 0, None, None, None, None, holds_rows_out=holds_rows_out).rows()
    train = dataset.train.take(known)
    test = dataset.test if held is None else dataset.train.take(held)
    path = folder and folder / f"{name.removeprefix('real/')}-{len(known)}.qbench"
    if path and path.exists():
        return read_model(path), test
    method = method_named("auto")
    parts = method.parts(method.encoder_for(train.documents, None, None), {})
    task = Task(
        documents=train.documents,
        labels=train.labels,
        ordered=dataset.ordered,
        n_classes=len(dataset.classes),
        seed=0,
    )
    model = fit(parts, task)
    if path:
        write_model(model, path)
    return model, test


def trials_of(name: str, folder: Path | None) -> list[Trial]:
    @cache
    def prepared(holds_rows_out: bool) -> tuple[Rule, DeltaErrors, Labelled]:
        model, test = fitted(name, holds_rows_out, folder)
        rows = model.encode(test.documents)
        tempering = replace(model.tempering, gauge=RememberingGauge(**vars(model.tempering.gauge)))
        rule = Rule(tempering, rows, remembering(model, rows), Constants())
        held = model.validation
        return rule, DeltaErrors.of(tempering.calibrated(held.rows), held.labels), test

    dataset = load_dataset(name)
    trials = []
    for kind in SIX_KINDS:
        protocol = PROTOCOLS[kind]
        rule, noise, test = prepared(protocol.tests_on_training_rows)
        repeats = _SAMPLES_IN_GROUPS if kind == "upp-groups" else None
        drawn = protocol.draw(dataset, test, 0, _SIZE_IN_A_GROUP, repeats)
        drawn = drawn._replace(batches=list(drawn.batches))
        trials.append(Trial(rule, noise, drawn, protocol.takes_whole_groups))
    return trials


class Search:
    """Every candidate's figures on every set, from which any of the sets can choose."""

    def __init__(self, trials: list[list[Trial]]) -> None:
        self.trials = trials
        self.assessments = {
            strength: [[trial.assessed(strength) for trial in of_set] for of_set in trials]
            for strength in _STRENGTHS
        }
        self.errors = {  # (sets, kinds)
            strength: self._table(strength, lambda trial, found: trial.error(found.shares))
            for strength in _STRENGTHS
        }
        self.scores = cache(self._scores)
        self.departures = cache(self._departures)

    def chosen_by(self, sets: np.ndarray) -> Constants:
        strength = min(_STRENGTHS, key=lambda each: np.log(self.errors[each][sets]).mean())
        candidates = [Constants(*strength, *weights) for weights in _WEIGHTS]
        candidates.sort(key=lambda each: np.log(self.scores(each)[sets, :, 0]).mean())
        return next(
            each
            for each in candidates
            if (self.scores(each)[sets, :, 1].mean(axis=0) >= _LEAST_COVERAGE).all()
            and self.departures(each)[sets].mean() >= _LEAST_COVERAGE[0]
        )

    def _scores(self, constants: Constants) -> np.ndarray:
        """(sets, kinds, 3), as `Trial.scored` gives them."""
        return self._table(constants[:2], lambda trial, found: trial.scored(found, constants))

    def _departures(self, constants: Constants) -> np.ndarray:
        """(sets,), under the kind `groups`."""
        by_set = zip(self.trials, self.assessments[constants[:2]], strict=True)
        return np.array([t[0].coverage_of_departures(found[0], constants) for t, found in by_set])

    def _table(self, strength: tuple[float, ...], figure: Callable) -> np.ndarray:
        by_set = zip(self.trials, self.assessments[strength], strict=True)
        return np.array([list(map(figure, trials, found)) for trials, found in by_set])


def main(folder: Path | None) -> None:
    trials = [trials_of(name, folder) for name in REAL_SUITE]
    search = Search(trials)
    everything = np.arange(len(trials))
    constants = search.chosen_by(everything)

    # The error that `fit` says to expect, over the error on the real groups: (candidates, sets).
    expected = [
        [groups.noise.expected_errors(groups.drawn.sizes, drift).mean() for groups, *_ in trials]
        for drift in _USUAL_DRIFTS
    ]
    misses = np.log(expected / search.errors[constants[:2]][:, 0])

    rows = []
    for number, name in enumerate(REAL_SUITE):
        others = np.delete(everything, number)
        own = search.chosen_by(others)
        usual = np.abs(misses[:, others].mean(axis=1)).argmin()
        for place, (kind, trial) in enumerate(zip(SIX_KINDS, trials[number], strict=True)):
            score, coverage, width = search.scores(own)[number, place]
            figures = {
                "mae": search.errors[own[:2]][number, place],
                "mae_pcc": trial.error_of_em(0),
                "mae_em": trial.error_of_em(1),
                "interval_score": score,
                "coverage": coverage,
                "width": width,
            }
            if trial.is_one_call:
                figures["departures_covered"] = search.departures(own)[number]
                figures["mae_expected"] = expected[usual][number]
            rounded = {figure: round(float(value), 5) for figure, value in figures.items()}
            rows.append({"data": name, "kind": kind, **rounded, "constants": list(own)})
    usual_drift = _USUAL_DRIFTS[np.abs(misses.mean(axis=1)).argmin()]
    record("drift_rule", rows)
    record("drift_constants", [constants._asdict() | {"usual_drift": usual_drift}])


if __name__ == "__main__":
    with muted():
        main(Path(sys.argv[1]) if sys.argv[1:] else None)
