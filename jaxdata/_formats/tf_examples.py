"""TFRecord files, and the `tf.train.Example` in each record, without TensorFlow."""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import google_crc32c

from jaxdata._files import limits
from jaxdata._files.file import File, Stream, checked, damaged, read_exactly

Feature = list[bytes] | list[int] | list[float]
Example = dict[str, Feature]

_HEADER = struct.Struct("<8sI")  # A record's length, and the CRC of that.
_VARINT = 0
_BYTES = 2
_FIXED_BYTES = {1: 8, 5: 4}  # By protobuf's wire type.


def _crc(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def starts_a_record(head: bytes) -> bool:
    return len(head) >= _HEADER.size and _crc(head[:8]) == _HEADER.unpack_from(head)[1]


def starts_a_zlib_record(head: bytes) -> bool:
    try:
        return starts_a_record(zlib.decompressobj().decompress(head, _HEADER.size))
    except zlib.error:
        return False


class _Inflated(io.RawIOBase):
    """The content of a zlib stream, as TensorFlow writes for `compression_type="ZLIB"`."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._zlib = zlib.decompressobj()

    def readinto(self, buffer: Any) -> int:
        while not self._zlib.eof:
            packed = self._zlib.unconsumed_tail or self._stream.read(1 << 16)
            data = self._zlib.decompress(packed, len(buffer))
            if data:
                buffer[: len(data)] = data
                return len(data)
            if not packed:
                raise EOFError("its zlib stream has no end")
        return 0


@contextlib.contextmanager
def _open_records(file: File) -> Iterator[Stream]:
    with file.open() as stream:
        head = stream.read(1 << 10)
    is_zlib = not starts_a_record(head) and starts_a_zlib_record(head)
    with file.open() as stream:
        yield checked(_Inflated(stream), file) if is_zlib else stream


def records(file: File) -> Iterator[bytes]:
    """Yields each record's content, with both of its CRCs checked."""
    with _open_records(file) as stream:
        count = 0
        while header := stream.read(_HEADER.size):
            if not starts_a_record(header):
                raise damaged(file.name, f"is cut short or damaged at the start of record {count}")
            size = int.from_bytes(header[:8], "little")
            limits.check(file.name, "bytes in a record", size, limits.IMAGE_FILE_BYTES)
            data = bytes(read_exactly(stream, size, file.name))
            if _crc(data) != int.from_bytes(read_exactly(stream, 4, file.name), "little"):
                raise damaged(file.name, f"is damaged: the CRC of record {count} does not match")
            yield data
            count += 1


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    """Returns a variable-length integer, and where it ends."""
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number has no end")


def _fields(message: memoryview) -> Iterator[tuple[int, int, memoryview]]:
    """Yields the number, wire type and bytes of each field of a message."""
    at = 0
    while at < len(message):
        tag, start = _varint(message, at)
        kind = tag & 7
        if kind == _VARINT:
            at = _varint(message, start)[1]
        elif kind == _BYTES:
            size, start = _varint(message, start)
            at = start + size
        elif kind in _FIXED_BYTES:
            at = start + _FIXED_BYTES[kind]
        else:
            raise ValueError(f"it has the wire type {kind}")
        if at > len(message):
            raise ValueError("a field runs past its end")
        yield tag >> 3, kind, message[start:at]


def _inner(message: memoryview) -> Iterator[memoryview]:
    return (value for number, kind, value in _fields(message) if (number, kind) == (1, _BYTES))


def _integers(packed: memoryview) -> Iterator[int]:
    at = 0
    while at < len(packed):
        value, at = _varint(packed, at)
        yield (value + 2**63) % 2**64 - 2**63


def _feature(message: memoryview) -> Feature:
    for number, _, values in _fields(message):
        if number == 1:
            return list(map(bytes, _inner(values)))
        if number == 2:
            floats = b"".join(packed for _, _, packed in _fields(values))
            return list(struct.unpack_from(f"<{len(floats) // 4}f", floats))
        if number == 3:  # Packed or not, the numbers are varints.
            return [n for _, _, packed in _fields(values) for n in _integers(packed)]
    return list[int]()


def parse(name: str, record: bytes) -> Example:
    try:
        entries = (entry for features in _inner(memoryview(record)) for entry in _inner(features))
        pairs = ({number: value for number, _, value in _fields(entry)} for entry in entries)
        return {str(pair[1], "utf-8"): _feature(pair[2]) for pair in pairs if {1, 2} <= set(pair)}
    except ValueError as error:
        raise damaged(name, f"is not a tf.train.Example ({error})") from error
