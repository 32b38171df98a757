"""Run a JAX function of one sample over many samples."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from qbench.base.runtime import platform, precise_jit
from qbench.sampling.samples import Samples

_VALUES_A_CALL = 2**22  # bounds the memory of one compiled call; set by hand


def over_samples(
    function: Callable[..., Any], state: Any, rows: np.ndarray, samples: Samples
) -> Any:
    """Call `function(state, sample_rows, weights)` on each sample, and stack the results.

    Args:
        function: a JAX function of the state, one sample's rows (n, d) and their weights (n,).
            Samples are padded with rows of weight 0.
        state: the arrays that all samples share.
        rows: the pool that the samples index, (pool, d).
        samples: the row numbers and weights of each sample.

    Returns:
        What `function` returns, as NumPy arrays with a leading axis of samples.
    """
    indices, weights = samples.padded()

    def arguments(numbers: np.ndarray) -> tuple[np.ndarray, ...]:
        return rows.take(indices[numbers], axis=0), weights[numbers]

    return _in_chunks(function, state, arguments, len(indices), indices.shape[1] * rows.shape[1])


def over_items(function: Callable[..., Any], state: Any, items: np.ndarray) -> Any:
    """Call `function(state, item)` on each item, and stack the results.

    Args:
        function: a JAX function of the state and one item.
        state: the arrays that all items share.
        items: (items, ...), such as each sample's mean posterior. They are cast to float32.

    Returns:
        What `function` returns, as NumPy arrays with a leading axis of items.
    """
    single = items.astype(np.float32, copy=False)
    return _in_chunks(function, state, lambda chunk: (single[chunk],), len(items), items[0].size)


def _in_chunks(
    function: Callable[..., Any],
    state: Any,
    arguments: Callable[[np.ndarray], tuple[np.ndarray, ...]],
    count: int,
    values_an_item: int,
) -> Any:
    """Map `function` over `count` items, whose data `arguments(item numbers)` gathers."""
    size = _chunk_size(count, values_an_item)
    # The last chunk is filled with repeats of the last item, so that all have one shape.
    padded_count = count + -count % size
    chunks = np.arange(padded_count).clip(max=count - 1).reshape(-1, size)
    in_lockstep = platform() != "cpu"
    results: list[Any] = []
    for numbers in chunks:
        results.append(_mapped(function, in_lockstep, state, arguments(numbers)))
        # The next chunk is gathered while this one computes, but no more are kept waiting.
        jax.block_until_ready(results[-3:-2])
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def _chunk_size(count: int, values_an_item: int) -> int:
    """Choose 1, 16 or 64 items if memory allows, since each new size is compiled again."""
    if count <= 2:
        return 1
    wanted = 16 if count <= 16 else 64
    return min(wanted, max(1, _VALUES_A_CALL // values_an_item))


@partial(precise_jit, static=(0, 1))
def _mapped(function: Any, in_lockstep: bool, state: Any, items: tuple[Array, ...]) -> Any:
    def one(item: tuple[Array, ...]) -> Any:
        return function(state, *item)

    # Samples converge at different speeds, so a CPU does better taking them in turn.
    return jax.vmap(one)(items) if in_lockstep else jax.lax.map(one, items)
