"""The content of `create(name, splits)`: arrays, blocks of them, and views."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxdata._dataset.concatenate import shared_classes
from jaxdata._dataset.content import Content
from jaxdata._dataset.dataset import Dataset, Inside
from jaxdata._dataset.fields import GivenArrays
from jaxdata._discovery.options import SourceOptions
from jaxdata._formats.arrays import Block, block_rows
from jaxdata._prepare.numbering import Names
from jaxdata._store.manifest import Origin, check_split_names


def from_splits(name: str, splits: Any, options: SourceOptions) -> Content:
    if not isinstance(splits, Mapping) or not splits or "image" in splits:
        raise TypeError(
            "splits must map names to dicts of arrays: {'train': {'image': ..., 'label': ...}}."
        )
    blocks = {}
    rows = {}
    views = []
    arrays = GivenArrays(options.channels, options.image_dtype, finds_levels=True)
    stored = GivenArrays("last", options.image_dtype, finds_levels=False)
    for split, given in zip(check_split_names(list(splits)), splits.values(), strict=True):
        if isinstance(given, Dataset):
            views.append(Inside(given))
            rows[split] = len(given)
            blocks[split] = _blocks(split, Inside(given).rows.blocks(), stored), Origin("arrays")
            continue
        if isinstance(given, Mapping) and getattr(given.get("image"), "shape", None):
            rows[split] = len(given["image"])
        blocks[split] = _blocks(split, given, arrays), Origin("arrays")
    class_names = options.class_names
    names = _names_in(views, {} if class_names is None else {"label": tuple(class_names)})
    return Content(name, blocks, lambda: names, rows)


def _names_in(views: Sequence[Inside], given: Names) -> Names:
    """Returns the views' class names, unless others are given. Labels are copied as they are."""
    fields = {field for view in views for field in view.classes}
    shared = {field: shared_classes(views, field) for field in sorted(fields)}
    own = {field: each.given_names for field, each in shared.items() if each and each.given_names}
    places = {name: place for place, name in enumerate(given.get("label", ()))}
    if any(places.get(name, place) != place for place, name in enumerate(own.get("label", ()))):
        raise ValueError(
            "class_names puts the Dataset's classes in another order, which would mislabel its "
            "rows. Reorder them with select_classes(class_names, relabel=True)."
        )
    return {**own, **given}


def _blocks(split: str, parts: Any, given: GivenArrays) -> Iterator[Block]:
    what = f"The split {split}"
    is_several = isinstance(parts, Iterable) and not isinstance(parts, Mapping)
    for part in parts if is_several else [parts]:
        if not isinstance(part, Mapping):
            raise TypeError(
                f"The split {split} must be a dict of arrays, an iterable of them or a Dataset; "
                f"got {type(part).__name__}."
            )
        arrays = given.checked(what, part)
        step = block_rows(arrays["image"][:1].nbytes)
        for start in range(0, len(arrays["image"]), step):
            yield given.typed(
                what, {name: each[start : start + step] for name, each in arrays.items()}
            )
