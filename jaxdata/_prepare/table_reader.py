"""From the tables of one dataset, wherever they come from, to blocks of the rows to store."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from jaxdata._base.errors import DataError, some
from jaxdata._base.questions import Question, choices, gathering, refuse_if_open
from jaxdata._catalog.spec import DatasetSpec, Edition
from jaxdata._formats.arrays import MULTILABEL_FIELD, Block, Shape
from jaxdata._formats.table import Table
from jaxdata._pictures.decoders import Decoders
from jaxdata._pictures.pictures import Picture
from jaxdata._pictures.report import Report
from jaxdata._prepare.further import Cursor, further_entries
from jaxdata._prepare.image_reader import ImageReader
from jaxdata._prepare.labelling import Labelling
from jaxdata._prepare.numbering import CatalogNumbering, Numbering
from jaxdata._roles.doubts import SplitDoubts
from jaxdata._roles.hints import Known
from jaxdata._roles.labels import Labels, fields_in, read_labels
from jaxdata._roles.roles import Roles, Rows, interpret, rows_of


class Portion(NamedTuple):
    """The rows that one table gives to one split."""

    table: Table
    edition: Edition
    split: str
    inner: str | None = None  # Which of the table's own splits they are, if it has several.


@dataclasses.dataclass(frozen=True)
class Opened:
    """A portion about which nothing is open.

    Attributes:
        kept: The numbers of its rows in the table, or None for all.
        labels: As they are stored, by field.
    """

    roles: Roles
    kept: np.ndarray | None
    labels: Block

    @property
    def count(self) -> int:
        return self.roles.rows.count if self.kept is None else len(self.kept)


class TableReader:
    """Reads the tables of one dataset, so that they agree on the images and on the labels.

    Attributes:
        used: The arguments that have had an effect.
    """

    def __init__(self, spec: DatasetSpec, numbering: Numbering | None = None) -> None:
        self.report = Report()
        self.labelling = Labelling(spec, numbering or CatalogNumbering(spec.taxonomy))
        self.images = ImageReader(spec, self.report)
        self.used: set[str] = set()
        self._spec = spec
        self._has_label_zero = False
        self._has_held_out_split = False  # Among those that have been examined.

    def raw_shape(self, edition: Edition) -> Shape | None:
        """Of pixels that have no header. A size that images are resized to says nothing of them."""
        return None if edition.fit else self.images.stated_shape

    def _known(self, portion: Portion) -> Known:
        split = self._spec.splits.get(portion.split)
        numbering = self.labelling.numbering
        return Known(
            self.raw_shape(portion.edition),
            {*numbering.stated, *numbering.renames},
            needs_label=bool(self._spec.classes and split and split.labelled),
            may_lack_label=portion.split != "train",
            is_published=bool(portion.edition.files),
        )

    def rows_of(self, portion: Portion) -> Rows:
        return rows_of(portion.table, portion.inner, portion.edition, self._known(portion))

    def roles_of(self, portion: Portion) -> Roles:
        return interpret(portion.table, portion.inner, portion.edition, self._known(portion))

    def show_to(self, doubts: SplitDoubts, portion: Portion) -> None:
        """Shows the further columns, unless a column or another split holds rows out already."""
        if self._has_held_out_split:
            return
        roles = self.roles_of(portion)
        if roles.rows.split_column is None:
            is_labelled = not roles.labelled.questions
            further = roles.further if is_labelled else roles.rows.others
            label = roles.labelled.label if is_labelled else None
            doubts.see(roles.rows.table, [*further, *roles.other_labels], label)

    def unlisted_classes(self, portion: Portion) -> tuple[str, ...]:
        """Returns the classes that a table's labels name, unless it lists its classes."""
        roles = self.roles_of(portion)
        labels = (
            None
            if roles.questions
            else self._labels(roles, _kept(roles.rows, portion), portion).get("label")
        )
        return labels.class_names if labels and not labels.are_listed else ()

    def open(self, portion: Portion) -> Opened:
        """Raises with all that the table leaves open."""
        roles = self.roles_of(portion)
        kept = _kept(roles.rows, portion)
        questions = list(roles.questions)
        labels: Mapping[str, Labels] = {}
        with gathering(questions):
            labels = self._labels(roles, kept, portion)
            questions += self._about_base(roles, labels.get("label"), portion.edition)
        with gathering(questions):
            self.images.prepare(roles, portion.edition)
        refuse_if_open(questions)
        self.used |= _arguments_used(roles, labels.get("label"), portion.edition)
        fields = self.labelling.fields(labels, portion.split, portion.edition)
        opened = Opened(roles, kept, fields)
        is_labelled = not fields.keys().isdisjoint(("label", MULTILABEL_FIELD))
        if self._known(portion).needs_label and not is_labelled and opened.count:
            raise DataError(
                f"{portion.table.name} has no labels, which {self._spec.name} needs. Use a "
                "labelled copy, or store the images with jaxdata.create. A split that you register "
                "can say labelled=False."
            )
        return opened

    def examine(self, portion: Portion, decodes: bool = True) -> None:
        """Raises with all that the table and its first images leave open."""
        self._has_held_out_split |= portion.split != "train"
        questions: list[Question] = []
        with gathering(questions):
            self.open(portion)
        roles = self.roles_of(portion)
        if decodes and not roles.rows.questions:
            with gathering(questions):
                self.images.try_first(roles, portion.edition)
        refuse_if_open(questions)

    def _labels(self, roles: Roles, kept: np.ndarray | None, portion: Portion) -> dict[str, Labels]:
        table = roles.rows.table
        found: dict[str, Labels] = {}
        for field, column in roles.labels.items():
            hints = portion.edition if field == "label" else Edition("images", label_type="class")
            labels = read_labels(table, column, kept, hints, self._known(portion))
            if labels:
                found |= fields_in(labels, hints) if field == "label" else {field: labels}
        return found

    def _about_base(self, roles: Roles, labels: Labels | None, edition: Edition) -> list[Question]:
        if labels is None or not _are_bare_numbers(labels) or edition.label_type == "float":
            return []
        self._has_label_zero |= bool((labels.values == 0).any())
        is_settled = edition.label_base is not None or self.labelling.numbering.renames
        if is_settled or self._has_label_zero or not roles.may_count_from_one:
            return []
        text = (
            f"{roles.rows.table.name} does not show whether its labels count from 0, as CIFAR's "
            "do, or from 1, as ImageNet's, SVHN's and Torch's do. Pass label_base=0 or "
            "label_base=1 (--label_base), or restore the file's published name."
        )
        return [Question(text, choices("label_base", 1, 0))]

    def blocks(self, portion: Portion, decoders: Decoders) -> Iterator[Block]:
        """Yields upright images with labels from 0, and the further columns."""
        opened = self.open(portion)
        roles = opened.roles
        self.report.broken += portion.table.missing
        is_of_catalog = bool(self._spec.splits)
        for title in () if portion.edition.files else roles.not_stored(is_of_catalog):
            self.report.note("Not stored", title)
        cursors = {field: Cursor([each]) for field, each in opened.labels.items()}
        cursors |= further_entries(roles, opened.kept, opened.labels, is_of_catalog)
        for rows, images in self.images.pieces(roles, opened.kept, portion.edition, decoders):
            yield {"image": images} | {key: cursor.take(rows) for key, cursor in cursors.items()}
        for cursor in cursors.values():
            cursor.finish()


