"""A user's `source=`: which files hold a split, and the key that stands for them in the store.

Loose files come first. Archives are opened only if those fall short: first the ones that the user
or their names point to, then the rest. A key never needs an archive opened, so a source that has
been converted is recognized at once.
"""

import contextlib
import dataclasses
import functools
import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

from jaxdata._errors import DataError, MissingError, some, warn
from jaxdata._readers import images
from jaxdata._sources import editions, layouts, names, walk
from jaxdata._sources.select import Found, Selection, is_meta
from jaxdata._sources.spec import DatasetSpec
from jaxdata._sources.walk import Entry

SourceArgument = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None

_WINDOWS_LITTER = ("thumbs.db", "desktop.ini")


def source_paths(source: SourceArgument) -> tuple[str, ...]:
    """The argument as absolute paths; none for None."""
    if source is None:
        return ()
    paths = (
        list(source) if isinstance(source, Iterable) and not isinstance(source, str) else [source]
    )
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(f"source must be a path or a list of paths; got {source!r}.")
    texts = [os.fspath(path) for path in paths]
    if not texts or not all(texts):
        raise ValueError("source is empty. Name a file, folder or archive, or leave it out.")
    if urls := [text for text in texts if re.match(r"\w\w+://", text)]:
        raise ValueError(f"source must be on this machine; got {urls[0]}. Download it first.")
    return tuple(sorted({os.path.abspath(os.path.expanduser(text)) for text in texts}))


def describe(entries: Iterable[Entry]) -> list[dict[str, Any]]:
    """The path, size and time of each file on disk behind these entries."""
    paths = sorted({os.path.realpath(disk) for disk in {entry.disk for entry in entries}})
    stats = zip(paths, map(os.stat, paths), strict=True)
    return [
        {"path": path, "size": stat.st_size, "mtime_ns": stat.st_mtime_ns} for path, stat in stats
    ]


def key_of(identity: object) -> str:
    return hashlib.sha256(ascii(identity).encode()).hexdigest()[:24]


def _warn_of_gaps(selection: Selection, data: list[Entry], splits: list[Found]) -> None:
    """Says what a user's own dataset lacks that they would expect it to have."""
    used = {entry for found in splits for entry in found.entries}
    if unused := [e.file.name for e in data if e not in used and not e.is_archive]:
        warn(
            f"These files are not stored: {some(unused)}. They are in another edition than the "
            "rest, or their paths name no split (train, test, val or extra) or no class."
        )
    if folders := splits[0].folders:
        homes = {entry.parts[:-1] for entry in used if entry.is_image}
        beside = [e for e in selection.entries if not e.format and e.parts[:-1] in homes]
        if strays := [e.file.name for e in beside if e.base.lower() not in _WINDOWS_LITTER]:
            warn(
                f"These files are not stored: {some(strays)}. An image's name must end in one of "
                f"{' '.join(images.SUFFIXES)}."
            )
        if untrained := folders.untrained():
            warn(
                f"These classes have no folder in the train split: {some(untrained)}. If that is "
                "not meant, rename or move their folders, and create the dataset again."
            )


