"""A flat table as text, with or without a header, as programs and spreadsheets save it."""

import contextlib
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._files import limits, naming
from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats import values
from jaxdata._formats.base import Format, Part, RecordLayout
from jaxdata._formats.table import Column, Table
from jaxdata._formats.text import (
    MARKS,
    delimited_rows,
    delimiter_of,
    encoding_of,
    start_of,
    with_decimal_point,
)

Line = tuple[int, str]  # Its number, from 1, and its text.

_LINE_CHARACTERS = 1 << 20
_PREAMBLE_LINES = 100
_BLOCK_LINES = 1024
_KEPT_CHARACTERS = 128 << 20
_HEAD_BYTES = 64 << 10  # They show the encoding.
_PADDING = ' \t\r\n\xa0,;|"'
# One cell that holds all of an image's pixels with spaces between, as FER2013's `pixels` does.
_PACKED_CELL = re.compile(
    rf'(?<![^{MARKS}])"?\[? *((?:[\d.eE+-]++ ++){{8,}}+[\d.eE+-]*+) *\]?"?(?![^{MARKS}\n])'
)
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")


def _lines(text: IO[str], name: str) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: text.readline(_LINE_CHARACTERS + 2), ""), 1):
        limits.check(name, "characters in a line", len(line.removesuffix("\n")), _LINE_CHARACTERS)
        if line.strip(_PADDING):
            yield number, line


