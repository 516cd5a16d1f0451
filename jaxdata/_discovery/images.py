"""Joins the evidence on image files into one split and one label for each, or refuses."""

import collections
import dataclasses
import itertools
from collections.abc import Collection, Mapping, Sequence

from jaxdata._base.errors import DataError, some
from jaxdata._catalog import class_names
from jaxdata._discovery import folders, tables
from jaxdata._discovery.evidence import Evidence
from jaxdata._discovery.file_names import FILE_NAME, check_names_are_no_classes, classes_in_names
from jaxdata._discovery.folders import Folder, Place
from jaxdata._discovery.survey import Reading, Survey
from jaxdata._discovery.tables import LabelTable
from jaxdata._files import naming
from jaxdata._files.scan import Entry
from jaxdata._formats import cells
from jaxdata._formats.base import NO_LABELS
from jaxdata._formats.cells import Cell
from jaxdata._formats.images import ImagePart


@dataclasses.dataclass
class _Split:
    name: str | None
    images: list[Entry]
    labels: dict[Entry, Cell] = dataclasses.field(default_factory=dict)  # In the rows' order.
    table: LabelTable | None = None  # That the labels come from, if any.
    is_by_name: bool = False  # They come from the images' own names.

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({str(label) for label in self.labels.values()}))


def read_images(reading: Reading, images: Sequence[Entry], survey: Survey) -> None:
    evidence = Evidence(images, reading.edition, survey)
    with reading.noting_fault_of(*evidence.folder_splits):
        evidence.read_tables(images)
        by_split = collections.defaultdict(list)
        for image in dict.fromkeys([*evidence.statements, *images]):
            if image not in evidence.ignored:
                by_split[evidence.split_of(image)].append(image)
        _divide_the_rest(by_split, evidence)
        if None in by_split and len(by_split) > 1:
            strays = by_split.pop(None)
            reason = f"is in no split, while other images are in {some(by_split)}"
            reading.unexplained |= dict.fromkeys(strays, reason)
        order = sorted(by_split, key=lambda split: (split != "train", str(split)))
        splits = [_Split(name, by_split[name]) for name in order]
        _choose_labels(splits, evidence)
        if survey.needs_labels and not any(_has_a_known_class(each, survey) for each in splits):
            return  # These are some other pictures.
        _enter(reading, splits, evidence)
        for table in evidence.tables:
            if not tables.is_named_for_labels(table.entry):
                reading.left_out[table.entry] = "lists images, and adds no split or label"


def _divide_the_rest(by_split: dict[str | None, list[Entry]], evidence: Evidence) -> None:
    """Moves the images that no folder or table gives a split, where one reading is plain."""
    rest = by_split.get(None, [])
    if list(by_split) == [None]:  # Each file's own name may say: `train_0001.jpg`.
        names = (naming.split_in(image.base, rare_words=False) for image in rest)
        splits = list(itertools.takewhile(bool, names))
        if len(splits) == len(rest) and len(set(splits)) > 1:
            for image, split in zip(by_split.pop(None), splits, strict=True):
                by_split.setdefault(evidence.survey.paths.spelt(split), []).append(image)
        return
    # Lists may hold some rows out of class folders, as a lone `test.txt` does.
    are_held_out = "train" not in by_split and evidence.folder_splits == {None}
    if rest and are_held_out and all(evidence.place(image).path for image in rest):
        by_split["train"] = by_split.pop(None)


def _folder_classes(paths: Collection[Folder], evidence: Evidence) -> Mapping[Folder, str]:
    edition = evidence.edition
    if edition.label_column == NO_LABELS:
        return {}
    if evidence.survey.spec.classes and edition.class_depth is None:  # The catalog knows the depth.
        return {path: "/".join(path[-edition.class_levels :]) for path in paths if path}
    return folders.class_of(paths, edition.class_depth)


