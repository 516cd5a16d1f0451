"""What the TPU's and the GPU's compilers make of a resident step of 512 rows, with no such device.

    pip install 'jax[tpu]'                         # Or: jax-cuda13-plugin jax-cuda13-pjrt
    JAX_PLATFORMS=cpu unshare -n python benchmarks/accelerators.py tpu       # Or: gpu

Cycles are the compiler's estimates and not timings. Loops, kernels and bytes are facts.
"""

import argparse
import tempfile

import jax
import numpy as np
from compilers import described, facts, lowered

import jaxdata
from jaxdata import (
    Blur,
    ColorJitter,
    Cutout,
    Flip,
    Grayscale,
    Maybe,
    RandAugment,
    RandomResizedCrop,
    Translate,
)

CIFAR = 50_000, 32, 32, 3
CROP = [RandomResizedCrop(32), Flip()]
JITTERED = [*CROP, ColorJitter(0.4, 0.4, 0.4, 0.1)]
CASES = {
    "CIFAR, plain": (CIFAR, []),
    "CIFAR, flip and translate": (CIFAR, [Flip(), Translate(4)]),
    "CIFAR, flip, reflect and cutout": (CIFAR, [Flip(), Translate(2, "reflect"), Cutout(12)]),
    "CIFAR, RandAugment": (CIFAR, [RandAugment()]),
    "CIFAR, crop and flip": (CIFAR, CROP),
    "CIFAR, crop, flip and jitter": (CIFAR, JITTERED),
    "CIFAR, those, greyscale and blur": (CIFAR, [*JITTERED, Maybe(0.2, Grayscale()), Blur()]),
    "MNIST": ((60_000, 28, 28, 1), []),
    "400,000 rows of 8×8×3": ((400_000, 8, 8, 3), []),
    "100,000 rows of 20×25×3, translate": ((100_000, 20, 25, 3), [Translate(3)]),
}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("platform", choices=["tpu", "gpu"])
    platform = parser.parse_args().platform
    device = described(platform)[:1]
    cost = "Thousand estimated cycles" if platform == "tpu" else "Kernels"
    print(f"| JAX {jax.__version__} | {cost} | Loops | Written, MiB | Temporaries, MiB |")
    print("|---|---:|---:|---:|---:|")
    for case, (shape, augment) in CASES.items():
        with tempfile.TemporaryDirectory() as store:
            rows = {"image": np.zeros(shape, np.uint8), "label": np.arange(shape[0]) % 10}
            data = jaxdata.create("rows", {"train": rows}, data_dir=store)
            loader = jaxdata.load(data, batch_size=512, augment=augment, residency="device")
        found = facts(lowered(loader, device).compile())
        figure = round(found.cycles / 1000) if platform == "tpu" else found.kernels
        written, memory = found.written_bytes / 2**20, found.temporary_bytes / 2**20
        print(f"| {case} | {figure} | {found.loops} | {written:.1f} | {memory:.1f} |")
    imagenet64(platform)


def imagenet64(platform):
    with tempfile.TemporaryDirectory() as store:
        labels = dict.fromkeys(("label", "sorted_label"), np.arange(8))
        rows = {"image": np.zeros((8, 64, 64, 3), np.uint8), **labels}
        data = jaxdata.create("rows", {"train": rows}, data_dir=store)
        augment = [Flip(), Translate(4)]
        loader = jaxdata.load(data, batch_size=1024, augment=augment, residency="sharded")
    executable = lowered(loader, described(platform, 8), rows=1_281_167).compile()
    found, memory = facts(executable), executable.memory_analysis()
    total = memory.argument_size_in_bytes + memory.temp_size_in_bytes + memory.output_size_in_bytes
    print(
        f"\nImageNet64 in sharded residency, 1,024 rows on 8 chips: {total / 2**30:.2f} GiB a "
        f"chip, {found.collectives} collective, {found.loops} loops, {found.kernels} kernels"
    )


if __name__ == "__main__":
    main()
