"""HDF5 files, through h5py: named arrays in one file, or images and labels in a file each."""

import contextlib
import functools
import math
import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxdata._base.errors import DataError, needing_extra, some
from jaxdata._files import limits
from jaxdata._files.file import File, damaged
from jaxdata._files.scan import Entry
from jaxdata._formats.arrays import Array, Table, block_rows
from jaxdata._formats.base import Options, Part
from jaxdata._formats.keyed import splits_in_keys, table_of_split
from jaxdata._formats.paired import Paired


@contextlib.contextmanager
def _decoding(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError, KeyError, TypeError, OverflowError) as error:
        raise damaged(name, f"is cut short or is not an HDF5 file ({error})") from error


def _array(name: str, dataset: Any) -> Array:
    with _decoding(name):
        shape = dataset.shape
        dtype = dataset.dtype
        is_elsewhere = dataset.external or dataset.is_virtual
        chunk_rows = dataset.chunks[0] if dataset.chunks else 1
    if is_elsewhere:
        raise DataError(f"{name} keeps its values in other files. Copy them into one, with h5py.")
    is_text = dtype.kind in "OS" and len(shape or ()) == 1  # As labels may be.
    if not (dtype.kind in "biuf" or is_text) or not shape:
        raise DataError(f"{name} holds {dtype} of shape {shape}. Save it as a plain numeric array.")
    limits.check(name, "rows", shape[0], limits.ROWS)
    row_bytes = math.prod(shape[1:]) * dtype.itemsize
    # Whole chunks are read, or each would be decompressed again for every block that it spans.
    step = max(1, block_rows(row_bytes) // chunk_rows) * chunk_rows
    limits.check(name, "bytes loaded at once", min(step, shape[0]) * row_bytes, limits.WHOLE_BYTES)

    def pieces() -> Iterator[np.ndarray]:
        for start in range(0, shape[0], step):
            with _decoding(name):
                rows = dataset[start : start + step]
            yield from Array.held(name, rows).pieces

    return Array(name, shape, dtype, pieces())


@contextlib.contextmanager
def open_hdf5(file: File) -> Iterator[dict[str, Callable[[], Array]]]:
    """Yields, for each array's path below the group that holds them all, what opens that array."""
    with needing_extra("hdf5", file.name):
        import h5py
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open(seekable=True))
        found: dict[str, Any] = {}
        with _decoding(file.name):
            stack.enter_context(h5py.File(stream, "r")).visititems(found.__setitem__)
        arrays = {path: each for path, each in found.items() if isinstance(each, h5py.Dataset)}
        top = posixpath.commonpath([posixpath.dirname(path) for path in arrays] or [""])
        prefix = "" if splits_in_keys(arrays) else f"{top}/"
        yield {
            path.removeprefix(prefix): functools.partial(_array, f"{file.name}[{path!r}]", each)
            for path, each in arrays.items()
        }


@contextlib.contextmanager
def _open_single(file: File) -> Iterator[Array]:
    with open_hdf5(file) as arrays:
        if len(arrays) != 1:
            raise DataError(
                f"{file.name} holds {some(arrays) or 'nothing'}, where a file of images or of "
                "labels has one array. If it has both, leave the other file out with ignore=."
            )
        yield arrays.popitem()[1]()


class Hdf5(Paired):
    name = "hdf5"
    magic = rb"\x89HDF\r\n"
    suffix = r" (h 5|hdf 5|hdf)$"
    open_array = staticmethod(_open_single)

    def may_hold_both(self, entry: Entry) -> bool:
        return True

    def splits_in(self, entry: Entry) -> tuple[str, ...]:
        with open_hdf5(entry.file) as arrays:
            return splits_in_keys(arrays)

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        if len(files) > 1:
            with super().open(files, part, options) as table:
                yield table
            return
        with open_hdf5(files[0]) as arrays:
            yield table_of_split(files[0].name, arrays, part.split, options)
