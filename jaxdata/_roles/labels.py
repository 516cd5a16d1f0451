"""From the label's column to classes, several classes or quantities, as the table has them."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._base.questions import Question, asking
from jaxdata._formats.arrays import MULTILABEL_FIELD
from jaxdata._formats.table import Column, Table
from jaxdata._roles import cells
from jaxdata._roles.hints import Hints, Known


@dataclasses.dataclass(frozen=True)
class Labels:
    """One field's values, for the rows that are read.

    Attributes:
        name: For messages.
        values: Numbers, a 0 or 1 for each class, or quantities.
        label_type: "class", "multi" or "float". None leaves it to the values.
        are_listed: The source lists `class_names`, as opposed to only using them.
    """

    name: str
    values: np.ndarray
    class_names: tuple[str, ...] = ()
    label_type: str | None = None
    are_listed: bool = False


def read_labels(
    table: Table, column: Column, kept: np.ndarray | None, hints: Hints, known: Known
) -> Labels | None:
    """Returns the labels of the rows numbered in `kept`, or None if they are withheld."""
    own = column.values if kept is None else column.values[kept]
    rows = range(len(own)) if kept is None else kept.tolist()
    if _are_withheld(own):
        return None
    is_numbered = bool(column.class_names) and not column.label_type
    if own.dtype == object or (own.ndim == 2 and (is_numbered or _are_lists(own, hints))):
        return _of_cells(table, column, rows, hints, known)
    gaps = np.flatnonzero(own != own)  # Only NaN differs from itself.
    if gaps.size and own.ndim == 1:
        raise asking(_about_gap(table, column, rows[gaps[0]], len(gaps)))
    own = own.reshape(-1) if own.shape[1:] == (1,) else own
    return Labels(column.name, own, column.class_names, column.label_type, column.lists_classes)


def _are_withheld(labels: np.ndarray) -> bool:
    """A held-out split may have −1 or nothing for every label."""
    if labels.dtype == object:
        return all(label is None or label in (-1, "-1") for label in labels)
    return bool(((labels == -1) | (labels != labels)).all())


def _are_lists(labels: np.ndarray, hints: Hints) -> bool:
    return hints.label_type == "multi" and not np.isin(labels, (0, 1)).all()


def _of_cells(
    table: Table, column: Column, rows: Sequence[int], hints: Hints, known: Known
) -> Labels:
    """The whole column decides the type, so that its splits agree."""
    every_cell = cells.cells_of(column.values)
    own = [every_cell[row] for row in rows]
    filled = [row for row, cell in enumerate(every_cell) if cell not in ("", "-1")]
    is_listed = bool(column.class_names) and column.lists_classes
    has_lists = any(isinstance(cell, tuple) for cell in own)
    label_type = "multi" if is_listed and has_lists else hints.label_type
    label_type = cells.label_type_of(
        [every_cell[row] for row in filled],
        lambda at: table.row_name(filled[at]),
        label_type,
        known.class_names,
    )
    if "" in own and label_type != "multi":
        raise asking(_about_gap(table, column, rows[own.index("")], own.count("")))
    named = every_cell if label_type == "multi" else own
    names = column.class_names or cells.class_names_in(column.name, named, label_type)
    encoded = cells.encode(column.name, own, label_type, names)
    return Labels(column.name, encoded, names, label_type, is_listed)


def _about_gap(table: Table, column: Column, row: int, count: int) -> Question:
    where = f"its column {column.title!r}" if column.title else "its labels"
    return Question(
        f"{table.row_name(row)} has no label: {count:,} values in {where} are null or empty. Label "
        "or remove those rows."
    )


def fields_in(labels: Labels, hints: Hints) -> dict[str, Labels]:
    """Returns the fields in a catalog edition's labels. Without a hint, all of it is `label`."""
    if not (hints.label_fields or hints.label_flags or hints.label_runs):
        return {"label": labels}
    name = labels.name
    width = len(hints.label_fields) or hints.label_flags or 1
    if math.prod(labels.values.shape[1:]) != width:
        raise DataError(
            f"{name} has shape {labels.values.shape}, and this dataset's has {width} values a "
            "row. Check the dataset's name and the source."
        )
    values = labels.values.reshape(-1, width)
    if hints.label_flags:
        fields = {MULTILABEL_FIELD: _flags(name, values)}
    elif hints.label_runs:
        field, count = hints.label_runs
        fields = {"label": values[:, 0], field: _runs(name, values[:, 0], field, count)}
    else:
        fields = {field: values[:, at] for at, field in enumerate(hints.label_fields) if field}
    return {field: Labels(name, each) for field, each in fields.items()}


def _flags(name: str, values: np.ndarray) -> np.ndarray:
    wrong = values[(values != 0) & (values != 1)]
    if wrong.size:
        raise DataError(f"{name} holds {wrong[0]}, and each label is 0 or 1. Replace the file.")
    return values


def _runs(name: str, labels: np.ndarray, field: str, count: int) -> np.ndarray:
    """Returns the number of each row's run, from 1."""
    length = len(labels) // count
    if not np.array_equal(labels, np.tile(labels[:length], count)):
        raise DataError(
            f"{name} is not the same labels {count} times over, so each row's {field} is unknown. "
            "Use the published files, or store these with jaxdata.create."
        )
    return np.repeat(np.arange(1, count + 1), length)