@dataclasses.dataclass
class Source(contextlib.AbstractContextManager["Source"]):
    """The files at `paths`, as candidates for a catalog dataset, or for any if `spec` is None."""

    paths: tuple[str, ...]
    spec: DatasetSpec | None

    def __post_init__(self) -> None:
        for path in self.paths:
            if not os.path.exists(path):
                raise MissingError(f"source {path} does not exist. Check the path.")
        self._stack = contextlib.ExitStack()
        self._loose = [
            entry for path in self.paths for entry in walk.walk(path, len(self.paths) > 1)
        ]
        self._selections = {0: Selection(self._loose, self.spec)}
        self._unpacked: dict[Entry, list[Entry]] = {}
        self._faults: list[tuple[Entry, DataError]] = []

    def __exit__(self, *details: object) -> None:
        self._stack.close()

    def _archives(self, tier: int) -> list[Entry]:
        candidates = self._selections[0].entries if tier else []
        archives = [entry for entry in candidates if entry.is_archive and not self._namesake(entry)]
        return [entry for entry in archives if tier == 2 or entry.given or entry.dataset]

    def _namesake(self, entry: Entry) -> str | None:
        reasons = self.spec.namesakes.items() if self.spec else ()
        return next(
            (why for sign, why in reasons if re.search(sign, entry.file.name.lower())), None
        )

    def _selection(self, tier: int) -> Selection:
        if tier not in self._selections:
            for archive in (each for each in self._archives(tier) if each not in self._unpacked):
                self._unpacked[archive] = []
                try:
                    self._unpacked[archive] = walk.unpack(archive, self._stack)
                except DataError as fault:  # It matters only if the dataset is not found elsewhere.
                    self._faults.append((archive, fault))
            members = [entry for each in self._archives(tier) for entry in self._unpacked[each]]
            loose = [entry for entry in self._loose if not entry.is_archive]
            self._selections[tier] = Selection(loose + members, self.spec)
        return self._selections[tier]

    def _certain(self, split: str, tier: int) -> Found | None:
        with contextlib.suppress(DataError):
            found = self._selection(tier).find(split)
            return found if found and found.certain else None
        return None

    def keys(self, split: str) -> list[str]:
        """The keys under which a conversion of these very files would be stored."""
        if found := self._certain(split, 0):
            return [key_of((0, describe(found.entries)))]
        loose = self._selection(0).claimed(split)
        return [key_of((tier, describe(loose + self._archives(tier)))) for tier in (1, 2)]

    def find(self, split: str) -> tuple[str, Found]:
        """The split's files, and which of `keys` they go under."""
        keys = self.keys(split)
        if found := self._certain(split, 0) or self._certain(split, 1):
            return keys[0], found
        if found := self._certain(split, 2):
            return keys[-1], found
        for archive, fault in self._faults:
            if (archive.given or archive.dataset) and archive.split in (None, split):
                raise fault
        if found := self._selection(2).find(split):
            return keys[-1], found
        assert self.spec  # A user's own dataset is found by `whole`.
        raise self._not_found(f"the {split} split of {self.spec.name}")

    def beside(self, split: str, other: str) -> Found | None:
        """The IDX files of another split, if they lie in the same folder as this one's."""
        own = self.find(split)[1]
        found = self._selections[max(self._selections)].find(other)
        if found and found.edition is own.edition is editions.IDX:
            places = {os.path.dirname(each.entries[0].file.name) for each in (own, found)}
            return found if len(places) == 1 else None
        return None

    def whole(self) -> dict[str, Found]:
        """Every split of a user's own dataset, from one selection, so that their classes agree."""
        loose, everything = self._selection(0), self._selection(2)
        enough = all(self._certain(split, 0) for split in everything.splits())
        selection = loose if enough else everything
        for archive, fault in self._faults:
            if archive.given or not selection.splits():
                raise fault
        data = [entry for entry in selection.entries if entry.format and not is_meta(entry)]
        if not (splits := {s: found for s in selection.splits() if (found := selection.find(s))}):
            for entry in (entry for entry in data if entry.format in ("pickle", "t7", "bin")):
                raise layouts.ambiguous_labels(entry.file)
            raise self._not_found("a dataset")
        _warn_of_gaps(selection, data, list(splits.values()))
        return splits

    def class_names(self) -> dict[str, tuple[str, ...]]:
        """The names in any of CIFAR's meta files, by label field."""
        found: dict[str, tuple[str, ...]] = {}
        for entry in filter(is_meta, self._selection(2).entries):
            if names.plain(entry.base).endswith(("meta", ".mat", "meta.txt", "names.txt")):
                found |= layouts.class_names(entry.file, entry.format)
        return found

    @functools.cached_property
    def _everything(self) -> list[Entry]:
        return self._loose + [entry for entries in self._unpacked.values() for entry in entries]

    def _not_found(self, wanted: str) -> MissingError:
        looked_for = self.spec.editions if self.spec else editions.ALL
        listed = sorted(self._everything, key=lambda entry: entry.format is None)
        lines = [
            f"Could not find {wanted} in {some(self.paths)}.",
            "Looked for: " + "; ".join({f"{e.name} ({e.example})": 0 for e in looked_for}) + ".",
            "Found: " + (some(("/".join(entry.parts) for entry in listed), 12) or "no files") + ".",
            *(str(fault) for _, fault in self._faults[:3]),
        ]
        kept = {*self._selection(0).entries, *self._selection(2).entries}
        if others := sorted({str(e.dataset) for e in listed if e.format and e not in kept}):
            lines.append(
                f"Files whose paths name another dataset were passed over: {some(others)}."
            )
        lines += [f"{e.file.name} {why}" for e in listed if (why := self._namesake(e))][:1]
        lines.append(
            "Point source= at the files. The name of each, or of its folder, must say its split: "
            "train, or test (also t10k)."
        )
        return MissingError("\n".join([*lines, self.spec.by_hand if self.spec else ""]).strip())
