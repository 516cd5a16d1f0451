"""Between users' images, [..., H, W, C], and the planes and integers that operations work on."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxdata._base.errors import check_int
from jaxdata._base.fusion import no_fuse, usual_promotion
from jaxdata._base.hashing import namespace
from jaxdata._image.backends.pixels import move_channels

Fill = int | tuple[int, ...]  # One level, or one for each channel.


def fixed(value: Any, bits: int) -> Any:
    """`value` in units of 2^−bits, as int32, in NumPy or JAX."""
    xp = namespace(value)
    return xp.clip(xp.rint(value * 2.0**bits), -(2**30), 2**30).astype(np.int32)


def on_planes(function: Callable[..., jax.Array], image: jax.Array, *values: Any) -> jax.Array:
    """`function(planes, *values)` on each image. Values are arrays with the same leading axes."""
    if image.dtype != np.uint8:
        raise TypeError(f"The image must be uint8, with levels from 0 to 255; got {image.dtype}.")
    if image.ndim < 3 or not image.size:
        raise ValueError(
            f"The image must be [..., H, W, C]; got the shape {image.shape}. Grey has C = 1."
        )
    for _ in image.shape[:-3]:
        function = jax.vmap(function)
    with usual_promotion():
        planes = no_fuse(lambda image: move_channels(image, -1, -3), image)
        return move_channels(no_fuse(function, planes, *values), -3, -1)


def check_fill(fill: Any) -> Fill:
    if np.ndim(fill) == 0:
        return check_int("fill", 0 if fill is None else fill, 0, 255)
    return tuple(check_int("Each value of fill", each, 0, 255) for each in fill)


def by_channel(values: Any, channels: int, name: str = "fill") -> np.ndarray:
    if np.size(values) not in (1, channels):
        raise ValueError(
            f"{name} has {np.size(values)} values, and the image has {channels} channels. Give one "
            "value, or one for each channel."
        )
    return np.broadcast_to(values, channels)
