"""What jaxdata costs beside the bare operations that it is built on.

python benchmarks/costs.py [store] [step] [start] [floor] [overlap] [rows]
"""

import functools
import itertools
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import tensorstore as ts
from common import MEAN, STD, cifar_shaped, interleaved, machine, seconds_per_batch

import jaxdata
from jaxdata._dataset.rows import Rows


def _bare(store, cache_bytes=0):
    path = next(Path(store).glob("bench/train/*/image"))
    spec = {"driver": "zarr3", "kvstore": f"file://{path}/", "recheck_cached_data": False}
    return ts.open(
        spec, context=ts.Context({"cache_pool": {"total_bytes_limit": cache_bytes}})
    ).result()


def _in_new_process(function, store):
    command = [sys.executable, __file__, "--child", function.__name__, store]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def store(folder):
    """`store` residency against `host`, and against tensorstore's read of as many random rows."""
    array, rng = _bare(folder, 16 << 20), np.random.default_rng(0)

    def bare():
        while True:
            yield {"image": jax.device_put(array[rng.integers(0, 50_000, 512)].read().result())}

    streams = {
        name: jaxdata.load("bench", data_dir=folder, batch_size=512, residency=name).stream(
            pad_remainder=True
        )
        for name in ("store", "host")
    }
    streams["tensorstore"] = bare()
    took = interleaved(
        {name: functools.partial(seconds_per_batch, each, 0.3) for name, each in streams.items()}
    )
    speeds = "; ".join(f"{name} {512 / each:,.0f} rows/s" for name, each in took.items())
    return f"{speeds}; store ÷ host {took['host'] / took['store']:.2f}×"


def _step_on_eight_devices(folder):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 8)
    device, host = (
        jaxdata.load("bench", data_dir=folder, batch_size=8, residency=r)
        for r in ("device", "host")
    )

    def outputs(tables, step_or_records):
        return {
            name: jax.numpy.ones(spec.shape, spec.dtype)
            for name, spec in device.element_spec.items()
        }

    bare = jax.jit(outputs, out_shardings=device.sharding, keep_unused=True)
    records = np.zeros((8, 3088), np.uint8)
    resident, fed = (each._dispatcher.feed.tables for each in (device, host))
    streams = {
        "device": device.stream(pad_remainder=True),
        "bare device": (bare(resident, np.uint32(step)) for step in itertools.count()),
        "host": host.stream(pad_remainder=True),
        "bare host": (bare(fed, jax.device_put(records, host.sharding)) for _ in itertools.count()),
    }
    return interleaved(
        {name: functools.partial(seconds_per_batch, each, 0.3) for name, each in streams.items()}
    )


def step(folder):
    """A step of 8 rows on 8 CPU devices beside a bare jitted call of the same shapes."""
    took = _in_new_process(_step_on_eight_devices, folder)
    return "; ".join(
        f"{name} {took[name] * 1e6:.0f} against {took[f'bare {name}'] * 1e6:.0f} µs: "
        f"{took[name] / took[f'bare {name}']:.2f}×"
        for name in ("device", "host")
    )


def _first_batch(folder, augment=""):
    jax.jit(lambda x: x + 1)(1)  # The backend and the compiler start outside both timings.
    start = time.perf_counter()
    loader = jaxdata.load("bench", data_dir=folder, batch_size=512, augment=augment)
    next(iter(loader))["image"].block_until_ready()
    return time.perf_counter() - start


def _first_shifted_batch(folder):
    return _first_batch(folder, "flip, translate:4")


def _first_heavy_batch(folder):
    return _first_batch(folder, "rand_augment")


def _read_and_compile(folder):
    jax.jit(lambda x: x + 1)(1)
    start = time.perf_counter()
    images = _bare(folder).read().result()
    jax.jit(lambda x, rows: (x[rows] / 255 - MEAN) / STD).lower(images, np.arange(512)).compile()
    return time.perf_counter() - start


def start(folder):
    """From `load` to the first batch, against a bare read of the split and one compilation."""
    cases = {
        "bare": _read_and_compile,
        "plain": _first_batch,
        "flip and translate": _first_shifted_batch,
        "RandAugment": _first_heavy_batch,
    }
    took = interleaved(
        {name: functools.partial(_in_new_process, each, folder) for name, each in cases.items()}, 5
    )
    return "; ".join(
        f"{name} {each:.2f} s, {each / took['bare']:.1f}×" for name, each in took.items()
    )


def floor(folder):
    """A batch of 512 beside the least that any loader must do: uint8 to float32, with no gather."""
    images = jax.device_put(cifar_shaped(512)[0].reshape(512, -1))
    convert = jax.jit(lambda x: {"image": x.astype(np.float32)})
    streams = {
        "ours": jaxdata.load("bench", data_dir=folder, batch_size=512, residency="device").stream(
            pad_remainder=True
        ),
        "cast": map(convert, itertools.repeat(images)),
    }
    took = interleaved(
        {name: functools.partial(seconds_per_batch, each, 0.3) for name, each in streams.items()}
    )
    return f"{took['ours'] * 1e6:.0f} against {took['cast'] * 1e6:.0f} µs"


def overlap(folder):
    """A store slowed by 20 ms a batch, and a consumer that takes as long as the loader."""
    take = Rows.take

    def slow(self, field, positions):
        time.sleep(0.02 * (field == "image"))
        return take(self, field, positions)

    def per_step(prefetch, work):
        with jaxdata.load("bench", data_dir=folder, residency="store", prefetch=prefetch).stream(
            pad_remainder=True
        ) as steps:
            return seconds_per_batch((time.sleep(work) or batch for batch in steps), 1)

    Rows.take = slow
    alone = per_step(0, 0)
    without, prefetched = per_step(0, alone), per_step(2, alone)
    Rows.take = take
    return (
        f"consumer {alone * 1e3:.1f} ms; a step takes {without * 1e3:.1f} ms with prefetch=0 "
        f"and {prefetched * 1e3:.1f} ms with 2"
    )


def rows(folder):
    """Time per batch of 512 with 500,000 rows beside 50,000."""
    parts = (
        dict(zip(("image", "label"), cifar_shaped(seed=seed), strict=True)) for seed in range(10)
    )
    jaxdata.create("large", {"train": parts}, data_dir=folder)
    ratios = []
    for residency in ("device", "host", "store"):
        streams = {
            n: jaxdata.load(n, data_dir=folder, batch_size=512, residency=residency).stream(
                pad_remainder=True
            )
            for n in ("bench", "large")
        }
        took = interleaved(
            {
                name: functools.partial(seconds_per_batch, each, 0.3)
                for name, each in streams.items()
            }
        )
        ratios.append(f"{residency} {took['large'] / took['bench']:.2f}×")
    return ", ".join(ratios)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--child"]:
        print(json.dumps(globals()[sys.argv[2]](sys.argv[3])))
        sys.exit()
    print(machine())
    with tempfile.TemporaryDirectory() as scratch:
        images, labels = cifar_shaped()
        jaxdata.create("bench", {"train": {"image": images, "label": labels}}, data_dir=scratch)
        for name in sys.argv[1:] or ("store", "step", "start", "floor", "overlap", "rows"):
            print(f"{globals()[name].__doc__}\n    {globals()[name](scratch)}", flush=True)
