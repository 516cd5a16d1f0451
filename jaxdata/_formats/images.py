"""Image files. The plan has their labels, from their folders or from a table beside them."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

from jaxdata._files.file import File
from jaxdata._formats import cells, pictures
from jaxdata._formats.arrays import Block, Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.pictures import Encoded


@dataclasses.dataclass(frozen=True)
class ImagePart(Part):
    """All the images of a split."""

    labels: tuple[cells.Cell, ...] = ()  # One for each file, or none.
    label_type: str = "class"
    missing: tuple[str, ...] = ()  # What its tables list that is not there.
    unread: tuple[str, ...] = ()  # Their other columns.

    @property
    def name(self) -> str:
        """For messages: the table that labels the images, or else their folder."""
        if self.labels_from in self.sidecars:
            return self.labels_from
        return os.path.commonpath([min(self.files), max(self.files)])


class Images(Format):
    name = "images"
    magic = pictures.MAGIC
    own_levels = 2

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        assert isinstance(part, ImagePart)
        shape = pictures.shape_of(map(Encoded.of, files), options)
        name = part.name

        def blocks() -> Iterator[Block]:
            options.report.broken += part.missing
            names = part.class_names.get("label", ())
            labels = cells.encode(name, part.labels, part.label_type, names)
            fields = ({"label": label} for label in labels)
            images = (Encoded.of(file, **next(fields, {})) for file in files)
            yield from pictures.blocks(images, shape, options)

        yield Table(
            name,
            len(files),
            shape,
            blocks(),
            part.class_names,
            part.unread,
            label_type=part.label_type,
        )