def _choose_labels(splits: Sequence[_Split], evidence: Evidence) -> None:
    """Labels each split by folders that tell classes apart, or else by a table."""
    edition = evidence.edition
    has_label_table = any(table.is_certain for table in evidence.tables)
    if edition.label_column == FILE_NAME and not has_label_table:
        _label_by_names(splits)
        return
    if edition.label_column not in (None, NO_LABELS) and not has_label_table:
        titles = sorted({title for table in evidence.tables for title in table.unread})
        raise DataError(
            f"label_column={edition.label_column!r} was given, but no table lists these images "
            "with that column." + (f" The tables have {some(titles)}." if titles else "")
        )
    paths = {evidence.place(image).path for split in splits for image in split.images}
    doubt = None
    try:
        classes = _folder_classes(paths, evidence)
    except DataError as error:  # It does not matter where a table has the labels.
        classes = {}
        doubt = error
    doubts = [table.doubt for table in evidence.tables if table.doubt]
    telling = _classes_with_siblings(classes, evidence)
    for split in splits:
        rows = {image: row for image in split.images if (row := evidence.labelling_row(image))}
        paths_of = {image: evidence.place(image).path for image in split.images}
        split.labels = {image: classes[path] for image, path in paths_of.items() if path in classes}
        folders_tell = not telling.isdisjoint(split.labels.values())
        repeats_some = len(rows) < len(split.labels) and all(
            row.label == split.labels.get(image) for image, row in rows.items()
        )
        if rows and not (folders_tell and (edition.label_column is None or repeats_some)):
            split.labels = {
                image: row.label for image, row in rows.items() if row.label is not None
            }
            split.table = next(iter(rows.values())).table
        elif doubt and any(paths_of.values()):
            raise DataError(*doubt.args, *(doubts[0].args if doubts else ()))
        elif folders_tell and edition.class_depth is None:
            evidence.check_agreement(split.labels)
        elif not folders_tell and has_label_table:  # As a test split's one folder.
            split.labels = {}
        elif not folders_tell and doubts:
            raise doubts[0]
    is_labelled = telling or any(split.table for split in splits)
    is_for_create = not evidence.survey.spec.splits
    is_settled = edition.label_column is not None or edition.class_depth is not None
    if is_for_create and not (is_labelled or is_settled):
        check_names_are_no_classes(splits[0].images)


def _label_by_names(splits: Sequence[_Split]) -> None:
    for split in splits:
        split.labels = dict(classes_in_names(split.images))
        split.is_by_name = True
    if not any(split.labels for split in splits):
        raise DataError(
            f"label_column={FILE_NAME!r} needs names such as cat.0.jpg or cat_0.jpg: a class, and "
            f"then a number. {splits[0].images[0].name} is not one."
        )


def _classes_with_siblings(classes: Mapping[Folder, str], evidence: Evidence) -> set[str]:
    """Returns the classes that folders tell apart. A split's only folder may be a mere wrapping."""
    by_split = collections.defaultdict(set)
    for split, path in evidence.places.values():
        if path in classes:
            by_split[split].add(classes[path])
    least = 1 if evidence.edition.class_depth else 2
    return {name for names in by_split.values() if len(names) >= least for name in names}


def _has_a_known_class(split: _Split, survey: Survey) -> bool:
    if split.table and all(name.isdecimal() for name in split.classes):
        return True
    return any(label is not None for label in survey.spec.taxonomy.labels_of(split.classes))


def _enter(reading: Reading, splits: Sequence[_Split], evidence: Evidence) -> None:
    """Makes each split's part. The type of the tables' labels is decided once, for all splits."""
    listed = [cell for split in splits if split.table for cell in split.labels.values()]
    table = next((split.table for split in splits if split.table), None)
    in_folders = next((split.classes for split in splits if split.labels and not split.table), ())
    label_type = "class"
    names: tuple[str, ...] = ()
    if table:
        label_type = reading.edition.label_type or cells.label_type_of(table.entry.name, listed)
        names = table.class_names or cells.class_names_in(table.entry.name, listed, label_type)
    # With one name a row, each split lists its own, so that one which only it has can be refused.
    lists_own = (
        label_type == "class" and (names or in_folders) and not (table and table.class_names)
    )
    lists = cells.as_lists(set(listed)) if label_type == "multi" else {}
    for split in splits:
        with reading.noting_fault_of(split.name):
            if split.table:
                is_numbered = not (names or evidence.survey.has_class_names)
                _check_cells(split, split.table, label_type, in_folders if is_numbered else ())
                split.labels = {key: lists.get(cell, cell) for key, cell in split.labels.items()}
            else:
                _check_no_two_copies(split, evidence)
                _sort_by_class(split, in_folders, evidence.survey)
            lack = f"row in {split.table.entry.name}" if split.table else "class folder"
            lack = "class in its name" if split.is_by_name else lack
            for image in split.images:
                if split.labels and image not in split.labels:
                    reading.unexplained[image] = f"has no {lack}, while other images have"
            own_names = split.classes if lists_own else names
            reading.splits[split.name] = [_part(split, label_type, own_names, evidence)]


