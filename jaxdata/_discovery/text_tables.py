"""A small table of text as rows of cells: CSV however it was saved, a plain list, or JSON."""

import csv
import io
import json
import re
import unicodedata
from typing import Any

from jaxdata._base.errors import WRONG_JSON, DataError
from jaxdata._files import limits, naming
from jaxdata._files.file import File
from jaxdata._formats import pictures
from jaxdata._formats.delimiters import delimiter_of

Row = list[str]

_MAX_BYTES = 512 << 20
_FILE_FIRST = re.compile(rf"(?i)(.*?(?:{'|'.join(map(re.escape, pictures.SUFFIXES))})) +(.*)")

_HEADER = re.compile(r"(?i)(?=.*\b(label|class|split|file|image|path))([^\W\d]+\s*)++")


def read_rows(file: File) -> list[Row]:
    """Returns the rows that are not empty. JSON's keys become a header."""
    with file.open() as stream:
        data = stream.read(_MAX_BYTES + 1)
    limits.check(file.name, "bytes in a table of labels", len(data), _MAX_BYTES)
    text = unicodedata.normalize("NFC", data.decode("utf-8-sig", "replace"))
    if "\0" in text[:100]:
        raise DataError(f"{file.name} is not UTF-8 text. Save it as that.")
    if re.match(r'\s*(\{\s*"|\[\s*[\[{"])', text):
        return _json_rows(text)
    lines = [line for line in text[: 1 << 16].splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("sep=")]
    has_spaces = 2 * sum(" " in line for line in lines) > len(lines)
    delimiter = delimiter_of(lines) or (" " if has_spaces else ",")
    if delimiter == " " or (has_spaces and _is_file_then_label(lines[-1], delimiter)):
        return _spaced_rows(text)
    try:
        table = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        rows = [[cell.strip(" \t\xa0") for cell in cells] for cells in table]
    except csv.Error:
        return []
    if delimiter == ";":  # As spreadsheets save it where the comma is the decimal mark.
        rows = [[re.sub(r"^(-?\d+),(\d+)$", r"\1.\2", cell) for cell in row] for row in rows]
    return [row for row in rows if any(row)]


def _is_file_then_label(line: str, delimiter: str) -> bool:
    """Returns whether a space ends the file's name, as in `a.png tench, Tinca tinca`."""
    match = _FILE_FIRST.fullmatch(re.sub(r'"[^"]*"', "", line))
    return bool(match and delimiter not in match[1] and not match[2].startswith(delimiter))


def _spaced_rows(text: str) -> list[Row]:
    """Spaces part the cells, but may also stand in a file's name and in the last cell.

    >>> _spaced_rows("a b.png 1 7"), _spaced_rows("a.png sea lion")
    ([['a b.png', '1', '7']], [['a.png', 'sea lion']])
    """
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    lines[1:] = [line for line in lines[1:] if not line.startswith("#") or _starts_with_file(line)]
    rows = list(map(_name_and_rest, lines))
    if _starts_with_file(lines[-1]):
        tails = [row[-1].split() for row in rows if _starts_with_file(row[0])]
    else:
        tails = [row[-1].split() for row in rows if not row[0].startswith("#")]
    if _HEADER.fullmatch(lines[0]):
        cuts = max(0, len(lines[0].split()) - 2)
    else:
        cuts = -1 if _are_columns(tails) else 0
    rows = [[row[0], *"".join(row[1:]).split(None, cuts)] for row in rows]
    if cuts < 0 and len(rows) == len(tails) + 2 and len(rows[1]) == len(tails[0]):
        rows[:2] = [["file", *rows[1]]]  # CelebA's: a count, then the titles of all but the files.
    return [[cell.strip('"') for cell in row] for row in rows]


def _name_and_rest(line: str) -> Row:
    match = _FILE_FIRST.fullmatch(line)
    return list(match.groups()) if match else line.split(None, 1)


def _starts_with_file(text: str) -> bool:
    return bool(_FILE_FIRST.match(text + " "))


def _are_columns(tails: list[Row]) -> bool:
    """Returns whether the words after each file's name are columns, and not one label."""
    return len(set(map(len, tails))) == 1 and any(
        all(re.fullmatch(r"-?[\d.]+", word) or word.lower() in naming.SPLITS for word in column)
        for column in zip(*tails, strict=True)
    )


def _json_rows(text: str) -> list[Row]:
    try:
        try:
            records = json.loads(text)
        except json.JSONDecodeError:
            records = [json.loads(line) for line in text.split("\n") if line.strip()]
        records = _records_in(records) if isinstance(records, dict) else records
        if not isinstance(records[0], dict):
            return [[_text(value) for value in _listed(row)] for row in records]
        header = list({key: None for record in records for key in record})
        return [header, *([_text(record.get(key)) for key in header] for record in records)]
    except WRONG_JSON:
        return []


def _records_in(content: dict[str, Any]) -> list[Any]:
    if list(content) == ["labels"] and isinstance(content["labels"], list):  # EDM's.
        return [{"file": file, "label": label} for file, label in content["labels"]]
    if all(key.lower() in naming.ALL_SPLITS for key in content):
        return [
            row | {"split": split} if isinstance(row, dict) else [*_listed(row), split]
            for split, rows in content.items()
            for row in rows
        ]
    return [content] if "file_name" in content else list(map(list, content.items()))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
