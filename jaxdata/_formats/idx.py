"""IDX, the format of the MNIST family: a type, a shape, then big-endian values."""

import contextlib
import os
import struct
from collections.abc import Iterator

import numpy as np
import numpy.typing as npt

from jaxdata._base.errors import DataError
from jaxdata._files.file import File, damaged, read_exactly
from jaxdata._formats.arrays import Array
from jaxdata._formats.paired import Paired

DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


@contextlib.contextmanager
def open_idx(file: File) -> Iterator[Array]:
    with file.open() as stream:
        magic = read_exactly(stream, 4, file.name)
        if any(magic[:2]) or magic[2] not in DTYPES:
            raise damaged(
                file.name,
                f"is not an IDX file: its magic number is {magic.hex(' ')}, not 00 00 and a type "
                "byte such as 08",
            )
        shape = struct.unpack(f">{magic[3]}I", read_exactly(stream, 4 * magic[3], file.name))
        yield Array.streamed(file.name, stream, shape, np.dtype(DTYPES[magic[2]]))


class Idx(Paired):
    name = "idx"
    suffix = r"\bidx\d?\b|ubyte"
    hint = rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]"
    match_anywhere = True
    open_array = staticmethod(open_idx)


def read_idx(path: str | os.PathLike[str], dtype: npt.DTypeLike | None = None) -> np.ndarray:
    """Reads any IDX file, gzipped or not, as an array in native byte order.

    Args:
        path: The file.
        dtype: If given, the type that the file must hold. Nothing is converted.
    """
    wanted = None if dtype is None else np.dtype(dtype)
    with open_idx(File.at(os.path.expanduser(path))) as array:
        if wanted is not None and wanted.name != array.dtype.name:
            raise DataError(
                f"{array.name} holds {array.dtype.name}, not dtype={wanted.name}. Leave dtype out "
                "and convert the result with astype."
            )
        return array.read()
