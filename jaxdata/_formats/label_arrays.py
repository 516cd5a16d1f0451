"""Arrays of labels that hold text, or more than one class number a row."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._formats import cells
from jaxdata._formats.arrays import MULTILABEL_FIELD, Array, Table, table_of
from jaxdata._formats.base import Hints
from jaxdata._formats.columns import chosen_column


def labelled_table(images: Array, arrays: Mapping[str, Array], hints: Hints, **facts: Any) -> Table:
    """As `table_of`, where the array `label` may hold text, or several fields."""
    fields = dict(arrays)
    labels = fields.pop("label", None)
    if labels and labels.dtype.kind in "OSU":
        texts = [cells.cell_of(value) for piece in labels.pieces for value in piece.tolist()]
        column = cells.read_column(labels.name, texts, hints.label_type)
        labels = Array.held(labels.name, column.values)
        facts |= column.facts
    return table_of(images, (_fields_in(labels, hints) if labels else {}) | fields, **facts)


def _fields_in(labels: Array, hints: Hints) -> dict[str, Array]:
    """Returns the fields in an array of labels. Without a hint, all of it is `label`."""
    if isinstance(hints.label_column, int) and len(labels.shape) == 2 and labels.shape[1] > 1:
        column = chosen_column(labels.name, (), labels.shape[1], hints.label_column)
        return {"label": Array.held(labels.name, labels.read()[:, column])}
    if not (hints.label_fields or hints.label_flags or hints.label_runs):
        return {"label": labels}
    row = (len(hints.label_fields) or hints.label_flags or 1,)
    if math.prod(labels.shape[1:]) != row[0] or not labels.shape:
        raise DataError(
            f"{labels.name} has shape {labels.shape}, and this dataset's has {row[0]} values a "
            "row. Check the dataset's name and the source."
        )
    values = labels.read().reshape(-1, *row)
    if hints.label_flags:
        fields = {MULTILABEL_FIELD: _flags(labels.name, values)}
    elif hints.label_runs:
        field, count = hints.label_runs
        fields = {"label": values[:, 0], field: _runs(labels.name, values[:, 0], field, count)}
    else:
        fields = {name: values[:, at] for at, name in enumerate(hints.label_fields) if name}
    return {field: Array.held(labels.name, each) for field, each in fields.items()}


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
