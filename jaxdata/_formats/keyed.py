"""What formats that hold named arrays share: which array is the images, and which the labels."""

import re
from collections.abc import Callable, Collection, Mapping

from jaxdata._base.errors import DataError, some
from jaxdata._files import naming
from jaxdata._formats import columns
from jaxdata._formats.arrays import Array, Table, table_of
from jaxdata._formats.base import Options
from jaxdata._formats.channels import as_images
from jaxdata._formats.label_arrays import fields_in

IMAGE_KEYS = ("data", "x", "image", "images", "imgs")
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


def label_keys(name: str, keys: Collection[str], options: Options) -> dict[str, str]:
    """Returns the key of each label field's array."""
    images = (options.hints.image_key or "").lower(), *IMAGE_KEYS
    others = [key for key in keys if key.lower() not in images]
    chosen = options.hints.label_column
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
    labels = label_keys(name, arrays, options)
    images = as_images(arrays[key](), hints.channels)
    unread = tuple(each for each in arrays if each != key and each not in labels.values())
    if dividing := [key for key in unread if _DIVIDES.search(naming.spaced(key))]:
        raise DataError(
            f"{name} holds {some(dividing)}, which may divide its rows into splits. Select each "
            "split's rows, and pass them as jaxdata.create(name, {'train': {'image': images, "
            "'label': labels}, 'test': ...})."
        )
    fields = {field: arrays[each]() for field, each in labels.items()}
    if "label" in fields:
        fields = fields_in(fields.pop("label"), hints) | fields
    elif hints.label_column is None and (others := list(filter(columns.could_be_label, unread))):
        raise columns.which_label(name, others)
    # CIFAR and ImageNet both publish flat, planar rows under this key.
    as_published = key == "data" and len(images.shape) == 2
    return table_of(
        images,
        fields,
        unread=unread,
        is_usually_planar=as_published,
        base_in_doubt=as_published and images.shape[1] % 3 == 0 and bool(labels),
    )
