"""From single rows, as other libraries' datasets give them, to blocks of arrays."""

import contextlib
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from jaxdata._base.errors import DataError, some
from jaxdata._base.image_types import is_numeric
from jaxdata._dataset import objects
from jaxdata._dataset.fields import as_field
from jaxdata._discovery.options import SourceOptions
from jaxdata._formats import columns, decoding
from jaxdata._formats.arrays import MULTILABEL_FIELD, TARGET_FIELD, Block, block_rows
from jaxdata._formats.base import Report
from jaxdata._formats.channels import has_channels_first
from jaxdata._formats.keyed import IMAGE_KEYS, label_keys
from jaxdata._formats.pixel_types import PixelType, own_dtype
from jaxdata._prepare.numbering import Numbering

_IMAGE_TITLES = (*IMAGE_KEYS, "img", "pixel_values", "features")
_OF_ONE_ROW = Image.Image, int, float, str
_GREY_MODES = "1", "L", "LA"
_FIRST_ROWS = 64  # They decide whether Pillow's images are stored grey or as RGB.


def as_fields(what: str, item: Any) -> Mapping[str, Any]:
    """Returns an item as a dict. It may also be a pair of an image and a label, or an image."""
    if isinstance(item, Mapping):
        return {title: _decoded(value) for title, value in item.items()}
    if not isinstance(item, tuple | list):
        return {"image": item}
    if len(item) not in (1, 2):
        raise TypeError(
            f"{what} has items of {len(item)} values. Give dicts, or pairs as "
            "zip(images, labels) does."
        )
    return dict(zip(("image", "label"), item, strict=False))


def _decoded(value: Any) -> Any:
    """Opens a cell of a Hugging Face column that is `Image(decode=False)`."""
    if isinstance(value, dict) and value.keys() == {"bytes", "path"} and value["bytes"]:
        with contextlib.suppress(Image.UnidentifiedImageError):  # It may be a sound.
            return Image.open(io.BytesIO(value["bytes"]))
    return value


def is_one_row(fields: Mapping[str, Any], given: Any) -> bool:
    """Returns whether an item of `given` is one row, as opposed to a block of them."""
    shapes = [getattr(each, "shape", None) for each in fields.values()]
    if any(shape is not None and len(shape) == 4 for shape in shapes):
        return False
    if () in shapes or any(isinstance(each, _OF_ONE_ROW) for each in fields.values()):
        return True
    # Grey images with a label each, unless that is a colour image with a label for each channel.
    lengths = {shape[0] if shape else None for shape in shapes}
    has_equal_lengths = (
        len(shapes) > 1 and len(lengths) == 1 and any(len(s or ()) == 1 for s in shapes)
    )
    is_batch = objects.is_batched(given) or (has_equal_lengths and not objects.is_indexable(given))
    return objects.is_dataset_object(given) and not is_batch


