"""`Dataset.map`: stores what a function makes of a view's rows, as one split of a dataset."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from jaxdata._base.batched import run_batched
from jaxdata._base.errors import DataError
from jaxdata._base.progress import say
from jaxdata._dataset.content import Content
from jaxdata._dataset.fields import as_field, check_rows
from jaxdata._dataset.origins import with_columns
from jaxdata._dataset.rows import COPY_OF, Rows
from jaxdata._dataset.storing import holds_other_content, store_content, summary
from jaxdata._formats.arrays import ASIDE, Block, Shape
from jaxdata._pictures.channels import channels_last
from jaxdata._pictures.pixel_types import PixelType
from jaxdata._prepare.numbering import Classes, Names
from jaxdata._store.created import Created, latest
from jaxdata._store.manifest import Origin
from jaxdata._store.store import Store
from jaxdata._store.stored_split import StoredSplit


class Mapped:
    """The rows after a function. A field keeps its classes unless the function changes it."""

    def __init__(
        self,
        rows: Rows,
        classes: Mapping[str, Classes],
        function: Callable[..., Any],
        batch: int,
        channels: str | None,
    ) -> None:
        self.rows = rows
        self._channels = channels
        self.classes = {name: each for name, each in classes.items() if name in rows.fields}
        self._function = function
        self._batch = min(batch, len(rows))

    def note_originals(self, other_splits: Iterable[StoredSplit]) -> None:
        """Adds `copy_of` if rows repeat, since their results will differ, or if a split has it."""
        rows = self.rows
        has_repeats = len(np.unique(rows.index)) < len(rows)
        is_needed = has_repeats or any(COPY_OF in each.manifest.fields for each in other_splits)
        if is_needed and COPY_OF not in rows.fields:
            self.rows = rows.holding({COPY_OF: rows.index})

    def _inputs(self) -> Iterator[Block]:
        for number, block in enumerate(self.rows.blocks(self._batch)):
            yield block | {"index": self.rows.index[number * self._batch :][: self._batch]}

    def blocks(self) -> Iterator[Block]:
        return with_columns(self._results(), self.rows)

    def _results(self) -> Iterator[Block]:
        pixel_type = PixelType(None)
        for block, result in run_batched(self._function, self._inputs(), self._batch):
            if not isinstance(result, Mapping):
                if not isinstance(result, np.ndarray) or result.ndim != 4:
                    raise TypeError(
                        "map's function must return images, [B, H, W, C], or a dict of the fields "
                        "to add or replace, such as {'logits': logits}."
                    )
                result = {"image": result}
            for name in self.classes.keys() & result.keys():
                if not np.array_equal(result[name], block[name]):
                    del self.classes[name]
            fields = {name: each for name, each in {**block, **result}.items() if name != "index"}
            channels = "last"
            if "image" in result:
                channels = self._channels_of(result["image"].shape, block["image"].shape)
            image = pixel_type("map's result", _as_images(fields.pop("image"), channels))
            yield {"image": image} | {n: as_field(n, each) for n, each in fields.items()}

    def _channels_of(self, shape: Shape, before: Shape) -> str:
        """Raises if square images have become ones that are square only with channels first."""
        may_be_first = len(shape) == 4 and shape[1] != shape[2] == shape[3]
        if may_be_first and before[1] == before[2] and not self._channels:
            raise ValueError(
                f"map's function gives images of shape {shape}. Pass channels='first' if that is "
                "[B, C, H, W], or channels='last' if it is [B, H, W, C]."
            )
        return self._channels or "last"

    def names(self) -> Names:
        return {name: each.given_names for name, each in self.classes.items() if each.given_names}


def _as_images(array: np.ndarray, channels: str) -> np.ndarray:
    if array.ndim not in (3, 4):
        raise ValueError(f"image must be [N, H, W, C] or [N, H, W]; got the shape {array.shape}.")
    check_rows("image", array)
    if array.ndim == 3:
        return array[..., None]
    return channels_last(array) if channels == "first" else array


def store_split(
    store: Store, name: str, split: str, mapped: Mapped, overwrite: bool, drop_splits: bool
) -> Created:
    """Stores the split, and keeps the dataset's other splits unless they are to be dropped."""
    with store.lock(name):
        before = latest(store, name)
        copies = before.copies if before else {}
        kept = {other: copy for other, copy in copies.items() if other != split and not drop_splits}
        if any(other.lower() == split.lower() for other in kept):
            raise ValueError(f"{name} has a split that differs from {split!r} only in letter case.")
        mapped.note_originals(kept.values())

        def blocks() -> Iterator[Block]:
            for number, block in enumerate(mapped.blocks()):
                if number == 0 and split in copies and not overwrite:
                    _check_starts_alike(store, name, copies[split], block)
                if number == 0:
                    _check_fits_the_others(name, kept, block["image"])
                yield block
            counts = [{field: each.count for field, each in mapped.classes.items()}]
            if before and kept:
                _check_same_classes(name, before, mapped)
                counts.append(dict(before.class_counts))
            for field, count in (item for each in counts for item in each.items()):
                content.counts[field] = max(count, content.counts.get(field, 0))

        def names() -> Names:
            return {**(before.class_names if before and kept else {}), **mapped.names()}

        splits = {split: (blocks(), Origin("map"))}
        content = Content(name, splits, names, {split: len(mapped.rows)}, kept=kept)
        created = store_content(store, content, overwrite or (bool(kept) and split not in copies))
    say(f"Stored {name}: {summary(created)}")
    return created


def _check_fits_the_others(name: str, kept: Mapping[str, StoredSplit], images: np.ndarray) -> None:
    for split, copy in kept.items():
        layout = copy.manifest.fields["image"].layout
        if (layout.dtype, layout.shape[1:]) != (images.dtype.name, images.shape[1:]):
            raise ValueError(
                f"map gives {images.dtype} images of shape {images.shape[1:]}, and the {split} "
                f"split of {name} has {layout.dtype} of shape {layout.shape[1:]}. All of a "
                "dataset's images must have one shape and type. To start over, pass overwrite=True "
                "and drop_splits=True, and then map the other splits again."
            )


def _check_starts_alike(store: Store, name: str, copy: StoredSplit, block: Block) -> None:
    """Raises at the first block, and not after hours, if the split cannot come out the same."""
    count = min(len(block["image"]), copy.manifest.rows)
    stored = next(Rows((copy,), np.arange(count, dtype=np.int32)).blocks(count))
    fields = {field: each for field, each in block.items() if not field.startswith(ASIDE)}
    if any(
        stored.get(field, each[:0]).tobytes() != each.tobytes() for field, each in fields.items()
    ):
        raise holds_other_content(store, name)


def _check_same_classes(name: str, before: Created, mapped: Mapped) -> None:
    for field, names in mapped.names().items():
        if before.class_names.get(field, names) != names:
            raise DataError(
                f"The other splits of {name} have other classes in {field}. Choose another name."
            )
