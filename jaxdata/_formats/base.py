"""What a format is, what it is told, and what it answers."""

import dataclasses
import itertools
import re
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager

from jaxdata._base.errors import DataError, some
from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats.arrays import Shape, Table
from jaxdata._formats.decoders import Decoders

ZIP = rb"PK\x03\x04.{26}"  # Then comes the first member's name.
NO_LABELS = "none"  # The `label_column` of files that have no labels.
_NEVER = "(?!)"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Hints:
    """Where things lie in a file, for when its content cannot say. `Edition` describes each."""

    label_column: str | int | None = None
    image_key: str | None = None
    channels: str | None = None
    planar: bool = False
    label_bytes: tuple[str, ...] = ()
    label_fields: tuple[str, ...] = ()
    label_flags: int = 0
    label_runs: tuple[str, int] | None = None
    label_type: str | None = None
    builder: str = ""
    class_levels: int = 1
    class_depth: int | None = None
    fit: str | None = None
    upright: bool = True
    background: str | tuple[int, ...] | None = None
    max_value: int | None = None
    image_dtype: str | None = "uint8"


@dataclasses.dataclass
class Report:
    """What is found out about single images, to be told once for all of them."""

    broken: list[str] = dataclasses.field(default_factory=list)  # These rows are left out.
    notes: dict[str, list[str]] = dataclasses.field(default_factory=dict)  # Names, by remark.
    brightest: tuple[int, str] = (0, "")  # The highest value in a 16-bit image, and that image.

    def note(self, remark: str, name: str) -> None:
        self.notes.setdefault(remark, []).append(name)

    def check(self, skip_broken: bool = False) -> None:
        """Raises if images were broken, or would be stored nearly black."""
        if self.broken and not skip_broken:
            listed = self.broken[:1000]
            if len(self.broken) > 1000:
                listed.append(f"and {len(self.broken) - 1000:,} more")
            raise DataError(
                f"{len(self.broken):,} of the images cannot be found or read:",
                *(f"  {each}" for each in listed),
                "Replace or remove them, or leave them out with create's skip_broken=True "
                "(--skip_broken).",
            )
        peak, name = self.brightest
        if 0 < peak < 2**15:
            white = 2 ** max(8, peak.bit_length()) - 1
            raise DataError(
                f"The images have 16 bits a pixel, but their values run only from 0 to {peak} (in "
                f"{name}), so they would be stored dark. Name the value that is white: "
                f"max_value={white} (--max_value {white}), or 65535 for the whole range."
            )

    def remarks(self) -> list[str]:
        """Returns the lines that follow the summary of what was stored."""
        lines = [f"{text}: {some(dict.fromkeys(names))}" for text, names in self.notes.items()]
        if self.broken:
            lines.append(f"Skipped {len(self.broken):,} of the images: {some(self.broken, 20)}")
        return lines


@dataclasses.dataclass(frozen=True)
class Options:
    hints: Hints
    image_shape: Shape | None = None  # What the dataset has, where that is known beforehand.
    advice: str = ""  # How to get the dataset, for when these images are of another size.
    report: Report = dataclasses.field(default_factory=Report)
    decoders: Decoders = dataclasses.field(default_factory=Decoders)  # Its maker must close it.

    @property
    def raw_shape(self) -> Shape | None:
        """Of pixels that have no header. A size that images are resized to says nothing of them."""
        return None if self.hints.fit else self.image_shape


@dataclasses.dataclass(frozen=True)
class Part:
    """The files that are read together, as one table."""

    files: tuple[str, ...]
    twins: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)  # As x and x.gz.
    split: str | None = None  # Which one to read, if the file holds several.
    sidecars: tuple[str, ...] = ()  # The tables and descriptions that the plan was made from.
    rows: int | None = None  # If that is known before the files are opened.
    class_names: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    labels_from: str | None = "the files themselves"  # None if it is known to have no labels.

    @property
    def all_files(self) -> list[str]:
        return [*self.sidecars, *self.files, *itertools.chain(*self.twins.values())]


class Format:
    """Recognizes its files, and decodes them to blocks of rows.

    Attributes:
        magic: A regular expression for the first bytes, if they leave no doubt.
        hint: One for first bytes that other files may have too.
        suffix: One for the file's name, as `naming.spaced` gives it. A file that matches is
            reported if it is damaged, and not skipped.
        packing: The kind of archive that each of its files is, if they are archives.
        files_in_part: How many files make one table, such as 2 for images and their labels.
        own_levels: How many levels at the end of a path describe the row, and not the dataset.
        match_anywhere: Its files are data wherever they lie, even next to better named ones.
        has_split_column: A column of its files may give each row's split.
    """

    name: str
    magic = _NEVER.encode()
    hint = _NEVER.encode()
    suffix = _NEVER
    packing: str | None = None
    files_in_part = 1
    own_levels = 0
    match_anywhere = False
    has_split_column = False

    def has_magic(self, head: bytes) -> bool:
        return bool(re.match(self.magic, head, re.DOTALL))

    def match_score(self, text: str, head: bytes | None) -> int:
        """Returns how surely a file with this spaced name is of this format; 0 if it is not."""
        if self.has_magic(head or b""):
            return 3
        if re.search(self.suffix, text):
            return 2
        return int(bool(re.match(self.hint, head or b"", re.DOTALL)))

    def might_be(self, entry: Entry) -> bool:
        """Returns whether to try an unrecognized file, when there is nothing else to read."""
        return False

    def splits_in(self, entry: Entry) -> tuple[str, ...]:
        """Returns the splits that a file's content names, or none if its path must say."""
        return ()

    def open(
        self, files: Sequence[File], part: Part, options: Options
    ) -> AbstractContextManager[Table]:
        """Yields a `Table` of the rows in `files`. Its blocks are read while the context is open.

        It raises `MissingError` if the file turns out not to hold `part.split`.
        """
        raise NotImplementedError
