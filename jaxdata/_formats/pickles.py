"""Pickles: a dict of arrays, a pair of images and labels, or one of those for each split."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from jaxdata._base.errors import DataError
from jaxdata._files.file import File
from jaxdata._formats import unpickle
from jaxdata._formats.base import Format, Part, RecordLayout
from jaxdata._formats.table import Column, Table

# As Keras and Theano's tutorials publish them, by how many pairs there are.
_PAIRS = {1: ("",), 2: ("train/", "test/"), 3: ("train/", "val/", "test/")}


class Pickle(Format):
    name = "pickle"
    is_slow_to_open = True
    magic = rb"\x80[\x02-\x05][\x95}c(\]]"
    suffix = r" (pkl|pickle)$"
    hint = rb"\(dp\d|\}q[\0\1]"  # A dict, under protocol 0 or 1.

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, layout: RecordLayout) -> Iterator[Table]:
        name = files[0].name
        content = unpickle.read_pickle(files[0])
        titled = _entries(content) if isinstance(content, dict) else _pairs(name, content)
        yield Table(name, [_column(title, f"{name}[{title!r}]", each) for title, each in titled])


def _column(title: str, name: str, value: object) -> Column:
    cells = unpickle.as_cells(value)
    if cells is not None:
        return Column.of_values(title, name, cells)
    return Column.of_array(title, name, functools.partial(unpickle.as_array, name, value))


def _is_pair(value: object) -> bool:
    if not (isinstance(value, list) and len(value) == 2):
        return False
    images = unpickle.numeric(value[0])
    return images is not None and images.ndim > 1 and unpickle.rank_of(value[1]) <= 2


def _entries(content: dict[str, object]) -> Iterator[tuple[str, object]]:
    for key, value in content.items():
        if isinstance(value, dict):
            yield from ((f"{key}/{inner}", each) for inner, each in value.items())
        elif isinstance(value, list) and _is_pair(value) and unpickle.rank_of(value[1]) == 1:
            yield from zip((f"{key}/image", f"{key}/label"), value, strict=True)
        else:
            yield key, value


def _pairs(name: str, content: object) -> Iterator[tuple[str, object]]:
    pairs = [content] if _is_pair(content) else content
    if not (isinstance(pairs, list) and len(pairs) in _PAIRS and all(map(_is_pair, pairs))):
        raise DataError(
            f"{name} holds no dict of arrays, and no pairs of images and labels. If they are in "
            "two files, load both, and pass their arrays to jaxdata.create."
        )
    for prefix, pair in zip(_PAIRS[len(pairs)], pairs, strict=True):
        yield from zip((f"{prefix}image", f"{prefix}label"), pair, strict=True)
