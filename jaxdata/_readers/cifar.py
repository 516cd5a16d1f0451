"""CIFAR's binary edition: records of label bytes and 3072 planar pixels, with no header."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

from jaxdata._readers.arrays import Array, Block, Table, channels_last
from jaxdata._readers.files import File, damaged


@contextlib.contextmanager
def open_records(file: File, labels: tuple[str, ...]) -> Iterator[Table]:
    """`labels` names the bytes that start each record."""
    width = len(labels) + 3072

    def block(records: np.ndarray) -> Block:
        image = channels_last(records[:, len(labels) :].reshape(-1, 3, 32, 32))
        return {"image": image} | {field: records[:, at] for at, field in enumerate(labels)}

    with file.open(seekable=True) as stream:
        rows, rest = divmod(stream.seek(0, os.SEEK_END), width)
        if rest:
            raise damaged(
                file.name,
                f"is cut short or is another dataset's: it holds {rows:,} records of {width} "
                f"bytes and {rest:,} bytes more",
            )
        stream.seek(0)
        records = Array.streamed(file.name, stream, (rows, width), np.dtype(np.uint8))
        yield Table(file.name, rows, (32, 32, 3), map(block, records.pieces))
