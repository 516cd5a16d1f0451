"""The file of labels that goes with a CSV of pixels, as `y_train.csv` goes with `X_train.csv`."""

import csv
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._files.file import File
from jaxdata._formats import cells, sidecars
from jaxdata._formats.arrays import Block, Table
from jaxdata._formats.columns import LABEL, ROW_NUMBER, WHOLE_NUMBER, plain_title
from jaxdata._formats.delimiters import delimiter_of


def labels_in(file: File, header: Sequence[str], first_cells: Sequence[str]) -> list[str]:
    """Returns the label of each row of pixels, given their header and each one's first cell."""
    lines = [line for line in sidecars.read_text(file).splitlines() if line.strip(" \t,;")]
    table = csv.reader(lines, delimiter=delimiter_of(lines[:100]) or ",")
    rows = [[cell.strip() for cell in row] for row in table]
    title = plain_title(rows[0][-1]) if rows else ""
    may_be_title = title == "0" or not WHOLE_NUMBER.fullmatch(title)  # pandas calls a column 0.
    if (header and may_be_title) or LABEL.fullmatch(title):
        rows = rows[1:]
    widths = set(map(len, rows))
    if len(rows) == len(first_cells) and widths == {1}:
        return [label for (label,) in rows]
    has_ids = header and ROW_NUMBER.fullmatch(plain_title(header[0]))
    if len(rows) == len(first_cells) and widths == {2} and has_ids:
        by_id = {row[0]: row[1] for row in rows}
        if [row[0] for row in rows] == first_cells:
            return [label for _, label in rows]
        if len(by_id) == len(rows) and by_id.keys() == set(first_cells):
            return [by_id[key] for key in first_cells]
    raise DataError(
        f"{file.name} has {len(rows):,} rows, which do not label the {len(first_cells):,} images "
        "next to it. It needs a line for each image, with a label alone or with the id that the "
        "image's row has, and a header only if the images have one. To store no labels, pass "
        "label_column='none' (--label_column)."
    )


def with_labels(table: Table, name: str, column: cells.Column) -> Table:
    """Returns a table of pixels with these labels, which come from the file `name`."""

    def blocks() -> Iterator[Block]:
        start = 0
        for block in table.blocks:
            labels = column.values[start : start + len(block["image"])]
            if not np.array_equal(block.get("label", labels), labels):
                raise DataError(
                    f"{table.name} has a column that reads as labels, and {name} has others. "
                    "Title that column `id`, or leave the other file out with ignore= (--ignore)."
                )
            yield block | {"label": labels}
            start += len(labels)

    return dataclasses.replace(table, blocks=blocks(), **column.facts)
