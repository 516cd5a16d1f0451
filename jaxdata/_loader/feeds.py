"""Where rows wait, and how a step's rows reach the devices: one class for each residency."""

import abc
import dataclasses
import functools
import math
import threading
from typing import Any

import jax
import numpy as np

from jaxdata._base.errors import warn
from jaxdata._dataset.rows import Rows
from jaxdata._loader import columns
from jaxdata._loader.filling import Filling
from jaxdata._loader.program import Program
from jaxdata._loader.records import STEP, aligned
from jaxdata._loader.sharding import LocalShards
from jaxdata._loader.tables import Tables
from jaxdata._loader.windows import Windows
from jaxdata._sampling.blocks import BlockOrder
from jaxdata._sampling.orders import Choice, Order
from jaxdata._transforms.stages import Batch

_MAX_THREADS = 8
_MAX_STEPS = 4
_MAX_EXCHANGED_BYTES = 16 << 20
_POSITIONS_AT_ONCE = 16384  # Enough to spread NumPy's cost per call, few enough to stay in cache.


class Feed(abc.ABC):
    """Making one is cheap, so that its program can compile while `fill` reads the rows."""

    max_threads: int  # That may run `input` ahead of use.
    is_sequential = False  # It is quick only if steps are asked for in order.
    tables: Tables  # On the devices, once filled.

    def __init__(self, program: Program, tables: Tables, rows: Rows) -> None:
        self._program = program
        self._host_tables = tables
        self._rows = rows

    @staticmethod
    def max_steps(program: Program) -> int:
        """Returns how many steps may share a dispatch."""
        return _MAX_STEPS

    @staticmethod
    @abc.abstractmethod
    def batches(program: Program, tables: Tables, inputs: jax.Array, /) -> list[Batch]:
        """Returns the batches that the devices make of the result of `input`."""

    @staticmethod
    @abc.abstractmethod
    def input_spec(program: Program, steps: int) -> jax.ShapeDtypeStruct: ...

    @abc.abstractmethod
    def table_specs(self) -> Tables:
        """Returns what `tables` will be, as anything with shapes and types."""

    @abc.abstractmethod
    def fill(self) -> None: ...

    @abc.abstractmethod
    def input(self, first: int, steps: int) -> Any:
        """Runs no JAX program: every process must launch those in one order, from one thread."""

    @abc.abstractmethod
    def chosen_input(self, program: Program, choice: Choice, step: int) -> Any:
        """As `input`, for one step of a program with a `ChosenOrder`."""

    def refill_if_donated(self) -> bool:
        """The caller of `on_device` may donate tables, even ones that other loaders share."""
        was_donated = any(table.is_deleted() for table in jax.tree.leaves(self.tables))
        if was_donated:
            self.fill()
        return was_donated

    def resident(self) -> "Feed":
        """Returns a filled feed of the same rows that is told only the step."""
        feed = DeviceFeed(self._program, self._host_tables, self._rows)
        feed.fill()
        return feed


