"""Parquet, as Hugging Face lays images out or as a flat table. It needs pyarrow."""

import contextlib
import functools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxdata._errors import DataError
from jaxdata._files.file import File, damaged
from jaxdata._formats import pictures
from jaxdata._formats.arrays import Block, Table, block_rows
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.columns import LABEL, ROW_NUMBER, WHOLE_NUMBER, chosen_column
from jaxdata._formats.flat import Columns

_LABELS = {
    "label": "label",
    "labels": "label",
    "fine_label": "label",
    "coarse_label": "coarse_label",
}


class Parquet(Format):
    name = "parquet"
    magic = rb"PAR1"
    suffix = r" parquet$"

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        name = files[0].name
        try:
            import pyarrow.parquet
        except ImportError as error:
            raise DataError(
                f"{name} is a parquet file, which needs pyarrow: {error}. It comes with jaxdata's "
                "`parquet` extra."
            ) from error
        wanted = [options.hints.image_key.lower()] if options.hints.image_key else ("image", "img")
        with files[0].open(seekable=True) as stream:
            try:
                parquet = pyarrow.parquet.ParquetFile(stream)
                if titles := [t for t in parquet.schema_arrow.names if t.lower() in wanted]:
                    yield _encoded(name, parquet, titles[0], options)
                else:
                    yield _flat(name, parquet, options)
            except (pyarrow.ArrowException, OSError, UnicodeError) as error:
                raise damaged(name, f"is cut short or is not parquet ({error})") from error


def _as_numbers(column: Any) -> np.ndarray | None:
    """None if it has gaps, or text other than whole numbers."""
    values: np.ndarray = column.to_numpy(zero_copy_only=False)
    if column.null_count or values.dtype.kind in "biuf":
        return None if column.null_count else values
    matches = [WHOLE_NUMBER.fullmatch(str(value).strip()) for value in values]
    return np.array([int(match[1]) for match in matches if match], int) if all(matches) else None


def _numbers(name: str, title: str, column: Any) -> np.ndarray:
    if (values := _as_numbers(column)) is None:
        raise DataError(
            f"{name} has text or gaps in its column {title!r} of {column.type}. Store numbers."
        )
    return values


def _flat(name: str, parquet: Any, options: Options) -> Table:
    titles = parquet.schema_arrow.names
    columns = Columns.of(name, len(titles), titles, options.hints)
    parts = (
        np.stack([_numbers(name, titles[at], batch[at]) for at in columns.used]).T
        for batch in parquet.iter_batches(4096)
    )
    return columns.table(parquet.metadata.num_rows, parts)


def _label_titles(name: str, schema: Any, chosen: str | int | None) -> dict[str, str]:
    """By field. Other titles than the usual count only for integers."""
    usual, others = {}, {}
    for column in reversed(list(schema)):
        title, whole = column.name.lower(), str(column.type).startswith(("int", "uint"))
        if column.name in _LABELS:
            usual[_LABELS[title]] = column.name
        elif whole and (title in _LABELS or LABEL.fullmatch(title)):
            others[_LABELS.get(title, "label")] = column.name
    if chosen is not None and len(schema) > 1:
        usual["label"] = schema.names[chosen_column(name, schema.names, len(schema), chosen)]
    return others | usual


def _labels(name: str, parquet: Any, title: str) -> tuple[np.ndarray, tuple[str, ...]]:
    """A column's labels, and its classes' names if the file has them."""
    column = parquet.read([title])[title].combine_chunks()
    if _as_numbers(column) is None and all(isinstance(each, str) for each in column.to_pylist()):
        names, labels = np.unique(np.array(column.to_pylist(), object), return_inverse=True)
        return labels, tuple(names)
    try:
        features = json.loads(parquet.schema_arrow.metadata[b"huggingface"])["info"]["features"]
        return _numbers(name, title, column), tuple(map(str, features[title]["names"]))
    except (KeyError, TypeError, ValueError):  # The names are optional.
        return _numbers(name, title, column), ()


def _encoded(name: str, parquet: Any, column: str, options: Options) -> Table:
    titles = _label_titles(name, parquet.schema_arrow, options.hints.label_column)
    labels = {field: _labels(name, parquet, title) for field, title in titles.items()}

    def batches(size: int) -> Iterator[tuple[int, list[pictures.Encoded]]]:
        start = 0
        for batch in parquet.iter_batches(size, columns=[column]):
            values = [v.get("bytes") if isinstance(v, dict) else v for v in batch[0].to_pylist()]
            if not all(isinstance(data, bytes) for data in values):
                raise DataError(
                    f"{name} holds paths or gaps in its column {column!r}, not image bytes. "
                    "Export it with the images embedded."
                )
            rows = enumerate(values, start)
            yield start, [(f"Row {n} of {name}", functools.partial(bytes, v)) for n, v in rows]
            start += len(values)

    shape = options.image_shape or pictures.common_shape(
        each for _, images in batches(256) for each in images
    )

    def blocks() -> Iterator[Block]:
        for start, images in batches(block_rows(math.prod(shape))):
            own = {field: each[start : start + len(images)] for field, (each, _) in labels.items()}
            yield pictures.decode_block(images, own, shape, options.report)

    others = (t for t in parquet.schema_arrow.names if t not in (column, *titles.values()))
    return Table(
        name,
        parquet.metadata.num_rows,
        shape,
        blocks(),
        {field: names for field, (_, names) in labels.items() if names},
        unread=tuple(title for title in others if not ROW_NUMBER.fullmatch(title.lower())),
    )
