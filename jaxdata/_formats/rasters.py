"""Image files that 8-bit RGB cannot hold: those of 16 bits or floats, and those with many bands."""

import io
import re
import warnings
from typing import Any

import numpy as np
from PIL import Image, TiffImagePlugin

from jaxdata._base.errors import DataError, needing_extra
from jaxdata._files import limits
from jaxdata._formats import decoding
from jaxdata._formats.arrays import Array
from jaxdata._formats.channels import has_channels_first
from jaxdata._formats.pixel_types import PixelType

TIFF_MAGIC = rb"II[*+]\0|MM\0[*+]"
_NPY_MAGIC = b"\x93NUMPY"
_SIXTEEN_BIT_GREY_PNG = rb"\x89PNG.{20}\x10\0"
_UNSPECIFIED = 0  # What a TIFF calls a band that is neither a colour nor alpha.


def is_raster(name: str, data: bytes, channels: str | None) -> bool:
    if data.startswith(_NPY_MAGIC):
        values = _npy(name, data, channels)
        return values.shape[-1] not in (1, 3, 4) or PixelType(None)(name, values).dtype != np.uint8
    tags = _tiff_tags(name, data)
    if tags:
        bits = np.max(tags.get(TiffImagePlugin.BITSPERSAMPLE, 1))
        extras = np.ravel(tags.get(TiffImagePlugin.EXTRASAMPLES, ()))
        return bits > 8 or _bands(tags) > 4 or _UNSPECIFIED in extras
    return bool(re.match(_SIXTEEN_BIT_GREY_PNG, data, re.DOTALL))


def read_raster(name: str, data: bytes, channels: str | None) -> np.ndarray:
    """Returns a file's values as it holds them, [H, W, C]. `channels` is the user's word."""
    if data.startswith(_NPY_MAGIC):
        return _npy(name, data, channels)
    if _bands(_tiff_tags(name, data)) > 1:
        return _bands_of_tiff(name, data, channels)
    try:
        with warnings.catch_warnings(action="ignore"), decoding.opened(data) as image:
            if getattr(image, "is_animated", False):
                raise decoding.Fault(decoding.BROKEN, decoding.SEVERAL_FRAMES)
            return np.atleast_3d(np.asarray(image))
    except decoding.Fault as fault:
        raise DataError(f"{name} {fault.args[1]}") from fault


def as_image_file(name: str, data: bytes) -> bytes:
    """Returns a file that Pillow can open: one 8-bit image saved with NumPy becomes a TIFF."""
    if not data.startswith(_NPY_MAGIC):
        return data
    pixels = PixelType("uint8")(name, _npy(name, data))
    if pixels.shape[-1] > 4:
        raise DataError(f"{name} has {pixels.shape[-1]} channels, where others have up to 4.")
    file = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels).save(file, "TIFF")
    return file.getvalue()


def _npy(name: str, data: bytes, channels: str | None = None) -> np.ndarray:
    return _one_image(name, Array.of_npy(name, io.BytesIO(data)).read(), channels)


def _one_image(name: str, values: np.ndarray, channels: str | None) -> np.ndarray:
    if values.ndim not in (2, 3) or not values.size:
        raise DataError(f"{name} has shape {values.shape}, which is not that of one image.")
    if has_channels_first(name, (1, *values.shape), channels):
        return np.moveaxis(values, 0, -1)
    return np.atleast_3d(values)


def _tiff_tags(name: str, data: bytes) -> dict[int, Any]:
    """Returns the tags of a TIFF's first page; none for another kind of file."""
    if not re.match(TIFF_MAGIC, data):
        return {}
    try:
        with warnings.catch_warnings(action="ignore"):
            directory = TiffImagePlugin.ImageFileDirectory_v2(data[: 16 if b"+" in data[:4] else 8])
            stream = io.BytesIO(data)
            stream.seek(directory.next)
            directory.load(stream)
            tags = dict(directory)
    except Exception:  # Pillow has no one class for a malformed file.
        tags = {}
    if TiffImagePlugin.IMAGEWIDTH not in tags:
        raise DataError(f"{name} is cut short or is not an image")
    return tags


def _bands(tags: dict[int, Any]) -> int:
    return int(np.max(tags.get(TiffImagePlugin.SAMPLESPERPIXEL, 1)))


def _bands_of_tiff(name: str, data: bytes, channels: str | None) -> np.ndarray:
    """Pillow reads at most four bands, and only 8 bits of each."""
    with needing_extra("tiff", name):
        import tifffile
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as tiff:
            series = tiff.series[0]  # Without the smaller copies that a GeoTIFF may have.
            limits.check(name, "bytes in an image", series.nbytes, limits.ROW_BYTES)
            values = series.asarray()
            axes = series.axes
    except DataError:
        raise
    except Exception as error:  # Nor has tifffile. It may also need imagecodecs, and say so.
        raise DataError(f"{name} is cut short or cannot be decoded ({error})") from error
    return _one_image(name, values, {"SYX": "first", "YXS": "last"}.get(axes, channels))
