"""Run a function of one sample over many samples, in bounded memory and few compiled shapes."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from qbench.notices import warn
from qbench.runtime import platform

_VALUES_A_CALL = 2**22
_DOCUMENTS_A_PIECE = 2**14


def bucket(size: int) -> int:
    """Round up to a power of two, or to one and a half times one."""
    power = 1 << max(4, (size - 1).bit_length())
    return 3 * power // 4 if size <= 3 * power // 4 else power


def over_samples(function: Callable[..., Any], state: Any, rows: Any, indices: np.ndarray) -> Any:
    """Stack `function(state, rows of the sample (n, d), weights (n,))` over the samples.

    Samples are padded to a bucketed length, with weight 0 on the padding; weights sum to 1.
    """
    size = indices.shape[1]
    padded = np.pad(indices, ((0, 0), (0, bucket(size) - size)), mode="edge")
    weights = np.where(np.arange(padded.shape[1]) < size, np.float32(1 / size), np.float32(0))

    def call(chunk: np.ndarray) -> Any:
        return _mapped(function, platform() != "cpu", state, rows.take(chunk, axis=0), weights)

    return _in_chunks(call, padded, padded.shape[1] * rows.shape[1])


def sample_means(
    summarise: Callable[..., Array], state: Any, rows: Any, indices: np.ndarray
) -> np.ndarray:
    """`over_samples` for a weighted sum, which accumulates over pieces of a long sample."""
    size, total = indices.shape[1], np.zeros(())
    for first in range(0, size, _DOCUMENTS_A_PIECE):
        piece = indices[:, first : first + _DOCUMENTS_A_PIECE]
        total = total + over_samples(summarise, state, rows, piece) * np.float64(
            piece.shape[1] / size
        )
    return np.asarray(total, dtype=np.float32)


def over_items(function: Callable[..., Any], state: Any, items: np.ndarray) -> Any:
    """Stack `function(state, item)` over the first axis of `items`."""
    call = partial(_mapped, function, platform() != "cpu", state)
    return _in_chunks(call, items.astype(np.float32, copy=False), items[0].size)


def checked(solver: str, shares: np.ndarray, converged: np.ndarray) -> np.ndarray:
    """The shares in double precision, with a warning for any solve that stopped early."""
    if failed := int((~converged).sum()):
        warn(
            f"The {solver} solver did not converge on {failed:,} of {converged.size:,} samples; "
            "their estimates are its last iterate."
        )
    return normalised(shares)


def normalised(shares: np.ndarray) -> np.ndarray:
    exact = np.maximum(shares.astype(np.float64), 0)
    return exact / exact.sum(axis=-1, keepdims=True)


def _in_chunks(call: Callable[[np.ndarray], Any], items: np.ndarray, values_an_item: int) -> Any:
    size = min(
        max(1, _VALUES_A_CALL // values_an_item),
        64 if len(items) > 16 else 16 if len(items) > 2 else 1,
    )
    filler = np.repeat(items[-1:], -len(items) % size, axis=0)
    results: list[Any] = []
    for chunk in np.concatenate([items, filler]).reshape(-1, size, *items.shape[1:]):
        results.append(call(chunk))
        # The next chunk is gathered while this one computes, but no more are kept waiting.
        jax.block_until_ready(results[-3:-2])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(items)], *results)


@partial(jax.jit, static_argnums=(0, 1))
def _mapped(function: Any, in_lockstep: bool, state: Any, items: Array, *common: Array) -> Any:
    def one(item: Array) -> Any:
        return function(state, item, *common)

    # Samples converge at different speeds, so a CPU does better taking them in turn.
    with jax.default_matmul_precision("highest"):
        return jax.vmap(one)(items) if in_lockstep else jax.lax.map(one, items)
