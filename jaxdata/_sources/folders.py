"""Class-per-folder images as a table."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from jaxdata._errors import DataError
from jaxdata._readers import images, limits
from jaxdata._readers.arrays import Block, Table, block_rows
from jaxdata._sources import names
from jaxdata._sources.numbering import places
from jaxdata._sources.spec import DatasetSpec
from jaxdata._sources.walk import Entry


def _squash(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


class ClassFolders:
    """The labels and splits of all the images in a source, which the splits must agree on."""

    def __init__(self, entries: Sequence[Entry], spec: DatasetSpec | None) -> None:
        self._spec = spec
        found = [entry for entry in entries if entry.is_image]
        # Stray images beside the class folders, such as a preview, are not rows.
        homes = {entry.parts[:-1] for entry in found}
        above = {home[:depth] for home in homes for depth in range(len(home))}
        nested = [entry for entry in found if entry.parts[:-1] not in above]
        nested = [entry for entry in nested if entry.split] or nested
        folders = sorted({self._folder(entry) for entry in nested})
        self._labelled = not all(not folder or names.split_word(folder) for folder in folders)
        if spec is None:
            self.class_names, self._labels = self._own_labels(nested)
        else:
            self._labels = _catalog_labels(folders, spec)
        self.entries = nested if self._labels else []

    @staticmethod
    def _folder(entry: Entry) -> str:
        return entry.parts[-2] if len(entry.parts) > 1 else ""

    def _folders(self, entries: Sequence[Entry], split: str | None) -> list[str]:
        return sorted({self._folder(entry) for entry in entries if entry.split == split})

    def _own_labels(self, entries: Sequence[Entry]) -> tuple[tuple[str, ...], dict[str, int]]:
        """The classes in string order, as `train` spells them, and each folder's label."""
        train = self._folders(entries, "train")
        spelt = {folder: folder for folder in train}
        for split in sorted({entry.split for entry in entries}, key=str):
            folders = self._folders(entries, split)
            for folder, at in zip(folders, places(folders, train), strict=True):
                spelt.setdefault(folder, folder if at is None else train[at])
        labels = {name: label for label, name in enumerate(sorted(set(spelt.values())))}
        return tuple(labels), {folder: labels[name] for folder, name in spelt.items()}

    def untrained(self) -> list[str]:
        """The classes that a `train` split lacks."""
        trained = set(self._folders(self.entries, "train") if self._labelled else ())
        return [name for name in self.class_names if name not in trained] if trained else []

    def split_of(self, entry: Entry) -> str | None:
        return entry.split if self._labelled else names.split_word(self._folder(entry))

    def order(self, entries: Sequence[Entry]) -> list[Entry]:
        """By class, then by file name, once it is clear that they are one dataset."""
        firsts: dict[str, Entry] = {}
        for entry in entries:
            if (folder := self._folder(entry)) not in self._labels:
                raise DataError(
                    f"{entry.file.name} lies in the folder {folder!r}, which is none of this "
                    "dataset's classes. Rename the folder, or store your own with jaxdata.create."
                )
            if (other := firsts.setdefault(folder, entry)).parts[:-1] != entry.parts[:-1]:
                raise DataError(
                    f"{other.file.name} and {entry.file.name} lie in two folders for one class. "
                    "Pass the folder of one dataset as source=."
                )
        return sorted(entries, key=lambda entry: (self._labels[self._folder(entry)], entry.base))

    def table(self, entries: Sequence[Entry]) -> Table:
        shape = (
            self._spec.image_shape if self._spec else images.common_shape(map(_read, self.entries))
        )

        def blocks() -> Iterator[Block]:
            for start in range(0, len(entries), step := block_rows(math.prod(shape))):
                some = entries[start : start + step]
                block = {"image": np.stack([images.decode(*_read(entry), shape) for entry in some])}
                if self._labelled:
                    block["label"] = np.array([self._labels[self._folder(entry)] for entry in some])
                yield block

        own = {"label": self.class_names} if self._labelled and not self._spec else {}
        return Table(entries[0].file.name, len(entries), shape, blocks(), own)


def _read(entry: Entry) -> tuple[str, bytes]:
    limits.check(entry.file.name, "bytes in an image file", entry.file.size, 16 * limits.ROW_BYTES)
    with entry.file.open() as stream:
        return entry.file.name, stream.read(16 * limits.ROW_BYTES)


def _catalog_labels(folders: Sequence[str], spec: DatasetSpec) -> dict[str, int]:
    """The label of each folder that is called by a class's name, code or number."""
    classes = spec.classes()
    titles = [_squash(name) for name in classes.names["label"]]
    known = {title: label for label, title in enumerate(titles) if titles.count(title) == 1}
    known |= {code: label for label, code in enumerate(classes.codes)}
    if not classes.codes:  # ImageNet's classes have two numberings, so a number is ambiguous.
        known |= {str(label): label for label in range(len(titles))}
    keys = {folder: re.sub(r"^0+(?=\d)", "", _squash(folder)) for folder in folders}
    return {folder: known[key] for folder, key in keys.items() if key in known}
