"""Runs a user's function over blocks of rows, on all of this process's devices."""

import collections
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec
from jax.tree_util import Partial

from jaxdata._base.meshes import data_mesh
from jaxdata._base.purity import is_pure, text_of

Rows = dict[str, np.ndarray]
_IN_FLIGHT = 1  # Blocks that the devices work on while the next is read and the last is stored.


def run_batched(
    function: Callable[..., Any], blocks: Iterable[Rows], batch_size: int
) -> Iterator[tuple[Rows, Any]]:
    """Yields each block with `function(block)` as NumPy arrays.

    Blocks are filled up to one length that divides among the devices, so it compiles once.
    """
    mesh = data_mesh(jax.local_devices())
    length = batch_size + -batch_size % mesh.size
    function = function if isinstance(function, Partial) else Partial(function)
    function = jax.device_put(function, NamedSharding(mesh, PartitionSpec()))
    call = jax.jit(lambda function, batch: function(batch))

    def start(block: Rows, is_first: bool) -> Any:
        filled = {name: each[np.arange(length) % len(each)] for name, each in block.items()}
        with jax.set_mesh(mesh):
            batch = jax.device_put(filled, NamedSharding(mesh, PartitionSpec("data")))
            if is_first and not is_pure(lambda: text_of(operator.call, function, batch)):
                raise ValueError(
                    "map's function draws from random or NumPy, or does something else each time "
                    "that it is called. It is traced once, so every batch would get one draw. Draw "
                    "with jax.random, from a key folded with each row's batch['index']."
                )
            return call(function, batch)

    def finish(block: Rows, result: Any) -> tuple[Rows, Any]:
        for path, values in jax.tree.leaves_with_path(result):
            if values.shape[:1] != (length,):
                raise ValueError(
                    f"map's function must return a row for each of the batch's {length}; its "
                    f"result{jax.tree_util.keystr(path)} has the shape {values.shape}."
                )
        return block, jax.tree.map(lambda each: each[: len(block["image"])], jax.device_get(result))

    started: collections.deque[tuple[Rows, Any]] = collections.deque()
    for block in blocks:
        started.append((block, start(block, is_first=not started)))
        if len(started) > _IN_FLIGHT:
            yield finish(*started.popleft())
    yield from (finish(*each) for each in started)
