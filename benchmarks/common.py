"""Generated data, timing, and a record of the machine."""

import importlib.metadata
import os
import platform
import re
import time
from pathlib import Path

import numpy as np

MEAN, STD = np.float32([0.49, 0.48, 0.45]), np.float32([0.25, 0.24, 0.26])


def cifar_shaped(rows=50_000, seed=0, side=32):
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 256, (rows, side, side, 3), np.uint8)
    return images, rng.integers(0, 10, rows, np.int32)


def seconds_per_batch(batches, seconds=0.5, skip=12):
    """Each batch is waited for. The first few are skipped, since they were prefetched for free."""
    for _ in range(skip):
        next(batches)["image"].block_until_ready()
    count, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds or count < skip:
        next(batches)["image"].block_until_ready()
        count += 1
    return elapsed / count


def interleaved(contenders, rounds=7):
    """The median of each named measurement, taken in turn so that noise hits all alike."""
    results = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    return {name: float(np.median([each[name] for each in results])) for name in contenders}


def machine():
    import jax

    cpu = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpu.read_text() if cpu.exists() else "")
    wanted = {"jax", "numpy", "tensorstore", "tensorflow-cpu", "grain", "mlx-data"}
    wanted |= {"torch", "torchvision", "kornia", "pillow", "ffcv", "albumentations"}
    wanted |= {"nvidia-dali-cuda120"}
    installed = {d.name.replace("_", "-"): d.version for d in importlib.metadata.distributions()}
    return {
        "cpu": f"{os.cpu_count()} cores of {model[1] if model else platform.processor()}",
        "device": jax.devices()[0].device_kind,
        "python": platform.python_version(),
        **{name: installed[name] for name in sorted(wanted & set(installed))},
    }
