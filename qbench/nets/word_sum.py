"""The sum of a document's word embeddings, without a (documents, width, embedding) temporary."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from qbench.features.tokens import FIRST_WORD
from qbench.nets.blocks import by_length, lengths_of


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def embedding_sum(rows: int | None, table: Array, tokens: Array) -> Array:
    """(vocabulary, d), (documents, width) -> (documents, d). `rows` is the block size.

    Unknown and dropped words add nothing: a vector for them would only measure the length.
    """
    return _sum_forward(rows, table, tokens)[0]


def _sum_forward(rows: int | None, table: Array, tokens: Array) -> tuple[Array, Any]:
    blocks = by_length(lengths_of(tokens), rows)
    split = blocks.split(tokens).mT
    count, width, size = split.shape

    def one_block(block: Array) -> Array:
        def step(time: Array, total: Array) -> Array:
            words = split[block, time]
            return total + table[words] * (words >= FIRST_WORD)[:, None]

        start = jnp.zeros((size, table.shape[1]))
        return lax.fori_loop(0, blocks.bound(block, width), step, start)

    return blocks.join(lax.map(one_block, jnp.arange(count))), (table, blocks, split)


def _sum_backward(rows: int | None, saved: Any, d_total: Array) -> tuple[Array, None]:
    table, blocks, split = saved
    d_totals = blocks.split(d_total)
    split = jnp.where(split < FIRST_WORD, len(table), split)  # past the end, a row costs little

    def add(d_table: Array, words: Array, d_block: Array) -> Array:
        return d_table.at[words].add(d_block, mode="drop", wrap_negative_indices=False)

    def one_block(block: Array, d_table: Array) -> Array:
        d_block = d_totals[block]
        steps = blocks.bound(block, split.shape[1])
        return lax.fori_loop(0, steps, lambda t, d: add(d, split[block, t], d_block), d_table)

    return lax.fori_loop(0, len(split), one_block, jnp.zeros_like(table)), None


embedding_sum.defvjp(_sum_forward, _sum_backward)
