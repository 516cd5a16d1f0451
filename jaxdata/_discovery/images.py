"""Joins what folders and tables say of each image file into one split and one label, or refuses."""

import collections
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from jaxdata._discovery import folders, tables
from jaxdata._discovery.folders import Folder, Place
from jaxdata._discovery.survey import Reading, Survey
from jaxdata._discovery.tables import ImageIndex, LabelTable
from jaxdata._errors import DataError, some
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats import cells, class_names
from jaxdata._formats.base import NO_LABELS
from jaxdata._formats.cells import Cell
from jaxdata._formats.images import ImagePart


class Statement(NamedTuple):
    """What one row of a table says of an image."""

    table: LabelTable
    split: str | None
    label: Cell | None


@dataclasses.dataclass
class _Split:
    images: list[Entry] = dataclasses.field(default_factory=list)
    labels: dict[Entry, Cell] = dataclasses.field(default_factory=dict)  # In the rows' order.
    table: LabelTable | None = None  # That the labels come from, if not from folders.


class _Evidence:
    """All that the folders and the tables of a source say."""

    def __init__(self, reading: Reading, images: Sequence[Entry], survey: Survey) -> None:
        self.edition = reading.edition
        self.survey = survey
        in_folders = dict.fromkeys(image.parts[:-1] for image in images)
        self.places = folders.places(in_folders, survey.paths.split_of, self.edition.class_depth)
        self.statements: dict[Entry, list[Statement]] = {}  # In the order of the tables' rows.
        self.missing: dict[str | None, list[str]] = collections.defaultdict(list)  # By split.
        self._folder_splits = {place.split for place in self.places.values()}
        self._images = images

    def place(self, image: Entry) -> Place:
        return self.places.get(image.parts[:-1], Place(None, ()))

    def read_tables(self) -> None:
        if not any(map(tables.may_be_table, self.survey.unknown)):
            return
        index = ImageIndex([*self._images, *self.survey.ignored])
        ignored = set(self.survey.ignored)
        for entry in index.tables_among(self.survey.unknown):
            table = tables.read_table(entry, index, self.edition.label_column)
            rows = (
                [self._match(table, row, index) for row in range(len(table.files))] if table else []
            )
            if not any(image for image, _, _ in rows):
                continue
            for image, statement, cell in rows:
                if image is None and (statement.split or statement.label is not None):
                    problem = f"{entry.name} lists {cell!r}, and there is no such image"
                    self.missing[statement.split].append(problem)
                elif image and image not in ignored:
                    self.statements.setdefault(image, []).append(statement)

    def _match(
        self, table: LabelTable, row: int, index: ImageIndex
    ) -> tuple[Entry | None, Statement, str]:
        """Returns the image that a row names, what the row says, and its name for the image."""
        cell = table.files[row]
        paths = self.survey.paths
        split = (
            paths.spelt(table.splits[row]) if table.splits else paths.split_of(table.entry.parts)
        )
        label = table.labels[row] if table.labels else None
        key = tables.path_key(cell)

        def is_in_split(image: Entry) -> bool:
            return naming.is_same_split(self.place(image).split, split)

        found = index.find(cell)
        # Each split's folder may number its files from 1, so a bare name stays within its split.
        is_exact = "." in cell or table.splits
        if split and len(key) == 1 and (split in self._folder_splits or not is_exact):
            found = [each for each in found if is_in_split(each) or not self.place(each).split]
        closer: list[Callable[[Entry], bool]] = [
            lambda image: tables.path_key("/".join(image.parts))[-len(key) :] == key,
            is_in_split,
            lambda image: image.parts[: len(table.entry.parts) - 1] == table.entry.parts[:-1],
            lambda image: self.place(image).path[-1:] == (label,),
            lambda image: cell.endswith(image.base),
        ]
        for is_closer in closer:
            if len(found) > 1:
                found = list(filter(is_closer, found)) or found
        if len(found) > 1 and (split or label is not None):
            raise DataError(
                f"{table.entry.name} lists {cell!r}, which could be {some(e.name for e in found)}. "
                "Put the folder in each row, or leave the table out with ignore= (--ignore)."
            )
        return found[0] if found else None, Statement(table, split, label), cell

    def split_of(self, image: Entry) -> str | None:
        """A table may hold rows out of the `train` folder. Any other disagreement is an error."""
        folder = self.place(image).split
        stated = {each.split: each.table.entry.name for each in self.statements.get(image, ())}
        stated.pop(None, None)
        if folder and (folder != "train" or not stated):
            stated = {folder: "its folder"} | {s: by for s, by in stated.items() if s != folder}
        first = next(iter(stated), None)
        if not all(naming.is_same_split(first, split) for split in stated):
            readings = " and ".join(f"in {split} by {by}" for split, by in stated.items())
            raise DataError(
                f"{image.name} is {readings}. Mend that, or leave a table out with ignore= "
                "(--ignore)."
            )
        return first

    def listed_label(self, image: Entry) -> Statement | None:
        """Returns the row that labels an image. Columns that only look like labels come last."""
        rows = [each for each in self.statements.get(image, ()) if each.label is not None]
        rows = [each for each in rows if each.table.is_certain] or rows
        if len({each.label for each in rows}) > 1:
            readings = (f"{each.label!r} in {each.table.entry.name}" for each in rows)
            raise DataError(
                f"{image.name} has two labels: {some(readings)}. Mend that, or leave a table out "
                "with ignore= (--ignore)."
            )
        return rows[0] if rows else None


