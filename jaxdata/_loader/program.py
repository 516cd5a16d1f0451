"""The program that runs on the devices: each prepares its own rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import NamedSharding, PartitionSpec, get_abstract_mesh

from jaxdata._base.fusion import made_with, usual_promotion
from jaxdata._loader import columns
from jaxdata._loader.recipe import Recipe
from jaxdata._loader.records import STEP, Records
from jaxdata._loader.sharding import BatchSharding
from jaxdata._loader.tables import Tables
from jaxdata._sampling.orders import ChosenOrder, StreamPosition
from jaxdata._transforms.stages import Batch

# (tables, slots, a feed's input) → for each step, those rows' fields, and STEP for each row.
Fetch = Callable[[Tables, jax.Array, jax.Array], list[Batch]]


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
    batch_sharding: BatchSharding
    records: Records
    users_code: str = ""  # A digest of what users' functions do; see `compiling.with_traced_steps`.
    owner: object = None  # An object of its own, if no other loader may have this program.

    @property
    def has_callbacks(self) -> bool:
        return self.owner is not None

    def choosing(self, shape: tuple[int, ...]) -> "Program":
        """Returns the program that makes a batch of this shape from the caller's own rows."""
        sharding = self.batch_sharding.reshaped(shape)
        own = self.recipe.order
        order = ChosenOrder(own.rows, sharding.rows, own.steps, own.alike_in_a_row)
        recipe = dataclasses.replace(self.recipe, order=order)
        return dataclasses.replace(self, recipe=recipe, batch_sharding=sharding)

    def from_columns(self, tables: Tables, steps: jax.Array) -> list[Batch]:
        """Returns the batches of a few steps, when every device has every row."""
        return self._run(self._gather, tables, steps)

    def from_shards(self, tables: Tables, steps: jax.Array) -> list[Batch]:
        """Returns the batches of a few steps, when each device has a part of the rows."""
        if get_abstract_mesh().manual_axes:  # The caller's shard_map has gathered all the parts.
            return self.from_columns(tables, steps)
        return self._run(self._exchange, tables, steps)

    def from_records(self, tables: Tables, records: jax.Array) -> list[Batch]:
        """Returns batches of the uint8 [steps, *batch axes, bytes] that the hosts gathered."""
        return self._run(self._unpack, tables, records)

    def _locate(self, tables: Tables, step: jax.Array, slots: Any) -> StreamPosition:
        return self.recipe.order.with_sizes(tables.sizes).locate(tables.seed, step, slots)

    def _rows(self, tables: Tables, step: jax.Array, slots: Any) -> tuple[jax.Array, jax.Array]:
        order = self.recipe.order.with_sizes(tables.sizes)
        return order.at(tables.order, self._locate(tables, step, slots))

    def _gather(self, tables: Tables, slots: jax.Array, steps: jax.Array) -> list[Batch]:
        rows, mask = self._rows(tables, steps[:, None], slots)
        gather = functools.partial(
            columns.gather, tables.columns, tables.shared, self.records.fields
        )
        return _marked(list(map(gather, rows)), made_with(rows, mask), steps)

    def _exchange(self, tables: Tables, slots: jax.Array, steps: jax.Array) -> list[Batch]:
        mesh = self.batch_sharding.mesh
        everyones_slots = self.batch_sharding.slots_by_device()[:, None]
        rows, mask = self._rows(tables, steps[None, :, None], everyones_slots)
        received = columns.exchange(tables.columns, self.records.fields, rows, mesh)
        by_step = _reshaped(received, 1, (len(steps), len(slots)))
        batches = [{name: by_step[name][n] for name in by_step} for n in range(len(steps))]
        return _marked(batches, mask[jax.lax.axis_index(mesh.axis_names)], steps)

    def _unpack(self, tables: Tables, slots: jax.Array, records: jax.Array) -> list[Batch]:
        records = records.reshape(len(records), len(slots), -1)
        return [self.records.unpack(records[number]) for number in range(len(records))]

    def _on_each_device(
        self, fetch: Fetch, tables: Tables, slots: jax.Array, inputs: jax.Array
    ) -> tuple[list[Batch], list[jax.Array]]:
        """Returns the batches, and their steps. Every device knows those, so none need be told."""

        @jax.jit  # So that it is traced once.
        def prepared(tables: Tables, slots: jax.Array, step: jax.Array, batch: Batch) -> Batch:
            place = self._locate(tables, step, slots.ravel())
            return _reshaped(self.recipe.prepare(tables.normalize, place, batch), 1, slots.shape)

        # A copy of the work for each step: a loop or a vmap would have to copy each batch out.
        batches = fetch(tables, slots.ravel(), inputs)
        steps = [batch.pop(STEP)[0] for batch in batches]
        each = functools.partial(prepared, tables.without_rows(), slots)
        return list(map(each, steps, batches)), steps

    def _whole(self, fetch: Fetch, is_split: bool, tables: Tables, inputs: Any) -> list[Batch]:
        sharding = self.batch_sharding
        spec = sharding.sharding.spec
        function: Callable[..., Any] = functools.partial(self._on_each_device, fetch)
        # Naming the devices lets a caller's jit find them even if none of its arguments does.
        is_own_mesh = get_abstract_mesh() == sharding.mesh.abstract_mesh
        mesh = sharding.mesh if is_own_mesh else get_abstract_mesh()
        if is_split:
            table_specs = jax.tree.map(lambda _: PartitionSpec(), tables)
            if fetch == self._exchange:
                parts = dict.fromkeys(tables.columns, columns.split_over(sharding.mesh))
                table_specs = dataclasses.replace(table_specs, columns=parts)
            input_spec = sharding.stacked.spec if fetch == self._unpack else PartitionSpec()
            function = jax.shard_map(
                function,
                mesh=mesh,
                in_specs=(table_specs, spec, input_spec),
                out_specs=(spec, PartitionSpec()),
                check_vma=False,
            )
        slots = jnp.arange(sharding.rows, dtype=jnp.uint32).reshape(sharding.shape)
        batches, steps = function(tables, slots, inputs)
        batches = [self._transformed(tables, *each) for each in zip(steps, batches, strict=True)]
        if is_split and self.recipe.transform:
            batches = jax.lax.with_sharding_constraint(batches, NamedSharding(mesh, spec))
        return batches

    def _transformed(self, tables: Tables, step: jax.Array, batch: Batch) -> Batch:
        shape = self.batch_sharding.shape
        if not self.recipe.transform:
            return batch
        flat = _reshaped(batch, len(shape), (self.batch_sharding.rows,))
        return _reshaped(self.recipe.finish(self._locate(tables, step, 0), flat), 1, shape)

    @usual_promotion()
    def _run(self, fetch: Fetch, tables: Tables, inputs: jax.Array) -> list[Batch]:
        mesh = self.batch_sharding.mesh
        spec = self.batch_sharding.sharding.spec
        if get_abstract_mesh().manual_axes:  # The caller's own shard_map.
            return self._whole(fetch, False, tables, inputs)
        is_split = (mesh.size > 1 and any(spec)) or fetch == self._exchange
        whole = functools.partial(self._whole, fetch, is_split)
        explicit = mesh.abstract_mesh.explicit_axes
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            if explicit:
                # Users' functions and plain gathers cannot be asked to name their output shardings.
                groups = (axes if isinstance(axes, tuple) else (axes,) for axes in spec)
                typed = (tuple(axis for axis in axes if axis in explicit) for axes in groups)
                result = PartitionSpec(*(axes or None for axes in typed))
                whole = jax.sharding.auto_axes(whole, axes=explicit, out_sharding=result)
            return whole(tables, inputs)
