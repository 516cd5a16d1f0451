"""`interpret`, which accounts for every column of a table."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from jaxdata._base.errors import DataError, some
from jaxdata._base.questions import Question
from jaxdata._formats.table import Column, Table, is_vector
from jaxdata._roles import doubts, flat, images, label_columns, splits, titles
from jaxdata._roles.hints import NONE, Hints, Known
from jaxdata._roles.label_columns import Labelled


@dataclasses.dataclass(frozen=True)
class Rows:
    """A table's images, and what else it has for each of them.

    Attributes:
        table: Only the columns of one split, if its titles name several.
        image: Image files, [N, H, W, C], or flat rows.
        splits: Each row's, if a column gives them.
        others: The remaining columns with a row for each image.
        unread: The arrays of other lengths.
        shared: The titles of the arrays that belong to no split.
        whole_split: The split that the titles of all these columns name, if any.
    """

    table: Table
    image: Column
    split_column: Column | None
    splits: np.ndarray | None
    others: Sequence[Column]
    unread: Sequence[Column]
    shared: Sequence[str]
    whole_split: str | None
    untitled_label: Column | None
    questions: Sequence[Question]

    @property
    def count(self) -> int:
        if self.image.rows is not None:
            return self.image.rows
        plain = [each for each in self.table.columns if not each.pictures]
        return len(plain[0].values) if plain else sum(1 for _ in (self.image.pictures or list)())


@dataclasses.dataclass(frozen=True)
class Roles:
    """What each column is. While there are questions, this is only the likeliest reading.

    Attributes:
        labels: By the field that each becomes.
        further: The columns that are kept as they are.
    """

    rows: Rows
    labelled: Labelled
    labels: Mapping[str, Column]
    further: Sequence[Column]
    questions: Sequence[Question]

    @property
    def other_labels(self) -> list[Column]:
        return [column for field, column in self.labels.items() if field != "label"]

    @property
    def kept_columns(self) -> list[Column]:
        """The further columns, and the text that the labels and splits were made from."""
        spent = [*self.labelled.used, *filter(None, [self.rows.split_column])]
        texts = [each for each in spent if each.values.dtype == object]
        own = [each for each in texts if titles.is_worth_keeping(each.title)]
        return [each for each in self.further if not titles.is_counter(each.title)] + own

    def not_stored(self, is_of_catalog: bool) -> list[str]:
        """Returns the titles of the arrays that have no row for each image, or no place."""
        further = [each for each in self.further if is_of_catalog and not each.is_field]
        return [*(each.title for each in (*self.rows.unread, *further)), *self.rows.shared]

    @property
    def may_be_planar(self) -> bool:
        """CIFAR and ImageNet both publish flat, planar rows under the key `data`."""
        image = self.rows.image
        return titles.leaf(image.title) == "data" and len(image.row_shape) == 1

    @property
    def may_count_from_one(self) -> bool:
        """Whether files laid out so are published with labels from 0 and with labels from 1."""
        habits = self.rows.table.habits
        if habits.may_be_column_major and titles.leaf(self.rows.image.title) == "data":
            return False  # Every such MATLAB file that is published counts from 0.
        is_like_cifar = self.may_be_planar and self.rows.image.row_shape[0] % 3 == 0
        return "label" in self.labels and (habits.labels_may_start_at_one or is_like_cifar)


def rows_of(table: Table, split: str | None, hints: Hints, known: Known) -> Rows:
    """Finds the images and each row's split. `split` picks one, if the titles name several."""
    in_titles = splits.splits_in_titles(table)
    # A split that no title names is held out of `train` by a column.
    whole_split = None if not in_titles else split if split in (None, *in_titles) else "train"
    table, shared = splits.of_split(table, whole_split)
    found = images.image_column(table, hints)
    untitled_label = None
    if found:
        rest = [each for each in table.columns if each is not found.column]
        image = images.rows_first(table, found.column, rest, known)
    else:
        image, rest, untitled_label = flat.flat_table(table, hints, known)
    if (
        hints.planar
        and known.is_published
        and table.habits.channels == "first"
        and image.row_shape[1:]
    ):
        raise DataError(
            f"{table.name} is not in the published layout, so its labels may count from 0 or from "
            "1. Store it with jaxdata.create(..., label_base=...)."
        )
    channels = hints.channels or _usual_channels(table, found.column if found else image, image)
    image, about_axes = images.with_channels_last(image, channels)
    fitted = {each: images.fitted(each, image.rows, table.habits.rows_may_be_last) for each in rest}
    table = table.with_columns(fitted.get(each) or each for each in table.columns)
    others = [each for each in fitted.values() if each]
    unread = [each for each in rest if not fitted[each]]
    column, about_column = splits.split_column(table, others, hints)
    each_split, about_codes = splits.row_splits(table, column, hints) if column else (None, [])
    twice = set(in_titles) & set(() if each_split is None else each_split) - {"train"}
    if twice and whole_split == "train":
        raise DataError(
            f"{table.name} has arrays for the split {some(twice)}, and its column of splits puts "
            "further rows there. Pass each split's arrays to jaxdata.create."
        )
    questions = [*(found.questions if found else ()), *about_axes, *about_column, *about_codes]
    others = [each for each in others if each is not column]
    return Rows(
        table,
        image,
        column,
        each_split,
        others,
        unread,
        shared,
        whole_split,
        untitled_label,
        questions,
    )


