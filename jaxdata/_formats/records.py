"""CIFAR's binary layout: records of label bytes and planar pixels, with no header."""

import contextlib
import math
import os
from collections.abc import Iterator, Sequence

import numpy as np

from jaxdata._files.file import File, damaged
from jaxdata._formats.arrays import Array, Block, Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.channels import channels_last


class CifarRecords(Format):
    name = "cifar_binary"
    suffix = r" bin$"

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        name = files[0].name
        height, width, channels = options.raw_shape or (32, 32, 3)
        with files[0].open(seekable=True) as stream:
            size = stream.seek(0, os.SEEK_END)
            pixels = math.prod((height, width, channels))
            two = size % (pixels + 1) and not size % (pixels + 2)
            labels = options.hints.label_bytes or (("coarse_label", "label") if two else ("label",))
            record = len(labels) + pixels
            rows, rest = divmod(size, record)
            if rest:
                raise damaged(
                    name,
                    f"is cut short or is another dataset's: it holds {rows:,} records of {record} "
                    f"bytes and {rest:,} bytes more",
                )

            def block(records: np.ndarray) -> Block:
                planes = records[:, len(labels) :].reshape(-1, channels, height, width)
                fields = {field: records[:, at] for at, field in enumerate(labels)}
                return {"image": channels_last(planes)} | fields

            stream.seek(0)
            records = Array.streamed(name, stream, (rows, record), np.dtype(np.uint8))
            yield Table(name, rows, (height, width, channels), map(block, records.pieces))
