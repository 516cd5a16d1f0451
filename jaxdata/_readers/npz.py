"""NumPy's .npy and .npz, streamed: `np.load` would read a whole member at once."""

import contextlib
import tokenize
import zipfile
from collections.abc import Callable, Iterator

from numpy.lib import format as npy

from jaxdata._errors import DataError
from jaxdata._readers.arrays import Array
from jaxdata._readers.files import File, damaged, reading


@contextlib.contextmanager
def open_npy(file: File) -> Iterator[Array]:
    with file.open() as stream:
        try:
            old = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if old else npy.read_array_header_2_0
            shape, fortran, dtype = read_header(stream)
        except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
            raise damaged(file.name, f"has no valid .npy header ({error})") from error
        if dtype.kind not in "biuf" or min(shape, default=0) < 0:
            raise DataError(
                f"{file.name} holds {dtype} of shape {shape}. Save it as a plain numeric array."
            )
        if fortran:
            yield Array.held(
                file.name, Array.streamed(file.name, stream, shape[::-1], dtype).read().T
            )
        else:
            yield Array.streamed(file.name, stream, shape, dtype)


@contextlib.contextmanager
def open_npz(file: File) -> Iterator[dict[str, Callable[[], Array]]]:
    """For each key, a function that opens its array."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open(seekable=True))
        with reading(file.name):
            archive = stack.enter_context(zipfile.ZipFile(stream))

        def opener(member: zipfile.ZipInfo) -> Callable[[], Array]:
            return lambda: stack.enter_context(open_npy(File.in_zip(file.name, archive, member)))

        yield {each.filename.removesuffix(".npy"): opener(each) for each in archive.infolist()}
