"""Flat tables, in CSV or parquet: each row is a label and the pixels of a square image."""

import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from jaxdata._errors import DataError, some
from jaxdata._formats.arrays import Block, Shape, Table, as_pixels
from jaxdata._formats.base import Hints
from jaxdata._formats.channels import square_shape, unflattening
from jaxdata._formats.columns import LABEL, ROW_NUMBER, chosen_column, plain_title

_DIGITS = re.compile(r"\d+")


def _odd_ones(titles: Mapping[int, str]) -> list[int]:
    """The few columns whose titles are not of the patterns that the others number."""
    patterns = {at: re.sub(r"\.?\d+", "", title) for at, title in titles.items()}
    counts = collections.Counter(patterns.values())
    odd = [at for at, pattern in patterns.items() if counts[pattern] == 1]
    return odd if 2 * len(odd) < len(titles) else []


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
    pixels: list[int]
    shape: Shape
    guessed: bool  # Nothing names the label, so it is taken to be first.
    unread: tuple[str, ...]
    hints: Hints

    @classmethod
    def of(cls, name: str, count: int, header: Sequence[str], hints: Hints) -> Self:
        titles = dict(enumerate(list(map(plain_title, header)) or ["?"] * count))
        titles = {at: title for at, title in titles.items() if not ROW_NUMBER.fullmatch(title)}
        odd = _odd_ones(titles)
        named = [at for at, title in titles.items() if title == "y" or LABEL.fullmatch(title)]
        only_pixels = not odd and square_shape(len(titles))  # As a test split may be.
        if hints.label_column is not None and not only_pixels:
            named = [chosen_column(name, header, count, hints.label_column)]
        if len(odd) > 1 and not named:
            raise DataError(
                f"{name} has the columns {some(header[at] for at in odd)} beside its pixels. Call "
                "one `label`, or pass its title to jaxdata.create as label_column."
            )
        label = next(iter(named or odd), None)
        grey = (square_shape(len(titles)) or ())[2:] == (1,)
        if guessed := label is None and not grey and bool(square_shape(len(titles) - 1)):
            label = min(titles)
        pixels = {at: title for at, title in titles.items() if at != label}
        unread = [] if square_shape(len(pixels)) else [at for at in odd if at != label]
        order = _in_title_order({at: title for at, title in pixels.items() if at not in unread})
        if not (shape := square_shape(len(order))) or shape[0] < 2:
            raise DataError(
                f"{name} has {count} columns, which is not a label and the pixels of a square "
                "image (785 for MNIST, 3,073 for CIFAR). Give any other column a title of its "
                "own, or remove it."
            )
        return cls(name, label, order, shape, guessed, tuple(header[at] for at in unread), hints)

    @property
    def used(self) -> list[int]:
        """The pixels' columns, then the label's."""
        return [*self.pixels, *([] if self.label is None else [self.label])]

    def table(self, rows: int | None, parts: Iterable[np.ndarray]) -> Table:
        """From the values in the columns `used`, some rows at a time."""
        return Table(self.name, rows, self.shape, self._blocks(parts), unread=self.unread)

    def _blocks(self, parts: Iterable[np.ndarray]) -> Iterator[Block]:
        ends, unflatten = [], unflattening(self.name, self.shape, self.hints)
        for values in parts:
            image = unflatten(as_pixels(values[:, : len(self.pixels)], self.name))
            if self.guessed:
                ends.append(values[:, [-1, 0, -3, -2]])
            yield {"image": image} | ({} if self.label is None else {"label": values[:, -1]})
        if ends and _label_seems_last(*np.concatenate(ends, dtype=np.float64).T):
            raise DataError(
                f"{self.name} has no header that names the label, and its first column looks like "
                "a pixel while its last looks like labels. Add a header that calls one `label`, or "
                "pass label_column=-1 or 0 to jaxdata.create."
            )


def _label_seems_last(
    first: np.ndarray, second: np.ndarray, last_but_one: np.ndarray, last: np.ndarray
) -> bool:
    """Unlike a label, a corner pixel is nearly always blank, or resembles its neighbour."""
    blank = 20 * np.count_nonzero(first) < np.count_nonzero(last)
    unlike = np.abs(last - last_but_one).mean() > 4 * np.abs(first - second).mean() + 2
    return bool(0 < np.ptp(last) < 100 and (blank or (unlike and len(last) >= 20)))
