"""The content of `create(name, splits)`: arrays, views, and other libraries' datasets."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxdata._base.errors import some
from jaxdata._base.image_types import is_float
from jaxdata._dataset import objects
from jaxdata._dataset.concatenate import shared_classes
from jaxdata._dataset.content import Content
from jaxdata._dataset.dataset import Dataset, Inside
from jaxdata._dataset.examples import RowReader, as_fields, is_one_row
from jaxdata._dataset.fields import ImageType, checked_arrays
from jaxdata._dataset.splits import in_order
from jaxdata._discovery.options import SourceOptions
from jaxdata._formats.arrays import Block, block_rows
from jaxdata._formats.base import Report
from jaxdata._prepare.numbering import Names, Numbering
from jaxdata._store.manifest import Origin, check_split_names

_FOR_ARRAYS = {"class_names", "channels", "image_dtype", "split"}
_FOR_ROWS = _FOR_ARRAYS | {"image_column", "label_column", "size", "fit", "upright", "background"}


def from_splits(name: str, given: Any, options: SourceOptions) -> Content:
    splits = _by_split(given, options.split)
    views = [Inside(each) for each in splits.values() if isinstance(each, Dataset)]
    listed = options.class_names if isinstance(options.class_names, tuple) else None
    numbering = Numbering(
        options.class_names, _names_in(views, {"label": listed} if listed else {})
    )
    reader = _Reader(options, numbering)
    blocks = {
        split: (reader.blocks(split, each), Origin("arrays")) for split, each in splits.items()
    }
    rows = {split: _rows_in(each) for split, each in splits.items()}
    return Content(name, blocks, lambda: numbering.names, rows, reader.report)


def _by_split(given: Any, split: str | None) -> dict[str, Any]:
    """Returns each split's data, in the order that decides their classes' numbers."""
    given = _named_pair(given)
    if isinstance(given, tuple) and any(isinstance(each, tuple) for each in given):
        raise TypeError(
            "A tuple of pairs does not say which is which split. Pass a dict, as in "
            "{'train': (x_train, y_train), 'test': (x_test, y_test)}."
        )
    if isinstance(given, Dataset):
        return {split or Inside(given).only_split: given}
    if objects.has_items(given) or (isinstance(given, Mapping) and "image" in given):
        return {check_split_names([split or objects.split_of(given) or "train"])[0]: given}
    if not isinstance(given, Mapping) or not given:
        raise TypeError(
            "splits must be a dataset object, or map names to datasets or dicts of arrays: "
            "{'train': {'image': ..., 'label': ...}}. Files go in source=."
        )
    if split:
        raise ValueError("split= names a single dataset's split. In a dict, the keys do that.")
    splits = dict(zip(check_split_names(list(map(_as_text, given))), given.values(), strict=True))
    if all(hasattr(each, "dtype") for each in splits.values()):
        raise TypeError(
            f"splits has the arrays {some(splits)}. Call the images 'image' and their labels "
            "'label', as in {'image': x, 'label': y} or {'train': {'image': x, 'label': y}}."
        )
    return {name: _named_pair(splits[name]) for name in in_order(list(splits))}


def _named_pair(given: Any) -> Any:
    """Returns `(images, labels)`, as Keras gives a split, as a dict. Anything else stays."""
    if isinstance(given, tuple | list) and len(given) == 2 and hasattr(given[0], "dtype"):
        images, labels = given
        if not isinstance(labels, Mapping | tuple) and np.ndim(labels) in (1, 2):
            return {"image": images, "label": labels}
    return given


def _as_text(split: Any) -> Any:
    """Hugging Face's keys may be objects that stand for their names."""
    return str(split) if type(split).__name__ == "NamedSplit" else split


def _rows_in(given: Any) -> int | None:
    if isinstance(given, Mapping):
        return len(given["image"]) if getattr(given.get("image"), "shape", None) else None
    return objects.length_of(given) if objects.is_dataset_object(given) else None


class _Reader:
    def __init__(self, options: SourceOptions, numbering: Numbering) -> None:
        self.report = Report()
        self._options = options
        self._image_type = ImageType(options.image_dtype)
        self._rows = RowReader(options, numbering, self.report)

    def blocks(self, split: str, given: Any) -> Iterator[Block]:
        what = f"The split {split}"
        parts, channels = self._parts(split, given)
        for part in parts:
            arrays = checked_arrays(what, part, channels)
            if "label" not in arrays and np.ndim(arrays.get("labels", 0)) == 1:
                self.report.note("Stored without classes, as only `label` has those", "labels")
            step = block_rows(arrays["image"][:1].nbytes)
            for start in range(0, len(arrays["image"]), step):
                block = {name: each[start : start + step] for name, each in arrays.items()}
                typed = self._image_type.applied(what, block, not isinstance(given, Dataset))
                if not start and is_float(block["image"].dtype) and typed["image"].dtype == "uint8":
                    self.report.note(
                        "Stored as uint8, as the floats are 8-bit pixels (see image_dtype=)", split
                    )
                yield typed

    def _parts(self, split: str, given: Any) -> tuple[Iterator[Mapping[str, Any]], str | None]:
        """Returns dicts of arrays, and where their images' channels are if that is known."""
        what = f"The split {split}"
        if isinstance(given, Dataset):
            self._check_options(_FOR_ARRAYS, what)
            return Inside(given).rows.blocks(), "last"
        if not (isinstance(given, Mapping) or objects.has_items(given)):
            raise TypeError(
                f"{what} must be a dict of arrays, an iterable of them, or a dataset; got "
                f"{type(given).__name__}."
            )
        items = iter([given]) if isinstance(given, Mapping) else objects.items_of(given)
        parts = (as_fields(what, item) for item in items)
        first = list(itertools.islice(parts, 1))
        parts_again = itertools.chain(first, parts)
        may_be_row = first and not isinstance(given, Mapping)
        if may_be_row and is_one_row(first[0], given):
            self._check_options(_FOR_ROWS, what)
            return self._rows.blocks(split, given, parts_again), "last"
        self._check_options(_FOR_ARRAYS, what)
        return parts_again, self._options.channels

    def _check_options(self, allowed: set[str], what: str) -> None:
        options = self._options
        given = {
            each.name
            for each in dataclasses.fields(options)
            if getattr(options, each.name) != each.default
        }
        if "size" in given - allowed:
            raise ValueError(
                "size= does not resize arrays. Resize them first, or store them as they are and "
                "load them with augment=[jaxdata.Resize(size)]."
            )
        wrong = sorted(given - allowed)
        if wrong:
            raise ValueError(
                f"{what} cannot take {some(wrong)}. The arguments about files go with source=."
            )
        if allowed is _FOR_ARRAYS and isinstance(options.class_names, Mapping):
            raise TypeError(
                "With arrays, class_names must be a list of names, in the labels' order."
            )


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
