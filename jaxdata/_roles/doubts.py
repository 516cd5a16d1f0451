"""Columns that nothing calls a split, and that may still hold some rows out."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from jaxdata._base.errors import some
from jaxdata._base.questions import Answer, Question
from jaxdata._formats.table import Column, Table
from jaxdata._roles import cells, downloads, splits, titles
from jaxdata._roles.hints import NONE

_MAX_SPLITS = 3


@dataclasses.dataclass
class _Tally:
    table: str
    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    with_labels: set[tuple[str, object]] = dataclasses.field(default_factory=set)

    @property
    def has_few_values(self) -> bool:
        return len(self.counts) <= _MAX_SPLITS

    @property
    def only_spells_the_label(self) -> bool:
        labels = {label for _, label in self.with_labels}
        return len(self.with_labels) == len(self.counts) == len(labels)


class SplitDoubts:
    """Counts the values of further columns, over all the tables whose rows would be `train`.

    Args:
        is_split_named: A file's name says that the rows are `train`. Only a column with a title
            such as `holdout` then raises a doubt.
    """

    def __init__(self, is_split_named: bool = False) -> None:
        self._is_split_named = is_split_named
        self._tallies: dict[str | int, _Tally] = {}

    def see(self, table: Table, further: Sequence[Column], label: Column | None) -> None:
        record = downloads.record_in(table)
        for column in (each for each in further if self._may_divide(each) and each not in record):
            key = titles.argument_for(table, column)
            tally = self._tallies.setdefault(key, _Tally(table.name))
            if tally.has_few_values and column.values.ndim == 1:
                texts = [str(cell) for cell in cells.cells_of(column.values)]
                tally.counts.update(texts)
                if label and tally.has_few_values:
                    tally.with_labels.update(zip(texts, cells.cells_of(label.values), strict=True))

    def _may_divide(self, column: Column) -> bool:
        title = titles.leaf(column.title)
        if column.row_shape or column.pictures:
            return False
        if self._is_split_named:
            return titles.is_dividing(title)
        if titles.may_divide(title):
            return True
        is_known = titles.is_label(title) or titles.MEASURE.fullmatch(title)
        may_be_anything = (not title or titles.could_be_label(title)) and not is_known
        return may_be_anything and not column.is_field

    @property
    def is_settled(self) -> bool:
        """Whether no further table could raise a doubt."""
        return not any(tally.has_few_values for tally in self._tallies.values())

    def questions(self) -> list[Question]:
        doubtful = {key: each for key, each in self._tallies.items() if _is_doubtful(key, each)}
        if not doubtful:
            return []
        keys = sorted(doubtful, key=lambda key: not titles.may_divide(str(key)))
        listed = some(f"{key!r} ({some(sorted(doubtful[key].counts))})" for key in keys)
        text = (
            f"{doubtful[keys[0]].table} may hold rows out by one of its columns: {listed}. If so, "
            "pass that as split_column= (--split_column), with split_names= for what its values "
            f"stand for. If all rows are for training, pass split_column={NONE!r}."
        )
        answers = [_answer(key, doubtful[key]) for key in keys]
        suspects = [str(key) for key in keys if titles.may_divide(str(key))]
        answers.insert(len(suspects), {"split_column": NONE})
        has_favourite = len(suspects) <= 1 and all(map(titles.is_dividing, suspects))
        return [Question(text, tuple(answers), has_favourite)]


def _is_doubtful(key: str | int, tally: _Tally) -> bool:
    if not 2 <= len(tally.counts) <= _MAX_SPLITS:
        return False
    if titles.may_divide(str(key)):
        return True
    repeats = tally.counts.total() > len(tally.counts)
    has_fractions = any(cells.is_fraction(text) for text in tally.counts)
    return repeats and not (has_fractions or tally.only_spells_the_label)


def _answer(key: str | int, tally: _Tally) -> Answer:
    names = splits.likely_names(str(key), tally.counts)
    return {"split_column": key, "split_names": splits.as_argument(names)}


def about_other_arrays(table: Table, unread: Sequence[Column]) -> list[Question]:
    """Returns a question if an array of another length may list a split's rows, as `test_idx`."""
    dividing = [each.title for each in unread if _may_list_rows(each)]
    if not dividing:
        return []
    text = (
        f"{table.name} holds {some(dividing)}, which may divide its rows into splits. Select each "
        "split's rows, and pass them as jaxdata.create(name, {'train': {'image': images, 'label': "
        f"labels}}, 'test': ...}}). If it does not, pass split_column={NONE!r} (--split_column)."
    )
    return [Question(text)]


def _may_list_rows(column: Column) -> bool:
    return titles.may_divide(column.title) and int(np.prod(column.shape)) != 1
