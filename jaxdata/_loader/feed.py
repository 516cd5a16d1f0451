"""Gathers this host's rows for a step, from memory or from the store, and puts them on devices."""

import functools
import math
import threading

import jax
import numpy as np

from jaxdata._batch.order import Order, Tables
from jaxdata._dataset.rows import Rows
from jaxdata._loader.placement import LocalShards
from jaxdata._loader.program import Program
from jaxdata._loader.records import STEP, aligned

MOST_THREADS = 8
_POSITIONS_AT_ONCE = 16384  # Enough to spread NumPy's cost per call, few enough to stay in cache.


class _Positions:
    """Steps that come in order, or nearly so, are worked out many at a time; a lone one alone."""

    def __init__(self, order: Order, tables: Tables, slots: np.ndarray) -> None:
        @functools.lru_cache(2)
        def window(start: int, steps: int) -> tuple[np.ndarray, np.ndarray]:
            place = order.place(tables["seed"], np.arange(start, start + steps)[:, None], slots)
            return order.at(tables["order"], place)

        self._window, self._steps_at_once = window, max(1, _POSITIONS_AT_ONCE // len(slots))
        self._lock, self._last = threading.Lock(), math.inf

    def at(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        with self._lock:
            steps = self._steps_at_once if abs(step - self._last) <= MOST_THREADS else 1
            self._last, (positions, masks) = step, self._window(step - step % steps, steps)
        return positions[step % steps], masks[step % steps]


class Feed:
    """Never runs a JAX program: every process must launch those in one order, from one thread."""

    def __init__(self, program: Program, tables: Tables, rows: Rows, in_memory: bool) -> None:
        self._shards, self._record = LocalShards(program.placement), program.records.dtype
        self._positions = _Positions(program.recipe.order, tables, self._shards.slots)
        self._rows = rows
        self.in_memory = in_memory
        if in_memory:
            self._table = np.empty((len(rows), self._record.itemsize), np.uint8)
            records = self._table.view(self._record)[:, 0]
            records["index"] = rows.index
            for name in rows.fields:
                rows.read(name, out=records[name])

    def shards(self, step: int) -> jax.Array:
        """The step's records, uint8 [*batch axes, bytes], with one shard on each device."""
        positions, mask = self._positions.at(step)
        # A new buffer for each step, since a CPU device may keep it and not copy it.
        raw = aligned((len(positions), self._record.itemsize))
        records = raw.view(self._record)[:, 0]
        if self.in_memory:
            self._table.take(positions, axis=0, out=raw, mode="clip")  # "raise" would buffer.
        else:
            records["index"] = self._rows.index[positions]
            for name, read in [
                (name, self._rows.take(name, positions)) for name in self._rows.fields
            ]:
                records[name] = read()
        records[STEP], records["mask"] = step, mask
        return self._shards.put(raw)
