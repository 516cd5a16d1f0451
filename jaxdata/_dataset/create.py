"""`create`: stores a user's own data under a name that `load` accepts."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from jaxdata._base.errors import DataError, check_bool, some
from jaxdata._base.progress import say
from jaxdata._dataset.content import Content, from_files
from jaxdata._dataset.dataset import Dataset, open_split
from jaxdata._dataset.given import from_splits
from jaxdata._dataset.splits import in_order
from jaxdata._dataset.storing import check_own_name, store_content, stored, summary
from jaxdata._discovery.options import SourceOptions
from jaxdata._discovery.source import SourceArgument, source_paths
from jaxdata._discovery.user_source import user_source
from jaxdata._prepare.resolvers import CreatedResolver
from jaxdata._store.manifest import READING_RULES
from jaxdata._store.store import Store


def create(
    name: str,
    splits: Any = None,
    *,
    source: SourceArgument = None,
    data_dir: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    drop_splits: bool = False,
    skip_broken: bool = False,
    **options: Any,
) -> Dataset:
    """Stores your own data under `name`, and returns its `train` split, or else its first.

    It reads all of the data at every call, and prints what it has stored. From then on,
    `load(name)` opens it at once. Where files leave something open, it raises and names the option
    that settles it.

    Args:
        name: Up to 60 letters, digits, `_`, `-` or `.`. It wins over the same name in the catalog.
        splits: A dict from each split's name to its data, or the data of one split. Data is a dict
            of arrays, a pair `(images, labels)`, an iterable of either, a `Dataset`, or a dataset
            of rows from Hugging Face, PyTorch, tf.data or Grain. `image` is [N, H, W, C],
            [N, C, H, W] or [N, H, W], as uint8, uint16 or floats, and `label` is optional. Other
            fields are numeric and are narrowed to 32 bits, which raises if a value does not fit.
            No field may be called `index` or `mask`.
        source: In place of `splits`, a file, folder or archive, or a list of them.
        data_dir: As for `load`.
        overwrite: Allows different content to replace what is stored. The same content never
            needs it, so a script can be rerun.
        drop_splits: Lets `overwrite` delete stored splits that this call lacks.
        skip_broken: Leaves out images that cannot be read. Otherwise one error names them all.
        **options: Those of `SourceOptions`. Arrays take only `class_names`, `channels`,
            `image_dtype` and `split`.

    Examples:
        >>> import numpy as np
        >>> digits = {"image": np.zeros((4, 8, 8), np.uint8), "label": [0, 1, 1, 2]}
        >>> create("blank", {"train": digits}).num_classes
        3
    """
    check_own_name(name)
    if (splits is None) == (source is None):
        raise ValueError("create needs either splits= or source=, and not both.")
    reading = SourceOptions.of("create", options)
    skip_broken = check_bool("skip_broken", skip_broken)
    if skip_broken and source is None:
        raise ValueError("The arguments about files go with source=, and skip_broken is one.")
    overwrite = check_bool("overwrite", overwrite)
    paths = source_paths(source)
    store = Store(data_dir)
    with contextlib.ExitStack() as stack:
        if paths:
            stack.enter_context(_explaining_corrections(store, name, paths))
            own = stack.enter_context(user_source(name, paths, reading))
            content = from_files(own, reading, skip_broken, stack)
        else:
            content = from_splits(name, splits, reading)
        with store.lock(name):
            if overwrite and not check_bool("drop_splits", drop_splits):
                _check_no_split_is_lost(store, content)
            created = store_content(store, content, overwrite)
    say(f"Stored {name}: {summary(created)}", *content.remarks())
    resolver = CreatedResolver(name, created)
    return open_split(resolver, resolver.training_split or in_order(resolver.splits)[0])


create.__doc__ = f"{create.__doc__}\n    {SourceOptions.__doc__}"  # So that `help` shows them.


@contextlib.contextmanager
def _explaining_corrections(store: Store, name: str, paths: tuple[str, ...]) -> Iterator[None]:
    """Adds to a refusal that this very source was once read by rules that have been corrected."""
    try:
        yield
    except DataError as fault:
        created = stored(store, name)
        origins = [copy.manifest.origin for copy in created.copies.values()] if created else []
        if not created or origins[0].paths != paths or origins[0].rules == READING_RULES:
            raise
        raise DataError(
            *fault.args,
            f"An earlier jaxdata stored {name} from this source ({summary(created)}). "
            "Unless the files or the arguments have changed, its reading of them has since been "
            "corrected. That copy still loads; to replace it, pass overwrite=True (--overwrite).",
        ) from fault


def _check_no_split_is_lost(store: Store, content: Content) -> None:
    created = stored(store, content.name)
    if created and (lost := [split for split in created.copies if split not in content.splits]):
        raise DataError(
            f"overwrite=True replaces all of {content.name}, and this call lacks its splits "
            f"{some(lost)}. Give those too, or delete them with drop_splits=True (--drop_splits)."
        )
