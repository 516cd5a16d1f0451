"""MATLAB files up to version 7, through SciPy, which loads each variable whole."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy  # Its parts load when first used.

from jaxdata._errors import DataError
from jaxdata._readers import limits
from jaxdata._readers.arrays import Array, Shape
from jaxdata._readers.files import File, Stream, damaged


def _parse(function: Callable[..., Any], stream: Stream, name: str, **options: Any) -> Any:
    try:
        stream.seek(0)
        return function(stream, **options)
    except NotImplementedError as error:
        raise DataError(f"{name} is in MATLAB's v7.3 format. Save it with '-v7'.") from error
    except Exception as error:  # SciPy has no one class for a malformed file.
        raise damaged(name, f"is cut short or is not a MATLAB file ({error})") from error


class Variables:
    def __init__(self, stream: Stream, name: str) -> None:
        self._stream, self._name = stream, name
        listed = _parse(scipy.io.whosmat, stream, name)
        self.shapes: dict[str, Shape] = {key: shape for key, shape, _ in listed}

    def _load(self, key: str) -> Any:
        limits.check(self._name, "elements", math.prod(self.shapes[key]), limits.WHOLE_BYTES)
        return _parse(scipy.io.loadmat, self._stream, self._name, variable_names=[key])[key]

    def array(self, key: str, rows_last: bool = False) -> Array:
        """A numeric variable, which is loaded only when its rows are asked for."""
        name, shape = f"{self._name}[{key!r}]", self.shapes[key]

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
        """A cell array of strings."""
        return tuple("".join(map(str, np.ravel(cell))) for cell in np.ravel(self._load(key)))


@contextlib.contextmanager
def open_mat(file: File) -> Iterator[Variables]:
    with file.open(seekable=True) as stream:
        yield Variables(stream, file.name)
