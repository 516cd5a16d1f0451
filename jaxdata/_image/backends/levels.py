"""Counting and replacing the 256 levels of each of some planes, uint8 [C, H, W].

A TPU is very slow to gather or scatter single values. It splits each level into two nibbles, and
multiplies by their 16-wide one-hots instead.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxdata._sampling.tables import look_up_flat


def _nibbles(plane: jax.Array) -> list[jax.Array]:
    """Returns the one-hots, [16, pixels], of the high nibbles and of the low ones."""
    each = np.arange(16, dtype=np.uint8)[:, None]
    return [(half.ravel() == each).astype(jnp.bfloat16) for half in (plane >> 4, plane & 15)]


def _times(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, precision="default", preferred_element_type=jnp.float32)


def count_levels(planes: jax.Array) -> jax.Array:
    """Returns each plane's histogram, int32 [C, 256]."""

    def plain(plane: jax.Array) -> jax.Array:
        return (
            jnp.zeros(256, jnp.uint32).at[plane.ravel().astype(jnp.int32)].add(1).astype(jnp.int32)
        )

    def by_nibbles(plane: jax.Array) -> jax.Array:
        high, low = _nibbles(plane)
        return _times(high, low.T).astype(jnp.int32).ravel()

    return lax.platform_dependent(planes, tpu=jax.vmap(by_nibbles), default=jax.vmap(plain))


def count_below(counts: jax.Array) -> jax.Array:
    """Returns, for each level of each histogram, how many pixels are darker."""

    def plain(counts: jax.Array) -> jax.Array:
        return jnp.cumsum(counts, 1) - counts

    def by_product(counts: jax.Array) -> jax.Array:
        """One kernel, where a running sum takes three. An image has fewer than 2²⁴ pixels."""
        is_darker = np.triu(np.ones((256, 256), np.float32), 1)
        return jnp.matmul(counts.astype(jnp.float32), is_darker, precision="highest").astype(
            jnp.int32
        )

    return lax.platform_dependent(counts, cuda=by_product, default=plain)


def level_range(planes: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Returns each plane's lowest level and its highest, as int32 [C, 1]."""

    def plain(planes: jax.Array) -> tuple[jax.Array, jax.Array]:
        flat = planes.reshape(len(planes), -1)
        return flat.min(1, keepdims=True).astype(jnp.int32), flat.max(1, keepdims=True).astype(
            jnp.int32
        )

    def from_counts(planes: jax.Array) -> tuple[jax.Array, jax.Array]:
        """A policy on a GPU counts the levels of every image anyway."""
        is_used = count_levels(planes) > 0
        levels = np.arange(256, dtype=np.int32)
        lowest = jnp.where(is_used, levels, 255).min(1, keepdims=True)
        return lowest, jnp.where(is_used, levels, 0).max(1, keepdims=True)

    return lax.platform_dependent(planes, cuda=from_counts, default=plain)


def map_levels(planes: jax.Array, tables: jax.Array) -> jax.Array:
    """Returns each pixel looked up in its plane's table, of uint8 [C, 256]."""

    def plain(plane: jax.Array, table: jax.Array) -> jax.Array:
        return look_up_flat(table, plane.astype(jnp.int32))

    def by_nibbles(plane: jax.Array, table: jax.Array) -> jax.Array:
        high, low = _nibbles(plane)
        candidates = _times(table.reshape(16, 16).astype(jnp.bfloat16), low)
        return (candidates * high).sum(0).astype(jnp.uint8).reshape(plane.shape)

    return lax.platform_dependent(planes, tables, tpu=jax.vmap(by_nibbles), default=jax.vmap(plain))
