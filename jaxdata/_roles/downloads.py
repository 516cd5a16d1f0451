"""The columns in which img2dataset records how each download went. They are no label or split."""

import re

from jaxdata._formats.table import Column, Table
from jaxdata._roles import cells, titles

_OUTCOMES = {"success", "failed_to_download", "failed_to_resize"}
_RECORDED = re.compile(r"status|error_message|exif|(original_)?(width|height)")


def record_in(table: Table) -> list[Column]:
    """Returns those columns, or none if the table is no record of downloads."""
    status = titles.titled(table.columns, "status")
    if status is None or status.row_shape or status.pictures:
        return []
    if not _OUTCOMES.issuperset(map(cells.text_of, status.values.tolist())):
        return []
    return [each for each in table.columns if _RECORDED.fullmatch(titles.leaf(each.title))]
