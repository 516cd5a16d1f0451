"""NumPy's .npy and .npz. They are streamed, since `np.load` would read a whole member at once."""

import contextlib
import re
import zipfile
from collections.abc import Callable, Iterator, Sequence

from jaxdata._base.errors import DataError, some
from jaxdata._files import naming
from jaxdata._files.file import File, reading
from jaxdata._files.scan import Entry
from jaxdata._formats import pictures
from jaxdata._formats.arrays import Array, Table
from jaxdata._formats.base import ZIP, Format, Options, Part
from jaxdata._formats.keyed import SPLIT_IN_KEY, keyed_table, splits_in_keys, table_of_split
from jaxdata._formats.paired import Paired


@contextlib.contextmanager
def open_npy(file: File) -> Iterator[Array]:
    with file.open() as stream:
        yield Array.of_npy(file.name, stream)


@contextlib.contextmanager
def open_npz(file: File) -> Iterator[dict[str, Callable[[], Array]]]:
    """Yields, for each key, a function that opens its array."""
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open(seekable=True))
        with reading(file.name):
            archive = stack.enter_context(zipfile.ZipFile(stream))

        def opener(member: zipfile.ZipInfo) -> Callable[[], Array]:
            return lambda: stack.enter_context(open_npy(File.in_zip(file.name, archive, member)))

        yield {each.filename.removesuffix(".npy"): opener(each) for each in archive.infolist()}


def _is_zipped(file: File) -> bool:
    with file.open() as stream:
        return stream.read(2) == b"PK"


def _has_two_arrays(file: File) -> bool:
    """Returns whether it was saved as `np.savez(file, images, labels)`."""
    if not _is_zipped(file):
        return False
    with open_npz(file) as arrays:
        return list(arrays) == ["arr_0", "arr_1"]


@contextlib.contextmanager
def _open_single(file: File) -> Iterator[Array]:
    with contextlib.ExitStack() as stack:
        if not _is_zipped(file):
            yield stack.enter_context(open_npy(file))
        elif len(arrays := stack.enter_context(open_npz(file))) == 1:
            yield arrays.popitem()[1]()
        else:
            raise DataError(
                f"{file.name} holds {some(arrays)}, which do not say what they are. Save them with "
                "names, such as x_train, y_train, x_test and y_test."
            )


class Npy(Paired):
    """Arrays without names: a .npy, or a .npz saved without keys."""

    name = "npy"
    magic = rb"\x93NUMPY|" + ZIP + rb"arr_0\.npy"
    suffix = r" npy$"
    open_array = staticmethod(_open_single)

    def match_score(self, text: str, head: bytes | None) -> int:
        is_one_image = re.match(pictures.ONE_IMAGE_NPY, head or b"", re.DOTALL)
        return 0 if is_one_image else super().match_score(text, head)

    def may_hold_both(self, entry: Entry) -> bool:
        return _has_two_arrays(entry.file)

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        if len(files) > 1 or not _has_two_arrays(files[0]):
            with super().open(files, part, options) as table:
                yield table
            return
        with open_npz(files[0]) as arrays:
            named = {"images": arrays["arr_0"], "labels": arrays["arr_1"]}
            yield keyed_table(files[0].name, named, options)


class Npz(Format):
    """Named arrays, of one split or, where their names say so, of several."""

    name = "npz"
    magic = ZIP + rb"\w+\.npy"
    suffix = r" npz$"

    def splits_in(self, entry: Entry) -> tuple[str, ...]:
        # Listing a file inside an archive unpacks all of it, so that needs a reason.
        first = entry.head()[30:130].partition(b".npy")[0].decode("latin-1")
        if naming.split_in(entry.base) and not SPLIT_IN_KEY.search(first):
            return ()
        with open_npz(entry.file) as arrays:
            return splits_in_keys(arrays)

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        with open_npz(files[0]) as arrays:
            yield table_of_split(files[0].name, arrays, part.split, options)
