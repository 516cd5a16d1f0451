"""The program that runs on the devices: each prepares its own rows, with no communication."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import AxisType, PartitionSpec

from jaxdata._batch import cpu
from jaxdata._batch.mixing import Batch
from jaxdata._batch.order import Tables
from jaxdata._batch.recipe import Recipe
from jaxdata._loader.placement import Placement
from jaxdata._loader.records import STEP, Records

Fetch = Callable[..., Batch]  # (tables, slots, *sharded) → those rows' fields, and STEP for each.


def _reshaped(tree: Any, axes: int, shape: tuple[int, ...]) -> Any:
    """With the first `axes` axes of every array replaced by `shape`."""
    return jax.tree.map(lambda array: jnp.reshape(array, (*shape, *jnp.shape(array)[axes:])), tree)


@dataclasses.dataclass(frozen=True)
class Program:
    """Equal programs compile to the same thing, so this is what caches are keyed on."""

    recipe: Recipe
    placement: Placement
    records: Records
    users_code: str = ""  # A digest of what users' functions do; see `pinned`.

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
        rows, mask = cpu.apart(order.at, tables["order"], place)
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
        if split:
            specs = (PartitionSpec(), *[spec] * (1 + len(sharded)))
            function = jax.shard_map(function, in_specs=specs, out_specs=spec, check_vma=False)
        batch = function(tables, jnp.arange(rows, dtype=jnp.uint32).reshape(shape), *sharded)
        step = batch.pop(STEP)
        if not self.recipe.transform:
            return batch
        place = self.recipe.order.place(tables["seed"], step.ravel()[0], 0)
        batch = _reshaped(
            self.recipe.finish(place, _reshaped(batch, len(shape), (rows,))), 1, shape
        )
        return jax.lax.with_sharding_constraint(batch, spec) if split else batch

    @jax.numpy_rank_promotion("allow")
    def _run(self, fetch: Fetch, tables: Tables, *sharded: jax.Array) -> Batch:
        mesh, spec = self.placement.mesh, self.placement.sharding.spec
        if jax.sharding.get_abstract_mesh().manual_axes:  # The caller's own shard_map.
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


@contextlib.contextmanager
def _own_settings(placement: Placement) -> Iterator[None]:
    with jax.set_mesh(placement.mesh), jax.disable_jit(False):
        yield


def pinned(program: Program, tables: Tables) -> Program:
    """`program`, made equal to another only while users' functions do the same in both.

    A function may read a global or an attribute that has changed since it was last traced.
    """
    if not program.recipe.has_users_steps:
        return program
    shape = (*program.placement.shape, program.records.dtype.itemsize)
    records = jax.ShapeDtypeStruct(shape, jnp.uint8, sharding=program.placement.sharding)
    constants = {name: tables[name] for name in ("seed", "normalize")}
    with _own_settings(program.placement):
        text = (
            jax.jit(lambda *inputs: program.from_records(*inputs))
            .lower(constants, records)
            .as_text()
        )
    return dataclasses.replace(program, users_code=hashlib.sha256(text.encode()).hexdigest())


class Compiled:
    """A program traced for given inputs, to be compiled once.

    Compiling ahead of time, unlike `jit`, ignores the caller's mesh and settings from then on.
    """

    def __init__(self, program: Program, resident: bool, inputs: Any) -> None:
        self._placement = program.placement
        function = program.from_columns if resident else program.from_records
        with _own_settings(self._placement):
            self._traced = jax.jit(function, out_shardings=self._placement.sharding).trace(*inputs)
            self._lowered = self._traced.lower()
        self._executable: Any = None

    @property
    def element_spec(self) -> dict[str, jax.ShapeDtypeStruct]:
        def spec(out: Any) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(
                out.shape, out.dtype, sharding=self._placement.sharding, weak_type=out.weak_type
            )

        return jax.tree.map(spec, self._traced.out_info)

    def compile(self) -> Any:
        """May run on any thread: lowering, which reads JAX's thread-local settings, is done."""
        self._executable = self._executable or self._lowered.compile()
        return self._executable


def compiled(program: Program, resident: bool, tables: Tables) -> Compiled:
    """Traces `program` for tables like these, which raises what is wrong with users' functions."""
    placement = program.placement
    leaves, structure = jax.tree.flatten(tables)
    inputs = tuple(
        jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=placement.replicated) for a in leaves
    )
    return _compiled(program, resident, structure, inputs, jax.config.values["jax_enable_x64"])


@functools.lru_cache(16)  # A sweep over seeds compiles once; a thousand loaders keep no more.
def _compiled(
    program: Program, resident: bool, structure: Any, leaves: tuple[Any, ...], x64: bool
) -> Compiled:
    placement = program.placement
    if resident:
        second = jax.ShapeDtypeStruct((), jnp.uint32, sharding=placement.replicated)
    else:
        shape = (*placement.shape, program.records.dtype.itemsize)
        second = jax.ShapeDtypeStruct(shape, jnp.uint8, sharding=placement.sharding)
    return Compiled(program, resident, (structure.unflatten(leaves), second))
