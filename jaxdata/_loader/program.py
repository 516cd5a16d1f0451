"""The program that runs on the devices: each prepares its own rows, with no communication."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, NamedSharding, PartitionSpec, get_abstract_mesh

from jaxdata._batch.mixing import Batch
from jaxdata._batch.order import Tables
from jaxdata._batch.recipe import Recipe
from jaxdata._loader.placement import Placement
from jaxdata._loader.records import STEP, Records

Fetch = Callable[..., Batch]  # (tables, slots, *sharded) → those rows' fields, and STEP for each.


def without_order(tables: Tables) -> Tables:
    """What `Program.from_records` needs: the hosts have already chosen the rows."""
    return {name: tables[name] for name in ("seed", "normalize")}


def _reshaped(tree: Any, axes: int, shape: tuple[int, ...]) -> Any:
    """With the first `axes` axes of every array replaced by `shape`."""
    return jax.tree.map(lambda array: jnp.reshape(array, (*shape, *jnp.shape(array)[axes:])), tree)


@dataclasses.dataclass(frozen=True)
class Program:
    """Equal programs compile to the same thing, so this is what caches are keyed on."""

    recipe: Recipe
    placement: Placement
    records: Records
    users_code: str = ""  # A digest of what users' functions do; see `compiling.pinned`.

    def from_columns(self, tables: Tables, step: jax.Array) -> Batch:
        """The batch of a step, from `tables["columns"]`: every row, flat, on every device."""
        return self._run(self._gather, {**tables, STEP: step})

    def from_records(self, tables: Tables, records: jax.Array) -> Batch:
        """The batch in `records`, uint8 [*batch axes, bytes], which the hosts have gathered."""
        return self._run(
            lambda tables, slots, records: self.records.unpack(records), tables, records
        )

    def _gather(self, tables: Tables, slots: jax.Array) -> Batch:
        order = self.recipe.order
        place = order.place(tables["seed"], tables[STEP], slots)
        rows, mask = order.at(tables["order"], place)
        fields = {
            name: each.at[rows].get(mode="promise_in_bounds")
            for name, each in tables["columns"].items()
        }
        fields |= {
            name: fields[name].reshape(-1, *spec.shape) for name, spec in self.records.fields
        }
        return fields | {"mask": mask, STEP: jnp.broadcast_to(tables[STEP], slots.shape)}

    def _on_each_device(
        self, fetch: Fetch, tables: Tables, slots: jax.Array, *sharded: jax.Array
    ) -> Batch:
        flat = _reshaped((slots, *sharded), slots.ndim, (slots.size,))
        batch = fetch(tables, *flat)
        place = self.recipe.order.place(tables["seed"], batch[STEP][0], flat[0])
        batch["image"] = self.recipe.prepare(tables["normalize"], place, batch["image"])
        return _reshaped(batch, 1, slots.shape)

    def _whole(self, fetch: Fetch, split: bool, tables: Tables, *sharded: jax.Array) -> Batch:
        shape, rows, spec = self.placement.shape, self.placement.rows, self.placement.sharding.spec
        function: Callable[..., Batch] = functools.partial(self._on_each_device, fetch)
        # Naming the devices lets a caller's jit find them even if none of its arguments does.
        same = get_abstract_mesh() == self.placement.mesh.abstract_mesh
        mesh = self.placement.mesh if same else get_abstract_mesh()
        if split:
            specs = (PartitionSpec(), *[spec] * (1 + len(sharded)))
            function = jax.shard_map(
                function, mesh=mesh, in_specs=specs, out_specs=spec, check_vma=False
            )
        batch = function(tables, jnp.arange(rows, dtype=jnp.uint32).reshape(shape), *sharded)
        step = batch.pop(STEP)
        if not self.recipe.transform:
            return batch
        place = self.recipe.order.place(tables["seed"], step.ravel()[0], 0)
        batch = _reshaped(
            self.recipe.finish(place, _reshaped(batch, len(shape), (rows,))), 1, shape
        )
        if split:
            batch = jax.lax.with_sharding_constraint(batch, NamedSharding(mesh, spec))
        return batch

    @jax.numpy_rank_promotion("allow")
    def _run(self, fetch: Fetch, tables: Tables, *sharded: jax.Array) -> Batch:
        mesh, spec = self.placement.mesh, self.placement.sharding.spec
        if get_abstract_mesh().manual_axes:  # The caller's own shard_map.
            return self._whole(fetch, False, tables, *sharded)
        whole = functools.partial(self._whole, fetch, mesh.size > 1 and any(spec))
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
