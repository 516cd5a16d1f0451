"""Reads from a bucket on loopback that adds 30 ms to each request, with and without `Blocks`.

    python benchmarks/slow_store.py

It also shows how well `Blocks` mixes a store that is sorted by class. The bucket is the tests'.
"""

import os
import sys
import time
import warnings
from pathlib import Path

import numpy as np
from common import cifar_shaped, machine

import jaxdata
from jaxdata import Blocks
from jaxdata._sampling.base import Request
from jaxdata._sampling.samplers import OnePass

sys.path.append(str(Path(__file__).parent.parent / "tests/support"))

BATCH = 512
SAMPLERS = None, Blocks(32, 256), Blocks(128, 64), Blocks(128, 512)


def rate(data, sampler):
    """Rows a second over a second epoch or, row by row, over 12 steps after the first four."""
    loader = jaxdata.load(
        data, batch_size=BATCH, sampler=sampler, pad_remainder=True, residency="store"
    )
    skipped, timed = (len(loader), len(loader)) if sampler else (4, 12)
    with loader.stream(0, skipped + timed) as steps:
        for number, batch in enumerate(steps, 1):
            batch["image"].block_until_ready()
            if number == skipped:
                start = time.perf_counter()
    return timed * BATCH / (time.perf_counter() - start)


def classes_in_a_batch(sampler, rows, classes):
    """The effective number: one over the chance that two of a batch's rows share a class."""
    order, tables, _ = (sampler or OnePass()).schedule(Request(rows, BATCH, True, True, None))
    steps = np.linspace(0, 5 * order.steps - 1, 400).astype(int)[:, None]
    labels = order.at(tables, order.locate(0, steps, np.arange(BATCH)))[0] // -(-rows // classes)
    return 1 / np.mean([(np.bincount(each) ** 2).sum() / BATCH**2 for each in labels])


def main():
    from buckets import serving_gcs

    warnings.simplefilter("ignore")
    print(machine(), "", sep="\n")
    print("| `sampler` | Rows/s | Classes in a batch: of 10 | of 1,000 |\n|---|---:|---:|---:|")
    with serving_gcs() as bucket:
        os.environ.update(bucket.environment)
        rows = dict(zip(("image", "label"), cifar_shaped(200_000), strict=True))
        data = jaxdata.create("rows", {"train": rows}, data_dir="gs://bucket/store")
        bucket.delay = 0.03
        for sampler in SAMPLERS:
            few, many = (classes_in_a_batch(sampler, *n) for n in ((50_000, 10), (1_281_167, 1000)))
            print(
                f"| `{sampler}` | {rate(data, sampler):,.0f} | {few:.1f} | {many:.0f} |", flush=True
            )


if __name__ == "__main__":
    main()
