"""Flat tables, in CSV or parquet: each row is a label and the pixels of one image."""

import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._formats import columns
from jaxdata._formats.arrays import Block, Table
from jaxdata._formats.base import NO_LABELS, Options
from jaxdata._formats.unflatten import square_shape

_DIGITS = re.compile(r"\d+")


def _odd_ones(titles: Mapping[int, str]) -> list[int]:
    """Returns the few columns whose titles are not of the patterns that number the pixels."""
    patterns = {at: re.sub(r"\.?\d+", "", title) for at, title in titles.items()}
    counts = collections.Counter(patterns.values())
    odd = [
        at
        for at, pattern in patterns.items()
        if counts[pattern] == 1 or columns.LABEL.fullmatch(pattern.strip("_ "))
    ]
    return odd if 2 * len(odd) < len(titles) else []


def split_column(header: Sequence[str], first_row: Sequence[object]) -> int | None:
    """Returns the position of the column that gives each row's split, if there is one."""
    for at in _odd_ones(dict(enumerate(header))):
        if columns.is_split_column(header[at], first_row[at : at + 1]):
            return at
    return None


def _in_title_order(titles: Mapping[int, str]) -> list[int]:
    """Undoes a sort that put pixel10 before pixel2. x1y2 does not say which number is the row."""
    numbers = {at: [n.zfill(9) for n in _DIGITS.findall(title)] for at, title in titles.items()}
    alike = len({_DIGITS.sub("0", title) for title in titles.values()}) == 1
    distinct = len(set(titles.values())) == len(titles)
    as_text = list(titles.values()) == sorted(titles.values())
    if alike and distinct and (as_text or all(len(each) == 1 for each in numbers.values())):
        return sorted(titles, key=numbers.__getitem__)
    return list(titles)


def _titled_labels(
    name: str, header: Sequence[str], odd: Sequence[int], first_row: Sequence[object]
) -> list[int]:
    """Returns the label's column among those that are no pixels, or one column for each class."""
    titles = {at: columns.plain_title(header[at]) for at in odd}
    named = [at for at in odd if titles[at] == "y" or columns.LABEL.fullmatch(titles[at])]
    named = [at for at in named if titles[at] == "label"] or named
    candidates = named or [at for at in odd if columns.could_be_label(titles[at])]
    are_flags = all(str(first_row[at]) in ("0", "1") for at in candidates if at < len(first_row))
    is_measure = any(columns.MEASURE.fullmatch(titles[at]) for at in candidates)
    if is_measure or (len(candidates) > 1 and (named or not are_flags)):
        raise columns.which_label(name, [header[at] for at in candidates])
    return candidates


@dataclasses.dataclass(frozen=True)
class Columns:
    """Which column of a flat table is what."""

    name: str
    labels: list[int]  # None, one, or a 0/1 column for each class.
    pixels: list[int]
    is_guessed: bool  # Nothing names the label, so it is taken to be first.
    header: Sequence[str]
    unread: tuple[str, ...]

    @classmethod
    def of(
        cls, name: str, header: Sequence[str], first_row: Sequence[object], options: Options
    ) -> Self:
        def is_one_image(size: int) -> bool:
            shape = options.raw_shape
            return size == math.prod(shape) if shape else size > 3 and bool(square_shape(size))

        count = len(header or first_row)
        split = split_column(header, first_row)
        titles = dict(enumerate([columns.plain_title(each) for each in header] or ["?"] * count))
        titles = {
            at: title
            for at, title in titles.items()
            if at != split and not columns.ROW_NUMBER.fullmatch(title)
        }
        odd = _odd_ones(titles)
        chosen = options.hints.label_column
        is_guessed = False
        if chosen == NO_LABELS or (not odd and is_one_image(len(titles))):  # As a test split is.
            labels = []
        elif chosen is not None:
            labels = [columns.chosen_column(name, header, count, chosen)]
        elif odd:
            labels = _titled_labels(name, header, odd, first_row)
        else:
            labels = [min(titles, default=0)]
            is_guessed = True
        pixels = {at: title for at, title in titles.items() if at not in labels}
        unread = [] if is_one_image(len(pixels)) else [at for at in odd if at not in labels]
        order = _in_title_order({at: title for at, title in pixels.items() if at not in unread})
        if not is_one_image(len(order)) and (is_guessed or options.raw_shape or len(order) < 4):
            raise DataError(
                f"{name} has {count} columns, which is not a label and the pixels of "
                f"{f'an image of {options.raw_shape}' if options.raw_shape else 'a square image'} "
                "(785 for MNIST, 3,073 for CIFAR). Give any other column a title of its own, or "
                "pass create the images' shape=(H, W, C) (--shape)."
            )
        return cls(name, labels, order, is_guessed, header, tuple(header[at] for at in unread))

    @property
    def used(self) -> list[int]:
        """The pixels' columns, then the labels'."""
        return [*self.pixels, *self.labels]

    def table(self, rows: int | None, parts: Iterable[np.ndarray]) -> Table:
        """Returns the table, given the values of the columns `used`, some rows at a time."""
        names = {"label": tuple(self.header[at] for at in self.labels)} if self.labels[1:] else {}
        return Table(self.name, rows, (len(self.pixels),), self._blocks(parts), names, self.unread)

    def _blocks(self, parts: Iterable[np.ndarray]) -> Iterator[Block]:
        corners = []
        for values in parts:
            block = {"image": values[:, : len(self.pixels)]}
            if self.labels:
                block["label"] = values[:, len(self.pixels) :] if self.labels[1:] else values[:, -1]
            if self.is_guessed:
                corners.append(values[:, [-1, 0, -3, -2]])
            yield block
        if corners and _label_seems_last(*np.concatenate(corners, dtype=np.float64).T):
            raise DataError(
                f"{self.name} has no header that names the label, and its first column looks like "
                "a pixel while its last looks like labels. Add a header that calls one `label`, or "
                "pass label_column=-1 or 0 (--label_column) to create."
            )


def _label_seems_last(
    first: np.ndarray, second: np.ndarray, last_but_one: np.ndarray, last: np.ndarray
) -> bool:
    """Unlike a label, a corner pixel is nearly always blank, or resembles its neighbour."""
    blank = 20 * np.count_nonzero(first) < np.count_nonzero(last)
    unlike = np.abs(last - last_but_one).mean() > 4 * np.abs(first - second).mean() + 2
    return bool(0 < np.ptp(last) < 100 and (blank or (unlike and len(last) >= 20)))
