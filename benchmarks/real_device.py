"""Checks and times jaxdata on this machine's GPU or TPU.

    python benchmarks/real_device.py cuda              # With the test extra.
    python benchmarks/real_device.py tpu --wheels DIR  # First installs what is missing, offline.

Set JAXDATA_REAL_DATA to compare the digests of real CIFAR-10 too. PyTorch, Kornia and DALI are
timed if they are there; on a GPU, the last two run on it.
Each stage is a process of its own, and one runs at a time, since a TPU admits only one.
"""

import argparse
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
STAGES = "tests", "speed", "training"


def _python(*arguments, **env):
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    command, env = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": path} | env
    subprocess.run(command, env=env, cwd=ROOT, check=True)


def install(wheels):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = [*project["dependencies"], *project["optional-dependencies"]["train"]]
    tools = "pytest", "pytest-xdist", "hypothesis"
    _python("-m", "pip", "install", "--no-index", "--find-links", wheels, *wanted, *tools)


def tests(options):
    """Those that need no particular number of devices. The first file holds the golden digests."""
    files = ["tests/released/test_golden.py", "tests/image", "tests/loader/test_dispatch.py"]
    workers = 0 if options.platform == "tpu" else min(4, os.cpu_count())
    _python(
        *("-m", "pytest", "-q", "-n", workers, "-m", "not compiler", *files),
        JAX_PLATFORMS=",".join(dict.fromkeys([options.platform, "cpu"])),
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )


def _has_dali():
    return bool(importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"))


def speed(options):
    env = {"JAX_PLATFORMS": options.platform, "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    for size in options.batch_sizes:
        _python(__file__, options.platform, "--time", size, **env)
    peers = ["kornia"] * bool(importlib.util.find_spec("kornia")) + ["DALI"] * _has_dali()
    _python("benchmarks/augment_speed.py", "--peers", *peers, **env)


def _time(size):
    import contenders
    import jax
    from common import cifar_shaped, interleaved, machine, seconds_per_batch
    from compare import check, table

    images, labels = cifar_shaped()
    streams = {}
    if importlib.util.find_spec("torch"):  # Its workers are forked before JAX starts any thread.
        settings = {"num_workers": min(8, os.cpu_count()), "pin_memory": True}
        for augmented in (False, True):
            batches = contenders.pytorch(images, labels, size, augmented, **settings)
            streams[augmented, "PyTorch, pinned"] = batches
    for augmented in (False, True):
        if _has_dali():
            on_gpu = jax.default_backend() == "gpu"
            batches = contenders.dali_loader(images, labels, size, augmented, on_gpu)
            streams[augmented, "DALI"] = batches
        for name, make in (contenders.OURS | contenders.BY_HAND).items():
            streams[augmented, name] = iter(make(images, labels, size, augmented))
    for (augmented, _), batches in streams.items():
        check(next(batches), images, labels, size, augmented)
    took = interleaved(
        {key: lambda each=each: seconds_per_batch(each, 0.2) for key, each in streams.items()}, 5
    )
    results = {}
    for (augmented, name), seconds in took.items():
        case = f"{size}, {'augmented' if augmented else 'plain'}"
        results.setdefault(case, {})[name] = [[size / seconds]]
    pixels = jax.device_put(images[:size])
    casts = map(jax.jit(lambda x: {"image": x.astype("float32")}), itertools.repeat(pixels))
    floor = f"A cast of the batch alone: {size / seconds_per_batch(casts) / 1000:,.0f}"
    print(machine(), table(results), floor, sep="\n")


def training(options):
    """`cifar10_short` on generated images. The first epoch holds the compiling, so see the last."""
    with tempfile.TemporaryDirectory() as folder:
        _python(__file__, options.platform, "--create", options.rows, JAXDATA_DIR=folder)
        for residency in ("device", "host"):
            workdir = Path(folder, f"run on {residency}")
            _python(
                *("-m", "jaxdata.train", "--config=cifar10_short", "--data_name=generated"),
                *("--epochs=2", f"--data_residency={residency}", f"--workdir={workdir}"),
                JAXDATA_DIR=folder,
                JAX_PLATFORMS=",".join(dict.fromkeys([options.platform, "cpu"])),
            )
            last = json.loads((workdir / "metrics.jsonl").read_text().splitlines()[-1])
            print(
                f"cifar10_short, {residency}: {last['images_per_second']:,.0f} images/s, "
                f"{last['data_wait_fraction']:.2%} waiting for data; the goal is under 1%",
                flush=True,
            )


def _create(rows):
    from common import cifar_shaped

    import jaxdata

    train, test = (
        dict(zip(("image", "label"), cifar_shaped(n), strict=True)) for n in (rows, 1024)
    )
    jaxdata.create("generated", {"train": train, "test": test})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("platform", choices=["cuda", "rocm", "tpu", "cpu"])
    parser.add_argument("--wheels", type=Path, help="a folder filled by `pip download`")
    parser.add_argument("--stages", nargs="+", choices=STAGES, default=STAGES)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[128, 512, 4096])
    parser.add_argument("--rows", type=int, default=50_000, help="to train on")
    parser.add_argument("--time", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--create", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time or options.create:
        return _time(options.time) if options.time else _create(options.create)
    try:
        if options.wheels:
            install(options.wheels.resolve())
        for stage in options.stages:
            print(f"\n== {stage}", flush=True)
            globals()[stage](options)
    except subprocess.CalledProcessError as error:
        sys.exit(f"Stopped, since this failed: {' '.join(error.cmd)}")


if __name__ == "__main__":
    main()
