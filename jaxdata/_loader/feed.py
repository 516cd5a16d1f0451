"""Gathers this host's rows for a step, from memory or from the store, and puts them on devices."""

import jax
import numpy as np

from jaxdata._batch.order import Tables
from jaxdata._dataset.rows import Rows
from jaxdata._loader.placement import LocalShards
from jaxdata._loader.program import Program
from jaxdata._loader.records import STEP, aligned

_POSITIONS_AT_ONCE = 16384  # Enough to spread NumPy's cost per call, few enough to stay in cache.


class Feed:
    """Never runs a JAX program: every process must launch those in one order, from one thread."""

    def __init__(self, program: Program, tables: Tables, rows: Rows, in_memory: bool) -> None:
        self._order, self._tables, self._rows = program.recipe.order, tables, rows
        self._shards, self._record = LocalShards(program.placement), program.records.dtype
        self._steps_at_once = max(1, _POSITIONS_AT_ONCE // len(self._shards.slots))
        self._window = range(0), np.empty(0), np.empty(0)
        self.in_memory = in_memory
        if in_memory:
            self._table = np.empty((len(rows), self._record.itemsize), np.uint8)
            records = self._table.view(self._record)[:, 0]
            records["index"] = rows.index
            for name in rows.fields:
                rows.read(name, out=records[name])

    def _positions(self, step: int) -> tuple[np.ndarray, np.ndarray]:
        steps, positions, masks = self._window
        if step not in steps:
            # Steps that come in order are worked out many at a time, and a lone one alone.
            steps = range(step, step + (self._steps_at_once if step == steps.stop else 1))
            place = self._order.place(
                self._tables["seed"], np.array(steps)[:, None], self._shards.slots
            )
            positions, masks = self._order.at(self._tables["order"], place)
            self._window = steps, positions, masks
        return positions[step - steps.start], masks[step - steps.start]

    def shards(self, step: int) -> jax.Array:
        """The step's records, uint8 [*batch axes, bytes], with one shard on each device."""
        positions, mask = self._positions(step)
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
