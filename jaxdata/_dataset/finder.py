"""Decides which stored copy a call gets, converting or downloading if there is none."""

import contextlib
import dataclasses
import os
from collections.abc import Mapping, Sequence

from jaxdata._dataset.convert import convert, difference
from jaxdata._errors import DataError, MissingError, some, suggest, warn
from jaxdata._sources import catalog, download
from jaxdata._sources.source import Source, key_of
from jaxdata._sources.spec import DatasetSpec, packaged
from jaxdata._store.copy import Copy
from jaxdata._store.created import Created, latest
from jaxdata._store.manifest import NAME
from jaxdata._store.store import Store


@dataclasses.dataclass(frozen=True)
class Classes:
    """The classes of one label field."""

    count: int
    given_names: tuple[str, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.given_names or tuple(map(str, range(self.count)))


@dataclasses.dataclass(frozen=True)
class CreatedFinder:
    """A user's own dataset, which has one copy of each split."""

    name: str
    created: Created
    val_is_test = False

    @property
    def splits(self) -> list[str]:
        return list(self.created.copies)

    @property
    def classes(self) -> Mapping[str, Classes]:
        names = self.created.class_names
        return {
            f: Classes(count, names.get(f, ())) for f, count in self.created.class_counts.items()
        }

    def copy(self, split: str) -> Copy:
        return self.created.copies[split]

    def all_splits(self) -> list[str]:
        return self.splits

    usual_splits = all_splits

    def official(self, copy: Copy) -> bool:
        return False

    def train_for(self, copy: Copy) -> Copy:
        if "train" not in self.created.copies:
            raise MissingError(f"{self.name} has only the splits {some(self.splits)}.")
        return self.copy("train")


@dataclasses.dataclass(frozen=True)
class CatalogFinder:
    name: str
    store: Store
    paths: tuple[str, ...]  # `source=`, or none.
    download: bool

    @property
    def spec(self) -> DatasetSpec:
        return catalog.CATALOG[self.name]

    @property
    def splits(self) -> list[str]:
        return list(self.spec.splits)

    @property
    def val_is_test(self) -> bool:
        return self.spec.val_is_test

    @property
    def classes(self) -> Mapping[str, Classes]:
        return {
            field: Classes(len(names), names) for field, names in self.spec.classes().names.items()
        }

    def official(self, copy: Copy) -> bool:
        return difference(self.spec, copy) is None

    def copy(self, split: str) -> Copy:
        copy = self._find(split)
        if how := difference(self.spec, copy):
            warn(
                f"The {split} split of {self.name} from {some(copy.manifest.origin.paths)} differs "
                f"from the official one: {how}. Results may not compare with published ones."
            )
        return copy

    def _find(self, split: str) -> Copy:
        copy = self._from_source(split, self.paths) if self.paths else self._default(split)
        self.store.tidy(copy)
        return copy

    def all_splits(self) -> list[str]:
        """The catalog's splits, less an optional one that cannot be had without being asked for."""
        splits = []
        for split, known in self.spec.splits.items():
            with contextlib.suppress(MissingError):
                if known.optional and (self.paths or not self._may_download):
                    self._find(split)
                splits.append(split)
        return splits

    def usual_splits(self) -> list[str]:
        """Those that the source holds; without one, all but the optional."""
        if not self.paths:
            return [split for split, known in self.spec.splits.items() if not known.optional]
        held = []
        for split in self.splits:
            with contextlib.suppress(MissingError):
                held.append(self._find(split).split)
        return held or self.splits  # If it holds none, opening the first says why.

    def train_for(self, copy: Copy) -> Copy:
        """The training split whose statistics go with `copy`: its own source's, if it has one."""
        if paths := self.paths or (() if self.official(copy) else copy.manifest.origin.paths):
            with contextlib.suppress(MissingError):
                return self._from_source("train", paths)
        try:
            return self._default("train")
        except DataError:  # None, or several: the source that `copy` came from settles it.
            if paths or not copy.manifest.origin.paths:
                raise
            return self._from_source("train", copy.manifest.origin.paths)

    def _from_source(self, split: str, paths: Sequence[str]) -> Copy:
        present = tuple(path for path in paths if os.path.exists(path))
        if len(present) < len(paths):
            if copy := self.left_by(split, paths):
                return copy
            if not present or not any(self.left_by(other, paths) for other in self.splits):
                present = tuple(paths)  # Nothing came from there, so `Source` reports the path.
        with Source(present, self.spec) as source:
            keys = source.keys(split)
            if copy := self._stored(split, keys):
                return copy
            try:
                with self.store.lock(self.name):
                    return self._stored(split, keys) or convert(self.store, source, split)
            except MissingError:
                if copy := self.left_by(split, paths):
                    return copy
                raise

    def _stored(self, split: str, keys: Sequence[str]) -> Copy | None:
        return next(filter(None, (self.store.copy(self.name, split, key) for key in keys)), None)

    def left_by(self, split: str, paths: Sequence[str]) -> Copy | None:
        """The newest copy made from this source, whose files have since gone."""
        roots = tuple(os.path.join(os.path.realpath(path), "") for path in paths)
        for copy in reversed(self.store.copies(self.name, split)):
            origin = copy.manifest.origin
            files = [file["path"] for file in origin.files]
            under = all(os.path.join(file, "").startswith(roots) for file in files)
            if (origin.paths == tuple(paths) or under) and not all(
                map(os.path.exists, (*paths, *files))
            ):
                return copy
        return None

    @property
    def _may_download(self) -> bool:
        return self.download and not download.offline()

    def _published_key(self, split: str) -> str:
        known = self.spec.splits[split]
        return key_of([remote.sha256 for remote in known.remotes] or known.digests)

    def official_copy(self, split: str) -> Copy | None:
        if published := self.store.copy(self.name, split, self._published_key(split)):
            return published
        return self._only(split, list(filter(self.official, self.store.copies(self.name, split))))

    def _default(self, split: str) -> Copy:
        if copy := self.official_copy(split):
            return copy
        remotes, folder = self.spec.splits[split].remotes, self.store.downloads(self.name)
        if self.spec.part_of or (
            remotes and (self._may_download or all(download.cached(r, folder) for r in remotes))
        ):
            self.store.backend.check_exists(writable=True)  # Before a long download.
            with self.store.lock(self.name):
                return self.official_copy(split) or self._fetch(split)
        if copy := self._only(split, self.store.copies(self.name, split)):
            return copy
        self.store.backend.check_exists()
        raise MissingError(
            f"The {split} split of {self.name} is not in the store at "
            f"{self.store.backend.url('')}. "
            + (
                self.spec.by_hand
                or "Downloading is off (download=False or JAXDATA_OFFLINE). Turn it "
                f"on, or pass source= with the path of {some(remote.file for remote in remotes)} "
                "or of any other edition."
            )
        )

    def _fetch(self, split: str) -> Copy:
        folder = self.store.downloads(self.name)
        paths = [
            str(download.fetch(remote, folder, self.name))
            for remote in self.spec.splits[split].remotes
        ]
        with Source(tuple(paths or [packaged(self.name)]), self.spec) as source:
            return convert(self.store, source, split, self._published_key(split))

    def _only(self, split: str, copies: Sequence[Copy]) -> Copy | None:
        if len({copy.manifest.fingerprint for copy in copies}) > 1:
            origins = (
                f"{c.manifest.rows:,} rows from {some(c.manifest.origin.paths)}" for c in copies
            )
            raise DataError(
                f"The store holds several copies of the {split} split of {self.name} that differ: "
                f"{'; '.join(origins)}. Pass source= to choose one, or drop them all with "
                f"`jaxdata remove {self.name}`."
            )
        return copies[0] if copies else None


Finder = CatalogFinder | CreatedFinder


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise TypeError(f"A dataset's name must be a string such as 'cifar10'; got {name!r}.")
    return name


def finder_for(name: str, store: Store, paths: tuple[str, ...], download: bool) -> Finder:
    if spec := catalog.lookup(check_name(name)):
        return CatalogFinder(spec.name, store, paths, download)
    created = latest(store, name) if NAME.fullmatch(name) else None
    if created is None:
        store.backend.check_exists()
        known = list(dict.fromkeys([*catalog.CATALOG, *store.names()]))
        raise ValueError(
            f"Unknown dataset {name!r}.{suggest(name, known)} The names are {some(known, 30)}. "
            "Files go in source=, and jaxdata.create(name, ...) stores data of your own."
        )
    if paths:
        raise ValueError(
            f"source= goes with catalog datasets, and {name} is one of your own. Leave it out, or "
            f"replace the data with jaxdata.create({name!r}, source=..., overwrite=True)."
        )
    return CreatedFinder(name, created)
