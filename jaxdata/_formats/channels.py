"""From images that have their channels first to [H, W, C]."""

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._formats.arrays import Array, Shape

MAX_EVIDENT_CHANNELS = 4


def channels_last(planes: np.ndarray) -> np.ndarray:
    """[N, C, H, W] to a contiguous [N, H, W, C]."""
    count, channels, height, width = planes.shape
    images = np.empty((count, height, width, channels), planes.dtype)
    # A channel at a time, in blocks that stay in cache: several times faster than one transpose.
    for start in range(0, count, 64):
        for channel in range(channels):
            images[start : start + 64, :, :, channel] = planes[start : start + 64, channel]
    return images


def has_channels_first(name: str, shape: Shape, channels: str | None) -> bool:
    """Returns whether an array of this shape is [N, C, H, W]. `channels` is the user's word.

    >>> [has_channels_first("a", shape, None) for shape in [(9, 3, 32, 32), (9, 32, 32, 3)]]
    [True, False]
    """
    if len(shape) != 4:
        return False
    if channels:
        return channels == "first"
    if min(shape[1], shape[3]) > MAX_EVIDENT_CHANNELS:
        raise DataError(
            f"{name} has shape {shape}: images with {shape[1]} channels first, images with "
            f"{shape[3]} channels last, or volumes. To store it as images, pass channels='first' "
            "or channels='last' (--channels)."
        )
    return shape[3] > MAX_EVIDENT_CHANNELS


def is_one_colour_image(shape: Shape) -> bool:
    """Returns whether this shape is [H, W, C], rather than grey images only 3 or 4 pixels wide."""
    return len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > MAX_EVIDENT_CHANNELS


def as_images(array: Array, channels: str | None) -> Array:
    """Returns an array of images with their channels last. Flat rows stay flat."""
    if is_one_colour_image(array.shape):
        return Array.held(array.name, array.read()[None])
    if has_channels_first(array.name, array.shape, channels):
        return array.map(channels_last, (*array.shape[2:], array.shape[1]))
    return array
