"""Works out the shape of images that are kept as flat rows, from the pixels where need be.

A pixel resembles the one below it. So values that lie one image row apart differ less than values
at any other distance that could be a row's length.
"""

import dataclasses
import math
from collections.abc import Iterable

import numpy as np

from jaxdata._base.questions import Answer, Question, asking
from jaxdata._formats.arrays import Shape
from jaxdata._pictures.channels import channels_last

_MARGIN = 1.2  # How many times smaller a reading's differences must be than its rival's.
_ROWS_FROM_EACH_BLOCK = 128
_PUBLISHED_SIZES = (28 * 28, 32 * 32 * 3)  # MNIST's and CIFAR's.


@dataclasses.dataclass(frozen=True)
class Layout:
    """One way to read a flat row."""

    shape: Shape  # [H, W, C]
    is_planar: bool = False

    @property
    def stride(self) -> int:
        """How many values lie from a pixel to the one below it."""
        return self.shape[1] * (1 if self.is_planar else self.shape[2])

    def unflatten(self, rows: np.ndarray) -> np.ndarray:
        if self.is_planar:
            return channels_last(rows.reshape(len(rows), self.shape[2], *self.shape[:2]))
        return rows.reshape(len(rows), *self.shape)


def square_shape(values: int) -> Shape | None:
    """Returns the shape of the square grey or colour image with this many values, if any."""
    for channels in (1, 3):
        side = math.isqrt(values // channels)
        if side**2 * channels == values:
            return side, side, channels
    return None


def layouts(shape: Shape, channels: str | None) -> list[Layout]:
    """Returns the ways in which rows of this shape may be flat, with planes first."""
    if shape[2] == 1 or shape[:2] == (1, 1):
        return [Layout(shape)]
    orders = [channels] if channels else ["first", "last"]
    return [Layout(shape, is_planar=order == "first") for order in orders]


def _differences(pieces: Iterable[np.ndarray], strides: Iterable[int]) -> dict[int, float]:
    """Returns how much values differ at each distance, over rows from across the file."""
    totals = dict.fromkeys(strides, 0.0)
    for piece in pieces:
        step = max(1, len(piece) // _ROWS_FROM_EACH_BLOCK)
        rows = piece[::step].astype(np.float32)
        for stride in totals:
            totals[stride] += (
                np.abs(rows[:, stride:] - rows[:, :-stride]).mean(1, dtype=float).sum()
            )
    return totals


def evident_layout(
    name: str,
    size: int,
    pieces: Iterable[np.ndarray],
    shape: Shape | None,
    channels: str | None,
    is_usually_planar: bool,
) -> Layout:
    """Returns the layout that the pixels show, or raises and names the arguments that say it.

    A layout that is published for such files stands unless the pixels speak against it. Any other
    must beat every rival by a wide margin.
    """
    square = square_shape(size)
    candidates = layouts(shape or square, channels) if shape or square else []  # type: ignore[arg-type]
    shortest = 4 * (candidates[0].shape[2] if candidates else 1)
    rivals = {stride for stride in range(shortest, size // 4 + 1) if size % stride == 0}
    differences = _differences(pieces, rivals | {each.stride for each in candidates} - {size})
    for layout in candidates:
        own = differences.get(layout.stride, 0.0)
        best_rival = min((d for s, d in differences.items() if s != layout.stride), default=np.inf)
        if _MARGIN * own < best_rival:
            return layout
    if len(candidates) == 1:
        is_published = size in _PUBLISHED_SIZES or channels is not None
    else:
        is_published = is_usually_planar and bool(candidates)
    if is_published and differences[candidates[0].stride] <= _MARGIN * min(differences.values()):
        return candidates[0]
    raise asking(_about_layout(name, size, shape, differences))


def _about_layout(
    name: str, size: int, shape: Shape | None, differences: dict[int, float]
) -> Question:
    square = square_shape(size)
    advice = []
    shapes = [] if shape else _likely_shapes(size, differences)
    if not shape:
        examples = " or ".join(map(str, shapes)) or "(H, W, C)"
        advice.append(f"Pass shape={examples} (--shape H,W,C).")
    if (shape or square or (0, 0, 1))[2] > 1:
        advice.append(
            "For the order of its channels, pass channels='first' if all of an image's red comes "
            "before its green, or channels='last' if a pixel's values stand together (--channels)."
        )
    answers: list[Answer] = []
    for each in [shape] if shape else shapes:
        orders = [{"channels": order} for order in ("first", "last")] if each[2] > 1 else [{}]
        answers += [({} if shape else {"shape": each}) | order for order in orders]
    text = (
        f"{name} has flat rows of {size:,} values, and its pixels do not show how they are laid "
        f"out. {' '.join(advice)}"
    )
    return Question(text, tuple(answers))


def _likely_shapes(size: int, differences: dict[int, float]) -> list[Shape]:
    """The square comes first, unless the pixels are clearly smoother at another width."""
    square = square_shape(size)
    if not differences:
        return [square] if square else []
    width = min(differences, key=differences.__getitem__)
    smoothest = size // width, width, 1
    if not square:
        return [smoothest]
    strides = [layout.stride for layout in layouts(square, None)]
    if width in strides:
        return [square]
    of_square = min(differences.get(stride, np.inf) for stride in strides)
    return [smoothest, square] if _MARGIN * differences[width] < of_square else [square, smoothest]
