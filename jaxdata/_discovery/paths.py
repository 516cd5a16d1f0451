"""What a file's path says: the catalog datasets that it names, and its split."""

import functools
import re

from jaxdata._catalog import BUILT_IN, WELL_KNOWN
from jaxdata._catalog.spec import DatasetSpec, Edition
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats import FORMATS
from jaxdata._formats.base import Format


def published_split(edition: Edition, name: str, loosely: bool = False) -> str | None:
    """Returns the split whose files have this name; or, `loosely`, a name that is part of it."""
    text = naming.spaced(name)
    for split, file in edition.files.items():
        if naming.phrase(file).fullmatch(text):
            return split
        if loosely and naming.phrase(file.rsplit(".", 1)[0]).search(text):
            return split
    return None


def published_format(spec: DatasetSpec, entry: Entry) -> Format | None:
    """Returns the format of the dataset's published file that has this file's name, if any."""
    for edition in spec.editions:
        if published_split(edition, entry.base):
            return FORMATS[edition.format]
    return None


class PathClassifier:
    """Reads paths for one dataset. The spec of a user's own files has no splits."""

    def __init__(self, spec: DatasetSpec) -> None:
        self._spec = spec
        # In the path of a user's data, only a well-known name is surely another dataset's.
        known = BUILT_IN if spec.splits and not spec.registered else WELL_KNOWN
        self._specs = known | {spec.name: spec} if spec.splits else known
        # A million images share a few folders.
        self._datasets_in = functools.lru_cache(4096)(self._datasets_in_part)
        self.split_of = functools.lru_cache(4096)(self._split_of)

    def datasets(self, entry: Entry, kind: Format | None) -> frozenset[str]:
        """Returns the datasets that a file's path names: two for `cifar`, and none for most."""
        found: frozenset[str] = frozenset()
        for part in reversed(entry.parts[: len(entry.parts) - (kind.own_levels if kind else 0)]):
            named = self._datasets_in(part, kind.name if kind else "")
            found = found & named or found or named  # Inner parts win, unless they are less exact.
        return found

    def _datasets_in_part(self, part: str, format: str) -> frozenset[str]:
        """Returns the catalog datasets that one part of a path refers to.

        The longest matching name wins, so "cifar100" does not also match "cifar10".
        """
        by_name = []
        by_file = []
        for spec in self._specs.values():
            for alias in (spec.name, *spec.aliases):
                match = naming.phrase(alias).search(naming.spaced(part))
                if match:
                    by_name.append((len(match[0].replace(" ", "")), spec.name))
            for edition in spec.editions:
                is_telling = edition.telling and edition.format == format
                if is_telling and (split := published_split(edition, part, loosely=True)):
                    by_file.append((len(edition.files[split]), spec.name))
        matches = by_name or by_file
        return frozenset(name for length, name in matches if length == max(matches)[0])

    def _split_of(self, parts: tuple[str, ...]) -> str | None:
        path = "/".join(parts).lower()
        for split, pattern in self._spec.split_paths.items():
            if re.search(pattern, path):
                return split
        # The innermost name wins, and a word such as `dev` counts only where no other does.
        for rare_words in (False,) if self._spec.splits else (False, True):
            for part in reversed(parts):
                named = self._split_named_in(part, rare_words)
                if named:
                    return named
        return None

    def _split_named_in(self, part: str, rare_words: bool) -> str | None:
        named = [s for s in self._spec.splits if naming.phrase(s).search(naming.spaced(part))]
        usual = naming.split_in(part, rare_words) or (named[0] if len(named) == 1 else None)
        return self._published(part, False) or self.spelt(usual) or self._published(part, True)

    def _published(self, part: str, loosely: bool) -> str | None:
        for edition in self._spec.editions:
            split = published_split(edition, part, loosely)
            if split:
                return split
        return None

    def spelt(self, split: str | None) -> str | None:
        """Returns the dataset's own spelling of a split's name."""
        for own in self._spec.splits:
            if naming.is_same_split(own.lower(), split):
                return own
        return split
