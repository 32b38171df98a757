"""What the encoders are built from: dropout, fast products, sums of words, and length blocks."""

import math
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from qbench.base.runtime import multiplies_bfloat16
from qbench.features.corpus import FIRST_WORD, PADDING, UNKNOWN


def dropout_mask(key: Array | None, rate: float, shape: tuple[int, ...]) -> Array:
    if key is None or rate == 0:
        return jnp.ones(shape)
    return (_random_bytes(key, shape) >= _in_256ths(rate)) / (1 - _in_256ths(rate) / 256)


def drop_words(key: Array, rate: float, tokens: Array) -> Array:
    """Replace a share of the words by the unknown word."""
    if rate == 0:
        return tokens
    dropped = _random_bytes(key, tokens.shape) < _in_256ths(rate)
    return jnp.where(dropped & (tokens != PADDING), UNKNOWN, tokens)


def _in_256ths(rate: float) -> int:
    return min(255, round(256 * rate))


def _random_bytes(key: Array, shape: tuple[int, ...]) -> Array:
    """Four decisions from each random word: on a CPU, random bits cost more than a dense layer."""
    size = math.prod(shape)
    words = jax.random.bits(key, (-(-size // 4),), jnp.uint32)
    return jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[:size].reshape(shape)


# Matrix products in bfloat16 with float32 sums, twice as fast where the chip has it.
# On a CPU, XLA widens a bfloat16 array to float32 before it slices, joins or transposes it. So the
# numbers travel packed, as their 16 bits, and are bfloat16 in the product alone.


def packed(values: Array) -> Array:
    return lax.bitcast_convert_type(values.astype(jnp.bfloat16), jnp.uint16)


def unpacked(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.bfloat16).astype(jnp.float32)


def packed_product(left: Array, right: Array) -> Array:
    if not multiplies_bfloat16():  # the same products, faster than XLA emulates them
        return unpacked(left) @ unpacked(right)
    halves = (lax.bitcast_convert_type(bits, jnp.bfloat16) for bits in (left, right))
    return jnp.matmul(*halves, preferred_element_type=jnp.float32)


def transposed(matrix: Array) -> Array:
    return _row_major(matrix.T)


def _row_major(matrix: Array) -> Array:
    """Keeps XLA from folding a transpose into a product: on a CPU, that is slow or unsupported."""
    return with_layout_constraint(matrix, Layout((0, 1)))


@jax.custom_vjp
def half_product(rows: Array, kernel: Array) -> Array:
    """rows @ kernel, and its gradients, with each factor rounded to bfloat16."""
    return _product_forward(rows, kernel)[0]


def _product_forward(rows: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    factors = packed(rows), packed(kernel)
    return packed_product(*factors), factors


def _product_backward(factors: tuple[Array, Array], slope: Array) -> tuple[Array, Array]:
    (rows, kernel), slope = factors, packed(slope)
    if rows.shape[1] <= slope.shape[1]:  # copy the narrower of the two
        of_kernel = packed_product(transposed(rows), slope)
    else:
        of_kernel = _row_major(packed_product(transposed(slope), rows)).T
    return packed_product(slope, transposed(kernel)), of_kernel


half_product.defvjp(_product_forward, _product_backward)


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


# Documents grouped by length, so that a CPU spends almost nothing on padding.
# A batch is sorted by length and cut into blocks, and each block loops only as far as its longest
# document. The loop bounds are data, not shapes, so one compiled program serves every batch.
# Accelerators prefer wide, regular work: there the batch is one block with a fixed bound.


class Blocks(NamedTuple):
    order: Array  # (blocks, rows): the batch row at each place; past the end for filler
    place: Array  # (documents,): the inverse
    steps: Array | None  # (blocks,): the longest document of each, or None for the full width

    def split(self, values: Array) -> Array:
        """(documents, ...) -> (blocks, rows, ...), with zeros as filler."""
        return values.at[self.order].get(mode="fill", fill_value=0)

    def join(self, values: Array) -> Array:
        """(blocks, rows, d) -> (documents, d), in the batch's own order."""
        return values.reshape(-1, values.shape[-1])[self.place]

    def bound(self, block: Array, width: int) -> Array | int:
        return width if self.steps is None else self.steps[block]


def lengths_of(tokens: Array) -> Array:
    return (tokens != PADDING).sum(axis=-1)


def by_length(lengths: Array, rows: int | None) -> Blocks:
    """Blocks of at most `rows` documents; None keeps the batch whole."""
    count = len(lengths)
    if rows is None:
        return Blocks(jnp.arange(count)[None], jnp.arange(count), None)
    blocks = -(-count // rows)
    rows = -(-count // blocks)
    longest_first = jax.lax.sort_key_val(-lengths, jnp.arange(count))[1]
    order = jnp.pad(longest_first, (0, blocks * rows - count), constant_values=count)
    place = jnp.zeros_like(longest_first).at[longest_first].set(jnp.arange(count))
    steps = lengths.at[order[::rows]].get(mode="fill", fill_value=0)
    return Blocks(order.reshape(blocks, rows), place, steps)
