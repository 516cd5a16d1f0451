"""A table's further columns, as they travel in blocks beside the images."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._files import limits
from jaxdata._formats import values
from jaxdata._formats.arrays import ASIDE, FILE_COLUMN, FURTHER
from jaxdata._formats.table import Column
from jaxdata._roles import titles
from jaxdata._roles.roles import Roles
from jaxdata._store.columns import field_name, narrowed
from jaxdata._store.manifest import FIELD

_NAMES_OF_A_DICT = ("labels", "target")  # A dict's keys remain the names of its fields.


class Cursor:
    """Takes rows, in rising order, from an array that comes in pieces."""

    def __init__(self, pieces: Iterable[np.ndarray]) -> None:
        self._pieces = iter(pieces)
        self._piece = np.zeros(0)
        self._start = 0

    def take(self, rows: np.ndarray) -> np.ndarray:
        taken = []
        while len(rows):
            stop = self._start + len(self._piece)
            count = int(np.searchsorted(rows, stop))
            if count:
                taken.append(self._piece[rows[:count] - self._start])
            else:
                self._start, self._piece = stop, next(self._pieces)
            rows = rows[count:]
        return taken[0] if len(taken) == 1 else np.concatenate(taken)

    def finish(self) -> None:
        """Reads to the end, which is where a file's checksum is verified."""
        for _ in self._pieces:
            pass


def only(pieces: Iterable[np.ndarray], kept: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yields the rows numbered in `kept`, or all."""
    start = 0
    for piece in pieces:
        stop = start + len(piece)
        if kept is None:
            yield piece
        else:
            first, last = np.searchsorted(kept, [start, stop])
            yield piece[kept[first:last] - start]
        start = stop


def further_entries(
    roles: Roles, kept: np.ndarray | None, label_fields: Collection[str], is_of_catalog: bool
) -> dict[str, Cursor]:
    """Returns each further column's rows, by its key in a block.

    A catalog dataset has the same fields in every edition, so it keeps only its files' paths.
    """
    entries: dict[str, Cursor] = {}
    taken = {"image", *label_fields}
    for column in roles.kept_columns:
        is_path = column.title == FILE_COLUMN and column.is_field
        if is_of_catalog and not is_path:
            continue
        key, pieces = _entry(column, taken, roles)
        while _title_in(key) in map(_title_in, entries):
            key += "_"
        entries[key] = Cursor(only(pieces, kept))
    return entries


def _title_in(key: str) -> str:
    return key.removeprefix(FURTHER).removeprefix(ASIDE)


def _entry(
    column: Column, taken: Collection[str], roles: Roles
) -> tuple[str, Iterable[np.ndarray]]:
    title = column.title
    name = field_name(title)
    is_reserved = name in taken or name in titles.RESERVED or not FIELD.fullmatch(name)
    if column.is_field and name in _NAMES_OF_A_DICT:
        is_reserved = name in taken
    if column.pictures:
        return ASIDE + title, column.pieces()
    if column.row_shape and not column.read_values:  # A large array, which is not read whole.
        return name + "_" * is_reserved, (_as_field(column, piece) for piece in column.pieces())
    array = column.values
    if array.ndim > 1 or column.is_field:
        numbers = narrowed(array) if array[:1].nbytes <= limits.ROW_BYTES else None
        if numbers is not None and (
            array.ndim > 1 or not (is_reserved or titles.is_made_up(title))
        ):
            return name + "_" * is_reserved, [numbers]
        return ASIDE + title, [array if array.ndim == 1 else values.objects(list(array))]
    is_aside = is_reserved or titles.is_made_up(title) or column not in roles.further
    return (ASIDE if is_aside else FURTHER) + title, [array]


def _as_field(column: Column, piece: np.ndarray) -> np.ndarray:
    limits.check(column.name, "bytes in a row", piece[:1].nbytes, limits.ROW_BYTES)
    limits.check(column.name, "axes", piece.ndim, limits.FIELD_RANK)
    numbers = narrowed(piece)
    if numbers is None:
        raise DataError(
            f"{column.name} holds numbers that do not fit 32 bits, or none at all. Rescale or "
            "remove it."
        )
    return numbers
