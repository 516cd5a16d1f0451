"""Turns image files, wherever they are kept, into blocks of rows: PNG, JPEG and the like."""

import collections
import contextlib
import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._files import limits
from jaxdata._files.file import File
from jaxdata._formats import decoding, rasters
from jaxdata._formats.arrays import Block, Shape, block_rows
from jaxdata._formats.base import Hints, Options
from jaxdata._formats.decoding import Outcome, Span, Target

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".pbm", ".pgm", ".pnm",
            ".ppm", ".tif", ".tiff", ".webp", ".avif", ".jp2")  # fmt: skip
_ABOVE_FOUR = rb"(?:[5-9]|\d\d+)"
ONE_IMAGE_NPY = rb"\x93NUMPY.{0,80}'shape': \(%b, %b, [34]\)" % (_ABOVE_FOUR, _ABOVE_FOUR)
MAGIC = b"|".join([
    rb"\x89PNG\r\n", rb"\xff\xd8\xff[\xc0-\xfe]", rb"GIF8[79]a", rb"BM.{4}\0{4}",
    rasters.TIFF_MAGIC, rb"RIFF.{4}WEBP", rb"P[1-6]\s+(?:#.*?\n)*\d+\s+\d+\s", rb".{4}ftypavif",
    rb"\0{3}\x0cjP  ", ONE_IMAGE_NPY,
])  # fmt: skip
_TASK_BYTES, _TASK_ROWS = 1 << 20, 256  # A worker's task ends at either.
_TRIED_FIRST = 8  # Images, to find one that is not broken.


class Encoded(NamedTuple):
    """An image file, and its row's other fields."""

    name: str  # For messages.
    read: Callable[[], bytes]
    fields: Mapping[str, Any]
    span: Span | None = None  # Where a worker can read it for itself.

    @classmethod
    def held(cls, name: str, data: bytes, **fields: Any) -> Self:
        return cls(name, lambda: data, fields)

    @classmethod
    def absent(cls, name: str, cause: str) -> Self:
        """Returns a row without an image. It counts as broken."""

        def read() -> bytes:
            raise DataError(f"{name} {cause}")

        return cls(name, read, {})

    @classmethod
    def of(cls, file: File, **fields: Any) -> Self:
        span = file.span if file.size <= limits.IMAGE_FILE_BYTES else None
        return cls(file.name, functools.partial(_read, file), fields, span)


def _read(file: File) -> bytes:
    limits.check(file.name, "bytes in an image file", file.size, limits.IMAGE_FILE_BYTES)
    with file.open() as stream:
        return stream.read(limits.IMAGE_FILE_BYTES)


def _are_rasters(images: Iterable[Encoded], hints: Hints) -> tuple[bool, Iterator[Encoded]]:
    """Returns whether the images keep their own values, as the first does; and the images."""
    images = iter(images)
    seen = []
    is_scaled = hints.image_dtype == "uint8" or hints.fit or hints.max_value
    for each in () if is_scaled else itertools.islice(images, _TRIED_FIRST):
        seen.append(each)
        with contextlib.suppress(DataError):  # It is reported with the other broken ones.
            is_raster = rasters.is_raster(each.name, each.read(), hints.channels)
            return is_raster, itertools.chain(seen, images)
    return False, itertools.chain(seen, images)


def _raster_shape(images: Iterable[Encoded], hints: Hints) -> Shape:
    faults = []
    for each in itertools.islice(images, _TRIED_FIRST):
        try:
            return rasters.read_raster(each.name, each.read(), hints.channels).shape
        except DataError as fault:
            faults.append(fault)
    raise faults[-1]


def _raster_blocks(images: Iterable[Encoded], shape: Shape, options: Options) -> Iterator[Block]:
    def rows() -> Iterator[tuple[np.ndarray, Mapping[str, Any]]]:
        first = None
        for each in images:
            try:
                values = rasters.read_raster(each.name, each.read(), options.hints.channels)
            except DataError as fault:
                options.report.broken.append(str(fault))
                continue
            first = first or values.dtype.name
            if (values.shape, values.dtype.name) != (shape, first):
                raise DataError(
                    f"{each.name} holds {values.dtype.name} of shape {values.shape}, and the first "
                    f"image {first} of shape {shape}. All must be alike. To resize them to 8-bit "
                    "RGB, give create size=64 (--size 64), with max_value= if they have 16 bits."
                )
            yield values, each.fields

    return _in_blocks(rows(), shape)


