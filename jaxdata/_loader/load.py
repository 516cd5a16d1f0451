"""`load`: checks the arguments, opens the data, agrees with other hosts and builds a `Loader`."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxdata._augment import traps
from jaxdata._augment.composing import check_places
from jaxdata._augment.mixing import check_classes
from jaxdata._augment.stages import stages_of
from jaxdata._batch import normalize as normalizing
from jaxdata._batch.recipe import Recipe
from jaxdata._dataset.dataset import MOST_SEED, Dataset, Inside, dataset
from jaxdata._discovery.source import SourceArgument
from jaxdata._errors import check_bool, check_choice, check_int, warn
from jaxdata._loader import residency as residencies
from jaxdata._loader.buffers import buffers_for
from jaxdata._loader.compiling import pinned
from jaxdata._loader.dispatch import Dispatcher
from jaxdata._loader.feeds import feed_for
from jaxdata._loader.hosts import Hosts, check_alike
from jaxdata._loader.iterator import refuse_if_unsafe
from jaxdata._loader.loader import Loader
from jaxdata._loader.placement import ShardingArgument, devices_of, place
from jaxdata._loader.program import Program
from jaxdata._loader.records import Records
from jaxdata._order.order import Tables
from jaxdata._order.samplers import Blocks, Named, Repeat, Sampler, schedule
from jaxdata._store.backends import Bucket, backend_at


class _Unsaid(str):
    """A default that can be told from the same text passed on purpose."""


_TRAIN = _Unsaid("train")


def load(
    data: str | Dataset,
    split: str = _TRAIN,
    *,
    batch_size: int | tuple[int, ...] = 128,
    seed: int = 0,
    shuffle: bool | None = None,
    sampler: Sampler = None,
    drop_remainder: bool = False,
    normalize: normalizing.Normalize = "channel",
    dtype: jax.typing.DTypeLike = np.float32,
    augment: Sequence[Callable[..., Any]] = (),
    transform: Sequence[Callable[..., Any]] = (),
    sharding: ShardingArgument = None,
    residency: str = "auto",
    prefetch: int = 2,
    reuse: int | None = None,
    source: SourceArgument = None,
    data_dir: str | os.PathLike[str] | None = None,
    download: bool = True,
) -> Loader:
    """Gives a `Loader` of normalized batches, sharded over devices. Every process must call it.

    Args:
        data: A dataset's name, or a `Dataset`.
        split: `train`, `test`, `all`, or slices and sums such as `train[:90%]`. For a name only.
        batch_size: Rows per step, over all devices and hosts. `(4, 256)` gives the same rows as
            `1024`, with two leading axes.
        seed: Drives order and augmentation. Below 2³².
        shuffle: By default, true if any row comes from the split named `train`.
        sampler: Replaces one pass over the rows with `Weighted(...)`, `PK(...)`, `Blocks(...)` or
            `Repeat()`; or with an integer array [steps, B] of positions, where −1 is a filler row.
            An array is one epoch, and every epoch repeats it.
        drop_remainder: Drops an epoch's last batch if it is short. Otherwise that batch is filled
            with rows from the start of the pass, whose `mask` is false.
        normalize: "channel", "pixel_mean", "unit", "symmetric", "nonzero", "dequantize",
            "dequantize_symmetric", a dataset's `stats`, (mean, std) in units of pixel / 255, or
            None for uint8.
        dtype: Of normalized images: float32, bfloat16 or float16. The arithmetic is float32.
        augment: Steps `fn(key, image)` on each uint8 image, before normalizing.
        transform: Steps `fn(key, batch)` on the whole normalized batch.
        sharding: A `NamedSharding` of the batch axes, a `Mesh`, one device or "pmap". By default
            the mesh set by `jax.set_mesh`, else all devices.
        residency: Where rows wait: "device", "sharded", "host", "store", or "auto" by size.
        prefetch: How many transfers, of one to four steps each, are made to the devices ahead of
            use. 0 uses no thread.
        reuse: A promise to hold only the last so many batches. Older ones are deleted, and their
            memory takes the next outputs.
        source: A file, folder or archive, or a list of them, that holds the dataset. For a name
            only.
        data_dir: The store: a path, `gs://…` or `s3://…`. By default `$JAXDATA_DIR`, else
            `jaxdata` in the user's cache folder.
        download: False, like `JAXDATA_OFFLINE=1`, never opens a connection to fetch a dataset.

    Examples:
        >>> train = load("fashion_sample", batch_size=64)
        >>> len(train), train.batch(0)["image"].shape
        (32, (64, 28, 28, 1))
    """
    refuse_if_unsafe("jaxdata.load was called")
    hosts = Hosts(devices_of(sharding))

    @functools.cache
    def opened() -> tuple[Dataset, Tables]:
        rows = _dataset(data, split, source, data_dir, download)
        return rows, normalizing.constants(normalize, Inside(rows))

    with hosts.together():  # Whatever can be refused before a download is.
        placement = place(batch_size, sharding)
        seed = check_int("seed", seed, 0, MOST_SEED)
        prefetch = check_int("prefetch", prefetch, 0, 1024)
        reuse = None if reuse is None else check_int("reuse", reuse, 1)
        drop_remainder = check_bool("drop_remainder", drop_remainder)
        check_choice("residency", residency, residencies.RESIDENCIES)
        _check_shuffle(shuffle, sampler)
        normalizer = normalizing.normalizer(normalize, dtype)
        augments, transforms = stages_of("augment", augment), stages_of("transform", transform)
        check_places(augments)
        if hosts.leading and isinstance(backend_at(data_dir), Bucket):
            opened()  # A bucket has no locks, so one host converts before the others look.

    with hosts.together() as notes:
        rows, constants = opened()
        inside = Inside(rows)
        shuffle = _shuffles(rows, shuffle, sampler)
        order, order_tables, sampled = schedule(
            len(rows), inside.labels, placement.rows, sampler, shuffle, drop_remainder
        )
        if transforms:
            check_classes(transforms[0].function, rows.labels)
        shapes = {name: spec.shape for name, spec in inside.rows.fields.items()}
        traps.warn_of_fields_left_behind(augments + transforms, shapes)
        traps.warn_of_idle_mixing(transforms, sampler, placement.rows)
        identity = {
            "fingerprint": rows.fingerprint,
            "batch_size": placement.rows,
            "seed": seed,
            "shuffle": shuffle,
            "sampler": sampled,
            "drop_remainder": drop_remainder,
            "normalize": normalizing.describe(normalizer.mode, constants),
            "dtype": normalizer.dtype,
            "augment": [str(step) for step in augments],
            "transform": [str(step) for step in transforms],
        }
        records = Records(tuple(inside.rows.fields.items()))
        choice = residencies.choose(inside.rows, placement.mesh)
        alike = identity | {
            "sharding": placement.describe(),
            "residency": residency,
            "reuse": reuse,
            "num_classes": rows.num_classes,
        }
        notes.mine = {"alike": alike, "choice": choice}
    check_alike({process: note["alike"] for process, note in notes.everyone.items()})
    choices = {process: note["choice"] for process, note in notes.everyone.items()}
    chosen = residencies.agree(residency, choices)
    residency = chosen[jax.process_index()]
    most_steps = min(
        feed_for(each, order).most_steps for each in chosen.values()
    )  # One program for all.

    with hosts.together():
        recipe = Recipe(
            order, augments, normalizer, transforms, rows.num_classes if transforms else None
        )
        tables = {"seed": np.array(seed, np.uint32), "sizes": order.sizes}
        tables |= {"order": order_tables, "normalize": constants}
        program = pinned(Program(recipe, placement, records), tables)
        if recipe.light:  # Then the shape is known, and this compiles sooner.
            tables["normalize"] = normalizing.spread(constants, rows.image_shape)
        feed = feed_for(residency, order)(program, tables, inside.rows)
        dispatcher = Dispatcher(program, feed, buffers_for(placement, reuse), most_steps)
        return Loader(rows, program, dispatcher, constants, identity, residency, prefetch)


def _dataset(
    data: Any, split: str, source: SourceArgument, data_dir: Any, download: bool
) -> Dataset:
    if not isinstance(data, Dataset):
        return dataset(data, split, source=source, data_dir=data_dir, download=download)
    if split not in ("train", Inside(data).split) or source is not None:
        raise ValueError(
            "split and source go with a dataset's name, and a Dataset has its rows already. Pass "
            "them to jaxdata.dataset(...) instead."
        )
    if split == "train" and split is not _TRAIN and len(data) and not _from_train(data):
        warn(
            f"split='train' was passed with a Dataset of the split {Inside(data).split!r}, whose "
            f"rows are what is loaded. For the training rows, pass the name {data.name!r}."
        )
    return data


def _from_train(data: Dataset) -> bool:
    return any(copy.split == "train" for copy, _, _ in Inside(data).rows.by_copy(data.index))


def _shuffles(data: Dataset, shuffle: bool | None, sampler: Sampler) -> bool:
    if isinstance(sampler, Repeat):
        return shuffle is None or bool(shuffle)
    return sampler is None and bool(_from_train(data) if shuffle is None else shuffle)


def _check_shuffle(shuffle: bool | None, sampler: Sampler) -> None:
    given = not isinstance(sampler, Named | None)
    if shuffle is not None and check_bool("shuffle", shuffle) and given:
        raise ValueError(
            "A sampler array is used as given, so shuffle=True cannot apply. Leave shuffle out."
        )
    if shuffle is not None and not shuffle and isinstance(sampler, Blocks):
        raise ValueError("Blocks shuffles. For the rows in order, leave the sampler out.")
