"""Counting and replacing the 256 levels of each of some planes, uint8 [C, H, W].

A TPU is very slow to gather or scatter single values. It splits each level into two nibbles, and
multiplies by their 16-wide one-hots instead.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxdata._sampling.tables import look_up


def _nibbles(plane: jax.Array) -> list[jax.Array]:
    """Returns the one-hots, [16, pixels], of the high nibbles and of the low ones."""
    each = np.arange(16, dtype=np.uint8)[:, None]
    return [(half.ravel() == each).astype(jnp.bfloat16) for half in (plane >> 4, plane & 15)]


def _times(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, precision="default", preferred_element_type=jnp.float32)


def count_levels(planes: jax.Array) -> jax.Array:
    """Returns each plane's histogram, int32 [C, 256]."""

    def plain(plane: jax.Array) -> jax.Array:
        return jnp.zeros(256, jnp.int32).at[plane.ravel().astype(jnp.int32)].add(1)

    def by_nibbles(plane: jax.Array) -> jax.Array:
        high, low = _nibbles(plane)
        return _times(high, low.T).astype(jnp.int32).ravel()

    return lax.platform_dependent(planes, tpu=jax.vmap(by_nibbles), default=jax.vmap(plain))


def map_levels(planes: jax.Array, tables: jax.Array) -> jax.Array:
    """Returns each pixel looked up in its plane's table, of uint8 [C, 256]."""

    def plain(plane: jax.Array, table: jax.Array) -> jax.Array:
        return look_up(table, plane.astype(jnp.int32))

    def by_nibbles(plane: jax.Array, table: jax.Array) -> jax.Array:
        high, low = _nibbles(plane)
        candidates = _times(table.reshape(16, 16).astype(jnp.bfloat16), low)
        return (candidates * high).sum(0).astype(jnp.uint8).reshape(plane.shape)

    return lax.platform_dependent(planes, tables, tpu=jax.vmap(by_nibbles), default=jax.vmap(plain))
