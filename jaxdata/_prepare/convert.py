"""Carries a plan out: from a split's files to checked blocks of the rows that are stored."""

import contextlib
import math
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

from jaxdata._base.errors import DataError, MissingError, some
from jaxdata._base.progress import progress
from jaxdata._catalog.spec import DatasetSpec, Edition
from jaxdata._discovery.options import SourceOptions
from jaxdata._discovery.plan import SplitPlan
from jaxdata._discovery.source import Source
from jaxdata._discovery.user_source import UserSource
from jaxdata._files.file import File
from jaxdata._files.scan import Entry
from jaxdata._formats import FORMATS, pictures, unflatten
from jaxdata._formats.arrays import MULTILABEL_FIELD, Block, Shape, Table
from jaxdata._formats.base import Options, Part, Report
from jaxdata._formats.images import ImagePart
from jaxdata._formats.pixel_types import PixelType
from jaxdata._formats.unflatten import Layout
from jaxdata._prepare.labelling import Labelling, check_range
from jaxdata._prepare.numbering import CatalogNumbering, Numbering


def counted(
    blocks: Iterable[Block], description: str, total: int | None, delay: float = 0
) -> Generator[Block, None, None]:
    with progress(description, total, " rows", delay=delay) as bar:
        for block in blocks:
            yield block
            bar.update(len(block["image"]))
        bar.total = bar.n


class _Files(Sequence[File]):
    """Makes each file's object when it is asked for, as there may be millions."""

    def __init__(self, entries: Mapping[str, Entry], names: Sequence[str]) -> None:
        self._entries = entries
        self._names = names

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, slice):
            return _Files(self._entries, self._names[at])
        return self._entries[self._names[at]].file


