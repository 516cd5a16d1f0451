"""What other libraries' dataset objects say of themselves. None of those libraries is imported."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import PurePath
from typing import Any

from jaxdata._files import naming


def is_indexable(given: Any) -> bool:
    has_items = isinstance(given, Sized) and hasattr(given, "__getitem__")
    return (
        has_items and not isinstance(given, Mapping | str | bytes) and not hasattr(given, "dtype")
    )


def _is_tf_data(given: Any) -> bool:
    return hasattr(given, "as_numpy_iterator")


def is_batched(given: Any) -> bool:
    """Returns whether a tf.data.Dataset says so: only its arrays' first length is open."""
    first = given.element_spec if _is_tf_data(given) else None
    if isinstance(first, Mapping | tuple):
        first = next(iter(first.values() if isinstance(first, Mapping) else first))
    shape = list(getattr(first, "shape", None) or ())
    return shape[:1] == [None] and None not in shape[1:]


def has_items(given: Any) -> bool:
    """Returns whether this can give rows or blocks, one after another."""
    is_iterable = isinstance(given, Iterable) and not isinstance(given, Mapping | str | bytes)
    return is_indexable(given) or (is_iterable and not hasattr(given, "dtype"))


def is_dataset_object(given: Any) -> bool:
    """Returns whether its items are single rows as a rule, unlike a list's or a generator's."""
    is_of_rows = _is_tf_data(given) or hasattr(given, "features") or is_indexable(given)
    return is_of_rows and not isinstance(given, list | tuple)


def items_of(given: Any) -> Iterator[Any]:
    if _is_tf_data(given):
        return given.as_numpy_iterator()
    if is_indexable(given) and not isinstance(given, Iterable):  # It may never raise IndexError.
        return (given[number] for number in range(len(given)))
    return iter(given)


def length_of(given: Any) -> int | None:
    try:
        return len(given)
    except TypeError:  # A stream, or a tf.data.Dataset whose length is unknown.
        return None


def _wrapped(given: Any) -> Iterator[Any]:
    """Yields a dataset and those inside it, as PyTorch's `Subset` and `DataLoader` have."""
    for _ in range(16):
        yield given
        if not hasattr(given, "dataset"):
            return
        given = given.dataset


def split_of(given: Any) -> str | None:
    """Returns the split that a Hugging Face or torchvision dataset says it is."""
    for each in _wrapped(given):
        if isinstance(getattr(each, "train", None), bool):
            return "train" if each.train else "test"
        split = getattr(each, "split", None)
        named = None if split is None or callable(split) else re.match(r"\w+", str(split))
        if named:
            return named[0]
        folder = PurePath(str(getattr(each, "root", ""))).name.lower()  # Of an `ImageFolder`.
        if folder in naming.ALL_SPLITS:
            return naming.ALL_SPLITS[folder]
    return None


def column_classes(given: Any) -> dict[str, tuple[str, ...]]:
    """Returns the names in each `ClassLabel` column of a Hugging Face dataset, or list of them."""
    features = getattr(given, "features", None)
    found = {}
    for title, feature in features.items() if isinstance(features, Mapping) else ():
        names = getattr(getattr(feature, "feature", feature), "names", None)
        if names:
            found[title] = tuple(map(str, names))
    return found


def label_classes(given: Any) -> tuple[str, ...]:
    """Returns a torchvision dataset's `classes`, unless it turns its labels into others."""
    for each in _wrapped(given):
        if getattr(each, "target_transform", None) is not None:
            break
        if isinstance(getattr(each, "classes", None), list | tuple):
            return tuple(name[0] if isinstance(name, tuple) else str(name) for name in each.classes)
    return ()


def has_transform(given: Any) -> bool:
    return any(getattr(each, "transform", None) is not None for each in _wrapped(given))
