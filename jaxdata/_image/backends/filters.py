"""Weighted sums of the pixels of planes, [C, H, W].

The sums of uint8 planes are int32, and exact in every version. Those of float32 planes are float32.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxdata._base.fusion import no_fuse
from jaxdata._sampling.tables import look_up, look_up_flat

_MAX_DENSE = 128 * 128  # Pixels. Sampling by products grows with their number to the power 1.5.


class Taps(NamedTuple):
    """Where each output reads along one axis, and how much. Both are int32 [taps, outputs]."""

    positions: jax.Array
    weights: jax.Array | None = None  # None for one tap that is taken as it is.

    def matrix(self, size: int) -> jax.Array:
        """[outputs, size]. A position outside adds nothing."""
        hits = self.positions[..., None] == lax.iota(jnp.int32, size)
        if self.weights is None:
            return hits[0]
        return functools.reduce(jnp.add, jnp.where(hits, self.weights[..., None], 0))


def weigh_pixels(planes: jax.Array, matrix: jax.Array, axis: int) -> jax.Array:
    """Returns sums along axis 1 or 2, by weights [outputs, inputs].

    For uint8 planes, weights must be integers below 2¹⁶, and sums below 2²⁴, for floats to
    hold them.
    """
    return _product("yh,chw->cyw" if axis == 1 else "xw,chw->chx", matrix, planes, axis)


def weigh_rows(flat: jax.Array, taps: Taps) -> jax.Array:
    """Returns int32 [outputs, values]: sums of the rows of uint8 [rows, values]."""
    assert taps.weights is not None
    positions = jnp.minimum(taps.positions, len(flat) - 1)  # Those beyond have no weight.
    terms = (
        look_up(flat, position).astype(jnp.int32) * weight[:, None]
        for position, weight in zip(positions, taps.weights, strict=True)
    )
    return functools.reduce(jnp.add, terms)


def _product(formula: str, matrix: jax.Array, planes: jax.Array, axis: int) -> jax.Array:
    def multiplied(matrix: jax.Array, planes: jax.Array, dtype: type, precision: str) -> jax.Array:
        operands = matrix.astype(dtype), planes.astype(dtype)
        return jnp.einsum(
            formula, *operands, precision=precision, preferred_element_type=jnp.float32
        ).astype(_sum_type(planes))

    def plain(matrix: jax.Array, planes: jax.Array) -> jax.Array:
        return multiplied(matrix, planes, jnp.float32, "highest")

    def by_bytes(matrix: jax.Array, planes: jax.Array) -> jax.Array:
        """Takes the weights a byte at a time, since a TPU's bfloat16 holds no more exactly."""
        if matrix.dtype != bool:
            matrix = jnp.concatenate([matrix & ~255, matrix & 255], -1)
            planes = jnp.concatenate([planes, planes], axis)
        return multiplied(matrix, planes, jnp.bfloat16, "default")

    if planes.dtype != np.uint8:
        return plain(matrix, planes)
    return lax.platform_dependent(matrix, planes, tpu=by_bytes, default=plain)


def _sum_type(planes: jax.Array) -> type:
    return np.int32 if planes.dtype == np.uint8 else np.float32


def sample_pixels(planes: jax.Array, rows: Taps, columns: Taps) -> jax.Array:
    """Returns [C, outputs]: sums over each pair of a row's and a column's taps, all inside."""
    on_tpu = _by_products if planes[0].size <= _MAX_DENSE else _by_gathers
    return lax.platform_dependent(planes, rows, columns, tpu=on_tpu, default=_by_gathers)


def _by_gathers(planes: jax.Array, rows: Taps, columns: Taps) -> jax.Array:
    def flat(rows: jax.Array, columns: jax.Array) -> jax.Array:
        return rows[:, None] * planes.shape[2] + columns[None]

    positions = no_fuse(flat, rows.positions, columns.positions)
    values = jax.vmap(look_up_flat, (0, None))(planes.reshape(len(planes), -1), positions)
    if rows.weights is None or columns.weights is None:
        return values[:, 0, 0].astype(_sum_type(planes))
    weights = rows.weights[:, None] * columns.weights[None]
    terms = (values[:, y, x] * weights[y, x] for y, x in np.ndindex(weights.shape[:2]))
    return functools.reduce(jnp.add, terms)


def _by_products(planes: jax.Array, rows: Taps, columns: Taps) -> jax.Array:
    """Picks whole rows and sums each, since a TPU is very slow to gather single pixels."""
    _, height, width = planes.shape
    lines = _product("ph,chw->cpw", rows.matrix(height), planes, 1)
    return (lines * columns.matrix(width)).sum(-1, dtype=lines.dtype)
