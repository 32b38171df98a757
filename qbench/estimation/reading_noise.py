"""The noise of encoding only a part of a large group (`model/large_groups.py`), in the intervals.

The model is asked again on half-samples of the rows that were read. So the noise passes through the
same correction as the shares did, and an error that the groups have in common stays common.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from qbench.audit.ppi import CheckedSample
from qbench.base.notices import muted
from qbench.estimation.estimate import Estimate, half_width
from qbench.estimation.from_audit import GroupParts
from qbench.estimation.from_model import ask_model
from qbench.estimation.measures import Measures
from qbench.methods.contracts import EncodedRows
from qbench.model.fitted import Fitted
from qbench.model.new_data import NewData
from qbench.sampling.samples import generator

_HALF_SAMPLES = 20  # set by hand; Student's t allows for their being few
# A class of which no row was read may still have 3 in every so many rows (the rule of three). That
# is about the 95% noise of this many rows.
_MISSED_ROWS = 2


class ReadingNoise(NamedTuple):
    """Errors of each part's measures, scaled so that their root mean square is a half width."""

    seen: np.ndarray  # in each half-sample (half-samples, parts, measures)
    unseen: np.ndarray  # of rows that are like none that was read (parts, measures)

    @property
    def half_widths(self) -> np.ndarray:
        return np.hypot(half_width(self.seen), self.unseen)


def reading_noise(
    fitted: Fitted,
    data: NewData,
    parts: GroupParts,
    samples: Mapping[int, CheckedSample],
    measures: Measures,
    level: float,
) -> ReadingNoise:
    """Measure the noise in data that has stand-ins. `samples` has the checked rows, by part."""
    stand_ins = data.stand_ins
    assert stand_ins is not None
    n_parts = len(parts.group)
    part_of_stratum = parts.of_row[stand_ins.rows]
    part_weights = np.bincount(part_of_stratum, stand_ins.weights, n_parts)
    fractions = stand_ins.weights / part_weights[part_of_stratum]
    posteriors = data.rows.posteriors[stand_ins.rows]
    sketch = data.rows.sketch
    if sketch is not None:
        sketch = stand_ins.means(sketch, data.row_weights)

    def shares_of(own: np.ndarray) -> np.ndarray:
        # An audit takes from the model at most its mean posterior, however that would be corrected.
        means = [np.bincount(part_of_stratum, fractions * column, n_parts) for column in own.T]
        shares = fitted.padded(np.transpose(means))
        if not parts.is_audited.all():
            answer = ask_model(fitted, EncodedRows(own, sketch), part_of_stratum, stand_ins.weights)
            shares = np.where(parts.is_audited[:, None], shares, answer.shares)
        return shares

    rng = generator(fitted.seed, "half-samples")
    with muted():
        again = [shares_of(posteriors[stand_ins.half_sample(rng)]) for _ in range(_HALF_SAMPLES)]
        seen = (np.array(again) - shares_of(posteriors)) @ measures.weights
    # A random row lies in a stratum with a chance of its fraction, and would move a share by that.
    of_one_row = np.bincount(part_of_stratum, fractions**3 * stand_ins.unread, n_parts)
    unseen = np.sqrt(_MISSED_ROWS * of_one_row)[:, None]

    has_noise = np.ones(seen.shape[1:], bool)
    for part, sample in samples.items():
        if sample.focused:  # that class is counted from the labels alone
            has_noise[part, slice(None) if fitted.is_binary else sample.focused.number] = False
    scale = has_noise * stdtrit(_HALF_SAMPLES, (1 + level) / 2)
    return ReadingNoise(scale * seen, scale * unseen)


def with_noise(
    estimate: Estimate,
    noise: ReadingNoise,
    samples: Mapping[int, CheckedSample],
    measures: Measures,
    rng: np.random.Generator,
) -> Estimate:
    """Add the noise to an estimate of the parts, whose own errors are independent of it."""
    shares = estimate.shares
    lower = shares - np.hypot(shares - estimate.lower, noise.half_widths)
    upper = shares + np.hypot(estimate.upper - shares, noise.half_widths)
    for part, sample in samples.items():  # what the checked rows settle stays settled
        confirmed = sample.confirmed.shares @ measures.weights
        lower[part] = np.maximum(lower[part], confirmed)
        upper[part] = np.minimum(upper[part], confirmed + sample.confirmed.unchecked)
    draws = estimate.draws
    if draws is not None:
        mixes = rng.normal(size=(len(draws), len(noise.seen))) / np.sqrt(len(noise.seen))
        draws = draws + np.tensordot(mixes, noise.seen, 1)
        draws += noise.unseen * rng.normal(size=draws.shape)
    return Estimate(shares, lower, upper, draws)


def reading_notes(data: NewData, noise: ReadingNoise, has_intervals: bool) -> list[str]:
    """Say how many rows were read, and what that costs."""
    assert data.stand_ins is not None
    return [
        f"The encoder read {len(data.stand_ins.rows):,} of the {len(data.group):,} rows, drawn at "
        "random in each large group. --every-row reads them all.",
        f"That moves a share by up to ±{noise.half_widths.max():.3f}"
        + (", which the intervals include." if has_intervals else "."),
    ]