def read_images(reading: Reading, images: Sequence[Entry], survey: Survey) -> None:
    evidence = _Evidence(reading, images, survey)
    with reading.noting_fault_of(*{place.split for place in evidence.places.values()}):
        evidence.read_tables()
        splits: dict[str | None, _Split] = collections.defaultdict(_Split)
        for image in dict.fromkeys([*evidence.statements, *images]):
            splits[evidence.split_of(image)].images.append(image)
        if None in splits and len(splits) > 1:
            strays = splits.pop(None).images
            reason = f"is in no split, while other images are in {some(splits)}"
            reading.unexplained |= dict.fromkeys(strays, reason)
        _label(splits, evidence)
        if survey.needs_labels and not _has_known_class(splits, survey):
            return  # These are some other pictures.
        _enter(reading, splits, evidence)


def _folder_classes(paths: Collection[Folder], evidence: _Evidence) -> Mapping[Folder, str]:
    edition = evidence.edition
    if edition.label_column == NO_LABELS:
        return {}
    if evidence.survey.spec.classes and edition.class_depth is None:  # The catalog knows the depth.
        return {path: "/".join(path[-edition.class_levels :]) for path in paths if path}
    return folders.class_of(paths, edition.class_depth)


def _label(splits: Mapping[str | None, _Split], evidence: _Evidence) -> None:
    """Gives each split its labels: from folders that tell classes apart, or else from a table."""
    edition = evidence.edition
    by_split = {s: {evidence.place(e).path for e in each.images} for s, each in splits.items()}
    try:
        classes, doubt = _folder_classes(set().union(*by_split.values()), evidence), None
    except DataError as error:
        classes, doubt = {}, error
    siblings = collections.defaultdict(set)
    for place in evidence.places.values():
        if place.path in classes:
            siblings[place.split].add(classes[place.path])
    telling = set().union(
        *(each for each in siblings.values() if each and (len(each) > 1 or edition.class_depth))
    )
    all_tables = [row.table for rows in evidence.statements.values() for row in rows]
    has_certain = any(table.is_certain for table in all_tables)
    if edition.label_column not in (None, NO_LABELS) and not has_certain:
        titles = {title for table in all_tables for title in table.unread}
        raise DataError(
            f"label_column={edition.label_column!r} was given, but no table lists these images "
            f"with that column. The tables have {some(sorted(titles)) or 'no other titles'}."
        )
    for name, split in splits.items():
        listed = {image: row for image in split.images if (row := evidence.listed_label(image))}
        in_folders = {
            e: classes[path] for e in split.images if (path := evidence.place(e).path) in classes
        }
        folders_tell = not telling.isdisjoint(in_folders.values())
        if listed and (edition.label_column is not None or not folders_tell):
            split.labels = {
                image: row.label for image, row in listed.items() if row.label is not None
            }
            split.table = next(iter(listed.values())).table
            continue
        if doubt and any(by_split[name]):
            raise doubt
        if not (folders_tell or has_certain):
            for image in split.images:
                for row in evidence.statements.get(image, ()):
                    if row.table.doubt:
                        raise row.table.doubt
        if edition.class_depth is None:
            _check_agreement(in_folders, listed)
        split.labels = dict(in_folders) if folders_tell or not has_certain else {}


def _check_agreement(in_folders: Mapping[Entry, str], listed: Mapping[Entry, Statement]) -> None:
    """Raises unless a table's labels are the folders' classes, under any names or numbers."""
    names = set(in_folders.values())
    label_of: dict[str, Cell | None] = {}
    folder_of: dict[Cell | None, str] = {}
    for image, (table, _, label) in listed.items():
        if not table.is_certain or image not in in_folders:
            continue
        folder = in_folders[image]
        is_paired = label_of.setdefault(folder, label) == label
        is_paired = is_paired and folder_of.setdefault(label, folder) == folder
        if not is_paired or (label != folder and label in names and not folder.isdecimal()):
            raise DataError(
                f"{image.name} is in the folder {folder!r}, but {table.entry.name} gives it the "
                f"label {label!r}. Pass label_column= (--label_column) to take the table's labels, "
                "or class_depth=1 (--class_depth) to take the folders'."
            )


def _has_known_class(splits: Mapping[str | None, _Split], survey: Survey) -> bool:
    names = list({str(label) for split in splits.values() for label in split.labels.values()})
    is_numbered = any(split.table for split in splits.values()) and all(map(str.isdecimal, names))
    return is_numbered or any(at is not None for at in survey.spec.taxonomy.labels_of(names))


