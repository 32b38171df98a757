"""An estimate from the model alone, with intervals from its errors on held-out data."""

from typing import NamedTuple

import numpy as np

from qbench.audit.ppi import DRAWS
from qbench.estimation.estimate import Estimate, half_width
from qbench.estimation.measures import Measures
from qbench.methods.contracts import Drift, EncodedRows
from qbench.model.fitted import Fitted
from qbench.sampling.samples import effective_sizes, of_groups
from qbench.uncertainty.contracts import Errors
from qbench.uncertainty.drift import allowing_for


class ModelAnswer(NamedTuple):
    """What the model says of some samples of the new rows."""

    samples: np.ndarray  # their numbers, in rising order
    shares: np.ndarray  # (samples, classes)
    sizes: np.ndarray  # their effective numbers of rows
    drift: Drift | None


def ask_model(
    fitted: Fitted, rows: EncodedRows, sample_of_row: np.ndarray, weights: np.ndarray
) -> ModelAnswer:
    """Estimate all samples that have any weight together, so that they lean on each other.

    Args:
        rows: the n new rows.
        sample_of_row: (n,).
        weights: survey weights (n,). A row of weight 0 is left out.
    """
    totals = np.bincount(sample_of_row, weights)
    samples = np.flatnonzero(totals)
    shares, drift = fitted.predict(rows, list(of_groups(sample_of_row, weights)), totals[samples])
    sizes = effective_sizes(sample_of_row, weights)[samples]
    return ModelAnswer(samples, fitted.padded(shares), sizes, drift)


def model_estimate(
    answer: ModelAnswer, errors: Errors | None, measures: Measures, level: float, with_draws: bool
) -> Estimate:
    """Give the model's shares their intervals.

    Args:
        errors: the model's errors on held-out data. Without them, the bounds are NaN.
        level: the coverage aimed at.
        with_draws: whether joint errors are wanted.
    """
    shares = answer.shares @ measures.weights
    if errors is None:
        unknown = np.full(shares.shape, np.nan)
        draws = np.full((DRAWS, *shares.shape), np.nan) if with_draws else None
        return Estimate(shares, unknown, unknown, draws)

    errors = allowing_for(answer.drift, errors)
    class_bounds = errors.intervals(answer.shares, answer.sizes, level)
    lower, upper = class_bounds @ measures.weights
    if not with_draws and not measures.merged:
        return Estimate(shares, lower, upper)

    class_draws = errors.draws(answer.shares, answer.sizes)
    distances = np.abs(class_bounds - answer.shares)
    for merged in measures.merged:
        is_member = measures.weights[:, merged] > 0
        down, up = _distances_of_a_sum(distances, class_draws, is_member)
        lower[:, merged] = shares[:, merged] - down
        upper[:, merged] = shares[:, merged] + up
    draws = class_draws @ measures.weights * errors.critical_value(level) if with_draws else None
    return Estimate(shares, lower, upper, draws)


def _distances_of_a_sum(
    distances: np.ndarray, draws: np.ndarray, is_member: np.ndarray
) -> np.ndarray:
    """Add some classes' distances to their bounds, as their errors correlate (MOVER).

    Where the model only confuses the members with each other, their errors cancel.

    Args:
        distances: from each share down and up to its bounds (2, samples, classes).
        draws: the classes' joint errors (draws, samples, classes).
        is_member: (classes,).

    Returns:
        The sum's distances down and up: (2, samples).
    """
    # The other classes' sum has the opposite error, and a sum of fewer terms is better known.
    if 2 * is_member.sum() > len(is_member):
        return _distances_of_a_sum(distances, draws, ~is_member)[::-1]
    errors = draws[..., is_member] + 1e-12
    standardised = errors / half_width(errors)
    return half_width(np.einsum("dsc,bsc->dbs", standardised, distances[..., is_member]))
