"""Pickles: a dict of named arrays, a pair of images and labels, or such a pair for each split."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from jaxdata._base.errors import DataError, MissingError
from jaxdata._files import naming
from jaxdata._files.file import File, damaged
from jaxdata._files.scan import Entry
from jaxdata._formats import columns, unpickle
from jaxdata._formats.arrays import Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.keyed import keyed_table

_SPLITS = {1: ("train",), 2: ("train", "test"), 3: ("train", "val", "test")}  # By how many pairs.


class Pickle(Format):
    name = "pickle"
    magic = rb"\x80[\x02-\x05][\x95}c(\]]"
    suffix = r" (pkl|pickle)$"
    hint = rb"\(dp\d|\}q[\0\1]"  # A dict, under protocol 0 or 1.

    def splits_in(self, entry: Entry) -> tuple[str, ...]:
        # Which of them there are is known only once the whole file is loaded.
        starts_with_an_array = re.match(rb"(?s)\x80.(\x95.{8})?[^}]{1,9}numpy", entry.head())
        return _SPLITS[3] if starts_with_an_array and not naming.split_in(entry.base) else ()

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        name = files[0].name
        content = unpickle.read_pickle(files[0])
        if isinstance(content, dict):
            keys = [key for key in content if columns.LABEL.fullmatch(key.lower())]
            keys.append(options.hints.label_column)
            arrays = {
                key: functools.partial(unpickle.as_array, f"{name}[{key!r}]", value)
                for key, value in content.items()
                if key in keys or not _is_text(value)
            }
        else:
            images, labels = (unpickle.as_array(name, each) for each in _pair(name, content, part))
            arrays = {"images": lambda: images, "labels": lambda: labels}  # type: ignore[dict-item]
        yield keyed_table(name, arrays, options)


def _is_text(value: Any) -> bool:
    first = value[0] if isinstance(value, list) and value else value
    return isinstance(first, str | bytes | None)


def _pair(name: str, content: Any, part: Part) -> list[Any]:
    def is_pair(value: Any) -> bool:
        return isinstance(value, list) and len(value) == 2 and not isinstance(value[0], list)

    pairs = [content] if is_pair(content) else content
    if not (isinstance(pairs, list) and len(pairs) in _SPLITS and all(map(is_pair, pairs))):
        raise DataError(
            f"{name} holds no dict of arrays, and no pairs of images and labels. If they are in "
            "two files, load both, and pass their arrays to jaxdata.create."
        )
    if part.split is None and len(pairs) > 1:
        raise damaged(name, f"holds {len(pairs)} splits, though its name is that of one")
    split = part.split or "train"
    if split not in _SPLITS[len(pairs)]:
        raise MissingError(f"{name} holds no {split} split. Add its file.")
    return list(pairs[_SPLITS[len(pairs)].index(split)])
