"""Torch7: a table of `data` and `labels`, or such a table for each split."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence

from jaxdata._base.errors import DataError, MissingError
from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats import t7
from jaxdata._formats.arrays import Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.keyed import keyed_table, label_keys

_KEYS = {"train": ("train",), "test": ("test", "val")}


class Torch7(Format):
    name = "torch7"
    magic = rb"(?:\x03\0\0\0\x01\0\0\0.\0\0\0[\x01\x02]\0\0\0|3\n1\n\d+\n)"  # A table comes first.
    suffix = r" t 7$"

    def splits_in(self, entry: Entry) -> tuple[str, ...]:
        nested = re.search(rb"[\0\n](train|val|test)(\x03\0\0\0|\n3\n)", entry.head())
        return tuple(_KEYS) if nested else ()

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        name = files[0].name
        with t7.open_t7(files[0]) as content:
            if part.split and isinstance(content, dict):
                content = next((content[key] for key in _KEYS[part.split] if key in content), None)
            if not isinstance(content, dict):
                raise (MissingError if part.split else DataError)(
                    f"{name} is not a dataset: it holds no table of `data` and `labels` for the "
                    f"{part.split or 'wanted'} split. Check that it is the right file."
                )
            tensors = {
                str(key): each for key, each in content.items() if isinstance(each, t7.Tensor)
            }
            rank = len(tensors["data"].shape) if "data" in tensors else 0
            if rank == 2:  # An image in each column.
                tensors["data"] = tensors["data"].transposed()
            if rank == 4 and options.hints.planar:
                raise DataError(
                    f"{name} is not in the published layout, so its labels may count from 0 or "
                    "from 1. Store it with jaxdata.create(..., label_base=...)."
                )
            if rank == 4:
                hints = dataclasses.replace(
                    options.hints, channels=options.hints.channels or "first"
                )
                options = dataclasses.replace(options, hints=hints)
            arrays = {
                key: functools.partial(tensor.array, f"{name}[{key!r}]")
                for key, tensor in tensors.items()
            }
            yield dataclasses.replace(
                keyed_table(name, arrays, options),
                base_in_doubt=bool(label_keys(name, arrays, options.hints)),
            )
