"""All that decides a loader's batches, worked out from the data and the options.

Nothing here reads an image or touches a device.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxdata._dataset.dataset import Dataset, Inside
from jaxdata._dataset.splits import is_class_by_class
from jaxdata._files.naming import is_for_training
from jaxdata._loader.compiling import with_traced_steps
from jaxdata._loader.keys import describe
from jaxdata._loader.options import LoadOptions
from jaxdata._loader.program import Program
from jaxdata._loader.recipe import Recipe
from jaxdata._loader.records import Records
from jaxdata._loader.state import Identity
from jaxdata._loader.tables import Tables
from jaxdata._sampling.orders import Arrays
from jaxdata._sampling.samplers import Blocks, Named, Repeat, Weighted, schedule
from jaxdata._transforms import normalize
from jaxdata._transforms.mixing import check_classes
from jaxdata._transforms.stages import nested


@dataclasses.dataclass(frozen=True)
class StreamPlan:
    program: Program
    tables: Tables  # Without the rows.
    identity: Identity
    last_rows: int  # How many rows an epoch's last batch is cut to, or 0 to leave it whole.
    shared_by_hosts: dict[str, Any]  # What every host must have alike.


def plan_stream(data: Dataset, constants: Arrays, options: LoadOptions) -> StreamPlan:
    """`constants` are the normalizer's."""
    inside = Inside(data)
    sharding = options.batch_sharding
    sampler = options.sampler
    augment = options.augment_stages
    transform = options.transform_stages
    shuffle = _shuffles(data, options)
    is_padded = _is_padded(data, options)
    if isinstance(sampler, Blocks):
        _check_blocks_mix(sampler, data)
    order, order_tables, sampler_name = schedule(
        len(data), inside.labels, sharding.rows, sampler, shuffle, options.drop_remainder
    )
    if transform:
        check_classes(transform[0].function, data.labels)

    classes = tuple(inside.class_fields.items()) if transform else ()
    recipe = Recipe(order, augment, options.normalizer, transform, classes)
    tables = Tables(np.array(options.seed, np.uint32), order.sizes, order_tables, constants)
    identity = _identity(data, constants, options, sampler_name)
    records = Records(tuple(inside.rows.fields.items()))
    program = with_traced_steps(Program(recipe, sharding, records), tables)

    # What a user's step closes over may name the host, so those are compared by their programs.
    step_keys = [] if recipe.users_steps else [describe(step) for step in augment + transform]
    shared_by_hosts = identity.in_short | {
        "pad_remainder": is_padded,
        "sharding": sharding.describe(),
        "residency": options.residency,
        "reuse": options.reuse,
        "num_classes": data.num_classes,
        "what the steps compute": [*step_keys, program.users_code],
    }
    last_rows = 0 if is_padded or options.drop_remainder else _last_rows(data, options)
    return StreamPlan(program, tables, identity, last_rows, shared_by_hosts)


def splits_of(data: Dataset) -> list[str]:
    """Returns the names of the stored splits that a view has rows of."""
    return [copy.split for copy, _, _ in Inside(data).rows.by_copy(data.index)]


def _identity(
    data: Dataset, constants: Arrays, options: LoadOptions, sampler_name: str | None
) -> Identity:
    sampler = options.sampler
    arguments = {
        "fingerprint": data.fingerprint,
        "batch_size": options.batch_sharding.rows,
        "seed": options.seed,
        "shuffle": _shuffles(data, options),
        "sampler": describe(sampler) if isinstance(sampler, Named) else sampler_name,
        "drop_remainder": options.drop_remainder,
        "normalize": normalize.describe(options.normalizer.mode, constants),
        "dtype": options.normalizer.dtype,
        "augment": [describe(step) for step in options.augment_stages],
        "transform": [describe(step) for step in options.transform_stages],
    }
    short_names = {
        "sampler": sampler_name,
        "augment": [str(step) for step in options.augment_stages],
        "transform": [str(step) for step in options.transform_stages],
    }
    return Identity(arguments, short_names)


def _shuffles(data: Dataset, options: LoadOptions) -> bool:
    """Returns whether each pass over the rows is permuted. Most samplers order them themselves."""
    if isinstance(options.sampler, Repeat):
        return options.shuffle is not False
    if options.sampler is not None:
        return False
    if options.shuffle is None:
        return any(map(is_for_training, splits_of(data)))
    return options.shuffle


def _is_padded(data: Dataset, options: LoadOptions) -> bool:
    """Returns whether the last batch is filled. By default it is if the call is for training."""
    if options.pad_remainder is not None:
        return options.pad_remainder
    if options.sampler is not None or options.shuffle:
        return True
    if not _shuffles(data, options):
        return False
    steps = nested(options.augment_stages + options.transform_stages)
    may_draw = any(not step.is_builtin or step.function.random for step in steps)
    return may_draw or _has_whole_splits(data)


def _has_whole_splits(data: Dataset) -> bool:
    parts = Inside(data).rows.by_copy(data.index)
    return all(np.bincount(rows, minlength=copy.manifest.rows).all() for copy, _, rows in parts)


def _last_rows(data: Dataset, options: LoadOptions) -> int:
    """Returns how many real rows an epoch's last batch has, or 0 if none of it is padding."""
    batch = options.batch_sharding.rows
    if isinstance(options.sampler, Weighted):
        return (options.sampler.num_samples or len(data)) % batch
    return len(data) % batch if isinstance(options.sampler, Blocks | None) else 0


def _check_blocks_mix(blocks: Blocks, data: Dataset) -> None:
    """Raises if the default window would hold only some of the classes."""
    if not blocks.has_default_window or len(data) <= blocks.rows * blocks.window:
        return
    if data.labels is None or not is_class_by_class(data.labels):
        return
    classes = len(np.unique(data.labels))
    if classes > blocks.window:
        raise ValueError(
            f"The rows lie class by class, so Blocks() would draw each batch from only some of "
            f"the {classes:,} classes. Pass a window of several times that, such as "
            f"Blocks(window={4 * classes}); window={blocks.window} keeps the default."
        )
