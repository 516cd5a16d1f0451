"""Plain values, from whatever library or file: as numbers where they are, and else as they are."""

import io
import os
import re
from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from jaxdata._base.errors import DataError
from jaxdata._base.image_types import is_numeric
from jaxdata._pictures import pictures
from jaxdata._pictures.pictures import Picture

NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_INTEGER = re.compile(r"[-+]?\d+")
_CODE = re.compile(r"0\d+")  # As 007, which a number would spell otherwise.
_BOOLEANS = {"true": True, "false": False}
_EXACT_IN_FLOAT32 = 2**24


def objects(values: Sequence[object]) -> np.ndarray:
    """Returns one axis of Python's objects, even if they are lists."""
    return np.fromiter(values, object, len(values))


def as_numpy(value: object) -> np.ndarray:
    """Returns an array or a tensor as NumPy's. PyTorch cannot hand bfloat16 over by itself."""
    tensor = value.detach().cpu() if hasattr(value, "detach") else value
    if str(getattr(tensor, "dtype", "")) == "torch.bfloat16":
        return np.asarray(tensor.float()).astype("bfloat16")  # type: ignore[union-attr]
    return np.asarray(tensor)


def plain(value: object) -> object:
    """Returns a number, text, bytes, None, or a list or dict of those."""
    if isinstance(value, np.generic) or hasattr(value, "__array__"):
        array = as_numpy(value)
        value = (array.astype(np.float32) if array.dtype == "bfloat16" else array).tolist()
    if isinstance(value, bytes):
        return value.decode() if _is_text(value) else value
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # Those are pandas'.
        return None
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, int | float | str) else str(value)


def typed(values: Sequence[object]) -> np.ndarray:
    """Returns numbers, or arrays of one shape, as a numeric array. Gaps among numbers are NaN.

    >>> typed([1, None]), typed([[1], [2]]).shape, typed(["a", float("nan")])
    (array([ 1., nan]), (2, 1), array(['a', None], dtype=object))
    """
    kinds = set(map(type, values))
    if kinds == {str}:
        return objects(values)
    if kinds <= {int, float, bool} or not kinds & {str, bytes, dict, type(None)}:
        array = _numeric(values)
        if array is not None:
            return array
    cells = [None if _is_nan(cell := plain(value)) else cell for value in values]
    numbers = [cell for cell in cells if cell is not None]
    if numbers and all(map(_fits_a_float, numbers)):
        return np.array(cells, np.float64)
    return objects(cells)


def _numeric(values: Sequence[object]) -> np.ndarray | None:
    is_of_tensors = len(values) and hasattr(values[0], "detach")
    try:
        array = np.array([as_numpy(each) for each in values] if is_of_tensors else values)
    except (ValueError, TypeError):  # They differ in shape.
        return None
    return array if is_numeric(array.dtype) else None


def _is_nan(cell: object) -> bool:
    return isinstance(cell, float) and cell != cell


def _fits_a_float(cell: object) -> bool:
    return isinstance(cell, float) or (isinstance(cell, int) and abs(cell) <= _EXACT_IN_FLOAT32)


def parsed(texts: Sequence[str]) -> np.ndarray:
    """Returns a column of text as numbers or truth values, if all its cells are. Empty is None.

    >>> parsed(["1", "2"]), parsed(["True", "false"]), parsed(["007", ""])
    (array([1, 2]), array([ True, False]), array(['007', None], dtype=object))
    """
    distinct = set(texts) - {""}
    meanings: dict[str, object] = {text: text for text in distinct}
    if all(text.lower() in _BOOLEANS for text in distinct):
        meanings = {text: _BOOLEANS[text.lower()] for text in distinct}
    elif all(_is_number(text) for text in distinct):
        meanings = {text: (int if _INTEGER.fullmatch(text) else float)(text) for text in distinct}
    return typed([meanings.get(text) for text in texts])


def _is_number(text: str) -> bool:
    return len(text) < 40 and bool(NUMBER.fullmatch(text)) and not _CODE.fullmatch(text)


def _is_text(data: bytes) -> bool:
    return b"\0" not in data and data.decode("utf-8", "ignore").encode() == data


def holds_image_file(value: object) -> bool:
    """Returns whether a cell is an image file's bytes, alone or as Hugging Face keeps them."""
    if isinstance(value, Mapping):
        return "bytes" in value and value.keys() <= {"bytes", "path"}
    if not isinstance(value, bytes):
        return False
    return bool(re.match(pictures.MAGIC, value, re.DOTALL)) or not _is_text(value)


def picture_in(name: str, value: object) -> Picture:
    if isinstance(value, bytes):
        return Picture.held(name, value)
    content = value.get("bytes") if isinstance(value, Mapping) else value
    if isinstance(content, bytes | Image.Image | np.ndarray):
        return Picture.held(name, content)
    path = value.get("path") if isinstance(value, Mapping) else value
    if path:
        raise DataError(
            f"{name} holds no image bytes, but points to {path!s:.200}: pass the folder of those "
            "images as source=."
        )
    return Picture.absent(name, "has no image: its cell is null")


def undecoded(picture: Picture) -> object:
    """Returns an image as a value that can be stored, or None if the row has none."""
    try:
        content = picture.read()
    except DataError:
        return None
    if not isinstance(content, Image.Image):
        return content
    content.save(file := io.BytesIO(), "TIFF", compression="tiff_adobe_deflate")
    return file.getvalue()