def _usual_channels(table: Table, stored: Column, image: Column) -> str | None:
    has_rows_last = image.row_shape != stored.row_shape and len(stored.row_shape) == 3
    return "last" if has_rows_last else table.habits.channels


def interpret(table: Table, split: str | None, hints: Hints, known: Known) -> Roles:
    rows = rows_of(table, split, hints, known)
    table = rows.table
    labelled = _labelled(rows, hints, known)
    labels = {"label": labelled.label} if labelled.label else {}
    further = [each for each in rows.others if each not in labelled.used]
    if hints.label_column != NONE:
        labels |= _other_labels(further)
    further = [each for each in further if each not in labels.values()]
    questions = [*rows.questions, *labelled.questions]
    if hints.split_column is None and not known.is_published:
        questions += doubts.about_other_arrays(table, rows.unread)
    return Roles(rows, labelled, labels, further, questions)


def _labelled(rows: Rows, hints: Hints, known: Known) -> Labelled:
    _check_label_lengths(
        rows, hints, lambda title: titles.leaf(title) in (*titles.USUAL_LABELS, "y")
    )
    labelled = label_columns.label_column(rows.table, rows.others, hints, known)
    if not labelled.label:
        _check_label_lengths(rows, hints, titles.is_label)
    untitled = None if hints.label_column == NONE else rows.untitled_label
    if untitled and labelled.label and not label_columns.agree(untitled, labelled.label):
        raise DataError(
            f"{rows.table.name} has a column that reads as labels, and {labelled.label.name} has "
            "others. If that column is no label, give it a title such as `id`."
        )
    return Labelled(untitled) if untitled and not labelled.label else labelled


def _check_label_lengths(rows: Rows, hints: Hints, is_label: Callable[[str], bool]) -> None:
    """Raises if an array that is meant as the labels has none for each image."""
    wanted = hints.label_column
    for column in rows.unread:
        is_chosen = isinstance(wanted, str) and titles.titled([column], wanted)
        if is_chosen or (not isinstance(wanted, str) and is_label(column.title)):
            count = column.values.size if is_vector(column.values.shape) else len(column.values)
            raise DataError(
                f"{rows.image.name} holds {rows.image.rows:,} images but {column.name} holds "
                f"{count:,} labels. Use files that belong together."
            )
    for column in rows.others:
        if titles.plain(column.title) == "label" and len(column.row_shape) > 1 and wanted is None:
            raise DataError(
                f"{column.name} has shape {column.shape}, not one label per image. Check that it "
                "is the labels. To keep it as a further array, pass label_column='none'."
            )


def _other_labels(further: Sequence[Column]) -> dict[str, Column]:
    """Returns the further columns that hold classes, by the fields that they become."""
    found = {}
    for column in (each for each in further if not each.row_shape and not each.pictures):
        title = titles.leaf(column.title)
        if title in titles.COARSE_LABELS and not column.is_field:
            found["coarse_label"] = column
        elif column.class_names and title.isidentifier() and _holds_its_classes(column):
            found[column.title if column.title.isidentifier() else title] = column
    return {field: each for field, each in found.items() if field not in titles.RESERVED}


def _holds_its_classes(column: Column) -> bool:
    numbers = column.values
    is_plain = numbers.ndim == 1 and numbers.dtype.kind in "iu"
    return is_plain and bool(np.isin(numbers, range(len(column.class_names))).all())
