"""TFRecord shards of encoded images, alone or in a folder of TensorFlow Datasets."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from jaxdata._base.errors import DataError, some
from jaxdata._files.file import File, damaged
from jaxdata._formats import columns, examples, pictures
from jaxdata._formats.arrays import Table
from jaxdata._formats.base import Format, Options, Part
from jaxdata._formats.pictures import Encoded

_IMAGE_KEYS = ("image", "img", "image/encoded")
_SLIM_LABEL = "image/class/label"  # ImageNet's count from 1 under this key, and others' from 0.


@dataclasses.dataclass(frozen=True)
class Shards(Part):
    """All the shards of a split. Its `class_names` go by the records' keys."""

    lengths: tuple[int, ...] = ()  # Of each shard, if TFDS has listed them.


class TfRecord(Format):
    name = "tfrecord"
    suffix = r" tfrec(ords?)?( \d+ of \d+)?$"

    def has_magic(self, head: bytes) -> bool:
        return examples.starts_a_record(head) or examples.starts_a_zlib_record(head)

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, options: Options) -> Iterator[Table]:
        lengths = part.lengths if isinstance(part, Shards) else ()
        name = files[0].name + f" and {len(files) - 1:,} more" * (len(files) > 1)
        first = next((example for _, example in _examples(files, lengths)), {})
        image = _image_key(name, first, options)
        others = sorted(set(first) - {image})
        labels = _label_keys(name, others, options)

        def images() -> Iterator[Encoded]:
            for row, example in _examples(files, lengths):
                fields = {
                    field: _single(row, example, key, "number") for field, key in labels.items()
                }
                data = _single(row, example, image, "image file")
                assert isinstance(data, bytes)
                yield Encoded.held(row, data, **fields)

        shape = pictures.shape_of(images(), options)
        names = part.class_names
        yield Table(
            name,
            part.rows,
            shape,
            pictures.blocks(images(), shape, options),
            {field: names[key] for field, key in labels.items() if names.get(key)},
            unread=tuple(key for key in others if key not in labels.values()),
            base_in_doubt=labels.get("label") == _SLIM_LABEL,
            lists_classes=True,
        )


def _examples(
    files: Sequence[File], lengths: Sequence[int]
) -> Iterator[tuple[str, examples.Example]]:
    for file, length in itertools.zip_longest(files, lengths):
        count = 0
        for count, record in enumerate(examples.records(file), 1):
            row = f"Record {count - 1} of {file.name}"
            yield row, examples.parse(row, record)
        if length not in (None, count):
            raise damaged(file.name, f"has {count:,} records, and TFDS wrote {length:,}")


def _image_key(name: str, example: examples.Example, options: Options) -> str:
    wanted = [options.hints.image_key] if options.hints.image_key else _IMAGE_KEYS
    for key in wanted:
        if key in example:
            return key
    raise DataError(
        f"{name} holds {some(sorted(example)) or 'nothing'}, but no images under the key "
        f"{' or '.join(wanted)}. If it is not cut short, pass their key as image_column= "
        "(--image_column)."
    )


def _label_keys(name: str, keys: Sequence[str], options: Options) -> dict[str, str]:
    chosen = options.hints.label_column
    labels = columns.label_titles(name, keys, chosen)
    if "label" in labels or chosen is not None:
        return labels
    if _SLIM_LABEL in keys:
        return labels | {"label": _SLIM_LABEL}
    candidates = [key for key in keys if columns.could_be_label(key)]
    if candidates:
        raise columns.which_label(name, candidates)
    return labels


def _single(row: str, example: examples.Example, key: str, kind: str) -> bytes | float:
    values = example.get(key, [])
    if len(values) != 1 or isinstance(values[0], bytes) == (kind == "number"):
        raise DataError(
            f"{row} has no single {kind} under {key!r}. Name the labels' key with label_column= "
            "(--label_column), or read it with TensorFlow and pass its arrays to jaxdata.create."
        )
    return values[0]
