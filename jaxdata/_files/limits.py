"""What a file may ask for. Each limit is far above any dataset in the catalog."""

from jaxdata._base.errors import DataError

ROWS = 2**31 - 1
ROW_BYTES = 4 << 20  # One image, or one row of another field.
IMAGE_FILE_BYTES = 256 << 20
WHOLE_BYTES = 8 << 30  # A file or array that can only be loaded whole.
CLASSES = 1 << 24
COLUMNS = 100_000  # Arrays in one file.
RANK = 32
FIELD_RANK = 31  # tensorstore takes one more axis for a shard's index.
OBJECT_DEPTH = 64  # Tables inside tables, in a .t7 file.
OBJECTS = 5_000_000  # In a pickle or a .t7 file.
ARCHIVE_DEPTH = 3
FILES = 5_000_000  # In one source.
UNPACKED_FREELY = 1 << 30
UNPACKED_RATIO = 200
UNPACKED_BYTES = 64 << 30


def unpacked(packed_bytes: int) -> int:
    """Returns the most that a compressed file of this size may expand to."""
    return min(max(UNPACKED_FREELY, UNPACKED_RATIO * packed_bytes), UNPACKED_BYTES)


def check(name: str, what: str, amount: int, limit: int) -> None:
    if amount > limit:
        raise DataError(
            f"{name} is past the limit for {what}: {amount:,} against {limit:,}. If the file is "
            "damaged, replace it; if it is sound, save the data in smaller or simpler pieces."
        )