def _enter(reading: Reading, splits: Mapping[str | None, _Split], evidence: _Evidence) -> None:
    """Makes each split's part. The type of the labels is decided once, for all the splits."""
    survey = evidence.survey
    ordered = sorted(splits, key=lambda split: (split != "train", str(split)))
    listed = [cell for each in splits.values() if each.table for cell in each.labels.values()]
    table = next((splits[each].table for each in ordered if splits[each].table), None)
    label_type, names = "class", tuple[str, ...]()
    if table:
        label_type = reading.edition.label_type or cells.label_type_of(table.entry.name, listed)
        names = table.class_names or cells.class_names_in(table.entry.name, listed, label_type)
    in_folders = [each for each in ordered if splits[each].labels and not splits[each].table]
    spelling = sorted({str(c) for each in in_folders[:1] for c in splits[each].labels.values()})
    for name in ordered:
        split = splits[name]
        with reading.noting_fault_of(name):
            own_names = names
            if not split.table:
                _check_no_two_copies(split, evidence)
                split.labels = _class_by_class(split.labels, spelling, survey)
            if label_type == "class" and (names or spelling) and not (table and table.class_names):
                own_names = tuple(sorted({str(cell) for cell in split.labels.values()}))
            if split.table:
                _check_cells(split, label_type, () if names or survey.has_class_names else spelling)
            for image in split.images if split.labels else ():
                if image not in split.labels:
                    place = f"row in {split.table.entry.name}" if split.table else "class folder"
                    reading.unexplained[image] = f"has no {place}, while other images have"
            reading.splits[name] = [_part(split, label_type, own_names, evidence, name)]


def _class_by_class(
    labels: Mapping[Entry, Cell], spelling: Sequence[str], survey: Survey
) -> dict[Entry, Cell]:
    """Returns the labels in the order of the catalog's classes, or else of the first split's."""
    names = sorted({str(label) for label in labels.values()})
    if survey.spec.classes:
        places = survey.spec.taxonomy.labels_of(names)
    else:
        places = class_names.places(names, spelling)
    rank = {name: (at is None, at or 0, name) for name, at in zip(names, places, strict=True)}
    images = sorted(
        labels, key=lambda image: (rank[str(labels[image])], image.parts[:-1], image.base)
    )
    return {image: labels[image] for image in images}


def _check_no_two_copies(split: _Split, evidence: _Evidence) -> None:
    """One folder may be spread over several archives, but no file may come twice."""
    firsts: dict[tuple[Place, bool], Entry] = {}
    names: dict[Place, set[str]] = collections.defaultdict(set)
    counts = collections.Counter(evidence.places.values())
    for image in split.images:
        place = evidence.place(image)
        if counts[place] == 1:
            continue
        first = firsts.setdefault((place, image in split.labels), image)
        unpacked = [
            [f for f in each.parts[:-1] if not folders.ARCHIVE.search(f)] for each in (first, image)
        ]
        is_apart = unpacked[0] != unpacked[1]
        if image in split.labels if is_apart else image.base in names[place]:
            raise DataError(
                f"{first.name} and {image.name} lie in two folders for one class or split, as two "
                "copies would. Leave one out with ignore= (--ignore), or put them together."
            )
        names[place].add(image.base)


def _check_cells(split: _Split, label_type: str, folder_classes: Sequence[str]) -> None:
    """`folder_classes` are another split's, if this one's table has only numbers."""
    assert split.table
    name = split.table.entry.name
    for image, cell in split.labels.items():
        if (not cell and label_type != "multi") or "\ufffd" in cell:
            raise DataError(
                f"{name} gives {image.base!r} no label, or one that is not UTF-8 text ({cell!r}). "
                "Mend that row, and save the table as UTF-8."
            )
    if folder_classes and not all(each.isdecimal() for each in folder_classes):
        raise DataError(
            f"{name} has numbers for labels, and the folders have the classes "
            f"{some(folder_classes)}. List those in the numbers' order as class_names= "
            "(--class_names), or use their names in the table."
        )


def _part(
    split: _Split, label_type: str, names: tuple[str, ...], evidence: _Evidence, name: str | None
) -> ImagePart:
    rows = [row for image in split.images for row in evidence.statements.get(image, ())]
    used = {row.table.entry.name: row.table for row in rows}
    is_listed = any(row.split for row in rows)
    images = list(split.labels) or split.images
    if not (split.labels or is_listed):
        images = sorted(images, key=lambda image: (image.parts[:-1], image.base))
    labels_from = split.table.entry.name if split.table else "class folders"
    # A table that only repeats what the folders say may list images that have been removed.
    is_needed = split.table or any(evidence.place(image).split != name for image in images)
    missing = [
        each
        for s, own in evidence.missing.items()
        for each in own
        if naming.is_same_split(s, name) or (s is None and split.table)
    ]
    return ImagePart(
        tuple(image.name for image in images),
        sidecars=tuple(used) if is_needed else (),
        rows=len(images),
        class_names={"label": names} if names and split.labels else {},
        labels_from=labels_from if split.labels else None,
        labels=tuple(split.labels.values()),
        label_type=label_type,
        missing=tuple(missing) if is_needed else (),
        unread=tuple({title: None for table in used.values() for title in table.unread}),
    )