class RowReader:
    """Reads the splits of one dataset, so that they agree on the images' shape and the classes."""

    def __init__(self, options: SourceOptions, numbering: Numbering, report: Report) -> None:
        self._options = options
        self._hints = options.hints
        self._numbering = numbering
        self._report = report
        self._levels = PixelType("uint8")
        self._target: decoding.Target | None = None

    def blocks(self, split: str, given: Any, rows: Iterator[Mapping[str, Any]]) -> Iterator[Block]:
        what = f"The split {split}"
        first_rows = list(itertools.islice(rows, _FIRST_ROWS))
        image = self._image_title(what, first_rows[0])
        titles = self._field_titles(what, given, first_rows, image)
        labels = self._labels(split, given, titles)
        if self._options.size:
            _check_no_maps(what, first_rows[0], titles.values(), image)
        self._target = self._target or self._target_for([row[image] for row in first_rows])
        if objects.has_transform(given):
            self._report.note("Stored with one draw of their transform, if it is random", split)
        numbered = enumerate(itertools.chain(first_rows, rows))
        step = min(1024, block_rows(self._pixels(what, 0, first_rows[0][image]).nbytes))
        converted = (
            {"image": self._pixels(what, number, row[image])}
            | {field: _value(what, number, row, title) for field, title in titles.items()}
            for number, row in numbered
        )
        while part := list(itertools.islice(converted, step)):
            block = {"image": _stacked_images(what, [row["image"] for row in part])}
            for field in titles:
                values = [row[field] for row in part]
                block[field] = self._column(what, field, values, labels.get(field))
            yield block

    def _image_title(self, what: str, row: Mapping[str, Any]) -> str:
        chosen = self._options.image_column
        titles = (
            [title for title in row if str(title).lower() in (chosen.lower(),)] if chosen else []
        )
        if not chosen:
            titles = [title for title in row if str(title).lower() in _IMAGE_TITLES]
            titles = ["image"] if "image" in row else titles
            titles = titles or [title for title in row if isinstance(row[title], Image.Image)]
        if len(titles) != 1:
            raise columns.which_image(what, titles or row)
        return titles[0]

    def _field_titles(
        self, what: str, given: Any, rows: Sequence[Mapping[str, Any]], image: str
    ) -> dict[str, str]:
        """Returns the column that each stored field comes from, and reports the other columns."""
        row = rows[0]
        others = [title for title in row if title != image]
        titles = label_keys(what, others, self._hints)
        classes = [title for title in objects.column_classes(given) if title in others]
        if "label" not in titles and self._options.label_column is None and classes:
            if len(classes) > 1:
                raise columns.which_label(what, classes)
            titles["label"] = classes[0]
        for title in others:
            if title not in (*titles.values(), *titles, "label") and _can_be_stored(title, rows):
                titles[title] = title
            elif title not in titles.values():
                self._report.note("Not stored", str(title))
        for field, title in list(titles.items()):
            is_class = field == "label" or title in classes
            if is_class and all(_is_unlabelled(each[title]) for each in rows):
                self._report.note("Not stored, as it has no labels", f"{title} in {what[10:]}")
                del titles[field]
        if "label" in titles:
            field = _label_field(row[titles["label"]], titles["label"] in classes)
            titles[field] = titles.pop("label")
        return titles

    def _labels(self, split: str, given: Any, titles: Mapping[str, str]) -> dict[str, np.ndarray]:
        """Returns the dataset's label for each of this split's own, by field."""
        classes = objects.column_classes(given)
        names = {field: classes[title] for field, title in titles.items() if title in classes}
        if "label" in titles and objects.label_classes(given):
            names.setdefault("label", objects.label_classes(given))
        what = f"The split {split}"
        return {
            field: np.array(self._numbering.labels(what, split, field, own, is_listed=True))
            for field, own in names.items()
        }

    def _column(self, what: str, field: str, values: list[Any], labels: np.ndarray | None) -> Any:
        if field == "label" and isinstance(values[0], str):
            return self._named_labels(what, values)
        if labels is None:
            return values
        flat = np.concatenate([np.ravel(each) for each in values]).astype(np.int64)
        if flat.size and not 0 <= flat.min() <= flat.max() < len(labels):
            raise DataError(
                f"{what} has a {field} from {flat.min()} to {flat.max()}, and {len(labels)} "
                "classes. Leave out the rows that have no class."
            )
        if field != MULTILABEL_FIELD:
            return labels[np.array(values)]
        flags = np.zeros((len(values), len(self._numbering.names[field])), np.int32)
        flags[np.repeat(np.arange(len(values)), list(map(len, values))), labels[flat]] = 1
        return flags

    def _named_labels(self, what: str, names: list[str]) -> list[int]:
        if not isinstance(self._options.class_names, tuple):
            raise TypeError(
                f"{what} has labels that are text, such as {names[0]!r}. List the classes in "
                "order, as class_names=[...]."
            )
        return self._numbering.labels(what, "", "label", names)

    def _target_for(self, images: Sequence[Any]) -> decoding.Target | None:
        hints = self._hints
        size = self._options.size
        if size:
            shape = size, size, 3
        elif _is_eight_bit(images[0]):
            is_grey = all(getattr(each, "mode", None) in _GREY_MODES for each in images)
            shape = images[0].height, images[0].width, 1 if is_grey else 3
        else:
            return None
        return decoding.Target(*shape, hints.fit, hints.upright, background=hints.background)

    def _pixels(self, what: str, number: int, image: Any) -> np.ndarray:
        name = f"Row {number} of {what.replace('The', 'the', 1)}"
        if not _is_eight_bit(image):
            pixels = self._array(name, what, image)
            if not self._options.size:
                return pixels
            if pixels.shape[-1] not in (1, 3) or PixelType(None)(what, pixels).dtype != np.uint8:
                raise ValueError(
                    f"size= resizes 8-bit grey or RGB images, and {name} is {pixels.dtype} of "
                    f"shape {pixels.shape}. Leave it out, and resize with jaxdata.Resize or "
                    "Dataset.map."
                )
            levels = self._levels(what, pixels)
            image = Image.fromarray(levels[..., 0] if levels.shape[-1] == 1 else levels)
        self._target = target = self._target or self._target_for([image])
        assert target
        notes: list[str] = []
        try:
            data = decoding.pixels_of(image, target, notes)
        except decoding.Fault as fault:
            advice = " With size=, all become RGB." if "grey" in fault.args[1] else ""
            raise DataError(f"{name} {fault.args[1]}{advice}") from None
        for note in notes:
            self._report.note(note, name)
        return np.frombuffer(data, np.uint8).reshape(target[:3])

    def _array(self, name: str, what: str, image: Any) -> np.ndarray:
        """Returns an array, a tensor, nested lists or a deep Pillow image as [H, W, C]."""
        pixels = np.asarray(image)
        if not is_numeric(pixels.dtype) or pixels.ndim not in (2, 3):
            raise TypeError(
                f"{name} has an image that is {type(image).__name__} of shape {pixels.shape}. Give "
                "a Pillow image, or an array of [H, W, C], [C, H, W] or [H, W]. To read files "
                "by a table, save it as a CSV next to them, and pass their folder as source=."
            )
        if has_channels_first(what, (1, *pixels.shape), self._options.channels):
            pixels = np.moveaxis(pixels, 0, -1)
        if not (own_dtype(pixels.dtype) or self._options.image_dtype):  # As from nested lists.
            pixels = self._levels(what, pixels)
        return np.atleast_3d(pixels)


