"""The store's layout, and the commits that keep it whole.

    <name>/<split>/<key>.json          the manifest; creating it commits the copy
    <name>/<split>/<key>.<random>/     one zarr array per field
    <name>/created.<generation>.json   for a user's own dataset, the key of each split

Nothing changes once written, so a kill at any moment leaves the old state or the new.
"""

import contextlib
import dataclasses
import os
import re
import secrets
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from jaxdata._errors import DataError
from jaxdata._readers.arrays import Block
from jaxdata._store import manifest as documents
from jaxdata._store.backends import Disk, backend_at
from jaxdata._store.copy import Copy, repair_advice
from jaxdata._store.locks import locked
from jaxdata._store.manifest import FIELD, FOLDER, KEY, NAME, Manifest, Origin
from jaxdata._store.writer import write_arrays

_MANIFEST = re.compile(rf"({KEY.pattern})\.json")
_RECORD = re.compile(r"created\.([0-9a-f]{8})\.json")
_DRAFT = "manifest.draft"


@dataclasses.dataclass(frozen=True)
class Created:
    """A user's own dataset. One record commits all its splits together."""

    generation: int
    copies: Mapping[str, Copy]
    class_counts: Mapping[str, int]
    class_names: Mapping[str, tuple[str, ...]]


class Store:
    def __init__(self, data_dir: str | os.PathLike[str] | None) -> None:
        self.backend = backend_at(data_dir)

    def downloads(self, name: str) -> Path:
        return self.backend.local / "_downloads" / name

    def _lock_file(self, name: str) -> Path:
        return self.backend.local / f".{name}.lock"

    def lock(self, name: str) -> contextlib.AbstractContextManager[None]:
        return locked(
            self._lock_file(name), f"Waiting for another process that is preparing {name}…"
        )

    def names(self) -> list[str]:
        return [
            name for name in self.backend.children("") if NAME.fullmatch(name) and self._owned(name)
        ]

    def _owned(self, name: str) -> list[str]:
        """The paths under a name that are the store's own, records and manifests first."""
        children = self.backend.children(name)
        paths = [f"{name}/{child}" for child in children if _RECORD.fullmatch(child)]
        for pattern in (_MANIFEST, FOLDER):
            for split in filter(FIELD.fullmatch, children):
                inside = self.backend.children(f"{name}/{split}")
                paths += [f"{name}/{split}/{child}" for child in inside if pattern.fullmatch(child)]
        return paths

    def copy(self, name: str, split: str, key: str) -> Copy | None:
        path = f"{name}/{split}/{key}.json"
        if (data := self.backend.read(path)) is None:
            return None
        with documents.unseal(
            data, self.backend.url(path), repair_advice(self.backend, name)
        ) as body:
            return Copy(self.backend, name, split, key, Manifest.from_json(body, key))

    def copies(self, name: str, split: str) -> list[Copy]:
        """Oldest first."""
        keys = [
            m[1] for m in map(_MANIFEST.fullmatch, self.backend.children(f"{name}/{split}")) if m
        ]
        found = [copy for key in keys if (copy := self.copy(name, split, key))]
        return sorted(found, key=lambda copy: copy.manifest.written_ns)

    def add(
        self,
        name: str,
        split: str,
        key: str,
        blocks: Iterable[Block],
        origin: Origin,
        class_names: Mapping[str, tuple[str, ...]],
    ) -> Copy:
        """Writes and commits a copy. If another writer commits the key first, returns theirs."""
        folder = f"{name}/{split}/{key}.{secrets.token_hex(6)}"
        try:
            self.backend.write(f"{folder}/{_DRAFT}", b"")
            written = write_arrays(self.backend, folder, blocks, f"the {split} split of {name}")
            present = self.backend.sizes(folder)
            for field, each in written.fields.items():
                shards = map(each.layout.shard_file, range(each.layout.shards))
                if not all(f"{field}/{file}" in present for file in ("zarr.json", *shards)):
                    raise DataError(
                        f"{self.backend.url(folder)} was removed while it was written. Try again."
                    )
            body = {
                "folder": folder.rsplit("/", 1)[1],
                "fingerprint": written.fingerprint,
                "fields": {field: each.to_json() for field, each in written.fields.items()},
                "class_names": dict(class_names),
                "source": dataclasses.asdict(origin),
                "written_ns": time.time_ns(),
                "statistics": written.statistics,
            }
            self.backend.publish(
                f"{folder}/{_DRAFT}", f"{name}/{split}/{key}.json", documents.seal(body)
            )
            self.backend.delete(f"{folder}/{_DRAFT}")
        except BaseException as error:
            winner = self.copy(name, split, key)
            if winner is None or winner.folder != folder:
                self.backend.delete_folder(folder)
                self.backend.prune(f"{name}/{split}", name)
            if winner is None or not isinstance(error, DataError):
                raise
        if (winner := self.sweep(name, split, key)) is None:
            raise DataError(
                f"{self.backend.url(folder)} was removed as it was committed. Try again."
            )
        return winner

    def _folders(self, name: str, split: str, key: str) -> list[str]:
        matches = map(FOLDER.fullmatch, self.backend.children(f"{name}/{split}"))
        return [f"{name}/{split}/{match[0]}" for match in matches if match and match[1] == key]

    def sweep(self, name: str, split: str, key: str) -> Copy | None:
        """Once a key is committed, deletes its other folders and returns the copy that won."""
        folders = self._folders(name, split, key)
        # Drafts go first: without links, a rival could still rename its own over the manifest.
        for folder in folders:
            with contextlib.suppress(DataError):
                self.backend.delete(f"{folder}/{_DRAFT}")
        winner = self.copy(name, split, key)
        for folder in (folder for folder in folders if winner and folder != winner.folder):
            with contextlib.suppress(DataError):
                self.backend.delete_folder(folder)
        return winner

    def tidy(self, copy: Copy) -> None:
        """Finishes the sweep of any writer that was killed just after its commit."""
        folders = self._folders(copy.name, copy.split, copy.key)
        if len(folders) > 1 or self._lock_file(copy.name).exists():
            with locked(self._lock_file(copy.name), waiting=None):
                self.sweep(copy.name, copy.split, copy.key)

    def created(self, name: str) -> Created | None:
        """The latest generation of a user's own dataset."""
        while generation := self.generation(name):
            try:
                return self._read_record(name, generation)
            except DataError:
                if self.generation(name) == generation:  # Otherwise it was replaced meanwhile.
                    raise
        return None

    def _read_record(self, name: str, generation: int) -> Created:
        path, copies = f"{name}/created.{generation:08x}.json", {}
        data, repair = self.backend.read(path) or b"", repair_advice(self.backend, name)
        with documents.unseal(data, self.backend.url(path), repair) as body:
            for split, key in body["splits"].items():
                documents.require(FIELD.fullmatch(split) and KEY.fullmatch(key), "list of splits")
                if (copy := self.copy(name, split, key)) is None:
                    raise ValueError(f"the manifest of its split {split} is missing")
                copies[split] = copy
            documents.require(copies, "list of splits")
            counts = {field: int(count) for field, count in body["class_counts"].items()}
            return Created(generation, copies, counts, documents.class_names_from_json(body))

    def generation(self, name: str) -> int:
        matches = map(_RECORD.fullmatch, self.backend.children(name))
        return max((int(match[1], 16) for match in matches if match), default=0)

    @staticmethod
    def key_for(generation: int) -> str:
        """A key that shows its generation, so that a later one knows it for debris."""
        return f"{generation:08x}{secrets.token_hex(8)}"

    def commit(self, name: str, new: Created) -> None:
        """Makes `new` the dataset, unless another writer commits that generation first."""
        keys = {split: copy.key for split, copy in new.copies.items()}
        body = {"splits": keys, "class_counts": new.class_counts, "class_names": new.class_names}
        draft = f"{next(iter(new.copies.values())).folder}/{_DRAFT}"
        self.backend.publish(
            draft, f"{name}/created.{new.generation:08x}.json", documents.seal(body)
        )

    def sweep_created(self, name: str, abandoned: str | None = None) -> None:
        """Deletes older generations, the rivals of the latest, and the key `abandoned`."""
        generation, live = self.generation(name), set[str]()
        with contextlib.suppress(DataError):  # While the record is damaged, its keys are unknown.
            if created := self.created(name):
                generation = created.generation
                live = {copy.key for copy in created.copies.values()}
        for path in self._owned(name):
            base = path.rsplit("/", 1)[1]
            if record := _RECORD.fullmatch(base):
                dead = bool(live) and int(record[1], 16) < generation
            else:
                older = bool(live) and int(base[:8], 16) <= generation
                dead = base[:24] not in live and (older or base[:24] == abandoned)
            if dead:
                self._delete(path)
            elif FOLDER.fullmatch(base) and base[:24] in live:
                self.backend.delete(f"{path}/{_DRAFT}")

    def _delete(self, path: str) -> None:
        (self.backend.delete if path.endswith(".json") else self.backend.delete_folder)(path)
        self.backend.prune(os.path.dirname(path), path.split("/")[0])

    def remove(self, name: str, downloads: Iterable[str]) -> None:
        """Deletes what the store wrote for a dataset, and no other file."""
        with self.lock(name):
            for path in self._owned(name):
                self._delete(path)
            local = Disk(str(self.downloads(name)))
            for file in downloads:
                local.delete(file)
                local.delete(f"{file}.part")
            Disk(str(self.downloads(name).parent)).prune(name, "")
            if left := self._owned(name):
                raise DataError(
                    f"Could not delete {self.backend.url(left[0])}. Check its permissions."
                )
