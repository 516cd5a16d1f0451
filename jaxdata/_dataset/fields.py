"""Checks the arrays that users give as fields."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdata._base.errors import some
from jaxdata._base.image_types import is_float, is_numeric
from jaxdata._files import limits
from jaxdata._formats.arrays import Block
from jaxdata._formats.channels import has_channels_first, is_one_colour_image
from jaxdata._formats.pixel_types import PixelType, as_levels, own_dtype
from jaxdata._store.manifest import DTYPES, FIELD

_NARROWER = {"i": np.int32, "u": np.uint32, "f": np.float32}


def as_field(name: Any, values: Any) -> np.ndarray:
    """`values` with one row per image, in a type that every JAX backend holds unchanged."""
    if not isinstance(name, str) or not FIELD.fullmatch(name):
        raise ValueError(f"The field name {name!r} must be up to 60 letters, digits, '_' or '-'.")
    if name in ("index", "mask"):
        raise ValueError(
            f"The field name {name!r} is reserved: every batch has it. Rename the field."
        )
    array = _as_rows(name, values)
    if array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    return as_labels(name, array) if name == "label" else _narrowed(name, array)


def _as_rows(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ValueError(
            f"The rows of the field {name!r} differ in shape. Resize or pad them to one."
        ) from error
    if not is_numeric(array.dtype):
        raise TypeError(
            f"The field {name!r} must be numeric; got {array.dtype}. Encode it as numbers."
        )
    if array.ndim > limits.FIELD_RANK:
        raise ValueError(
            f"The field {name!r} has {array.ndim} axes; the limit is {limits.FIELD_RANK}."
        )
    if not array.ndim or 0 in array.shape[1:] or array[:1].nbytes > limits.ROW_BYTES:
        raise ValueError(
            f"The field {name!r} must have one row per image, of 1 to {limits.ROW_BYTES:,} bytes; "
            f"got the shape {array.shape}."
        )
    return array


def checked_arrays(what: str, given: Mapping[str, Any], channels: str | None) -> Block:
    """Returns the fields as they are stored, and the images as [N, H, W, C] in their own type."""
    if "image" not in given:
        raise ValueError(f"{what} needs an 'image' field; it has {some(given) or 'none'}.")
    arrays = {"image": as_images(given["image"], channels)}
    arrays |= {name: as_field(name, each) for name, each in given.items() if name != "image"}
    lengths = {name: len(array) for name, array in arrays.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"{what} has fields that must have as many rows each; got {lengths}.")
    return arrays


class ImageType:
    """Gives the images of one dataset one type: `image_dtype`, or by default the first ones'."""

    def __init__(self, image_dtype: str | None = None) -> None:
        self._pixel_type = PixelType(image_dtype)

    def applied(self, what: str, block: Block, finds_levels: bool = False) -> Block:
        """With `finds_levels`, floats that are 8-bit pixels, or k / 255, count as uint8."""
        images = block["image"]
        if self._pixel_type.dtype is None:
            self._pixel_type.dtype = self._evident(images, finds_levels)
        return block | {"image": self._pixel_type(what, images)}

    @staticmethod
    def _evident(images: np.ndarray, finds_levels: bool) -> str:
        if finds_levels and is_float(images.dtype):
            for scale in (255, 1):
                levels, is_exact = as_levels(images, scale)
                if is_exact.all() and not np.isin(levels, (0, scale)).all():
                    return "uint8"
        dtype = own_dtype(images.dtype)
        if dtype:
            return dtype
        raise TypeError(
            f"image must be uint8, uint16 or floats; got {images.dtype}. Cast it, or pass "
            "image_dtype=."
        )


def as_images(values: Any, channels: str | None) -> np.ndarray:
    """Returns a user's array of images as [N, H, W, C]."""
    array = _as_rows("image", values)
    if array.ndim not in (3, 4):
        advice = " Reshape flat rows first." if array.ndim == 2 else ""
        raise ValueError(
            f"image must be [N, H, W, C] or [N, H, W]; got the shape {array.shape}.{advice}"
        )
    if is_one_colour_image(array.shape):
        raise ValueError(
            f"image has the shape {array.shape}. If that is one colour image, pass image[None]. If "
            f"it is {len(array)} grey images, pass image[..., None]."
        )
    if has_channels_first("image", array.shape, channels):
        return np.moveaxis(array, 1, -1)
    return array if array.ndim == 4 else array[..., None]


def as_labels(name: str, array: np.ndarray) -> np.ndarray:
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(
            f"{name} must be one integer per row to be a label; got the shape {array.shape}. If "
            "its rows are one-hot, pass its argmax(1). Soft labels go in a field of another name."
        )
    if array.dtype.kind == "f" and array.size:
        raise TypeError(
            f"{name} must hold integers to be a label; got {array.dtype}. Cast it if those are "
            "classes' numbers. Regression targets go in a field of another name."
        )
    if array.size and not 0 <= int(array.min()) <= int(array.max()) < limits.CLASSES:
        raise ValueError(
            f"{name} runs from {array.min()} to {array.max()}, but labels count from 0 and stay "
            f"below {limits.CLASSES:,}. Renumber the classes, or use another field name."
        )
    return array.reshape(-1).astype(np.int32)


def class_count(values: np.ndarray) -> int:
    """Returns how many classes a field has, not counting values that could not be labels."""
    return int(values.max(initial=0, where=values < np.int32(limits.CLASSES))) + 1


def _narrowed(name: str, array: np.ndarray) -> np.ndarray:
    if array.dtype.name in DTYPES:
        return array.astype(array.dtype.name, copy=False)
    with np.errstate(over="ignore"):
        narrow = array.astype(_NARROWER[array.dtype.kind])
    lost = np.isfinite(array) & ~np.isfinite(narrow) if array.dtype.kind == "f" else narrow != array
    if lost.any():
        raise ValueError(
            f"The field {name!r} holds {array[lost][0]}, which does not fit 32 bits "
            f"({narrow.dtype}). Rescale it, or split it into two fields."
        )
    return narrow
