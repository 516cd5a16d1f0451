"""Image files of one size: PNG, JPEG and the like."""

import contextlib
import io
from collections.abc import Iterable, Iterator

import numpy as np
from PIL import Image

from jaxdata._errors import DataError
from jaxdata._readers import limits
from jaxdata._readers.arrays import Shape
from jaxdata._readers.files import damaged

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".pbm", ".pgm", ".pnm",
            ".ppm", ".tif", ".tiff", ".webp")  # fmt: skip
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")


@contextlib.contextmanager
def _opened(name: str, data: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as image:
            limits.check(name, "pixels in an image", image.width * image.height, limits.ROW_BYTES)
            if image.mode.startswith(("I", "F")):
                raise DataError(f"{name} has more than 8 bits per channel. Save it with 8.")
            yield image
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise damaged(name, f"is cut short or is not an image ({error})") from error


def common_shape(images: Iterable[tuple[str, bytes]]) -> Shape:
    """[H, W, C] of the first of these (name, bytes), where C is 1 only if all are grey."""
    shape: Shape = (0, 0, 0)
    for name, data in images:
        with _opened(name, data) as image:
            size = shape[:2] if shape[2] else (image.height, image.width)
            shape = (*size, 1 if image.mode in ("1", "L", "LA") else 3)
        if shape[2] == 3:
            break
    return shape


def decode(name: str, data: bytes, shape: Shape) -> np.ndarray:
    """The pixels as uint8 of `shape`. A palette is looked up and alpha is dropped."""
    with _opened(name, data) as image:
        if (image.height, image.width) != shape[:2]:
            raise DataError(
                f"{name} is {image.height}×{image.width} pixels (height × width), not "
                f"{shape[0]}×{shape[1]}. All images must have one size; resize or remove it."
            )
        pixels = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGBA"))
    pixels = pixels.reshape(*shape[:2], -1)[..., :3]
    if shape[2] == 1 and (pixels != pixels[..., :1]).any():
        raise DataError(
            f"{name} is in colour, but this dataset's images are grey. Check the source."
        )
    return np.broadcast_to(pixels[..., : shape[2]], shape)
