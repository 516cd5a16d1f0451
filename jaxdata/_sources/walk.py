"""Lists the files in folders and archives, with the format of each."""

import contextlib
import dataclasses
import functools
import os
import re
import tarfile
import zipfile
from collections.abc import Iterator
from typing import Any

from jaxdata._errors import DataError
from jaxdata._readers import images, limits
from jaxdata._readers.files import File, reading
from jaxdata._sources import names

_HEAD_BYTES = 32 << 10
_ZIP = rb"PK\x03\x04.{26}"  # Then comes the first member's name.
_T7 = rb"(?:\x03\0\0\0\x01\0\0\0.\0\0\0[\x01\x02]\0\0\0|3\n1\n\d+\n)"  # A table comes first.
_CONTENT = {
    _ZIP + rb"[xyXY]_(train|test)\.npy": "keras",
    _ZIP + rb"arr_0\.npy": "npy",
    _ZIP + rb"\w+\.npy": "npz",
    _ZIP + rb"(?!\[Content_Types\])": "zip",
    rb".{257}ustar": "tar",
    rb"\x93NUMPY": "npy",
    rb"MATLAB \d": "mat",
    rb"PAR1": "parquet",
    rb"\x80[\x02-\x05][\x95}c]": "pickle",
    _T7 + rb".*?[\0\n](train|val|test)(\x03\0\0\0|\n3\n)": "t7 cache",  # A table for each split.
    _T7: "t7",
}
# For formats with no magic number, and so that a damaged file is reported and not passed over.
_NAMES = {
    r"\bidx\d?\b|ubyte": "idx",
    r" (csv|tsv)$": "csv",
    r" bin$": "bin",
    r" npz$": "npz",
    r" npy$": "npy",
    r" mat$": "mat",
    r" parquet$": "parquet",
    r" t 7$": "t7",
    r" zip$": "zip",
    r" (tar|tgz)$": "tar",
    r" (pkl|pickle)$|^batches meta$": "pickle",
    r"^((train )?data batch \d+|test batch|val data|train|test)$": "pickle",
}
_NUMBERS = (
    rb"(?:[,;\t| ]\"?\d[\d.]{0,30}\"? ?){8}"  # A CSV file without them is a listing or a log.
)
_WEAK_CONTENT = {
    rb"\0\0[\x08\x09\x0b-\x0e][\x01-\x04]": "idx",
    rb"(?:.*?\n)??(?:\"?\d{1,3}\"?[,;\t ] ?){64}": "csv",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Entry:
    """A file in a source."""

    file: File
    parts: tuple[str, ...]  # Its path from the source down, through any archives.
    disk: str  # The file on disk that it is, or that it lies in.
    depth: int = 0  # How many archives it lies in.
    given: bool = False  # The user named this very file, or its archive.

    @property
    def base(self) -> str:
        return self.parts[-1]

    @functools.cached_property
    def is_image(self) -> bool:
        return self.base.lower().endswith(images.SUFFIXES)

    @functools.cached_property
    def dataset(self) -> str | None:
        # An image's own name, and its class folder's, are not about the dataset.
        return names.dataset_of(self.parts[:-2] if self.is_image else self.parts)

    @functools.cached_property
    def split(self) -> str | None:
        return names.split_of(self.parts[:-2] if self.is_image else self.parts)

    @functools.cached_property
    def format(self) -> str | None:
        if self.is_image:
            return "image"
        text = " ".join(names.words(self.base))
        named = next((kind for pattern, kind in _NAMES.items() if re.search(pattern, text)), None)
        if not (named or self.given or self.split or "." not in names.plain(self.base)):
            return None
        try:
            with self.file.open() as stream:
                head = stream.read(_HEAD_BYTES)
        except DataError:
            return named
        if named == "csv" and not re.search(_NUMBERS, head):
            named = "listing"
        return _match(_CONTENT, head) or named or _match(_WEAK_CONTENT, head)

    @property
    def is_archive(self) -> bool:
        return self.format in ("zip", "tar")


def _match(patterns: dict[bytes, str], head: bytes) -> str | None:
    return next((kind for start, kind in patterns.items() if re.match(start, head, re.S)), None)


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def walk(path: str, one_of_several: bool) -> Iterator[Entry]:
    """The file at `path`, or those below it, in name order. Archives are not opened."""
    folder = path if os.path.isdir(path) else os.path.dirname(path)
    # The folders above a source are the user's business, unless one is plainly a split,
    # or its name may be what tells it from the other sources.
    telling = names.split_word(os.path.basename(folder)) or (one_of_several and folder == path)
    top: tuple[str, ...] = (os.path.basename(folder),) if telling else ()
    if folder != path:
        yield Entry(File.at(path), (*top, os.path.basename(path)), path, given=True)
        return
    count, pending = 0, [(path, top, frozenset[str]())]
    while pending:
        folder, parts, above = pending.pop()
        real = os.path.realpath(folder)
        if real in above or (folder != path and not os.access(folder, os.R_OK)):
            continue
        with reading(folder), os.scandir(folder) as listing:
            children = sorted(listing, key=lambda child: child.name)
        count += len(children)
        limits.check(path, "files", count, limits.FILES)
        if any(child.name == "zarr.json" for child in children):  # A store inside the source.
            continue
        for child in (child for child in children if not _is_litter(child.name)):
            if os.path.isdir(child):
                pending.append((child.path, (*parts, child.name), above | {real}))
            elif os.path.isfile(child):
                yield Entry(File.at(child.path), (*parts, child.name), child.path)


def unpack(archive: Entry, stack: contextlib.ExitStack) -> list[Entry]:
    """The files in an archive and in the archives inside it, readable until `stack` closes."""
    found: list[Entry] = []
    pending, unpacked = [archive], 0
    while pending:
        outer = pending.pop()
        limits.check(outer.file.name, "nested archives", outer.depth + 1, limits.ARCHIVE_DEPTH)
        for name, file in _members(outer, stack):
            unpacked += file.size
            limits.check(
                archive.file.name, "unpacked bytes", unpacked, limits.unpacked(archive.file.size)
            )
            parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", ".", ".."))
            if parts and not any(map(_is_litter, parts)):
                entry = Entry(
                    file, (*outer.parts, *parts), archive.disk, outer.depth + 1, archive.given
                )
                (pending if entry.is_archive else found).append(entry)
            limits.check(archive.file.name, "files", len(found), limits.FILES)
    return found


def _members(archive: Entry, stack: contextlib.ExitStack) -> Iterator[tuple[str, File]]:
    name, stream = archive.file.name, stack.enter_context(archive.file.open(seekable=True))
    with reading(name):
        if archive.format == "zip":
            zipped = stack.enter_context(zipfile.ZipFile(stream))
            for info in (info for info in zipped.infolist() if not info.is_dir()):
                yield info.filename, File.in_zip(name, zipped, info)
            return
        tar = stack.enter_context(tarfile.open(fileobj=stream, mode="r:"))  # noqa: SIM115
        for member in (member for member in tar if member.isfile()):
            opener: Any = functools.partial(tar.extractfile, member)
            yield member.name, File(f"{name}/{member.name}", member.size, opener)
        # tarfile takes a missing or broken header for the end of the archive.
        stream.seek(tar.offset)
        if stream.read(512) != bytes(512):
            raise EOFError("it lacks the block that ends a tar archive")
