"""Chooses, among a source's files, those that make up one split, and puts them in order."""

import contextlib
import dataclasses
import hashlib
import itertools
import re
from collections.abc import Iterator, Sequence

from jaxdata._errors import DataError, some
from jaxdata._readers.arrays import Table
from jaxdata._sources import editions, names
from jaxdata._sources.editions import Edition
from jaxdata._sources.folders import ClassFolders
from jaxdata._sources.layouts import Piece
from jaxdata._sources.spec import DatasetSpec
from jaxdata._sources.walk import Entry

Copies = list[Entry]  # Files that stand for the same one, as x and x.gz do. The first is read.

_META = re.compile(r"^(batches )?meta\b|label names")


@dataclasses.dataclass(frozen=True)
class Found:
    """The files of one split."""

    spec: DatasetSpec | None
    split: str
    edition: Edition
    pieces: Sequence[Sequence[Copies]]
    certain: bool  # False if the archives in the source may hold more, or something better.
    folders: ClassFolders | None = None

    @property
    def entries(self) -> list[Entry]:
        return [entry for piece in self.pieces for copies in piece for entry in copies]

    def tables(self) -> Iterator[contextlib.AbstractContextManager[Table]]:
        """Each piece's table, to be opened one at a time, since some are loaded whole."""
        if self.edition.open is None:
            assert self.folders
            yield contextlib.nullcontext(self.folders.table(self.entries))
            return
        for piece in self.pieces:
            files = [_one_of(copies).file for copies in piece]
            yield self.edition.open(
                Piece(files, self.split, self.spec.image_shape if self.spec else None)
            )


def _one_of(copies: Copies) -> Entry:
    def digest(entry: Entry) -> str:
        with entry.file.open() as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]

    if len(copies) > 1 and len(set(map(digest, copies))) > 1:
        raise DataError(
            f"These files could each be the same part of the dataset, but they differ: "
            f"{some(entry.file.name for entry in copies)}. Pass only the right ones as source=."
        )
    return copies[0]


def is_meta(entry: Entry) -> bool:
    """Whether it is one of CIFAR's files of class names."""
    return not entry.is_image and bool(_META.search(" ".join(names.words(entry.base))))


def _place(entry: Entry) -> tuple[str, ...]:
    """Its folders, less those of splits and classes."""
    folders = entry.parts[: -2 if entry.is_image else -1]
    return tuple(folder for folder in folders if not names.split_of([folder]))


class Selection:
    """A source's files, sorted by edition and split. `spec` is None for a user's own dataset."""

    def __init__(self, entries: Sequence[Entry], spec: DatasetSpec | None) -> None:
        self._spec = spec
        self._name = spec and (spec.part_of or spec.name)
        self._editions = spec.editions if spec else editions.ALL
        self.entries = [e for e in entries if not self._name or names.may_be(e.dataset, self._name)]
        candidates = self._near_the_named(self.entries) if self._name else self.entries
        self._folders = ClassFolders(candidates, spec)
        self._claims: dict[Edition, list[Entry]] = {edition: [] for edition in self._editions}
        self._claims[editions.FOLDERS] = self._folders.entries
        for entry in candidates:
            if edition := self._edition_of(entry, entry.format):
                self._claims[edition].append(entry)
        if not any(self._claims.values()):  # Then the reader can say what is wrong with a CSV file.
            for entry in candidates:
                if entry.format == "listing" and (edition := self._edition_of(entry, "csv")):
                    self._claims[edition].append(entry)

    def _edition_of(self, entry: Entry, format: str | None) -> Edition | None:
        if format is None or entry.is_image or is_meta(entry):
            return None
        text = " / ".join(
            " ".join(names.words(each)) for each in (" ".join(entry.parts[:-1]), entry.base)
        )
        for edition in self._editions:
            if edition.format == format and (self._spec or re.search(edition.sign, text)):
                return edition
        return None

    def _near_the_named(self, entries: Sequence[Entry]) -> list[Entry]:
        """If some files name the dataset, those in other folders that name none are not its."""

        def is_data(entry: Entry) -> bool:
            edition = self._edition_of(entry, entry.format)
            has_split = entry.split or (edition and edition.bundled)
            return entry.is_archive or bool((edition or entry.is_image) and has_split)

        named = [entry for entry in entries if entry.dataset and is_data(entry)]
        near = {
            place[:depth] for place in set(map(_place, named)) for depth in range(len(place) + 1)
        }
        return [e for e in entries if e.dataset or e.given or not named or _place(e) in near]

    def _split_of(self, entry: Entry, edition: Edition) -> str | None:
        split = self._folders.split_of(entry) if entry.is_image else entry.split
        val_is_test = self._spec.val_is_test if self._spec else edition.val_is_test
        return "test" if split in names.VALIDATION and val_is_test else split

    def _claimed(self, edition: Edition, split: str | None) -> list[Entry]:
        if edition.bundled:
            return self._claims[edition] if split in ("train", "test") else []
        return [entry for entry in self._claims[edition] if self._split_of(entry, edition) == split]

    def claimed(self, split: str) -> list[Entry]:
        """Every file that might belong to the split."""
        return [
            entry for e in self._editions for s in (split, None) for entry in self._claimed(e, s)
        ]

    def splits(self) -> list[str]:
        """The splits of the best edition that is present."""
        return self._named_splits() or (["train"] if any(self._claims.values()) else [])

    def _named_splits(self) -> list[str]:
        known = ("train", "test", "extra", *names.VALIDATION)
        for edition in self._editions:
            if found := [split for split in known if self._claimed(edition, split)]:
                return found
        return []

    def find(self, split: str) -> Found | None:
        """The best edition that is whole. If none is, the fault in the best one is raised."""
        options = [
            (e, entries, True) for e in self._editions if (entries := self._claimed(e, split))
        ]
        if split == "train" and not self._named_splits():  # Then a lone file can be taken for it.
            options = [
                (e, entries, False) for e in self._editions if (entries := self._claimed(e, None))
            ]
        # A name counts for more than the order of editions, except that IDX is seldom a stray.
        options.sort(key=lambda o: o[0] is not editions.IDX and not any(e.dataset for e in o[1]))
        found, faults = [], []
        for edition, entries, named in options:
            try:
                found.append(self._arrange(edition, entries, split, named))
            except DataError as fault:
                faults.append(fault)
            if found and found[-1].certain:
                return found[-1]
        if faults:
            raise faults[0]
        return found[0] if found else None

    def _arrange(self, edition: Edition, entries: list[Entry], split: str, named: bool) -> Found:
        if self._name and not edition.paired:
            entries = [entry for entry in entries if entry.dataset == self._name] or entries
        elif self._name:
            roles = {names.role_of(entry.base) for entry in entries}
            own = [entry for entry in entries if entry.dataset == self._name]
            entries = own if roles == {names.role_of(entry.base) for entry in own} else entries
        elif len(datasets := names.distinct(entry.dataset for entry in self._claims[edition])) > 1:
            raise DataError(
                f"The source holds several datasets: {some(datasets)}. "
                "Pass the files of one as source=."
            )
        if edition is editions.FOLDERS:
            pieces = [[[entry]] for entry in self._folders.order(entries)]
            return Found(self._spec, split, edition, pieces, named, self._folders)
        entries = sorted(
            entries, key=lambda entry: (entry.depth, -entry.file.size, entry.file.name)
        )
        pieces = _pairs(entries) if edition.paired else _numbered(entries)
        whole = split != "train" or len(pieces) >= _expected_files(edition, entries[0])
        return Found(self._spec, split, edition, pieces, named and whole)


