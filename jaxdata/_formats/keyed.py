"""What formats that hold named arrays share: which array is the images, and which the labels."""

import dataclasses
import re
from collections.abc import Callable, Collection, Iterable, Mapping

from jaxdata._base.errors import DataError, some
from jaxdata._files import naming
from jaxdata._formats import columns
from jaxdata._formats.arrays import Array, Table
from jaxdata._formats.base import Hints, Options
from jaxdata._formats.channels import as_images
from jaxdata._formats.label_arrays import labelled_table

IMAGE_KEYS = ("data", "x", "image", "images", "imgs")
SPLIT_IN_KEY = re.compile("|".join(sorted(naming.ALL_SPLITS, key=len, reverse=True)), re.IGNORECASE)
_SHORT_LABEL_KEYS = ("y", "targets", "lbls")
_DIVIDES = re.compile(r"\b(splits?|partition|subset|train|training|test|val|valid)\b")


def image_key(name: str, keys: Collection[str], options: Options) -> str:
    wanted = [options.hints.image_key.lower()] if options.hints.image_key else IMAGE_KEYS
    found = [key for key in keys if key.lower() in wanted]
    if not found:
        raise DataError(
            f"{name} holds {some(keys) or 'nothing'}, but no images under the key "
            f"{' or '.join(f'`{key}`' for key in wanted)}. If it is not cut short, pass their key "
            "as image_column= (--image_column)."
        )
    if len(found) > 1:
        raise columns.which_image(name, found)
    return found[0]


def label_keys(name: str, keys: Collection[str], hints: Hints) -> dict[str, str]:
    """Returns the key of each label field's array."""
    images = (hints.image_key or "").lower(), *IMAGE_KEYS
    others = [key for key in keys if key.lower() not in images]
    chosen = hints.label_column
    if isinstance(chosen, int):  # That picks a column of the labels' array.
        chosen = None
    found = columns.label_titles(name, others, chosen)
    short = [key for key in others if key.lower() in _SHORT_LABEL_KEYS]
    if (
        chosen is None
        and short
        and not found.get("label", "").lower().endswith(("label", "labels"))
    ):
        found["label"] = short[0]
    return found


def keyed_table(name: str, arrays: Mapping[str, Callable[[], Array]], options: Options) -> Table:
    hints = options.hints
    key = image_key(name, arrays, options)
    labels = label_keys(name, arrays, hints)
    images = as_images(arrays[key](), hints.channels)
    unread = tuple(each for each in arrays if each != key and each not in labels.values())
    dividing = [key for key in unread if _DIVIDES.search(naming.spaced(key))]
    if dividing:
        raise DataError(
            f"{name} holds {some(dividing)}, which may divide its rows into splits. Select each "
            "split's rows, and pass them as jaxdata.create(name, {'train': {'image': images, "
            "'label': labels}, 'test': ...})."
        )
    fields = {field: arrays[each]() for field, each in labels.items()}
    others = list(filter(columns.could_be_label, unread))
    if others and "label" not in fields and hints.label_column is None:
        raise columns.which_label(name, others)
    # CIFAR and ImageNet both publish flat, planar rows under this key.
    as_published = key == "data" and len(images.shape) == 2
    return labelled_table(
        images,
        fields,
        hints,
        unread=unread,
        is_usually_planar=as_published,
        base_in_doubt=as_published and images.shape[1] % 3 == 0 and bool(labels),
    )


def _parse_key(key: str) -> tuple[str | None, str]:
    """Returns the split that a key names, if any, and the rest of the key.

    >>> _parse_key("X_train"), _parse_key("val/images"), _parse_key("mean")
    (('train', 'X'), ('val', 'images'), (None, 'mean'))
    """
    short = re.fullmatch(r"(?i)([xy])_?(tr|va|te)", key)
    if short:
        return {"tr": "train", "va": "val", "te": "test"}[short[2].lower()], short[1]
    match = SPLIT_IN_KEY.search(key)
    split = naming.ALL_SPLITS[match[0].lower()] if match else None
    return split, SPLIT_IN_KEY.sub("", key, 1).strip("_-/ ")


def splits_in_keys(keys: Iterable[str]) -> tuple[str, ...]:
    """Returns the splits that have an array of images or labels, or a group of arrays."""
    roles = (*IMAGE_KEYS, "y", "label", "labels")
    splits = []
    for key in keys:
        split, rest = _parse_key(key)
        if split and (rest.lower() in roles or key.partition("/")[2] == rest):
            splits.append(split)
    return tuple(dict.fromkeys(splits))


def table_of_split(
    name: str, arrays: Mapping[str, Callable[[], Array]], split: str | None, options: Options
) -> Table:
    """As `keyed_table`. A split's own arrays lose its name, and other splits' are hidden."""
    if not split:
        return keyed_table(name, arrays, options)
    splits = splits_in_keys(arrays)
    parsed = {key: _parse_key(key) for key in arrays}
    shared = [key for key, (own, _) in parsed.items() if own not in splits]
    own_arrays = {rest: arrays[key] for key, (own, rest) in parsed.items() if own == split}
    table = keyed_table(name, own_arrays, options)
    return dataclasses.replace(table, unread=(*table.unread, *shared))
