"""`Loader.on_device()`: the whole loader as a pytree, for use inside `jit`, `scan` and `vmap`."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxdata._base.errors import check_int
from jaxdata._dataset.dataset import MAX_SEED
from jaxdata._loader.feeds import Feed
from jaxdata._loader.program import Program
from jaxdata._loader.tables import Tables
from jaxdata._sampling.orders import Arrays
from jaxdata._transforms.amounts import is_traced
from jaxdata._transforms.composing import check_places
from jaxdata._transforms.stages import Batch, nested, stages_of
from jaxdata.jax_compat import is_tracing

MAX_STEP = 2**31 - 1


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class OnDevice:
    """A loader with its rows on the devices of its mesh, from `Loader.on_device`.

    Pass it into `jit` as an argument: an array that a function closes over is compiled into it.
    Passing an equal one later does not compile again.
    """

    _program: Program = dataclasses.field(metadata={"static": True})
    _feed: type[Feed] = dataclasses.field(metadata={"static": True})
    _steps: int | None = dataclasses.field(metadata={"static": True})
    _classes: tuple[tuple[str, int], ...] = dataclasses.field(metadata={"static": True})
    _tables: Tables
    _constants: Arrays  # For normalizing images of any size.

    def __len__(self) -> int:
        """Steps per epoch."""
        if self._steps is None:
            raise TypeError("With any_length=True there is no len(). Use .steps, which is traced.")
        return self._steps

    @property
    def steps(self) -> jax.Array:
        """Steps per epoch, as an int32 array."""
        return self._tables.sizes["steps"].astype(jnp.int32)

    def batch(
        self, step: Any, seed: Any = None, *, augment: Any = None, transform: Any = None
    ) -> Batch:
        """Returns the loader's batch at `step`, perhaps under another `seed`. Both may be traced.

        An epoch's last batch is always padded here, and `mask` is false for the filler.

        `augment` and `transform` replace the loader's, and their steps' amounts may be traced too.
        """
        tables = self._tables
        if seed is not None:
            tables = dataclasses.replace(tables, seed=_scalar("seed", seed, MAX_SEED))
        program, run = self._program, _cached_batch
        if augment is not None or transform is not None:
            program = self._with(augment=augment, transform=transform)
            tables = dataclasses.replace(tables, normalize=self._constants)
            steps = [
                each.function for each in nested(program.recipe.augment + program.recipe.transform)
            ]
            if program.recipe.users_steps or is_traced(*map(vars, steps)):
                run = _uncached_batch
        with (
            contextlib.nullcontext()
            if is_tracing()
            else jax.set_mesh(self._program.batch_sharding.mesh)
        ):
            batch = run(program, self._feed, tables, _scalar("step", step, MAX_STEP))
            return program.batch_sharding.deliver(batch)

    def _with(self, **steps: Any) -> Program:
        stages: Any = {
            name: stages_of(name, each) for name, each in steps.items() if each is not None
        }
        recipe = dataclasses.replace(self._program.recipe, classes=self._classes, **stages)
        check_places(recipe.augment)
        return dataclasses.replace(self._program, recipe=recipe)


def _batch(program: Program, feed: type[Feed], tables: Tables, step: jax.Array) -> Batch:
    return feed.batches(program, tables, step[None])[0]


_cached_batch: Callable[..., Batch] = jax.jit(_batch, static_argnums=(0, 1))


def _uncached_batch(program: Program, feed: type[Feed], *arguments: Any) -> Batch:
    return jax.jit(functools.partial(_batch, program, feed))(*arguments)


def _scalar(name: str, value: Any, most: int) -> Any:
    if not isinstance(value, jax.core.Tracer):
        return np.uint32(check_int(name, value, 0, most))
    if value.shape or not jnp.issubdtype(value.dtype, jnp.integer):
        raise TypeError(
            f"{name} must be one integer; got {value.dtype} of shape {value.shape}. For several, "
            "use vmap."
        )
    return value.astype(jnp.uint32)
