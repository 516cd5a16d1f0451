"""What parquet and Arrow files share: columns, laid out as Hugging Face's or as a flat table."""

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdata._base.errors import WRONG_JSON, DataError, needing_extra
from jaxdata._files.file import File, damaged
from jaxdata._files.scan import Entry
from jaxdata._formats import cells, columns, pictures
from jaxdata._formats.arrays import Array, Table, table_of
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.channels import as_images
from jaxdata._formats.flat import Columns
from jaxdata._formats.pictures import Encoded

_USUAL_IMAGE_TITLES = ("image", "img", "pixels")
_MIN_PIXELS = 9  # A shorter list of numbers is a box or a few labels.


class ArrowFile(NamedTuple):
    """The values are pyarrow's."""

    name: str
    schema: Any
    rows: int
    column: Callable[[str], Any]  # All of a small one.
    batches: Callable[[int, Sequence[str] | None], Iterator[Any]]  # By rows and columns.

    def first_row(self) -> dict[str, Any]:
        batch = next((each for each in self.batches(1, None) if len(each)), None)
        return dict.fromkeys(self.schema.names) if batch is None else batch.to_pylist()[0]


@contextlib.contextmanager
def using_pyarrow(name: str, kind: str) -> Iterator[Any]:
    """Gives the package, and turns its faults into a `DataError`."""
    with needing_extra("parquet", name):
        import pyarrow.parquet
    try:
        yield pyarrow
    except (pyarrow.ArrowException, OSError, UnicodeError) as error:
        raise damaged(name, f"is cut short or is not {kind} ({error})") from error


class Columnar(Format):
    """A format that pyarrow reads."""

    has_split_column = True

    def open_file(self, file: File) -> contextlib.AbstractContextManager[ArrowFile]:
        raise NotImplementedError

    def splits_in(self, entry: Entry) -> tuple[str, ...]:
        with self.open_file(entry.file) as file:
            return tuple(dict.fromkeys(_row_splits(file)[1]))

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        with self.open_file(files[0]) as file:
            split_title, splits = _row_splits(file)
            if part.split and splits:
                file = _only(file, np.array(splits) == part.split)
            titles = [title for title in file.schema.names if title != split_title]
            image = _image_title(file, titles, options)
            yield _with_images(file, image, titles, options) if image else _flat(file, options)


def _row_splits(file: ArrowFile) -> tuple[str | None, list[str]]:
    """Returns the title of the column that gives each row's split, and those splits."""
    for field in file.schema:
        is_text = "string" in str(field.type) and not field.type.num_fields
        if not (is_text or columns.is_split_column(field.name, ())):
            continue
        values = file.column(field.name).to_pylist()
        names = _listed_names(file, field.name)
        if names:
            values = [dict(enumerate(names)).get(value) for value in values]
        if columns.is_split_column(field.name, values):
            named = {
                each: columns.split_of_cell(file.name, field.name, each) for each in set(values)
            }
            return field.name, [named[value] for value in values]
    return None, []


def _only(file: ArrowFile, is_kept: np.ndarray) -> ArrowFile:
    """Returns the file with only some of its rows."""

    def batches(size: int, titles: Sequence[str] | None) -> Iterator[Any]:
        start = 0
        for batch in file.batches(size, titles):
            yield batch.filter(is_kept[start : start + len(batch)])
            start += len(batch)

    def column(title: str) -> Any:
        return file.column(title).filter(is_kept)

    return file._replace(rows=int(is_kept.sum()), column=column, batches=batches)


def _is_encoded(field: Any) -> bool:
    return "binary" in str(field.type) and not str(field.type).startswith(("list", "large_list"))


def _image_title(file: ArrowFile, titles: Sequence[str], options: Options) -> str | None:
    """Returns the column of image files or pixel arrays. A flat table has none."""
    chosen = options.hints.image_key
    if chosen:
        return titles[columns.chosen_column(file.name, titles, len(titles), chosen)]
    for usual in _USUAL_IMAGE_TITLES:
        for title in titles:
            if title.lower() == usual:
                return title
    found = [title for title in titles if _is_encoded(file.schema.field(title))]
    if not found:
        row = file.first_row()
        lists = [t for t in titles if isinstance(row[t], list) and not columns.LABEL.match(t)]
        found = [
            t for t in lists if len(row[t]) >= _MIN_PIXELS or isinstance([*row[t], 0][0], list)
        ]
    if len(found) > 1:
        raise columns.which_image(file.name, found)
    return found[0] if found else None


def _numbers(name: str, title: str, column: Any) -> np.ndarray:
    values: np.ndarray = column.to_numpy(zero_copy_only=False)
    if not column.null_count and values.dtype.kind in "biuf":
        return values
    matches = [columns.WHOLE_NUMBER.fullmatch(str(value).strip()) for value in values]
    if not all(matches):
        raise DataError(
            f"{name} has text or gaps in its column {title!r} of {column.type}. Store numbers."
        )
    return np.array([int(match[1]) for match in matches if match], int)


def _flat(file: ArrowFile, options: Options) -> Table:
    titles = file.schema.names
    layout = Columns.of(file.name, titles, list(file.first_row().values()), options)
    parts = (
        np.stack([_numbers(file.name, titles[at], batch[at]) for at in layout.used]).T
        for batch in file.batches(4096, None)
    )
    return layout.table(file.rows, parts)