def _in_blocks(rows: Iterator[tuple[Any, Mapping[str, Any]]], shape: Shape) -> Iterator[Block]:
    while block := list(itertools.islice(rows, min(1024, block_rows(math.prod(shape))))):
        yield {"image": np.stack([pixels for pixels, _ in block]).reshape(-1, *shape)} | {
            field: np.array([fields[field] for _, fields in block]) for field in block[0][1]
        }


def common_shape(images: Iterable[Encoded], hints: Hints) -> Shape:
    """[H, W, C] of the first of these. For 8-bit images, C is 1 only if all are grey."""
    are_rasters, images = _are_rasters(images, hints)
    if are_rasters:
        return _raster_shape(images, hints)
    first = ""
    size = None
    channels = 1
    for each in images:
        with (
            contextlib.suppress(DataError, decoding.Fault),
            warnings.catch_warnings(action="ignore"),
            decoding.opened(rasters.as_image_file(each.name, each.read())) as image,
        ):
            if hints.upright and not size:
                decoding.turn_upright(image)
            first = first or each.name
            size = size or image.size
            channels = 1 if image.mode in ("1", "L", "LA", "I") or ";16" in image.mode else 3
        if channels == 3:
            break
    if size and math.prod(size) * channels > limits.ROW_BYTES:
        raise DataError(
            f"{first} is past the limit for bytes in an image: {size[1]}×{size[0]}×{channels} "
            f"against {limits.ROW_BYTES:,}. Give create size=64, or --size 64, to resize images."
        )
    return (*(size or (1, 1))[::-1], channels)


def shape_of(images: Iterable[Encoded], options: Options) -> Shape:
    return options.image_shape or common_shape(images, options.hints)


def blocks(images: Iterable[Encoded], shape: Shape, options: Options) -> Iterator[Block]:
    """Yields the rows of those images that can be read, in order. The others go to the report."""
    hints = options.hints
    are_rasters, images = _are_rasters(images, hints)
    if are_rasters:
        yield from _raster_blocks(images, shape, options)
        return
    height, width, channels = shape
    target = Target(
        height,
        width,
        channels,
        hints.fit,
        hints.upright,
        options.advice,
        hints.background,
        hints.max_value,
    )
    yield from _in_blocks(_rows(images, target, options), shape)


def _rows(
    images: Iterable[Encoded], target: Target, options: Options
) -> Iterator[tuple[np.ndarray, Mapping[str, Any]]]:
    for image, (status, result, notes, peak) in _outcomes(images, target, options):
        if status == decoding.BROKEN:
            try:  # Only this process undoes compression, takes .npy files and names a file's fault.
                data = rasters.as_image_file(image.name, image.read())
                status, result, notes, peak = decoding.decode([data], target)[0]
            except DataError as fault:
                options.report.broken.append(str(fault))
                continue
        options.report.brightest = max(options.report.brightest, (peak, image.name))
        for note in notes:
            options.report.note(note, image.name)
        if isinstance(result, bytes):
            yield np.frombuffer(result, np.uint8), image.fields
        elif status == decoding.BROKEN:
            options.report.broken.append(f"{image.name} {result}")
        else:
            raise DataError(f"{image.name} {result}")


def _outcomes(
    images: Iterable[Encoded], target: Target, options: Options
) -> Iterator[tuple[Encoded, Outcome]]:
    """Only a few tasks are ahead at a time, so memory does not grow with the number of files."""
    ahead: collections.deque[Any] = collections.deque()
    for task, files in _tasks(images, min(_TASK_ROWS, block_rows(math.prod(target[:3])))):
        ahead.append((task, options.decoders.submit(files, target)))
        while ahead and (ahead[0][1].done() or len(ahead) > 3 * options.decoders.count):
            task, future = ahead.popleft()
            yield from zip(task, future.result(), strict=True)
    for task, future in ahead:
        yield from zip(task, future.result(), strict=True)


def _tasks(
    images: Iterable[Encoded], most: int
) -> Iterator[tuple[list[Encoded], list[bytes | Span]]]:
    task = []
    files = list[bytes | Span]()
    size = 0
    for image in images:
        try:
            file = image.span or image.read()
        except DataError:
            file = b""  # It counts as broken, and is then read again.
        task.append(image)
        files.append(file)
        size += len(file) if isinstance(file, bytes) else file[2]
        if size >= _TASK_BYTES or len(task) >= most:
            yield task, files
            task = []
            files = []
            size = 0
    if task:
        yield task, files