def _expected_files(edition: Edition, entry: Entry) -> int:
    """How many files the training split has. Only CIFAR-10's batches are numbered otherwise."""
    return max(
        edition.files_in_train, 5 if "data batch" in " ".join(names.words(entry.base)) else 1
    )


def _numbered(entries: Sequence[Entry]) -> list[list[Copies]]:
    numbers: dict[int, Copies] = {}
    each, total = names.numbers_of([entry.base for entry in entries])
    for entry, number in zip(entries, each, strict=True):
        if number:
            numbers.setdefault(number, []).append(entry)
    if not numbers:
        return [[list(entries)]]
    missing = list(itertools.islice((at for at in range(1, total + 1) if at not in numbers), 10))
    if missing:
        raise DataError(
            f"There is a gap in the numbered files beside {entries[0].file.name}: counting from 1, "
            f"number {some(missing)} of {total} is missing. Add it to the source."
        )
    return [[numbers[number]] for number in sorted(numbers)]


def _role(entry: Entry) -> str:
    if role := names.role_of(entry.base):
        return role
    with entry.file.open() as stream:
        return "label" if stream.read(4)[3:] == b"\x01" else "image"  # An IDX file's rank.


def _pairs(entries: Sequence[Entry]) -> list[list[Copies]]:
    stems: dict[str, dict[str, Copies]] = {"image": {}, "label": {}}
    for entry in entries:
        stems[_role(entry)].setdefault(names.stem_of(entry.base), []).append(entry)
    images, labels = stems["image"], stems["label"]
    if len(images) == len(labels) == 1:
        return [[*images.values(), *labels.values()]]
    for own, others, lacking in ((images, labels, "label"), (labels, images, "image")):
        if alone := [copies[0] for stem, copies in own.items() if stem not in others]:
            raise DataError(
                f"{alone[0].file.name} has no {lacking} file to match. Add it to the source."
            )
    # Kaggle wraps each file in a folder of the same name.
    places = {
        tuple(
            part
            for part in copies[0].parts[:-1]
            if names.words(part) != names.words(copies[0].base)
        )
        for copies in images.values()
    }
    if len(places) > 1:
        raise DataError(
            "Several folders hold image files for one split: "
            f"{some(c[0].file.name for c in images.values())}. Pass one folder as source=, or put "
            "the files together to join them."
        )
    return [
        [images[stem], labels[stem]]
        for stem in sorted(images, key=lambda stem: names.natural(images[stem][0].base))
    ]
