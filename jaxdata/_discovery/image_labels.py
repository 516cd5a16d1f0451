"""Whether class folders, a table or the files' own names label each split's images."""

import collections
import dataclasses
from collections.abc import Collection, Mapping, Sequence

from jaxdata._base.errors import DataError, some
from jaxdata._base.questions import OpenQuestions, Question
from jaxdata._discovery import folders
from jaxdata._discovery.evidence import Evidence, Statement
from jaxdata._discovery.file_names import FILE_NAME, about_names, classes_in_names
from jaxdata._discovery.folders import Folder
from jaxdata._discovery.tables import LabelTable
from jaxdata._files.scan import Entry
from jaxdata._roles.cells import Cell
from jaxdata._roles.hints import NONE


@dataclasses.dataclass
class ImageSplit:
    name: str | None
    images: list[Entry]
    labels: dict[Entry, Cell] = dataclasses.field(default_factory=dict)  # In the rows' order.
    table: LabelTable | None = None  # That the labels come from, if any.
    is_by_name: bool = False  # They come from the images' own names.

    @property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({str(label) for label in self.labels.values()}))


def choose_labels(splits: Sequence[ImageSplit], evidence: Evidence) -> list[Question]:
    """Labels each split by folders that tell classes apart, or else by a table."""
    edition = evidence.edition
    has_label_table = any(table.is_certain for table in evidence.tables)
    if edition.label_column == FILE_NAME and not has_label_table:
        _label_by_names(splits)
        return []
    if edition.label_column not in (None, NONE) and not has_label_table:
        titles = {each.title for table in evidence.tables for each in table.roles.rows.others}
        raise DataError(
            f"label_column={edition.label_column!r} was given, but no table lists these images "
            "with that column." + (f" The tables have {some(sorted(titles))}." if titles else "")
        )
    in_folders = _InFolders(splits, evidence)
    questions: list[Question] = []
    for split in splits:
        asked = [question.answers for question in questions]  # Each split would ask the same.
        questions += [q for q in _label(split, in_folders, evidence) if q.answers not in asked]
    is_labelled = any(split.labels for split in splits)
    is_settled = edition.label_column is not None or edition.class_depth is not None
    if evidence.survey.is_for_create and not (is_labelled or is_settled or questions):
        return about_names(splits[0].images)
    return questions


class _InFolders:
    """
    Attributes:
        classes: The class that each path of folders gives.
        telling: The classes that have siblings. A split's only folder may be a mere wrapping.
        questions: They do not matter where a table has the labels.
    """

    def __init__(self, splits: Sequence[ImageSplit], evidence: Evidence) -> None:
        paths = {evidence.place(image).path for split in splits for image in split.images}
        self.classes: Mapping[Folder, str] = {}
        self.questions: Sequence[Question] = ()
        try:
            self.classes = _folder_classes(paths, evidence)
        except OpenQuestions as doubt:
            self.questions = doubt.questions
        by_split = collections.defaultdict(set)
        for split, path in evidence.places.values():
            if path in self.classes:
                by_split[split].add(self.classes[path])
        least = 1 if evidence.edition.class_depth else 2
        self.telling = {name for own in by_split.values() if len(own) >= least for name in own}


def _folder_classes(paths: Collection[Folder], evidence: Evidence) -> Mapping[Folder, str]:
    edition = evidence.edition
    survey = evidence.survey
    if edition.label_column == NONE:
        return {}
    if survey.spec.classes and edition.class_depth is None:  # The catalog knows the depth.
        return {path: "/".join(path[-edition.class_levels :]) for path in paths if path}
    classes = folders.class_of(paths, edition.class_depth)
    is_lone = len(evidence.places) == 1 and not (edition.class_depth or survey.has_class_names)
    return {} if is_lone else classes


def _label(split: ImageSplit, in_folders: _InFolders, evidence: Evidence) -> Sequence[Question]:
    edition = evidence.edition
    rows = {image: row for image in split.images if (row := evidence.labelling_row(image))}
    paths = {image: evidence.place(image).path for image in split.images}
    classes = in_folders.classes
    split.labels = {image: classes[path] for image, path in paths.items() if path in classes}
    folders_tell = not in_folders.telling.isdisjoint(split.labels.values())
    if rows and (not folders_tell or _table_wins(rows, split.labels, evidence)):
        split.labels = {image: row.label for image, row in rows.items() if row.label is not None}
        split.table = next(iter(rows.values())).table
        return []
    doubts = [question for table in evidence.tables for question in table.doubts]
    if in_folders.questions and any(paths.values()):
        return [*in_folders.questions, *doubts]
    if folders_tell and edition.class_depth is None:
        rivals = [
            each for table in evidence.tables if table.has_rival_labels for each in table.doubts
        ]
        return rivals or evidence.about_disagreement(split.labels)
    if not folders_tell and any(table.is_certain for table in evidence.tables):
        split.labels = {}  # As a test split's one folder.
        return []
    return [] if folders_tell else doubts


def _table_wins(
    rows: Mapping[Entry, Statement], in_folders: Mapping[Entry, Cell], evidence: Evidence
) -> bool:
    """Returns whether a table labels the images, though their folders could."""
    repeats_them = all(row.label == in_folders.get(image) for image, row in rows.items())
    repeats_only_some = repeats_them and len(rows) < len(in_folders)
    return evidence.edition.label_column is not None and not repeats_only_some


def are_the_tables_numbers(splits: Sequence[ImageSplit], evidence: Evidence) -> bool:
    """Returns whether the folders' names are numbers that a table uses too.

    Folders called 2 and 10 otherwise go in string order.
    """
    labels = [label for table in evidence.tables if table.is_certain for label in table.labels]
    if not (evidence.survey.is_for_create and labels):
        return False
    in_folders = {
        image: name for each in splits if not each.table for image, name in each.labels.items()
    }
    if not in_folders or not all(str(each).isdecimal() for each in {*labels, *in_folders.values()}):
        return False
    rows = {image: row for image in in_folders if (row := evidence.labelling_row(image))}
    return all(int(str(row.label)) == int(str(in_folders[image])) for image, row in rows.items())


def _label_by_names(splits: Sequence[ImageSplit]) -> None:
    for split in splits:
        split.labels = dict(classes_in_names(split.images))
        split.is_by_name = True
    if not any(split.labels for split in splits):
        raise DataError(
            f"label_column={FILE_NAME!r} needs names such as cat.0.jpg or cat_0.jpg: a class, and "
            f"then a number. {splits[0].images[0].name} is not one."
        )
