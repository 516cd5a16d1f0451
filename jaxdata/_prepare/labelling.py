"""From the labels in a file to the fields that are stored: classes, several classes, or floats."""

import numpy as np

from jaxdata._base.errors import DataError
from jaxdata._catalog.spec import DatasetSpec, Edition
from jaxdata._files import limits
from jaxdata._formats.arrays import MULTILABEL_FIELD, TARGET_FIELD, Block, Table
from jaxdata._prepare.numbering import Numbering

_TYPE_NAMES = {"class": "one class", "multi": "several classes", "float": "a quantity"}


class Labelling:
    """Labels all the blocks of one dataset alike."""

    def __init__(self, spec: DatasetSpec, numbering: Numbering) -> None:
        self.numbering = numbering
        self.label_type: str | None = None  # The first block with labels decides.
        self._taxonomy = spec.taxonomy

    def renumbering(self, table: Table, split: str, edition: Edition) -> dict[str, list[int]]:
        """Returns the labels of a file's classes, for each field whose classes have names."""
        found = {}
        for field, own in {**self.numbering.listed, **table.class_names}.items():
            is_listed = table.lists_classes or field not in table.class_names
            # TFDS lists mere numbers for EMNIST's letters, which still count from 1.
            is_numbers = is_listed and own == tuple(map(str, range(len(own))))
            if own and not (is_numbers and edition.label_base):
                found[field] = self.numbering.labels(table.name, split, field, own, is_listed)
        return found

    def fields(
        self,
        block: Block,
        table: Table,
        split: str,
        edition: Edition,
        renumbering: dict[str, list[int]],
    ) -> Block:
        """Returns a block's label fields as they are stored."""
        known = self._taxonomy.names
        result = {}
        for field, values in block.items():
            holds = f"{table.name} holds the {field}"
            labels = renumbering.get(field)
            if field in self._taxonomy.numbers:
                result[field] = check_range(values, 0, limits.ROWS, holds)
            if known and field not in known:
                continue
            label_type = self._type_of(values, table, edition) if field == "label" else "class"
            if label_type == "float":
                result[TARGET_FIELD] = _quantities(values, holds)
            elif label_type == "multi":
                result[MULTILABEL_FIELD] = self._flags(values, labels, table.name)
            else:
                result[field] = self._classes(field, values, labels, table, split, edition)
        for field, derived in self._taxonomy.derived.items() if "label" in result else ():
            result.setdefault(field, derived[result["label"]])
        return result

    def _type_of(self, values: np.ndarray, table: Table, edition: Edition) -> str:
        if edition.label_type == "float":
            self.label_type = "float"
            return "float"
        seen = table.label_type or _evident_type(values, table.name)
        if seen == "float" and values.ndim == 1 and self.numbering.names.get("label"):
            seen = "class"  # Then a fraction is out of range.
        first = "class" if self._taxonomy.names else edition.label_type or seen
        self.label_type = self.label_type or first
        is_one_hot = seen == "class" and values.ndim == 2
        if self.label_type in (seen, "float") or (self.label_type == "multi" and is_one_hot):
            return self.label_type
        raise DataError(
            f"{table.name} has rows whose label is {_TYPE_NAMES[seen]}, where the dataset's is "
            f"{_TYPE_NAMES[self.label_type]}. Mend those rows, or pass create "
            f"label_type={seen!r} (--label_type)."
        )

    def _flags(self, values: np.ndarray, labels: list[int] | None, name: str) -> np.ndarray:
        count = len(self.numbering.names.get("label", ())) or values.shape[1]
        if labels is None and count != values.shape[1]:
            raise DataError(f"{name} has {values.shape[1]} labels a row, and class_names {count}.")
        flags = np.zeros((len(values), count), np.int32)
        rows, columns = np.nonzero(values)
        flags[rows, columns if labels is None else np.take(labels, columns)] = 1
        return flags

    def _classes(
        self,
        field: str,
        values: np.ndarray,
        labels: list[int] | None,
        table: Table,
        split: str,
        edition: Edition,
    ) -> np.ndarray:
        holds = f"{table.name} holds the {field}"
        first = edition.label_base or 0
        if field == "label" and values.ndim == 2:
            values = values.argmax(1)
            first = 0
        elif labels is not None and field in table.class_names:
            first = 0
        elif labels is None and field == "label" and self.numbering.renames:
            numbers, values = np.unique(values, return_inverse=True)
            texts = [str(number).removesuffix(".0") for number in numbers.tolist()]
            labels = self.numbering.labels_of_numbers(table.name, split, texts)
            first = 0
        elif table.base_in_doubt and edition.label_base is None:
            raise DataError(
                f"{table.name} does not show whether its labels count from 0, as CIFAR's do, or "
                "from 1, as ImageNet's, SVHN's and Torch's do. Pass label_base=0 or label_base=1 "
                "(--label_base), or restore the file's published name."
            )
        if edition.zero_label is not None:
            values = np.where(values == edition.zero_label, 0, values)
        if labels is not None:
            return np.array(labels, np.int32)[check_range(values, first, len(labels), holds)]
        count = len(self._taxonomy.names.get(field, ())) or limits.CLASSES
        return check_range(values, first, count, holds)


def _evident_type(values: np.ndarray, name: str) -> str:
    if values.dtype.kind == "f" and (values != np.floor(values)).any():
        return "float"
    if values.ndim == 1:
        return "class"
    if np.isin(values, (0, 1)).all():
        return "class" if (values.sum(1) == 1).all() else "multi"
    raise DataError(
        f"{name} has {values.shape[1]} numbers for each image's label, and they are not one 0 or 1 "
        "for each class. Pass the position of the class among them as label_column= "
        "(--label_column), as 0 for QMNIST, or keep them all with label_type='float'."
    )


def _quantities(values: np.ndarray, holds: str) -> np.ndarray:
    with np.errstate(over="ignore"):
        floats = values.astype(np.float32)
    wrong = values[~np.isfinite(floats)]
    if wrong.size:
        raise DataError(f"{holds} {wrong[0]}, which is no finite float32. Mend or remove that row.")
    return floats


def check_range(values: np.ndarray, first: int, count: int, holds: str) -> np.ndarray:
    """Returns the labels counted from 0, as int32."""
    wide = values.astype(np.float64)
    wrong = values[~((wide >= first) & (wide < first + count) & (wide == np.floor(wide)))]
    if wrong.size:
        raise DataError(
            f"{holds} {str(wrong[0]).removesuffix('.0')}, which is out of range: this edition's "
            f"are whole numbers from {first} to {first + count - 1}. Check the dataset's name and "
            "its label_base. For your own data, class_names={label: name, ...} names other labels, "
            "and label_type='float' keeps quantities."
        )
    return (wide - first).astype(np.int32)
