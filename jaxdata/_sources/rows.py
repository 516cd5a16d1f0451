"""Turns a split's files into checked blocks of the rows that are stored."""

from collections.abc import Iterator, Mapping

import numpy as np

from jaxdata._errors import DataError
from jaxdata._readers import limits
from jaxdata._readers.arrays import Block, Shape, Table
from jaxdata._sources.catalog import CATALOG
from jaxdata._sources.numbering import Numbering
from jaxdata._sources.select import Found
from jaxdata._sources.spec import DatasetSpec


class Rows:
    """Iterates over blocks with labels counted from 0, as `numbering` or the catalog has them."""

    def __init__(self, found: Found, numbering: Numbering | None = None) -> None:
        self.found, spec = found, found.spec
        self._numbering = numbering or Numbering(spec.classes().names if spec else None)
        self._image_shape: Shape | None = spec.image_shape if spec else None

    def __iter__(self) -> Iterator[Block]:
        for opening in self.found.tables():
            with opening as table:
                self._check_shape(table)
                renumbered = self._numbering.labels(table.name, table.class_names)
                yield from (self._checked(block, table.name, renumbered) for block in table.blocks)
            del table  # Or two whole pickles would be in memory at once.

    def count(self) -> int:
        """The number of rows, from headers where the format has them."""
        total = 0
        for opening in self.found.tables():
            with opening as table:
                self._check_shape(table)
                total += table.rows or sum(len(block["image"]) for block in table.blocks)
            del table
        return total

    def _check_shape(self, table: Table) -> None:
        spec = self.found.spec
        self._image_shape = self._image_shape or table.image_shape
        if table.image_shape != self._image_shape:
            raise DataError(
                f"{table.name} holds images of shape {table.image_shape}, but those of "
                f"{spec.name if spec else 'the files before it'} have shape {self._image_shape}. "
                "Check the dataset's name and the source."
            )

    def _checked(self, block: Block, name: str, renumbered: Mapping[str, list[int]]) -> Block:
        spec, first = self.found.spec, self.found.edition.first_label
        classes = spec.classes() if spec else None
        if spec and "label" not in block:
            raise DataError(
                f"{name} has no labels, which {spec.name} needs. Use a labelled copy, or store "
                "the images under a name of your own with jaxdata.create."
            )
        result = {"image": block["image"]}
        for field in (field for field in block if field != "image"):
            if classes is None or field in classes.names:
                count = len(classes.names[field]) if classes else limits.CLASSES
                values, holds = block[field], f"{name} holds the {field}"
                if labels := renumbered.get(field):
                    values = np.take(labels, _labels(values, first, len(labels), holds)) + first
                result[field] = _labels(values, first, count, holds)
        for field, table in classes.derived.items() if classes else ():
            result.setdefault(field, table[result["label"]])
        return result


def _labels(values: np.ndarray, first: int, count: int, holds: str) -> np.ndarray:
    wide = values.astype(np.float64)
    wrong = values[~((wide >= first) & (wide < first + count) & (wide == np.floor(wide)))]
    if wrong.size:
        raise DataError(
            f"{holds} {wrong[0]}, which is out of range: this edition's are whole numbers from "
            f"{first} to {first + count - 1}. Check the dataset's name, or replace the file."
        )
    return (wide - first).astype(np.int32)


def lookalike(spec: DatasetSpec, labels: np.ndarray) -> str | None:
    """The catalog dataset, perhaps `spec` itself, with a split that starts with these labels."""
    start = "".join(map(str, labels[:10]))
    for other in CATALOG.values():
        known = [split.first_labels for split in other.splits.values()]
        if start in known and other.image_shape == spec.image_shape:
            return spec.name if other.name == spec.part_of else other.name
    return None
