"""From rows that are flat, or have their channels first, to [H, W, C]."""

import math
from collections.abc import Callable

import numpy as np

from jaxdata._errors import DataError
from jaxdata._formats.arrays import Array, Shape
from jaxdata._formats.base import Hints


def square_shape(values: int) -> Shape | None:
    """Of the square grey or colour image with this many values."""
    sides = ((math.isqrt(values // channels), channels) for channels in (1, 3))
    return next(((side, side, each) for side, each in sides if side**2 * each == values), None)


def seems_planar(row: Shape) -> bool:
    """Whether one image's shape is more likely [C, H, W] than [H, W, C]."""
    return len(row) == 3 and row[0] in (1, 3) and row[2] > 4


def channels_last(planes: np.ndarray) -> np.ndarray:
    """[N, C, H, W] to a contiguous [N, H, W, C]."""
    count, channels, height, width = planes.shape
    images = np.empty((count, height, width, channels), planes.dtype)
    # A channel at a time, in blocks that stay in cache: several times faster than one transpose.
    for start in range(0, count, 64):
        for channel in range(channels):
            images[start : start + 64, :, :, channel] = planes[start : start + 64, channel]
    return images


def _in_doubt(name: str, rows: str) -> DataError:
    return DataError(
        f"{name} has {rows}, which leaves the order of its channels in doubt. Pass "
        "channels='first' to jaxdata.create if all of an image's red comes before its green, or "
        "channels='last' if each pixel's values stand together."
    )


def _evident_order(rows: np.ndarray, side: int) -> str | None:
    """A pixel resembles the one below it, which is `side` or 3 × `side` values on."""
    values = rows[:256].astype(np.float32)
    first, last = (
        np.abs(values[:, n:] - values[:, :-n]).sum() / (3 * side**2 - n) for n in (side, 3 * side)
    )
    return "first" if 1.25 * first < last else "last" if 1.25 * last < first else None


def unflattening(name: str, shape: Shape, hints: Hints) -> Callable[[np.ndarray], np.ndarray]:
    """Takes flat rows to a square `shape`. Without a hint, the first rows must show their order."""
    side, order = shape[0], "last" if shape[2] == 1 or shape[0] == 1 else hints.channels

    def unflatten(rows: np.ndarray) -> np.ndarray:
        nonlocal order
        order = order or _evident_order(rows, side) or ("first" if hints.planar else None)
        if order is None:
            raise _in_doubt(name, f"flat rows of {rows.shape[1]} values")
        if order == "first":
            return channels_last(rows.reshape(len(rows), 3, side, side))
        return rows.reshape(len(rows), *shape)

    return unflatten


def as_images(array: Array, hints: Hints) -> Array:
    row = array.shape[1:]
    if len(row) == 1:
        if not (shape := square_shape(row[0])):
            raise DataError(
                f"{array.name} has shape {array.shape}, but its rows are not the S × S or "
                "3 × S × S pixels of a square image. Save it as [N, H, W, C]."
            )
        return array.map(unflattening(array.name, shape, hints), shape)
    if len(row) == 3 and hints.channels == "first":
        return array.map(channels_last, (*row[1:], row[0]))
    if seems_planar(row) and not hints.channels:
        raise _in_doubt(array.name, f"shape {array.shape}")
    return array
