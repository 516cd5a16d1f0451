"""Gives a class one label, in whatever order each file, and the user, lists the classes."""

import collections
import re
import unicodedata
from collections.abc import Mapping, Sequence

from jaxdata._errors import DataError, some, warn

Names = Mapping[str, tuple[str, ...]]  # By label field.


def _loosely(name: str) -> str:
    """Without letter case, or separators after a letter. Signs and decimal points still count."""
    return re.sub(r"(?<=[^\W\d])[\s_/-]+(?=\w)", "", unicodedata.normalize("NFC", name).casefold())


def places(names: Sequence[str], among: Sequence[str]) -> list[int | None]:
    """Where each name stands in `among`, if that is beyond doubt.

    >>> places(["Cat", "a", "A", "emu"], among=["A", "cat"])
    [1, None, 0, None]
    """
    found: list[int | None] = [None] * len(names)
    for key in (_loosely, str):
        own, theirs = (collections.Counter(map(key, each)) for each in (names, among))
        unique = {k: at for at, k in enumerate(map(key, among)) if own[k] == theirs[k] == 1}
        found = [unique.get(key(name), at) for name, at in zip(names, found, strict=True)]
    return found


class Numbering:
    """The classes of a dataset: those `wanted`, or else the files' own, as they first appear.

    `meta` holds the names that go with files which have none of their own.
    """

    def __init__(self, wanted: Names | None = None, meta: Names | None = None) -> None:
        self._meta = meta or {}
        self.names = {**self._meta, **(wanted or {})}
        self._fixed = set(self.names)
        self._renamed: dict[str, tuple[str, ...]] = {}

    def labels(self, file: str, own: Names) -> dict[str, list[int]]:
        """For each field that a file numbers in its own way, the labels of its classes."""
        own = {**self._meta, **{field: names for field, names in own.items() if names}}
        labels = {field: self._labels(file, field, names) for field, names in own.items()}
        return {field: each for field, each in labels.items() if each != list(range(len(each)))}

    def _labels(self, file: str, field: str, own: tuple[str, ...]) -> list[int]:
        known = self.names.setdefault(field, own)
        if own == known:
            return list(range(len(own)))
        if field not in self._fixed:
            return self._extend(file, field, own)
        numbers = tuple(map(str, range(len(known))))
        for names in (known, self._renamed.get(field, ()), numbers[: len(own)]):
            if len(found := [at for at in places(own, names) if at is not None]) == len(own):
                return found
        for label, at in enumerate(places(own, known)):
            if at not in (None, label):
                raise DataError(
                    f"{file} has {own[label]!r} as class {label}, which is class {at} here, and "
                    f"its classes ({some(own)}) are not all among {some(known)}. Spell them alike."
                )
        self._renamed.setdefault(field, own)
        return list(range(len(own)))

    def _extend(self, file: str, field: str, own: tuple[str, ...]) -> list[int]:
        known, labels = list(self.names[field]), []
        for name, at in zip(own, places(own, known), strict=True):
            labels.append(len(known) if at is None else at)
            known += [name] * (at is None)
        if added := known[len(self.names[field]) :]:
            warn(f"{file} has classes that the files before it lack: {some(added)}.")
        self.names[field] = tuple(known)
        return labels
