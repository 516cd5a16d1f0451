"""TFRecord files, and the `tf.train.Example` in each record, without TensorFlow."""

import contextlib
import io
import struct
import zlib
from collections.abc import Iterator
from typing import Any

import google_crc32c

from jaxdata._base.errors import DataError
from jaxdata._files import limits
from jaxdata._files.file import File, Stream, checked, damaged, read_exactly

Feature = list[bytes] | list[int] | list[float]

_HEADER = struct.Struct("<8sI")  # A record's length, and the CRC of that.
_VARINT = 0
_BYTES = 2
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A  # The tags of those fields, when they hold bytes.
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


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """Returns a variable-length integer, and where it ends."""
    value = 0
    for count, byte in enumerate(data[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise ValueError("a number has no end")


def _fields(message: bytes) -> list[tuple[int, bytes]]:
    """Returns the tag and the bytes of each field. A tag is 8 × its number + its wire type."""
    fields = []
    at = 0
    end = len(message)
    while at < end:
        tag = message[at]
        if tag & 0x87 == _BYTES and at + 1 < end and message[at + 1] < 0x80:  # Nearly always.
            start = at + 2
            at = start + message[at + 1]
        else:
            tag, start, at = _any_field(message, at)
        if at > end:
            raise ValueError("a field runs past its end")
        fields.append((tag, message[start:at]))
    return fields


def _any_field(message: bytes, at: int) -> tuple[int, int, int]:
    """Returns the tag of the field at a place, and where its bytes start and end."""
    tag, start = _varint(message, at)
    kind = tag & 7
    if kind == _VARINT:
        return tag, start, _varint(message, start)[1]
    if kind == _BYTES:
        size, start = _varint(message, start)
        return tag, start, start + size
    if kind in _FIXED_BYTES:
        return tag, start, start + _FIXED_BYTES[kind]
    raise ValueError(f"it has the wire type {kind}")


def _inner(message: bytes) -> list[bytes]:
    return [value for tag, value in _fields(message) if tag == _FIRST]


def _integers(packed: bytes) -> Iterator[int]:
    at = 0
    while at < len(packed):
        value, at = _varint(packed, at)
        yield (value + 2**63) % 2**64 - 2**63


def parse(name: str, record: bytes) -> dict[str, bytes]:
    """Returns each of an example's features, for `feature` to decode if it is needed."""
    try:
        pairs = [dict(_fields(entry)) for features in _inner(record) for entry in _inner(features)]
        whole = (pair for pair in pairs if _FIRST in pair and _SECOND in pair)
        return {pair[_FIRST].decode(): pair[_SECOND] for pair in whole}
    except ValueError as error:
        raise _not_an_example(name, error) from error


def feature(name: str, message: bytes) -> Feature:
    try:
        for tag, values in _fields(message):
            if tag == _FIRST:
                return _inner(values)
            if tag == _SECOND:
                floats = b"".join(packed for _, packed in _fields(values))
                return list(struct.unpack_from(f"<{len(floats) // 4}f", floats))
            if tag == _THIRD:  # Packed or not, the numbers are varints.
                return [number for _, packed in _fields(values) for number in _integers(packed)]
    except ValueError as error:
        raise _not_an_example(name, error) from error
    return list[int]()


def _not_an_example(name: str, error: ValueError) -> DataError:
    return damaged(name, f"is not a tf.train.Example ({error})")
