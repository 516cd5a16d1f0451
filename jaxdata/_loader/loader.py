"""`Loader`: the stream of batches that `load` returns."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from jaxdata._batch.mixing import Batch
from jaxdata._batch.normalize import spread
from jaxdata._batch.order import Tables
from jaxdata._dataset.dataset import Dataset
from jaxdata._errors import check_int
from jaxdata._fork import refuse_after_fork
from jaxdata._loader.compiling import compiled
from jaxdata._loader.feed import Feed
from jaxdata._loader.iterator import Steps, refuse_if_unsafe
from jaxdata._loader.on_device import MOST_STEP, OnDevice, column_specs, read_columns
from jaxdata._loader.program import Program, without_order


class Loader:
    """Batches as dicts of global `jax.Array`s: `image`, `label`, `index`, `mask` and other fields.

    Each is a pure function of the data, `load`'s arguments and the step number, and owns its
    buffers, so it may be kept or donated.

    Attributes:
        dataset: What it reads.
        residency: Where rows wait: "device", "host" or "store".
        next_epoch: The epoch that the next `for` loop runs. It can be set.
    """

    def __init__(
        self,
        dataset: Dataset,
        program: Program,
        tables: Tables,
        identity: Mapping[str, Any],
        residency: str,
        prefetch: int,
    ) -> None:
        self.dataset, self.residency, self.next_epoch = dataset, residency, 0
        self._constants = tables["normalize"]
        if not program.recipe.has_users_steps:  # Then the shape is known, and this compiles sooner.
            tables = {**tables, "normalize": spread(self._constants, dataset.image_shape)}
        self._program, self._host_tables, self._identity = program, tables, identity
        self._prefetch = prefetch
        self._on_device: OnDevice | None = None
        self._feed: Feed | None = None
        resident = residency == "device"
        used = without_order(tables)
        inputs = {**tables, "columns": column_specs(dataset._rows)} if resident else used
        with ThreadPoolExecutor(1, "jaxdata-compile") as helper:  # Compiles while rows are read.
            self._compiled = compiled(program, resident, inputs)
            compiling = helper.submit(self._compiled.compile)
            if resident:
                self._tables = self.on_device()._tables
            else:
                self._tables = program.placement.replicate(used)
                self._feed = Feed(program, tables, dataset._rows, in_memory=residency == "host")
        self._run = compiling.result()

    def __len__(self) -> int:
        """Steps per epoch."""
        return self._program.recipe.order.steps

    def __iter__(self) -> Steps:
        """The epoch `next_epoch`, which then moves on by one."""
        steps = self.epoch(self.next_epoch)
        self.next_epoch += 1
        return steps

    def epoch(self, n: int) -> Steps:
        start = check_int("The epoch", n, 0, MOST_STEP // len(self)) * len(self)
        return Steps(self, start, min(start + len(self), MOST_STEP + 1), one_epoch=True)

    def stream(self, start: int = 0, stop: int | None = None) -> Steps:
        """The steps from `start` up to `stop`: the epochs, end to end."""
        stop = MOST_STEP + 1 if stop is None else check_int("stop", stop, 0, MOST_STEP + 1)
        return Steps(self, check_int("start", start, 0, MOST_STEP), stop, one_epoch=False)

    def batch(self, step: int) -> Batch:
        """That step's batch, in constant time."""
        refuse_if_unsafe("loader.batch was called")
        return self._make(check_int("step", step, 0, MOST_STEP))

    def _make(self, step: int, shards: Callable[[], jax.Array] | None = None) -> Batch:
        # JAX's debugging settings are about the caller's code, not about this.
        with jax.transfer_guard_host_to_device("allow"), jax.disable_jit(False):
            if self._feed is None:
                return self._run(self._tables, np.uint32(step))
            return self._run(self._tables, shards() if shards else self._feed.shards(step))

    def on_device(self) -> OnDevice:
        """A pytree with the rows on every device, whose `batch(step, seed=None)` can be traced."""
        if self._on_device is None:
            refuse_after_fork()
            tables = {**self._host_tables, "columns": read_columns(self.dataset._rows)}
            self._on_device = OnDevice(self._program, self._program.placement.replicate(tables))
        return self._on_device

    @property
    def element_spec(self) -> dict[str, jax.ShapeDtypeStruct]:
        """The shape, type and sharding of each field of a batch."""
        return self._compiled.element_spec

    @property
    def num_classes(self) -> int | None:
        return self.dataset.num_classes

    @property
    def sharding(self) -> jax.sharding.NamedSharding:
        return self._program.placement.sharding

    def denormalize(self, image: Any) -> np.ndarray:
        """Undoes `normalize` on an image or a batch of them, giving uint8 for display."""
        return self._program.recipe.normalizer.undo(self._constants, image)

    def __repr__(self) -> str:
        data, mesh = self.dataset, self.sharding.mesh
        specs = jax.tree.map(lambda spec: f"{spec.dtype}{list(spec.shape)}", self.element_spec)
        settings = {**self._identity, "normalize": self._program.recipe.normalizer.mode}
        for name in ("augment", "transform"):
            settings[name] = f"[{', '.join(settings[name])}]" if settings[name] else None
        del settings["fingerprint"], settings["dtype"]
        platform = self._program.placement.mesh.devices.flat[0].platform
        lines = [
            f"Loader of {data.name} {data._split}: {len(data):,} rows, {len(self):,} steps an "
            "epoch",
            ", ".join(f"{name}: {spec}" for name, spec in specs.items()),
            ", ".join(f"{name}={value}" for name, value in settings.items() if value is not None),
            f"residency={self.residency}, {self.sharding.spec} on {platform} {dict(mesh.shape)}",
        ]
        return "\n  ".join(lines)
