"""A small table of text as rows of cells: CSV however it was saved, a plain list, or JSON."""

import csv
import io
import json
import re
import unicodedata
from typing import Any

from jaxdata._errors import WRONG_JSON, DataError
from jaxdata._files import limits
from jaxdata._files.file import File
from jaxdata._formats import pictures

Row = list[str]

_MAX_BYTES = 512 << 20
_FILE_FIRST = re.compile(rf"(?i)(.*?(?:{'|'.join(map(re.escape, pictures.SUFFIXES))})) +(.*)")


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
    # The delimiter is on most lines, outside quotes. A comma may also stand in a class's name.
    lines = [re.sub(r'"[^"]*"', "", line) for line in text[: 1 << 16].splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith("sep=")]
    marks = [mark for mark in "\t;|, " if 2 * sum(mark in line for line in lines) > len(lines)]
    # Of those, the one that ends the first cell: later ones may part a list of labels.
    firsts = [re.search(f"[{''.join(marks).strip(' ')}\t]", line) for line in lines[-20:]]
    ends = [match[0] for match in firsts if match]
    delimiter = max(marks, key=ends.count, default=",")
    if delimiter == " " or (" " in marks and _is_file_then_label(lines[-1], delimiter)):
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
    """As in `a.png tench, Tinca tinca`, where the comma is part of the label."""
    match = _FILE_FIRST.fullmatch(line)
    return bool(match and delimiter not in match[1] and not match[2].startswith(delimiter))


def _spaced_rows(text: str) -> list[Row]:
    """Spaces part the cells, but may also stand in a file's name and in the last cell."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    first = lines[0].split()
    has_header = not _FILE_FIRST.fullmatch(lines[0]) and all(
        re.match(r"[^\W\d]+$", t) for t in first
    )
    has_header = has_header and bool(
        re.search(r"(?i)\b(label|class|split|file|image|path)", lines[0])
    )
    splits = max(1, len(first) - 1) if has_header else 1
    rows = []
    for line in lines:
        match = _FILE_FIRST.fullmatch(line)
        cells = [match[1], *match[2].split(None, splits - 1)] if match else line.split(None, splits)
        rows.append([cell.strip('"') for cell in cells])
    return rows


def _json_rows(text: str) -> list[Row]:
    try:
        try:
            records = json.loads(text)
        except json.JSONDecodeError:
            records = [json.loads(line) for line in text.split("\n") if line.strip()]
        if (
            isinstance(records, dict)
            and len(records) == 1
            and isinstance(records.get("labels"), list)
        ):
            records = [
                {"file": file, "label": label} for file, label in records["labels"]
            ]  # EDM's.
        elif isinstance(records, dict):
            records = [records] if "file_name" in records else list(map(list, records.items()))
        if not isinstance(records[0], dict):
            return [
                [_text(v) for v in (row if isinstance(row, list) else [row])] for row in records
            ]
        header = list({key: None for record in records for key in record})
        return [header, *([_text(record.get(key)) for key in header] for record in records)]
    except WRONG_JSON:
        return []


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(int(value))
    return "" if value is None else unicodedata.normalize("NFC", str(value)).strip()
