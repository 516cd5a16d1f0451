"""SHA-256 digests of arrays, which are the same on every machine."""

import hashlib
from collections.abc import Iterable

import numpy as np


def little_endian(rows: np.ndarray) -> np.ndarray:
    """Returns the bytes that digests cover."""
    return np.ascontiguousarray(rows, rows.dtype.newbyteorder("<")).reshape(-1).view(np.uint8)


def digest_of(pieces: Iterable[np.ndarray]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(little_endian(piece).data)
    return digest.hexdigest()
