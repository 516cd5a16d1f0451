"""NumPy's .npy and .npz. They are streamed, since `np.load` would read a whole member at once."""

import contextlib
import re
import tokenize
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence

from numpy.lib import format as npy

from jaxdata._errors import DataError, some
from jaxdata._files import naming
from jaxdata._files.file import File, damaged, reading
from jaxdata._files.scan import Entry
from jaxdata._formats.arrays import Array, Table
from jaxdata._formats.base import ZIP, Format, Options, Part
from jaxdata._formats.keyed import IMAGE_KEYS, keyed_table
from jaxdata._formats.paired import Paired

_SPLIT = re.compile("|".join(sorted(naming.SPLITS, key=len, reverse=True)), re.IGNORECASE)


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


@contextlib.contextmanager
def _open_single(file: File) -> Iterator[Array]:
    with file.open() as stream:
        zipped = stream.read(2) == b"PK"
    with contextlib.ExitStack() as stack:
        if not zipped:
            yield stack.enter_context(open_npy(file))
        elif len(arrays := stack.enter_context(open_npz(file))) == 1:
            yield arrays.popitem()[1]()
        else:
            raise DataError(f"{file.name} holds {some(arrays)}. Name them `images` and `labels`.")


class Npy(Paired):
    """One array in a file: a .npy, or a .npz saved without keys."""

    name = "npy"
    magic = rb"\x93NUMPY|" + ZIP + rb"arr_0\.npy"
    suffix = r" npy$"
    open_array = staticmethod(_open_single)


def _parse_key(key: str) -> tuple[str | None, str]:
    """
    >>> _parse_key("X_train"), _parse_key("val_images"), _parse_key("mean")
    (('train', 'X'), ('val', 'images'), (None, 'mean'))
    """
    match = _SPLIT.search(key)
    return match and naming.SPLITS[match[0].lower()], _SPLIT.sub("", key, 1).strip("_- ")


class Npz(Format):
    """Named arrays, of one split or, where their names say so, of several."""

    name = "npz"
    magic = ZIP + rb"\w+\.npy"
    suffix = r" npz$"

    def splits_in(self, entry: Entry) -> tuple[str, ...]:
        # Listing a file inside an archive unpacks all of it, so that needs a reason.
        first = entry.head()[30:130].partition(b".npy")[0].decode("latin-1")
        if naming.split_in(entry.base) and not _SPLIT.search(first):
            return ()
        with open_npz(entry.file) as arrays:
            return tuple(self._splits(arrays))

    @staticmethod
    def _splits(keys: Iterable[str]) -> list[str]:
        parsed = map(_parse_key, keys)
        return [split for split, rest in parsed if split and rest.lower() in IMAGE_KEYS]

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        with open_npz(files[0]) as arrays:
            if part.split:  # Its own arrays lose the split's name, and other splits' are hidden.
                splits, parsed = self._splits(arrays), {key: _parse_key(key) for key in arrays}
                arrays = {
                    rest if split == part.split else key: arrays[key]
                    for key, (split, rest) in parsed.items()
                    if split == part.split or split not in splits
                }
            yield keyed_table(files[0].name, arrays, options)
