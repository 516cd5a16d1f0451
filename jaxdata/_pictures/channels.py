"""Which axis of an array of images is its channels."""

import numpy as np

from jaxdata._base.questions import Question, choices, refuse_if_open

Shape = tuple[int, ...]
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


def evident_channels(shape: Shape) -> str | None:
    """Returns where one image of this shape has its channels, if the shape leaves no doubt.

    >>> [evident_channels(each) for each in [(3, 32, 32), (32, 32, 3), (8, 32, 32), (32, 4, 4)]]
    ['first', 'last', None, None]
    """
    first, middle, last = shape
    if last > MAX_EVIDENT_CHANNELS:
        return "first" if first <= MAX_EVIDENT_CHANNELS else None
    may_be_small_squares = middle == last and shape != (1, 1, 1)
    return None if may_be_small_squares else "last"


def about_channels(name: str, shape: Shape) -> Question:
    """Returns the question for images of a shape that `evident_channels` leaves open."""
    first, middle, last = shape
    orders = ("first", "last") if middle == last else ("last", "first")
    return Question(
        f"{name} has images of shape {shape}: with {first} channels first, with {last} channels "
        "last, or volumes. To store them as images, pass channels='first' or channels='last' "
        "(--channels).",
        choices("channels", *orders),
    )


def has_channels_first(name: str, shape: Shape, channels: str | None) -> bool:
    """Returns whether one image of this shape is [C, H, W]. `channels` is the user's word."""
    if len(shape) != 3:
        return False
    channels = channels or evident_channels(shape)
    refuse_if_open([] if channels else [about_channels(name, shape)])
    return channels == "first"


def is_one_colour_image(shape: Shape) -> bool:
    """Returns whether this shape is [H, W, C], rather than grey images only 3 or 4 pixels wide."""
    return len(shape) == 3 and shape[2] in (3, 4) and min(shape[:2]) > MAX_EVIDENT_CHANNELS
