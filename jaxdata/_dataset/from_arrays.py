"""`from_arrays`: a `Dataset` of arrays in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from jaxdata._dataset.dataset import Dataset
from jaxdata._dataset.fields import ImageType, checked_arrays, class_count
from jaxdata._dataset.rows import Rows, frozen
from jaxdata._discovery.options import SourceOptions
from jaxdata._prepare.numbering import Classes
from jaxdata._prepare.resolvers import MemoryResolver
from jaxdata._store.memory_split import MemorySplit


def from_arrays(
    images: npt.ArrayLike,
    labels: npt.ArrayLike | None = None,
    *,
    class_names: Sequence[str] | None = None,
    channels: str | None = None,
    image_dtype: Any = None,
    **fields: npt.ArrayLike,
) -> Dataset:
    """Returns a `Dataset` of copies of these arrays, with no name and nothing on disk.

    `load` needs `normalize=` for it, such as your training set's `stats`. By default it shuffles
    the rows, and gives a short last batch.

    Args:
        images: [N, H, W, C], [N, C, H, W] or [N, H, W], as uint8, uint16 or floats.
        labels: One integer for each image.
        class_names: As for `create`, like `channels`.
        image_dtype: The type to keep the images in. By default, their own.
        **fields: Further arrays, with a row for each image.

    Examples:
        >>> from_arrays(np.zeros((4, 8, 8, 2), np.float32), [0, 1, 1, 2]).num_classes
        3
    """
    if "image" in fields or (labels is not None and "label" in fields):
        raise TypeError("from_arrays takes the images and the labels once, as its first arguments.")
    options = SourceOptions(class_names=class_names, channels=channels, image_dtype=image_dtype)
    fields |= {"image": images} if labels is None else {"image": images, "label": labels}
    arrays = checked_arrays("from_arrays", fields, channels)
    arrays = ImageType(options.image_dtype).applied("from_arrays", arrays)
    split = MemorySplit.of(
        {name: frozen(np.array(each, order="C")) for name, each in arrays.items()}
    )
    classes = {}
    if "label" in arrays:
        names = tuple(options.class_names or ())
        count = class_count(arrays["label"])
        if names and count > len(names):
            raise ValueError(f"There is a label {count - 1}, but only {len(names)} class names.")
        classes["label"] = Classes(len(names) or count, names)
    rows = Rows((split,), frozen(np.arange(split.manifest.rows, dtype=np.int32)))
    return Dataset(MemoryResolver(split), split.split, rows, classes)
