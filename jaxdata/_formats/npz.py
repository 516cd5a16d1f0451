"""NumPy's .npy and .npz. They are streamed, since `np.load` would read a whole member at once."""

import contextlib
import re
import zipfile
from collections.abc import Iterator, Sequence

from jaxdata._base.errors import DataError, some
from jaxdata._files.file import File, Stream, reading
from jaxdata._files.scan import Entry
from jaxdata._formats import unpickle
from jaxdata._formats.arrays import Array
from jaxdata._formats.base import ZIP, Format, Part, RecordLayout
from jaxdata._formats.images import ONE_IMAGE_NPY
from jaxdata._formats.paired import Paired
from jaxdata._formats.table import Column, Table

_UNNAMED_PAIR = {"arr_0": "image", "arr_1": "label"}  # From `np.savez(file, images, labels)`.


@contextlib.contextmanager
def open_npy(file: File) -> Iterator[Array]:
    def read_objects(stream: Stream) -> Array:
        return Array.held(file.name, unpickle.as_objects(file.name, stream))

    with file.open() as stream:
        yield Array.of_npy(file.name, stream, read_objects)


@contextlib.contextmanager
def open_npz(file: File) -> Iterator[Table]:
    with contextlib.ExitStack() as stack:
        stream = stack.enter_context(file.open(seekable=True))
        with reading(file.name):
            archive = stack.enter_context(zipfile.ZipFile(stream))
        members = {each.filename.removesuffix(".npy"): each for each in archive.infolist()}
        titles = _UNNAMED_PAIR if list(members) == list(_UNNAMED_PAIR) else {}

        def column(key: str) -> Column:
            def open_array() -> Array:
                return stack.enter_context(open_npy(File.in_zip(file.name, archive, members[key])))

            return Column.of_array(titles.get(key, key), f"{file.name}/{key}.npy", open_array)

        yield Table(file.name, list(map(column, members)))


def _is_zipped(file: File) -> bool:
    with file.open() as stream:
        return stream.read(2) == b"PK"


def _has_two_arrays(file: File) -> bool:
    if not _is_zipped(file):
        return False
    with open_npz(file) as table:
        return [column.title for column in table.columns] == list(_UNNAMED_PAIR.values())


@contextlib.contextmanager
def _open_single(file: File) -> Iterator[Array]:
    if not _is_zipped(file):
        with open_npy(file) as array:
            yield array
        return
    with open_npz(file) as table:
        if len(table.columns) != 1:
            raise DataError(
                f"{file.name} holds {some(each.title for each in table.columns)}, which do not say "
                "what they are. Save them with names, such as x_train, y_train, x_test and y_test."
            )
        yield table.columns[0].as_array()


class Npy(Paired):
    """Arrays without names: a .npy, or a .npz saved without keys."""

    name = "npy"
    magic = rb"\x93NUMPY|" + ZIP + rb"arr_0\.npy"
    suffix = r" npy$"
    open_array = staticmethod(_open_single)

    def match_score(self, text: str, head: bytes | None) -> int:
        is_one_image = re.match(ONE_IMAGE_NPY, head or b"", re.DOTALL)
        return 0 if is_one_image else super().match_score(text, head)

    def may_hold_both(self, entry: Entry) -> bool:
        return _has_two_arrays(entry.file)

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, layout: RecordLayout) -> Iterator[Table]:
        holds_both = len(files) == 1 and _has_two_arrays(files[0])
        with open_npz(files[0]) if holds_both else super().open(files, part, layout) as table:
            yield table


class Npz(Format):
    """Named arrays."""

    name = "npz"
    magic = ZIP + rb"[\w -]+\.npy"
    suffix = r" npz$"

    def open(
        self, files: Sequence[File], part: Part, layout: RecordLayout
    ) -> contextlib.AbstractContextManager[Table]:
        return open_npz(files[0])
