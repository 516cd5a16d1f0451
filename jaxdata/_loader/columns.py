"""Rows as they wait on a device: one array for each field, and one for `index`.

A field with one value for each row is a vector. Any other is a table of bytes, with padded rows.
"""

from collections.abc import Iterable, Mapping

import jax
import numpy as np

from jaxdata._dataset.rows import FieldSpec, Rows
from jaxdata._loader.records import aligned, from_bytes
from jaxdata._sampling.tables import gather_rows, look_up, row_width, shared_length


def capacity(rows: Rows) -> int:
    """Returns the rows that a table has room for. Views are padded, so that they share programs."""
    stored = sum(copy.manifest.rows for copy in rows.copies)
    length = shared_length(len(rows), sum(map(_width, _fields(rows).values())), 16 << 20)
    return length if len(rows) > stored else min(length, stored)


def _fields(rows: Rows) -> dict[str, FieldSpec]:
    return rows.fields | {"index": FieldSpec(np.dtype(np.int32), ())}


def _width(spec: FieldSpec) -> int:
    return row_width(spec.nbytes) if spec.shape else spec.nbytes


def specs(rows: Rows) -> dict[str, jax.ShapeDtypeStruct]:
    return {
        name: jax.ShapeDtypeStruct((capacity(rows), _width(spec)), np.uint8)
        if spec.shape
        else jax.ShapeDtypeStruct((capacity(rows),), spec.dtype)
        for name, spec in _fields(rows).items()
    }


def nbytes(rows: Rows) -> int:
    return sum(spec.size * spec.dtype.itemsize for spec in specs(rows).values())


def read(rows: Rows) -> dict[str, np.ndarray]:
    columns = {
        name: aligned(spec.shape, spec.dtype, np.zeros) for name, spec in specs(rows).items()
    }
    columns["index"][: len(rows)] = rows.index
    for name, spec in rows.fields.items():
        values = columns[name][: len(rows)]
        if spec.shape:
            values = values[:, : spec.nbytes].view(spec.dtype).reshape(len(rows), *spec.shape)
        rows.read(name, out=values)
    return columns


def gather(
    columns: Mapping[str, jax.Array], fields: Iterable[tuple[str, FieldSpec]], rows: jax.Array
) -> dict[str, jax.Array]:
    return {"index": look_up(columns["index"], rows)} | {
        name: from_bytes(gather_rows(columns[name], rows, spec.nbytes), spec)
        if spec.shape
        else look_up(columns[name], rows)
        for name, spec in fields
    }