def _kept(rows: Rows, portion: Portion) -> np.ndarray | None:
    if rows.splits is None:
        return None
    if portion.inner is not None:
        is_own = rows.splits == portion.inner
        return np.flatnonzero(is_own) if rows.whole_split in (None, "train") else None
    held_out = sorted(set(rows.splits) - {"train"})
    if portion.split == "train" and held_out and not rows.questions:
        raise DataError(
            f"{portion.table.name} has rows of {some(held_out)} by its column of splits, and is "
            "named for `train`. Give it a name without that word."
        )
    return None


def _are_bare_numbers(labels: Labels) -> bool:
    values = labels.values
    is_whole = values.dtype.kind != "f" or (values == np.floor(values)).all()
    return values.ndim == 1 and bool(is_whole) and not labels.class_names


def _arguments_used(roles: Roles, labels: Labels | None, edition: Edition) -> set[str]:
    image = roles.rows.image
    has_effect = {
        "image_column": edition.image_key,
        "label_column": labels and edition.label_column is not None,
        "label_type": labels,
        "label_base": labels and (_are_bare_numbers(labels) or not edition.label_base),
        "split_column": roles.rows.split_column,
        "split_names": roles.rows.split_column,
        "shape": True,  # Images of another shape are refused.
        "channels": edition.channels and (not image.pictures or _has_own_axes(image.pictures())),
        **dict.fromkeys(("size", "upright", "background", "max_value", "nodata"), image.pictures),
    }
    return {name for name, effect in has_effect.items() if effect}


def _has_own_axes(pictures: Iterable[Picture]) -> bool:
    """Returns whether the first images are arrays or TIFFs, whose channels may lie anywhere."""
    return any(picture.has_own_axes() for picture in itertools.islice(pictures, 8))