def _cells(line: str, delimiter: str | None) -> list[str]:
    cells = line.split(delimiter)
    if delimiter and '"' in line:
        cells = next(delimited_rows(f"The line {line[:30]!r}…", [line.strip()], delimiter))
    cells = [cell.strip(' \t\r\n\xa0"') for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_data(cells: list[str]) -> bool:
    """Nearly all numbers, so that a bad cell is reported and not mistaken for a title."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    # pandas titles unnamed columns 0, 1, 2 and so on, and each block of them anew.
    runs = ([str(first + at) for at in range(len(numbers))] for first in (-1, 0, 1, 2))
    is_counting = any(numbers[1:] == run[1:] for run in runs)
    # The smallest image has 3 × 3 pixels.
    return len(cells) >= 9 and 4 * len(numbers) >= 3 * len(cells) and not is_counting


@dataclasses.dataclass(frozen=True)
class _Grid:
    name: str
    delimiter: str | None
    width: int
    used: list[int]  # The other columns may hold anything, or nothing.

    def parse(self, lines: list[Line]) -> np.ndarray:
        texts = [text for _, text in lines]
        # Zeroing the unused columns, unlike skipping them, has every row's width checked.
        unused: Any = dict.fromkeys(set(range(self.width)) - set(self.used), lambda cell: 0)
        for dtype in (np.int32, np.float64):  # Plain numbers are the usual case, and are fast.
            try:
                numbers = np.loadtxt(
                    texts, dtype, None, self.delimiter, unused or None, ndmin=2, quotechar='"'
                )
            except ValueError:
                continue
            if numbers.shape == (len(lines), self.width) and np.isfinite(numbers).all():
                return numbers[:, self.used]
        return np.array(list(map(self._parse_line, lines)))

    def _parse_line(self, line: Line) -> list[float]:
        cells = _cells(line[1], self.delimiter)
        if not max(self.used) < len(cells) <= self.width:
            raise DataError(
                f"{self.name}, line {line[0]}, has {len(cells)} values where the first row has "
                f"{self.width}. Mend or remove that line."
            )
        for column in sorted(at for at in self.used if not _NUMBER.fullmatch(cells[at])):
            raise DataError(
                f"{self.name}, line {line[0]}, column {column + 1}, holds {cells[column][:30]!r}, "
                "which is not a number. Mend or remove that line."
            )
        return [float(cells[at].replace(",", ".")) for at in self.used]


class _Body(NamedTuple):
    """A table from its first row of pixels on."""

    name: str
    delimiter: str | None
    header: list[str]
    first_number: int
    first_row: list[str]
    lines: Iterator[Line]  # The first row's too.


def _uneven(name: str, line: int, cells: list[str], header: list[str]) -> DataError:
    return DataError(
        f"{name}, line {line}, has {len(cells)} values under a header of {len(header)} columns. "
        "Give every column a title and values."
    )


def _unpacked(line: str, delimiter: str) -> str:
    """Returns a line in which each pixel of a packed cell has a cell of its own."""
    return _PACKED_CELL.sub(lambda cell: delimiter.join(cell[1].split()), line, count=1)


def _unpack_pixels(above: list[Line], first: Line, rest: Iterator[Line]) -> Iterator[Line]:
    """Rewrites a table whose pixels share one cell, so that it has a column for each."""
    packed = _PACKED_CELL.search(first[1])
    assert packed
    before = first[1][: packed.start()]
    after = first[1][packed.end() :]
    delimiter = before[-1:] or after[0]
    at = len(_cells(before + "pixels", delimiter)) - 1
    for number, line in above:
        titles = _cells(line, delimiter)
        if at < len(titles) and len(titles) >= len(_cells(f"{before}pixels{after}", delimiter)):
            titles[at : at + 1] = (f"pixel{pixel}" for pixel in range(len(packed[1].split())))
            yield number, delimiter.join(titles)
    for number, line in itertools.chain([first], rest):
        yield number, _unpacked(line, delimiter)


def _find_body(name: str, lines: Iterator[Line], may_be_packed: bool = True) -> _Body:
    above: list[Line] = []
    for first in itertools.islice(lines, _PREAMBLE_LINES + 1):
        packed = may_be_packed and _PACKED_CELL.search(first[1])
        if packed and packed[0].strip() != first[1].strip():
            return _find_body(name, _unpack_pixels(above, first, lines), may_be_packed=False)
        delimiter = delimiter_of([first[1]])
        cells = _cells(first[1], delimiter)
        if _is_data(cells):
            break
        above.append(first)
    else:
        raise DataError(
            f"{name} has no row of pixel values in its first {_PREAMBLE_LINES + 1} lines. Save it "
            "as CSV with a label and one image on each line. If it is a table of file names "
            "and labels, pass the folder that holds it and the images."
        )
    rows_above = [_cells(line, delimiter_of([line])) for _, line in reversed(above)]
    wide = [titles for titles in rows_above if 2 * len(titles) > len(cells)]
    # A row of units or types repeats itself, and a header does not.
    header = max(wide, key=lambda each: (len(each) >= len(cells), len(set(each))), default=[])
    if 0 < len(header) < len(cells):
        raise _uneven(name, first[0], cells, header)
    body = itertools.chain([first], lines)
    return _Body(name, delimiter, header, first[0], cells, body)


class _Sheet:
    """One file, which is read again from its start for each column or block of columns."""

    def __init__(self, file: File) -> None:
        self._file = file
        self._kept: tuple[_Body, list[Line]] | None = None
        with file.open() as stream:
            head = stream.read(_HEAD_BYTES)
        encoding = encoding_of(head)
        self._encoding = "utf_8_sig" if encoding in ("utf_8", None) else encoding
        with self._open() as body:
            titles = body.header or [""] * len(body.first_row)
        self.columns = [
            Column.lazy(title, f"{file.name}, column {at},", None, partial(self._column, at))
            for at, title in enumerate(titles)
        ]

    @contextlib.contextmanager
    def _open(self) -> Iterator[_Body]:
        if self._kept:
            body, lines = self._kept
            yield body._replace(lines=iter(lines))
            return
        name = self._file.name
        with (
            self._file.open() as stream,
            io.TextIOWrapper(stream, self._encoding, "replace") as text,
        ):
            body = _find_body(name, _lines(text, name))
            yield body._replace(lines=self._keeping(body))

    def _keeping(self, body: _Body) -> Iterator[Line]:
        """Yields the lines. Once all those of a small file have gone by, it is not read again."""
        lines = []
        size = 0
        for line in body.lines:
            size += len(line[1])
            if size <= _KEPT_CHARACTERS:
                lines.append(line)
            yield line
        self._kept = (body, lines) if size <= _KEPT_CHARACTERS else None

    def _column(self, at: int) -> np.ndarray:
        with self._open() as body:
            cells = [_cell(line, body.delimiter, at) for _, line in body.lines]
        return values.parsed(
            cells if body.delimiter == "," else list(map(with_decimal_point, cells))
        )

    def stack(self, columns: Sequence[Column]) -> Iterator[np.ndarray]:
        places = {column: at for at, column in enumerate(self.columns)}
        used = [places[column] for column in columns]
        with self._open() as body:
            if max(used) >= len(body.first_row):
                raise _uneven(body.name, body.first_number, body.first_row, body.header)
            grid = _Grid(body.name, body.delimiter, len(self.columns), used)
            while lines := list(itertools.islice(body.lines, _BLOCK_LINES)):
                yield _whole_if_possible(grid.parse(lines))

    def row_name(self, row: int) -> str:
        with self._open() as body:
            number, _ = next(itertools.islice(body.lines, row, None))
        return f"{self._file.name}, line {number},"


def _cell(line: str, delimiter: str | None, at: int) -> str:
    """Only a line with quotation marks needs all its cells parsed."""
    cells = _cells(line, delimiter) if '"' in line else line.split(delimiter, at + 1)
    return cells[at].strip(" \t\r\n\xa0") if at < len(cells) else ""


def _whole_if_possible(numbers: np.ndarray) -> np.ndarray:
    """Text has no type of its own: `7.0` is how many programs write 7."""
    if numbers.dtype.kind != "f":
        return numbers
    with np.errstate(invalid="ignore"):
        integers = numbers.astype(np.int32)
    return integers if (integers == numbers).all() else numbers


class Csv(Format):
    name = "csv"
    suffix = r" (csv|tsv)$"
    hint = rb"(?:.*?\n)??(?:\"?-?\d{1,3}(?:\.\d+)?\"?[,;\t ] ?){64}"

    def match_score(self, text: str, head: bytes | None) -> int:
        if head is None:
            return super().match_score(text, head)
        if b"\0" in head[:4]:  # As in UTF-16.
            head = start_of(head).encode()
        # Without a run of numbers, or of pixels' titles, it is a list of files or a log.
        numbers = rb"(?:[,;\t| ]\"?-?\d[\d.]{0,30}(?:[eE][-+]\d\d)?\"? ?){8}"
        run = numbers + rb"|(?:[,;\t|]\"?[\w. ]{1,20}\d\"?){700}"
        return super().match_score(text, head) if re.search(run, head) else 0

    def might_be(self, entry: Entry) -> bool:
        return bool(re.search(self.suffix, naming.spaced(entry.base)))

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, layout: RecordLayout) -> Iterator[Table]:
        sheet = _Sheet(files[0])
        yield Table(files[0].name, sheet.columns, stack=sheet.stack, row_names=sheet.row_name)
