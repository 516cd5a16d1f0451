"""What a table or a list says of the images that it names: their splits and labels."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Iterable

from jaxdata._base.errors import DataError, some
from jaxdata._discovery.text_tables import Row, read_rows
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats import columns, pictures
from jaxdata._formats.base import Hints
from jaxdata._formats.cells import Cell
from jaxdata._formats.columns import LABEL, WHOLE_NUMBER, plain_title

# Kaggle's sample submission lists the test images under made-up labels.
NOT_A_TABLE = re.compile(
    r"\b(submission|readme|licen[cs]e|checksums?|md 5|sha \d+|logs?)(sums?)?\b"
)
_FILE_TITLE = re.compile(r"(.*[ _-])?(file|image|img|path|name|id|index|photo|picture)\w*( \w+)?|")
_LABELS_NAME = re.compile(r"label|annotation|ground.?truth|solution|\.cls$|^y[_.]|_y\.")
_ROW_TITLES = ("", "index", "unnamed: 0")
_BOXES = re.compile(r"([^\d\s]\S*( -?\d+(\.\d+)?){4}( |$))+")


def is_named_for_labels(entry: Entry) -> bool:
    return bool(_LABELS_NAME.search(entry.base.lower()))


def may_be_table(entry: Entry) -> bool:
    text = naming.spaced(entry.base)
    return bool(re.search(r" (csv|tsv|txt|lst|jsonl?)$", text)) and not NOT_A_TABLE.search(text)


def _has_suffix(cell: str) -> bool:
    return cell.lower().endswith((*pictures.SUFFIXES, ".npy"))


def path_key(path: str) -> tuple[str, ...]:
    """Returns a path without what spreadsheets change: they turn the id 007 into 7, or 7.0."""
    *folders, base = re.split(r"[/\\]+", unicodedata.normalize("NFC", path).casefold())
    stem = base.rpartition(".")[0] if _has_suffix(base) else base
    number = WHOLE_NUMBER.fullmatch(stem)
    folders = [each for each in folders if each not in ("", ".")]
    return (*folders, str(int(number[1])) if number else stem)


def _by_part(images: Iterable[Entry], from_end: int) -> dict[str, list[Entry]]:
    groups = collections.defaultdict(list)
    for image in images:
        if len(image.parts) >= from_end:
            groups[path_key(image.parts[-from_end])[-1]].append(image)
    return groups


class ImageIndex:
    """Finds the images that a cell may name: by the end of a path, with or without the suffix."""

    def __init__(self, images: Iterable[Entry]) -> None:
        images = list(images)
        # The images with each end of a path, by the part before that. It is filled as needed.
        self._by_end: dict[tuple[str, ...], dict[str, list[Entry]]] = {(): _by_part(images, 1)}
        self._folders = set(_by_part({each.parts[-2:-1]: each for each in images}.values(), 2))

    def find(self, cell: str) -> list[Entry]:
        """Returns the images whose paths end in most of the cell."""
        key = path_key(cell)
        found = self._by_end[()].get(key[-1], [])
        for length in range(1, len(key)):
            if not found or (len(found) == 1 and length > 1):
                break
            groups = self._by_end.get(key[-length:]) or _by_part(found, length + 1)
            if len(found) > 1:
                self._by_end[key[-length:]] = groups
            part = path_key(key[-length - 1])[-1]
            closer = groups.get(part, [])
            if not closer and (length > 1 or part not in self._folders):
                break
            found = closer
        return found

    def tables_among(self, entries: Iterable[Entry]) -> list[Entry]:
        """Returns the files that may be tables. One named as an image is, describes only that."""
        return [
            entry
            for entry in entries
            if may_be_table(entry) and not self.find(entry.base.rpartition(".")[0])
        ]


@dataclasses.dataclass
class LabelTable:
    """Its lists have one item for each row, or are empty if it has no such column."""

    entry: Entry
    files: list[str]
    splits: list[str]
    labels: list[Cell] = dataclasses.field(default_factory=list)
    class_names: tuple[str, ...] = ()  # If it has a column for each class.
    is_certain: bool = False  # A title or the user says that `labels` are labels.
    doubt: DataError | None = None  # It has columns that may or may not be labels.
    unread: tuple[str, ...] = ()


def _cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def _layout(table: Entry, rows: list[Row], index: ImageIndex) -> tuple[Row, list[Row], int] | None:
    """Returns the header, the rows below it, and the column that names the images."""
    scores = {}
    for column in range(min(64, max(map(len, rows), default=0))):
        cells = {_cell(row, column) for row in rows} - {""}
        hits = sum(bool(index.find(cell)) for cell in cells)
        if hits and not any(LABEL.fullmatch(plain_title(_cell(row, column))) for row in rows[:5]):
            # Row numbers and labels may pass for ids, so a column of real file names comes first.
            scores[column] = _has_suffix(_cell(rows[-1], column)), hits
    best = [column for column in scores if scores[column] == max(scores.values())]
    if not best:
        return None

    def is_row(row: Row) -> bool:
        cell = _cell(row, best[0])
        return bool(index.find(cell) or _has_suffix(cell) or (cell.isdigit() and row[1:]))

    start = next(at for at, row in enumerate(rows) if is_row(row))
    wide = [row for row in rows[:start] if sum(map(bool, row)) >= min(2, len(rows[start]))]
    titled = [row for row in wide if _FILE_TITLE.fullmatch(plain_title(_cell(row, best[0])))]
    header = (titled or wide or [[]])[-1]
    rows = rows[rows.index(header) + 1 if header else start :]
    titles = {at: plain_title(_cell(header, at)) for at in best}
    best = [at for at in best if titles[at] not in _ROW_TITLES] or best[:1]
    rivals = [at for at in best if _FILE_TITLE.fullmatch(titles[at])]
    if len({tuple(path_key(_cell(row, at))[-1] for row in rows) for at in rivals}) > 1:
        raise DataError(
            f"{table.name} has the columns {some(header[at] for at in rivals)}, and each could "
            "name the images. Remove the wrong one, or give the right one the files' suffix."
        )
    column = (rivals or best)[0]
    has_suffix, hits = scores[column]
    has_label = any(LABEL.fullmatch(plain_title(title)) for title in header)
    is_meant = has_label or is_named_for_labels(table) or naming.split_in(table.base)
    is_log = not (rivals or has_label) and _cell(rows[0], column).isdigit()  # As `epoch,loss`.
    if is_log or not (has_suffix or is_meant or 2 * hits >= len(rows)):
        return None
    return header, rows, column


def read_table(entry: Entry, index: ImageIndex, hints: Hints) -> LabelTable | None:
    """Returns what a file says, or None if it is no table of images."""
    chosen = hints.label_column
    try:
        layout = _layout(entry, read_rows(entry.file), index)
    except DataError:
        if entry.base.lower().endswith("sv") or is_named_for_labels(entry):
            raise
        return None
    if layout is None:
        return None
    header, rows, file_column = layout
    count = max(at + 1 for row in (header, *rows) for at, cell in enumerate(row) if cell)
    others = {at: [_cell(row, at) for row in rows] for at in range(count)}
    table = LabelTable(entry, others.pop(file_column), [])
    others = {at: cells for at, cells in others.items() if any(cells)}
    # Another split's table may lack the column that is chosen.
    has_chosen = isinstance(chosen, int) or plain_title(chosen or "?") in map(plain_title, header)
    if chosen is not None and has_chosen and others:
        table.labels = list(
            others.pop(columns.chosen_column(entry.name, header, count, chosen), [])
        )
        table.is_certain = True
    if not header and len(others) == 1 and {"split", "partition"} & set(naming.words(entry.base)):
        header = ["split"] * count
    for at, cells in others.items():
        title = _cell(header, at)
        is_class = title.lower() == "train" and len(others) > 2 and _are_flags(others.values())
        if columns.is_split_column(title, cells) and not is_class:
            table.splits = [
                columns.split_of_cell(entry.name, title, cell) for cell in others.pop(at)
            ]
            break
    if chosen is None:
        _find_labels(table, header, others, hints.label_type)
    table.unread = tuple(_cell(header, at) for at in others if _cell(header, at))
    table.labels = [] if set(table.labels) == {"-1"} else _without_boxes(table)
    return table


def _are_flags(others: Iterable[list[str]]) -> bool:
    values = {cell.removesuffix(".0") for cells in others for cell in cells}
    return values <= {"0", "1"} or values == {"-1", "1"}


def _find_labels(
    table: LabelTable, header: Row, others: dict[int, list[str]], label_type: str | None
) -> None:
    """Moves the labels from `others` to `table`, or notes there why they are in doubt."""
    name = table.entry.name
    titles = {at: _cell(header, at) if header else str(at - 1) for at in others}
    candidates = [at for at, title in titles.items() if columns.could_be_label(title)]
    try:
        titled = columns.label_titles(name, list(titles.values()), None).get("label")
    except DataError as doubt:
        table.doubt = doubt
        return
    if header:
        label = next((at for at in titles if titles[at] == titled), None)
    else:
        label = _untitled_label(table, others)
    if label is not None:
        table.labels = list(others.pop(label))
        table.is_certain = True
    elif len(candidates) > 1 and _are_flags(others[at] for at in candidates):
        table.class_names = tuple(titles[at] for at in candidates)
        for flags in zip(*(others.pop(at) for at in candidates), strict=True):
            pairs = zip(table.class_names, flags, strict=True)
            table.labels.append(tuple(title for title, flag in pairs if float(flag) > 0))
    elif candidates and not header and label_type:  # The words are one label, or a list of them.
        table.labels = [" ".join(words).strip() for words in zip(*others.values(), strict=True)]
        table.is_certain = True
    elif candidates:
        listed = [titles[at] if header else f"the column {at}" for at in candidates]
        whole = ["If they are all one label, pass label_type='class' or 'multi' (--label_type)."]
        asked = columns.which_label(name, listed)
        table.doubt = DataError(*asked.args, *whole) if not header and listed[1:] else asked


def _untitled_label(table: LabelTable, others: dict[int, list[str]]) -> int | None:
    """Returns the label's column in a table with no header, if only one can be that."""
    texts = [at for at, cells in others.items() if not WHOLE_NUMBER.fullmatch(cells[0])]
    has_box = len(others) > 2 and len(texts) == 1  # A class, then numbers such as its corners.
    candidates = texts if has_box else list(others)
    if len(candidates) != 1:
        return None
    cells = others[candidates[0]]
    if len(cells) > 3 and cells == [str(number + 1) for number in range(len(cells))]:
        return None  # It counts the rows, as in ImageNet's lists.
    is_meant = is_named_for_labels(table.entry) or naming.split_in(table.entry.base)
    # Values that never repeat may be sizes or captions.
    return candidates[0] if is_meant or len(set(cells)) < len(cells) else None


def _without_boxes(table: LabelTable) -> list[Cell]:
    """Kaggle's ImageNet gives a class and four corners for each object in an image."""
    texts = [cell for cell in table.labels if isinstance(cell, str) and _BOXES.fullmatch(cell)]
    if len(texts) < len(table.labels):
        return table.labels
    for text in texts:
        if len(set(text.split()[::5])) > 1:
            raise DataError(
                f"{table.entry.name} gives an image boxes of several classes ({text!r:.80}), and "
                "a row has one label. Make a table with one class for each image."
            )
    return [text.split()[0] for text in texts]