class DeviceFeed(Feed):
    """Every device holds every row, and is told only the step."""

    max_threads = 0
    batches = staticmethod(Program.from_columns)

    @staticmethod
    def input_spec(program: Program, steps: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((steps,), np.uint32, sharding=program.batch_sharding.replicated)

    def table_specs(self) -> Tables:
        rows = self._rows
        shared = columns.specs(rows, columns.shared_names(rows), rows.stored)
        names = columns.own_names(rows, shared)
        own = columns.specs(rows, names, columns.capacity(rows, names))
        return dataclasses.replace(self._host_tables, columns=own, shared=shared)

    def fill(self) -> None:
        rows = self._rows
        sharding = self._program.batch_sharding
        shared = columns.read_shared(rows, sharding)
        names = columns.own_names(rows, shared)
        own = columns.read(rows, names, columns.capacity(rows, names))
        tables = sharding.replicate(dataclasses.replace(self._host_tables, columns=own))
        self.tables = dataclasses.replace(tables, shared=shared)

    def input(self, first: int, steps: int) -> np.ndarray:
        return np.arange(first, first + steps, dtype=np.uint32)

    def chosen_input(self, program: Program, choice: Choice, step: int) -> np.ndarray:
        return self.input(step, 1)

    def resident(self) -> Feed:
        self.refill_if_donated()
        return self


class InPlaceFeed(DeviceFeed):
    """The rows wait in this process's memory, where a lone CPU device can read them itself.

    Its tables share that memory, so it can start before they are full.
    """

    def table_specs(self) -> Tables:
        specs = columns.specs(self._rows, columns.own_names(self._rows), len(self._rows))
        specs = {**specs, columns.PLACE: specs["index"]}
        return dataclasses.replace(self._host_tables, columns=specs)

    def fill(self) -> None:
        rows = self._rows
        sharding = self._program.batch_sharding
        own = columns.empty(rows, columns.own_names(rows), len(rows))
        self._filling = Filling(rows, columns.values_in(own, rows))
        own[columns.PLACE] = self._filling.places
        tables = dataclasses.replace(self._host_tables, columns=own)
        self._positions = _Positions(
            self._program.recipe.order, tables, LocalShards(sharding).slots
        )
        self.tables = sharding.replicate(tables)
        placed = self.tables.columns
        if any(placed[name].unsafe_buffer_pointer() != own[name].ctypes.data for name in own):
            self._filling.finish()  # JAX has made a copy, which no later row would reach.
            self.tables = sharding.replicate(tables)

    def input(self, first: int, steps: int) -> np.ndarray:
        if not self._filling.is_finished:
            self._filling.ensure(self._positions.at(first, steps)[0].ravel())
        return super().input(first, steps)

    def chosen_input(self, program: Program, choice: Choice, step: int) -> np.ndarray:
        slots = np.arange(len(choice.positions), dtype=np.uint32)
        self._filling.ensure(_chosen_rows(program, choice, step, slots)[0])
        return super().input(step, 1)

    def resident(self) -> Feed:
        self.refill_if_donated()
        self._filling.finish()
        return self


class ShardedFeed(DeviceFeed):
    """Each device holds an equal part of the rows, and a dispatch exchanges them once."""

    batches = staticmethod(Program.from_shards)

    @staticmethod
    def steps_that_fit(program: Program) -> int:
        """Every device handles the rows of all in an exchange, so few of them fit in one."""
        batch_bytes = program.batch_sharding.rows * program.records.dtype.itemsize
        return _MAX_EXCHANGED_BYTES // batch_bytes

    @staticmethod
    def max_steps(program: Program) -> int:
        return max(1, min(_MAX_STEPS, ShardedFeed.steps_that_fit(program)))

    def table_specs(self) -> Tables:
        specs = columns.spread_specs(self._rows, self._program.batch_sharding.mesh)
        return dataclasses.replace(self._host_tables, columns=specs)

    def fill(self) -> None:
        sharding = self._program.batch_sharding
        parts = columns.read_spread(self._rows, sharding.mesh)
        self.tables = dataclasses.replace(sharding.replicate(self._host_tables), columns=parts)


class _RecordFeed(Feed):
    """Each host gathers its devices' rows as records, uint8 [steps, *batch axes, bytes]."""

    batches = staticmethod(Program.from_records)

    @staticmethod
    def input_spec(program: Program, steps: int) -> jax.ShapeDtypeStruct:
        batch_sharding = program.batch_sharding
        shape = (steps, *batch_sharding.shape, program.records.dtype.itemsize)
        return jax.ShapeDtypeStruct(shape, np.uint8, sharding=batch_sharding.stacked)

    def table_specs(self) -> Tables:
        return self._host_tables.without_rows()

    def fill(self) -> None:
        program = self._program
        self.tables = program.batch_sharding.replicate(self.table_specs())
        self._shards = LocalShards(program.batch_sharding)
        self._record = program.records.dtype
        self._positions = _Positions(program.recipe.order, self._host_tables, self._shards.slots)

    def input(self, first: int, steps: int) -> jax.Array:
        positions, mask = self._positions.at(first, steps)
        return self._shards.put(self._records(first, positions, mask, self._gather_in_order))

    def chosen_input(self, program: Program, choice: Choice, step: int) -> jax.Array:
        is_usual = program.batch_sharding == self._program.batch_sharding
        shards = self._shards if is_usual else LocalShards(program.batch_sharding)
        positions, mask = _chosen_rows(program, choice, step, shards.slots[:, None])
        return shards.put(self._records(step, positions, mask, self._gather))

    def _records(self, first: int, positions: np.ndarray, mask: np.ndarray, gather: Any) -> Any:
        """Returns uint8 [shards, steps, slots, bytes], given positions with those first axes."""
        # A new buffer for each dispatch, since a CPU device may keep it and not copy it.
        raw = aligned((*positions.shape, self._record.itemsize))
        gather(first, positions.ravel(), raw.reshape(positions.size, -1))
        records = raw.view(self._record)[..., 0]
        records[STEP] = first + np.arange(positions.shape[1])[:, None]
        records["mask"] = mask
        return raw

    @abc.abstractmethod
    def _gather(self, step: int, positions: np.ndarray, out: np.ndarray) -> None:
        """Writes the rows' fields and `index` to uint8 [rows, bytes]."""

    def _gather_in_order(self, step: int, positions: np.ndarray, out: np.ndarray) -> None:
        """As `_gather`, for the rows that the loader's own order has at this step."""
        self._gather(step, positions, out)


class HostFeed(_RecordFeed):
    """The rows wait in this process's memory."""

    max_threads = 1

    def fill(self) -> None:
        super().fill()
        self._table = aligned((len(self._rows), self._record.itemsize))
        records = self._table.view(self._record)[:, 0]
        names = columns.own_names(self._rows)
        self._filling = Filling(self._rows, {name: records[name] for name in names})

    def _gather(self, step: int, positions: np.ndarray, out: np.ndarray) -> None:
        self._filling.ensure(positions)
        places = self._filling.places[positions]
        self._table.take(places, axis=0, out=out, mode="clip")  # "raise" would buffer.


class StoreFeed(_RecordFeed):
    """The rows are read from the store at every step."""

    max_threads = _MAX_THREADS

    @staticmethod
    def max_steps(program: Program) -> int:
        """Reading is the whole cost, and a fault must be raised at its own step."""
        return 1

    def fill(self) -> None:
        super().fill()
        _advise(self._rows, self._program.recipe.order)

    def _gather(self, step: int, positions: np.ndarray, out: np.ndarray) -> None:
        self._program.records.take(self._rows, positions, out)


def _advise(rows: Rows, order: Order) -> None:
    """Says so if a bucket is about to be read row by row."""
    if not any(copy.is_remote for copy in rows.copies):
        return
    in_order = (np.diff(rows.index) < 0).mean() < 0.1 if len(rows) > 1 else True
    if not in_order:
        _say_once("A view whose `index` ascends is read many times faster, in order or by Blocks")
    elif order.scattered:
        _say_once("If any shuffle will do, sampler=jaxdata.Blocks() is many times faster")


@functools.cache
def _say_once(advice: str) -> None:
    warn(
        f"Each row is being read from the bucket in a request of its own. {advice}; or use "
        "residency='host' if the rows fit."
    )


class WindowFeed(StoreFeed):
    """The store is read a run at a time, for an order that goes through windows of runs."""

    max_threads = 1  # The reads of a window all start at once.
    is_sequential = True

    def fill(self) -> None:
        super().fill()
        order: Any = self._program.recipe.order
        self._windows = Windows(self._rows, order, self._host_tables.seed)

    def _gather_in_order(self, step: int, positions: np.ndarray, out: np.ndarray) -> None:
        records = out.view(self._record)[:, 0]
        records["index"] = self._rows.index[positions]
        self._windows.gather(step, positions, records)


FEEDS: dict[str, type[Feed]] = {
    "device": DeviceFeed,
    "sharded": ShardedFeed,
    "host": HostFeed,
    "store": StoreFeed,
}


def feed_for(residency: str, order: Order) -> type[Feed]:
    return (
        WindowFeed if residency == "store" and isinstance(order, BlockOrder) else FEEDS[residency]
    )


def _chosen_rows(
    program: Program, choice: Choice, step: int, slots: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows and the mask at these slots, for a program with a `ChosenOrder`."""
    order = program.recipe.order.with_sizes({"within": choice.within})
    return order.at({"positions": choice.positions}, order.locate(0, step, slots))


class _Positions:
    """Steps that come in order, or nearly so, are worked out many at a time; lone ones alone."""

    def __init__(self, order: Order, tables: Tables, slots: np.ndarray) -> None:
        @functools.lru_cache(2)
        def window(start: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
            numbers = np.arange(start, start + steps)[:, None]
            return order.at(tables.order, order.locate(tables.seed, numbers, slots[:, None]))

        self._window = window
        self._slots = slots.size
        self._lock = threading.Lock()
        self._last = math.inf

    def at(self, first: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows and the mask, each [shards, steps, slots]."""
        with self._lock:
            near = abs(first - self._last) <= _MAX_THREADS
            dispatches = max(1, _POSITIONS_AT_ONCE // (steps * self._slots)) if near else 1
            skipped = first // steps % dispatches * steps
            self._last, (rows, mask) = first, self._window(first - skipped, dispatches * steps)
        return rows[:, skipped : skipped + steps], mask[:, skipped : skipped + steps]
