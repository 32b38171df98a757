"""`auto`'s aggregator: the mean of those that do best on shifted validation samples."""

import numpy as np

from qbench import metrics
from qbench.methods.aggregators.counting import Pacc
from qbench.methods.aggregators.likelihood import Emq, EmqBcts, Kdey
from qbench.methods.aggregators.matching import Dmy
from qbench.methods.contracts import Aggregation, Validation
from qbench.notices import muted
from qbench.sampling.draws import generator, shifted_samples
from qbench.sampling.samples import Samples
from qbench.sampling.splits import fold_of_row

_MOST_ROWS_FOR_KDEY = 5000  # its cost grows with the square of the validation rows
_AS_GOOD = 1.1  # errors this close to the least differ by noise, and averaging reduces noise
_TRIAL_SAMPLES, _TRIAL_SIZE, _TRIAL_FOLDS = 64, 1000, 4


class Selection(Aggregation):
    name = "auto"

    bandwidth: float = Kdey.same_setting("bandwidth")
    bins: int = Dmy.same_setting("bins")

    def settled(self, validation: Validation, seed: int) -> tuple[list[Aggregation], str]:
        dense = [Kdey(bandwidth=self.bandwidth)] * (len(validation.labels) <= _MOST_ROWS_FOR_KDEY)
        errors = trial_errors([Emq(), Pacc(), *dense, Dmy(bins=self.bins)], validation, seed)
        chosen = [own for own, error in errors.items() if error <= _AS_GOOD * min(errors.values())]
        return chosen, (
            f"It chose {' + '.join(own.name for own in chosen)} by out-of-fold MAE "
            f"({', '.join(f'{own.name} {error:.4f}' for own, error in errors.items())})."
        )


def trial_errors(
    candidates: list[Aggregation], validation: Validation, seed: int
) -> dict[Aggregation, float]:
    """Each candidate's MAE on shifted samples of rows that it was not calibrated on."""
    labels, rows = validation.labels, validation.rows
    folds = min(_TRIAL_FOLDS, np.bincount(labels).min())
    fold, errors = fold_of_row(labels, folds, seed, "trials"), dict.fromkeys(candidates, 0.0)
    for k in range(folds):
        known, rng = fold != k, generator(seed, "trial samples", k)
        indices, true = shifted_samples(
            labels[~known], validation.n_classes, _TRIAL_SAMPLES, _TRIAL_SIZE, rng
        )
        rest = Validation.of(rows[known], labels[known])
        for candidate in candidates:
            # The stack's calibration has seen the trial's rows, so EMQ gets one that has not.
            own = EmqBcts() if isinstance(candidate, Emq) else candidate
            with muted():
                estimated = own.calibrate(rest).aggregate(rows[~known], Samples.of(indices))
            errors[candidate] += float(metrics.mae(true, estimated).mean()) / folds
    return errors
