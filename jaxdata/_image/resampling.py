"""Resizing and blurring: sums along each row and then along each column, rounded each time."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from PIL import Image

from jaxdata._base.errors import check_choice, check_int
from jaxdata._base.fusion import no_fuse, usual_promotion
from jaxdata._base.hashing import namespace
from jaxdata._image.backends.filters import Taps, weigh_pixels, weigh_rows
from jaxdata._image.planes import check_is_image, fixed, resampled
from jaxdata._sampling.tables import look_up

MAX_SIDE = 4096
MAX_SIGMA = 60  # Then a box of 127 pixels fits beside its ends; see `blur`.
_WEIGHT_BITS = 15
_MAX_TAPS_BY_ROWS = 16  # Each is compiled on its own.


def _cubic(x: np.ndarray) -> np.ndarray:
    """Keys's kernel with a = −1/2."""
    return np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, (1 - x) * (x - 2) ** 2 / 2)


# How far each reaches, and its value at a distance within that.
_KERNELS = {"bilinear": (1, lambda x: 1 - x), "bicubic": (2, _cubic)}


def check_method(name: str, method: Any) -> str:
    """Pillow's and torchvision's enums count too."""
    method = getattr(Image.Resampling(method) if type(method) is int else method, "name", method)
    method = method.lower() if isinstance(method, str) else method
    return check_choice(name, method, ("nearest", *_KERNELS))


def check_size(size: Any) -> int | tuple[int, int]:
    if np.shape(size) not in ((), (1,), (2,)):
        raise ValueError(f"size must be a number of pixels, or (height, width); got {size!r}.")
    sides = [check_int("size", side, 1, MAX_SIDE) for side in (size if np.ndim(size) else [size])]
    return sides[0] if len(sides) == 1 else (sides[0], sides[1])


def height_and_width(size: int | tuple[int, int]) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, size)


def _taps(old: int, new: int, method: str, most_old: int) -> np.ndarray:
    """[1 + taps, new]: the first position that each output reads, and its weights from there."""
    centres = (np.arange(new) + 0.5) * (old / new)
    if method == "nearest":  # Pillow adds up its steps, and their errors decide ties.
        first = np.cumsum(np.append(0.5, np.ones(new - 1)) * (old / new))
        return np.stack([first, np.full(new, 1 << _WEIGHT_BITS)]).astype(np.int32)
    (reach, kernel), stretch = _KERNELS[method], max(1, old / new)  # Stretching antialiases.
    first = np.maximum(np.floor(centres - reach * stretch + 0.5), 0)
    positions = first + np.arange(math.ceil(2 * reach * max(1, most_old / new)))[:, None]
    distance = abs(positions + 0.5 - centres) / stretch
    totals = np.where((distance < reach) & (positions < old), kernel(distance), 0).cumsum(0)
    weights = np.diff(fixed(totals / totals[-1], _WEIGHT_BITS), axis=0, prepend=0)
    return np.vstack([first, weights]).astype(np.int32)


@functools.lru_cache(16)
def _taps_of_each(lengths: range, new: int, method: str) -> np.ndarray:
    return np.stack([_taps(old, new, method, lengths[-1]).ravel() for old in lengths])


def _from_table(table: jax.Array, start: Any) -> Taps:
    return Taps(start + table[0] + np.arange(len(table) - 1, dtype=np.int32)[:, None], table[1:])


def _rounded(sums: jax.Array) -> jax.Array:
    return jnp.clip(sums + (1 << _WEIGHT_BITS - 1) >> _WEIGHT_BITS, 0, 255).astype(jnp.uint8)


def _by_products(image: jax.Array, columns: Taps | None, rows: Taps | None) -> jax.Array:
    def filtered(planes: jax.Array) -> jax.Array:
        for axis, taps in ((2, columns), (1, rows)):
            if taps is None:
                continue
            matrix = no_fuse(functools.partial(Taps.matrix, size=planes.shape[axis]), taps)
            if planes.dtype == np.uint8:
                planes = _rounded(weigh_pixels(planes, matrix, axis))
            else:
                planes = weigh_pixels(planes, matrix * np.float32(2**-_WEIGHT_BITS), axis)
        return planes

    return resampled(filtered, image)


