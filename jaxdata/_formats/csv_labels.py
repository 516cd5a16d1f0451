"""The file of labels that goes with a CSV of pixels, as `y_train.csv` goes with `X_train.csv`."""

import csv
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._files.file import File
from jaxdata._formats import cells, sidecars
from jaxdata._formats.arrays import Block, Table
from jaxdata._formats.columns import LABEL, ROW_NUMBER, WHOLE_NUMBER, plain_title
from jaxdata._formats.delimiters import delimiter_of

_FLAGS = {"0": False, "1": True, "false": False, "true": True}


def labels_in(
    file: File, header: Sequence[str], first_cells: Sequence[str]
) -> Sequence[cells.Cell]:
    """Returns the label of each row of pixels, given their header and each one's first cell."""
    lines = [line for line in sidecars.read_text(file).splitlines() if line.strip(" \t,;")]
    table = csv.reader(lines, delimiter=delimiter_of(lines[:100]) or ",")
    rows = [[cell.strip() for cell in row] for row in table]
    titles = rows.pop(0) if rows and _is_header(rows[0], bool(header)) else []
    if len(rows) != len(first_cells):
        raise DataError(
            f"{file.name} has {len(rows):,} labels for the {len(first_cells):,} images next to it. "
            "Check that the files belong together, and that both or neither have a header."
        )
    widths = set(map(len, rows))
    if widths == {1}:
        return [label for (label,) in rows]
    if widths == {2} and header and ROW_NUMBER.fullmatch(plain_title(header[0])):
        by_id = {row[0]: row[1] for row in rows}
        if [row[0] for row in rows] == first_cells:
            return [label for _, label in rows]
        if len(by_id) == len(rows) and by_id.keys() == set(first_cells):
            return [by_id[key] for key in first_cells]
    elif len(widths) == 1 and all(map(_are_flags, rows)):
        names = titles or list(map(str, range(len(rows[0]))))
        return [tuple(itertools.compress(names, map(_flag, row))) for row in rows]
    raise DataError(
        f"{file.name} does not label the images next to it. Each line needs a label, the id that "
        "an image's row has and a label, or a 0 or 1 for each class. To store no labels, pass "
        "label_column='none' (--label_column)."
    )


def _flag(cell: str) -> bool | None:
    return _FLAGS.get(re.sub(r"\.0*(e\+00)?$", "", cell.lower()))


def _are_flags(row: Sequence[str]) -> bool:
    return None not in map(_flag, row)


def _is_header(row: Sequence[str], pixels_have_one: bool) -> bool:
    if len(row) > 2:
        return not _are_flags(row)
    title = plain_title(row[-1])
    may_be_title = title == "0" or not WHOLE_NUMBER.fullmatch(title)  # pandas calls a column 0.
    return (pixels_have_one and may_be_title) or bool(LABEL.fullmatch(title))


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
