"""Rows as they wait on the devices: one array for each field, and one for `index`.

A field with one value for each row is a vector. Any other is a table of bytes, with padded rows.
Either every device has all the rows, or each has an equal part of them.
"""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxdata._dataset.rows import FieldSpec, Rows
from jaxdata._loader.records import aligned, from_bytes
from jaxdata._sampling.orders import Arrays
from jaxdata._sampling.tables import gather_rows, look_up, row_width, shared_length

Fields = Iterable[tuple[str, FieldSpec]]
INDEX = FieldSpec(np.dtype(np.int32), ())


def _fields(rows: Rows) -> dict[str, FieldSpec]:
    return rows.fields | {"index": INDEX}


def _width(spec: FieldSpec) -> int:
    return row_width(spec.nbytes) if spec.shape else spec.nbytes


def capacity(rows: Rows) -> int:
    """Returns the rows that a table has room for. Views are padded, so that they share programs."""
    stored = sum(copy.manifest.rows for copy in rows.copies)
    length = shared_length(len(rows), sum(map(_width, _fields(rows).values())), 16 << 20)
    return length if len(rows) > stored else min(length, stored)


def nbytes(rows: Rows) -> int:
    return capacity(rows) * sum(map(_width, _fields(rows).values()))


def specs(rows: Rows, length: int, sharding: NamedSharding | None = None) -> Arrays:
    def column(spec: FieldSpec) -> jax.ShapeDtypeStruct:
        if spec.shape:
            return jax.ShapeDtypeStruct((length, _width(spec)), np.uint8, sharding=sharding)
        return jax.ShapeDtypeStruct((length,), spec.dtype, sharding=sharding)

    return {name: column(spec) for name, spec in _fields(rows).items()}


def read(rows: Rows, length: int) -> dict[str, np.ndarray]:
    columns = {
        name: aligned(spec.shape, spec.dtype, np.zeros)
        for name, spec in specs(rows, length).items()
    }
    columns["index"][: len(rows)] = rows.index
    for name, spec in rows.fields.items() if len(rows) else ():
        values = columns[name][: len(rows)]
        if spec.shape:
            values = values[:, : spec.nbytes].view(spec.dtype).reshape(len(rows), *spec.shape)
        rows.read(name, out=values)
    return columns


def gather(columns: Arrays, fields: Fields, positions: jax.Array) -> dict[str, jax.Array]:
    """Returns `index` and each field at these positions."""
    batch = {"index": look_up(columns["index"], positions)}
    for name, spec in fields:
        if spec.shape:
            batch[name] = from_bytes(gather_rows(columns[name], positions, spec.nbytes), spec)
        else:
            batch[name] = look_up(columns[name], positions)
    return batch


def split_over(mesh: Mesh) -> PartitionSpec:
    return PartitionSpec(mesh.axis_names)


def spread_specs(rows: Rows, mesh: Mesh) -> Arrays:
    length = capacity(rows)
    return specs(rows, length + -length % mesh.size, NamedSharding(mesh, split_over(mesh)))


def read_spread(rows: Rows, mesh: Mesh) -> Arrays:
    """Returns the columns, spread over the devices. This host reads only its devices' parts."""
    whole = spread_specs(rows, mesh)
    index = whole["index"]
    parts = []
    for device, (own,) in index.sharding.addressable_devices_indices_map(index.shape).items():
        with jax.transfer_guard_host_to_device("allow"):
            part = jax.device_put(read(rows.select(own), index.shape[0] // mesh.size), device)
        parts.append(jax.block_until_ready(part))

    def joined(spec: jax.ShapeDtypeStruct, *arrays: jax.Array) -> jax.Array:
        return jax.make_array_from_single_device_arrays(spec.shape, spec.sharding, list(arrays))

    return jax.tree.map(joined, whole, *parts)


def exchange(part: Arrays, fields: Fields, wanted: jax.Array, mesh: Mesh) -> dict[str, jax.Array]:
    """Returns this device's rows of `wanted`, which is [devices, rows], inside a `shard_map`.

    Each device gives the bytes of the rows that it owns and zeros for the rest, and one collective
    adds them.
    """
    length = len(part["index"])
    own = wanted.ravel() - jax.lax.axis_index(mesh.axis_names) * length
    is_mine = (own >= 0) & (own < length)
    found = gather(part, fields, jnp.where(is_mine, own, 0))
    pieces = [values.reshape(len(own), -1).view(np.uint8) for values in found.values()]
    given = jnp.where(is_mine[:, None], jnp.concatenate(pieces, 1), np.uint8(0))
    received = jax.lax.psum_scatter(given, mesh.axis_names, tiled=True)
    ends = np.cumsum([piece.shape[1] for piece in pieces])
    return {
        name: from_bytes(raw, FieldSpec(values.dtype, values.shape[1:]))
        for (name, values), raw in zip(
            found.items(), jnp.split(received, ends[:-1], 1), strict=True
        )
    }
