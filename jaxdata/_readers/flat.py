"""Flat tables, in CSV or parquet: each row is a label and the pixels of a square grey image."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import Self

import numpy as np

from jaxdata._errors import DataError
from jaxdata._readers.arrays import Block, as_pixels

_LABEL = re.compile(r"labels?|y|class|target|digit")
_ROW_NUMBER = re.compile(r"|id|index|unnamed: ?0|__index_level_0__")


@dataclasses.dataclass(frozen=True)
class Columns:
    """Which column of a flat table is what."""

    name: str
    label: int | None
    pixels: np.ndarray
    side: int
    guessed: bool  # No header names the label, so it is taken to be first.

    @classmethod
    def of(cls, name: str, count: int, header: Sequence[str] = ()) -> Self:
        titles = [title.strip("# ").lower() for title in header]
        pixels = [at for at in range(count) if not (titles and _ROW_NUMBER.fullmatch(titles[at]))]
        label = next((at for at, title in enumerate(titles) if _LABEL.fullmatch(title)), None)
        guessed = label is None and math.isqrt(len(pixels)) ** 2 != len(pixels)
        if guessed:
            label = pixels[0]
        pixels = [at for at in pixels if at != label]
        side = math.isqrt(len(pixels))
        if side * side != len(pixels) or side < 2:
            raise DataError(
                f"{name} has {count} columns, which is not a label and the pixels of a square "
                "image (785 for MNIST). Remove any other columns."
            )
        return cls(name, label, np.array(pixels), side, guessed)

    def block(self, values: np.ndarray) -> Block:
        # A label in the last column would otherwise pass as a pixel, and the corner pixel as a 0.
        if self.guessed and not values[:, self.label].any() and 0 < np.ptp(values[:, -1]) < 100:
            raise DataError(
                f"{self.name} has no header that names the label, and its first column is all "
                "zeros while its last looks like labels. Add a header that calls one `label`."
            )
        image = as_pixels(values[:, self.pixels], self.name).reshape(-1, self.side, self.side, 1)
        return {"image": image} | ({} if self.label is None else {"label": values[:, self.label]})
