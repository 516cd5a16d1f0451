"""The digests by which stored copies of catalog and registered datasets are found.

They are part of the store's format: with other digests, users' copies would not be found.
"""

import dataclasses
import hashlib
from collections.abc import Mapping

from jaxdata._catalog.spec import DatasetSpec, Edition

# What the copies of built-in datasets are marked with. Some were stored with the second.
BUILT_IN_MARKS = "", "catalog"
# These fields of an edition are always in its digest. Any other is there unless it is the default,
# so that a new field changes no digest.
_FIRST_FIELDS = (
    "label_column", "image_key", "channels", "planar", "label_bytes", "format", "name", "files",
    "label_base", "transposed", "zero_label", "bundled", "val_as", "train_files", "telling",
    "example",
)  # fmt: skip


class _Verbatim(str):
    """Text that enters a digest without quotation marks."""

    def __repr__(self) -> str:
        return str(self)


def store_key(identity: object) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]


def published_key(spec: DatasetSpec, split: str, mark: str) -> str:
    """Returns the key of the copy that is made from the published files."""
    known = spec.splits[split]
    checksums = [each.checksum for each in known.downloads]
    files = checksums or (known.image_sha256, known.label_sha256)
    return store_key((files, mark) if mark else files)


def marks_of(spec: DatasetSpec) -> tuple[str, ...]:
    """Returns the marks that a dataset's copies may have. New copies get the first.

    A registered dataset's is a digest of its spec, so that a changed spec converts again.
    """
    if not spec.registered:
        return BUILT_IN_MARKS
    editions = tuple(map(_first_fields, spec.editions))
    optional = [*map(_later_fields, spec.editions), spec.split_paths]
    identity = spec.image_shape, editions, spec.taxonomy.names, *filter(None, optional)
    return (store_key(identity),)


def _first_fields(edition: Edition) -> _Verbatim:
    fields = ", ".join(f"{name}={getattr(edition, name)!r}" for name in _FIRST_FIELDS)
    return _Verbatim(f"Edition({fields})")


def _later_fields(edition: Edition) -> Mapping[str, object]:
    later = [field for field in dataclasses.fields(edition) if field.name not in _FIRST_FIELDS]
    values = vars(edition)
    return {each.name: values[each.name] for each in later if values[each.name] != each.default}
