"""STL-10's binary layout: a file of column-major pixels and one of label bytes, with no header."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator

import numpy as np

from jaxdata._files.file import File, damaged
from jaxdata._formats.arrays import Array
from jaxdata._formats.base import RecordLayout
from jaxdata._formats.paired import Opener, Paired
from jaxdata._pictures.channels import channels_last


@contextlib.contextmanager
def _open_rows(file: File, row: tuple[int, ...]) -> Iterator[Array]:
    with file.open(seekable=True) as stream:
        rows, rest = divmod(stream.seek(0, os.SEEK_END), math.prod(row))
        if rest:
            raise damaged(
                file.name,
                f"is cut short or is another dataset's: it holds {rows:,} images of "
                f"{math.prod(row):,} bytes and {rest:,} bytes more",
            )
        stream.seek(0)
        yield Array.streamed(file.name, stream, (rows, *row), np.dtype(np.uint8))


@contextlib.contextmanager
def _open_images(file: File, shape: tuple[int, ...]) -> Iterator[Array]:
    with _open_rows(file, shape[::-1]) as array:
        yield array.map(lambda planes: channels_last(planes.swapaxes(2, 3)), shape)


class StlBinary(Paired):
    name = "stl_binary"
    suffix = r"\b[xy] bin$"

    @staticmethod
    def open_array(file: File) -> contextlib.AbstractContextManager[Array]:
        return _open_rows(file, ())

    def first_opener(self, layout: RecordLayout) -> Opener:
        return functools.partial(_open_images, shape=layout.image_shape or (96, 96, 3))
