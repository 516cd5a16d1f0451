"""The program that runs on the devices: each prepares its own rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec, get_abstract_mesh

from jaxdata._base.fusion import usual_promotion
from jaxdata._loader import columns, shards
from jaxdata._loader.recipe import Recipe
from jaxdata._loader.records import STEP, Records
from jaxdata._loader.sharding import BatchSharding
from jaxdata._sampling.orders import StreamPosition, Tables
from jaxdata._sampling.tables import look_up
from jaxdata._transforms.stages import Batch

# (tables, slots, *sharded) → for each step, those rows' fields, and STEP for each row.
Fetch = Callable[..., list[Batch]]


def without_order(tables: Tables) -> Tables:
    """Returns the tables that `Program.from_records` needs, as the hosts have already chosen the
    rows.
    """
    return {name: tables[name] for name in ("seed", "sizes", "normalize")}


def _reshaped(tree: Any, axes: int, shape: tuple[int, ...]) -> Any:
    """Returns a batch with the first `axes` axes of every array replaced by `shape`."""
    return jax.tree.map(lambda array: jnp.reshape(array, (*shape, *jnp.shape(array)[axes:])), tree)


def _marked(batches: list[Batch], masks: jax.Array, steps: jax.Array) -> list[Batch]:
    return [
        batch | {"mask": mask, STEP: jnp.broadcast_to(step, mask.shape)}
        for batch, mask, step in zip(batches, masks, steps, strict=True)
    ]


@dataclasses.dataclass(frozen=True)
class Program:
    """Equal programs compile to the same thing, so this is what caches are keyed on."""

    recipe: Recipe
    placement: BatchSharding
    records: Records
    users_code: str = ""  # A digest of what users' functions do; see `compiling.with_traced_steps`.
    owner: object = None  # An object of its own, if no other loader may have this program.

    def from_columns(self, tables: Tables, steps: jax.Array) -> list[Batch]:
        """Returns the batches of a few steps, from `tables["columns"]`, which has every row."""
        return self._run(self._gather, {**tables, STEP: steps})

    def from_shards(self, tables: Tables, steps: jax.Array) -> list[Batch]:
        """Returns the batches of a few steps, from `tables["shards"]`: some of the rows on each
        device.
        """
        # A caller's own shard_map has gathered the whole table on each device.
        fetch = self._look_up if get_abstract_mesh().manual_axes else self._exchange
        return self._run(fetch, {**tables, STEP: steps})

    def from_records(self, tables: Tables, records: jax.Array) -> list[Batch]:
        """Returns batches of the uint8 [steps, *batch axes, bytes] that the hosts gathered."""
        return self._run(self._unpack, tables, records)

    def _place(self, tables: Tables, step: jax.Array, slots: Any) -> StreamPosition:
        return self.recipe.order.with_sizes(tables["sizes"]).place(tables["seed"], step, slots)

    def _rows(self, tables: Tables, step: jax.Array, slots: Any) -> tuple[jax.Array, jax.Array]:
        order = self.recipe.order.with_sizes(tables["sizes"])
        return order.at(tables["order"], self._place(tables, step, slots))

    def _gather(self, tables: Tables, slots: jax.Array) -> list[Batch]:
        rows, mask = self._rows(tables, tables[STEP][:, None], slots)
        batches = [columns.gather(tables["columns"], self.records.fields, each) for each in rows]
        return _marked(batches, mask, tables[STEP])

    def _exchange(self, tables: Tables, slots: jax.Array) -> list[Batch]:
        everyone, mesh = self.placement.slots_by_device()[:, None], self.placement.mesh
        rows, mask = self._rows(tables, tables[STEP][None, :, None], everyone)
        own = mask[jax.lax.axis_index(mesh.axis_names)]
        batches = self._unpack(tables, slots, shards.exchange(tables["shards"], rows, mesh))
        return _marked(batches, own, tables[STEP])

    def _look_up(self, tables: Tables, slots: jax.Array) -> list[Batch]:
        rows, mask = self._rows(tables, tables[STEP][:, None], slots)
        batches = self._unpack(tables, slots, look_up(tables["shards"], rows))
        return _marked(batches, mask, tables[STEP])

    def _unpack(self, tables: Tables, slots: jax.Array, records: jax.Array) -> list[Batch]:
        records = records.reshape(len(records), len(slots), -1)
        return [self.records.unpack(records[number]) for number in range(len(records))]

    def _on_each_device(
        self, fetch: Fetch, tables: Tables, slots: jax.Array, *sharded: jax.Array
    ) -> tuple[list[Batch], list[jax.Array]]:
        """Returns the batches, and their steps. Every device knows those, so none need be told."""

        @jax.jit  # So that it is traced once.
        def prepared(tables: Tables, slots: jax.Array, step: jax.Array, batch: Batch) -> Batch:
            place = self._place(tables, step, slots.ravel())
            return _reshaped(self.recipe.prepare(tables["normalize"], place, batch), 1, slots.shape)

        # A copy of the work for each step: a loop or a vmap would have to copy each batch out.
        batches = fetch(tables, slots.ravel(), *sharded)
        steps = [batch.pop(STEP)[0] for batch in batches]
        each = functools.partial(prepared, without_order(tables), slots)
        return list(map(each, steps, batches)), steps

    def _whole(self, fetch: Fetch, split: bool, tables: Tables, *sharded: jax.Array) -> list[Batch]:
        shape, rows, spec = self.placement.shape, self.placement.rows, self.placement.sharding.spec
        function: Callable[..., Any] = functools.partial(self._on_each_device, fetch)
        # Naming the devices lets a caller's jit find them even if none of its arguments does.
        same = get_abstract_mesh() == self.placement.mesh.abstract_mesh
        mesh = self.placement.mesh if same else get_abstract_mesh()
        if split:
            layout = dict.fromkeys(tables, PartitionSpec())
            if "shards" in tables:
                layout["shards"] = shards.split_over(self.placement.mesh)
            specs = (layout, spec, *[self.placement.stacked.spec] * len(sharded))
            function = jax.shard_map(
                function,
                mesh=mesh,
                in_specs=specs,
                out_specs=(spec, PartitionSpec()),
                check_vma=False,
            )
        slots = jnp.arange(rows, dtype=jnp.uint32).reshape(shape)
        batches, steps = function(tables, slots, *sharded)
        batches = [self._transformed(tables, *each) for each in zip(steps, batches, strict=True)]
        if split and self.recipe.transform:
            batches = jax.lax.with_sharding_constraint(batches, NamedSharding(mesh, spec))
        return batches

    def _transformed(self, tables: Tables, step: jax.Array, batch: Batch) -> Batch:
        shape = self.placement.shape
        if not self.recipe.transform:
            return batch
        place = self._place(tables, step, 0)
        flat = _reshaped(batch, len(shape), (self.placement.rows,))
        return _reshaped(self.recipe.finish(place, flat), 1, shape)

    @usual_promotion()
    def _run(self, fetch: Fetch, tables: Tables, *sharded: jax.Array) -> list[Batch]:
        mesh, spec = self.placement.mesh, self.placement.sharding.spec
        if get_abstract_mesh().manual_axes:  # The caller's own shard_map.
            return self._whole(fetch, False, tables, *sharded)
        whole = functools.partial(
            self._whole, fetch, (mesh.size > 1 and any(spec)) or "shards" in tables
        )
        explicit = {
            name
            for name, kind in zip(mesh.axis_names, mesh.axis_types, strict=True)
            if kind == AxisType.Explicit
        }
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            if not explicit:
                return whole(tables, *sharded)
            # Users' functions and plain gathers cannot be asked to name their output shardings.
            groups = (axes if isinstance(axes, tuple) else (axes,) for axes in spec)
            typed = PartitionSpec(
                *(tuple(axis for axis in axes if axis in explicit) or None for axes in groups)
            )
            return jax.sharding.auto_axes(whole, axes=tuple(explicit), out_sharding=typed)(
                tables, *sharded
            )
