"""Checks the arrays that users give as fields."""

import numpy as np

from jaxdata._base.image_types import is_numeric
from jaxdata._files import limits
from jaxdata._formats.values import as_numpy
from jaxdata._pictures.channels import is_one_colour_image
from jaxdata._store.columns import narrowed
from jaxdata._store.manifest import FIELD


def check_field_name(name: object) -> None:
    if not isinstance(name, str) or not FIELD.fullmatch(name):
        raise ValueError(f"The field name {name!r} must be up to 60 letters, digits, '_' or '-'.")
    if name in ("index", "mask"):
        raise ValueError(
            f"The field name {name!r} is reserved: every batch has it. Rename the field."
        )


def as_field(name: str, values: object) -> np.ndarray:
    """`values` with one row per image, in a type that every JAX backend holds unchanged."""
    check_field_name(name)
    try:
        array = as_numpy(values)
    except ValueError as error:
        raise ValueError(
            f"The rows of the field {name!r} differ in shape. Resize or pad them to one."
        ) from error
    if not is_numeric(array.dtype):
        raise TypeError(
            f"The field {name!r} must be numeric; got {array.dtype}. Encode it as numbers."
        )
    if name == "label":
        return as_labels(name, check_rows(name, array))
    numbers = narrowed(check_rows(name, array))
    if numbers is None:
        raise ValueError(
            f"The field {name!r} holds {array.flat[np.abs(array).argmax()]}, which does not fit 32 "
            "bits. Rescale it, or split it into two fields."
        )
    return numbers


def check_rows(name: str, array: np.ndarray) -> np.ndarray:
    if array.ndim > limits.FIELD_RANK:
        raise ValueError(
            f"The field {name!r} has {array.ndim} axes; the limit is {limits.FIELD_RANK}."
        )
    if not array.ndim or 0 in array.shape[1:] or array[:1].nbytes > limits.ROW_BYTES:
        raise ValueError(
            f"The field {name!r} must have one row per image, of 1 to {limits.ROW_BYTES:,} bytes; "
            f"got the shape {array.shape}."
        )
    if len(array) > limits.ROWS:
        raise ValueError(
            f"The field {name!r} has {len(array):,} rows; the limit is {limits.ROWS:,}."
        )
    return array


def check_is_not_one_image(shape: tuple[int, ...]) -> None:
    if is_one_colour_image(shape):
        raise ValueError(
            f"image has the shape {shape}. If that is one colour image, pass image[None]. If it is "
            f"{shape[0]} grey images, pass image[..., None]."
        )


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
