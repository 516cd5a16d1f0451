"""A flat table as text, with or without a header, as programs and spreadsheets save it."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from typing import IO

import numpy as np

from jaxdata._errors import DataError
from jaxdata._readers import limits
from jaxdata._readers.arrays import Table
from jaxdata._readers.files import File
from jaxdata._readers.flat import Columns

Line = tuple[int, str]  # Its number, from 1, and its text.

_LINE_CHARACTERS = 1 << 20
_PREAMBLE_LINES = 100
_BLOCK_LINES = 1024
_PADDING = ' \t\r\n\xa0,;|"'
_NUMBER = re.compile(r"[-+]?\d+([.,]\d*)?([eE][-+]?\d+)?")


def _lines(text: IO[str], name: str) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: text.readline(_LINE_CHARACTERS + 1), ""), 1):
        limits.check(name, "characters in a line", len(line), _LINE_CHARACTERS)
        if line.strip(_PADDING):
            yield number, line


def _delimiter(line: str) -> str | None:
    """None stands for runs of spaces. A comma comes last because it is also a decimal mark."""
    return next((mark for mark in ";\t|," if line.count(mark) >= 3), None)


def _cells(line: str, delimiter: str | None) -> list[str]:
    cells = line.split(delimiter)
    with contextlib.suppress(csv.Error):
        cells = next(csv.reader([line], delimiter=delimiter)) if delimiter else cells
    cells = [cell.strip(' \t\r\n\xa0"') for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_data(cells: list[str]) -> bool:
    """Nearly all numbers, so that a bad cell is reported and not mistaken for a title."""
    counting = cells[-4:] == [str(at) for at in range(len(cells))][-4:]
    shifted = cells[1:] == [str(at) for at in range(len(cells) - 1)]
    numbers = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells)
    # pandas titles unnamed columns 0, 1, 2 and so on. The smallest image has 3 × 3 pixels.
    return len(cells) >= 9 and 4 * numbers >= 3 * len(cells) and not (counting or shifted)


def _parse(lines: list[Line], delimiter: str | None, width: int, name: str) -> np.ndarray:
    with contextlib.suppress(ValueError):  # Plain integers are the usual case, and the fast one.
        texts = [text for _, text in lines]
        values = np.loadtxt(texts, np.int32, comments=None, delimiter=delimiter, ndmin=2)
        if values.shape[1] == width:
            return values
    return np.array([_parse_line(line, delimiter, width, name) for line in lines])


def _parse_line(line: Line, delimiter: str | None, width: int, name: str) -> list[float]:
    cells = _cells(line[1], delimiter)
    if len(cells) != width:
        raise DataError(
            f"{name}, line {line[0]}, has {len(cells)} values where the first row has {width}. "
            "Mend or remove that line."
        )
    for column, cell in enumerate(cells, 1):
        if not _NUMBER.fullmatch(cell):
            raise DataError(
                f"{name}, line {line[0]}, column {column}, holds {cell[:30]!r}, which is not a "
                "number. Mend or remove that line."
            )
    return [float(cell.replace(",", ".")) for cell in cells]


@contextlib.contextmanager
def open_csv(file: File) -> Iterator[Table]:
    with file.open() as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
        lines, above = _lines(text, file.name), []
        for first in itertools.islice(lines, _PREAMBLE_LINES):
            delimiter = _delimiter(first[1])
            if _is_data(cells := _cells(first[1], delimiter)):
                break
            above.append(cells)
        else:
            raise DataError(
                f"{file.name} has no row of pixel values in its first {_PREAMBLE_LINES} lines. "
                "Save it as UTF-8 CSV with a label and one image on each line."
            )
        width = len(cells)
        # A row of units or types repeats itself, and a header does not.
        wide = (titles for titles in reversed(above) if 2 * len(titles) > width)
        header = max(wide, key=lambda titles: (len(titles) == width, len(set(titles))), default=[])
        if header and len(header) != width:
            raise DataError(
                f"{file.name}, line {first[0]}, has {width} values under a header of {len(header)} "
                "columns. Give every column a title and values."
            )
        columns = Columns.of(file.name, width, header)

        def parts() -> Iterator[np.ndarray]:
            rest = itertools.chain([first], lines)
            while block := list(itertools.islice(rest, _BLOCK_LINES)):
                yield _parse(block, delimiter, width, file.name)

        yield Table(file.name, None, (columns.side, columns.side, 1), columns.blocks(parts()))