def _by_rows(image: jax.Array, columns: Taps | None, rows: Taps | None) -> jax.Array:
    """Sums a few whole rows, which a CPU does many times faster than it multiplies small matrices.

    For the columns, it transposes the image as a matrix [H, W × C], and back. The CPU has vector
    code for that, but moves pixels of three bytes one byte at a time.
    """
    if image.ndim > 3:
        return jax.vmap(lambda each: _by_rows(each, columns, rows))(image)
    height, width, channels = image.shape

    def filtered(lines: jax.Array, taps: Taps) -> jax.Array:
        return _rounded(weigh_rows(lines, taps))

    def along_rows(transposed: jax.Array, taps: Taps) -> jax.Array:
        return filtered(transposed.reshape(width, -1), taps).reshape(-1, height)

    lines = image.reshape(height, -1)
    if columns is not None:
        lines = no_fuse(jnp.transpose, no_fuse(along_rows, no_fuse(jnp.transpose, lines), columns))
    if rows is not None:
        lines = no_fuse(filtered, lines, rows)
    return lines.reshape(len(lines), -1, channels)


@usual_promotion()
def _resized(image: jax.Array, columns: Taps | None, rows: Taps | None) -> jax.Array:
    count = max((len(each.positions) for each in (columns, rows) if each is not None), default=0)
    if image.dtype != np.uint8 or count > _MAX_TAPS_BY_ROWS:
        return _by_products(image, columns, rows)
    return jax.lax.platform_dependent(image, columns, rows, cpu=_by_rows, default=_by_products)


def resize(image: jax.Array, size: tuple[int, int], method: str) -> jax.Array:
    """Resizes an image, [..., H, W, C], to this height and width."""
    check_is_image(image)
    rows, columns = (
        None if old == new else _from_table(jnp.asarray(_taps(old, new, method, old)), 0)
        for old, new in zip(image.shape[-3:-1], size, strict=True)
    )
    return _resized(image, columns, rows)


def resize_window(image: jax.Array, window: jax.Array, size: Any, method: str) -> jax.Array:
    """Crops to `window`, which is int32 top, left, height and width, and resizes that."""
    check_is_image(image)

    def taps(window: jax.Array, axis: int) -> Taps:
        old = image.shape[axis - 3]
        new = size[axis]
        table = jnp.asarray(_taps_of_each(range(1, old + 1), new, method))
        return _from_table(look_up(table, window[axis + 2] - 1).reshape(-1, new), window[axis])

    return _resized(image, *no_fuse(lambda window: (taps(window, 1), taps(window, 0)), window))


def box(sigma: Any) -> Any:
    """Returns the box that has a third of the Gaussian's variance, as int32 [..., 2].

    Those are the whole pixels that it reaches to each side, and their weight in units of 2⁻²⁴.
    The next pixel at each end has half of what is left.
    """
    xp = namespace(sigma)
    variance = xp.square(xp.minimum(abs(sigma), MAX_SIGMA).astype(np.float32)) / 3
    whole = xp.floor((xp.sqrt(12 * variance + 1) - 1) / 2)
    part = (2 * whole + 1) * (3 * variance - whole * (whole + 1))
    part /= 6 * ((whole + 1) ** 2 - variance)
    return xp.stack([whole, 2**24 / (2 * (whole + part) + 1)], -1).astype(np.int32)


def blur(planes: jax.Array, whole: jax.Array, weight: jax.Array) -> jax.Array:
    """Pillow's Gaussian: three passes of one box each way, with the edge pixels repeated.

    One product gives both sums: that of the two ends in nine bits, and the rest above them.
    """

    def matrix(whole: jax.Array, size: int) -> jax.Array:
        distance = jax.lax.iota(jnp.int32, size) - jax.lax.iota(jnp.int32, size)[:, None]
        up_to = 512 * jnp.clip(distance + whole + 1, 0, 2 * whole + 1)
        up_to = up_to + (distance >= -whole - 1) + (distance > whole)
        up_to = jnp.where(np.arange(size) == size - 1, 512 * (2 * whole + 1) + 2, up_to)
        return jnp.diff(up_to, prepend=np.int32(0))

    end = ((1 << 24) - (2 * whole + 1) * weight) >> 1
    for axis in (2, 1):
        weights = no_fuse(functools.partial(matrix, size=planes.shape[axis]), whole)
        for _ in range(3):
            sums = weigh_pixels(planes, weights, axis)
            total = (sums >> 9) * weight + (sums & 511) * end + (1 << 23)
            planes = (total >> 24).astype(jnp.uint8)  # The sign bit is a pixel's too.
    return planes
