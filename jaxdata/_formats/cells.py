"""Labels that are written as text: numbers, names, lists of either, or measurements."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxdata._base.errors import DataError, some
from jaxdata._formats.columns import WHOLE_NUMBER

Cell = str | tuple[str, ...]  # A tuple holds the classes of a row, where the file lists them apart.

LABEL_TYPES = ("class", "multi", "float")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_NUMBER_LIST = re.compile(r"\[?\s*(\d+[\s,;|]+)*(\d+\s*)?\]?")
_GAP = re.compile(r"(?i)|#?n/?a|nan|null|none|\?|-")


class Column(NamedTuple):
    values: np.ndarray
    class_names: tuple[str, ...] = ()
    label_type: str | None = None  # None leaves it to the values.

    @property
    def facts(self) -> dict[str, Any]:
        """The fields of a `Table` whose label this is."""
        names = {"label": self.class_names} if self.class_names else {}
        return {"class_names": names, "label_type": self.label_type}


def check_class_numbers(name: str, numbers: Collection[int], advice: str = "") -> None:
    """Raises if the highest of these distinct labels would leave nearly all classes empty."""
    highest = max(numbers, default=0)
    if highest < max(1024, 10 * len(numbers)):
        return
    advice = advice or (
        f"If the labels are ids, name each with class_names={{{highest}: 'its name', ...}}; if "
        "they are quantities, pass label_type='float' (--class_names, --label_type)."
    )
    raise DataError(
        f"{name} has the label {highest} among only {len(numbers):,} different ones, which would "
        f"make {highest + 1:,} classes. If there are so many, list them as class_names. {advice}"
    )


def _is_whole(text: str) -> bool:
    """`np.savetxt` writes 7 as 7.000000000000000000e+00."""
    is_savetxt = re.fullmatch(r"-?\d\.\d+e\+\d\d", text) and float(text).is_integer()
    return bool(WHOLE_NUMBER.fullmatch(text) or is_savetxt)


def _classes_in(cell: Cell, marks: str) -> list[str]:
    if isinstance(cell, tuple):
        return list(cell)
    pieces = re.split(f"[{marks}]", cell.strip("[]"))
    return [name for piece in pieces if (name := piece.strip(" '\""))]


def _list_marks(cells: Collection[Cell]) -> str:
    """Returns the characters that part the classes in these cells."""
    texts = [cell for cell in cells if isinstance(cell, str)]
    if all(_NUMBER_LIST.fullmatch(text) for text in texts):
        return " ,;|"
    return next((mark for mark in "|;," if any(mark in text for text in texts)), " ")


def as_lists(cells: Collection[Cell]) -> dict[Cell, Cell]:
    """Returns the classes in each cell. The whole column shows what parts them."""
    marks = _list_marks(cells)
    return {cell: tuple(_classes_in(cell, marks)) for cell in cells}


def _may_be_lists(texts: Collection[str]) -> str | None:
    """Returns a cell that reads as well as several classes as it does as one."""
    if all(re.fullmatch(r"-?\d+(,\d+)?", text) for text in texts):
        return next(text for text in texts if "," in text)
    words = {text: _classes_in(text, " ,") for text in sorted(texts)}
    vocabulary = {word for each in words.values() for word in each}
    # In names such as "sea lion", few words recur. In lists of tags, many do.
    mentions = sum(map(len, words.values()))
    words_recur = len(vocabulary) < len(texts) or 3 * len(vocabulary) <= 2 * mentions
    for text, own in words.items():
        if len(own) > 1 and (words_recur or all(word in texts for word in own)):
            return text
    return None


def label_type_of(name: str, cells: Sequence[Cell]) -> str:
    """Returns which of `LABEL_TYPES` a column holds, or raises if its cells leave that open.

    >>> [label_type_of("a", each) for each in (["1", "sea lion"], ["0 5", "2"], ["0.37", "2"])]
    ['class', 'multi', 'float']
    """
    distinct = set(cells)
    texts = {cell for cell in distinct if isinstance(cell, str)}
    if len(texts) < len(distinct):
        return "class" if all(len(cell) == 1 for cell in distinct) else "multi"
    if all(map(_is_whole, texts)):
        return "class"
    others = {text for text in texts if not _NUMBER.fullmatch(text)}
    if not others:
        return "float"
    if others != texts and all(_GAP.fullmatch(text) for text in others):
        raise DataError(
            f"{name} has {some(map(repr, sorted(others)))} among labels that are numbers. Mend or "
            "remove those rows."
        )
    is_numeric = all(_NUMBER_LIST.fullmatch(text) for text in texts)
    if is_numeric and not all(re.fullmatch(r"\d+(,\d+)?", text) for text in texts):
        return "multi"
    if any(re.search(r"[|;]|^\[.*\]$", text) for text in texts):
        return "multi"
    example = _may_be_lists(texts)
    if example:
        raise DataError(
            f"{name} has labels such as {example!r}, which may be one value or a list of classes. "
            "Pass label_type='class', 'multi' or 'float' (--label_type)."
        )
    return "class"


def class_names_in(name: str, cells: Sequence[Cell], label_type: str) -> tuple[str, ...]:
    """Returns the classes that a column names, in string order; none if it holds plain numbers."""
    distinct = set(cells)
    if label_type == "float":
        return ()
    if label_type == "class":
        names = {cell if isinstance(cell, str) else cell[0] for cell in distinct}
        return () if all(map(_is_whole, names)) else tuple(sorted(names))
    names = {each for own in as_lists(distinct).values() for each in own}
    if not all(each.isdecimal() for each in names):
        return tuple(sorted(names))
    numbers = {int(each) for each in names}
    check_class_numbers(name, numbers)
    return tuple(str(number) for number in range(max(numbers, default=0) + 1))


def encode(name: str, cells: Sequence[Cell], label_type: str, names: Sequence[str]) -> np.ndarray:
    """Returns a column as [N] class numbers, [N, classes] of 0 and 1, or [N] floats."""
    labels = {each: label for label, each in enumerate(names)}
    if label_type == "multi":
        lists = as_lists(set(cells))
        flags = np.zeros((len(cells), len(names)), np.uint8)
        for row, cell in enumerate(cells):
            flags[row, [labels[each] if each in labels else int(each) for each in lists[cell]]] = 1
        return flags
    texts = [cell if isinstance(cell, str) else "|".join(cell) for cell in cells]
    if names and label_type == "class":
        return np.array([labels[text] for text in texts], np.int64)
    texts = [text.replace(",", ".") for text in texts]
    for text in texts:
        if not _NUMBER.fullmatch(text):
            raise DataError(f"{name} has the label {text!r:.60}, which is not a number. Mend it.")
    return np.array(texts, np.float64)


def read_column(name: str, cells: Sequence[Cell], label_type: str | None) -> Column:
    """Returns the labels that a whole column holds."""
    label_type = label_type or label_type_of(name, cells)
    names = class_names_in(name, cells, label_type)
    return Column(encode(name, cells, label_type, names), names, label_type)


def cell_of(value: object) -> Cell:
    """Returns a value from JSON, Arrow or an array as a cell."""
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace").strip()
    if isinstance(value, list):
        return tuple(str(each) for each in value)
    return str(int(value) if isinstance(value, bool) else value).strip()
