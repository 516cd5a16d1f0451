"""Parquet, as Hugging Face lays images out or as a flat table. It needs pyarrow."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from jaxdata._errors import DataError
from jaxdata._readers import images
from jaxdata._readers.arrays import Block, Shape, Table, block_rows
from jaxdata._readers.files import File, damaged, warn_unread
from jaxdata._readers.flat import LABEL, ROW_NUMBER, Columns

_LABELS = {
    "label": "label",
    "labels": "label",
    "fine_label": "label",
    "coarse_label": "coarse_label",
}


@contextlib.contextmanager
def open_parquet(file: File, image_shape: Shape | None) -> Iterator[Table]:
    """Encoded images are decoded to `image_shape`, or without one to the shape that they have."""
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise DataError(
            f"{file.name} is a parquet file, which needs pyarrow: {error}. It comes with "
            "jaxdata's `parquet` extra."
        ) from error
    with file.open(seekable=True) as stream:
        try:
            parquet = pyarrow.parquet.ParquetFile(stream)
            titles = parquet.schema_arrow.names
            column = next((title for title in titles if title.lower() in ("image", "img")), None)
            if column is None:
                yield _flat(file.name, parquet)
            else:
                yield _encoded(file.name, parquet, column, image_shape)
        except (pyarrow.ArrowException, OSError, UnicodeError) as error:
            raise damaged(file.name, f"is cut short or is not parquet ({error})") from error


def _numbers(name: str, title: str, column: Any) -> np.ndarray:
    values: np.ndarray = column.to_numpy(zero_copy_only=False)
    if column.null_count or values.dtype.kind not in "biuf":
        raise DataError(
            f"{name} has text or gaps in its column {title!r} of {column.type}. Store numbers."
        )
    return values


def _flat(name: str, parquet: Any) -> Table:
    titles = parquet.schema_arrow.names
    columns = Columns.of(name, len(titles), titles)
    blocks = columns.blocks(
        np.stack([_numbers(name, *each) for each in zip(titles, batch.columns, strict=True)]).T
        for batch in parquet.iter_batches(4096)
    )
    return Table(name, parquet.metadata.num_rows, (columns.side, columns.side, 1), blocks)


def _label_columns(schema: Any) -> dict[str, str]:
    """The field of each column of labels. Other titles than the usual count only for integers."""
    usual, others = {}, {}
    for column in reversed(list(schema)):
        title = column.name.lower()
        if column.name in _LABELS:
            usual[_LABELS[title]] = column.name
        elif (title in _LABELS or re.fullmatch(LABEL, title)) and str(column.type).startswith(
            ("int", "uint")
        ):
            others[_LABELS.get(title, "label")] = column.name
    return {title: field for field, title in (others | usual).items()}


def _encoded(name: str, parquet: Any, column: str, image_shape: Shape | None) -> Table:
    labels = _label_columns(parquet.schema_arrow)
    if not image_shape:
        others = (title for title in parquet.schema_arrow.names if title not in (column, *labels))
        warn_unread(name, [title for title in others if not ROW_NUMBER.fullmatch(title.lower())])

    def encoded(batch: Any) -> Iterator[tuple[str, bytes]]:
        for value in batch[column].to_pylist():
            data = value.get("bytes") if isinstance(value, dict) else value
            if not isinstance(data, bytes):
                raise DataError(
                    f"{name} holds paths or gaps in its column {column!r}, not image bytes. "
                    "Export it with the images embedded."
                )
            yield f"An image in {name}", data

    shape = image_shape or images.common_shape(
        each for batch in parquet.iter_batches(256, columns=[column]) for each in encoded(batch)
    )

    def blocks() -> Iterator[Block]:
        for batch in parquet.iter_batches(
            block_rows(int(np.prod(shape))), columns=[column, *labels]
        ):
            image = np.stack([images.decode(*each, shape) for each in encoded(batch)])
            yield {"image": image} | {f: _numbers(name, t, batch[t]) for t, f in labels.items()}

    names = {field: _class_names(parquet, title) for title, field in labels.items()}
    return Table(name, parquet.metadata.num_rows, shape, blocks(), names)


def _class_names(parquet: Any, column: str) -> tuple[str, ...]:
    try:
        features = json.loads(parquet.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return tuple(map(str, features[column]["names"]))
    except (KeyError, TypeError, ValueError):  # The names are optional.
        return ()
