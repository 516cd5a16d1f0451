"""Text files: their encoding, the cells of a delimited table, and JSON."""

import contextlib
import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import charset_normalizer

from jaxdata._base.errors import WRONG_JSON, DataError
from jaxdata._files import limits
from jaxdata._files.file import File, damaged

MARKS = "\t;|,"
_MAX_BYTES = 512 << 20
_LINES_COMPARED = 20
_NUMBER = r" *[-+]?[\d.,eE+-]* *"
# In a long row of numbers that another mark separates, a comma is the decimal mark.
_DECIMAL_COMMAS = re.compile(rf"(?:{_NUMBER}[\t;|]){{8}}")


def _match(data: bytes) -> charset_normalizer.CharsetMatch | None:
    encodings = ["utf_8", "utf_16", "cp1252"]
    return charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=1).best()


def _whole_lines(head: bytes) -> bytes:
    """Returns the start of a file up to its last line's end, so that no character is cut."""
    end = head.rfind(b"\n") + 1 or len(head)
    return head[: end + (head[end : end + 1] == b"\0")]


def encoding_of(head: bytes) -> str | None:
    """Returns the encoding of a file that starts so, or None if it is not text."""
    match = _match(_whole_lines(head))
    return match.encoding if match and "\0" not in str(match) else None


def start_of(head: bytes) -> str:
    """Returns the first lines of a file, or nothing if it is not text."""
    encoding = encoding_of(head)
    return head.decode(encoding, "replace").removeprefix("\ufeff") if encoding else ""


def read_text(file: File) -> str:
    with file.open() as stream:
        data = stream.read(_MAX_BYTES + 1)
    limits.check(file.name, "bytes in a table or a description", len(data), _MAX_BYTES)
    match = _match(data)
    if match is None or "\0" in str(match)[:100]:
        raise DataError(f"{file.name} is not text. Save it as UTF-8.")
    return str(match)


@contextlib.contextmanager
def read_json(file: File) -> Iterator[Any]:
    """Yields the document.

    If the `with` block finds a key or value wrong, that is reported as damage.
    """
    try:
        yield json.loads(read_text(file))
    except WRONG_JSON as e:
        raise damaged(file.name, f"is cut short or is not the JSON expected ({e!r:.80})") from e


def delimiter_of(lines: Sequence[str]) -> str | None:
    """Returns the mark that is on most of the lines, outside quotes, or None if there is none.

    Of several, it is the one that ends the first cell. Later ones may be in a list of labels.

    >>> delimiter_of(["a.png,cat;dog"]), delimiter_of(["0,5;" * 9]), delimiter_of(["1 2"])
    (',', ';', None)
    """
    lines = [re.sub(r'"[^"]*"', "", line) for line in lines]
    marks = [mark for mark in MARKS if 2 * sum(mark in line for line in lines) > len(lines)]
    if len(marks) < 2:
        return marks[0] if marks else None
    if "," in marks and _DECIMAL_COMMAS.match(lines[-1]):
        marks.remove(",")
    firsts = [re.search(f"[{''.join(marks)}]", line) for line in lines[-_LINES_COMPARED:]]
    ends = [match[0] for match in firsts if match]
    return max(marks, key=ends.count)


def delimited_rows(name: str, lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Yields the cells of each row. This is the one CSV parser."""
    try:
        for cells in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
            yield [cell.strip(" \t\xa0") for cell in cells]
    except csv.Error as error:
        raise DataError(f"{name} is not a table ({error}). Check its quotation marks.") from error


def with_decimal_point(cell: str) -> str:
    """Returns a cell that a spreadsheet has saved with a decimal comma, with a point."""
    return re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", cell) if "," in cell else cell
