"""A table of file names and labels beside a folder of images, however it was saved."""

import collections
import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

from jaxdata._errors import DataError, some
from jaxdata._files import limits, naming
from jaxdata._files.scan import Entry
from jaxdata._formats import pictures
from jaxdata._formats.columns import LABEL, WHOLE_NUMBER, chosen_column, plain_title

Row = list[str]

_MOST_BYTES = 512 << 20
_FILE_TITLE = re.compile(r"(.*[ _-])?(file|image|img|path|name|id|index|photo|picture)\w*( \w+)?|")
_NO_CLASS = re.compile(r"(text|caption|prompt|description|remark|note|comment|split|usage|url)s?")


class Listing(NamedTuple):
    labels: dict[Entry, str | None]  # In the table's order. All are None if it has no labels.
    missing: list[str]  # What it lists that is not there.
    unread: tuple[str, ...]  # The titles of its other columns.


def may_be_table(entry: Entry) -> bool:
    # Kaggle's sample submission lists the test images under made-up labels.
    text = naming.spaced(entry.base)
    return bool(re.search(r" (csv|tsv|txt)$", text)) and "submission" not in text


def promises_labels(entry: Entry) -> bool:
    return bool(re.search(r"label|annotation|metadata", entry.base.lower()))


def _rows(table: Entry) -> list[Row]:
    with table.file.open() as stream:
        data = stream.read(_MOST_BYTES + 1)
    limits.check(table.name, "bytes in a table of labels", len(data), _MOST_BYTES)
    text = unicodedata.normalize("NFC", data.decode("utf-8-sig", "replace"))
    # The delimiter is on most lines, outside quotes. A comma may also stand in a class's name.
    lines = [re.sub(r'"[^"]*"', "", line) for line in text[: 1 << 16].splitlines() if line.strip()]
    counts = {mark: sum(mark in line for line in lines) for mark in "\t;|, "}
    delimiter = next((mark for mark, count in counts.items() if 2 * count > len(lines)), ",")
    try:
        rows = csv.reader(
            io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True
        )
        return [row for cells in rows if any(row := [cell.strip(" \t\xa0") for cell in cells])]
    except csv.Error:
        return []


def _key(cell: str) -> tuple[str, ...]:
    """A path as spreadsheets leave it alone: they turn the id 007 into 7, or 7.0."""
    *folders, base = re.split(r"[/\\]+", unicodedata.normalize("NFC", cell).casefold())
    base = base.rpartition(".")[0] if base.endswith(pictures.SUFFIXES) else base
    number = WHOLE_NUMBER.fullmatch(base)
    return (
        *(each for each in folders if each not in ("", ".")),
        str(int(number[1])) if number else base,
    )


class _Finder:
    """Finds the image that a cell names: by the end of its path, with or without the suffix."""

    def __init__(self, images: Sequence[Entry]) -> None:
        self._by_base = collections.defaultdict(list)
        for image in images:
            key = _key("/".join(image.parts))
            self._by_base[key[-1]].append((key, image))

    def __call__(self, cell: str) -> list[Entry]:
        key = _key(cell)
        same = self._by_base.get(key[-1], [])
        if len(same) > 1:
            same = [each for each in same if each[0][-len(key) :] == key[-len(each[0]) :]]
        exact = [each for each in same if cell.endswith(each[1].base)]
        return [image for _, image in exact or same]


def _cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def _names_a_file(cell: str) -> bool:
    return cell.lower().endswith(pictures.SUFFIXES)


def read_listing(table: Entry, images: Sequence[Entry], chosen: str | int | None) -> Listing | None:
    """None if the table does not list these images. `chosen` is `label_column`."""
    rows, find = _rows(table), _Finder(images)
    hits = {
        column: len({cell for row in rows if (cell := _cell(row, column)) and find(cell)})
        for column in range(min(64, max(map(len, rows), default=0)))
        if not any(LABEL.fullmatch(plain_title(_cell(row, column))) for row in rows[:5])
    }
    if not any(hits.values()):
        return None
    # Row numbers and labels may pass for ids, so a column of real file names comes first.
    column = max(hits, key=lambda at: (hits[at] and _names_a_file(_cell(rows[-1], at)), hits[at]))
    start = next(
        at
        for at, row in enumerate(rows)
        if find(cell := _cell(row, column)) or _names_a_file(cell) or (cell.isdigit() and row[1:])
    )
    wide = [row for row in rows[:start] if sum(map(bool, row)) >= min(2, len(rows[start]))]
    titled = [row for row in wide if _FILE_TITLE.fullmatch(plain_title(_cell(row, column)))]
    header = (titled or wide or [[]])[-1]
    if header and not titled and _cell(rows[start], column).isdigit():
        return None  # Such as a log, whose epochs are numbered as the images are.
    rows = rows[rows.index(header) + 1 if header else start :]
    label = _label_column(table.name, header, rows, column, chosen)
    listing = Listing(
        {}, [], tuple(t for at, t in enumerate(header) if t and at not in (column, label))
    )
    for row in rows:
        cell, value = _cell(row, column), None if label is None else _cell(row, label)
        if len(found := find(cell)) > 1:
            raise DataError(
                f"{table.name} lists {cell!r}, which could be {some(e.name for e in found)}. Put "
                "the split in the table's name, or the folder in each row."
            )
        if not found:
            listing.missing.append(f"{table.name} lists {cell!r}, and there is no such image")
        elif (
            value == "" or "\ufffd" in (value or "") or listing.labels.get(found[0], value) != value
        ):
            raise DataError(
                f"{table.name} gives {cell!r} no label, two labels, or one that is not UTF-8 text "
                f"({value!r}). Mend that row, and save the table as UTF-8."
            )
        else:
            listing.labels[found[0]] = value
    return listing


def _label_column(
    name: str, header: Row, rows: Sequence[Row], files: int, chosen: str | int | None
) -> int | None:
    count = max(at + 1 for row in (header, *rows) for at, cell in enumerate(row) if cell)
    if chosen is not None:
        return chosen_column(name, header, count, chosen)
    filled = [at for at in range(count) if at != files and any(_cell(row, at) for row in rows)]
    titles = {at: plain_title(_cell(header, at)) for at in filled}
    if titled := [at for at, title in titles.items() if LABEL.fullmatch(title)]:
        return titled[0]
    others = [
        at
        for at, title in titles.items()
        if not (header and (_NO_CLASS.fullmatch(title) or title in ("", "id", "index")))
    ]
    texts = [at for at in others if not WHOLE_NUMBER.fullmatch(_cell(rows[0], at))]
    if len(others) < 2 or (len(texts) == 1 and not header):  # As a class and its box's corners.
        return next(iter(texts or others), None)
    raise DataError(
        f"{name} does not show which of its columns ({some(header or range(count))}) holds the "
        "labels. Call it `label`, or pass its title or position to jaxdata.create as label_column."
    )
