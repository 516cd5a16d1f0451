"""The JSON documents that describe a store. `docs/store.md` is their specification."""

import contextlib
import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from jaxdata._base.errors import WRONG_JSON, DataError, some
from jaxdata._base.image_types import IMAGE_DTYPES
from jaxdata._base.stats import Stats
from jaxdata._files import limits
from jaxdata._store.stats import stats_from_json

FORMAT_VERSION = 2  # Only a split whose images are not uint8 needs it. Others are written as 1.
READING_RULES = 2  # Goes up when a release corrects how some files are read.
RULES_WITH_COLUMNS = 2  # From these on, text and the paths of files are stored.
# These become folder names, so they can hold no separator and cannot start with a dot.
NAME = re.compile(r"[^\W_][\w.-]{0,59}")
FIELD = re.compile(r"[^\W_][\w-]{0,59}")
KEY = re.compile(r"[0-9a-f]{24}")
FOLDER = re.compile(rf"({KEY.pattern})\.[0-9a-f]{{12}}")
DRAFT = "manifest.draft"
DTYPES = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "float16", "float32")


def name_as_text(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A dataset's name must be a string such as 'cifar10'; got {name!r}.")
    return name


def check_name(name: str) -> str:
    if not NAME.fullmatch(name_as_text(name)):
        raise ValueError(
            f"The name {name!r} must be up to 60 letters, digits, '_', '-' or '.', and start with "
            "a letter or digit."
        )
    return name


def check_split_names(splits: Sequence[Any]) -> list[str]:
    """Returns the names as they are stored.

    Shuffling, statistics and `index` go by `train` and `test`.
    """
    for split in splits:
        if not isinstance(split, str) or not FIELD.fullmatch(split) or split.lower() == "all":
            raise ValueError(
                f"The split name {split!r} must be up to 60 letters, digits, '_' or '-', and not "
                "'all'."
            )
    if len({split.lower() for split in splits}) < len(splits):
        raise ValueError(f"The splits {some(splits)} must differ by more than letter case.")
    return [split.lower() if split.lower() in ("train", "test") else split for split in splits]


def digest(document: object) -> str:
    return hashlib.sha256(
        json.dumps(document, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()


def fingerprint(fields: Mapping[str, tuple[str, tuple[int, ...], str]]) -> str:
    """Returns a digest of each field's dtype, shape and the SHA-256 of its bytes in row order."""
    return digest(dict(fields))


def seal(body: Mapping[str, Any], version: int = 1) -> bytes:
    body = {"format_version": version, **body}
    return json.dumps(body | {"checksum": digest(body)}, indent=1).encode()


@contextlib.contextmanager
def unseal(data: bytes, url: str, repair: str) -> Iterator[dict[str, Any]]:
    """Yields the checked document.

    If the `with` block finds a key or value wrong, that is reported as damage.
    """
    try:
        body = json.loads(data)
        if body["format_version"] > FORMAT_VERSION:
            raise DataError(
                f"{url} has the store format version {body['format_version']}, from a newer "
                f"jaxdata; this one reads up to {FORMAT_VERSION}. Upgrade jaxdata. Otherwise: "
                f"{repair}"
            )
        if body.pop("checksum") != digest(body):
            raise ValueError("its checksum does not match")
        yield body
    except WRONG_JSON as error:
        raise DataError(f"{url} is damaged ({str(error)[:200]}). {repair}") from error


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"its {what} is not valid")


@dataclasses.dataclass(frozen=True)
class Layout:
    """How one field's rows lie in shards and chunks."""

    dtype: str
    shape: tuple[int, ...]
    shard_rows: int
    chunk_rows: int

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    @property
    def shards(self) -> int:
        return -(-self.shape[0] // self.shard_rows)

    def shard_file(self, shard: int) -> str:
        return f"c/{shard}" + "/0" * (len(self.shape) - 1)

    def probes(self, shard: int) -> tuple[slice, slice]:
        """Returns the rows of a shard's first and last chunk, whose digest identifies it."""
        start = shard * self.shard_rows
        stop = min(start + self.shard_rows, self.shape[0])
        last = (stop - 1) // self.chunk_rows * self.chunk_rows
        return slice(start, min(start + self.chunk_rows, stop)), slice(last, stop)

    def zarr(self) -> dict[str, Any]:
        codecs = [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}]
        sharding = {
            "chunk_shape": [self.chunk_rows, *self.shape[1:]],
            "codecs": codecs,
            "index_codecs": codecs,
            "index_location": "end",
        }
        grid = {"chunk_shape": [self.shard_rows, *self.shape[1:]]}
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": list(self.shape),
            "data_type": self.dtype,
            "fill_value": False if self.dtype == "bool" else 0,
            "chunk_grid": {"name": "regular", "configuration": grid},
            "chunk_key_encoding": {"name": "default"},
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
        }

    def zarr_json(self) -> bytes:
        return json.dumps(self.zarr()).encode()

    @classmethod
    def from_zarr(cls, metadata: dict[str, Any]) -> Self:
        shard = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        chunk = metadata["codecs"][0]["configuration"]["chunk_shape"][0]
        layout = cls(metadata["data_type"], tuple(metadata["shape"]), shard, chunk)
        sizes = (*layout.shape, shard, chunk)
        require(all(type(size) is int and 0 < size <= limits.ROWS for size in sizes), "shape")
        require(
            layout.dtype in {*DTYPES, *IMAGE_DTYPES} and layout.zarr() == metadata, "array metadata"
        )
        require(chunk * layout.row_bytes <= limits.ROW_BYTES and shard % chunk == 0, "chunk shape")
        require(0 < len(layout.shape) <= limits.RANK and shard // chunk <= 1 << 20, "shard shape")
        return layout


@dataclasses.dataclass(frozen=True)
class Field:
    layout: Layout
    sha256: str  # Of all its bytes, little-endian, in row order.
    shard_digests: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {
            "zarr": self.layout.zarr(),
            "sha256": self.sha256,
            "shard_digests": self.shard_digests,
        }


@dataclasses.dataclass(frozen=True)
class StoredColumn:
    """A column that cannot be in a batch. Its files go by number, as a title may be any text."""

    number: int
    parts: int
    sha256: str  # Of its files, end to end.

    @staticmethod
    def file(number: int, part: int) -> str:
        return f"_columns/{number}.{part}.jsonl"

    @property
    def files(self) -> list[str]:
        return [self.file(self.number, part) for part in range(self.parts)]


def _columns_from_json(body: Mapping[str, Any], rows: int) -> dict[str, StoredColumn]:
    columns = {title: StoredColumn(**each) for title, each in body.get("columns", {}).items()}
    for each in columns.values():
        require(type(each.number) is type(each.parts) is int and each.parts <= rows, "column")
    return columns


def fingerprint_of(fields: Mapping[str, Field]) -> str:
    return fingerprint(
        {name: (f.layout.dtype, f.layout.shape, f.sha256) for name, f in fields.items()}
    )


def class_names_from_json(body: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    return {field: tuple(map(str, names)) for field, names in body["class_names"].items()}


@dataclasses.dataclass(frozen=True, eq=False)
class Origin:
    """Where a copy came from."""

    edition: str
    paths: tuple[str, ...] = ()  # `source=`, as it was given.
    files: tuple[Mapping[str, Any], ...] = ()  # The path, size and times of each file read.
    reading: str = ""  # For a registered dataset, a digest of how its spec has files read.
    rules: int = READING_RULES  # The version of the rules by which the files were read.
    is_published: bool = False  # The files had the checksums of the dataset's downloads.


@dataclasses.dataclass(frozen=True, eq=False)
class Manifest:
    folder: str
    fields: Mapping[str, Field]
    fingerprint: str
    stats: Stats
    class_names: Mapping[str, tuple[str, ...]]
    origin: Origin
    written_ns: int
    columns: Mapping[str, StoredColumn] = dataclasses.field(default_factory=dict)  # By title.

    @property
    def rows(self) -> int:
        return self.fields["image"].layout.shape[0]

    @classmethod
    def from_json(cls, body: dict[str, Any], key: str) -> Self:
        folder = FOLDER.fullmatch(body["folder"])
        require(folder and folder[1] == key, "folder")
        fields = {
            name: Field(
                Layout.from_zarr(each["zarr"]), each["sha256"], tuple(each["shard_digests"])
            )
            for name, each in body["fields"].items()
        }
        image = fields["image"].layout
        require(image.dtype in IMAGE_DTYPES and len(image.shape) == 4, "image field")
        for name, field in fields.items():
            require(FIELD.fullmatch(name) and field.layout.shape[0] == image.shape[0], "field")
            require(len(field.shard_digests) == field.layout.shards, "list of shards")
        require(body["fingerprint"] == fingerprint_of(fields), "fingerprint")
        source = body["source"]
        files = tuple(file | {"path": str(file["path"])} for file in source["files"])
        paths = tuple(map(str, source["paths"]))
        reading = str(source.get("reading", ""))
        rules = int(source.get("rules", 0))
        is_published = bool(source.get("is_published"))
        origin = Origin(str(source["edition"]), paths, files, reading, rules, is_published)
        stats = stats_from_json(body["statistics"], image.shape, image.dtype)
        names = class_names_from_json(body)
        return cls(
            body["folder"],
            fields,
            body["fingerprint"],
            stats,
            names,
            origin,
            int(body["written_ns"]),
            _columns_from_json(body, image.shape[0]),
        )
