"""Decodes image files of one size: PNG, JPEG and the like."""

import contextlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np
from PIL import ExifTags, Image, ImageOps

from jaxdata._errors import DataError
from jaxdata._files import limits
from jaxdata._formats.arrays import Block, Shape
from jaxdata._formats.base import Report

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".pbm", ".pgm", ".pnm",
            ".ppm", ".tif", ".tiff", ".webp")  # fmt: skip
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")

Encoded = tuple[str, Callable[[], bytes]]  # A name for messages, and what reads the file.


class _Broken(DataError):
    """One image cannot be read, though the others may be sound."""


@contextlib.contextmanager
def _opened(name: str, read: Callable[[], bytes]) -> Iterator[Image.Image]:
    try:
        data = read()
    except DataError as fault:
        raise _Broken(str(fault)) from fault
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            limits.check(name, "pixels in an image", image.width * image.height, limits.ROW_BYTES)
            if image.mode.startswith(("I", "F")):
                raise DataError(f"{name} has more than 8 bits per channel. Save it with 8.")
            yield image
    except Image.UnidentifiedImageError as error:
        raise _Broken(f"{name} is cut short or is not an image") from error
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise _Broken(f"{name} is cut short or is not an image ({error})") from error


def _upright(image: Image.Image) -> Image.Image:
    if image.getexif().get(ExifTags.Base.Orientation, 1) != 1:
        ImageOps.exif_transpose(image, in_place=True)
    return image


def common_shape(images: Iterable[Encoded]) -> Shape:
    """[H, W, C] of the first of these, where C is 1 only if all are grey."""
    size, channels = None, 1
    for each in images:
        with contextlib.suppress(_Broken), _opened(*each) as image:
            size = size or _upright(image).size
            channels = 1 if image.mode in ("1", "L", "LA") else 3
        if channels == 3:
            break
    return (*(size or (1, 1))[::-1], channels)


def _without_alpha(name: str, pixels: np.ndarray, report: Report) -> np.ndarray:
    colour, alpha = pixels[..., :3], pixels[..., 3:]
    if alpha.min() == 255:
        return colour
    if (colour != colour[0, 0]).any():
        report.note("These images' transparency is dropped, leaving the colours under it", name)
        return colour
    report.note(
        "These images are one colour drawn on transparency, so they are laid on white, or on "
        "black if that colour is light",
        name,
    )
    ground, share = 255 * (colour[0, 0].mean() < 128), alpha / 255
    return np.rint(colour * share + ground * (1 - share)).astype(np.uint8)


def _decode(name: str, read: Callable[[], bytes], shape: Shape, report: Report) -> np.ndarray:
    with _opened(name, read) as opened:
        image = _upright(opened)
        if (image.height, image.width) != shape[:2]:
            raise DataError(
                f"{name} is {image.height}×{image.width} pixels (height × width), not "
                f"{shape[0]}×{shape[1]} as the dataset's or its first image's. All must have one "
                "size; resize or remove those that differ."
            )
        if image.mode in ("L", "RGB"):
            pixels = np.asarray(image).reshape(*shape[:2], -1)
        else:
            pixels = _without_alpha(name, np.asarray(image.convert("RGBA")), report)
    if shape[2] == 1 and (pixels != pixels[..., :1]).any():
        raise DataError(
            f"{name} is in colour, but this dataset's images are grey. Check the source."
        )
    return np.broadcast_to(pixels[..., : shape[2]], shape)


def decode_block(
    images: Sequence[Encoded], labels: Mapping[str, np.ndarray], shape: Shape, report: Report
) -> Block:
    """The rows of those images that can be read, upright. The others go to the report."""
    pixels, kept = np.empty((len(images), *shape), np.uint8), np.ones(len(images), bool)
    for row, each in enumerate(images):
        try:
            pixels[row] = _decode(*each, shape, report)
        except _Broken as fault:
            report.broken.append(str(fault))
            kept[row] = False
    return {field: values[kept] for field, values in {"image": pixels, **labels}.items()}
