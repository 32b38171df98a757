"""What the encoders are built from: dropout, bfloat16 products, and sums of word embeddings.

Each has a plainer form in JAX. These are written out because that form is slow on a CPU.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from qbench.base.runtime import multiplies_bfloat16
from qbench.features.corpus import FIRST_WORD, PADDING, UNKNOWN


def dropout_mask(key: Array | None, rate: float, shape: tuple[int, ...]) -> Array:
    """Factors of mean 1, of which a share `rate` are 0. Without a key, all are 1."""
    if key is None or rate == 0:
        return jnp.ones(shape)
    threshold = _in_256ths(rate)
    return (_random_bytes(key, shape) >= threshold) / (1 - threshold / 256)


def drop_words(key: Array, rate: float, tokens: Array) -> Array:
    """Replace a share of the words by the unknown word."""
    if rate == 0:
        return tokens
    dropped = _random_bytes(key, tokens.shape) < _in_256ths(rate)
    return jnp.where(dropped & (tokens != PADDING), UNKNOWN, tokens)


def _in_256ths(rate: float) -> int:
    """A rate as a threshold for a random byte. It always keeps some."""
    return min(255, round(256 * rate))


def _random_bytes(key: Array, shape: tuple[int, ...]) -> Array:
    """Draw a byte for each place, not 32 bits: on a CPU, they cost more than a dense layer."""
    size = math.prod(shape)
    words = jax.random.bits(key, (math.ceil(size / 4),), jnp.uint32)
    return jax.lax.bitcast_convert_type(words, jnp.uint8).ravel()[:size].reshape(shape)


# Matrix products in bfloat16 with float32 sums, twice as fast where the chip has it.
# On a CPU, XLA widens a bfloat16 array to float32 before it slices, joins or transposes it. So the
# numbers travel packed, as their 16 bits, and are bfloat16 in the product alone.


def packed(values: Array) -> Array:
    """Round float32 values to bfloat16, and return their bits as integers."""
    return lax.bitcast_convert_type(values.astype(jnp.bfloat16), jnp.uint16)


def unpacked(bits: Array) -> Array:
    """The float32 values of packed numbers."""
    return lax.bitcast_convert_type(bits, jnp.bfloat16).astype(jnp.float32)


def packed_product(left: Array, right: Array) -> Array:
    """The float32 product of two packed matrices."""
    if not multiplies_bfloat16():  # the same products, faster than XLA emulates them
        return unpacked(left) @ unpacked(right)
    halves = (lax.bitcast_convert_type(bits, jnp.bfloat16) for bits in (left, right))
    return jnp.matmul(*halves, preferred_element_type=jnp.float32)


def transposed(matrix: Array) -> Array:
    """The transpose, as a copy that is laid out by rows."""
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


def _product_backward(factors: tuple[Array, Array], d_product: Array) -> tuple[Array, Array]:
    rows, kernel = factors
    d_product = packed(d_product)
    if rows.shape[1] <= d_product.shape[1]:  # a transpose is a copy, so take the narrower one
        d_kernel = packed_product(transposed(rows), d_product)
    else:
        d_kernel = _row_major(packed_product(transposed(d_product), rows)).T
    return packed_product(d_product, transposed(kernel)), d_kernel


half_product.defvjp(_product_forward, _product_backward)


# Sums of word embeddings, in blocks of like length, so that a CPU spends almost nothing on padding.
# A batch is sorted by length and cut into blocks, and each block loops only as far as its longest
# document. The loop bounds are data, not shapes, so one compiled program serves every batch.
# Accelerators prefer wide, regular work: there the batch is one block with a fixed bound.

_POSITIONS_A_PASS = 4  # over the running sums, which takes a third less time than one at a time


class Blocks(NamedTuple):
    """How the documents of a batch are arranged in blocks."""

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
        """How many positions a loop over this block must visit."""
        return width if self.steps is None else self.steps[block]


def lengths_of(tokens: Array) -> Array:
    """The number of words in each document: (documents, width) -> (documents,)."""
    return (tokens != PADDING).sum(axis=-1)


def by_length(lengths: Array, most_rows: int | None) -> Blocks:
    """Sort a batch into equal blocks of at most `most_rows` documents. None keeps it whole."""
    count = len(lengths)
    if most_rows is None:
        return Blocks(jnp.arange(count)[None], jnp.arange(count), None)
    blocks = math.ceil(count / most_rows)
    rows = math.ceil(count / blocks)
    _, longest_first = jax.lax.sort_key_val(-lengths, jnp.arange(count))
    order = jnp.pad(longest_first, (0, blocks * rows - count), constant_values=count)
    place = jnp.zeros_like(longest_first).at[longest_first].set(jnp.arange(count))
    steps = lengths.at[order[::rows]].get(mode="fill", fill_value=0)
    return Blocks(order.reshape(blocks, rows), place, steps)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def embedding_sum(most_rows: int | None, table: Array, tokens: Array) -> Array:
    """The sum of each document's word embeddings: (documents, d).

    Unknown and dropped words add nothing, since a vector for them would only measure the length.
    JAX cannot differentiate a loop whose bound is data, so the backward pass is written out.

    Args:
        most_rows: the documents in a block, as for `by_length`.
        table: (vocabulary, d) embeddings.
        tokens: (documents, width) rows of the table.
    """
    return _sum_forward(most_rows, table, tokens)[0]


class _SavedSum(NamedTuple):
    """What the backward pass needs of the forward one."""

    table: Array
    blocks: Blocks
    tokens: Array  # (blocks, width, rows)


def _sum_forward(most_rows: int | None, table: Array, tokens: Array) -> tuple[Array, _SavedSum]:
    blocks = by_length(lengths_of(tokens), most_rows)
    tokens = blocks.split(tokens).mT
    count, width, rows = tokens.shape
    padded = jnp.pad(tokens, ((0, 0), (0, -width % _POSITIONS_A_PASS), (0, 0)))

    def sum_block(block: Array) -> Array:
        def add_positions(number: Array, total: Array) -> Array:
            for offset in range(_POSITIONS_A_PASS):
                words = padded[block, number * _POSITIONS_A_PASS + offset]
                total += table[words] * (words >= FIRST_WORD)[:, None]
            return total

        passes = -(-blocks.bound(block, width) // _POSITIONS_A_PASS)
        return lax.fori_loop(0, passes, add_positions, jnp.zeros((rows, table.shape[1])))

    return blocks.join(lax.map(sum_block, jnp.arange(count))), _SavedSum(table, blocks, tokens)


def _sum_backward(most_rows: int | None, saved: _SavedSum, d_total: Array) -> tuple[Array, None]:
    """Add each document's gradient to the rows of its words."""
    d_totals = saved.blocks.split(d_total)
    # Words that added nothing are sent past the table's end, where they are dropped cheaply.
    tokens = jnp.where(saved.tokens < FIRST_WORD, len(saved.table), saved.tokens)
    count, width, _ = tokens.shape

    def add_block(block: Array, d_table: Array) -> Array:
        d_block = d_totals[block]

        def add_position(position: Array, d_table: Array) -> Array:
            words = tokens[block, position]
            return d_table.at[words].add(d_block, mode="drop", wrap_negative_indices=False)

        return lax.fori_loop(0, saved.blocks.bound(block, width), add_position, d_table)

    return lax.fori_loop(0, count, add_block, jnp.zeros_like(saved.table)), None


embedding_sum.defvjp(_sum_forward, _sum_backward)
