"""Rows as they wait spread over a mesh: one table of records, an equal part on each device."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxdata._dataset.rows import Rows
from jaxdata._loader import columns
from jaxdata._loader.records import Records, aligned
from jaxdata._sampling.tables import look_up, row_width


def split_over(mesh: Mesh) -> PartitionSpec:
    return PartitionSpec(mesh.axis_names)


def spec(rows: Rows, records: Records, mesh: Mesh) -> jax.ShapeDtypeStruct:
    length = columns.capacity(rows)
    shape = length + -length % mesh.size, row_width(records.dtype.itemsize)
    return jax.ShapeDtypeStruct(shape, np.uint8, sharding=NamedSharding(mesh, split_over(mesh)))


def read(rows: Rows, records: Records, mesh: Mesh) -> jax.Array:
    """Returns the rows, spread over the devices.

    This host reads only its devices' parts, one at a time.
    """
    table, parts = spec(rows, records, mesh), []
    shape = table.sharding.shard_shape(table.shape)
    for device, (own, _) in table.sharding.addressable_devices_indices_map(table.shape).items():
        with jax.transfer_guard_host_to_device("allow"):
            part = jax.device_put(
                records.read(rows.select(own), aligned(shape, make=np.zeros)), device
            )
        parts.append(part.block_until_ready())
    return jax.make_array_from_single_device_arrays(table.shape, table.sharding, parts)


def exchange(part: jax.Array, wanted: jax.Array, mesh: Mesh) -> jax.Array:
    """Returns this device's rows of `wanted`, which is [devices, ...], inside a `shard_map` over
    `mesh`.

    Each device gives the rows that it owns and zeros for the rest, and one collective adds them.
    """
    own = wanted - jax.lax.axis_index(mesh.axis_names) * len(part)
    mine = (own >= 0) & (own < len(part))
    given = jnp.where(mine[..., None], look_up(part, jnp.where(mine, own, 0)), np.uint8(0))
    return jax.lax.psum_scatter(given, mesh.axis_names)
