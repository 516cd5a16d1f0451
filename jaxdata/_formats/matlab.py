"""MATLAB files up to version 7, through SciPy, which loads each variable whole."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import scipy  # Its parts load when first used.

from jaxdata._base.errors import DataError
from jaxdata._files import limits
from jaxdata._files.file import File, Stream, damaged
from jaxdata._formats.arrays import Array, Shape, Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.channels import MAX_EVIDENT_CHANNELS
from jaxdata._formats.keyed import image_key, keyed_table, label_keys


def _parse(function: Callable[..., Any], stream: Stream, name: str, **options: Any) -> Any:
    try:
        stream.seek(0)
        return function(stream, **options)
    except NotImplementedError as error:
        raise DataError(
            f"{name} is in MATLAB's v7.3 format. Save it with '-v7', or read it with h5py and "
            "pass its arrays to jaxdata.create."
        ) from error
    except Exception as error:  # SciPy has no one class for a malformed file.
        raise damaged(name, f"is cut short or is not a MATLAB file ({error})") from error


class Variables:
    def __init__(self, stream: Stream, name: str) -> None:
        self._stream = stream
        self._name = name
        listed = _parse(scipy.io.whosmat, stream, name)
        self.shapes: dict[str, Shape] = {key: shape for key, shape, _ in listed}

    def _load(self, key: str) -> Any:
        limits.check(self._name, "elements", math.prod(self.shapes[key]), limits.WHOLE_BYTES)
        return _parse(scipy.io.loadmat, self._stream, self._name, variable_names=[key])[key]

    def array(self, key: str, rows_last: bool = False) -> Array:
        """Returns a numeric variable, which is loaded only when its rows are asked for."""
        name = f"{self._name}[{key!r}]"
        shape = self.shapes[key]

        def pieces() -> Iterator[np.ndarray]:
            value = self._load(key)
            if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
                raise damaged(name, "is not an array of numbers")
            yield from Array.held(name, np.moveaxis(value, -1, 0) if rows_last else value).pieces

        # The header gives MATLAB's class, not the stored type; float64 holds any label exactly.
        return Array(
            name, (shape[-1], *shape[:-1]) if rows_last else shape, np.dtype("f8"), pieces()
        )

    def names(self, key: str) -> tuple[str, ...]:
        """Returns a cell array of strings."""
        return tuple("".join(map(str, np.ravel(cell))) for cell in np.ravel(self._load(key)))


@contextlib.contextmanager
def open_mat(file: File) -> Iterator[Variables]:
    with file.open(seekable=True) as stream:
        yield Variables(stream, file.name)


class Matlab(Format):
    name = "matlab"
    magic = rb"MATLAB \d"
    suffix = r" mat$"

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        name = files[0].name
        with open_mat(files[0]) as variables:
            shapes = variables.shapes
            images = image_key(name, shapes, options)
            labels = label_keys(name, shapes, options.hints)
            rows_last = _has_rows_last(shapes[images], shapes.get(labels.get("label", "")))
            turned = {images} if rows_last else set()
            if (
                rows_last
                and "label" in labels
                and shapes[labels["label"]][-1] == shapes[images][-1]
            ):
                turned.add(labels["label"])
            arrays = {key: functools.partial(variables.array, key, key in turned) for key in shapes}
            # Every published file with the key `data` counts from 0, though MATLAB does from 1.
            yield dataclasses.replace(
                keyed_table(name, arrays, options),
                base_in_doubt=images != "data" and bool(labels),
                may_be_transposed=True,
            )


def _has_rows_last(images: Shape, labels: Shape | None) -> bool:
    """Returns whether images follow MATLAB's habit: [H, W, C, N], or one in each column."""
    first, *middle, last = images
    is_colour_stack = middle[1:] in ([1], [3]) and last > MAX_EVIDENT_CHANNELS
    if labels is None:
        return is_colour_stack or (middle == [first] and last not in (first, 3, 4))
    return last in labels and (first not in labels or is_colour_stack)
