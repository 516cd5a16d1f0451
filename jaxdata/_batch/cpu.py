"""Everything that is shaped for XLA's CPU back end. None of it is lowered for a GPU or TPU."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

T = TypeVar("T")


def _varies_by_device(value: Any) -> bool:
    """Inside a caller's `shard_map`. Newer versions of JAX call `vma` by another name."""
    kind: Any = jax.typeof(value)
    return bool(kind.mat.varying if hasattr(kind, "mat") else kind.vma)


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, kept from fusing with what uses the result.

    The CPU back end would otherwise merge hashing, gathering and flipping into one scalar loop
    over the output. Only a branch on a value that it cannot see through stops that in every JAX
    version; on a GPU, such a branch would make the device wait for the host.
    """
    if any(map(_varies_by_device, jax.tree.leaves(arguments))):  # The branches' types would differ.
        return function(*arguments)
    function = jax.jit(function)  # So that it is traced once.

    def behind_a_branch(*arguments: Any) -> T:
        def never(*arguments: Any) -> T:
            return jax.tree.map(jnp.zeros_like, jax.eval_shape(function, *arguments))

        return lax.cond(lax.optimization_barrier(np.True_), function, never, *arguments)

    return lax.platform_dependent(*arguments, cpu=behind_a_branch, default=function)


def padded_crop(image: jax.Array, corner: jax.Array, pixels: int) -> jax.Array:
    """A uint8 [H, W, C] crop of the zero-padded image, as one window of its flat bytes."""
    height, width, channels = image.shape
    margin = pixels * (width + 1) * channels

    def inside(left: jax.Array) -> jax.Array:
        """A bit mask that clears the columns that come from a neighbouring row."""
        column = np.arange(width * channels, dtype=np.int32) // channels + left - pixels
        return jnp.where((column >= 0) & (column < width), np.uint8(255), np.uint8(0))

    # Concatenating is ten times slower than padding on JAX 0.7, and five times faster since.
    if jax.__version_info__ < (0, 8):
        padded = apart(lambda flat: jnp.pad(flat, margin), image.ravel())
    else:
        zeros = jnp.zeros(margin, image.dtype)
        padded = jnp.concatenate([zeros, image.ravel(), zeros])
    window = lax.dynamic_slice(padded, [(corner[0] * width + corner[1]) * channels], [image.size])
    return (window.reshape(height, -1) & apart(inside, corner[1])).reshape(image.shape)
