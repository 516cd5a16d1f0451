"""Torch7: a table of tensors, or of such tables."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence

from jaxdata._base.errors import DataError
from jaxdata._files.file import File
from jaxdata._formats import t7
from jaxdata._formats.base import Format, Part, RecordLayout
from jaxdata._formats.table import Column, Habits, Table

_HABITS = Habits(labels_may_start_at_one=True, rows_may_be_last=True, channels="first")


def _columns(file: str, content: Mapping[object, object], prefix: str = "") -> Iterator[Column]:
    for key, value in content.items():
        title = f"{prefix}{key}"
        name = f"{file}[{title!r}]"
        if isinstance(value, t7.Tensor) and value.shape:
            # As a rule, a matrix has an example in each column.
            tensor = value.transposed() if len(value.shape) == 2 else value
            yield Column.of_array(title, name, functools.partial(tensor.array, name))
        elif isinstance(value, dict) and not prefix:
            yield from _columns(file, value, f"{title}/")


class Torch7(Format):
    name = "torch7"
    is_slow_to_open = True
    magic = rb"(?:\x03\0\0\0\x01\0\0\0.\0\0\0[\x01\x02]\0\0\0|3\n1\n\d+\n)"  # A table comes first.
    suffix = r" t 7$"

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, layout: RecordLayout) -> Iterator[Table]:
        name = files[0].name
        with t7.open_t7(files[0]) as content:
            if not isinstance(content, dict):
                raise DataError(
                    f"{name} is not a dataset: it holds no table of `data` and `labels`. Check "
                    "that it is the right file."
                )
            if (
                "val" in content and "test" not in content
            ):  # As fb.resnet.torch calls its test split.
                content["test"] = content.pop("val")
            yield Table(name, list(_columns(name, content)), _HABITS)
