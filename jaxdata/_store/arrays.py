"""Opens one field as a tensorstore array."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import tensorstore as ts

from jaxdata._store.backends import Backend
from jaxdata._store.manifest import Layout


def open_array(backend: Backend, path: str, layout: Layout, *, cache_bytes: int = 0) -> Any:
    """The manifest's metadata is used, never `zarr.json`, so opening reads and writes nothing."""
    spec = {
        "driver": "zarr3",
        "kvstore": backend.spec(path),
        "metadata": layout.zarr(),
        # Otherwise a lost chunk would read as zeros, and could not be told from a black image.
        "fill_missing_data_reads": False,
        "store_data_equal_to_fill_value": True,
        "recheck_cached_data": False,
    }
    context = ts.Context(backend.context() | {"cache_pool": {"total_bytes_limit": cache_bytes}})
    return ts.open(spec, context=context, open=True, assume_metadata=True).result()


def little_endian(rows: np.ndarray) -> np.ndarray:
    """The bytes that digests cover."""
    return np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)


def digest_of(pieces: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(little_endian(piece).data)
    return digest.hexdigest()
