"""`load`: checks the arguments, opens the data, agrees with other hosts and builds a `Loader`."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from jaxdata._augment.composing import check_places
from jaxdata._augment.mixing import check_classes
from jaxdata._augment.stages import Stage, nested, stages_of
from jaxdata._batch import normalize as normalizing
from jaxdata._batch.recipe import Recipe
from jaxdata._dataset.dataset import MOST_SEED, Dataset, Inside, dataset
from jaxdata._discovery.source import SourceArgument
from jaxdata._errors import check_bool, check_choice, check_int
from jaxdata._files.naming import is_for_training
from jaxdata._keys import describe
from jaxdata._loader import residency as residencies
from jaxdata._loader.buffers import Buffers
from jaxdata._loader.compiling import with_traced_steps
from jaxdata._loader.dispatch import Dispatcher
from jaxdata._loader.feeds import feed_for
from jaxdata._loader.hosts import Hosts, check_alike
from jaxdata._loader.iterator import refuse_if_unsafe
from jaxdata._loader.loader import Loader
from jaxdata._loader.placement import ShardingArgument, devices_of, place
from jaxdata._loader.program import Program
from jaxdata._loader.records import Records
from jaxdata._loader.state import Identity
from jaxdata._order.order import Tables
from jaxdata._order.samplers import Blocks, Named, Repeat, Sampler, Weighted, schedule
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
    pad_remainder: bool | None = None,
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
        shuffle: By default, true if any row comes from a split such as `train` or `training`.
        sampler: Replaces one pass over the rows with `Weighted(...)`, `PK(...)`, `Blocks(...)` or
            `Repeat()`; or with an integer array [steps, B] of positions, where −1 is a filler row.
            An array is one epoch, and every epoch repeats it.
        drop_remainder: Drops an epoch's last batch if it is short.
        pad_remainder: Fills that batch with rows from the start of the pass, whose `mask` is false.
            Otherwise it is short. By default it is filled in a call that is plainly for training:
            one that shuffles, and either takes whole splits or is given `shuffle`, `sampler`
            or steps that may draw. With a tuple `batch_size` or "pmap" it is always filled.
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
        reuse: How many batches you hold at a time. On the CPU, the memory of those that nothing
            refers to any more then takes the next outputs.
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
        has_fixed_shape = isinstance(batch_size, tuple | list) or isinstance(sharding, str)
        pad_remainder = _checked_padding(pad_remainder, has_fixed_shape)
        normalizer = normalizing.normalizer(normalize, dtype)
        augments, transforms = stages_of("augment", augment), stages_of("transform", transform)
        check_places(augments)
        if hosts.leading and isinstance(backend_at(data_dir), Bucket):
            opened()  # A bucket has no locks, so one host converts before the others look.

    with hosts.together() as notes:
        rows, constants = opened()
        inside = Inside(rows)
        is_asked_for = bool(shuffle) or any(map(_may_draw, nested(augments + transforms)))
        shuffle = _shuffles(rows, shuffle, sampler)
        if pad_remainder is None:
            pad_remainder = sampler is not None or (shuffle and (is_asked_for or _is_whole(rows)))
        last_rows = (
            0 if pad_remainder or drop_remainder else _last_rows(rows, sampler, placement.rows)
        )
        if isinstance(sampler, Blocks):
            sampler.check_mixes(lambda: rows.labels)
        order, order_tables, sampled = schedule(
            len(rows), inside.labels, placement.rows, sampler, shuffle, drop_remainder
        )
        if transforms:
            check_classes(transforms[0].function, rows.labels)
        arguments = {
            "fingerprint": rows.fingerprint,
            "batch_size": placement.rows,
            "seed": seed,
            "shuffle": shuffle,
            "sampler": describe(sampler) if isinstance(sampler, Named) else sampled,
            "drop_remainder": drop_remainder,
            "normalize": normalizing.describe(normalizer.mode, constants),
            "dtype": normalizer.dtype,
            "augment": [describe(step) for step in augments],
            "transform": [describe(step) for step in transforms],
        }
        short_names = {
            "sampler": sampled,
            "augment": [str(step) for step in augments],
            "transform": [str(step) for step in transforms],
        }
        identity = Identity(arguments, short_names)
        records = Records(tuple(inside.rows.fields.items()))
        classes = tuple(inside.class_fields.items()) if transforms else ()
        recipe = Recipe(order, augments, normalizer, transforms, classes)
        tables = {"seed": np.array(seed, np.uint32), "sizes": order.sizes}
        tables |= {"order": order_tables, "normalize": constants}
        program = with_traced_steps(Program(recipe, placement, records), tables)
        choice = residencies.choose(inside.rows, placement.mesh)
        # What steps close over may name the host, so they are compared by what they compute.
        alike = identity.in_short | {
            "pad_remainder": pad_remainder,
            "sharding": placement.describe(),
            "residency": residency,
            "reuse": reuse,
            "num_classes": rows.num_classes,
            "what the steps compute": [*_built_in_keys(recipe), program.users_code],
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
        if recipe.light:  # Then the shape is known, and this compiles sooner.
            tables["normalize"] = normalizing.spread(constants, rows.image_shape)
        feed = feed_for(residency, order)(program, tables, inside.rows)
        dispatcher = Dispatcher(program, feed, Buffers(placement, reuse), most_steps, last_rows)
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
    is_train = all(map(is_for_training, _splits_of(data)))
    if split == "train" and split is not _TRAIN and not is_train:
        raise ValueError(
            f"split='train' was passed with a Dataset of {Inside(data).split!r}. For the training "
            f"rows, pass the name {data.name!r}; for these rows, leave split out."
        )
    return data


def _splits_of(data: Dataset) -> list[str]:
    return [copy.split for copy, _, _ in Inside(data).rows.by_copy(data.index)]


def _may_draw(step: Stage) -> bool:
    """Steps such as `CenterCrop` are no sign of training."""
    return not step.is_ours or step.function.random


def _is_whole(data: Dataset) -> bool:
    """Returns whether it has every row of each split that it has any of."""
    parts = Inside(data).rows.by_copy(data.index)
    return all(np.bincount(rows, minlength=copy.manifest.rows).all() for copy, _, rows in parts)


def _checked_padding(pad_remainder: bool | None, has_fixed_shape: bool) -> bool | None:
    if pad_remainder is not None and not check_bool("pad_remainder", pad_remainder):
        if has_fixed_shape:
            raise ValueError(
                "pad_remainder=False needs one batch axis, and no 'pmap'. Pass batch_size as one "
                "number, or count only the rows whose mask is true."
            )
        return False
    return True if has_fixed_shape else pad_remainder


def _last_rows(data: Dataset, sampler: Sampler, batch: int) -> int:
    """Returns how many real rows an epoch's last batch has, or 0 if none of it is padding."""
    if isinstance(sampler, Weighted):
        return (sampler.num_samples or len(data)) % batch
    return len(data) % batch if isinstance(sampler, Blocks | None) else 0


def _built_in_keys(recipe: Recipe) -> list[str]:
    """With any step of a user's, the digest of the program covers these too."""
    return [] if recipe.users_steps else [describe(s) for s in recipe.augment + recipe.transform]


def _shuffles(data: Dataset, shuffle: bool | None, sampler: Sampler) -> bool:
    if isinstance(sampler, Repeat):
        return shuffle is None or bool(shuffle)
    is_train = any(map(is_for_training, _splits_of(data)))
    return sampler is None and bool(is_train if shuffle is None else shuffle)


def _check_shuffle(shuffle: bool | None, sampler: Sampler) -> None:
    given = not isinstance(sampler, Named | None)
    if shuffle is not None and check_bool("shuffle", shuffle) and given:
        raise ValueError(
            "A sampler array is used as given, so shuffle=True cannot apply. Leave shuffle out."
        )
    if shuffle is not None and not shuffle and isinstance(sampler, Blocks):
        raise ValueError("Blocks shuffles. For the rows in order, leave the sampler out.")
