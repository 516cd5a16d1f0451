"""A file on disk or in an archive, as a checked stream of its uncompressed bytes."""

import bz2
import contextlib
import dataclasses
import gzip
import hashlib
import io
import lzma
import os
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any, Self

from jaxdata._base.errors import DataError
from jaxdata._files import limits

Stream = IO[bytes]

_PIECE = 16 << 20
_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[Stream], Any]] = {
    (b"\x1f\x8b",): gzip.open,
    (b"\xfd7zXZ\0",): lzma.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
}
_IMPOSTORS = {
    (b"version https://git-lfs",): "a Git LFS pointer, not the data. Run `git lfs pull`",
    (b"<!doctype html", b"<html"): "a web page, not the data. Download it again",
}
# RuntimeError is zipfile's word for a password or an unknown method; ValueError for a bad offset.
_FAULTS = (
    EOFError, RuntimeError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile,
    tarfile.TarError, OSError,
)  # fmt: skip


def damaged(name: str, cause: object) -> DataError:
    return DataError(f"{name} {cause}. Replace it with a complete copy, then try again.")


@contextlib.contextmanager
def reading(name: str) -> Iterator[None]:
    """Turns the faults of the system, decompressors and archives into a `DataError`."""
    try:
        yield
    except _FAULTS as error:
        if isinstance(error, OSError) and error.errno:
            raise DataError(f"{name} cannot be read: {error}. Mend that and try again.") from error
        raise damaged(name, f"is cut short or damaged ({error})") from error


@dataclasses.dataclass(frozen=True, slots=True)  # There may be millions.
class File:
    name: str  # For messages only; never opened as a path.
    size: int  # As stored, which may be compressed.
    opener: Callable[[], Stream] | None = None  # For a file that has no `path`.
    path: str | None = None  # Of the file on disk in which its bytes lie as they are.
    start: int | None = None  # Where they start, unless they are all of it.

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> Self:
        name = os.fspath(path)
        with reading(name):
            return cls(name, os.path.getsize(name), path=name)

    @property
    def span(self) -> tuple[str, int, int] | None:
        return (self.path, self.start or 0, self.size) if self.path else None

    def open_raw(self) -> Stream:
        if self.opener:
            return self.opener()
        if self.start is None:
            return open(self.path or "", "rb")
        return io.BufferedReader(_Window(self.path or "", self.start, self.size))

    @classmethod
    def in_zip(cls, name: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Self:
        name = f"{name}/{member.filename}"
        limits.check(
            name, "unpacked bytes", member.file_size, limits.unpacked(member.compress_size)
        )
        return cls(name, member.file_size, lambda: archive.open(member))

    @contextlib.contextmanager
    def open(self, seekable: bool = False) -> Iterator[Stream]:
        """Opens the content, and decompresses it if its first bytes say so, whatever its name.

        Seeking in compressed data starts over, so `seekable` unpacks it to a temporary file.
        """
        with contextlib.ExitStack() as stack:
            with reading(self.name):
                stream = raw = stack.enter_context(self.open_raw())
                head = raw.read(32)
                raw.seek(0)
            for starts, cause in _IMPOSTORS.items():
                if head.lstrip().lower().startswith(starts):
                    raise DataError(f"{self.name} is {cause}.")
            for starts, decompress in _DECOMPRESSORS.items():
                if head.startswith(starts):
                    stream = stack.enter_context(decompress(raw))
            if stream is not raw or not self.path:
                stream = checked(stream, self)
                if seekable:
                    stream = self._spool(stream, stack)
            yield stream

    def digest(self) -> bytes:
        """Returns the SHA-256 of its content."""
        with self.open() as stream:
            return hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]

    def is_plain(self) -> bool:
        """Returns whether it lies unpacked on disk, so that parts of it can be read in place."""
        with reading(self.name), self.open_raw() as raw:
            return bool(self.path) and not any(map(raw.read(32).startswith, _DECOMPRESSORS))

    def _spool(self, stream: Stream, stack: contextlib.ExitStack) -> Stream:
        try:
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy, 1 << 20)
            copy.seek(0)
        except OSError as error:
            raise DataError(
                f"{self.name} could not be unpacked to a temporary file: {error}. Free some space "
                "or set TMPDIR to a larger disk."
            ) from error
        return copy


class _Window(io.RawIOBase):
    """A stretch of a file on disk, as a member of a plain tar is."""

    _file: io.FileIO | None = None

    def __init__(self, path: str, start: int, size: int) -> None:
        self._file = io.FileIO(path)
        self._start = start
        self._size = size
        self._at = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        at = offset + (0, self._at, self._size)[whence]
        if at < 0:
            raise OSError("a seek went back past its start")
        self._at = at
        return at

    def readinto(self, buffer: Any) -> int:
        if not self._file or self._at >= self._size:
            return 0
        self._file.seek(self._start + self._at)
        count = self._file.readinto(memoryview(buffer).cast("B")[: self._size - self._at]) or 0
        self._at += count
        return count

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()


class _Checked(io.RawIOBase):
    """Names the file in every read error, and stops a decompression bomb."""

    def __init__(self, stream: Any, file: File) -> None:
        self._stream = stream
        self._name = file.name
        self._count = 0
        self._limit = max(file.size, limits.unpacked(file.size))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        with reading(self._name):
            count: int = self._stream.readinto(buffer)
        self._count += count
        limits.check(self._name, "unpacked bytes", self._count, self._limit)
        return count


def checked(stream: Any, file: File) -> Stream:
    """Returns the unpacked content of `file` as a stream that keeps to the limits."""
    return io.BufferedReader(_Checked(stream, file))


def read_exactly(stream: Stream, size: int, name: str) -> bytes | bytearray:
    """Reads `size` bytes. Memory grows with the bytes that exist, not those that are declared."""
    limits.check(name, "bytes loaded at once", size, limits.WHOLE_BYTES)
    data: bytes | bytearray = stream.read(min(size, _PIECE))
    if size > _PIECE:
        data = bytearray(data)
        while piece := stream.read(min(size - len(data), _PIECE)):
            data += piece
    if len(data) < size:
        raise damaged(name, f"is cut short: a read of {size:,} bytes returned {len(data):,}")
    return data
