"""`auto`'s aggregator: whichever does best on held-out groups, or else on shifted samples."""

import numpy as np

from qbench import metrics
from qbench.base.notices import muted
from qbench.methods.aggregators.counting import Pacc
from qbench.methods.aggregators.guesses import Prior
from qbench.methods.aggregators.likelihood import Emq, EmqBcts, Kdey, Tempered, TemperedEmq
from qbench.methods.aggregators.matching import Dmy
from qbench.methods.auto.drift import DriftTempering
from qbench.methods.auto.gauge import Gauge
from qbench.methods.contracts import Aggregation, Choice, Shrinkage, Validation
from qbench.methods.settings import setting
from qbench.methods.validation import HeldGroups, folds_of
from qbench.sampling.samples import Samples, generator, shifted_samples
from qbench.sampling.splits import fold_of_row

# `python -m benchmarks.hedges` measures this: it is the largest that costs at most 1% of accuracy
# under simulated shift.
_DEFAULT_HEDGE = 2
# The others are set by hand.
_MOST_ROWS_FOR_KDEY = 5000  # its cost grows with the square of the validation rows
_ERROR_TOLERANCE = 1.1  # errors this close to the least differ by noise, which averaging reduces
_TRIAL_FOLDS = 4
_TRIAL_SAMPLES = 64  # for each fold
_TRIAL_SIZE = 1000


class Selection(Aggregation):
    """p = the mean of those of EMQ (SLD), PACC, KDEy and DMy whose MAE on held-out UPP samples is
    within 10% of the least. With groups it is tempered EMQ, or the prior if that does better.
    Either is averaged with `emq-drift`'s answer, by the drift that is seen and the groups' number.

    It takes the posteriors (n, classes) of `Stacking`.

    Args:
        bandwidth: KDEy's.
        bins: DMy's.
        hedge: without groups, the rows a class that the training prevalences count for in
            `shrinkage`; 0 leaves the estimate as it is. From 0 up, neither the estimate nor its
            interval allows for drift. Below 0 both do, and it is 2 where no drift is seen.
    """

    name = "auto"
    version = 4
    reads_sketch = True

    bandwidth: float = Kdey.same_setting("bandwidth")
    bins: int = Dmy.same_setting("bins")
    hedge: float = setting(
        -1.0,
        "Without groups: rows a class that training shares count for; below 0, by drift",
        -1,
    )

    def settled(self, validation: Validation, seed: int) -> Choice:
        groups = HeldGroups.of(validation)
        if groups is not None:
            return _on_groups(groups, seed)

        candidates: list[Aggregation] = [Emq(), Pacc()]
        if len(validation.labels) <= _MOST_ROWS_FOR_KDEY:
            candidates.append(Kdey(bandwidth=self.bandwidth))
        candidates.append(Dmy(bins=self.bins))
        errors = trial_errors(candidates, validation, seed)
        limit = _ERROR_TOLERANCE * min(errors.values())
        chosen = [candidate for candidate, error in errors.items() if error <= limit]

        names = ", ".join(each.name for each in chosen)
        source = f"the mean of {names}" if len(chosen) > 1 else names
        explanation = f"Its shares come from {source}, which did best on held-out samples."
        if self.hedge == 0:
            return Choice(chosen, explanation)
        if self.hedge > 0:
            return Choice(chosen, explanation, shrinkage(validation, self.hedge))
        explanation += " It corrects the classifier less where new rows differ from training rows."
        tempering = DriftTempering(Gauge.of(validation))
        return Choice(chosen, explanation, shrinkage(validation, _DEFAULT_HEDGE), tempering)


def _on_groups(groups: HeldGroups, seed: int) -> Choice:
    """Choose tempered EM at the strength that suits the groups, unless the prior does as well."""
    validation = groups.validation
    choice = TemperedEmq().settled(validation, seed)
    tempered = choice.aggregations[0].calibrate(validation)
    assert isinstance(tempered, Tempered)
    error = groups.error(tempered)
    error_of_prior = groups.error(Prior().calibrate(validation))
    if error >= error_of_prior:
        explanation = "On held-out groups nothing beat the training shares, so it leans on those."
        tempering = DriftTempering.beside(groups, 0, error_of_prior)
        return Choice([Prior()], explanation, tempering=tempering)
    explanation = f"Its shares come from emq-tempered. {choice.explanation}"
    tempering = DriftTempering.beside(groups, tempered.strength, error)
    return Choice(choice.aggregations, explanation, tempering=tempering)


def shrinkage(validation: Validation, rows_a_class: float) -> Shrinkage:
    """Return the linear Bayes estimate's shrinkage, under a Dirichlet prior at the training shares.

    If a posterior explains the part R² of its class's variance, a row is worth R² / (1 - R²) rows
    of that prior. So a perfect classifier is left alone, and a useless one gives the prior.

    Args:
        validation: the posteriors and labels that give each class's R².
        rows_a_class: the prior's weight, in rows for each class.
    """
    count = len(validation.labels)
    shares = validation.class_weights / count
    # R² is the squared correlation of a class's posterior with its indicator, less chance's 1/n.
    means = validation.rows.mean(axis=0, dtype=float)
    covariance = shares * (np.diag(validation.class_means(validation.rows)) - means)
    variances = validation.rows.var(axis=0, dtype=float) * shares * (1 - shares) + 1e-30
    explained = (covariance.clip(0) ** 2 / variances - 1 / count).clip(1e-9, 1)
    prior_rows = rows_a_class * len(shares) * (1 - explained) / explained
    return Shrinkage(validation.prior, prior_rows, count)


def trial_errors(
    candidates: list[Aggregation], validation: Validation, seed: int
) -> dict[Aggregation, float]:
    """Return each candidate's MAE on shifted samples of rows that it was not calibrated on."""
    labels = validation.labels
    rows = validation.rows
    fold_count = min(_TRIAL_FOLDS, np.bincount(labels).min())
    folds = folds_of(fold_of_row(labels, fold_count, seed, "trials"))
    errors = dict.fromkeys(candidates, 0.0)
    for fold, (known, held) in enumerate(folds):
        rng = generator(seed, "trial samples", fold)
        indices, true = shifted_samples(
            labels[held], validation.n_classes, _TRIAL_SAMPLES, _TRIAL_SIZE, rng
        )
        rest = Validation.of(rows[known], labels[known])
        for candidate in candidates:
            # The stack's calibration has seen the trial's rows, so EMQ gets one that has not.
            tried = EmqBcts() if isinstance(candidate, Emq) else candidate
            with muted():
                estimated = tried.calibrate(rest).aggregate(rows[held], Samples.of(indices))
            errors[candidate] += float(metrics.mae(true, estimated).mean()) / fold_count
    return errors
