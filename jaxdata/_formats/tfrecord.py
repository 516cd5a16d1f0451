"""TFRecord shards of encoded images, alone or in a folder of TensorFlow Datasets."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from jaxdata._files.file import File, damaged
from jaxdata._formats import tf_examples, values
from jaxdata._formats.base import Format, Part, RecordLayout
from jaxdata._formats.table import Column, Habits, Table
from jaxdata._formats.tf_examples import Feature
from jaxdata._pictures.pictures import Picture

_SLIM_LABEL = "image/class/label"  # ImageNet's count from 1 under this key, and others' from 0.


class TfRecord(Format):
    name = "tfrecord"
    is_slow_to_open = True
    suffix = r" tfrec(ords?)?( \d+ of \d+)?$"

    def has_magic(self, head: bytes) -> bool:
        return tf_examples.starts_a_record(head) or tf_examples.starts_a_zlib_record(head)

    @contextlib.contextmanager
    def open(self, files: Sequence[File], part: Part, layout: RecordLayout) -> Iterator[Table]:
        records = _Records(files[0], part)
        habits = Habits(labels_may_start_at_one=_SLIM_LABEL in records.first)
        yield Table(records.name, list(map(records.column, sorted(records.first))), habits)


class _Records:
    """The first record's keys are the columns."""

    def __init__(self, file: File, part: Part) -> None:
        """The part has the number of records and the names of classes, if TFDS has listed them."""
        self.name = file.name
        self._file = file
        self._part = part
        self.first = next((example for _, example in self._examples()), {})

    def _examples(self) -> Iterator[tuple[str, dict[str, bytes]]]:
        count = 0
        for count, record in enumerate(tf_examples.records(self._file), 1):
            row = f"Record {count - 1} of {self.name}"
            yield row, tf_examples.parse(row, record)
        if self._part.rows not in (None, count):
            raise damaged(self.name, f"has {count:,} records, and TFDS wrote {self._part.rows:,}")

    def _holds_pictures(self, key: str) -> bool:
        return values.holds_image_file(_value(tf_examples.feature(self.name, self.first[key])))

    @functools.cached_property
    def _plain_columns(self) -> dict[str, list[Feature | None]]:
        """All are read in one pass, since each pass reads the images too."""
        columns: dict[str, list[Feature | None]] = {
            key: [] for key in self.first if not self._holds_pictures(key)
        }
        decoded = functools.lru_cache(4096)(functools.partial(tf_examples.feature, self.name))
        for _, example in self._examples():
            for key, column in columns.items():
                column.append(decoded(example[key]) if key in example else None)
        return columns

    def _values(self, key: str) -> list[object]:
        features = self._plain_columns[key]
        has_lists = any(feature and len(feature) > 1 for feature in features)
        return [feature if has_lists else _value(feature) for feature in features]

    def _pictures(self, key: str) -> Iterator[Picture]:
        for row, example in self._examples():
            yield values.picture_in(row, _value(tf_examples.feature(row, example.get(key, b""))))

    def column(self, key: str) -> Column:
        rows = self._part.rows
        if self._holds_pictures(key):
            return Column.of_pictures(key, self.name, rows, functools.partial(self._pictures, key))
        names = self._part.class_names.get(key, ())
        return Column.lazy(
            key, self.name, rows, lambda: values.typed(self._values(key)), class_names=names
        )


def _value(feature: Feature | None) -> object:
    return feature[0] if feature and len(feature) == 1 else None
