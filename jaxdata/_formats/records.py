"""CIFAR's binary layout: records of label bytes and planar pixels, with no header."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator, Sequence

import numpy as np

from jaxdata._files.file import File, damaged
from jaxdata._formats.arrays import Array, whole
from jaxdata._formats.base import Format, Part, RecordLayout
from jaxdata._formats.table import Column, Habits, Table
from jaxdata._pictures.channels import channels_last


class CifarRecords(Format):
    name = "cifar_binary"
    suffix = r" bin$"
    has_titles = False

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, layout: RecordLayout) -> Iterator[Table]:
        name = files[0].name
        height, width, channels = shape = layout.image_shape or (32, 32, 3)
        pixels = math.prod(shape)
        with files[0].open(seekable=True) as stream:
            size = stream.seek(0, os.SEEK_END)
            has_two = size % (pixels + 1) and not size % (pixels + 2)
            titles = layout.label_bytes or (("coarse_label", "label") if has_two else ("label",))
            record = len(titles) + pixels
            rows, rest = divmod(size, record)
            if rest:
                raise damaged(
                    name,
                    f"is cut short or is another dataset's: it holds {rows:,} records of {record} "
                    f"bytes and {rest:,} bytes more",
                )

            def records() -> Iterator[np.ndarray]:
                stream.seek(0)
                return Array.streamed(name, stream, (rows, record), np.dtype(np.uint8)).pieces

            def images() -> Iterator[np.ndarray]:
                for piece in records():
                    planes = piece[:, len(titles) :].reshape(-1, channels, height, width)
                    yield channels_last(planes)

            def byte_at(at: int) -> np.ndarray:
                return whole(name, (piece[:, at].copy() for piece in records()))

            columns = [
                Column.lazy(title, name, rows, functools.partial(byte_at, at))
                for at, title in enumerate(titles)
            ]
            image = Column("image", name, rows, shape, images)
            yield Table(name, [image, *columns], Habits(channels="last"))