def _listed_names(file: ArrowFile, title: str) -> tuple[str, ...]:
    """Returns the names of a Hugging Face `ClassLabel`, or of a list of those."""
    try:
        feature = json.loads(file.schema.metadata[b"huggingface"])["info"]["features"][title]
        feature = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
        return tuple(map(str, feature["names"]))
    except WRONG_JSON:  # The names are optional.
        return ()


def _labels(file: ArrowFile, title: str, label_type: str | None) -> cells.Column | None:
    """Returns a column's labels, or None if all are null, as a test split's may be."""
    column = file.column(title)
    if column.null_count == len(column):
        return None
    values = column.to_pylist()
    if column.null_count:
        raise DataError(
            f"Row {values.index(None)} of {file.name} has no label: {column.null_count:,} values "
            f"in its column {title!r} are null. Label or remove those rows."
        )
    names = _listed_names(file, title)
    if isinstance(values[0], int | float):
        return cells.Column(np.array(values), names)
    if isinstance(values[0], list) and not names and len({len(each) for each in values}) == 1:
        matrix = np.array(values)
        if matrix.dtype.kind in "bf" or np.isin(matrix, (0, 1)).all():  # Not lists of classes.
            return cells.Column(matrix[:, 0] if matrix.shape[1:] == (1,) else matrix)
    own = [cells.cell_of(value) for value in values]
    if names and isinstance(values[0], list):
        return cells.Column(cells.encode(file.name, own, "multi", names), names, "multi")
    return cells.read_column(file.name, own, label_type)


def _with_images(file: ArrowFile, image: str, titles: Sequence[str], options: Options) -> Table:
    hints = options.hints
    chosen = hints.label_column
    others = [title for title in titles if title != image]
    if isinstance(chosen, int) and others:
        names = file.schema.names
        chosen = names[columns.chosen_column(file.name, names, len(names), chosen)]
    label_titles = columns.label_titles(file.name, others, chosen)
    unread = [title for title in others if title not in label_titles.values()]
    candidates = [title for title in unread if columns.could_be_label(title)]
    if "label" not in label_titles and chosen is None:
        classes = [title for title in candidates if _listed_names(file, title)]
        if len(classes) == 1:  # Hugging Face's own mark for a label.
            label_titles["label"] = classes[0]
            unread.remove(classes[0])
        elif candidates:
            raise columns.which_label(file.name, candidates)
    found = {field: _labels(file, title, hints.label_type) for field, title in label_titles.items()}
    labels = {field: column for field, column in found.items() if column}
    facts: dict[str, Any] = {
        "class_names": {
            field: each.class_names for field, each in labels.items() if each.class_names
        },
        "unread": tuple(t for t in unread if not columns.ROW_NUMBER.fullmatch(t.lower())),
        "label_type": labels["label"].label_type if "label" in labels else None,
        "lists_classes": bool(_listed_names(file, label_titles.get("label", ""))),
    }
    image_type = file.schema.field(image).type
    if "list" in str(getattr(image_type, "storage_type", image_type)):
        arrays = {field: Array.held(file.name, each.values) for field, each in labels.items()}
        return table_of(as_images(_pixel_array(file, image), hints.channels), arrays, **facts)

    def images() -> Iterator[Encoded]:
        values = (value for batch in file.batches(64, [image]) for value in batch[0].to_pylist())
        for row, value in enumerate(values):
            fields = {field: each.values[row] for field, each in labels.items()}
            yield _encoded(f"Row {row} of {file.name}", value, fields)

    shape = pictures.shape_of(images(), options)
    return Table(file.name, file.rows, shape, pictures.blocks(images(), shape, options), **facts)


def _encoded(name: str, value: Any, fields: dict[str, Any]) -> Encoded:
    data = value.get("bytes") if isinstance(value, dict) else value
    path = value.get("path") if isinstance(value, dict) else value
    if isinstance(data, bytes):
        return Encoded.held(name, data, **fields)
    if path:
        raise DataError(
            f"{name} holds no image bytes, but points to {path!s:.200}: pass the folder of those "
            "images as source=."
        )
    return Encoded.absent(name, "has no image: its cell is null")


def _pixel_array(file: ArrowFile, title: str) -> Array:
    """Returns a column of nested lists, as Hugging Face's `Array2D` and `Array3D` are kept."""

    def pieces() -> Iterator[np.ndarray]:
        for batch in filter(len, file.batches(256, [title])):
            values = getattr(batch[0], "storage", batch[0])
            shape = [len(values)]
            while hasattr(values, "value_lengths"):
                lengths = values.value_lengths().unique().to_pylist()
                if len(lengths) != 1 or values.null_count:
                    raise DataError(
                        f"{file.name} has images of different shapes, or null ones, in its column "
                        f"{title!r}. Give all one shape."
                    )
                shape.append(lengths[0])
                values = values.flatten()
            yield _numbers(file.name, title, values).reshape(len(batch), *(tensor or shape[1:]))

    def checked(piece: np.ndarray) -> np.ndarray:
        if piece.shape[1:] != first.shape[1:]:
            raise DataError(f"{file.name} has images of different shapes. Give all one shape.")
        return piece

    tensor = getattr(file.schema.field(title).type, "shape", None)  # Arrow's own tensor type.
    rest = pieces()
    first = next(rest, np.zeros((0, 1, 1), np.uint8))
    every_piece = map(checked, itertools.chain([first], rest))
    return Array(file.name, (file.rows, *first.shape[1:]), first.dtype, every_piece)
