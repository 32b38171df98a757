"""`auto`'s aggregator: whichever does best on held-out groups, or else on shifted samples."""

import numpy as np

from qbench import metrics
from qbench.base.notices import muted
from qbench.methods.aggregators.counting import Pacc
from qbench.methods.aggregators.guesses import Prior
from qbench.methods.aggregators.likelihood import Emq, EmqBcts, Kdey, Tempered, TemperedEmq
from qbench.methods.aggregators.matching import Dmy
from qbench.methods.auto.drift import DriftTempering, Gauge
from qbench.methods.contracts import Aggregation, Choice, Shrinkage, Validation
from qbench.methods.settings import setting
from qbench.methods.validation import HeldGroups, folds_of
from qbench.sampling.samples import Samples, generator, shifted_samples
from qbench.sampling.splits import fold_of_row

_MOST_ROWS_FOR_KDEY = 5000  # its cost grows with the square of the validation rows
_AS_GOOD = 1.1  # errors this close to the least differ by noise, and averaging reduces noise
_HEDGE = 2
_TRIAL_SAMPLES, _TRIAL_SIZE, _TRIAL_FOLDS = 64, 1000, 4


class Selection(Aggregation):
    """p = the mean of those of EMQ (SLD), PACC, KDEy and DMy whose MAE on held-out UPP samples is
    within 10% of the least. With groups it is tempered EMQ, or the prior if that does better.
    Either is averaged with `emq-drift`'s answer, by the drift that is seen and the groups' number.

    It takes the posteriors (n, classes) of `Stacking`.

    Args:
        bandwidth: KDEy's.
        bins: DMy's.
        hedge: without groups, the rows a class that the training prevalences count for in
            `shrinkage`, whatever the drift; 0 leaves the estimate as it is. Below 0, it is 2 where
            no drift is seen.
    """

    name, version, reads_sketch = "auto", 3, True

    bandwidth: float = Kdey.same_setting("bandwidth")
    bins: int = Dmy.same_setting("bins")
    hedge: float = setting(
        -1.0,
        "Without groups: rows a class that training shares count for; below 0, by drift",
        -1,
    )

    def settled(self, validation: Validation, seed: int) -> Choice:
        if groups := HeldGroups.of(validation):
            return _on_groups(groups, seed)
        dense = [Kdey(bandwidth=self.bandwidth)] * (len(validation.labels) <= _MOST_ROWS_FOR_KDEY)
        errors = trial_errors([Emq(), Pacc(), *dense, Dmy(bins=self.bins)], validation, seed)
        chosen = [
            each for each, error in errors.items() if error <= _AS_GOOD * min(errors.values())
        ]
        said = f"On shifted held-out samples it chose {' + '.join(each.name for each in chosen)}."
        if self.hedge >= 0:
            return Choice(chosen, said, shrinkage(validation, self.hedge) if self.hedge else None)
        said += " It corrects less where new rows have drifted."
        return Choice(
            chosen, said, shrinkage(validation, _HEDGE), DriftTempering(Gauge.of(validation))
        )


def _on_groups(groups: HeldGroups, seed: int) -> Choice:
    tempered, said, *_ = TemperedEmq().settled(groups.validation, seed)
    adjusted, guess = (each.calibrate(groups.validation) for each in (*tempered, Prior()))
    if (error := groups.error(adjusted)) >= (guessing := groups.error(guess)):
        said = "On held-out groups nothing beat the training shares, so it leans on those."
        return Choice([Prior()], said, tempering=DriftTempering.beside(groups, 0, guessing))
    assert isinstance(adjusted, Tempered)
    tempering = DriftTempering.beside(groups, adjusted.strength, error)
    return Choice(tempered, f"It uses emq-tempered. {said}", tempering=tempering)


def shrinkage(validation: Validation, rows_a_class: float) -> Shrinkage:
    """The linear Bayes estimate under a Dirichlet prior around the training shares.

    If a posterior explains the part R² of its class's variance, a row is worth R² / (1 - R²) rows
    of that prior. So a perfect classifier is left alone, and a useless one gives the prior.
    """
    count, means = len(validation.labels), validation.rows.mean(axis=0, dtype=float)
    shares = validation.class_weights / count
    covariance = shares * (np.diag(validation.class_means(validation.rows)) - means)
    variances = validation.rows.var(axis=0, dtype=float) * shares * (1 - shares) + 1e-30
    chance = 1 / count
    explained = (covariance.clip(0) ** 2 / variances - chance).clip(1e-9, 1)
    worth = rows_a_class * len(shares) * (1 - explained) / explained
    return Shrinkage(validation.prior, worth, count)


def trial_errors(
    candidates: list[Aggregation], validation: Validation, seed: int
) -> dict[Aggregation, float]:
    """Each candidate's MAE on shifted samples of rows that it was not calibrated on."""
    labels, rows = validation.labels, validation.rows
    folds = min(_TRIAL_FOLDS, np.bincount(labels).min())
    fold, errors = fold_of_row(labels, folds, seed, "trials"), dict.fromkeys(candidates, 0.0)
    for k, (known, held) in enumerate(folds_of(fold)):
        rng = generator(seed, "trial samples", k)
        indices, true = shifted_samples(
            labels[held], validation.n_classes, _TRIAL_SAMPLES, _TRIAL_SIZE, rng
        )
        rest = Validation.of(rows[known], labels[known])
        for candidate in candidates:
            # The stack's calibration has seen the trial's rows, so EMQ gets one that has not.
            tried = EmqBcts() if isinstance(candidate, Emq) else candidate
            with muted():
                estimated = tried.calibrate(rest).aggregate(rows[held], Samples.of(indices))
            errors[candidate] += float(metrics.mae(true, estimated).mean()) / folds
    return errors
