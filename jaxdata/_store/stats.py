"""Exact pixel statistics: integer sums, so neither block sizes nor row order can change them."""

import base64
import math
from typing import Any

import numpy as np

from jaxdata._base.stats import Stats

_ROWS = 128  # Few enough that sums of pixels fit 16 bits and a block stays in cache.


class Sums:
    def __init__(self, image_shape: tuple[int, ...]) -> None:
        self._pixels = np.zeros(image_shape, np.uint64)
        self._squares = np.zeros(image_shape, np.uint64)

    def add(self, images: np.ndarray) -> None:
        for start in range(0, len(images), _ROWS):
            wide = images[start : start + _ROWS].astype(np.uint16)
            self._pixels += wide.sum(0, dtype=np.uint16)
            self._squares += np.square(wide, out=wide).sum(0, dtype=np.uint32)

    def to_json(self) -> dict[str, Any]:
        return {
            "pixel_sums": base64.b64encode(self._pixels.astype("<u8").tobytes()).decode(),
            "channel_square_sums": self._squares.sum((0, 1)).tolist(),
        }


def stats_from_json(sums: dict[str, Any], shape: tuple[int, ...]) -> Stats:
    """`shape` is [N, H, W, C]."""
    pixels = np.frombuffer(base64.b64decode(sums["pixel_sums"]), "<u8").reshape(shape[1:])
    count, totals = math.prod(shape[:3]), pixels.sum((0, 1)).tolist()
    pairs = zip(totals, sums["channel_square_sums"], strict=True)
    std = [math.sqrt(count * squares - total**2) / (255 * count) for total, squares in pairs]
    arrays = np.array(totals) / (255 * count), np.array(std), pixels / (255 * shape[0])
    for array in arrays:
        array.flags.writeable = False
    return Stats(*arrays)
