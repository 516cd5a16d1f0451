"""One of two processes with two devices each. It prints what it saw, for `test_hosts.py`."""

import contextlib
import json
import sys
import time
from pathlib import Path

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import AxisType, Mesh
from stream import ARGUMENTS, IN_BLOCKS, STEPS

import jaxdata
from jaxdata._dataset.rows import Rows


def whole(batches):
    gathered = [process_allgather(batch, tiled=True) for batch in batches]
    return [{name: array.tolist() for name, array in batch.items()} for batch in gathered]


def same_stream(me, toy_dir, state):
    toy, seen = jaxdata.dataset("toy", data_dir=toy_dir), {}
    for residency, prefetch in (("device", 2), ("sharded", 2), ("host", 0), ("store", 4)):
        loader = jaxdata.load(toy, **ARGUMENTS, residency=residency, prefetch=prefetch)
        seen[f"{residency} {prefetch}"] = whole(loader.stream(STEPS.start, STEPS.stop))
    steps = loader.stream(0, STEPS.stop)
    steps.set_state(json.loads(state))
    seen["resumed"] = whole(steps)

    def traced(data, steps):
        scanned = jax.lax.scan(lambda _, step: (None, data.batch(step)), None, steps)[1]
        seeds = np.full(2, ARGUMENTS["seed"], np.uint32)
        mapped = jax.vmap(lambda seed: data.batch(steps[0], seed))(seeds)
        return jax.tree.map(lambda s, m: [m[1], *s[1:]], scanned, mapped)

    fields = jax.jit(traced)(loader.on_device(), np.array(STEPS))
    seen["scan and vmap"] = whole(
        {name: each[at] for name, each in fields.items()} for at in range(len(STEPS))
    )
    jax.config.update("jax_enable_x64", True)
    mesh = Mesh(
        np.array(jax.devices())[[3, 0, 1, 2]].reshape(2, 2),
        ("model", "data"),
        axis_types=(AxisType.Explicit,) * 2,
    )
    loader = jaxdata.load(toy, **ARGUMENTS, sharding=mesh, residency="host")
    seen["x64, explicit and permuted"] = whole(map(loader.batch, STEPS))
    return seen


def until_killed(me, toy_dir, saved):
    """Saves a state and what came before it, and goes on until it is killed."""
    toy, read, sizes = jaxdata.dataset("toy", data_dir=toy_dir), Rows.read, []
    Rows.read = lambda self, *a, **k: sizes.extend(self.index.tolist()) or read(self, *a, **k)
    steps = jaxdata.load(toy, **IN_BLOCKS, residency="sharded").stream()
    own = sorted(set(sizes))
    seen = whole(next(steps) for _ in range(5))
    stored = whole(jaxdata.load(toy, **IN_BLOCKS, residency="store").stream(0, 5))
    result = {"state": steps.get_state(), "seen": seen, "stored": stored, "own": own}
    Path(f"{saved}.draft{me}").write_text(json.dumps(result))
    Path(f"{saved}.draft{me}").rename(f"{saved}{me}")
    for batch in steps:
        jax.block_until_ready(batch)


def last_index(data):
    index = jaxdata.load(data, batch_size=8, shuffle=False).batch(1)["index"]
    return np.asarray(
        index if index.is_fully_replicated else process_allgather(index, True)
    ).tolist()


def local_work(me, toy_dir):
    toy, read, take = jaxdata.dataset("toy", data_dir=toy_dir), [], Rows.take
    few = jaxdata.load(toy[:3], batch_size=4, pad_remainder=True)
    mapped = jaxdata.load(toy, batch_size=(4, 2), sharding="pmap", shuffle=False).batch(0)
    loader = jaxdata.load(toy, batch_size=8, shuffle=False, residency="store", prefetch=0)
    Rows.take = lambda self, field, at: (
        read.extend(at.tolist() * (field == "image")) or take(self, field, at)
    )
    loader.batch(0)
    own = jaxdata.load(toy, sharding=jax.local_devices()[0]) if me else None  # Needs no partner.
    reads = list(read)
    shared = {
        each: whole(jaxdata.load(long, batch_size=4, residency=each).stream(97, 103))
        for long in [toy[np.arange(404) % 101]]
        for each in ("device", "host", "store")
    }
    return {
        "shared dispatches agree": shared["device"] == shared["host"] == shared["store"],
        "read": reads,
        "few": whole(few),
        "short": [last_index(toy[:rows]) for rows in (11, 12)],
        "pmap": whole([mapped])[0]["index"],
        "own": own and len(own),
    }


def disagreements(me, folder, toy_dir):
    toy, errors = jaxdata.dataset("toy", data_dir=toy_dir), {}
    calls = {
        "seed": lambda: jaxdata.load(toy, seed=me),
        "data": lambda: jaxdata.load(toy[me : 50 + me]),
        "closure": lambda: jaxdata.load(toy, augment=[lambda key, image: image + me]),
        "later epoch": lambda: list(
            jaxdata.load(toy, batch_size=8, sampler=lambda n: np.arange(8) + me * n).stream(0, 3)
        ),
        "argument": lambda: jaxdata.load(toy, batch_size=8 + me),
        "source": lambda: jaxdata.load("fashion_sample", source=folder if me == 0 else None),
        "damage": lambda: jaxdata.load("toy", data_dir=folder if me else toy_dir),
    }
    for name, call in calls.items():
        try:
            call()
        except (ValueError, jaxdata.DataError) as error:
            errors[name] = (
                f"{'ValueError' if isinstance(error, ValueError) else 'DataError'}: {error}"
            )
    return errors | {"afterwards": len(jaxdata.load(toy, batch_size=8))}


def convert(me, data_dir, late):
    jax.devices()  # JAX itself waits here for every process, so be late only afterwards.
    time.sleep(float(late) * me)
    loader = jaxdata.load("fashion_sample", data_dir=data_dir.format(me=me), batch_size=4)
    return whole([loader.batch(0)])[0]["index"]


if __name__ == "__main__":
    port, me, output, task, *arguments = sys.argv[1:]
    jax.config.update("jax_num_cpu_devices", 2)
    jax.config.update("jax_cpu_collectives_implementation", "gloo")
    jax.distributed.initialize(
        f"127.0.0.1:{port}",
        2,
        int(me),
        cluster_detection_method="deactivate",
        coordinator_bind_address=f"127.0.0.1:{port}",
    )
    # Makes it an error for any other thread to launch a program that spans processes.
    with jax.thread_guard(True) if hasattr(jax, "thread_guard") else contextlib.nullcontext():
        Path(output).write_text(json.dumps(globals()[task](int(me), *arguments)))
