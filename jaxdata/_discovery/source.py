"""A user's `source=`: its files, what each is, and its archives opened as far as is asked."""

import contextlib
import fnmatch
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence

from jaxdata._base.errors import DataError, MissingError
from jaxdata._discovery import shards
from jaxdata._discovery.contents import Contents, look_into
from jaxdata._files import naming, scan
from jaxdata._files.scan import Entry
from jaxdata._formats import FORMATS, recognize
from jaxdata._formats.base import Format, Part
from jaxdata._formats.others import Archive
from jaxdata._pictures import pictures
from jaxdata._roles.hints import Hints, Known

SourceArgument = str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None


def source_paths(source: SourceArgument) -> tuple[str, ...]:
    """Returns the argument as absolute paths; none for None."""
    if source is None:
        return ()
    is_list = isinstance(source, Iterable) and not isinstance(source, str)
    paths = list(source) if is_list else [source]  # type: ignore[arg-type]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(f"source must be a path or a list of paths; got {source!r}.")
    texts = [os.fspath(path) for path in paths]  # type: ignore[arg-type]
    if not texts or not all(texts):
        raise ValueError("source is empty. Name a file, folder or archive, or leave it out.")
    urls = [text for text in texts if re.match(r"\w\w+://", text)]
    if urls:
        raise ValueError(f"source must be on this machine; got {urls[0]}. Download it first.")
    return tuple(sorted({os.path.abspath(os.path.expanduser(text)) for text in texts}))


class Source(contextlib.AbstractContextManager["Source"]):
    """The files under some paths. Archives stay open until it is closed.

    Args:
        stated_format: Gives a file's format, if the catalog or the user states it.
        keep_top: The name of a folder in `paths` counts as part of its files' paths.
        open_all: Files are told by content even where their paths do not suggest data.
        ignore: Globs for the files and folders to leave out.
        hints: With `known`, what the user has said of the files' columns. Without them, a file
            whose name says its split is looked into only where that is quick.
    """

    def __init__(
        self,
        paths: Sequence[str],
        stated_format: Callable[[Entry], Format | None],
        *,
        keep_top: bool = False,
        open_all: bool = False,
        ignore: Sequence[str] = (),
        hints: Hints | None = None,
        known: Known | None = None,
    ) -> None:
        for path in paths:
            if not os.path.exists(path):
                raise MissingError(f"source {path} does not exist. Check the path.")
        self.paths = tuple(paths)
        self._kind_of_other = functools.cache(self._kind)
        self.contents = functools.cache(self._contents)
        self.rows_as_files: set[Entry] = set()  # Files of arrays that are one image each.
        self.idle_globs = {os.fspath(glob) for glob in ignore}  # They have matched nothing.
        self._hints = hints
        self._known = known or Known()
        self.entries: dict[str, Entry] = {}  # By name: the loose files, and all that are unpacked.
        self.ignored: list[Entry] = []
        self.faults: dict[Entry, DataError] = {}  # Of the archives that could not be opened.
        self._stated_format = stated_format
        self._open_all = open_all
        self._globs = {glob: glob.rstrip("/").removeprefix("./") for glob in self.idle_globs}
        self._members: dict[Entry, list[Entry]] = {}
        self._stack = contextlib.ExitStack()
        walks = (scan.walk(path, keep_top or len(paths) > 1) for path in paths)
        self.loose = tuple(self._admit(itertools.chain(*walks)))

    def __exit__(self, *details: object) -> None:
        self._stack.close()

    def closing(self, stack: contextlib.ExitStack) -> contextlib.ExitStack:
        """Has a stack closed with the source, at the latest."""
        return self._stack.enter_context(stack)

    def _is_ignored(self, entry: Entry) -> bool:
        """Returns whether a glob matches a file, or any folder that it is in."""
        paths = ["/".join(entry.parts[: depth + 1]) for depth in range(len(entry.parts))]
        matching = {
            given
            for given, glob in self._globs.items()
            if f"{entry.name}/".startswith(f"{glob}/")
            or any(fnmatch.fnmatch(f"/{path}", f"*/{glob}") for path in paths)
        }
        self.idle_globs -= matching
        return bool(matching)

    def _admit(self, found: Iterable[Entry]) -> list[Entry]:
        admitted: list[Entry] = []
        for entry in found:
            if self.entries.setdefault(entry.name, entry) is entry:  # Paths may overlap.
                is_ignored = self._globs and self._is_ignored(entry)
                (self.ignored if is_ignored else admitted).append(entry)
        return admitted

    def kind(self, entry: Entry) -> Format | None:
        # Images are told by their names, and nothing is kept of them, as there may be millions.
        is_image = entry.name.lower().endswith(pictures.SUFFIXES) or entry in self.rows_as_files
        return FORMATS["images"] if is_image else self._kind_of_other(entry)

    def _kind(self, entry: Entry) -> Format | None:
        seen = recognize(entry, self._open_all)
        if seen is FORMATS["images"]:
            return seen
        if seen and seen.name == "tar" and shards.is_webdataset(entry, self.loose):
            seen = FORMATS["webdataset"]
        stated = self._stated_format(entry)
        with contextlib.suppress(DataError):  # Reading it will say what is wrong.
            if seen and stated and stated.packing != seen.name and seen.has_magic(entry.head()):
                return seen
        return stated or seen

    def _contents(self, entry: Entry) -> Contents:
        kind = self.kind(entry)
        if kind is None or kind.name not in FORMATS or kind is FORMATS["images"]:
            return Contents()
        if self._hints is None:
            is_named = kind.is_slow_to_open and naming.split_in(entry.base)
            if is_named or not kind.has_titles or self._stated_format(entry):
                return Contents()
        return look_into(entry.file, kind, self._hints or Hints(), self._known)

    def path_of(self, name: str) -> str:
        """Returns a file's path within the source, given its name."""
        for path in self.paths:
            is_inside = name.startswith(path + os.sep)
            if is_inside or name == path:
                start = path if is_inside and len(self.paths) == 1 else os.path.dirname(path)
                return name[len(start) :].lstrip(os.sep).replace(os.sep, "/")
        return name

    def packing(self, entry: Entry) -> str | None:
        """Returns "zip" or "tar" for an archive, and None for any other file."""
        kind = self.kind(entry)
        return kind.name if isinstance(kind, Archive) else None

    def members(self, archive: Entry) -> list[Entry]:
        """Returns the files in an archive, or none if it is damaged."""
        if archive not in self._members:
            self._members[archive] = []
            try:
                self._members[archive] = self._admit(
                    scan.unpack(archive, self._stack, self.packing)
                )
            except DataError as fault:
                self.faults[archive] = fault
        return self._members[archive]

    def listing(self, archives: Sequence[Entry]) -> list[Entry]:
        """Returns the loose files, with these archives' members in their place."""
        opened = set(archives)
        members = [entry for archive in archives for entry in self.members(archive)]
        return [entry for entry in self.loose if entry not in opened] + members

    def disk_paths(self, parts: Iterable[Part]) -> tuple[str, ...]:
        """Returns the files on disk that these parts are, or lie in."""
        paths = (self.entries[name].disk for part in parts for name in part.all_files)
        return tuple(path for path, _ in itertools.groupby(paths))
