"""Compiles a loader's program ahead of time, and keeps the most recent ones."""

import contextlib
import dataclasses
import functools
import hashlib
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jaxdata._batch.order import Tables
from jaxdata._loader.placement import Placement
from jaxdata._loader.program import Program, without_order


@contextlib.contextmanager
def _own_settings(placement: Placement) -> Iterator[None]:
    with jax.set_mesh(placement.mesh), jax.disable_jit(False):
        yield


def _records_spec(program: Program) -> jax.ShapeDtypeStruct:
    shape = (*program.placement.shape, program.records.dtype.itemsize)
    return jax.ShapeDtypeStruct(shape, jnp.uint8, sharding=program.placement.sharding)


def pinned(program: Program, tables: Tables) -> Program:
    """`program`, made equal to another only while users' functions do the same in both.

    A function may read a global or an attribute that has changed since it was last traced.
    """
    if not program.recipe.has_users_steps:
        return program
    with _own_settings(program.placement):
        text = (
            jax.jit(lambda *inputs: program.from_records(*inputs))
            .lower(without_order(tables), _records_spec(program))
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
        second = _records_spec(program)
    return Compiled(program, resident, (structure.unflatten(leaves), second))