class Conversion:
    """Reads the splits of one dataset, so that they agree on image shape and on labels."""

    def __init__(
        self, source: Source, spec: DatasetSpec, numbering: Numbering | None = None
    ) -> None:
        self.report = Report()
        self.labelling = Labelling(spec, numbering or CatalogNumbering(spec.taxonomy))
        self.image_shape: Shape | None = tuple(spec.image_shape) if spec.image_shape else None
        self._source = source
        self._spec = spec
        self._stated_shape = self.image_shape
        self._layouts: dict[tuple[str, Shape], Layout] = {}  # By format and flat shape.
        self._pixel_type: PixelType | None = None

    @classmethod
    def of_user_source(cls, own: UserSource, options: SourceOptions) -> "Conversion":
        """Numbers the classes of image files at once, so that no refusal waits for decoding."""
        numbering = Numbering(options.class_names, own.class_lists)
        conversion = cls(own.source, own.spec, numbering)
        plans = own.plan.splits
        images = {s: p for s, plan in plans.items() for p in plan.parts if isinstance(p, ImagePart)}
        if isinstance(own.first_part, ImagePart):
            is_read = any(part is own.first_part for part in images.values())
            parts = images if is_read else {"first": own.first_part} | images
            for split, part in parts.items():
                for field, names in part.class_names.items():
                    numbering.labels(part.name, split, field, names)
        if images and not conversion.image_shape:  # Grey only if every split's images are.
            files = (
                own.source.entries[name].file for part in images.values() for name in part.files
            )
            hints = plans[next(iter(images))].edition
            conversion.image_shape = pictures.common_shape(map(pictures.Encoded.of, files), hints)
        return conversion

    def blocks(self, split: str, plan: SplitPlan) -> Generator[Block, None, None]:
        """Yields upright images with labels from 0."""
        with contextlib.closing(self._tables(plan)) as tables:  # Which ends any worker processes.
            for table in tables:
                yield from self._blocks(table, split, plan.edition)
                del table  # Or two whole pickles would be in memory at once.

    def count(self, split: str, plan: SplitPlan) -> int:
        """Returns the number of rows, from headers where the format has them."""
        total = 0
        for table in self._tables(plan):
            self.labelling.renumbering(table, split, plan.edition)
            total += table.rows or sum(len(block["image"]) for block in table.blocks)
            del table
        return total

    def _blocks(self, table: Table, split: str, edition: Edition) -> Iterator[Block]:
        for title in table.unread if not edition.files else ():  # A published file's are known.
            self.report.note("Not stored", title)
        layout = self._layouts.get((edition.format, table.image_shape))
        needs_labels = self._spec.classes and self._spec.splits[split].labelled
        renumbering = None
        is_unlabelled = None
        for block in self._typed_blocks(table, edition):
            image = block.pop("image")
            if is_unlabelled is None:  # A held-out split may have -1 for every label.
                is_unlabelled = "label" in block and (block["label"] == -1).all()
            if is_unlabelled:
                check_range(block.pop("label"), -1, 1, f"{table.name} has labels of -1 and")
            if needs_labels and block.keys().isdisjoint(("label", MULTILABEL_FIELD)):
                raise DataError(
                    f"{table.name} has no labels, which {self._spec.name} needs. Use a labelled "
                    "copy, or store the images with jaxdata.create. A split that you register can "
                    "say labelled=False."
                )
            if renumbering is None:
                renumbering = self.labelling.renumbering(table, split, edition) if block else {}
            image = layout.unflatten(image) if layout else image
            fields = self.labelling.fields(block, table, split, edition, renumbering)
            yield {"image": image.swapaxes(1, 2) if edition.transposed else image} | fields

    def _typed_blocks(self, table: Table, edition: Edition) -> Iterator[Block]:
        """Yields a table's blocks, with the images in the type that they are stored in."""
        self._pixel_type = self._pixel_type or PixelType(edition.image_dtype)
        for block in table.blocks:
            if len(block["image"]):
                yield block | {"image": self._pixel_type(table.name, block["image"])}

    def _tables(self, plan: SplitPlan) -> Generator[Table, None, None]:
        shape = self.image_shape if plan.format == "images" else self._stated_shape
        options = Options(plan.edition, shape, self._spec.by_hand, self.report)
        format = FORMATS[plan.format]
        with options.decoders:
            for number, part in enumerate(plan.parts):
                files = self._files(part)
                # Validation rows that end the training split need not be there.
                optional = [MissingError] if number else []
                with contextlib.suppress(*optional), contextlib.ExitStack() as stack:
                    table = stack.enter_context(format.open(files, part, options))
                    if self._needed_its_pixels(table, plan.edition):
                        stack.close()
                        del table
                        table = stack.enter_context(format.open(files, part, options))
                    self._check_shape(table, plan.edition)
                    yield table
                    del table

    def _files(self, part: Part) -> Sequence[File]:
        entries = self._source.entries
        for name, twins in part.twins.items():
            if len({entries[each].file.digest() for each in (name, *twins)}) > 1:
                raise DataError(
                    "These files could each be the same part of the dataset, but they differ: "
                    f"{some([name, *twins])}. Pass only the right ones as source=. To join them, "
                    "number them as in train_1 and train_2."
                )
        return _Files(entries, part.files)

    def _needed_its_pixels(self, table: Table, edition: Edition) -> bool:
        """Finds the layout of flat rows, once. Returns whether that has used the table's blocks."""
        key = edition.format, table.image_shape
        if not table.is_flat or key in self._layouts:
            return False
        if table.may_be_transposed and edition.transposed is None:
            raise DataError(
                f"{table.name} has flat rows, and such files are published in two orders. Pass "
                "transposed=True (--transposed) if MATLAB's reshape made them, column by column, "
                "or transposed=False (--no-transposed) if they go row by row, as NumPy's do."
            )
        size = table.image_shape[0]
        shape = None if edition.fit else self._stated_shape
        if shape and math.prod(shape) != size:
            raise self._misfit(table.name, unflatten.square_shape(size) or (size,))
        if shape and edition.transposed:
            shape = shape[1], shape[0], shape[2]
        is_published = edition.planar and edition.files
        channels = edition.channels or ("first" if is_published else None)
        stated = shape or (unflatten.square_shape(size) if is_published else None)
        layouts = unflatten.layouts(stated, channels) if stated else []
        if len(layouts) == 1:
            self._layouts[key] = layouts[0]
            return False
        is_usually_planar = edition.planar or table.is_usually_planar
        self._layouts[key] = unflatten.evident_layout(
            table.name, size, self._typed_blocks(table, edition), shape, channels, is_usually_planar
        )
        return True

    def _check_shape(self, table: Table, edition: Edition) -> None:
        layout = self._layouts.get((edition.format, table.image_shape))
        height, width, channels = layout.shape if layout else table.image_shape
        shape = (width, height, channels) if edition.transposed else (height, width, channels)
        self.image_shape = self.image_shape or shape
        if shape != self.image_shape and edition.fit:
            raise DataError(
                f"{table.name} holds arrays of shape {shape}, and size= resizes only image files "
                "such as JPEG and PNG. Leave it out, or resize the arrays and pass them to create."
            )
        if shape != self.image_shape:
            raise self._misfit(table.name, shape)

    def _misfit(self, name: str, shape: Shape) -> DataError:
        return DataError(
            f"{name} holds images of shape {shape}, but those of {self._spec.name} have shape "
            f"{self.image_shape}. Check the dataset's name and the source."
        )
