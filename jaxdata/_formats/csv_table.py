"""A flat table as text, with or without a header, as programs and spreadsheets save it."""

import contextlib
import csv
import dataclasses
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from jaxdata._errors import DataError
from jaxdata._files import limits, naming
from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats.arrays import Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.flat import Columns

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
    counts = {mark: line.count(mark) for mark in ";\t|,"}
    least = max(3, max(counts.values()) // 3)  # A remark may hold a few of another mark.
    return next((mark for mark, count in counts.items() if count >= least), None)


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


@dataclasses.dataclass(frozen=True)
class _Grid:
    name: str
    delimiter: str | None
    width: int
    used: list[int]  # The other columns may hold anything, or nothing.

    def parse(self, lines: list[Line]) -> np.ndarray:
        with contextlib.suppress(
            ValueError
        ):  # Plain integers are the usual case, and the fast one.
            texts = [text for _, text in lines]
            # Zeroing the unused columns, unlike skipping them, has every row's width checked.
            unused: Any = dict.fromkeys(set(range(self.width)) - set(self.used), lambda cell: 0)
            values = np.loadtxt(
                texts, np.int32, None, self.delimiter, unused or None, ndmin=2, quotechar='"'
            )
            if values.shape == (len(lines), self.width):
                return values[:, self.used]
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


class Csv(Format):
    name = "csv"
    suffix = r" (csv|tsv)$"
    hint = rb"(?:.*?\n)??(?:\"?\d{1,3}\"?[,;\t ] ?){64}"

    def sureness(self, text: str, head: bytes | None) -> int:
        # Without a run of numbers, or of pixels' titles, it is a list of files or a log.
        run = rb"(?:[,;\t| ]\"?\d[\d.]{0,30}\"? ?){8}|(?:[,;\t|]\"?[\w. ]{1,20}\d\"?){700}"
        return super().sureness(text, head) if head is None or re.search(run, head) else 0

    def might_be(self, entry: Entry) -> bool:
        return bool(re.search(self.suffix, naming.spaced(entry.base)))

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        name = files[0].name
        with files[0].open() as stream, io.TextIOWrapper(stream, "utf-8-sig", "replace") as text:
            lines, above = _lines(text, name), []
            for first in itertools.islice(lines, _PREAMBLE_LINES):
                delimiter = _delimiter(first[1])
                if _is_data(cells := _cells(first[1], delimiter)):
                    break
                above.append(cells)
            else:
                raise DataError(
                    f"{name} has no row of pixel values in its first {_PREAMBLE_LINES} lines. "
                    "Save it as UTF-8 CSV with a label and one image on each line. If it is a "
                    "table of file names and labels, pass the folder that holds it and the images."
                )
            # A row of units or types repeats itself, and a header does not.
            wide = (titles for titles in reversed(above) if 2 * len(titles) > len(cells))
            header = max(
                wide, key=lambda each: (len(each) >= len(cells), len(set(each))), default=[]
            )
            width = len(header or cells)
            columns = width >= len(cells) and Columns.of(name, width, header, options.hints)
            if not columns or max(columns.used) >= len(cells):
                raise DataError(
                    f"{name}, line {first[0]}, has {len(cells)} values under a header of {width} "
                    "columns. Give every column a title and values."
                )
            grid, rest = (
                _Grid(name, delimiter, width, columns.used),
                itertools.chain([first], lines),
            )
            blocks = iter(lambda: list(itertools.islice(rest, _BLOCK_LINES)), [])
            yield columns.table(None, map(grid.parse, blocks))
