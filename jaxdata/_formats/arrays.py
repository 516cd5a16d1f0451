"""Arrays that are read a few rows at a time, and tables made of them."""

import dataclasses
import math
import tokenize
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib import format as npy

from jaxdata._base.errors import DataError
from jaxdata._base.image_types import is_numeric
from jaxdata._files import limits
from jaxdata._files.file import Stream, damaged, read_exactly

Block = dict[str, np.ndarray]
Shape = tuple[int, ...]

MULTILABEL_FIELD = "labels"  # For a row that may be in several classes: a 0 or a 1 for each.
TARGET_FIELD = "target"  # The field of a label that is a quantity, and no class.
_BLOCK_BYTES = 4 << 20


def block_rows(row_bytes: int) -> int:
    return max(1, _BLOCK_BYTES // max(1, row_bytes))


@dataclasses.dataclass(frozen=True)
class Array:
    """An array whose shape is known and whose rows can be read once, in order."""

    name: str
    shape: Shape
    dtype: np.dtype
    pieces: Iterator[np.ndarray]

    @classmethod
    def held(cls, name: str, array: np.ndarray) -> Self:
        array = np.atleast_1d(array)
        step = block_rows(array[:1].nbytes)
        pieces = (array[start : start + step] for start in range(0, len(array), step))
        return cls(name, array.shape, array.dtype, pieces)

    @classmethod
    def streamed(cls, name: str, stream: Stream, shape: Shape, dtype: np.dtype) -> Self:
        """Returns the rest of `stream`, which must hold exactly this array in C order."""
        limits.check(name, "axes", len(shape), limits.RANK)
        rows = (shape or (1,))[0]
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        limits.check(name, "rows", rows, limits.ROWS)
        spanned = math.prod(size or 1 for size in shape[1:]) * dtype.itemsize
        limits.check(name, "bytes in a row", spanned, limits.WHOLE_BYTES)

        def pieces() -> Iterator[np.ndarray]:
            step = block_rows(row_bytes)
            for start in range(0, rows, step):
                count = min(step, rows - start)
                raw = read_exactly(stream, count * row_bytes, f"{name}, of declared shape {shape},")
                yield np.frombuffer(raw, dtype).reshape(count, *shape[1:])
            # Reading to the end is also what makes gzip and zip verify their checksums.
            if stream.read(1):
                raise damaged(name, f"has more bytes than its declared shape {shape} needs")

        return cls(name, shape, dtype, pieces())

    @classmethod
    def of_npy(cls, name: str, stream: Stream) -> Self:
        """Returns the array in a .npy file.

        It is streamed, where `np.load` would read it all at once.
        """
        try:
            old = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(stream)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
            raise damaged(name, f"has no valid .npy header ({error})") from error
        if dtype == "V2":  # That is how NumPy saves bfloat16.
            dtype = np.dtype("bfloat16")
        is_text = dtype.kind in "US" and dtype.itemsize > 0 and len(shape) == 1  # As labels may be.
        if not (is_numeric(dtype) or is_text) or min(shape, default=0) < 0:
            raise DataError(
                f"{name} holds {dtype} of shape {shape}. Save it as a plain numeric array or, if "
                "it is a label for each image, as text with astype(str)."
            )
        if fortran:
            return cls.held(name, cls.streamed(name, stream, shape[::-1], dtype).read().T)
        return cls.streamed(name, stream, shape, dtype)

    def read(self) -> np.ndarray:
        """Returns the whole array, in native byte order."""
        size = math.prod(size or 1 for size in self.shape) * self.dtype.itemsize
        limits.check(self.name, "bytes loaded at once", size, limits.WHOLE_BYTES)
        dtype = self.dtype.newbyteorder("=")
        data = bytearray()
        for piece in self.pieces:
            data += piece.astype(dtype, copy=False).tobytes()
        return np.frombuffer(data, dtype).reshape(self.shape)

    def map(self, function: Callable[[np.ndarray], np.ndarray], row_shape: Shape) -> "Array":
        shape = (self.shape[0], *row_shape)
        return Array(self.name, shape, self.dtype, map(function, self.pieces))


@dataclasses.dataclass(frozen=True)
class Table:
    """The rows of one file, or of one pair. Pixels and labels are as the file has them."""

    name: str
    rows: int | None  # None where only reading it all would tell.
    image_shape: Shape  # [H, W, C], or one number for rows that are flat.
    blocks: Iterator[Block]
    class_names: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    unread: tuple[str, ...] = ()  # Its other arrays or columns.
    base_in_doubt: bool = False  # Files laid out so are published with labels from 0 and from 1.
    label_type: str | None = None  # "class", "multi" or "float"; None leaves it to the values.
    lists_classes: bool = False  # The file lists `class_names`, as opposed to only using them.
    is_usually_planar: bool = False  # Flat rows in such files are published with channels first.
    may_be_transposed: bool = False  # Flat rows in such files are published in both orders.

    def __post_init__(self) -> None:
        limits.check(self.name, "bytes in an image", math.prod(self.image_shape), limits.ROW_BYTES)
        if 0 in self.image_shape:
            raise damaged(self.name, f"holds empty images of shape {self.image_shape}")

    @property
    def is_flat(self) -> bool:
        return len(self.image_shape) == 1

    def has_shape(self, shape: Sequence[int] | None) -> bool:
        """Returns whether its rows are images of this shape, or are flat and as long."""
        return self.image_shape in (tuple(shape or ()), (math.prod(shape or (0,)),))


def _is_vector(labels: Array) -> bool:
    return sum(size != 1 for size in labels.shape) <= 1


def table_of(images: Array, labels: Mapping[str, Array], **facts: Any) -> Table:
    """Joins [N, H, W, C], [N, H, W] or flat images with a label or a row of them for each."""
    if len(images.shape) not in (2, 3, 4):
        raise DataError(
            f"{images.name} has shape {images.shape}, but images are [N, H, W] or [N, H, W, C]. "
            "Check that it is the images, which come first among arrays without names."
        )
    rows = images.shape[0]
    shape = images.shape[1:] if len(images.shape) == 2 else (*images.shape[1:], 1)[:3]
    for array in labels.values():
        if not _is_vector(array) and len(array.shape) > 2:
            raise DataError(
                f"{array.name} has shape {array.shape}, not one label per image. "
                "Check that it is the label file."
            )
        count = math.prod(array.shape) if _is_vector(array) else array.shape[0]
        if count != rows and array.shape != (rows, count):
            raise DataError(
                f"{images.name} holds {rows:,} images but {array.name} holds {count:,} labels. "
                "Use files that belong together."
            )

    def column(array: Array) -> np.ndarray:
        values = array.read()
        return values.reshape(-1) if values.size == rows else values

    def blocks() -> Iterator[Block]:
        columns = {field: column(array) for field, array in labels.items()}
        start = 0
        for piece in images.pieces:
            stop = start + len(piece)
            fields = {field: each[start:stop] for field, each in columns.items()}
            yield {"image": piece.reshape(-1, *shape)} | fields
            start = stop

    name = " and ".join({array.name: 0 for array in (images, *labels.values())})
    return Table(name, rows, shape, blocks(), **facts)
