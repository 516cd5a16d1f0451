"""What `create` is about to store: the blocks of each split, from files, arrays or datasets."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from jaxdata._base.errors import some
from jaxdata._dataset.concatenate import shared_classes
from jaxdata._dataset.dataset import Dataset, Inside
from jaxdata._dataset.fields import as_field, as_images, class_count
from jaxdata._dataset.splits import in_order
from jaxdata._discovery.options import SourceOptions
from jaxdata._discovery.plan import SplitPlan
from jaxdata._discovery.user_source import UserSource
from jaxdata._formats.arrays import MULTILABEL_FIELD, Block, PixelScale, block_rows
from jaxdata._formats.base import Report
from jaxdata._formats.cells import check_class_numbers
from jaxdata._prepare.convert import Conversion, counted
from jaxdata._prepare.numbering import Names
from jaxdata._store.created import Created
from jaxdata._store.manifest import Origin, check_split_names

_MAX_FILES_LISTED = 2000  # In a manifest, which every load parses.


@dataclasses.dataclass
class Content:
    """The splits to store. Their classes are known only once every block has gone by."""

    name: str
    splits: Mapping[str, tuple[Iterable[Block], Origin]]
    names: Callable[[], Names]  # Files add their own as they are read.
    rows: Mapping[str, int | None]  # Where that is known already.
    report: Report = dataclasses.field(default_factory=Report)
    is_from_files: bool = False
    counts: dict[str, int] = dataclasses.field(default_factory=dict)  # Of classes, by field.
    _image_shape: tuple[int, ...] | None = None
    _labels: set[int] = dataclasses.field(default_factory=set)

    def blocks(self, split: str) -> Iterator[Block]:
        title = f"Reading {self.name} {split}"
        for block in counted(self.splits[split][0], title, self.rows.get(split), delay=1):
            self._note(block, split)
            yield block
        if "label" not in self.names() and split == list(self.splits)[-1]:
            advice = (
                "" if self.is_from_files else "Ids and quantities go in a field of another name."
            )
            check_class_numbers(self.name, self._labels, advice)

    def _note(self, block: Block, split: str) -> None:
        self._image_shape = self._image_shape or block["image"].shape[1:]
        if block["image"].shape[1:] != self._image_shape:
            raise ValueError(
                f"The split {split} has images of shape {block['image'].shape[1:]}, after others "
                f"of {self._image_shape}. All images of a dataset must have one shape."
            )
        self._labels.update(np.unique(block.get("label", [])).tolist())
        all_names = self.names()
        for field in {"label", *all_names, *[MULTILABEL_FIELD] * self.is_from_files} & set(block):
            values = block[field]
            count = values.shape[1] if values.ndim == 2 else class_count(values)
            names = all_names.get(field, ())
            if names and count > len(names):
                raise ValueError(
                    f"The split {split} has the {field} {count - 1}, which is out of range for "
                    f"{len(names)} class names. Give class_names one name for each class."
                )
            self.counts[field] = max(self.counts.get(field, 0), count, len(names))

    @property
    def class_names(self) -> dict[str, tuple[str, ...]]:
        return {field: names for field, names in self.names().items() if field in self.counts}

    def matches(self, fingerprints: Mapping[str, str], created: Created) -> bool:
        theirs = {split: copy.manifest.fingerprint for split, copy in created.copies.items()}
        return (fingerprints, self.class_names) == (theirs, created.class_names)


def from_files(
    own: UserSource, options: SourceOptions, skip_broken: bool, stack: contextlib.ExitStack
) -> Content:
    own.plan.check()
    conversion = Conversion.of_user_source(own, options)
    labelling = conversion.labelling
    plans = own.plan.splits
    order = in_order(list(plans))

    def blocks(split: str) -> Iterator[Block]:
        is_empty = True
        for block in stack.enter_context(
            contextlib.closing(conversion.blocks(split, plans[split]))
        ):
            is_empty = False
            yield block
        if split == order[-1] or is_empty:  # So that all splits' faults are told at once.
            conversion.report.check(skip_broken)
            labelling.numbering.check_renames()

    def names() -> Names:
        names = dict(labelling.numbering.names)
        if labelling.label_type == "multi" and "label" in names:
            names[MULTILABEL_FIELD] = names.pop("label")
        return names

    def origin(plan: SplitPlan) -> Origin:
        files = plan.on_disk if len(plan.on_disk) <= _MAX_FILES_LISTED else ()
        return Origin(plan.title, own.source.paths, files)

    splits = {split: (blocks(split), origin(plans[split])) for split in order}
    rows = {split: plans[split].rows for split in order}
    return Content(own.spec.name, splits, names, rows, conversion.report, is_from_files=True)


def from_splits(
    name: str, splits: Any, class_names: Sequence[str] | None, channels: str | None
) -> Content:
    if not isinstance(splits, Mapping) or not splits or "image" in splits:
        raise TypeError(
            "splits must map names to dicts of arrays: {'train': {'image': ..., 'label': ...}}."
        )
    blocks = {}
    rows = {}
    views = []
    for split, given in zip(check_split_names(list(splits)), splits.values(), strict=True):
        if isinstance(given, Dataset):
            views.append(Inside(given))
            rows[split] = len(given)
            blocks[split] = _blocks(split, _pieces(given), "last"), Origin("arrays")
            continue
        if isinstance(given, Mapping) and getattr(given.get("image"), "shape", None):
            rows[split] = len(given["image"])
        blocks[split] = _blocks(split, given, channels), Origin("arrays")
    names = _names_in(views, {} if class_names is None else {"label": tuple(class_names)})
    return Content(name, blocks, lambda: names, rows)


def _pieces(view: Dataset) -> Iterator[Block]:
    step = block_rows(math.prod(view.image_shape))
    return (view[start : start + step].read() for start in range(0, len(view), step))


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


def _blocks(split: str, parts: Any, channels: str | None) -> Iterator[Block]:
    to_pixels = PixelScale(f"The split {split}")
    is_several = isinstance(parts, Iterable) and not isinstance(parts, Mapping)
    for part in parts if is_several else [parts]:
        if not isinstance(part, Mapping):
            raise TypeError(
                f"The split {split} must be a dict of arrays, an iterable of them or a Dataset; "
                f"got {type(part).__name__}."
            )
        if "image" not in part:
            raise ValueError(
                f"The split {split} needs an 'image' field; it has {some(part) or 'none'}."
            )
        arrays = {"image": as_images(part["image"], channels, to_pixels)}
        arrays |= {name: as_field(name, values) for name, values in part.items() if name != "image"}
        lengths = {name: len(array) for name, array in arrays.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(
                f"The fields of the split {split} must have as many rows each; got {lengths}."
            )
        step = block_rows(arrays["image"][:1].nbytes)
        for start in range(0, lengths["image"], step):
            yield {name: array[start : start + step] for name, array in arrays.items()}
