"""The columns that cannot be in a batch, such as text: JSON Lines beside a split's arrays."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from jaxdata._base.image_types import is_numeric
from jaxdata._formats import values
from jaxdata._store.manifest import DTYPES, FIELD, StoredColumn

_NARROWER = {"i": np.int32, "u": np.uint32, "f": np.float32}
_PART_BYTES = 16 << 20
_BYTES_KEY = "jaxdata.base64"


def field_name(title: str) -> str:
    """Returns what a batch calls the column with this title.

    >>> field_name("body mass (g)"), field_name("image/height")
    ('body_mass_g', 'image_height')
    """
    return title if FIELD.fullmatch(title) else re.sub(r"[^\w-]+", "_", title).strip("_-")


def narrowed(array: np.ndarray) -> np.ndarray | None:
    """Returns numbers in a type that every JAX backend holds unchanged, or None if none does."""
    if not is_numeric(array.dtype) or 0 in array.shape[1:]:
        return None
    if array.dtype.name in DTYPES:
        return array.astype(array.dtype.name, copy=False)
    with np.errstate(over="ignore"):
        narrow = array.astype(_NARROWER.get(array.dtype.kind, np.float32))
    is_lost = narrow != array if array.dtype.kind in "iu" else np.isfinite(array) & np.isinf(narrow)
    return None if is_lost.any() else narrow


def _to_json(value: object) -> object:
    if isinstance(value, bytes):
        return {_BYTES_KEY: base64.b64encode(value).decode()}
    return values.plain(value)


def _from_json(document: dict[str, str]) -> object:
    return base64.b64decode(document[_BYTES_KEY]) if document.keys() == {_BYTES_KEY} else document


def parse(parts: Iterable[bytes]) -> np.ndarray:
    """Returns the values in a column's files."""
    lists = (b"[" + part.rstrip(b"\n").replace(b"\n", b",") + b"]" for part in parts)
    return as_column([cell for each in lists for cell in json.loads(each, object_hook=_from_json)])


def as_column(cells: Sequence[object]) -> np.ndarray:
    """Returns plain numbers as a numeric array, and anything else as Python's objects."""
    is_plain = set(map(type, cells)) in ({int}, {float}, {bool}, {int, float})
    return values.typed(cells) if is_plain else values.objects(cells)


class ColumnWriter:
    """Gathers one further column. Only all its rows show whether it can be a field.

    Args:
        write: Stores a file, given its number and its content.
    """

    def __init__(self, title: str, may_be_field: bool, write: Callable[[int, bytes], None]) -> None:
        self.title = title
        self.rows = 0
        self._write = write
        self._numbers: list[np.ndarray] | None = [] if may_be_field else None
        self._lines = bytearray()
        self._parts = 0
        self._sha256 = hashlib.sha256()

    def add(self, cells: np.ndarray) -> None:
        self.rows += len(cells)
        is_plain = cells.ndim == 1 and is_numeric(cells.dtype)
        if self._numbers is not None and (is_plain or all(cell is None for cell in cells)):
            self._numbers.append(cells.copy())
            return
        self._give_up_field()
        self._add_lines(cells)

    def pad_to(self, rows: int) -> None:
        """Adds gaps for the rows of a file that lacks the column."""
        if rows > self.rows:
            self.add(np.full(rows - self.rows, None))

    def as_field(self, taken: Collection[str]) -> np.ndarray | None:
        """Returns all its values, if they can be in a batch under a name that is not taken."""
        name = field_name(self.title)
        is_free = FIELD.fullmatch(name) and name.casefold() not in map(str.casefold, taken)
        if not (self._numbers and is_free):
            return None
        numbers = np.concatenate(self._numbers)
        return narrowed(values.typed(numbers.tolist()) if numbers.dtype == object else numbers)

    def finish(self, number: int) -> StoredColumn:
        self._give_up_field()
        if self._lines:
            self._flush()
        return StoredColumn(number, self._parts, self._sha256.hexdigest())

    def _give_up_field(self) -> None:
        pieces, self._numbers = self._numbers or [], None
        for piece in pieces:
            self._add_lines(piece)

    def _add_lines(self, cells: np.ndarray) -> None:
        for cell in cells.tolist():
            self._lines += json.dumps(cell, default=_to_json).encode() + b"\n"
            if len(self._lines) >= _PART_BYTES:
                self._flush()

    def _flush(self) -> None:
        self._sha256.update(self._lines)
        self._write(self._parts, bytes(self._lines))
        self._parts += 1
        self._lines.clear()
