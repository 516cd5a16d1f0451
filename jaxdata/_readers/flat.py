"""Flat tables, in CSV or parquet: each row is a label and the pixels of a square grey image."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from jaxdata._errors import DataError
from jaxdata._readers.arrays import Block, as_pixels

LABEL = r"(labels?|class|category|target|digit)([ _]?(id|index))?"
_LABEL = re.compile(rf"y|{LABEL}")
ROW_NUMBER = re.compile(r"|((image|img|row|sample)[ _]?)?(id|index)|unnamed: ?0|__index_level_0__")
_DIGITS = re.compile(r"\d+")


def _odd_one_out(titles: Mapping[int, str]) -> int | None:
    """The one column whose title is not of the pattern that all the others number."""
    patterns = {at: re.sub(r"\.?\d+", "", title) for at, title in titles.items()}
    counts = collections.Counter(patterns.values())
    odd = [at for at, pattern in patterns.items() if counts[pattern] == 1]
    return odd[0] if len(counts) == 2 and len(odd) == 1 else None


def _in_title_order(titles: Mapping[int, str]) -> list[int]:
    """Undoes a sort that put pixel10 before pixel2. x1y2 does not say which number is the row."""
    numbers = {at: [n.zfill(9) for n in _DIGITS.findall(title)] for at, title in titles.items()}
    alike = len({_DIGITS.sub("0", title) for title in titles.values()}) == 1
    distinct = len(set(titles.values())) == len(titles)
    as_text = list(titles.values()) == sorted(titles.values())
    if alike and distinct and (as_text or all(len(each) == 1 for each in numbers.values())):
        return sorted(titles, key=numbers.__getitem__)
    return list(titles)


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
        titles = dict(enumerate([title.strip("# ").lower() for title in header] or ["?"] * count))
        titles = {at: title for at, title in titles.items() if not ROW_NUMBER.fullmatch(title)}
        label = next((at for at, title in titles.items() if _LABEL.fullmatch(title)), None)
        label = _odd_one_out(titles) if label is None else label
        if guessed := label is None and math.isqrt(len(titles)) ** 2 != len(titles):
            label = min(titles)
        pixels = _in_title_order({at: title for at, title in titles.items() if at != label})
        side = math.isqrt(len(pixels))
        if side * side != len(pixels) or side < 2:
            raise DataError(
                f"{name} has {count} columns, which is not a label and the pixels of a square "
                "image (785 for MNIST). Remove any other columns."
            )
        return cls(name, label, np.array(pixels), side, guessed)

    def blocks(self, parts: Iterable[np.ndarray]) -> Iterator[Block]:
        """From the table's values, some rows at a time."""
        ends = []
        for values in parts:
            image = as_pixels(values[:, self.pixels], self.name)
            labels = {} if self.label is None else {"label": values[:, self.label]}
            if self.guessed:
                ends.append(values[:, np.r_[self.label, self.pixels[[0, -2, -1]]]])
            yield {"image": image.reshape(-1, self.side, self.side, 1), **labels}
        if ends and _label_seems_last(*np.concatenate(ends, dtype=np.float64).T):
            raise DataError(
                f"{self.name} has no header that names the label, and its first column looks like "
                "a pixel while its last looks like labels. Add a header that calls one `label`."
            )


def _label_seems_last(
    first: np.ndarray, second: np.ndarray, last_but_one: np.ndarray, last: np.ndarray
) -> bool:
    """Unlike a label, a corner pixel is nearly always blank, or resembles its neighbour."""
    blank = 20 * np.count_nonzero(first) < np.count_nonzero(last)
    unlike = np.abs(last - last_but_one).mean() > 4 * np.abs(first - second).mean() + 2
    return bool(0 < np.ptp(last) < 100 and (blank or (unlike and len(last) >= 20)))