def _check_no_maps(what: str, row: Mapping[str, Any], titles: Iterable[str], image: str) -> None:
    sides = np.shape(row[image])
    for title in titles:
        shape = np.squeeze(row[title]).shape[:2]
        if len(shape) == 2 and shape in (sides[:2], sides[1:]):
            raise ValueError(
                f"{what} has a value for each pixel in {title!r}, which size= would not resize "
                "with the image. Resize both beforehand, or remove that column."
            )


def _is_eight_bit(image: Any) -> bool:
    return isinstance(image, Image.Image) and not image.mode.startswith(("I", "F"))


def _can_be_stored(title: str, rows: Iterable[Mapping[str, Any]]) -> bool:
    """Text, ragged lists and 64-bit ids cannot be a field."""
    try:
        as_field(title, [np.asarray(row[title]) for row in rows])
    except (TypeError, ValueError):
        return False
    return True


def _is_unlabelled(label: Any) -> bool:
    """Hugging Face gives −1 or None where a test split's labels are withheld."""
    return label is None or (not isinstance(label, list | str) and np.array_equal(label, -1))


def _label_field(label: Any, has_class_names: bool) -> str:
    if isinstance(label, str | bytes):
        return "label"
    values = np.asarray(label)
    if has_class_names and values.ndim == 1:
        return MULTILABEL_FIELD
    return TARGET_FIELD if values.dtype.kind == "f" or values.size > 1 else "label"


def _value(what: str, number: int, row: Mapping[str, Any], title: str) -> Any:
    value = row.get(title)
    if value is None:
        raise DataError(f"{what} has no {title} in row {number}. Fill it in, or leave it out.")
    if isinstance(value, bytes):  # As text is in tf.data.
        return value.decode()
    return value if isinstance(value, str) else np.asarray(value)


def _stacked_images(what: str, images: Sequence[np.ndarray]) -> np.ndarray:
    shapes = dict.fromkeys(image.shape for image in images)
    if len(shapes) > 1:
        raise ValueError(
            f"{what} has images of the shapes {some(shapes, 3)}. All must have one size. Give "
            "create size=64 to resize them."
        )
    return np.stack(images)
