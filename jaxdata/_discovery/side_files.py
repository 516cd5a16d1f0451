"""Whether a file that is not read could bear on the rows, by giving them labels or splits."""

import dataclasses
import json
import re
from collections.abc import Callable, Collection

from jaxdata._base.errors import WRONG_JSON, DataError
from jaxdata._catalog.class_names import loosely
from jaxdata._discovery import tables
from jaxdata._discovery.grid_layout import is_named_for_labels
from jaxdata._discovery.image_index import ImageIndex, has_suffix
from jaxdata._discovery.options import SourceOptions
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats.text import read_text
from jaxdata._roles.hints import NONE

_CODE = re.compile(r" (py|ipynb|sh|bat|m|r|lua|jl|js|c|cpp|bib|cff|toml|lock)$")
_SPLIT_WORDS = {"split", "splits", "partition", "heldout", "held"}
_CELL_ENDS = re.compile(r"""[\n\r\t,;|"'<>:=()\[\]{}]+""")
_ROLE_AS_KEY = re.compile(r"""(?i)["<](label|class|category|name|split)\w*[">]""")


def is_named_for_splits(base: str) -> bool:
    return not _SPLIT_WORDS.isdisjoint(naming.words(base))


@dataclasses.dataclass(frozen=True)
class SideFiles:
    """What is known of the rows that are read. The functions may have to open files.

    Attributes:
        splits: Their names.
        class_names: Those that folders and tables give.
        row_counts: Those of each split, and of all together.
    """

    options: SourceOptions
    splits: Collection[str]
    class_names: Collection[str]
    index: Callable[[], ImageIndex]
    has_labels: Callable[[], bool]
    row_counts: Callable[[], Collection[int]]

    @property
    def _wants_labels(self) -> bool:
        return self.options.label_column != NONE

    @property
    def _wants_splits(self) -> bool:
        return self.options.split_column != NONE and self.options.split is None

    def bearing_of_text(self, entry: Entry) -> str | None:
        """Returns why a text file may give labels or splits, or None if it gives neither."""
        name = naming.spaced(entry.base)
        if tables.NOT_A_TABLE.search(name) or _CODE.search(name):
            return None
        try:
            text = read_text(entry.file)
        except DataError:
            text = ""
        if tables.describes_one(entry, self.index()):
            return self._of_one_image(entry, text)
        if self.names_a_further_split(entry):
            reason = "is named for a split, but gives none that jaxdata can read"
            return reason if self._wants_splits else None
        has_a_line_for_each = self._has_an_item_for_each_row(text)
        is_for_labels = is_named_for_labels(entry.base) or (
            bool(naming.split_in(entry.base)) and name.endswith(" json") and not self.has_labels()
        )
        if is_for_labels:
            is_explained = not has_a_line_for_each and self._lists_the_classes(text)
            reason = "is named for labels, but gives none that jaxdata can read"
            return reason if self._wants_labels and not is_explained else None
        if not (self._wants_labels or self._wants_splits) or self._is_the_classes(text):
            return None
        if has_a_line_for_each:
            return "has a line for each row, but jaxdata cannot tell what they say"
        if self._mentions_an_image(text):
            return "mentions the images, but is no table of them that jaxdata can read"
        return None

    def names_a_further_split(self, entry: Entry) -> bool:
        named = naming.split_in(entry.base)
        is_known = any(naming.is_same_split(split, named) for split in self.splits)
        has_folds = len(self.splits) == 1 and re.search(r"\bfolds?\b", naming.spaced(entry.base))
        return is_named_for_splits(entry.base) or bool(has_folds or (named and not is_known))

    def _of_one_image(self, entry: Entry, text: str) -> str | None:
        is_for_labels = any(map(is_named_for_labels, entry.parts[-2:]))
        keys = {key.lower() for key in _ROLE_AS_KEY.findall(text)}
        if "split" in keys and self._wants_splits:
            return "may give one image its split"
        if (keys or is_for_labels) and self._wants_labels and not self.has_labels():
            return "may give one image its label"
        return None

    def _has_an_item_for_each_row(self, text: str) -> bool:
        lengths = _lengths_in_json(text)
        if lengths is None:
            lines = sum(bool(line.strip()) for line in text.splitlines())
            lengths = {lines, lines - 1} if lines > 3 else {lines}  # One may be a header.
        lengths -= {0, 1}
        return bool(lengths) and not lengths.isdisjoint(self.row_counts())

    def _lists_the_classes(self, text: str) -> bool:
        if self.options.class_names is not None and not self._mentions_an_image(text):
            return True
        cells = {loosely(word) for cell in _cells(text) for word in (cell, *cell.split())}
        has_all = bool(self.class_names) and cells.issuperset(map(loosely, self.class_names))
        return has_all and not self._mentions_an_image(text)

    def _is_the_classes(self, text: str) -> bool:
        lines = [loosely(line.strip()) for line in text.splitlines() if line.strip()]
        return sorted(lines) == sorted(map(loosely, self.class_names))

    def _mentions_an_image(self, text: str) -> bool:
        """A name without its suffix counts if it is a whole cell, and no number or class."""
        cells = set(_cells(text)) - set(self.class_names)
        words = {word for cell in cells for word in cell.split() if has_suffix(word.rstrip("."))}
        names = {word.rstrip(".") for word in words} | {
            c for c in cells if re.search(r"[^\d.-]", c)
        }
        return any(map(self.index().find, names))


def _cells(text: str) -> list[str]:
    return [cell for each in _CELL_ENDS.split(text) if (cell := each.strip(" -*"))]


def _lengths_in_json(text: str) -> set[int] | None:
    """Returns the lengths of a document's outer lists, or None if the text is not JSON."""
    try:
        document = json.loads(text)
    except WRONG_JSON:
        return None
    inner = document.values() if isinstance(document, dict) else ()
    return {len(each) for each in (document, *inner) if isinstance(each, list)}
