"""What every kind of evidence is given, and what it answers."""

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Iterator, Sequence

from jaxdata._base.errors import DataError
from jaxdata._base.questions import Question
from jaxdata._catalog.spec import DatasetSpec, Edition
from jaxdata._discovery.contents import Contents
from jaxdata._discovery.paths import PathClassifier
from jaxdata._files.scan import Entry
from jaxdata._formats.base import Part

PASS_A_TABLE = (
    "read the files yourself and pass a table of each image's path, label and split: "
    "jaxdata.create(name, {'image': paths, 'label': labels, 'split': splits}, source=folder)."
)


@dataclasses.dataclass(frozen=True)
class Survey:
    """One listing of a source, in which one dataset is sought."""

    spec: DatasetSpec
    paths: PathClassifier
    entries: Sequence[Entry]
    unknown: Sequence[Entry]  # Those of no format, among which are tables of labels.
    contents: Callable[[Entry], Contents]
    ignored: Sequence[Entry] = ()
    has_class_names: bool = False  # The user has named the classes.
    class_names: Collection[str] = ()  # Those that the user or the catalog lists.
    is_split_stated: bool = False  # The user has passed `split=`.

    @property
    def is_for_create(self) -> bool:
        return not self.spec.splits

    @property
    def needs_labels(self) -> bool:
        return bool(self.spec.classes) and all(each.labelled for each in self.spec.splits.values())


@dataclasses.dataclass
class Reading:
    """What one edition makes of the files in its format."""

    edition: Edition
    # By split, where None holds the files that name none. A fault matters once its split is wanted.
    splits: dict[str | None, list[Part] | DataError] = dataclasses.field(default_factory=dict)
    left_out: dict[Entry, str] = dataclasses.field(default_factory=dict)
    unexplained: dict[Entry, str] = dataclasses.field(default_factory=dict)
    # While there are any, the splits are only the likeliest reading.
    questions: list[Question] = dataclasses.field(default_factory=list)

    @contextlib.contextmanager
    def noting_fault_of(self, *splits: str | None) -> Iterator[None]:
        try:
            yield
        except DataError as fault:
            self.splits |= dict.fromkeys(splits, fault)
