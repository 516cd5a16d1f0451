"""The short last batch of an epoch: its real rows, cut from the padded one."""

import functools
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

from jaxdata._loader.sharding import BatchSharding
from jaxdata._transforms.stages import Batch


def shortened(batch: Batch, rows: int, batch_sharding: BatchSharding) -> Batch:
    """Returns a batch's first rows, on every device if they do not divide among the devices.

    They go by way of the host, so that no program is compiled for each length.
    """
    sharding = batch_sharding.delivered
    if rows % batch_sharding.parts_of(0):
        sharding = NamedSharding(
            batch_sharding.mesh, PartitionSpec(), memory_kind=sharding.memory_kind
        )

    def cut(array: jax.Array) -> jax.Array:
        if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
            data = cut(jax.random.key_data(array))
            return jax.random.wrap_key_data(data, impl=jax.random.key_impl(array))
        values = np.array(np.asarray(array)[:rows])
        return jax.make_array_from_callback(values.shape, sharding, lambda index: values[index])

    with jax.set_mesh(batch_sharding.mesh), jax.transfer_guard("allow"), jax.disable_jit(False):
        if not batch_sharding.sharding.is_fully_addressable:
            batch = _gathering(batch_sharding.replicated)(batch)
        return jax.tree.map(cut, batch)


@functools.lru_cache(16)
def _gathering(replicated: NamedSharding) -> Any:
    return jax.jit(lambda batch: batch, out_shardings=replicated)
