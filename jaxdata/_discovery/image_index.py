"""Finds the image files that a table's cell may name."""

import collections
import re
import unicodedata
from collections.abc import Iterable

from jaxdata._files.scan import Entry
from jaxdata._pictures import pictures
from jaxdata._roles.titles import WHOLE_NUMBER

SUFFIXES = (*pictures.SUFFIXES, ".npy", ".npz", ".h5", ".hdf5")


def has_suffix(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES)


def path_key(path: str) -> tuple[str, ...]:
    """Returns a path without what spreadsheets change: they turn the id 007 into 7, or 7.0."""
    *folders, base = re.split(r"[/\\]+", unicodedata.normalize("NFC", path).casefold())
    stem = base.rpartition(".")[0] if has_suffix(base) else base
    number = WHOLE_NUMBER.fullmatch(stem)
    folders = [each for each in folders if each not in ("", ".")]
    return (*folders, str(int(number[1])) if number else stem)


def _by_part(images: Iterable[Entry], from_end: int) -> dict[str, list[Entry]]:
    groups = collections.defaultdict(list)
    for image in images:
        if len(image.parts) >= from_end:
            groups[path_key(image.parts[-from_end])[-1]].append(image)
    return groups


class ImageIndex:
    """Finds the images that a cell may name: by the end of a path, with or without the suffix."""

    def __init__(self, images: Iterable[Entry]) -> None:
        images = list(images)
        # The images with each end of a path, by the part before that. It is filled as needed.
        self._by_end: dict[tuple[str, ...], dict[str, list[Entry]]] = {(): _by_part(images, 1)}
        self._folders = set(_by_part({each.parts[-2:-1]: each for each in images}.values(), 2))

    def find(self, cell: str) -> list[Entry]:
        """Returns the images whose paths end in most of the cell."""
        key = path_key(cell)
        found = self._by_end[()].get(key[-1], [])
        for length in range(1, len(key)):
            if not found or (len(found) == 1 and length > 1):
                break
            groups = self._by_end.get(key[-length:]) or _by_part(found, length + 1)
            if len(found) > 1:
                self._by_end[key[-length:]] = groups
            part = path_key(key[-length - 1])[-1]
            closer = groups.get(part, [])
            if not closer and (length > 1 or part not in self._folders):
                break
            found = closer
        return found
