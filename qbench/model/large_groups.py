"""Large groups, of which a costly encoder reads only a random part.

A share does not need every row. So a large group is cut into small strata, one row of each is
encoded, and the others take its posteriors (`sampling/stand_ins.py`). Every later step then has a
posterior for each row, and `estimation/reading_noise.py` adds the noise to the intervals.

Where the model has cheap members, they read every row first. Their forecast of the full model's
posteriors decides which rows share a stratum, and rows in doubt get smaller strata.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from qbench.base.notices import muted
from qbench.methods.auto.stack import FineTuned, Member, Stack
from qbench.methods.contracts import EncodedRows
from qbench.model.fitted import Fitted, parts_within
from qbench.model.several_labels import SeveralLabels
from qbench.nets.pictures import ImageEncoder
from qbench.nets.sentences import SentenceEncoder
from qbench.sampling.samples import Samples, generator
from qbench.sampling.stand_ins import StandIns, split

# All are set by hand. `python -m benchmarks.large_files` measures the error that they give.
# A group of N rows starts with 1,000 + 6 √N of them, since a larger one has a narrower interval.
_FEWEST_ROWS = 1000
_ROWS_A_ROOT = 6
# To spare fewer rows than these would save a few minutes at most, so all are then read.
_FEWEST_TEXTS_SPARED = 20_000
_FEWEST_IMAGES_SPARED = 5000
# Rows are doubled until the 95% noise of each share is a fifth of it, within these limits.
_NOISE_OVER_SHARE = 0.2
_NOISE_LIMITS = (0.002, 0.02)
_PILOT_ROWS = 1000  # on which the forecast is fitted
_EVEN_PART = 0.2  # of the rows that are read, which go where they would without a forecast
_SUREST = 1e-4  # a posterior is kept this far from 0 and 1, so that its logit is finite


class Encoding(NamedTuple):
    """What `Fitted.encode_and_measure` gives of some rows."""

    rows: EncodedRows
    measured: np.ndarray

    def take(self, indices: np.ndarray) -> "Encoding":
        return Encoding(self.rows.take(indices), self.measured[indices])


def is_costly(part: object) -> bool:
    """Whether a model, or a part of one, runs a pretrained network on each document."""
    kinds: tuple[type[object], ...] = (SentenceEncoder, ImageEncoder, FineTuned)
    return any(parts_within(part, kinds))


def cheap_form(fitted: Fitted) -> Fitted | None:
    """Return the model without its costly members, or None if nothing would be left of it."""
    stack = fitted.model.representation
    if not isinstance(stack, Stack) or is_costly([fitted.model.view, fitted.model.sketch]):
        return None

    def cheap(members: list[Member]) -> list[Member]:
        return [member for member in members if not is_costly(member)]

    stack = replace(stack, parts=cheap(stack.parts), beside_table=cheap(stack.beside_table))
    fitted = replace(fitted, model=replace(fitted.model, representation=stack))
    if isinstance(fitted, SeveralLabels):
        return replace(fitted, by_label=[cheap_form(each) or each for each in fitted.by_label])
    return fitted


def rows_to_start_with(group_size: int) -> int:
    return _FEWEST_ROWS + math.ceil(_ROWS_A_ROOT * math.sqrt(group_size))


def large_pools(fitted: Fitted, pools: list[np.ndarray]) -> list[np.ndarray]:
    """Return the sets of rows of which at most half need be read, if that saves enough time."""
    large = [rows for rows in pools if len(rows) >= 2 * rows_to_start_with(len(rows))]
    spared = sum(len(rows) - rows_to_start_with(len(rows)) for rows in large)
    fewest = _FEWEST_IMAGES_SPARED if fitted.reads_images else _FEWEST_TEXTS_SPARED
    return large if fitted.model.gives_posteriors and spared >= fewest else []


def encode_in_part(
    fitted: Fitted,
    encode: Callable[[np.ndarray], Encoding],
    pools: list[np.ndarray],
    weights: np.ndarray,
    cheap: EncodedRows | None,
) -> tuple[Encoding, StandIns]:
    """Encode a random part of each pool, and every other row that has weight.

    Args:
        fitted: the model, whose seed draws the rows.
        encode: takes the numbers of some rows, in rising order.
        pools: sets of rows that have weight. No stratum crosses from one to another.
        weights: the survey weights of all n rows (n,).
        cheap: all rows as `cheap_form` encodes them, if the model has one.

    Returns:
        An encoding of all n rows, and which of them stand in for the others.
    """
    rng = generator(fitted.seed, "rows to read")
    reader = _Reader(encode, np.full(len(weights), -1))
    waits = rng.exponential(size=len(weights)) / weights.clip(1e-300)
    counts = [rows_to_start_with(len(rows)) for rows in pools]
    mass = weights.astype(float)
    if cheap is None:
        points = np.arange(len(weights), dtype=float)[:, None]  # neighbours are often alike
    else:
        pooled = np.concatenate(pools)
        pilot = rng.choice(pooled, min(_PILOT_ROWS, len(pooled) // 10), replace=False)
        points = _forecast(cheap, pilot, reader.read(pilot).rows.posteriors)
        pools = [rows[reader.place[rows] < 0] for rows in pools]
        for rows in pools:
            mass[rows] *= _spreads(points[rows])

    def halved(strata: list[np.ndarray]) -> list[list[np.ndarray]]:
        return [split(rows, 2, points, mass) for rows in strata]

    pairs_by_pool = [
        halved(split(rows, count // 2, points, mass))
        for rows, count in zip(pools, counts, strict=True)
    ]
    # Rows of weight 0 count for nothing, so one stand-in serves them all.
    weightless = [] if weights.all() else [[np.flatnonzero(weights == 0)]]
    unsettled = list(range(len(pools)))
    while True:
        pairs = weightless + [pair for own in pairs_by_pool for pair in own]
        stand_ins = StandIns.draw(pairs, weights, waits)
        read = reader.read(stand_ins.rows)
        unsettled = [
            pool for pool in unsettled if _is_too_noisy(fitted, read.rows, stand_ins, pools[pool])
        ]
        if not unsettled:
            break
        for pool in unsettled:
            pairs_by_pool[pool] = halved([rows for pair in pairs_by_pool[pool] for rows in pair])

    if cheap is None:
        return read.take(stand_ins.stratum), stand_ins
    # The sketch is cheap, so drift is measured on every row.
    encoded = EncodedRows(read.rows.posteriors[stand_ins.stratum], cheap.sketch)
    return Encoding(encoded, read.measured[stand_ins.stratum]), stand_ins


@dataclass
class _Reader:
    """Encodes each row at most once."""

    encode: Callable[[np.ndarray], Encoding]
    place: np.ndarray  # of each row in `known`, or -1
    known: Encoding | None = None

    def read(self, rows: np.ndarray) -> Encoding:
        new = np.sort(rows[self.place[rows] < 0])
        if len(new):
            self.place[new] = self.place.max() + 1 + np.arange(len(new))
            fresh = self.encode(new)
            self.known = joined([self.known, fresh]) if self.known else fresh
        assert self.known is not None
        return self.known.take(self.place[rows])


def _forecast(cheap: EncodedRows, pilot: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    """Forecast all rows' posteriors, by a regression of their logits on the cheap encoding.

    Args:
        pilot: the numbers of some random rows.
        posteriors: the full model's, of those rows.
    """
    cheap_logits = logit(cheap.posteriors.clip(_SUREST, 1 - _SUREST))
    blocks = [np.ones((len(cheap_logits), 1), np.float32), cheap_logits]
    if cheap.sketch is not None:
        blocks.append(cheap.sketch)
    inputs = np.hstack([block[pilot] for block in blocks], dtype=float)
    missing = logit(posteriors.clip(_SUREST, 1 - _SUREST)) - cheap_logits[pilot]
    slopes = np.linalg.lstsq(inputs, missing, rcond=1e-4)[0].astype(np.float32)
    # Block by block, so that the sketch of all rows is not copied.
    by_block = np.split(slopes, np.cumsum([block.shape[1] for block in blocks])[:-1])
    forecast = cheap_logits + sum(map(np.matmul, blocks, by_block))
    return expit(forecast).clip(_SUREST, 1 - _SUREST)


def _spreads(forecasts: np.ndarray) -> np.ndarray:
    """Return how far each row's posteriors may lie from their forecast, with a mean of 1.

    The variance is least where rows are read in proportion to that (Neyman 1934). Doubt about a
    rare class counts for more, since its share must be known more closely.
    """
    variances = forecasts * (1 - forecasts)
    spreads = np.sqrt(variances @ forecasts.mean(axis=0, dtype=float) ** -0.5)
    return (1 - _EVEN_PART) * spreads / spreads.mean() + _EVEN_PART


def _is_too_noisy(fitted: Fitted, read: EncodedRows, stand_ins: StandIns, pool: np.ndarray) -> bool:
    """Whether some share of a pool needs more rows. `read` is the encoding of the stand-ins."""
    strata = np.unique(stand_ins.stratum[pool])
    weights = stand_ins.weights[strata] / stand_ins.weights[strata].mean()
    posteriors = read.posteriors[strata]
    with muted():
        shares = fitted.shares(read.take(strata), Samples.of(np.arange(len(strata)), weights))
    # With several labels a row, each has two columns of posteriors and one share.
    shares = np.repeat(shares.clip(0, 1), posteriors.shape[1] // len(shares))

    # A share is taken to be as precise as among so many random rows as its mean posterior is.
    centred = posteriors - np.average(posteriors, axis=0, weights=weights)
    row_variance = np.average(np.square(centred), axis=0, weights=weights)
    per_row = stand_ins.variance_of_mean(read.posteriors, strata) / (row_variance + 1e-12)
    noise = 1.96 * np.sqrt(shares * (1 - shares) * per_row)
    allowed = np.clip(_NOISE_OVER_SHARE * np.minimum(shares, 1 - shares), *_NOISE_LIMITS)
    return bool((noise > allowed).any())


def joined(chunks: list[Encoding]) -> Encoding:
    """Concatenate the chunks, and empty the list."""
    posteriors = [chunk.rows.posteriors for chunk in chunks]
    sketches = [chunk.rows.sketch for chunk in chunks if chunk.rows.sketch is not None]
    measured = np.concatenate([chunk.measured for chunk in chunks])
    chunks.clear()
    sketch = _concatenated(sketches) if sketches else None
    return Encoding(EncodedRows(_concatenated(posteriors), sketch), measured)


def _concatenated(chunks: list[np.ndarray]) -> np.ndarray:
    """Concatenate, freeing each chunk as it is copied, so that the rows are never held twice."""
    whole = np.empty((sum(map(len, chunks)), *chunks[0].shape[1:]), chunks[0].dtype)
    end = 0
    while chunks:
        chunk = chunks.pop(0)
        whole[end : end + len(chunk)] = chunk
        end += len(chunk)
    return whole