def _sort_by_class(split: _Split, first_classes: Sequence[str], survey: Survey) -> None:
    """Puts the rows in the order of the catalog's classes, or else of the first split's."""
    names = split.classes
    if survey.spec.classes:
        labels = survey.spec.taxonomy.labels_of(names)
    else:
        labels = class_names.places(names, first_classes)
    ranks = {name: (at is None, at or 0, name) for name, at in zip(names, labels, strict=True)}
    split.images.sort(key=lambda image: image.parts)
    rows = [(image, split.labels[image]) for image in split.images if image in split.labels]
    split.labels = dict(sorted(rows, key=lambda row: ranks[str(row[1])]))


def _check_no_two_copies(split: _Split, evidence: Evidence) -> None:
    """One folder may be spread over several archives, but a class has one, and no file repeats."""
    folder_counts = collections.Counter(evidence.places.values())
    firsts: dict[Place, Entry] = {}
    seen = set()
    may_be_classes = evidence.edition.class_depth is None and not evidence.edition.label_column
    for image in split.images:
        place = evidence.place(image)
        if folder_counts[place] == 1:
            continue
        first = firsts.setdefault(place, image)
        path = folders.without_archives(image.parts)
        is_apart = path[:-1] != folders.without_archives(first.parts)[:-1]
        if path in seen or (is_apart and image in split.labels):
            raise DataError(
                f"{first.name} and {image.name} lie in two folders for one class or split, as two "
                "copies would. Put them together, or leave one out, as with "
                f"ignore={_own_folder(first, image)!r} (--ignore)."
            )
        if is_apart and may_be_classes:
            raise DataError(
                f"{first.name} and {image.name} lie in two folders of one split. Pass "
                "class_depth=1 if those are classes, or 0 if they are not (--class_depth)."
            )
        seen.add(path)


def _own_folder(*images: Entry) -> str:
    """Returns the shortest path that holds the deeper of two images, and not the other."""
    other, deeper = sorted((image.parts for image in images), key=len)
    shared = next((at for at, part in enumerate(other) if part != deeper[at]), 0)
    return "/".join(deeper[: shared + 1])


def _check_cells(
    split: _Split, table: LabelTable, label_type: str, in_folders: Sequence[str]
) -> None:
    """`in_folders` holds another split's classes, if this one's table has only numbers."""
    for image, cell in split.labels.items():
        if (not cell and label_type != "multi") or "\ufffd" in cell:
            raise DataError(
                f"{table.entry.name} gives {image.base!r} no label, or one that is not UTF-8 text "
                f"({cell!r}). Mend that row, and save the table as UTF-8."
            )
    if not all(name.isdecimal() for name in in_folders):
        raise DataError(
            f"{table.entry.name} has numbers for labels, and the folders have the classes "
            f"{some(in_folders)}. List those in the numbers' order as class_names= "
            "(--class_names), or use their names in the table."
        )


def _part(split: _Split, label_type: str, names: tuple[str, ...], evidence: Evidence) -> ImagePart:
    images = list(split.labels) or split.images
    rows = (row for image in images for row in evidence.statements.get(image, ()))
    used = {row.table.entry.name: row.table for row in rows}
    missing = [
        problem
        for name, problems in evidence.missing.items()
        if naming.is_same_split(name, split.name) or (name is None and split.table)
        for problem in problems
    ]
    # A table that only repeats what the folders say may list images that have been removed.
    needs_tables = split.table or any(evidence.place(each).split != split.name for each in images)
    labels_from = "the files' names" if split.is_by_name else "class folders"
    labels_from = split.table.entry.name if split.table else labels_from
    return ImagePart(
        tuple(image.name for image in images),
        sidecars=tuple(used) if needs_tables else (),
        rows=len(images),
        class_names={"label": names} if names and split.labels else {},
        labels_from=labels_from if split.labels else None,
        labels=tuple(split.labels.values()),
        label_type=label_type,
        missing=tuple(missing) if needs_tables else (),
        unread=tuple({title: None for table in used.values() for title in table.unread}),
    )
